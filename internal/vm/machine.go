package vm

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/churn-project/churn/internal/agent"
	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/qemu"
	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/witness"
)

// Options say what a [Machine] tests.
type Options struct {
	Filesystem   *filesystem.Type
	MountOptions string // all of them
	Model        crash.Model
	Wide         bool
}

// A Machine is a [campaign.Machine] that is a new guest after every cut.
type Machine struct {
	options  Options
	launcher *Launcher
	console  io.Writer
	disk     *disk
	hung     time.Duration // how long an inspection may take

	guest *qemu.Guest // nil while the power is off
	agent *agent.Agent
	id    string

	// Write and Cut run side by side.
	power   sync.Mutex     // held to turn it off
	hearing sync.WaitGroup // until the guest's last witness line

	// Booting takes most of a cycle, so the next guest does it in advance. It
	// does not write, and its agent forgets what it read before it mounts.
	next    chan booted
	abandon context.CancelFunc
}

type booted struct {
	guest *qemu.Guest
	err   error
}

// NewMachine returns a machine with its power off.
func NewMachine(l *Launcher, o Options, bench campaign.Bench) (*Machine, error) {
	memory, err := blockdev.Memory(o.Filesystem.Size)
	if err != nil {
		return nil, err
	}
	d := &disk{File: memory, dir: bench.Dir, fs: o.Filesystem, model: o.Model}
	return &Machine{options: o, launcher: l, console: bench.Console, disk: d, hung: patience}, nil
}

func (m *Machine) bootNext(ctx context.Context) {
	next := make(chan booted, 1)
	ctx, m.abandon = context.WithCancel(ctx)
	m.next = next
	go func() {
		g, err := m.launcher.boot(ctx, m.options.Filesystem, m.disk, m.console)
		next <- booted{g, err}
	}()
}

func (m *Machine) takeNext() booted {
	b := <-m.next
	m.abandon()
	m.next = nil
	return b
}

func (m *Machine) Boot(ctx context.Context, seed uint64) (string, error) {
	if m.guest != nil {
		return m.id, nil
	}
	if m.next == nil {
		m.bootNext(ctx)
	}
	if err := m.disk.rebuild(ctx, seed); err != nil {
		return "", fmt.Errorf("cannot build the guest's disk: %w", err)
	}
	b := m.takeNext()
	if b.err != nil {
		return "", b.err
	}
	m.guest, m.agent, m.id = b.guest, agent.Attach(b.guest), rand.Text()
	m.bootNext(ctx)
	return m.id, nil
}

func (m *Machine) Prepare(context.Context) (campaign.Subject, error) {
	o := m.options
	kernel, err := m.launcher.Kernel(o.Filesystem)
	s := campaign.Subject{Tested: []verdict.Fact{
		{Name: "kernel", Value: kernel},
		{Name: "machine", Value: m.launcher.Machine()},
		{Name: "filesystem", Value: fmt.Sprintf("%s of %d MiB, mounted with %s", o.Filesystem.Name, o.Filesystem.Size>>20, cmp.Or(o.MountOptions, "defaults"))},
		{Name: "drive", Value: fmt.Sprintf("%s, modelled, tearing at %d bytes", o.Model.Drive, o.Model.Tear)},
	}}
	if o.Filesystem.Blind != "" {
		s.NotChecked = []string{o.Filesystem.Blind}
	}
	return s, err
}

func (m *Machine) mount(ctx context.Context) (log string, err error) {
	return m.agent.Mount(ctx, agent.Mount{Type: m.options.Filesystem.Name, Options: m.options.MountOptions})
}

func (m *Machine) Inspect(ctx context.Context, seen campaign.Summary) (found campaign.Inspection, err error) {
	fs := m.options.Filesystem
	if n := m.disk.unflushed; n > 0 {
		found.InFlight = verdict.Count(n, "write") + " not yet flushed"
	}
	stop := m.watch()
	err = m.read(ctx, seen, &found)
	stop()
	switch refusal, refused := errors.AsType[*agent.MountError](err); {
	case refused && len(seen) == 0:
		return found, fmt.Errorf("a new %s does not mount: %s\n%scheck --mount-options, and that the kernel knows what this mkfs makes", fs.Name, refusal.Text, refusal.Log)
	case refused:
		found.Structure = []verdict.Finding{refusal.Finding()}
		found.StructureChecked = true
		return found, nil
	case err != nil:
		return found, m.blame(err)
	}
	checking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if found.Structure, _, err = fs.Check(checking, m.disk.File.File); errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%s did not finish in %v", fs.Checker(), patience)
	}
	found.StructureChecked = err == nil
	if found.Report != nil {
		m.annotate(found.Report, found.Structure)
	}
	return found, err
}

