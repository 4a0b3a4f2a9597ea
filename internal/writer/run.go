// Package writer executes the schedule on a volume.
//
// [Start] a run, [Run.Fill] its cold files, [Run.Churn] until it is time to
// stop, and [Run.Finish]. [Tear] plants a fault on purpose.
package writer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/witness"
	"golang.org/x/sync/errgroup"
)

// A Run writes to one scratch. Its methods that only look may be called from
// any goroutine.
type Run struct {
	// Before is the verdict on the scratch as it was found; nil for a new one.
	Before *verify.Report
	// LeftOut names the lanes that the volume cannot support, with the reasons.
	LeftOut []string

	options  Options
	scratch  volume.Folder
	manifest *scratch.Manifest
	lanes    []*lane // the rotation first, the cold lane last
	start    witness.Line
	broken   atomic.Bool
	refusal  atomic.Pointer[error] // the latest, in any lane
}

// Counts are what a run has done.
type Counts struct {
	Writes  uint64 `json:"writes"`
	Renames uint64 `json:"renames"`
	Deletes uint64 `json:"deletes"`
	Bytes   uint64 `json:"bytes"`
	Refused uint64 `json:"refused"`
}

func (r *Run) Counts() (c Counts) {
	for _, l := range r.lanes {
		c = Counts{c.Writes + l.writes.Load(), c.Renames + l.renames.Load(), c.Deletes + l.deletes.Load(), c.Bytes + l.bytes.Load(), c.Refused + l.refused.Load()}
	}
	return c
}

// Began returns the witness line that announces the run.
func (r *Run) Began() witness.Line { return r.start }

// Acked returns how many operations are durable in each lane.
func (r *Run) Acked() schedule.Progress {
	p := r.start.Counts
	for _, l := range r.lanes {
		p[l.ID] = l.acked.Load()
	}
	return p
}

// Landing reports whether every lane that churns has made something durable and
// none is held up: whether a cut now would test them all.
func (r *Run) Landing() bool {
	idle := func(l *lane) bool { return l.ID != schedule.Cold && l.acked.Load() == r.start.Counts[l.ID] }
	return !slices.ContainsFunc(r.lanes, idle) && r.Refusal() == nil
}

// Refusal returns why a lane is held up at the moment, or nil.
func (r *Run) Refusal() error {
	for _, l := range r.lanes {
		if err := l.refusal.Load(); err != nil {
			return *err
		}
	}
	return nil
}

// LastRefusal returns the latest refusal, even if a retry has since got
// through, or nil if there was none.
func (r *Run) LastRefusal() error {
	if err := r.refusal.Load(); err != nil {
		return *err
	}
	return nil
}

// Lanes names the lanes of the run.
func (r *Run) Lanes() (names []string) {
	for _, l := range r.lanes {
		names = append(names, l.ID.String())
	}
	return names
}

// Footprint returns the most bytes that the run's files hold, apart from the
// cold ones; how many those hold; and how many of them are still to be written.
func (r *Run) Footprint() (moving, cold, unwritten int64) {
	for _, l := range r.lanes {
		if l.ID != schedule.Cold {
			moving += l.Footprint
			continue
		}
		cold = l.Footprint
		for n := l.acked.Load(); n < l.Length; n++ {
			unwritten += l.Op(n).Size
		}
	}
	return moving, cold, unwritten
}

// VolatileNames reports whether the volume cannot make names durable.
func (r *Run) VolatileNames() bool { return r.manifest.VolatileNames }

const (
	// pause is the time between attempts at a refused operation.
	pause = 20 * time.Millisecond
	// patience is how many refusals in a row end an unattended run, or a fill,
	// which has no time limit.
	patience = 100
)

// Fill writes the cold files that are not there yet, unless ctx ends first.
func (r *Run) Fill(ctx context.Context) error {
	l := r.lanes[len(r.lanes)-1]
	if l.ID != schedule.Cold || l.acked.Load() == l.Length {
		return nil
	}
	for l.acked.Load() < l.Length && ctx.Err() == nil {
		if err := r.attempt(ctx, l); err != nil {
			return err
		}
		if err := r.Refusal(); err != nil && l.retries >= patience {
			return fmt.Errorf("the cold fill cannot go on: %w\nmake room, then run the same command to resume", err)
		}
	}
	return r.checkpoint()
}

// Churn keeps every lane going until ctx ends. An error means that one had to stop.
func (r *Run) Churn(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, l := range r.lanes {
		group.Go(func() (err error) {
			for l.ID != schedule.Cold && err == nil && ctx.Err() == nil {
				if err = r.attempt(ctx, l); err == nil && r.options.Unattended && l.retries >= patience {
					err = fmt.Errorf("cannot %w", *l.refusal.Load())
				}
			}
			return err
		})
	}
	return group.Wait()
}

// hopeless are the errors, beside those of a failing volume, that no retry can
// put right. A pulled drive's volume cannot be unmounted while a run holds it.
var hopeless = []error{volume.ErrSync, volume.ErrIrregular, volume.ErrFolder, volume.ErrNotFolder, syscall.EROFS}

// attempt tries a lane's next operation. If that is refused, it counts the
// refusal and waits a moment; it returns only the errors that end the run.
func (r *Run) attempt(ctx context.Context, l *lane) error {
	err := r.step(ctx, l)
	if err == nil {
		if l.retries > 0 {
			l.retries = 0
			l.refusal.Store(nil)
		}
		return nil
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return nil
	}
	refusal := fmt.Errorf("%s: %w", l.Describe(l.Op(l.acked.Load())), err)
	if volume.Failing(err) || slices.ContainsFunc(hopeless, func(fatal error) bool { return errors.Is(err, fatal) }) {
		r.broken.Store(true)
		return fmt.Errorf("cannot %w\nthe run stopped there, and that operation was not acknowledged", refusal)
	}
	r.refusal.Store(&refusal)
	l.refusal.Store(&refusal)
	l.refused.Add(1)
	l.retries++
	select {
	case <-time.After(pause):
	case <-ctx.Done():
	}
	return nil
}

func (r *Run) step(ctx context.Context, l *lane) error {
	if l.ID == schedule.Rotation && l.acked.Load() >= r.manifest.Lanes[l.ID].Acked+scratch.Checkpoint {
		if err := r.checkpoint(); err != nil {
			return err
		}
	}
	err := l.step(ctx)
	if err == nil && r.options.OnAck != nil {
		r.options.OnAck(r)
	}
	return err
}

// checkpoint raises the manifest's floor to what is acknowledged now.
func (r *Run) checkpoint() error {
	next := *r.manifest
	for _, l := range r.lanes {
		next.Lanes[l.ID].Acked = l.acked.Load()
	}
	err := next.Save(r.scratch)
	if err == nil {
		r.manifest.Lanes = next.Lanes
	}
	return err
}

// Finish records exactly how far the run got, and closes it. A run that broke
// off, or that ends on a refused operation, stays recorded as interrupted.
func (r *Run) Finish() error {
	defer r.scratch.Close()
	if r.broken.Load() {
		return nil
	}
	if err := r.Refusal(); err != nil {
		return fmt.Errorf("the run ended while refused, so it is not marked finished: %w", err)
	}
	for _, l := range r.lanes {
		r.manifest.Lanes[l.ID].Settled = !l.redo
	}
	r.manifest.Finished = true
	if err := r.checkpoint(); err != nil {
		return fmt.Errorf("cannot mark the run finished: %w", err)
	}
	return nil
}
