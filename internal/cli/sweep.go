package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/churn-project/churn/internal/console"
	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/report"
	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v3"
)

var decimal = cli.IntegerConfig{Base: 10}

func (a *app) sweep() *cli.Command {
	return &cli.Command{
		Name:      "sweep",
		UsageText: "churn sweep <filesystem>[,<filesystem>...] [wide]",
		Usage:     "record a run once, churn's or your program's, and judge every state that a cut could have left",
		Description: "The filesystems are " + strings.Join(filesystem.Names(), ", ") + ", or your own with --mkfs and --mount.\n" +
			"It needs root, or --vm. It mounts only images that it makes.",
		Metadata: example("sudo churn sweep xfs --setup 'echo old > cfg' --run 'echo new > tmp && mv tmp cfg'"),
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "drive", Usage: "the drive's `MODEL`: honest or ignores-flush", Value: string(crash.Honest)},
			&cli.StringFlag{Name: "tear-size", Usage: "the drive writes pieces of this `SIZE` whole", Value: "4KiB"},
			&cli.StringFlag{Name: "mount-options", Usage: "mount with these comma-separated `OPTIONS`"},
			&cli.StringFlag{Name: "mkfs-options", Usage: "pass these `OPTIONS` to mkfs"},
			&cli.StringFlag{Name: "size", Usage: "make a volume of this `SIZE`", DefaultText: "32MiB to 300MiB, by filesystem"},
			&cli.IntFlag{Name: "states", Usage: "judge at most `N` states", DefaultText: "some ten seconds' worth", Config: decimal},
			&cli.IntFlag{Name: "operations", Usage: "record `N` operations of churn's workload", DefaultText: "as many as --states can cover", Config: decimal},
			&cli.Uint64Flag{Name: "seed", Usage: "sample the states from the number `N`", Value: 1, Config: decimal},
			&cli.IntFlag{Name: "jobs", Usage: "judge `N` states at once", DefaultText: "four for each core", Config: decimal},
			&cli.StringFlag{Name: "shard", Usage: "judge only part `I/N` of the states of a --log"},
			&cli.StringFlag{Name: "out", Usage: "keep the evidence in the new `FOLDER`", DefaultText: "churn-sweep-*, if there is a finding", TakesFile: true},
			&cli.StringFlag{Name: "setup", Usage: "prepare the volume with the `COMMAND`"},
			&cli.StringFlag{Name: "run", Usage: "record the `COMMAND`; each line that it prints is an acknowledgement"},
			&cli.StringFlag{Name: "allow", Usage: "permit this `KIND` of finding, which can only be: lost"},
			&cli.StringFlag{Name: "mkfs", Usage: "format $CHURN_DEVICE with the `COMMAND`"},
			&cli.StringFlag{Name: "log", Usage: "sweep the dm-log-writes log in `FILE`", TakesFile: true},
			&cli.StringFlag{Name: "base", Usage: "the `IMAGE` of the disk as it was when that log began", TakesFile: true},
		}, reportFlags(), judgingFlags()),
		Action: func(ctx context.Context, c *cli.Command) error {
			o, err := sweepOptions(c)
			if err != nil {
				return err
			}
			stop := a.trackSweep(&o.Rig)
			r, err := sweep.Run(ctx, o)
			if stop(); r == nil {
				return err
			}
			a.reports.ofSweep(r)
			return a.concludeSweep(r, err, func() { report.Sweep(a, r) })
		},
	}
}

// judgingFlags are those that a replay shares with a sweep.
func judgingFlags() []cli.Flag {
	return append([]cli.Flag{
		&cli.StringFlag{Name: "verify", Usage: "judge each state with the `COMMAND`; $CHURN_ACKED is a file of the lines printed before the cut"},
		&cli.StringFlag{Name: "mount", Usage: "mount $CHURN_DEVICE on $CHURN_MOUNT with the `COMMAND`"},
		&cli.StringFlag{Name: "fsck", Usage: "check $CHURN_DEVICE with the `COMMAND`, which fails if it is damaged"},
		&cli.DurationFlag{Name: "timeout", Usage: "give each command, mount and checker this much `TIME`", Value: sweep.DefaultLimit},
		&cli.BoolFlag{Name: "vm", Usage: "mount inside QEMU, which needs no root"},
	}, guestFlags()...)
}

// judging reads [judgingFlags].
func judging(c *cli.Command) (sweep.Commands, sweep.Rig, error) {
	commands := sweep.Commands{Verify: c.String("verify"), Mount: c.String("mount"), Fsck: c.String("fsck")}
	rig := sweep.Rig{Limit: c.Duration("timeout")}
	if rig.Limit <= 0 {
		return commands, rig, errors.New("--timeout must be more than 0s")
	}
	// An unset shell variable must not turn one kind of check into another.
	for _, flag := range []string{"run", "verify", "mkfs", "mount", "fsck", "log", "base", "out", "image"} {
		if c.IsSet(flag) && strings.TrimSpace(c.String(flag)) == "" {
			return commands, rig, fmt.Errorf("--%s is empty", flag)
		}
	}
	err := inGuest(c, &rig)
	return commands, rig, err
}

