package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/churn-project/churn/internal/inspect"
	"github.com/churn-project/churn/internal/report"
	"github.com/urfave/cli/v3"
)

func (a *app) check() *cli.Command {
	return &cli.Command{
		Name:      "check",
		UsageText: "churn check <image|device>",
		Usage:     "after a cut: is the volume's own structure sound?",
		Description: `The kernel recovers a throwaway overlay of the unmounted volume, and the
filesystem's own checker reads the result. The target is never written to or
copied. A volume with nothing to recover needs no root.

Exit 0: clean, journal recovered, or a leak.
Exit 1: marked free but in use, damaged, will not mount, or unreadable.`,
		Metadata: example("churn check /dev/mmcblk0p2"),
		Action: func(ctx context.Context, c *cli.Command) error {
			args, _, err := operands(c, "<image|device>")
			if err != nil {
				return err
			}
			p, began := new(inspect.Progress), time.Now()
			a.Listen()
			stop := a.Track(func() string {
				return fmt.Sprintf("churn check: %s, %s elapsed", p.Step(), time.Since(began).Round(time.Second))
			})
			r, err := inspect.Check(ctx, args[0], p)
			if stop(); err != nil {
				return err
			}
			return a.conclude(r.Verdict, r, func() { report.Check(a, r) })
		},
	}
}
