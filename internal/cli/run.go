package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/churn-project/churn/internal/background"
	"github.com/churn-project/churn/internal/console"
	"github.com/churn-project/churn/internal/report"
	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/witness"
	"github.com/churn-project/churn/internal/writer"
	"github.com/urfave/cli/v3"
)

const maxSeconds = 3600

func runFlags() []cli.Flag {
	return []cli.Flag{
		dirFlag(),
		&cli.StringFlag{Name: "witness", Usage: "stream acknowledgements to `FILE` on another drive, or to standard output with -", Local: true, TakesFile: true},
		&cli.StringFlag{Name: "cold", Usage: "with wide, first write `SIZE` (1GiB, 80%) of files that are then left alone", Local: true},
	}
}

func (a *app) run() *cli.Command {
	return &cli.Command{
		Name:      "churn",
		UsageText: "churn <seconds> [wide]",
		Usage:     "write, rename and delete without pause, so that a cut lands somewhere",
		Metadata:  example("churn 60 --dir /mnt/sd --witness ~/sd.log"),
		Flags:     append(runFlags(), &cli.StringFlag{Name: "job", Hidden: true, Local: true}),
		Action: func(ctx context.Context, c *cli.Command) error {
			switch word := c.Args().First(); {
			case c.Bool("version"):
				return a.version().Action(ctx, c)
			case c.NArg() == 0:
				c.Writer = os.Stderr
				cli.ShowRootCommandHelp(c)
				return errors.New("say for how many seconds to churn, or name a command")
			case word == "wide":
				return errors.New("the seconds come first, as in: churn 60 wide")
			case word != "" && !strings.ContainsAny(word[:1], "0123456789+-."):
				return unknownCommand(c, word)
			case slices.Contains(c.Args().Slice(), "help"):
				return cli.ShowRootCommandHelp(c)
			}
			r, err := a.parseRun(c)
			if err != nil {
				return err
			}
			return r.execute(ctx, c)
		},
	}
}

// A phase is what a run is doing, or how it ended.
type phase string

const (
	starting phase = "starting"
	filling  phase = "filling"
	writing  phase = "writing"
	finished phase = "finished"
	failed   phase = "failed"
	// interrupted is what status makes of a run that is gone without a last word.
	interrupted phase = "interrupted"
)

// runStatus is the JSON of a run.
type runStatus struct {
	Version int     `json:"version"`
	State   phase   `json:"state"`
	Dir     string  `json:"dir"`
	Seconds int     `json:"seconds"`
	Elapsed float64 `json:"elapsed"`
	writer.Counts
	Refusal string      `json:"refusal,omitempty"` // the cause of the latest
	Lanes   []string    `json:"lanes"`
	LeftOut []string    `json:"left_out,omitempty"`
	Volume  volume.Info `json:"volume"`
	Error   string      `json:"error,omitempty"`
}

func (s runStatus) counts() string {
	return fmt.Sprintf("%d writes, %d renames, %d deletes, %d bytes, %d refused", s.Writes, s.Renames, s.Deletes, s.Bytes, s.Refused)
}

// A run is one "churn <seconds>".
type run struct {
	*app
	runStatus
	options writer.Options
	job     background.Job // if it runs in the background
	writer  *writer.Run
	// announced is set once the witness, if there is one, has heard of the run.
	announced atomic.Bool
}

func (a *app) parseRun(c *cli.Command) (*run, error) {
	args, wide, err := operands(c, "<seconds>", "[wide]")
	if err != nil {
		return nil, err
	}
	r := &run{app: a, runStatus: runStatus{Version: verdict.JSONVersion, State: starting}, options: writer.Options{Wide: wide}}
	if r.Seconds, err = strconv.Atoi(args[0]); err != nil || r.Seconds < 1 || r.Seconds > maxSeconds {
		return nil, fmt.Errorf("seconds must be a whole number from 1 to %d, not %q", maxSeconds, args[0])
	}
	if c.IsSet("cold") && !wide {
		return nil, fmt.Errorf("--cold is part of the wide workload\nuse: churn %d wide --cold SIZE", r.Seconds)
	}
	if c.IsSet("witness") && c.String("witness") == "" {
		return nil, errors.New("--witness is empty\nname a file on another drive, or - for standard output")
	}
	r.options.Cold, err = writer.ParseCold(c.String("cold"))
	return r, err
}

