//go:build linux

package main

import (
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/churn-project/churn/internal/verify"
	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

func TestEachWayToStopOnATerminal(t *testing.T) {
	t.Parallel()
	for name, key := range map[string]string{"q": "q", "Ctrl-C": "\x03", "SIGTERM": ""} {
		t.Run(name, func(t *testing.T) {
			keyboard, terminal, err := pty.Open()
			if err != nil {
				t.Fatal(err)
			}
			defer keyboard.Close()
			defer terminal.Close()
			settings := func() unix.Termios {
				s, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS)
				if err != nil {
					t.Fatal(err)
				}
				return *s
			}
			before := settings()

			o := newOperator(t, t.TempDir())
			s, screen := o.prepare("600", "--witness", "-"), new(transcript)
			s.Stdin, s.Stdout, s.Stderr = terminal, terminal, terminal
			s.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
			go io.Copy(screen, keyboard)
			s.begin().until("the hint", func() bool { return screen.has(`CUT THE POWER.*\r\n.*\[q\] quit`) })
			if settings() == before {
				t.Error("the terminal still waits for whole lines")
			}
			if keyboard.WriteString("x" + key); key == "" {
				s.terminate()
			}
			s.exits(0).until("the counts", func() bool { return screen.has(`(?s)done - [1-9]\d* writes.*churn check.*\n$`) })
			if settings() != before {
				t.Error("the terminal was not restored")
			}

			// What a terminal program captured serves as the witness log.
			os.WriteFile(o.log, screen.Bytes(), 0o600)
			if r := o.mustVerify(); r.LastRun != verify.Finished || r.Acknowledged != r.Lanes[0].Reached {
				t.Errorf("%+v", r)
			}
		})
	}
}

// throughPipe starts a session whose standard output is a pipe of one page.
func (o *operator) throughPipe(args ...string) (s *session, reading *os.File) {
	reading, writing, err := os.Pipe()
	if err != nil {
		o.Fatal(err)
	}
	defer writing.Close()
	o.Cleanup(func() { reading.Close() })
	unix.FcntlInt(writing.Fd(), unix.F_SETPIPE_SZ, 4096)
	s = o.prepare(args...)
	s.Stdout = writing
	return s.begin(), reading
}

func (o *operator) manifestSays(pattern string) func() bool {
	return func() bool {
		text, _ := os.ReadFile(o.dir + "/churn-scratch/churn-manifest.json")
		return (&transcript{text: text}).has(pattern)
	}
}

func TestClosedOutput(t *testing.T) {
	t.Parallel()
	o := newOperator(t, t.TempDir())
	s, pipe := o.throughPipe("1", "--witness", o.log)
	pipe.Close()
	s.exits(0)
	if r := o.mustVerify(); r.LastRun != verify.Finished {
		t.Errorf("the run was %s", r.LastRun)
	}

	s, pipe = o.throughPipe("600", "--witness", "-")
	pipe.Close()
	s.until("the run", o.manifestSays(`"number":2`)).terminate().exits(2).says("the witness log is incomplete")

	o.start("tear").exits(0)
	s, pipe = o.throughPipe("verify")
	pipe.Close()
	s.exits(1)
}

func TestStalledOutputHoldsNoWriterUp(t *testing.T) {
	t.Parallel()
	o := newOperator(t, t.TempDir())
	s, _ := o.throughPipe("1", "--witness", "-")
	s.until("the end of the writing", o.manifestSays(`"finished":true`))
	s.terminate().until("its end", s.over)
	if !s.ProcessState.Exited() {
		t.Errorf("%v", s.ProcessState)
	}
	o.start("verify").exits(0).says("the last run finished")
}
