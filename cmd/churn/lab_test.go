//go:build linux

package main

import (
	"bytes"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/testrig"
)

// A lab is a folder that anyone may use, in which sweeps are started.
type lab struct{ *operator }

func newLab(t *testing.T) lab {
	testrig.NeedMounts(t, "mkfs.ext4", "mkfs.xfs", "mkfs.btrfs")
	l := lab{newOperator(t, testrig.MemoryFolder(t))}
	l.sh("chmod 777 .; mkdir tmp")
	return l
}

func (l lab) sh(script string) string {
	l.Helper()
	return (&specimen{l.operator, l.path("none")}).sh(script)
}

func (l lab) path(name string) string { return filepath.Join(l.dir, name) }

func (l lab) churn(args ...string) *session {
	s := l.prepare(args...)
	s.Dir, s.Env = l.dir, append(s.Env, "CHURN_DIR=.", "PWD="+l.dir, "TMPDIR="+l.path("tmp"), "PATH="+filepath.Dir(s.Path)+":"+os.Getenv("PATH"))
	return s
}

func (l lab) run(status int, args ...string) *session {
	l.Helper()
	return l.churn(args...).begin().exits(status)
}

// result runs a command for its JSON, which must be all that is on standard output.
func (l lab) result(status int, args ...string) *sweep.Result {
	l.Helper()
	return resultOf(l.churn(append(args, "--json")...), status)
}

func resultOf(s *session, status int) *sweep.Result {
	s.Helper()
	stdout := &session{T: s.T}
	s.Stdout = stdout
	if s.begin(); status < 0 {
		status = min(1, patiently(s).ProcessState.ExitCode())
	}
	if patiently(s).ProcessState.ExitCode() != status || !bytes.HasPrefix(stdout.Bytes(), []byte("{")) {
		s.Fatalf("%q: %v, want %d\n%s%s", s.Args[1:], s.ProcessState, status, s.Bytes(), stdout.Bytes())
	}
	return reportOf[*sweep.Result](stdout)
}

// patiently waits for as long as the test may take.
func patiently(s *session) *session {
	<-s.ended
	return s
}

// example runs one of the project's examples.
func (l lab) example(status int, script string, args ...string) *sweep.Result {
	l.Helper()
	s := l.churn()
	path, _ := filepath.Abs(filepath.Join("../../examples", script))
	s.Path, s.Args = path, exec.Command(path, append(args, "--json")...).Args
	return resultOf(s, status)
}

// kinds lists those that each sweep of a result found.
func kinds(r *sweep.Result) string {
	var all []string
	for _, s := range r.Sweeps {
		var names []string
		for _, kind := range slices.Sorted(maps.Keys(s.Kinds)) {
			names = append(names, string(kind))
		}
		all = append(all, s.Settings.Filesystem+": "+strings.Join(names, " "))
	}
	return strings.Join(all, "; ")
}

// processes returns those that a lab's commands have started.
func (l lab) processes() (paths []string) {
	all, _ := filepath.Glob("/proc/[0-9]*")
	return slices.DeleteFunc(all, func(path string) bool {
		text, _ := os.ReadFile(path + "/environ")
		return !bytes.Contains(text, []byte("TMPDIR="+l.path("tmp")))
	})
}

// attachments returns the loop devices that a lab's processes hold, each with
// the number that the kernel changes when it is detached.
func (l lab) attachments() map[string]string {
	held := map[string]string{}
	for _, process := range l.processes() {
		fds, _ := filepath.Glob(process + "/fd/*")
		for _, fd := range fds {
			if target, _ := os.Readlink(fd); strings.HasPrefix(target, "/dev/loop") && target != "/dev/loop-control" {
				path := "/sys/block/" + filepath.Base(target) + "/diskseq"
				number, _ := os.ReadFile(path)
				if name, _ := os.ReadFile(filepath.Dir(path) + "/loop/backing_file"); len(name) > 0 {
					held[path] = string(number)
				}
			}
		}
	}
	return held
}
