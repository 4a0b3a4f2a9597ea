package qemu

import (
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// bind makes QEMU die with the thread that starts it, and keeps it from the
// terminal's Ctrl-C, which would look like a crash.
func bind(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}

// socketPair returns two connected sockets, which nothing else can reach.
// Closing ours interrupts a read of it.
func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	return os.NewFile(uintptr(fds[0]), "the guest"), os.NewFile(uintptr(fds[1]), "the host"), nil
}
