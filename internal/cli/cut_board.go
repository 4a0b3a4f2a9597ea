package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/churn-project/churn/internal/board"
	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/report"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/urfave/cli/v3"
)

func (a *app) cutBoard() *cli.Command {
	return &cli.Command{
		Name:      "board",
		UsageText: "churn cut board [wide]",
		Usage:     "cut a real board's power again and again, over ssh or a serial console",
		Metadata:  example("churn cut board --ssh root@board --dir /mnt/sd --power-off 'relay off' --power-on 'relay on' --cuts 1000"),
		Description: "The board runs Linux, has churn, and mounts the volume at every boot. The campaign\n" +
			"stops at the first fault, and the same command resumes it after an interruption.",
		DisableSliceFlagSeparator: true,
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "dir", Usage: "the `FOLDER` on the board, on the volume under test (required)"},
			&cli.StringFlag{Name: "power-off", Usage: "the `COMMAND` here that takes the board's power away (required)"},
			&cli.StringFlag{Name: "power-on", Usage: "the `COMMAND` here that gives it back (required)"},
			&cli.StringFlag{Name: "ssh", Usage: "reach the board as ssh `DESTINATION`"},
			&cli.StringSliceFlag{Name: "ssh-option", Usage: "pass `OPTION` to ssh with -o, as in Port=2222"},
			&cli.StringFlag{Name: "serial", Usage: "reach the board through its console on `PORT`", TakesFile: true},
			&cli.IntFlag{Name: "baud", Usage: "the console's `SPEED`", Value: 115200},
			&cli.StringFlag{Name: "login", Usage: "the `USER` to log in as on the console", Value: "root"},
			&cli.StringFlag{Name: "password", Usage: "that user's `PASSWORD`", Sources: cli.EnvVars("CHURN_PASSWORD"), HideDefault: true},
			&cli.StringFlag{Name: "prompt", Usage: "the `REGEXP` that the console's shell prompt ends with", Value: "[#$] "},
			&cli.StringFlag{Name: "churn", Usage: "the `PATH` of churn on the board", Value: "churn"},
			&cli.StringFlag{Name: "check", Usage: "answer the structure question with `COMMAND` on the board, which exits 0 if all is well"},
			&cli.DurationFlag{Name: "off-time", Usage: "keep the power off for `TIME` after the last acknowledgement", Value: 3 * time.Second},
			&cli.DurationFlag{Name: "boot-timeout", Usage: "allow `TIME` for the board to answer and mount the volume", Value: 2 * time.Minute},
			&cli.DurationFlag{Name: "check-timeout", Usage: "allow `TIME` for verifying and for --check", Value: 10 * time.Minute},
		}, cutFlags(100, 3*time.Second)),
		Action: func(ctx context.Context, c *cli.Command) error {
			_, wide, err := operands(c, "[wide]")
			if err != nil {
				return err
			}
			o, err := cutOptions(c, wide)
			if err != nil {
				return err
			}
			b, err := boardOptions(c)
			if err != nil {
				return err
			}
			b.Wide, b.MaxDelay = wide, o.MaxDelay
			b.OnWait = func(reason string) { a.Printf("churn cut: %s", reason) }
			b.OnPreflight = func(p board.Preflight) { report.Preflight(a, b.Dir, p, o) }
			o.Command, o.OffTime, o.Patience = verdict.Quote(withoutPassword(commandLine())...), b.OffTime, b.CheckLimit
			for _, flag := range []string{"ssh", "serial", "dir", "power-off", "power-on", "check"} {
				if c.String(flag) != "" {
					o.Settings = append(o.Settings, verdict.Fact{Name: "--" + flag, Value: verdict.Printable(c.String(flag))})
				}
			}
			return a.campaign(ctx, o, func(bench campaign.Bench) (campaign.Machine, error) { return board.New(b, bench) })
		},
	}
}

