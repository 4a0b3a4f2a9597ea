//go:build linux

package main

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/testrig"
	"github.com/creack/pty"
)

func TestASweepLeavesNothingHoweverItEnds(t *testing.T) {
	t.Parallel()
	for _, args := range [][]string{
		{"ext4", "--states", "100000", "--operations", "100"},
		{"btrfs", "wide", "--operations", "1000000"}, // still recording
		{"xfs", "--run", "while :; do echo x > f; sync f; done"},
	} {
		t.Run(args[0], func(t *testing.T) {
			t.Parallel()
			l, random := newLab(t), rand.New(rand.NewPCG(1, 2))
			for i := range 9 {
				s := l.churn(append([]string{"sweep"}, args...)...).begin()
				s.until("a loop device", func() bool { return len(l.attachments()) > 0 })
				time.Sleep(time.Duration(random.Int64N(int64(400 * time.Millisecond))))
				attached := l.attachments()
				switch i % 3 {
				case 0:
					s.kill()
				case 1:
					s.Process.Signal(syscall.SIGINT)
					s.exits(2).says("stopped before there was an answer")
				case 2:
					s.until("an agent's death to end it", func() bool {
						for _, process := range l.processes() {
							if name, _ := os.ReadFile(process + "/cmdline"); strings.HasPrefix(string(name), "churn-agent") {
								pid, _ := strconv.Atoi(filepath.Base(process))
								syscall.Kill(pid, syscall.SIGKILL)
							}
						}
						return s.over()
					}).exits(2)
				}
				s.until("its processes to end", func() bool { return len(l.processes()) == 0 })
				for path, number := range attached {
					s.until(path+" to change", func() bool { now, _ := os.ReadFile(path); return string(now) != number })
				}
				if left := l.sh("echo * tmp/*; ! grep /run/churn /proc/mounts"); left != "tmp tmp/*" {
					t.Fatalf("left behind: %s", left)
				}
			}
		})
	}
}

func TestASuspendedSweepHasNotHung(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	s := l.churn("sweep", "ext4", "--states", "400", "--jobs", "3", "--timeout", "3s").begin()
	s.until("the judging", func() bool { return s.over() || len(l.attachments()) == 3 })
	s.Process.Signal(syscall.SIGSTOP)
	time.Sleep(4 * time.Second)
	s.Process.Signal(syscall.SIGCONT)
	s.exits(0)
}

func TestQuittingASweepKeepsItsFindings(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	keyboard, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer keyboard.Close()
	defer terminal.Close()
	s := l.churn("sweep", "ext4", "--drive", "ignores-flush", "--states", "5000", "--operations", "50", "--out", "evidence")
	s.Stdin, s.Stdout, s.Stderr, s.SysProcAttr = terminal, terminal, terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	go keyboard.WriteTo(&s.transcript)
	s.begin().says(`\] \d+ of 5000 states, [1-9]\d* with a fault  \[q\] quit`)
	keyboard.WriteString("q")
	s.exits(1).until("the summary", func() bool { return s.has("(?s)LOST.*stopped before the last state") })
	l.run(1, "replay", "evidence", "0")
}

func TestSweepWithoutWhatItNeeds(t *testing.T) {
	t.Parallel()
	testrig.PrivateMounts(t)
	l := newLab(t)
	s := l.churn("sweep", "ext4")
	s.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	s.begin().exits(2).says("needs root(?s).*sudo.*--vm")
	l.sh("mount --bind /dev/null $(command -v xfs_repair)")
	l.run(2, "sweep", "ext4,xfs").says("^churn: xfs_repair is not installed\n.*apt install xfsprogs\n$")
	l.sh("mount -t tmpfs none /dev; mknod /dev/null c 1 3; mkdir -p " + l.dir)
	defer syscall.Unmount("/dev", syscall.MNT_DETACH) // this test's own, which hides the lab from its removal
	l.run(2, "sweep", "ext4").says("/dev/loop-control(?s).*modprobe loop")
	l.sh("mknod /dev/loop-control c 10 237")
	l.run(2, "sweep", "ext4").says("/dev/fuse(?s).*modprobe fuse")
}

func TestSweepOnAFullDisk(t *testing.T) {
	t.Parallel()
	testrig.PrivateMounts(t)
	l, small := newLab(t), testrig.Mount(t, "-t", "tmpfs", "-o", "size=256k", "small")
	faulty := []string{"sweep", "ext4", "--drive", "ignores-flush", "--states", "10"}
	l.run(1, append(faulty, "--out", small+"/evidence")...).says("LOST").says("cannot keep the evidence.*no space left")
	l.run(2, "sweep", "ext4", "--states", "10", "--out", small+"/evidence").says("cannot keep the evidence.*no space left")
	s := l.churn(faulty...)
	s.Env = append(s.Env, "TMPDIR="+small)
	s.begin().exits(2).says("cannot keep the recording.*no space left")
	l.run(1, append(faulty, "--out", "evidence")...)
	l.run(2, "replay", "evidence", "100", "--image", small+"/image").says("no space left")
	if left := l.sh("ls -A " + small); left != "" {
		t.Errorf("left behind: %s", left)
	}
}

