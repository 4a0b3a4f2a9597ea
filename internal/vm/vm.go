// Package vm tests a filesystem inside QEMU, with churn as the guest's init.
//
// [NewLauncher] prepares guests, and [Launcher.Start] boots one over a drive.
// [NewMachine] makes a campaign's machine of them. Inside a guest, main calls
// [Init].
package vm

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/churn-project/churn/internal/agent"
	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/qemu"
)

const (
	// initPath is churn's name in a guest.
	initPath = "/churn-guest"
	// The kernel passes on words of its command line that it does not know.
	filesystemVariable = "CHURN_FILESYSTEM"
	// device is the guest's name for the disk under test.
	device = "vda"
	// patience is how long a guest may take to boot or to inspect its volume,
	// and a checker to check it. Each takes seconds.
	patience = 2 * time.Minute
)

// IsInit reports whether this process is a guest's init. In a container, churn
// can be process 1 without being that.
func IsInit() bool { return os.Getpid() == 1 && os.Args[0] == initPath }

// A Launcher boots guests of one kernel. Those that boot side by side must be
// for the same filesystem.
type Launcher struct {
	kernel *qemu.Kernel

	mu    sync.Mutex
	image string     // the kernel, in the form that boots soonest
	accel qemu.Accel // no longer Auto once a guest has booted

	fs        *filesystem.Type // that the rest is for
	initramfs *os.File
	sum       uint32
}

// NewLauncher takes the values of --kernel and --accel.
func NewLauncher(kernel, accel string) (*Launcher, error) {
	if !slices.Contains([]qemu.Accel{qemu.Auto, qemu.KVM, qemu.TCG}, qemu.Accel(accel)) {
		return nil, fmt.Errorf("unknown acceleration %q\nuse --accel auto, kvm or tcg", accel)
	}
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		return nil, errors.New("a virtual machine needs Linux on x86-64, because this program is also the guest's init")
	}
	if _, err := exec.LookPath(qemu.Command); err != nil {
		return nil, fmt.Errorf("%s is not installed\non Debian, get it with: sudo apt install qemu-system-x86", qemu.Command)
	}
	k, err := qemu.FindKernel(kernel)
	return &Launcher{kernel: k, accel: qemu.Accel(accel)}, err
}

// prepare makes what it takes to boot a guest that can mount fs.
func (l *Launcher) prepare(fs *filesystem.Type) error {
	if l.fs == fs {
		return nil
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	program, err := qemu.Program(initPath, self)
	if err != nil {
		return err
	}
	modules, err := l.kernel.Modules(slices.Concat([]string{"virtio_pci", "virtio_blk", "virtio_console"}, fs.Modules)...)
	if err != nil {
		return err
	}
	image, err := os.ReadFile(l.kernel.Image)
	if err != nil {
		return err
	}
	sum := crc32.ChecksumIEEE(image)
	for _, m := range modules {
		sum = crc32.Update(sum, crc32.IEEETable, m.Data)
	}
	initramfs, err := blockdev.Memory(0)
	if err != nil {
		return err
	}
	if err := qemu.WriteInitramfs(initramfs, slices.Concat(program, modules)); err != nil {
		return errors.Join(err, initramfs.Close())
	}
	l.Close()
	l.fs, l.initramfs, l.sum = fs, initramfs.File, sum
	return nil
}

// Kernel names the kernel that runs fs. The name changes with every new build of
// the image or of a module in use.
func (l *Launcher) Kernel(fs *filesystem.Type) (string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.prepare(fs)
	return fmt.Sprintf("Linux %s (checksum %08x)", l.kernel.Version, l.sum), err
}

// Machine says how the guests are run, once one has booted.
func (l *Launcher) Machine() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return "QEMU with " + string(l.accel)
}

func (l *Launcher) boot(ctx context.Context, fs *filesystem.Type, drive blockdev.Drive, console io.Writer) (*qemu.Guest, error) {
	l.mu.Lock()
	err := l.prepare(fs)
	if l.image == "" {
		l.image = l.kernel.Unpacked(ctx)
	}
	c := qemu.Config{
		Accel: l.accel, Kernel: l.image, Initramfs: l.initramfs, Disk: drive, Console: console, Patience: patience,
		Words: []string{"rdinit=" + initPath, filesystemVariable + "=" + fs.Name},
	}
	if l.mu.Unlock(); err != nil {
		return nil, err
	}
	g, err := qemu.Boot(ctx, c)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accel = g.Accel
	return g, nil
}

// Start boots a guest whose disk is drive, and returns its agent. If the guest's
// kernel crashes, calls fail with a [*qemu.Crash].
func (l *Launcher) Start(ctx context.Context, fs *filesystem.Type, drive blockdev.Drive) (*agent.Agent, error) {
	g, err := l.boot(ctx, fs, drive, nil)
	if err != nil {
		return nil, err
	}
	return agent.Attach(g), nil
}

// Close frees the launcher's memory. Its guests live on.
func (l *Launcher) Close() {
	l.initramfs.Close()
	l.fs, l.initramfs = nil, nil
}
