package qemu

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/child"
)

// A Config describes a guest with one disk, and one port to talk through.
type Config struct {
	Accel     Accel
	Kernel    string
	Initramfs *os.File
	Words     []string // for the kernel's command line
	Disk      blockdev.Drive
	// Console, if set, gets what the guest and QEMU print.
	Console io.Writer
	// Patience is how long the guest may take to boot.
	Patience time.Duration
}

// A Guest is a running QEMU. It reads from and writes to the guest's port.
// Once QEMU has ended, both fail with the reason: [ErrOff], a [*Crash], or
// trouble on the host.
type Guest struct {
	Accel Accel // never Auto

	port    *os.File
	in      *bufio.Reader
	console console
	stop    context.CancelCauseFunc
	ended   chan struct{}
	reason  error
}

// ErrOff is the end of a guest that was closed.
var ErrOff = errors.New("the guest's power is off")

// Boot starts a guest and waits for the first line on its port. An empty one
// means that it is ready, and any other says why it cannot be. Once it is ready,
// it ends with [Guest.Close] or with this process, and no longer with ctx.
func Boot(ctx context.Context, c Config) (*Guest, error) {
	if c.Accel == Auto {
		return race(ctx, c)
	}
	g, err := start(c)
	if err != nil {
		return nil, err
	}
	booting, stop := context.WithTimeout(ctx, c.Patience)
	defer stop()
	spare := context.AfterFunc(booting, func() { g.stop(ErrOff) })
	line, err := g.in.ReadString('\n')
	switch {
	case !spare():
		err = fmt.Errorf("it was not ready after %v\n%s", c.Patience, g.LastWords())
	case err != nil:
		err = g.Wait()
	case line != "\n":
		err = errors.New(line + g.LastWords())
	default:
		return g, nil
	}
	if g.Close(); ctx.Err() != nil {
		return nil, ctx.Err()
	}
	// Not wrapped: before a guest has touched its disk, no crash is a finding.
	return nil, fmt.Errorf("the guest did not boot with --accel %s: %v", c.Accel, err)
}

// race boots both ways at once and keeps the first guest that is ready.
// Nothing less shows that KVM works: under another hypervisor, /dev/kvm can
// open and then run nothing. Neither guest writes to the disk while it boots.
func race(ctx context.Context, c Config) (*Guest, error) {
	ctx, won := context.WithCancel(ctx)
	defer won()
	var winner atomic.Pointer[Guest]
	enter := func(accel Accel) error {
		c := c
		c.Accel = accel
		g, err := Boot(ctx, c)
		if err != nil {
			return err
		}
		if won(); !winner.CompareAndSwap(nil, g) {
			g.Close()
		}
		return nil
	}
	var kvm sync.WaitGroup
	kvm.Go(func() { enter(KVM) })
	err := enter(TCG) // if neither boots, this says more about the guest
	if kvm.Wait(); winner.Load() == nil {
		return nil, err
	}
	return winner.Load(), nil
}

func start(c Config) (*Guest, error) {
	port, theirPort, err := child.SocketPair("the guest")
	if err != nil {
		return nil, err
	}
	defer theirPort.Close()
	disk, theirDisk, err := child.SocketPair("the guest")
	if err != nil {
		return nil, errors.Join(err, port.Close())
	}
	defer theirDisk.Close()

	g := &Guest{Accel: c.Accel, port: port, in: bufio.NewReader(port), ended: make(chan struct{})}
	var ctx context.Context
	ctx, g.stop = context.WithCancelCause(context.Background())
	cmd := exec.CommandContext(ctx, Command, append(Arguments(c.Accel, c.Kernel, "/dev/fd/3", c.Words...),
		"-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console",
		"-blockdev", "nbd,node-name=disk,server.type=fd,server.str=4,discard=unmap",
		"-device", "virtio-blk-pci,drive=disk,write-cache=on",
		"-chardev", "socket,id=port,fd=5",
		"-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=port")...)
	cmd.ExtraFiles = []*os.File{c.Initramfs, theirDisk, theirPort}
	cmd.Stdout = io.MultiWriter(&g.console, cmp.Or(c.Console, io.Discard))
	cmd.Stderr, cmd.WaitDelay = cmd.Stdout, time.Second
	child.Bind(cmd)

	started := make(chan error)
	go func() {
		runtime.LockOSThread() // for child.Bind
		defer runtime.UnlockOSThread()
		defer close(g.ended)
		defer disk.Close()
		err := cmd.Start()
		if started <- err; err != nil {
			return
		}
		var serving sync.WaitGroup
		serving.Go(func() {
			if err := serveDisk(disk, c.Disk); err != nil {
				g.stop(fmt.Errorf("cannot serve the guest's disk: %w", err))
			}
		})
		cmd.Wait()
		disk.SetDeadline(time.Now())
		serving.Wait()
		g.reason = g.console.explain(cmd.ProcessState, context.Cause(ctx))
	}()
	if err := <-started; err != nil {
		g.Close()
		return nil, fmt.Errorf("cannot start QEMU: %w", err)
	}
	return g, nil
}

func (g *Guest) Read(p []byte) (int, error) {
	n, err := g.in.Read(p)
	if err != nil {
		err = g.Wait()
	}
	return n, err
}

func (g *Guest) Write(p []byte) (int, error) {
	n, err := g.port.Write(p)
	if err != nil {
		err = g.Wait()
	}
	return n, err
}

// Wait returns why QEMU ended, once it has and the disk is no longer in use.
func (g *Guest) Wait() error {
	<-g.ended
	return g.reason
}

// Kill cuts the power, and returns as [Guest.Wait] does. What the guest had
// sent can still be read.
func (g *Guest) Kill(reason error) error {
	g.stop(reason)
	return g.Wait()
}

// Close cuts the power, and waits until QEMU is gone.
func (g *Guest) Close() error {
	g.Kill(ErrOff)
	g.port.Close()
	return nil
}

// LastWords returns the end of the console.
func (g *Guest) LastWords() string { return g.console.String() }
