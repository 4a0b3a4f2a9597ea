//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/witness"
)

// A transcript is output that can be read while it is being written.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (s *transcript) Write(b []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text = append(s.text, b...)
	return len(b), nil
}

func (s *transcript) Bytes() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return bytes.Clone(s.text)
}

func (s *transcript) has(pattern string) bool { return regexp.MustCompile(pattern).Match(s.Bytes()) }

// lastRunProgress returns how many operations of the rotation the last run in a log has done.
func lastRunProgress(log []byte) uint64 {
	var start, now uint64
	witness.Scan(bytes.NewReader(log), func(l witness.Line) {
		if now = l.Counts[schedule.Rotation]; l.Verb == witness.Start {
			start = now
		}
	})
	return now - start
}

// An operator uses churn on one folder, and keeps a witness log elsewhere.
type operator struct {
	*testing.T
	dir, log string
}

func newOperator(t *testing.T, dir string) *operator {
	return &operator{t, dir, filepath.Join(testrig.MemoryFolder(t), "witness.log")}
}

// A session is one process of churn.
type session struct {
	*testing.T
	*exec.Cmd
	transcript
	ended chan struct{}
}

// prepare makes a session whose output, of both kinds, goes to its transcript.
func (o *operator) prepare(args ...string) *session {
	s := &session{T: o.T, Cmd: exec.Command(testrig.Churn(o), args...), ended: make(chan struct{})}
	s.Env = append(os.Environ(), "CHURN_DIR="+o.dir, "XDG_CACHE_HOME="+filepath.Dir(o.log))
	s.Stdout, s.Stderr = &s.transcript, &s.transcript
	return s
}

func (s *session) begin() *session {
	s.Helper()
	if err := s.Start(); err != nil {
		s.Fatal(err)
	}
	go func() {
		s.Wait()
		close(s.ended)
	}()
	s.Cleanup(s.kill)
	return s
}

func (o *operator) start(args ...string) *session { return o.prepare(args...).begin() }

// churning starts a long run with the witness, and waits until its writes land.
func (o *operator) churning(args ...string) *session {
	o.Helper()
	return o.start(append([]string{"600", "--witness", o.log}, args...)...).says("CUT THE POWER")
}

// mustVerify holds the scratch against the witness, and expects a pass.
func (o *operator) mustVerify() (r verify.Report) {
	o.Helper()
	out := o.start("verify", "--json", "--witness", o.log).exits(0).Bytes()
	if err := json.Unmarshal(out[max(0, bytes.IndexByte(out, '{')):], &r); err != nil || r.Verdict != verdict.Pass || r.Lost > 0 || r.Checked == 0 {
		o.Fatalf("%v: %s", err, out)
	}
	return r
}

// until waits for something that the session is to bring about.
func (s *session) until(what string, happened func() bool) *session {
	s.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !happened(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("%q: gave up waiting for %s\n%s", s.Args[1:], what, s.Bytes())
		}
	}
	return s
}

func (s *session) over() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

func (s *session) says(pattern string) *session {
	s.Helper()
	if s.until(pattern, func() bool { return s.over() || s.has(pattern) }); !s.has(pattern) {
		s.Fatalf("%q ended without %q\n%s", s.Args[1:], pattern, s.Bytes())
	}
	return s
}

func (s *session) exits(status int) *session {
	s.Helper()
	if s.until("its end", s.over); s.ProcessState.ExitCode() != status {
		s.Fatalf("%q: %v, want %d\n%s", s.Args[1:], s.ProcessState, status, s.Bytes())
	}
	return s
}

func (s *session) terminate() *session {
	s.Process.Signal(syscall.SIGTERM)
	return s
}

func (s *session) kill() {
	s.Process.Kill()
	<-s.ended
}
