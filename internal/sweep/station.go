package sweep

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/churn-project/churn/internal/agent"
	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/verdict"
	"golang.org/x/sync/errgroup"
)

// A station is a disk that holds one state at a time, and an agent to mount it.
type station struct {
	*subject
	number  int
	file    *blockdev.File
	overlay *blockdev.Overlay // in place of file, for a state too large to copy
	agent   *agent.Agent      // nil until it is needed, and once it has died
}

func (st *station) start(ctx context.Context, drive blockdev.Drive) (*agent.Agent, error) {
	if st.VM {
		return st.Guest(ctx, st.fs, drive)
	}
	return agent.Start(ctx, drive, nil)
}

// dismiss ends the agent, and with it whatever it had mounted.
func (st *station) dismiss() {
	if st.agent != nil {
		st.agent.Close()
		st.agent = nil
	}
}

func (st *station) close() {
	if st.dismiss(); st.file != nil {
		st.file.Close()
	}
	if st.overlay != nil {
		st.overlay.Close()
	}
}

// copyLimit is the most data that is compared and copied for each state. Beyond
// it, serving only what the kernel reads is quicker.
const copyLimit = 48 << 20

// load puts an image on the disk, leaving nothing of the last one.
func (st *station) load(ctx context.Context, image crash.Image) (err error) {
	if st.file == nil && st.overlay == nil {
		if st.VM || image.Footprint() <= copyLimit {
			if st.file, err = blockdev.Memory(image.Size()); err == nil {
				st.file.Map()
			}
		} else {
			st.overlay, err = blockdev.NewOverlay(image)
		}
		if err != nil {
			return err
		}
	}
	var drive blockdev.Drive = st.file
	if st.overlay != nil {
		drive = st.overlay
		st.overlay.Reset(image)
	} else if err := st.file.Become(ctx, image); err != nil {
		return fmt.Errorf("cannot build a state: %w", err)
	}
	if st.agent != nil {
		return nil
	}
	// With few jobs, a command may be counting on all the processors.
	if st.agent, err = st.start(ctx, drive); err == nil && !st.VM && st.Jobs >= 2*runtime.NumCPU() {
		err = st.agent.Pin(ctx, st.number)
	}
	return err
}

// A hang is a step that met the time limit.
type hang struct {
	step  string
	limit time.Duration
}

func (h *hang) Error() string { return fmt.Sprintf("%s did not end within %v", h.step, h.limit) }

// limited does a step, or gives up on it and on the agent.
func (st *station) limited(ctx context.Context, step string, do func(context.Context) error) error {
	limit := st.Limit
	if step == mounting && st.Mount != "" {
		limit += 10 * time.Second // the command meets its own limit first, and has output to show
	}
	inner, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := do(inner)
	if ctx.Err() == nil && errors.Is(err, context.DeadlineExceeded) {
		return &hang{step, limit}
	}
	return err
}

const mounting = "the mount"

func (st *station) mountVolume(ctx context.Context, m agent.Mount) error {
	return st.limited(ctx, mounting, func(ctx context.Context) error {
		_, err := st.agent.Mount(ctx, m)
		return err
	})
}

func (st *station) unmount(ctx context.Context) error {
	return st.limited(ctx, "the unmount", st.agent.Unmount)
}

// check asks the structure question of the unmounted disk.
func (st *station) check(ctx context.Context) (findings []verdict.Finding, err error) {
	if st.Fsck != "" {
		ran, err := st.agent.Run(ctx, agent.Command{Line: st.Fsck, Limit: st.Limit})
		if ran.Failure != "" {
			findings = append(findings, failure(verdict.Damaged, "--fsck", ran))
		}
		return findings, err
	}
	if st.fs == nil {
		return nil, nil
	}
	err = st.limited(ctx, st.fs.Checker(), func(ctx context.Context) (err error) {
		if st.VM { // the guest has no checker
			findings, _, err = st.fs.Check(ctx, st.file.File)
		} else {
			findings, _, err = st.agent.Check(ctx, st.fs)
		}
		return err
	})
	return findings, err
}

// hung is the symptom of whatever met the time limit.
const hung = "hung"

func failure(kind verdict.Kind, flag string, ran agent.Ran) verdict.Finding {
	f := verdict.Finding{Kind: kind, Symptom: flag + " " + ran.Failure, Detail: "the " + flag + " command " + ran.Failure, Output: ran.Output}
	if ran.TimedOut {
		f.Symptom = hung
	}
	return f
}

// A crew is the stations of one sweep.
type crew struct {
	*subject
	stations []*station
}

// first returns a station for work that is done alone.
func (c *crew) first() *station { return c.hire(1)[0] }

func (c *crew) hire(n int) []*station {
	for len(c.stations) < n {
		c.stations = append(c.stations, &station{subject: c.subject, number: len(c.stations)})
	}
	return c.stations[:n]
}

// each calls do for the numbers below n, in order and side by side, until one fails.
func (c *crew) each(ctx context.Context, n int, do func(context.Context, *station, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var next atomic.Int64
	for _, st := range c.hire(min(c.Jobs, n)) {
		group.Go(func() error {
			for i := int(next.Add(1) - 1); i < n; i = int(next.Add(1) - 1) {
				if err := do(ctx, st, i); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

func (c *crew) close() {
	var group errgroup.Group
	for _, st := range c.stations {
		group.Go(func() error { st.close(); return nil })
	}
	group.Wait()
	c.stations = nil
}