func (r *run) execute(ctx context.Context, c *cli.Command) error {
	t, err := openTarget(c, true)
	if err != nil {
		return err
	}
	defer t.Close()
	if r.job = background.Job(c.String("job")); r.job != "" {
		var claim io.Closer
		if ctx, claim, err = r.job.Claim(ctx); err != nil {
			return err
		}
		defer claim.Close()
	}
	r.Dir, r.Volume, r.options.Volume = t.dir, t.info, t.info
	report.Volume(r, "churn", t.dir, t.info)
	r.Listen()
	out, err := r.start(ctx, t, c.String("witness"))
	if evidence, ok := errors.AsType[*writer.EvidenceError](err); ok {
		r.answer(evidence.Report, func() { report.Verify(r, evidence.Report) })
		return faultError{fmt.Errorf("%w%s", t.explain(err), r.witnessFlag())}
	}
	if err != nil {
		return t.explain(err)
	}

	// With a thread each, busy lanes cannot keep the witness or each other
	// waiting for Go's scheduler, which on one core takes a tenth of a second.
	runtime.GOMAXPROCS(len(r.Lanes) + 1)
	debug.SetGCPercent(25) // or the output's garbage grows to 4 MiB, on a board that may have 32
	witnessed := r.witness(out)
	err = errors.Join(r.work(ctx), witnessed())
	if r.Counts, r.State = r.writer.Counts(), finished; err != nil {
		r.State, r.Error = failed, err.Error()
	}
	r.publish()
	return errors.Join(err, r.answer(r.runStatus, func() {
		r.Printf("churn: %s - %s", map[phase]string{finished: "done", failed: "stopped"}[r.State], r.counts())
		if _, _, unwritten := r.writer.Footprint(); unwritten > 0 {
			r.Printf("churn: %s of cold files are still to be written; the same command resumes the fill", report.Size(unwritten))
		}
		r.Printf("churn: %s was left in place; remove it with: churn reset%s", scratch.Name, t.flag())
		r.Printf("churn: for content and durability: churn verify%s%s", t.flag(), r.witnessFlag())
		if runtime.GOOS == "linux" && strings.HasPrefix(t.info.Device, "/dev/") {
			r.Printf("churn: for structure, once unmounted: churn check %s", verdict.Pasteable(t.info.Device))
		} else {
			r.Printf("churn: churn check cannot take this volume; to read all that is in the folder: churn scrub %s", verdict.Pasteable(t.dir))
		}
	}))
}

// witnessFlag returns what a follow-up command needs to find the run's log.
func (r *run) witnessFlag() string {
	switch r.options.Witness {
	case "":
		return ""
	case "-":
		return " --witness LOG"
	}
	return " --witness " + verdict.Pasteable(r.options.Witness)
}

// start verifies or makes the scratch, and returns the witness's channel, or nil.
func (r *run) start(ctx context.Context, t *target, witnessPath string) (out io.Writer, err error) {
	if witnessPath != "" {
		channel, err := r.openChannel(witnessPath, t.info)
		if err != nil {
			return nil, err
		}
		if out, err = channel.open(); errors.Is(err, syscall.ENXIO) {
			return nil, fmt.Errorf("nothing is at the other end of the witness %s\nstart its reader first", verdict.Name(witnessPath))
		} else if err != nil {
			return nil, fmt.Errorf("cannot write the witness log: %w", err)
		}
		r.options.Witness, r.options.Verify.Witness = channel.path, channel.earlier
	}
	stop := r.trackVerify(&r.options.Verify)
	r.writer, err = writer.Start(ctx, t, r.options)
	if stop(); err != nil {
		return nil, err
	}
	r.Lanes, r.LeftOut = r.writer.Lanes(), r.writer.LeftOut
	if before := r.writer.Before; before != nil {
		r.Printf("churn: the scratch verifies (last run %s, durability %s); going on from there", before.LastRun, before.Durability)
	}
	if r.options.Wide {
		moving, cold, _ := r.writer.Footprint()
		r.Printf("churn: lanes: %s", strings.Join(r.Lanes, ", "))
		r.Printf("churn: footprint: at most %s in motion, and %s of cold files", report.Size(moving), report.Size(cold))
	}
	for _, lane := range r.LeftOut {
		r.Printf("churn: this volume cannot support a lane, so it is left out: %s", lane)
	}
	if r.writer.VolatileNames() {
		r.Printf("churn: WARNING: this volume cannot make names durable, so verify will not judge them")
	}
	return out, nil
}

