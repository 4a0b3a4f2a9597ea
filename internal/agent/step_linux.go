package agent

import (
	"os"

	"golang.org/x/sys/unix"
)

// A stepper holds a command's processes at each system call, and syncs the
// volume if they have changed it. Something else on a busy machine may do that
// at any of those points. Its methods run on the thread that started the command.
//
// ptrace does the holding, since a seccomp listener would make calls fail with
// EINTR that otherwise never do.
type stepper struct {
	*server
	watcher *watcher
	volume  *os.File
	steps   int
	begun   bool
}

// resume lets a stopped process go on.
func (s *stepper) resume(pid int, status unix.WaitStatus) {
	const syscallStop = unix.SIGTRAP | 0x80
	signal := unix.Signal(status >> 8 & 0xff) // StopSignal hides SIGSTOP
	switch {
	case !s.begun:
		s.begun, signal = true, 0
		unix.PtraceSetOptions(pid, unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_TRACEFORK|unix.PTRACE_O_TRACEVFORK|unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACEEXEC)
	case signal == syscallStop:
		if signal = 0; s.steps < MaxSteps && s.watcher.changed() {
			s.step()
		}
	case status.TrapCause() > 0, signal == unix.SIGSTOP: // a fork or an exec, and a new child's first stop
		signal = 0
	}
	if s.steps < MaxSteps {
		unix.PtraceSyscall(pid, int(signal))
	} else {
		unix.PtraceCont(pid, int(signal))
	}
}

func (s *stepper) step() {
	s.steps++
	unix.Syncfs(int(s.volume.Fd()))
	s.out.Encode(reply{More: true})
	<-s.requests
}
