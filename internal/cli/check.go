package cli

import "github.com/urfave/cli/v3"

// structure returns the commands that look at a volume as a whole.
func (a *app) structure() []*cli.Command { return nil }