// witness streams acknowledgements to out, until the returned function is called.
func (r *run) witness(out io.Writer) (wait func() error) {
	if out == nil {
		r.announced.Store(true)
		return func() error { return nil }
	}
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() {
		err := witness.Stream(ctx, out, r.writer.Began(), func() schedule.Progress {
			r.announced.Store(true)
			return r.writer.Acked()
		})
		if done <- err; err != nil {
			r.announced.Store(true)
			r.Printf("churn: WARNING: the witness failed, so durability cannot be checked from here on: %v", err)
		}
	}()
	return func() (err error) {
		stop()
		select {
		case err = <-done:
		case <-time.After(2 * time.Second):
			err = errors.New("nothing is reading it")
		}
		if err != nil {
			return fmt.Errorf("the witness log is incomplete: %w", err)
		}
		return nil
	}
}

// work fills, churns and finishes. The writing happens elsewhere, so that it
// never waits for this goroutine's output.
func (r *run) work(ctx context.Context) error {
	filled, done := make(chan time.Time, 1), make(chan error, 1)
	go func() {
		err := r.writer.Fill(ctx)
		began := time.Now()
		if filled <- began; err == nil {
			ctx, stop := context.WithDeadline(ctx, began.Add(time.Duration(r.Seconds)*time.Second))
			defer stop()
			err = r.writer.Churn(ctx)
		}
		done <- cmp.Or(err, r.writer.Finish())
	}()
	_, _, unwritten := r.writer.Footprint()
	stop := r.Track(func() string {
		r.State, r.Counts = filling, r.writer.Counts()
		r.publish()
		return fmt.Sprintf("churn: writing cold files %s %s of %s", console.Bar(int64(r.Bytes), unwritten), report.Size(int64(r.Bytes)), report.Size(unwritten))
	})
	began := <-filled
	stop()
	landing := time.NewTicker(5 * time.Millisecond)
	defer landing.Stop()
	for beat := time.Tick(time.Second); ; {
		var err error
		var ended, heartbeat bool
		select {
		case err = <-done:
			ended = true
		case <-landing.C:
		case <-beat:
			heartbeat = true
		}
		r.Counts, r.Elapsed = r.writer.Counts(), time.Since(began).Round(time.Millisecond).Seconds()
		if err := r.writer.LastRefusal(); err != nil && err.Error() != r.Refusal && (heartbeat || ended || r.Refusal == "") {
			r.Refusal = err.Error()
			r.Printf("churn: refused, and retried: %s", r.Refusal)
		}
		if r.State != writing && !ended && r.writer.Landing() && r.announced.Load() {
			r.State = writing
			landing.Stop()
			r.Printf("churn: writes are landing, for %ds - CUT THE POWER AT ANY POINT", r.Seconds)
		}
		if heartbeat {
			r.Printf("churn: %ds elapsed, %d writes, %s written, %d refused", int(r.Elapsed), r.Writes, report.Size(int64(r.Bytes)), r.Refused)
		}
		if ended {
			return err
		}
		r.publish()
	}
}

// publish lets "churn status" know how a background run is doing.
func (r *run) publish() {
	if status, err := json.Marshal(r.runStatus); err == nil && r.job != "" {
		r.job.Publish(status)
	}
}
