package cli

import (
	"context"

	"github.com/churn-project/churn/internal/report"
	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/urfave/cli/v3"
)

func (a *app) replay() *cli.Command {
	return &cli.Command{
		Name:        "replay",
		UsageText:   "churn replay <evidence> <state>",
		Usage:       "judge one state of a sweep again, or write it as an image",
		Description: "Commands that are stored in the evidence are shown, never run. Give them again to run them.",
		Metadata:    example("sudo churn replay evidence 120-2"),
		Flags: append([]cli.Flag{
			&cli.StringFlag{Name: "image", Usage: "write the state, as the cut left it, to the new `FILE` instead of judging it", TakesFile: true},
		}, judgingFlags()...),
		Action: func(ctx context.Context, c *cli.Command) error {
			args, _, err := operands(c, "<evidence>", "<state>")
			if err != nil {
				return err
			}
			commands, rig, err := judging(c)
			if err != nil {
				return err
			}
			e, err := sweep.Open(ctx, args[0])
			if err != nil {
				return err
			}
			defer e.Close()
			if image := c.String("image"); image != "" {
				if err := e.Export(ctx, args[1], image); err != nil {
					return err
				}
				return a.answer(exported{verdict.JSONVersion, args[1], image}, func() { report.Exported(a, args[1], image) })
			}
			stop := a.trackSweep(&rig)
			r, err := e.Replay(ctx, args[1], commands, rig)
			if stop(); err != nil {
				return err
			}
			return a.concludeSweep(r, nil, func() { report.Replay(a, r, args[1]) })
		},
	}
}

// exported is the JSON of "churn replay --image".
type exported struct {
	Version int    `json:"version"`
	State   string `json:"state"`
	Image   string `json:"image"`
}
