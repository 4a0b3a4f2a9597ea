package filesystem

import (
	"os/exec"
	"syscall"
)

// imagePath is how a tool reaches the image, which need not have a name.
const imagePath = "/proc/self/fd/3"

// bind makes a tool die with churn, and keeps it from the terminal's Ctrl-C,
// which would look like a crash.
func bind(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
}
