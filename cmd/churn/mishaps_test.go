//go:build linux

package main

import (
	"bufio"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/witness"
)

// Whenever verify, tear or reset is stopped, the next commands still work, and
// only a tear leaves a fault.
func TestSignalsAtRandomMoments(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"verify", "tear", "reset"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t, t.TempDir())
			var whole time.Duration // of the first, which is left alone
			for i := range 13 {
				o.churning("wide").kill()
				began, s := time.Now(), o.start(command)
				if i > 0 {
					time.Sleep(rand.N(whole))
					s.Process.Signal([]syscall.Signal{syscall.SIGKILL, syscall.SIGINT}[i%2])
				}
				if s.until("its end", s.over); i == 0 {
					whole = time.Since(began)
				}
				after := o.start("verify", "--witness", o.log)
				switch status := after.until("its end", after.over).ProcessState.ExitCode(); {
				case s.ProcessState.ExitCode() == 1:
					t.Fatalf("it reported a fault:\n%s", s.Bytes())
				case command == "tear" && (status != 0 || s.ProcessState.Success()):
					after.exits(1)
				case command == "reset" && status != 0:
					after.exits(2).says("no scratch|reset of this scratch was interrupted")
				default:
					after.exits(0)
				}
				o.start("reset").exits(0)
				if left, _ := os.ReadDir(o.dir); len(left) > 0 {
					t.Fatalf("reset left %v", left)
				}
			}
		})
	}
}

func TestCtrlCWhileWaitingForALog(t *testing.T) {
	t.Parallel()
	s := newOperator(t, t.TempDir()).prepare("verify", "--witness", "-")
	log, _ := s.StdinPipe()
	s.begin()
	log.Write(make([]byte, 1<<20)) // more than a pipe holds, so it is reading now
	s.Process.Signal(syscall.SIGINT)
	s.exits(2).says("stopped before there was an answer")
}

// What a pulled drive leaves: a mount on which everything fails.
func TestCommandsOnADeadVolume(t *testing.T) {
	t.Parallel()
	for _, filesystem := range []string{"ext4", "xfs"} {
		t.Run(filesystem, func(t *testing.T) {
			t.Parallel()
			testrig.PrivateMounts(t)
			image := testrig.Image(t, testrig.MemoryFolder(t), 300<<20, "mkfs."+filesystem, "-q")
			o := newOperator(t, testrig.Mount(t, "-o", "loop", image))
			s := o.churning("wide").terminate().exits(0)
			forceShutdown(t, o.dir)
			for _, command := range []string{"verify", "1", "background 1", "tear", "reset"} {
				o.start(strings.Fields(command)...).exits(2).says("has shut down")
			}
			s.until("the unmount", func() bool { return syscall.Unmount(o.dir, 0) == nil })
			testrig.Run(t, "mount", "-o", "loop", image, o.dir)
			o.mustVerify()
		})
	}
}

func TestKilledBackgroundRun(t *testing.T) {
	t.Parallel()
	o := newOperator(t, t.TempDir())
	s := o.start("background", "600", "--witness", o.log).exits(0)
	t.Cleanup(func() { stop := o.start("stop"); <-stop.ended })
	// Only the run has this test's log among its arguments.
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, command := range commands {
		if args, _ := os.ReadFile(command); strings.Contains(string(args), "--witness="+o.log) {
			pid, _ := strconv.Atoi(filepath.Base(filepath.Dir(command)))
			syscall.Kill(pid, syscall.SIGKILL)
		}
	}
	s.until("its death", func() bool { return o.start("status").exits(0).has("the last background run: interrupted") })
	o.start("stop").exits(2).says("no background run is under way")
	o.mustVerify()
	o.start("background", "600").exits(0)
	o.start("stop").exits(0).says("finished")
}

func TestBackgroundWithoutRoomForItsNotes(t *testing.T) {
	t.Parallel()
	testrig.PrivateMounts(t)
	o, home := newOperator(t, t.TempDir()), smallVolume(t, "16K")
	o.log = filepath.Join(home, "unused")
	newBallast(t, home).grow()
	t.Cleanup(func() { stop := o.start("stop"); <-stop.ended })
	o.start("background", "600").exits(2).says("no space left")
	o.start("stop").exits(2).says("no background run is under way")
}

// Two million lines are what nearly three hours of runs send.
func TestLongLogTakesNoMemory(t *testing.T) {
	t.Parallel()
	o := newOperator(t, t.TempDir())
	o.churning().terminate().exits(0)
	text, _ := os.ReadFile(o.log)
	var last witness.Line
	witness.Scan(strings.NewReader(string(text)), func(l witness.Line) { last = l })

	s := o.prepare("verify", "--witness", "-")
	pipe, _ := s.StdinPipe()
	s.begin()
	log, acked := bufio.NewWriter(pipe), last.Counts[0]
	for i := range uint64(2_000_000) {
		last.Counts[0] = i % (acked + 1)
		log.Write(last.Append(log.AvailableBuffer()))
	}
	log.Flush()
	s.mustStayUnder(24)
	pipe.Close()
	s.exits(0).says("0 lost of " + strconv.FormatUint(acked, 10))
}

func TestFaultNamesWhatTheFilesystemAllows(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ features, options, note string }{
		{"has_journal", "defaults", ""},
		{"^has_journal", "defaults", "this ext4 has no journal"},
		{"has_journal", "data=writeback", "with data=writeback"},
		{"has_journal", "nobarrier", "without barriers"},
	} {
		t.Run(c.features+","+c.options, func(t *testing.T) {
			testrig.PrivateMounts(t)
			image := testrig.Image(t, t.TempDir(), 16<<20, "mkfs.ext4", "-q", "-O", c.features)
			o := newOperator(t, testrig.Mount(t, "-o", "loop,"+c.options, image))
			o.churning().kill()
			o.start("tear").exits(0)
			if s := o.start("verify").exits(1).says(c.note); s.has("the filesystem allows") != (c.note != "") {
				t.Errorf("%s", s.Bytes())
			}
		})
	}
}

func TestIgnoredFlushesShowInEveryLane(t *testing.T) {
	t.Parallel()
	testrig.NeedMounts(t, "mkfs.ext4", "e2fsck")
	o := newOperator(t, t.TempDir())
	s := o.start("sweep", "ext4", "wide", "--drive", "ignores-flush", "--states", "300", "--json", "--out", o.dir+"/evidence").exits(1)
	for lane := range schedule.Lanes {
		s.says(`"lane":"` + lane.String() + `"`)
	}
}
