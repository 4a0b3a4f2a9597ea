package cli

import (
	"context"

	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/writer"
	"github.com/urfave/cli/v3"
)

func (a *app) tear() *cli.Command {
	return &cli.Command{
		Name:      "tear",
		UsageText: "churn tear",
		Usage:     "make one of churn's files a mix of two writes, to watch verify catch it",
		Metadata:  example("churn tear --dir /mnt/sd"),
		Flags:     []cli.Flag{dirFlag()},
		Action: func(ctx context.Context, c *cli.Command) error {
			if _, _, err := operands(c); err != nil {
				return err
			}
			t, err := openTarget(c, true)
			if err != nil {
				return err
			}
			defer t.Close()
			torn, err := writer.Tear(ctx, t)
			if err != nil {
				return t.explain(err)
			}
			return a.answer(struct {
				Version int `json:"version"`
				writer.Torn
			}{verdict.JSONVersion, torn}, func() {
				a.Printf("churn tear: %s is now a MIX: generation %d up to byte %d, generation %d from there on", torn.File, torn.First, torn.Offset, torn.Second)
				a.Printf("churn tear: the filesystem wrote every block itself, so churn check and churn scrub will find it clean")
				a.Printf("churn tear: only this sees it: churn verify%s", t.flag())
				a.Printf("churn tear: nothing repairs it; when you have seen enough: churn reset%s", t.flag())
			})
		},
	}
}