func TestTwoSweepsAtOnceWithNobodyReading(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	reading, writing, _ := os.Pipe()
	reading.Close()
	defer writing.Close()
	var sessions []*session
	for range 2 {
		s := l.churn("sweep", "btrfs", "--drive", "ignores-flush", "--states", "20")
		s.Stdout = writing
		sessions = append(sessions, s.begin())
	}
	for _, s := range sessions {
		s.exits(1)
	}
	if kept := l.sh("ls churn-sweep-*/result.json | wc -l"); kept != "2" {
		t.Errorf("%s folders of evidence", kept)
	}
}

func TestASweepThatNobodyReadsCanBeStopped(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	reading, writing, _ := os.Pipe()
	defer reading.Close()
	defer writing.Close()
	go writing.Write(make([]byte, 1<<20))
	s := l.churn("sweep", "ext4", "--drive", "ignores-flush", "--states", "20", "--out", "evidence")
	s.Stdout = writing
	s.begin().until("the evidence", func() bool { _, err := os.Stat(l.path("evidence/result.json")); return err == nil })
	s.until("its end", func() bool { return s.terminate().over() })
	if s.ProcessState.Success() || len(l.processes()) > 0 {
		t.Errorf("%v, and the processes %v", s.ProcessState, l.processes())
	}
}

func TestSweepOnAFailingDisk(t *testing.T) {
	t.Parallel()
	testrig.PrivateMounts(t)
	l := newLab(t)
	disk := testrig.Mount(t, "-o", "loop", testrig.Image(t, l.dir, 300<<20, "mkfs.xfs", "-q"))
	s := l.churn("sweep", "ext4", "--states", "300", "--out", disk+"/evidence").begin()
	s.until("a loop device", func() bool { return len(l.attachments()) > 0 })
	s.Process.Signal(syscall.SIGSTOP)
	forceShutdown(t, disk)
	s.Process.Signal(syscall.SIGCONT)
	s.exits(2).says("cannot keep the evidence.*input/output error")
	l.run(2, "replay", disk+"/evidence", "0").says("input/output error")
}

func TestDamagedEvidenceIsNotBlamedOnTheFilesystem(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.run(0, "sweep", "ext4,btrfs", "--states", "5", "--out", "both")
	l.run(2, "replay", "both", "0").says("name one of: both/btrfs, both/ext4")
	l.run(0, "report", "both")
	l.sh("rm -r both/btrfs")
	l.run(2, "report", "both").says("lacks the sweep of btrfs")
	const flip = `printf x | dd conv=notrunc bs=1 seek=$((4096 * 300 + 9)) of=`
	for damage, message := range map[string]string{
		`cp --sparse=never base.img b; mv b base.img; sed -i 's/$/\r/' states.txt result.json`: "",
		flip + "base.img":                  "base.img has changed",
		flip + "writes.log":                "writes.log has changed|unknown flags|past the end",
		"truncate -s -1 writes.log":        "is truncated",
		"rm base.img":                      "is damaged.*base.img",
		"rm result.json":                   "holds no evidence",
		"truncate -s 100 result.json":      "is damaged: result.json",
		"sed -i 1d states.txt":             "has 4 of the 5 states",
		"echo 99999 >> states.txt":         "there is no state",
		"rm states.txt; mkfifo states.txt": "neither a file",
		`sed -i 's/"sweep_evidence": 1/"sweep_evidence": 2/' result.json`:             "a newer churn",
		`sed -i 's/"tear_size": 4096/"tear_size": 0/' result.json`:                    "cannot tear",
		`sed -i 's/"mount_options": ""/"mount_options": "errors=panic"/' result.json`: "stop the whole machine",
		`sed -i 's/"filesystem": "ext4"/"filesystem": "proc"/' result.json`:           "unknown filesystem",
	} {
		l.sh("rm -rf copy; cp -r both/ext4 copy; cd copy; " + damage)
		l.run(min(2, len(message)), "replay", "copy", "0").says(message)
	}
}

// Every later release must read this evidence, and mean the same by its ids.
func TestEvidenceOfFormat1(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	for _, name := range []string{"sweeps", "campaign"} {
		testrig.Run(t, "tar", "-C", l.dir, "-xzf", "testdata/format1/"+name+".tar.gz")
	}
	l.run(1, "report", "campaign").says("2 of 2 cuts made").says("cycle 2: LOST - churn-scratch/f3.bin is missing").says("6 operations LOST")
	l.run(0, "sweep", "--log", "campaign/machine/writes.log", "--base", "campaign/machine/before.img", "--states", "10")
	l.run(1, "report", "evidence/workload").says("judged 12 states").says("3 unmountable")
	l.run(1, "replay", "evidence/workload", "8").says("LOST")
	l.run(1, "replay", "evidence/program", "4-3").says("LOST - cfg")
	l.run(1, "replay", "evidence/program", "28").says("TORN - cfg is empty")
	l.run(0, "replay", "evidence/workload", "13-15", "--image", "image")
	if sum := l.sh("sha256sum image"); !strings.HasPrefix(sum, "2a44e0eea2e5f315") {
		t.Errorf("the image has changed: %s", sum)
	}
}
