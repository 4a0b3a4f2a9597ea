package cli

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/churn-project/churn/internal/console"
	"github.com/churn-project/churn/internal/report"
	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/witness"
	"github.com/urfave/cli/v3"
)

func (a *app) verify() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		UsageText: "churn verify",
		Usage:     "after a cut: is any file torn, and did every acknowledged write survive?",
		Metadata:  example("churn verify --dir /mnt/sd --witness ~/sd.log"),
		Flags: []cli.Flag{
			dirFlag(),
			&cli.StringFlag{Name: "witness", Usage: "check durability against the captured `LOG`, or standard input with -", TakesFile: true},
		},
		Action: func(ctx context.Context, c *cli.Command) error {
			if _, _, err := operands(c); err != nil {
				return err
			}
			var o verify.Options
			if c.IsSet("witness") {
				var err error
				if o.Witness, err = interruptible(ctx, func() (*witness.Log, error) { return readWitness(c.String("witness")) }); err != nil {
					return err
				}
			}
			t, err := openTarget(c, false)
			if err != nil {
				return err
			}
			defer t.Close()
			o.Place = t.info.Place()
			stop := a.trackVerify(&o)
			r, err := verify.Scratch(ctx, t, o)
			if stop(); err != nil {
				return t.explain(err)
			}
			if r.Checked == 0 && r.Verdict == verdict.Pass && r.Durability != verify.Checked {
				return errors.New("the scratch holds none of its files, so nothing was checked\neither the cut came before the first write or all are lost; the run's log would tell: pass it with --witness")
			}
			if log := lastWitnessFile(r.Manifest); log != "" && o.Witness == nil {
				r.Notes = append(r.Notes, "a run kept a log; to check durability, add: --witness "+verdict.Pasteable(log))
			}
			r.On(t.info)
			return a.conclude(r.Verdict, r, func() { report.Verify(a, r) })
		},
	}
}

// lastWitnessFile returns the newest log that a manifest names, or "".
func lastWitnessFile(m *scratch.Manifest) string {
	if m == nil || len(m.Witnesses) == 0 || m.Witnesses[len(m.Witnesses)-1] == "-" {
		return ""
	}
	return m.Witnesses[len(m.Witnesses)-1]
}

// trackVerify shows the progress of a verification that takes a while.
func (a *app) trackVerify(o *verify.Options) (stop func()) {
	read, total := new(atomic.Int64), new(atomic.Int64)
	o.Read, o.Total = read, total
	return a.Track(func() string {
		if total.Load() == 0 { // there is no manifest to tell
			return "churn: verifying, " + report.Size(read.Load()) + " so far"
		}
		return fmt.Sprintf("churn: verifying %s %s of %s", console.Bar(read.Load(), total.Load()), report.Size(read.Load()), report.Size(total.Load()))
	})
}

// interruptible gives up on a call that may wait for input once ctx ends.
func interruptible[T any](ctx context.Context, call func() (T, error)) (result T, err error) {
	var got T
	done := make(chan error, 1)
	go func() {
		var err error
		got, err = call()
		done <- err
	}()
	select {
	case err = <-done:
		return got, err
	case <-ctx.Done():
		return result, ctx.Err()
	}
}
