//go:build linux

package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verify"
)

func smallVolume(t *testing.T, size string) string {
	return testrig.Mount(t, "-t", "tmpfs", "-o", "size="+size, "tmpfs")
}

// A ballast takes all the room on a small volume.
type ballast struct{ *os.File }

func newBallast(t *testing.T, dir string) ballast {
	f, err := os.Create(filepath.Join(dir, "ballast"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return ballast{f}
}

func (b ballast) grow() (full bool) {
	for page := make([]byte, 4096); ; {
		if _, err := b.Write(page); err != nil {
			return errors.Is(err, syscall.ENOSPC)
		}
	}
}

func (b ballast) drop() {
	b.Truncate(0)
	b.Seek(0, 0)
}

func TestFullVolume(t *testing.T) {
	t.Parallel()
	for name, workload := range bothWorkloads {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testrig.PrivateMounts(t)
			o := newOperator(t, smallVolume(t, "8M"))
			b := newBallast(t, o.dir)
			b.grow()
			o.start(append([]string{"1"}, workload...)...).exits(2).says("no space left on device|wide workload needs")
			b.drop()

			refused := func() *session {
				s := o.churning(workload...).says("this volume is in memory")
				return s.until("a refusal", func() bool { return b.grow() && s.has("refused, and retried: .*(no space left|a full)") })
			}
			s := refused()
			s.terminate().exits(2).says(`stopped - .* [1-9]\d* refused`).says("ended while refused|cannot mark the run finished")
			if r := o.mustVerify(); r.LastRun != verify.Interrupted {
				t.Errorf("the run that ended while refused counts as %s", r.LastRun)
			}

			b.drop()
			s = refused()
			b.drop()
			s.says("2s elapsed").terminate().exits(0).says(`done - .* [1-9]\d* refused`)
			o.mustVerify()

			b.grow()
			o.start("tear").exits(0)
			o.start("verify").exits(1).says("1 TORN")
			o.start("reset").exits(0).says("removed")
		})
	}
}

func TestFullVolumeUnderTheWitness(t *testing.T) {
	t.Parallel()
	testrig.PrivateMounts(t)
	o, elsewhere := newOperator(t, t.TempDir()), smallVolume(t, "16K")
	o.log = filepath.Join(elsewhere, "witness.log")
	s := o.churning()
	newBallast(t, elsewhere).grow()
	s.says("the witness failed.*no space left").terminate().exits(2).says("witness log is incomplete")
	o.mustVerify()
}

// The image is sparse and its own volume is full, so writes are accepted into
// the cache and then fail on their way to the drive.
func TestFailedSyncEndsTheRun(t *testing.T) {
	t.Parallel()
	testrig.PrivateMounts(t)
	below := smallVolume(t, "8M")
	image := testrig.Image(t, below, 64<<20, "mkfs.ext4", "-q", "-b", "4096", "-E", "lazy_journal_init")
	o := newOperator(t, testrig.Mount(t, "-o", "loop,errors=continue", image))
	s := o.churning()
	newBallast(t, below).grow()
	s.exits(2).says("sync failed").says("was not acknowledged")
}

func TestReadOnlyVolume(t *testing.T) {
	t.Parallel()
	testrig.PrivateMounts(t)
	o := newOperator(t, smallVolume(t, "8M"))
	o.churning("wide").kill()
	testrig.Run(t, "mount", "-o", "remount,ro", o.dir)
	o.mustVerify()
	for _, command := range []string{"1", "tear", "reset"} {
		o.start(command).exits(2).says("is on a read-only volume")
	}
}

func TestFolderWithoutPermission(t *testing.T) {
	t.Parallel()
	o := newOperator(t, testrig.MemoryFolder(t))
	unprivileged := func(args ...string) *session {
		s := o.prepare(args...)
		if os.Geteuid() == 0 {
			s.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		}
		return s.begin()
	}
	os.Chmod(o.dir, 0o555)
	unprivileged("1").exits(2).says("cannot make the scratch.*permission denied")

	os.Chmod(o.dir, 0o777)
	unprivileged("600").says("CUT THE POWER").terminate().exits(0)
	scratch := filepath.Join(o.dir, "churn-scratch")
	defer os.Chmod(scratch, 0o755)
	os.Chmod(scratch, 0o555)
	unprivileged("1").exits(2).says("permission denied")
	unprivileged("reset").exits(2).says("permission denied")
	unprivileged("verify").exits(0)
	os.Chmod(scratch, 0)
	unprivileged("verify").exits(2).says("permission denied")
}

