package board

import (
	"context"
	"os/exec"
	"syscall"
)

// program returns a command that the console's Ctrl-C does not reach.
func program(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
	return cmd
}

// shell is [program] for a command line that the user gave. cmd.exe does not
// read quotes as Go writes them.
func shell(ctx context.Context, line string) *exec.Cmd {
	cmd := program(ctx, "cmd.exe")
	cmd.SysProcAttr.CmdLine = `cmd.exe /d /s /c "` + line + `"`
	return cmd
}
