package cli

import (
	"context"
	"fmt"

	"github.com/churn-project/churn/internal/console"
	"github.com/churn-project/churn/internal/inspect"
	"github.com/churn-project/churn/internal/report"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/urfave/cli/v3"
)

func (a *app) scrub() *cli.Command {
	return &cli.Command{
		Name:      "scrub",
		UsageText: "churn scrub <folder|image|device>",
		Usage:     "read every file from the medium, and count the bad ones",
		Description: `It reads past the page cache, stays on one filesystem and follows no link.
An unmounted image or device is read through a throwaway overlay, which needs
root. Only a filesystem with data checksums, such as btrfs, notices a block that
has changed; on the others a file is bad only if the drive or the metadata fails.`,
		Metadata: example("churn scrub /mnt/sd"),
		Action: func(ctx context.Context, c *cli.Command) error {
			args, _, err := operands(c, "<folder|image|device>")
			if err != nil {
				return err
			}
			p := new(inspect.Progress)
			a.Listen()
			stop := a.Track(func() string { return "churn scrub: " + scrubStatus(p) })
			r, err := inspect.Scrub(ctx, args[0], p)
			if stop(); err != nil {
				return err
			}
			return a.conclude(r.Verdict, r, func() { report.Scrub(a, r) })
		},
	}
}

func scrubStatus(p *inspect.Progress) string {
	if step := p.Step(); step != "" {
		return step
	}
	files, read, total := verdict.Count(p.Files.Load(), "file"), p.Bytes.Load(), p.Total.Load()
	if total == 0 {
		return fmt.Sprintf("%s, %s read", files, report.Size(read))
	}
	return fmt.Sprintf("%s %s, %s of about %s", console.Bar(read, total), files, report.Size(read), report.Size(total))
}