func sweepOptions(c *cli.Command) (o sweep.Options, err error) {
	o = sweep.Options{Log: c.String("log"), Base: c.String("base"), Out: c.String("out"), Command: verdict.Quote(commandLine()...)}
	o.Settings = sweep.Settings{
		MkfsOptions: c.String("mkfs-options"), MountOptions: c.String("mount-options"), Operations: c.Int("operations"),
		Budget: c.Int("states"), Seed: c.Uint64("seed"), AllowLost: c.IsSet("allow"), Model: crash.Model{Drive: crash.Drive(c.String("drive"))},
	}
	if o.Commands, o.Rig, err = judging(c); err != nil {
		return o, err
	}
	o.Setup, o.Run, o.Mkfs, o.Jobs = c.String("setup"), c.String("run"), c.String("mkfs"), c.Int("jobs")
	if o.Kernel = c.String("kernel"); c.IsSet("accel") {
		o.Accel = c.String("accel")
	}
	if o.Log == "" || c.NArg() > 0 {
		var args []string
		if args, o.Wide, err = operands(c, "<filesystem>", "[wide]"); err != nil {
			return o, err
		}
		o.Filesystems = strings.Split(strings.ToLower(strings.ReplaceAll(args[0], " ", "")), ",")
	}
	if o.Tear, err = size(c, "tear-size", crash.Cache); err != nil {
		return o, err
	}
	if o.Size, err = size(c, "size", sweep.MaxSize); err != nil {
		return o, err
	}
	o.Size = (o.Size + 4095) &^ 4095
	for flag, most := range map[string]int{"states": sweep.MaxStates, "operations": sweep.MaxOperations, "jobs": sweep.MaxJobs} {
		if n := c.Int(flag); c.IsSet(flag) && (n < 1 || n > most) {
			return o, fmt.Errorf("--%s must be from 1 to %d, not %d", flag, most, n)
		}
	}
	if c.IsSet("shard") {
		i, n, _ := strings.Cut(c.String("shard"), "/")
		o.Shard, _ = strconv.Atoi(i)
		if o.Shards, _ = strconv.Atoi(n); o.Shard < 1 || o.Shard > o.Shards || o.Shards > sweep.MaxStates {
			return o, fmt.Errorf("--shard takes I/N, with I from 1 to N, as in 1/4; not %q", c.String("shard"))
		}
	}
	return o, coherent(c, o)
}

// coherent refuses flags that would be ignored.
func coherent(c *cli.Command, o sweep.Options) error {
	recording := []string{"setup", "run", "mkfs", "mkfs-options", "size", "operations"}
	switch i := slices.IndexFunc(recording, c.IsSet); {
	case o.AllowLost && c.String("allow") != string(verdict.Lost):
		return fmt.Errorf("--allow takes only lost, not %q\nno program can live with the other kinds", c.String("allow"))
	case (o.Log == "") != (o.Base == ""):
		return errors.New("--log and --base go together: the log, and the disk as it was when that began")
	case o.Log != "" && i >= 0:
		return fmt.Errorf("--%s is for making a recording, and --log names one that is made", recording[i])
	case o.Wide && (o.Log != "" || o.Run != ""), o.Operations > 0 && o.Run != "":
		return errors.New("wide and --operations shape churn's own workload, which --run and --log replace")
	case o.Log == "" && o.Shards > 0:
		return errors.New("--shard splits a saved recording, since no two runs are the same\nsave one with --out DIR, then give each job: --log DIR/writes.log --base DIR/base.img --shard I/N")
	case o.Log == "" && o.Run == "" && (o.Setup != "" || o.Verify != ""):
		return errors.New("--setup and --verify are for your own program\nname it with --run")
	case len(o.Filesystems) > 1 && o.Mkfs != "":
		return errors.New("--mkfs makes one filesystem\nname only that one")
	}
	return o.Model.Check()
}

// size reads a flag in bytes. As with mkfs and truncate, 4K means 4096.
func size(c *cli.Command, flag string, most uint64) (int64, error) {
	text := strings.TrimSpace(c.String(flag))
	if text == "" && !c.IsSet(flag) {
		return 0, nil
	}
	if strings.ContainsAny(text[max(len(text)-1, 0):], "kKmMgGtT") {
		text += "iB"
	}
	n, err := humanize.ParseBytes(text)
	if err != nil || n == 0 || n > most || strings.Contains(text, ",") {
		return 0, fmt.Errorf("--%s takes a size of up to %s, such as 512, 4KiB or 64MiB; not %q", flag, humanize.IBytes(most), c.String(flag))
	}
	return int64(n), nil
}

// trackSweep shows the progress of whatever uses rig, and listens for q.
func (a *app) trackSweep(rig *sweep.Rig) (stop func()) {
	p := new(sweep.Progress)
	rig.Progress = p
	a.Listen()
	return a.Track(func() string {
		step, _ := p.Step.Load().(string)
		if done, total := p.Done.Load(), p.Total.Load(); total > 0 {
			step += fmt.Sprintf(" %s %d of %d states, %d with a fault", console.Bar(done, total), done, total, p.Faulted.Load())
		} else if step == "" {
			return ""
		}
		return "churn sweep: " + step
	})
}

// concludeSweep gives the answer of a sweep, which trouble may have stopped.
func (a *app) concludeSweep(r *sweep.Result, trouble error, text func()) error {
	if errors.Is(trouble, context.Canceled) {
		trouble = errors.New("stopped before the last state")
	}
	return cmp.Or(a.answer(r, text), ending(r.Verdict, trouble))
}
