package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/console"
	"github.com/churn-project/churn/internal/report"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/urfave/cli/v3"
)

func (a *app) cut() *cli.Command {
	return &cli.Command{
		Name:     "cut",
		Usage:    "cut a machine's power again and again, and verify after each boot",
		Commands: []*cli.Command{a.cutVM(), a.cutBoard(), a.onBoard()},
		Action: func(_ context.Context, c *cli.Command) error {
			if c.NArg() == 0 {
				return errors.New("say what to cut: vm or board\nsee: churn cut help")
			}
			return unknown(c, "machine", c.Args().First(), "vm", "board")
		},
	}
}

// cutFlags returns the flags of every kind of campaign, with this kind's defaults.
func cutFlags(cuts int, maxDelay time.Duration) []cli.Flag {
	return append([]cli.Flag{
		&cli.IntFlag{Name: "cuts", Usage: "make `N` cuts", Value: cuts, Config: decimal},
		&cli.StringFlag{Name: "out", Usage: "keep the results and the evidence in `FOLDER`, and resume from there", DefaultText: "churn-cut-*, named after the command", TakesFile: true},
		&cli.BoolFlag{Name: "keep-going", Usage: "after a fault, save the evidence, start afresh and go on"},
		&cli.DurationFlag{Name: "max-delay", Usage: "cut at a random moment up to `TIME` after the first acknowledgement", Value: maxDelay},
		&cli.Uint32Flag{Name: "seed", Usage: "make the random choices from the number `N`", DefaultText: "a new one"},
	}, reportFlags()...)
}

// cutOptions reads [cutFlags]. The caller adds the settings of its machine.
func cutOptions(c *cli.Command, wide bool) (campaign.Options, error) {
	o := campaign.Options{
		Machine: c.Name, Workload: workloadName(wide), Command: verdict.Quote(commandLine()...),
		Dir: c.String("out"), Cuts: c.Int("cuts"), KeepGoing: c.Bool("keep-going"), Seed: c.Uint32("seed"),
		MaxDelay: c.Duration("max-delay"), Patience: 2 * time.Minute,
	}
	o.Settings = []verdict.Fact{{Name: "workload", Value: o.Workload}, {Name: "--max-delay", Value: o.MaxDelay.String()}}
	switch {
	case o.Cuts < 1 || o.Cuts > campaign.MaxCuts:
		return o, fmt.Errorf("--cuts must be from 1 to %d, not %d", campaign.MaxCuts, o.Cuts)
	case o.MaxDelay <= 0 || o.MaxDelay > 30*time.Minute:
		return o, fmt.Errorf("--max-delay must be more than 0s and at most 30m, not %v", o.MaxDelay)
	case c.IsSet("seed") && o.Seed == 0:
		return o, errors.New("--seed must be 1 or more")
	case c.IsSet("out") && o.Dir == "":
		return o, errors.New("--out is empty\nname a new or empty folder")
	}
	return o, nil
}

func commandLine() []string { return append([]string{"churn"}, os.Args[1:]...) }

func workloadName(wide bool) string {
	if wide {
		return "wide"
	}
	return "rotation"
}

// campaign runs one on the machine that build returns, and gives the answer.
// Build is not called if there is nothing left to do.
func (a *app) campaign(ctx context.Context, o campaign.Options, build func(campaign.Bench) (campaign.Machine, error)) error {
	var status atomic.Value
	var made int
	status.Store("")
	o.OnStep = func(cuts int, step campaign.Step) {
		made = cuts
		status.Store(fmt.Sprintf("churn cut: %s %d of %d, %s", console.Bar(int64(cuts), int64(o.Cuts)), cuts, o.Cuts, step))
	}
	var estimated bool
	o.OnCycle = func(c campaign.Cycle) {
		report.Cycle(a, c)
		if left := time.Duration(float64(o.Cuts-made-1) * c.Seconds * float64(time.Second)); !estimated && c.Outcome == campaign.Passed && left > time.Minute {
			estimated = true
			a.Printf("churn cut: at this pace the rest takes %s", report.Duration(left))
		}
	}
	c, err := campaign.Open(o)
	if err != nil {
		return err
	}
	defer c.Close()
	r := c.Result()
	switch where := verdict.Name(r.Evidence); {
	case c.Over() && r.Cuts < r.Planned:
		a.Printf("churn cut: the campaign in %s stopped at a fault, so nothing was cut now; go on with --keep-going, or start anew with another --out", where)
	case c.Over():
		a.Printf("churn cut: the campaign in %s is complete, so nothing was cut now; add to it with a higher --cuts, or start anew with another --out", where)
	default:
		var m campaign.Machine
		if m, err = build(c.Bench()); err != nil {
			return err
		}
		verb := "starting"
		if c.Resumed() {
			verb = "resuming after " + strconv.Itoa(r.Cuts) + " of"
		}
		a.Printf("churn cut: %s %s, seed %d, in %s", verb, verdict.Count(o.Cuts, "cut"), r.Seed, where)
		a.Listen()
		stop := func() {}
		if a.Interactive() { // elsewhere, the cycles' own lines are the progress
			stop = a.Track(func() string { return status.Load().(string) })
		}
		err = c.Run(ctx, m)
		if stop(); err != nil && !c.Resumed() {
			return err
		}
	}
	a.reports.ofCampaign(r)
	return a.concludeCut(r, err)
}

// concludeCut gives the answer about a campaign, which trouble may have stopped.
// Every result is reported here; [campaign.Load] of r.Evidence adds its cycles.
func (a *app) concludeCut(r *campaign.Result, trouble error) error {
	if errors.Is(trouble, context.Canceled) {
		trouble = errors.New("stopped before the last cut\nrun the same command to resume")
	}
	return cmp.Or(a.answer(r, func() { report.Campaign(a, r) }), ending(r.Verdict, trouble))
}
