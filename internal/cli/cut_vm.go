package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/churn-project/churn/internal/agent"
	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/qemu"
	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/vm"
	"github.com/urfave/cli/v3"
)

// guestFlags returns the flags that [launcher] reads.
func guestFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "kernel", Usage: "boot the kernel at `PATH`: an image, or the folder of an unpacked package", DefaultText: "the newest installed", TakesFile: true},
		&cli.StringFlag{Name: "accel", Usage: "run the guest with `KIND`: kvm, tcg (emulation), or auto for kvm where that boots", Value: string(qemu.Auto)},
	}
}

func launcher(c *cli.Command) (*vm.Launcher, error) {
	if c.IsSet("kernel") && c.String("kernel") == "" {
		return nil, errors.New("--kernel is empty\nname a kernel image, or the folder of an unpacked kernel package")
	}
	return vm.NewLauncher(c.String("kernel"), c.String("accel"))
}

// inGuest makes a sweep's rig one of guests, if --vm asks for that.
func inGuest(c *cli.Command, rig *sweep.Rig) error {
	if !c.Bool("vm") {
		if c.IsSet("kernel") || c.IsSet("accel") {
			return errors.New("--kernel and --accel are for a virtual machine\nadd --vm")
		}
		return nil
	}
	l, err := launcher(c)
	if err != nil {
		return err
	}
	facts := []verdict.Fact{{Name: "machine"}} // known once a guest is up
	var once sync.Once
	rig.GuestFacts = facts
	rig.Guest = func(ctx context.Context, fs *filesystem.Type, drive blockdev.Drive) (*agent.Agent, error) {
		a, err := l.Start(ctx, fs, drive)
		once.Do(func() { facts[0].Value = l.Machine() })
		return a, err
	}
	return nil
}

func (a *app) cutVM() *cli.Command {
	return &cli.Command{
		Name:      "vm",
		UsageText: "churn cut vm <filesystem> [wide]",
		Usage:     "cut a virtual machine's power again and again, without root",
		Metadata:  example("churn cut vm ext4 --cuts 20"),
		Description: "The filesystem is one of " + strings.Join(filesystem.Names(), ", ") + ".\n" +
			"It takes QEMU and a kernel, and no guest image. The campaign stops at the first\n" +
			"fault, and the same command resumes it after an interruption.",
		Flags: slices.Concat(guestFlags(), []cli.Flag{
			&cli.StringFlag{Name: "drive", Usage: "the `MODEL` of what a cut leaves: honest or ignores-flush", Value: string(crash.Honest)},
			&cli.StringFlag{Name: "mount-options", Usage: "mount with `OPTIONS`, separated by commas"},
		}, cutFlags(20, time.Second)),
		Action: func(ctx context.Context, c *cli.Command) error {
			args, wide, err := operands(c, "<filesystem>", "[wide]")
			if err != nil {
				return err
			}
			o, err := cutOptions(c, wide)
			if err != nil {
				return err
			}
			v := vm.Options{Model: crash.Model{Drive: crash.Drive(c.String("drive")), Tear: crash.DefaultTear}, Wide: wide}
			if v.Filesystem, err = filesystem.Named(args[0]); err != nil {
				return err
			}
			v.MountOptions, err = v.Filesystem.MountOptions(c.String("mount-options"))
			if err := cmp.Or(err, v.Model.Check(), v.Filesystem.NeedMkfs(), v.Filesystem.NeedChecker()); err != nil {
				return err
			}
			l, err := launcher(c)
			if err != nil {
				return err
			}
			defer l.Close()
			kernel, err := l.Kernel(v.Filesystem)
			if err != nil {
				return err
			}
			o.Settings = append(o.Settings, []verdict.Fact{
				{Name: "filesystem", Value: v.Filesystem.Name}, {Name: "kernel", Value: kernel},
				{Name: "--drive", Value: string(v.Model.Drive)}, {Name: "--mount-options", Value: v.MountOptions},
			}...)
			return a.campaign(ctx, o, func(bench campaign.Bench) (campaign.Machine, error) { return vm.NewMachine(l, v, bench) })
		},
	}
}
