package filesystem

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// imagePath is how a tool reaches the image, which need not have a name.
const imagePath = "/proc/self/fd/3"

// bind makes a tool die with churn, and keeps it from the terminal's Ctrl-C,
// which would look like a crash.
func bind(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}

// outputFile returns a file in memory that takes a little more than maxText. A
// pipe would wake churn for each word that a checker prints.
func outputFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	unix.Ftruncate(fd, maxText+1<<20)
	unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_GROW)
	return os.NewFile(uintptr(fd), "a tool's output"), nil
}
