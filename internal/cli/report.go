package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/report"
	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/urfave/cli/v3"
)

func (a *app) report() *cli.Command {
	return &cli.Command{
		Name:        "report",
		UsageText:   "churn report <evidence>",
		Usage:       "give the result of a sweep or a campaign again: as text, JSON, a page or JUnit XML",
		Description: "It needs no root, and mounts and runs nothing. Its exit status is that of the result.",
		Metadata:    example("churn report evidence --html report.html"),
		Flags:       reportFlags(),
		Action: func(ctx context.Context, c *cli.Command) error {
			args, _, err := operands(c, "<evidence>")
			if err != nil {
				return err
			}
			if err := checkEvidence(args[0]); err != nil {
				return err
			}
			r, err := sweep.Load(ctx, args[0])
			if errors.Is(err, sweep.ErrNoEvidence) {
				return a.reportCampaign(ctx, args[0])
			} else if err != nil {
				return err
			}
			a.reports.ofSweep(r)
			return a.conclude(r.Verdict, r, a.unlessFiled(func() { report.Sweep(a, r) }))
		},
	}
}

func (a *app) reportCampaign(ctx context.Context, dir string) error {
	r, err := interruptible(ctx, func() (*campaign.Result, error) { return campaign.Load(dir) })
	if errors.Is(err, campaign.ErrNone) {
		return fmt.Errorf("%s holds neither a campaign nor the whole evidence of a sweep\nname the folder that churn sweep or churn cut gave as its evidence", verdict.Name(dir))
	} else if err != nil {
		return err
	}
	a.reports.document = func() *report.Document { return report.OfCampaign(r) }
	err = a.answer(r, a.unlessFiled(func() { report.Campaign(a, r) }))
	return ending(r.Verdict, errors.Join(err, report.Unfinished(r)))
}

// unlessFiled returns text, or if the result goes to a file, its verdict alone.
func (a *app) unlessFiled(text func()) func() {
	if len(a.reports.files) == 0 {
		return text
	}
	return func() { a.Printf("churn report: %s", a.reports.document().Headline()) }
}

// checkEvidence refuses a folder from elsewhere whose reading might never end.
func checkEvidence(dir string) error {
	if info, err := os.Stat(dir); err != nil {
		return fmt.Errorf("cannot read the evidence: %w", err)
	} else if !info.IsDir() {
		return fmt.Errorf("%s is not a folder\nname the whole folder of evidence", verdict.Name(dir))
	}
	for name, most := range map[string]int64{"result.json": 256 << 20, "cycles.jsonl": 4 << 30} {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > most) {
			return fmt.Errorf("%s is damaged: it is not a plain file of at most %s", verdict.Name(path), report.Size(most))
		}
	}
	return nil
}
