package cli

import "github.com/urfave/cli/v3"

// cuts returns the commands that cut a machine's power.
func (a *app) cuts() []*cli.Command { return nil }