func boardOptions(c *cli.Command) (o board.Options, err error) {
	o = board.Options{
		PowerOff: c.String("power-off"), PowerOn: c.String("power-on"), Churn: c.String("churn"), Dir: c.String("dir"), Check: c.String("check"),
		OffTime: c.Duration("off-time"), BootLimit: c.Duration("boot-timeout"), CheckLimit: c.Duration("check-timeout"),
	}
	if o.Link, err = boardLink(c); err != nil {
		return o, err
	}
	for _, flag := range []string{"off-time", "boot-timeout", "check-timeout"} {
		if c.Duration(flag) <= 0 {
			return o, fmt.Errorf("--%s must be more than 0s, not %v", flag, c.Duration(flag))
		}
	}
	for _, flag := range []string{"churn", "login", "password"} { // these are typed at a console
		if strings.ContainsFunc(c.String(flag), unicode.IsControl) || len(c.String(flag)) > 150 || c.String(flag) == "" && flag != "password" {
			return o, fmt.Errorf("--%s must be one line of 1 to 150 bytes", flag)
		}
	}
	switch {
	case strings.TrimSpace(o.PowerOff) == "" || strings.TrimSpace(o.PowerOn) == "":
		return o, errors.New("--power-off and --power-on are both required\ngive each a command, as in: --power-off 'uhubctl -l 1-1 -p 2 -a off'")
	case o.Dir == "":
		return o, errors.New("--dir is required\nname a folder on the board that is on the volume under test")
	case !path.IsAbs(o.Dir):
		return o, fmt.Errorf("--dir must be an absolute path on the board, not %s", verdict.Name(o.Dir))
	case c.IsSet("check") && strings.TrimSpace(o.Check) == "":
		return o, errors.New("--check is empty\ngive a command, or leave it out to leave structure unchecked")
	}
	return o, nil
}

func boardLink(c *cli.Command) (board.Link, error) {
	destination, port := c.String("ssh"), c.String("serial")
	switch {
	case (destination == "") == (port == ""):
		return nil, errors.New("give either --ssh or --serial\nas in: --ssh root@board, or: --serial /dev/ttyUSB0")
	case strings.HasPrefix(destination, "-"):
		return nil, fmt.Errorf("--ssh takes a destination, not %s\ngive options with --ssh-option", verdict.Name(destination))
	case destination != "":
		for _, flag := range []string{"baud", "login", "password", "prompt"} {
			if c.IsSet(flag) && (flag != "password" || c.String(flag) != os.Getenv("CHURN_PASSWORD")) {
				return nil, fmt.Errorf("--%s is for --serial\nssh logs in with a key, as the user in its destination", flag)
			}
		}
		return &board.SSH{Destination: destination, Options: c.StringSlice("ssh-option")}, nil
	case c.IsSet("ssh-option"):
		return nil, errors.New("--ssh-option is for --ssh")
	case c.Int("baud") < 1200:
		return nil, fmt.Errorf("--baud must be 1200 or more, not %d", c.Int("baud"))
	}
	if _, err := regexp.Compile(c.String("prompt")); err != nil {
		return nil, fmt.Errorf("--prompt is not a regular expression: %w", err)
	}
	prompt, err := regexp.Compile("(?:" + c.String("prompt") + `) ?$`)
	if err != nil || prompt.MatchString("") {
		return nil, errors.New("--prompt must match some text, and only a prompt\nas in: --prompt 'board> '")
	}
	return &board.Serial{Port: port, Baud: c.Int("baud"), Login: c.String("login"), Password: c.String("password"), Prompt: prompt}, nil
}

// withoutPassword returns a command line that can be handed on with the results.
func withoutPassword(args []string) (kept []string) {
	for i := 0; i < len(args); i++ {
		switch name, _, joined := strings.Cut(args[i], "="); {
		case name != "--password" && name != "-password":
			kept = append(kept, args[i])
		case !joined:
			i++
		}
	}
	return kept
}

// onBoard is what "cut board" starts at the far end.
func (a *app) onBoard() *cli.Command {
	return &cli.Command{
		Name:   board.ServeCommand,
		Hidden: true,
		Action: func(ctx context.Context, _ *cli.Command) error {
			var resets string
			if state, err := stateFolder(); err == nil {
				resets = filepath.Join(state, resetsName)
			}
			return board.Serve(ctx, os.Stdin, os.Stdout, resets)
		},
	}
}
