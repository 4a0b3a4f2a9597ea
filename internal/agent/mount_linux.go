package agent

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// flagOptions are the options that mount(2) takes as flags: set, and cleared.
var flagOptions = map[string][2]uintptr{
	"defaults": {}, "rw": {}, "nodev": {}, "nosuid": {},
	"sync": {unix.MS_SYNCHRONOUS}, "async": {0, unix.MS_SYNCHRONOUS}, "dirsync": {unix.MS_DIRSYNC},
	"noexec": {unix.MS_NOEXEC}, "exec": {0, unix.MS_NOEXEC},
	"noatime": {unix.MS_NOATIME}, "atime": {0, unix.MS_NOATIME}, "nodiratime": {unix.MS_NODIRATIME}, "diratime": {0, unix.MS_NODIRATIME},
	"relatime": {unix.MS_RELATIME, unix.MS_NOATIME}, "norelatime": {0, unix.MS_RELATIME}, "strictatime": {unix.MS_STRICTATIME},
	"lazytime": {unix.MS_LAZYTIME}, "nolazytime": {0, unix.MS_LAZYTIME}, "iversion": {unix.MS_I_VERSION}, "noiversion": {0, unix.MS_I_VERSION},
}

func (s *server) mount(m Mount, r *reply) error {
	if err := s.dropCache(); err != nil {
		return err
	}
	if s.mounted = m; m.Command != nil {
		return s.mountBy(*m.Command)
	}
	flags, data := uintptr(unix.MS_NODEV|unix.MS_NOSUID), []string{}
	for option := range strings.SplitSeq(m.Options, ",") {
		if flag, ok := flagOptions[option]; ok {
			flags = flags&^flag[1] | flag[0]
		} else if option != "" {
			data = append(data, option)
		}
	}
	s.log.skip()
	err := unix.Mount(s.device.Name(), Volume, m.Type, flags, strings.Join(data, ","))
	log := s.log.about(filepath.Base(s.device.Name()), m.Type)
	r.Texts = []string{log}
	switch err {
	case nil:
		return nil
	case unix.ENODEV:
		return fmt.Errorf("this kernel has no %[1]s: %[2]w\nget it with: sudo modprobe %[1]s", m.Type, err)
	case unix.EPERM, unix.ENOMEM, unix.EBUSY, unix.EEXIST, unix.EMFILE, unix.ENFILE, unix.EINTR: // none is the volume's doing
		return fmt.Errorf("cannot mount %s: %w\n%s", m.Type, err, log)
	}
	return cmp.Or[error](s.release(), &MountError{Text: fmt.Sprintf("mount failed (%v)", err), Log: log})
}

// mountBy runs a mount command, and spares the processes that it leaves.
func (s *server) mountBy(c Command) error {
	ran, err := s.execute(c, nil)
	if err != nil {
		return err
	}
	// A server that was put in the background may still be on its way.
	for start := time.Now(); ran.Failure == "" && !isMounted() && len(others()) > 0 && time.Since(start) < c.Limit; reap() {
		time.Sleep(time.Millisecond)
	}
	if ran.Failure == "" && isMounted() {
		s.daemons = others()
		return nil
	}
	s.endStrays()
	unix.Unmount(Volume, unix.MNT_DETACH)
	return cmp.Or[error](s.release(), &MountError{"the mount command " + cmp.Or(ran.Failure, "mounted nothing on $CHURN_MOUNT"), ran.Output, ran.TimedOut})
}

func isMounted() bool {
	table, _ := os.ReadFile("/proc/self/mounts")
	return strings.Contains(string(table), " "+Volume+" ")
}

func (s *server) unmount() error {
	err := unix.Unmount(Volume, 0)
	for tries := 0; err == unix.EBUSY && tries < 1000; tries++ {
		time.Sleep(time.Millisecond)
		err = unix.Unmount(Volume, 0)
	}
	if err != nil {
		return fmt.Errorf("cannot unmount: %w", err)
	}
	// A FUSE server does its last writes after the kernel has let go.
	for s.daemons = nil; s.mounted.Command != nil && len(others()) > 0; reap() {
		time.Sleep(200 * time.Microsecond)
	}
	return s.release()
}

// release leaves the kernel with no memory of what the device held.
func (s *server) release() error {
	if s.mounted.Type == "btrfs" && !BtrfsCopies() {
		if control, err := os.OpenFile("/dev/btrfs-control", os.O_RDWR, 0); err == nil {
			const forget = 0x50009405 // BTRFS_IOC_FORGET_DEV
			var args [4096]byte
			copy(args[8:], s.device.Name())
			unix.Syscall(unix.SYS_IOCTL, control.Fd(), forget, uintptr(unsafe.Pointer(&args)))
			control.Close()
		}
	}
	return s.dropCache()
}

// dropCache writes out and forgets the device's pages.
func (s *server) dropCache() error {
	return os.NewSyscallError("BLKFLSBUF", unix.IoctlSetInt(int(s.device.Fd()), unix.BLKFLSBUF, 0))
}

// settle forces a commit of the metadata by syncing something unrelated, and
// only then lets the data go. The other way round would hide every file that
// gets its name before its content.
func settle() error {
	const unrelated = Volume + "/.churn-commit"
	top, err := os.Open(Volume)
	if err != nil {
		return err
	}
	defer top.Close()
	os.Remove(unrelated)
	f, err := os.Create(unrelated)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteString("commit\n")
	return cmp.Or(err, f.Sync(), top.Sync(), os.NewSyscallError("syncfs", unix.Syncfs(int(top.Fd()))))
}

// A kernelLog is /dev/kmsg. Where that cannot be read, it is empty.
type kernelLog int

func openKernelLog() kernelLog {
	fd, _ := unix.Open("/dev/kmsg", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	return kernelLog(fd)
}

func (k kernelLog) skip() { unix.Seek(int(k), 0, unix.SEEK_END) }

var anyLoop = regexp.MustCompile(`\bloop\d+`)

// about returns the lines since skip that name the device, or that name the
// filesystem and no device.
func (k kernelLog) about(device, filesystem string) string {
	var log strings.Builder
	for record := make([]byte, 8192); ; {
		n, err := unix.Read(int(k), record)
		if err == unix.EPIPE { // some were overwritten
			continue
		} else if err != nil {
			return log.String()
		}
		_, line, _ := strings.Cut(string(record[:n]), ";")
		line, _, _ = strings.Cut(line, "\n")
		loops := anyLoop.FindAllString(line, -1)
		if slices.Contains(loops, device) || loops == nil && (strings.Contains(line, device) || strings.Contains(strings.ToLower(line), filesystem)) {
			log.WriteString(line + "\n")
		}
	}
}
