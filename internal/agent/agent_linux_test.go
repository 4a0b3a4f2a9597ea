package agent_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/agent"
	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/trace"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/witness"
)

func TestMain(m *testing.M) {
	agent.Main()
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

var ext4 = agent.Mount{Type: "ext4", Options: "errors=remount-ro,noatime"}

func formatted(t *testing.T) *blockdev.File {
	testrig.NeedMounts(t, "mkfs.ext4")
	fs, _ := filesystem.Named("ext4")
	disk, err := blockdev.Memory(fs.Size)
	check(t, err)
	t.Cleanup(func() { disk.Close() })
	check(t, fs.Format(t.Context(), disk.File, ""))
	return disk
}

func mounted(t *testing.T, drive blockdev.Drive, terminal *os.File) *agent.Agent {
	a, err := agent.Start(t.Context(), drive, terminal)
	check(t, err)
	t.Cleanup(func() { check(t, a.Close()) })
	_, err = a.Mount(t.Context(), ext4)
	check(t, err)
	return a
}

func TestEachAcknowledgementFollowsAFlush(t *testing.T) {
	disk, ctx := formatted(t), t.Context()
	log, err := blockdev.Memory(0)
	check(t, err)
	defer log.Close()
	recorder := blockdev.NewRecorder(disk, log)
	a := mounted(t, recorder, nil)
	var lines []witness.Line
	_, err = a.Write(ctx, agent.Workload{Lockstep: true}, func(l witness.Line) bool {
		recorder.Mark("ack")
		lines = append(lines, l)
		return len(lines) < 20
	})
	check(t, errors.Join(err, a.Unmount(ctx), recorder.Stop()))
	log, _ = blockdev.Open(log.File)
	entries, err := trace.Read(ctx, log, log.Size(), disk.Size())
	check(t, err)
	marks, flushed := 0, false
	for _, e := range entries {
		if flushed = flushed || e.Flags == trace.Flush; e.Flags == trace.Mark {
			if marks++; !flushed {
				t.Errorf("no flush came before mark %d", marks)
			}
			flushed = false
		}
	}
	if marks != 20 {
		t.Errorf("the log has %d marks, want 20", marks)
	}

	a = mounted(t, disk, nil)
	for _, want := range []verdict.Verdict{verdict.Pass, verdict.Fault} {
		report, err := a.Verify(ctx, ".", lines)
		if check(t, err); report.Verdict != want || report.Acknowledged != 19 || report.Manifest == nil {
			t.Errorf("got %+v, want %s", report, want)
		}
		check(t, a.Tear(ctx, "."))
	}
	if dir, err := a.Find(ctx); dir != "." {
		t.Errorf("found the scratch in %q, %v", dir, err)
	}
}

func TestAWipedVolumeIsAMountError(t *testing.T) {
	disk := formatted(t)
	a := mounted(t, disk, nil)
	check(t, a.Unmount(t.Context()))
	check(t, disk.Zero(trace.Extent{To: 4096}))
	_, err := a.Mount(t.Context(), ext4)
	if _, ok := errors.AsType[*agent.MountError](err); !ok {
		t.Errorf("got %v, want a MountError", err)
	}
	_, err = a.Mount(t.Context(), agent.Mount{Type: "nosuchfs"})
	if _, ok := errors.AsType[*agent.MountError](err); ok || err == nil {
		t.Errorf("got %v, want an error that does not blame the volume", err)
	}
}

type failing struct{ blockdev.Drive }

func (failing) Flush() error { return errors.New("out of luck") }

func TestAFailingDriveIsNotBlamedOnTheVolume(t *testing.T) {
	a, err := agent.Start(t.Context(), failing{formatted(t)}, nil)
	if err == nil {
		defer a.Close()
		_, err = a.Mount(t.Context(), ext4)
	}
	if _, blamed := errors.AsType[*agent.MountError](err); blamed || err == nil || !strings.Contains(err.Error(), "out of luck") {
		t.Errorf("got %v, want the drive's own error", err)
	}
}

func TestCommands(t *testing.T) {
	var printed []byte
	terminal, err := agent.OpenTerminal(func(b []byte) { printed = append(printed, b...) })
	check(t, err)
	defer terminal.Close()
	a := mounted(t, formatted(t), terminal.File)
	run := func(c agent.Command) agent.Ran {
		t.Helper()
		if c.Dir = "work"; c.Limit == 0 {
			c.Limit = time.Minute
		}
		ran, err := a.Run(t.Context(), c)
		check(t, err)
		return ran
	}
	here, _ := os.Getwd()
	ran := run(agent.Command{Create: true, Acked: []byte("one\n"), Line: `setsid sleep 999 & echo "$PWD $OLDPWD"; cat "$CHURN_ACKED" >&2; exit 3`})
	if want := agent.Volume + "/work " + here + "\none\n"; ran.Output != want || ran.Failure != "exited with status 3" {
		t.Errorf("got %+v, want the output %q", ran, want)
	}
	if ran = run(agent.Command{Line: `cat /proc/[0-9]*/comm`}); strings.Contains(ran.Output, "sleep") || !strings.Contains(ran.Output, "sh\n") {
		t.Errorf("the processes are:\n%s", ran.Output)
	}
	if ran = run(agent.Command{Line: "yes", Limit: 50 * time.Millisecond}); !ran.TimedOut || len(ran.Output) > 16<<10 {
		t.Errorf("got %q and %d bytes of output", ran.Failure, len(ran.Output))
	}
	ran = run(agent.Command{Recorded: true, Line: `test -t 1 && echo a; echo 1 > t; mv t once; echo 1 > twice; echo 2 > twice`})
	if terminal.Drain(); string(printed) != "a\n" || ran.Saves["once"] != 1 || ran.Saves["twice"] != 2 || ran.Full {
		t.Errorf("printed %q, and got %+v", printed, ran)
	}
	if ran = run(agent.Command{Line: "cat /dev/zero > big 2>&-; true"}); !ran.Full {
		t.Errorf("a full volume went unnoticed")
	}

	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := a.Run(ctx, agent.Command{Line: "sleep 999", Limit: time.Hour}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
	if err := a.Ping(t.Context()); !errors.Is(err, agent.ErrGone) {
		t.Errorf("got %v, want ErrGone", err)
	}
}
