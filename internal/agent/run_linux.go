package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/churn-project/churn/internal/child"
	"golang.org/x/sys/unix"
)

func (s *server) run(c Command, r *reply) (err error) {
	if os.Getpid() != 1 {
		return errors.New("only the first process of a namespace can tell a command's children from others")
	}
	if c.Dir == "" { // it works on the device
		if err := s.dropCache(); err != nil {
			return err
		}
		r.Ran, err = s.execute(c, nil)
		s.endStrays()
		return cmp.Or(err, s.dropCache())
	}
	dir := filepath.Join(Volume, c.Dir)
	if c.Create {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		if u := Invoker(); u != nil {
			os.Chown(dir, u.UID, u.GID) // FAT has no owners
		}
	}
	if err := cmp.Or(os.WriteFile(Acked, c.Acked, 0o644), os.Chmod(Acked, 0o644)); err != nil {
		return err
	}
	var saves *watcher
	if c.Recorded {
		if saves, err = watch(dir); err != nil {
			return err
		}
	}
	var steps *stepper
	if c.Stepped {
		steps = &stepper{server: s, watcher: saves}
		if steps.volume, err = os.Open(Volume); err != nil {
			return err
		}
		defer steps.volume.Close()
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
	}
	full := false
	look := func() { full = full || isFull() }
	stop := every(5*time.Millisecond, look)
	r.Ran, err = s.execute(c, steps)
	s.endStrays()
	stop()
	look()
	if r.Ran.Full = full || strings.Contains(r.Ran.Output, "No space left on device"); saves != nil {
		r.Ran.Saves = saves.stop()
	}
	return err
}

func isFull() bool {
	var stat unix.Statfs_t
	return unix.Statfs(Volume, &stat) == nil && (stat.Blocks > 0 && stat.Bavail < 16 || stat.Files > 0 && stat.Ffree == 0)
}

// maxOutput is how much of the end of a command's output is kept.
const maxOutput = 16 << 10

// execute runs a command, and leaves its children be.
func (s *server) execute(c Command, steps *stepper) (ran Ran, err error) {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC); err != nil {
		return ran, os.NewSyscallError("pipe", err)
	}
	output := child.Tail{Limit: maxOutput}
	tap := newTap(pipe[0], func(b []byte) { output.Write(b) })
	defer unix.Close(pipe[1])
	started, _ := os.Getwd()
	env := []string{"CHURN_DEVICE=" + s.device.Name(), "CHURN_MOUNT=" + Volume}
	attr := &syscall.ProcAttr{Files: []uintptr{0, uintptr(pipe[1]), uintptr(pipe[1])}, Sys: &syscall.SysProcAttr{Setsid: true, Ptrace: steps != nil}}
	if c.Recorded {
		attr.Files[1] = terminalFD
	}
	if c.Dir != "" {
		attr.Dir = filepath.Join(Volume, c.Dir)
		// A terminal must not bring a pager or colours with it.
		env = append(env, "PWD="+attr.Dir, "CHURN_ACKED="+Acked, "TERM=dumb", "PAGER=cat", "GIT_PAGER=cat")
		// bash forgets an inherited OLDPWD that its user cannot reach.
		env, c.Line = append(env, "CHURN_STARTED="+started), `export OLDPWD="$CHURN_STARTED"; unset CHURN_STARTED; `+c.Line
		if u := Invoker(); u != nil {
			attr.Sys.Credential = &syscall.Credential{Uid: uint32(u.UID), Gid: uint32(u.GID), Groups: u.Groups}
			env = append(env, "HOME="+u.Home, "USER="+u.Name, "LOGNAME="+u.Name)
			for _, fd := range attr.Files[1:] { // or "> /dev/stderr" would be denied
				unix.Fchown(int(fd), u.UID, u.GID)
			}
		}
	}
	attr.Env = (&exec.Cmd{Env: append(os.Environ(), env...)}).Environ() // without duplicates
	pid, err := syscall.ForkExec("/bin/sh", []string{"sh", "-c", c.Line}, attr)
	if err != nil {
		return ran, fmt.Errorf("cannot start a shell in %s: %w", cmp.Or(attr.Dir, started), err)
	}
	var late atomic.Bool
	defer time.AfterFunc(c.Limit, func() {
		late.Store(true)
		unix.Kill(pid, unix.SIGKILL)
	}).Stop()
	var status unix.WaitStatus
	for ended := 0; ended != pid; { // the first process inherits every orphan
		if ended, err = unix.Wait4(-1, &status, unix.WALL, nil); err != nil && err != unix.EINTR {
			return ran, os.NewSyscallError("wait", err)
		}
		if err == nil && steps != nil && !status.Exited() && !status.Signaled() {
			steps.resume(ended, status)
			ended = 0
		}
	}
	tap.finish()
	switch ran.Output = output.String(); {
	case status.Signaled() && late.Load():
		ran.Failure, ran.TimedOut = fmt.Sprintf("did not end within %v", c.Limit), true
	case status.Signaled():
		ran.Failure = fmt.Sprintf("died of a signal (%v)", status.Signal())
	case status.ExitStatus() != 0:
		ran.Failure = fmt.Sprintf("exited with status %d", status.ExitStatus())
	}
	return ran, nil
}

// others returns the other processes of this namespace.
func others() (pids []int) {
	proc, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer proc.Close()
	names, _ := proc.Readdirnames(-1)
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil && pid != 1 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// endStrays ends every process in the namespace but those that serve the mount.
func (s *server) endStrays() {
	for ; os.Getpid() == 1; time.Sleep(100 * time.Microsecond) {
		reap()
		strays := slices.DeleteFunc(others(), func(pid int) bool { return slices.Contains(s.daemons, pid) })
		if len(strays) == 0 {
			return
		}
		for _, pid := range strays {
			unix.Kill(pid, unix.SIGKILL)
		}
	}
}

func reap() {
	for pid := 1; pid > 0; {
		pid, _ = unix.Wait4(-1, nil, unix.WNOHANG|unix.WALL, nil)
	}
}
