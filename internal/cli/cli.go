// Package cli is churn's command line. Call [Main]; each command has a file.
package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"

	"github.com/churn-project/churn/internal/agent"
	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/console"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/urfave/cli/v3"
)

// The exit statuses.
const (
	exitPass   = 0 // checked, and nothing is wrong
	exitFault  = 1 // the storage or the program under test is at fault
	exitCannot = 2 // churn, its input or the rig is
)

// errFault ends a command that has reported a fault.
var errFault = errors.New("a fault was found")

// A faultError is a message that ends a command with exitFault.
type faultError struct{ error }

// app is what the commands share.
type app struct {
	*console.Console
	json     bool
	answered bool // the one JSON object is out
	reports  reports
}

// Main runs the command line in args and returns the exit status.
func Main(args []string) int {
	agent.Main()
	a := new(app)
	var ctx context.Context
	a.Console, ctx = console.New(os.Stdout)
	err := a.command().Run(ctx, args)
	if lost := a.Close(); err == nil && lost != nil && !errors.Is(lost, syscall.EPIPE) {
		err = fmt.Errorf("cannot write the output: %w", lost)
	}
	if errors.Is(err, context.Canceled) {
		err = errors.New("stopped before there was an answer")
	}
	switch err = a.reports.finish(a, args, err); {
	case err == nil:
		return exitPass
	case err == errFault:
		return exitFault
	}
	message := strings.TrimSpace(err.Error())
	fmt.Fprintf(os.Stderr, "churn: %s\n", strings.ReplaceAll(verdict.Printable(message), "\n", "\n  "))
	if a.json && !a.answered {
		a.answer(failure{verdict.JSONVersion, message}, nil)
	}
	if _, ok := errors.AsType[faultError](err); ok {
		return exitFault
	}
	return exitCannot
}

// failure is the JSON of a command that could not do its job.
type failure struct {
	Version int    `json:"version"`
	Error   string `json:"error"`
}

// answer gives a command's result as JSON, or else calls text.
func (a *app) answer(result any, text func()) error {
	a.Close()
	if !a.json {
		text()
		return nil
	}
	a.answered = true
	out := json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)
	return out.Encode(result)
}

// conclude is answer for a command that has a verdict.
func (a *app) conclude(v verdict.Verdict, result any, text func()) error {
	return cmp.Or(a.answer(result, text), ending(v, nil))
}

// ending returns what a command ends with, given its verdict and the trouble,
// if any, that stopped it. A fault outranks the trouble.
func ending(v verdict.Verdict, trouble error) error {
	switch {
	case v == verdict.Pass || v == campaign.Incomplete:
		return trouble
	case trouble != nil:
		return faultError{trouble}
	}
	return errFault
}

// Definition returns the commands and their flags, to make manuals from.
func Definition() *cli.Command { return new(app).command() }

func (a *app) command() *cli.Command {
	root := a.run()
	root.Commands = []*cli.Command{
		a.verify(), a.tear(), a.reset(), a.background(), a.status(), a.stop(),
		a.check(), a.scrub(), a.sweep(), a.replay(), a.cut(), a.report(), a.version(),
	}
	root.Flags = append(root.Flags,
		&cli.BoolFlag{Name: "json", Usage: "print one JSON object, and nothing else, on standard output", Destination: &a.json},
		&cli.BoolFlag{Name: "version", Local: true, Hidden: true})
	root.Before = func(ctx context.Context, _ *cli.Command) (context.Context, error) {
		if a.json {
			a.Redirect(os.Stderr)
		}
		// These are the run's own flags, so the command would never see them.
		if word := root.Args().First(); root.Command(word) != nil {
			for _, flag := range []string{"dir", "witness", "cold"} {
				if root.IsSet(flag) && (flag != "dir" || root.String(flag) != os.Getenv("CHURN_DIR")) {
					return ctx, fmt.Errorf("--%[1]s goes after the command: churn %[2]s --%[1]s VALUE", flag, word)
				}
			}
		}
		return ctx, nil
	}
	root.EnableShellCompletion = true
	root.ConfigureShellCompletionCommand = func(c *cli.Command) {
		c.Hidden, c.Usage, c.UsageText = false, "print the script that completes churn's words in a shell", "churn completion bash|zsh|fish|pwsh"
		c.Metadata = example("source <(churn completion bash)")
	}
	cli.HelpPrinter = printHelp
	root.ExitErrHandler = func(context.Context, *cli.Command, error) {} // only main exits
	root.Walk(func(c *cli.Command) error {
		c.OnUsageError = usageError
		a.reports.wrap(c)
		return nil
	})
	return root
}