// annotate notes what the filesystem does not promise, and what it cannot do.
func (m *Machine) annotate(r *verify.Report, structure []verdict.Finding) {
	o := m.options
	if allows := volume.Allows(o.Filesystem.Name, o.MountOptions); allows != "" && verdict.Of(slices.Concat(r.Findings, structure)) == verdict.Fault {
		r.Notes = append(r.Notes, allows)
	}
	for id := range schedule.Lanes {
		if o.Wide && r.Manifest != nil && !r.Manifest.Lanes[id].Used && id != schedule.Cold {
			r.Notes = append(r.Notes, fmt.Sprintf("the %s lane was left out, since the volume does not support it", id))
		}
	}
}

// read lets the kernel recover the volume, verifies it and unmounts it.
func (m *Machine) read(ctx context.Context, seen campaign.Summary, found *campaign.Inspection) (err error) {
	if found.KernelLog, err = m.mount(ctx); err != nil {
		return err
	}
	found.Recovery = campaign.NotRecovered
	if recovery, _ := m.options.Filesystem.RecoveryIn(found.KernelLog, device); recovery == filesystem.Ran {
		found.Recovery = campaign.Recovered
	}
	if found.Report, err = m.agent.Verify(ctx, ".", seen); err != nil {
		return err
	}
	return m.agent.Unmount(ctx)
}

// watch ends a guest that hangs. It counts ticks, so that the time during which
// churn itself is suspended is not held against the guest.
func (m *Machine) watch() (stop func()) {
	g, done := m.guest, make(chan struct{})
	go func() {
		for range m.hung / time.Second {
			select {
			case <-done:
				return
			case <-time.After(time.Second):
			}
		}
		g.Kill(&qemu.Crash{Detail: fmt.Sprintf("the guest did not get through its volume in %v", m.hung), Console: g.LastWords()})
	}()
	return func() { close(done) }
}

// blame turns an error that the kernel or the volume is at fault for into a failure.
func (m *Machine) blame(err error) error {
	if c, ok := errors.AsType[*qemu.Crash](err); ok {
		return campaign.Fail(campaign.Crashed, c.Detail, c.Console)
	}
	// The guest's drive never fails a request, so these are the filesystem's own.
	if e, ok := errors.AsType[*agent.Error](err); ok {
		detail, _, _ := strings.Cut(e.Text, "\n")
		switch {
		case e.Errno == syscall.EROFS:
			return campaign.Fail(campaign.ReadOnly, "the volume went read-only: "+detail, m.guest.LastWords())
		case volume.Failing(e):
			return campaign.Fail(campaign.Faulty, "the filesystem reports damage: "+detail, m.guest.LastWords())
		}
	}
	return err
}

func (m *Machine) Write(ctx context.Context, heard func(witness.Line)) error {
	if err := m.disk.record(ctx); err != nil {
		return fmt.Errorf("cannot record the guest's disk: %w", err)
	}
	m.hearing.Add(1)
	_, err := m.mount(ctx)
	if err == nil {
		_, err = m.agent.Write(ctx, agent.Workload{Wide: m.options.Wide}, func(l witness.Line) bool {
			m.disk.mark(l)
			heard(l)
			return true
		})
	}
	m.hearing.Done()
	m.power.Lock()
	defer m.power.Unlock()
	if m.guest == nil { // cut
		return nil
	}
	return cmp.Or(m.blame(err), m.powerOff(), m.disk.rebuild(ctx, 0)) // for the evidence
}

func (m *Machine) Cut(context.Context) error {
	m.power.Lock()
	defer m.power.Unlock()
	if m.guest == nil {
		return errors.New("the guest ended before the cut")
	}
	m.disk.off.Store(true)
	reason := m.blame(m.guest.Kill(qemu.ErrOff))
	if _, crashed := errors.AsType[*campaign.Failure](reason); !crashed {
		reason = nil
	}
	m.hearing.Wait()
	return cmp.Or(reason, m.powerOff())
}

func (m *Machine) powerOff() error {
	if m.guest != nil {
		m.agent.Close()
		m.guest = nil
	}
	return m.disk.stop()
}

func (m *Machine) Save(ctx context.Context, folder string) error { return m.disk.save(ctx, folder) }

func (m *Machine) Reset(context.Context) error { return cmp.Or(m.powerOff(), m.disk.discard()) }

func (m *Machine) Leave() error {
	if m.next != nil {
		m.abandon()
		if b := m.takeNext(); b.err == nil {
			b.guest.Close()
		}
	}
	return cmp.Or(m.powerOff(), m.disk.Close())
}
