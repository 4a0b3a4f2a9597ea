//go:build unix

package board

import (
	"context"
	"os/exec"
	"syscall"
)

// program returns a command that the terminal's Ctrl-C does not reach, and that
// ends with its children when ctx does.
func program(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	return cmd
}

// shell is [program] for a command line that the user gave.
func shell(ctx context.Context, line string) *exec.Cmd { return program(ctx, "/bin/sh", "-c", line) }
