package cli

import (
	"context"

	"github.com/churn-project/churn/internal/build"
	"github.com/urfave/cli/v3"
)

func (a *app) version() *cli.Command {
	return &cli.Command{
		Name:      "version",
		UsageText: "churn version",
		Usage:     "show the release, its commit and the formats that it speaks",
		Metadata:  example("churn version --json"),
		Action: func(_ context.Context, c *cli.Command) error {
			if _, _, err := operands(c); err != nil {
				return err
			}
			b := build.This()
			return a.answer(b, func() {
				a.Printf("%s", b)
				a.Printf("formats: scratch %d, witness %d, JSON %d", b.Scratch, b.Witness, b.Version)
			})
		},
	}
}