func TestColdShareOfTheFreeSpace(t *testing.T) {
	t.Parallel()
	testrig.PrivateMounts(t)
	o := newOperator(t, smallVolume(t, "40M"))
	for _, share := range []struct {
		text        string
		least, most int64 // in MiB
	}{{"50%", 18, 21}, {"50%", 18, 21}, {"100%", 37, 40}} {
		o.churning("wide", "--cold", share.text).terminate().exits(0).says(" 0 refused")
		if got := o.mustVerify().Bytes; got < share.least<<20 || got > share.most<<20 {
			t.Errorf("--cold %s left %d bytes", share.text, got)
		}
	}
}

func TestInterruptedFillResumes(t *testing.T) {
	t.Parallel()
	o := newOperator(t, t.TempDir())
	filling := func(file string) *session {
		s := o.start("600", "wide", "--cold", "400MiB", "--witness", o.log)
		return s.until(file, func() bool {
			_, err := os.Stat(filepath.Join(o.dir, "churn-scratch/cold/000", file))
			return err == nil
		})
	}
	filling("c004.bin").terminate().exits(0).says("the same command resumes the fill")
	o.mustVerify()
	filling("c006.bin").kill()
	before := o.mustVerify()
	kept := filepath.Join(o.dir, "churn-scratch/cold/000/c005.bin")
	was, _ := os.Stat(kept)

	o.churning("wide", "--cold", "400MiB").says("and 400 MiB of cold files").terminate().exits(0)
	after := o.mustVerify()
	if is, _ := os.Stat(kept); !is.ModTime().Equal(was.ModTime()) {
		t.Error("a finished cold file was written again")
	}
	if after.Bytes < 400<<20 || after.Bytes > 464<<20 || after.Reached()[schedule.Cold] <= before.Reached()[schedule.Cold] {
		t.Errorf("went from %d to %d bytes", before.Bytes, after.Bytes)
	}
}

func TestWitnessInAnotherSubvolume(t *testing.T) {
	t.Parallel()
	testrig.PrivateMounts(t)
	o := newOperator(t, testrig.Mount(t, "-o", "loop", testrig.Image(t, t.TempDir(), 128<<20, "mkfs.btrfs", "-q")))
	testrig.Run(t, "btrfs", "subvolume", "create", o.dir+"/logs")
	o.start("1", "--witness", o.dir+"/logs/witness.log").exits(2).says("is on the volume under test")
	o.churning("wide").says(`\(btrfs, `).kill()
	o.mustVerify()
}

func TestWitnessOnAnotherPartition(t *testing.T) {
	t.Parallel()
	testrig.PrivateMounts(t)
	testrig.Need(t, "losetup")
	out, err := exec.Command("losetup", "--find", "--show", "--partscan", testrig.Image(t, t.TempDir(), 33<<20, "true")).Output()
	if err != nil {
		t.Fatal(err)
	}
	drive := strings.TrimSpace(string(out))
	defer exec.Command("losetup", "--detach", drive).Run() // it goes with its last mount
	partition := func(number, start string) string {
		testrig.Run(t, "addpart", drive, number, start, "32768")
		testrig.Need(t, drive+"p"+number)
		testrig.Run(t, "mkfs.ext4", "-q", drive+"p"+number)
		return testrig.Mount(t, drive+"p"+number)
	}
	o := newOperator(t, partition("1", "2048"))
	const warning = "another partition of the drive under test"
	if s := o.churning().says("backing_file").terminate().exits(0); s.has(warning) {
		t.Errorf("%s", s.Bytes())
	}
	o.log = partition("2", "34816") + "/witness.log"
	o.churning().says(warning).terminate().exits(0)
}

func TestScratchThatTheFilesystemCannotRead(t *testing.T) {
	t.Parallel()
	testrig.PrivateMounts(t)
	image := testrig.Image(t, t.TempDir(), 16<<20, "mkfs.ext4", "-q")
	o := newOperator(t, testrig.Mount(t, "-o", "loop", image))
	s := o.churning().terminate().exits(0)
	s.until("the unmount", func() bool { return syscall.Unmount(o.dir, 0) == nil })
	testrig.Run(t, "debugfs", "-w", "-R", "zap_block -f churn-scratch -p 255 0", image)
	o.dir = testrig.Mount(t, "-o", "loop,errors=continue", image)
	o.start("verify", "--witness", o.log).exits(1).says("UNREADABLE|LOST")
	o.start("verify").exits(1).says("UNREADABLE")
}
