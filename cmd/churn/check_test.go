//go:build linux

package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/inspect"
	"github.com/churn-project/churn/internal/verdict"
)

func TestOnlyVerifySeesATear(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, filesystem string) {
		s := newSpecimen(t, filesystem, "")
		s.mounted(func() {
			s.churning().terminate().exits(0)
			s.start("tear").exits(0)
			s.start("verify").exits(1).says("1 TORN")
			s.start("scrub", s.dir).exits(0).says(" 0 bad")
		})
		if r := s.check(0, s.image, inspect.Clean); r.Filesystem != filesystem || !r.Mounted || r.Output == "" {
			t.Errorf("got %+v", r)
		}
		if r := s.scrub(0, s.image); r.Files < 3 || r.Bad != 0 || r.Checksums != (filesystem == "btrfs") {
			t.Errorf("got %+v", r)
		}
	}, "ext4", "btrfs")
}

func TestRecoveryLeavesTheTargetAlone(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, filesystem string) {
		s := newSpecimen(t, filesystem, "").cut()
		s.unprivileged("check", s.image).exits(2).says("(?s)journal.*sudo")
		for _, target := range []string{s.image, s.device()} {
			s.check(0, target, inspect.Recovered)
			if r := s.scrub(0, target); r.Files != 2 || r.Bytes != 2*int64(len(specimenText)) {
				t.Errorf("got %+v", r)
			}
		}
		s.run(0, "check", s.image).says("journal recovered")
	}, "ext4", "xfs", "btrfs")
}

func TestScrubFindsAnOverwrittenBlock(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t, "btrfs", "")
	// The file is out of sight of a plain mount.
	s.mounted(func() { s.sh("btrfs subvolume create mnt/sub; btrfs subvolume set-default mnt/sub") })
	s.data(func(f *os.File, offset int64, data []byte) {
		if at := bytes.Index(data, specimenText); at >= 0 {
			f.WriteAt(make([]byte, 4096), offset+int64(at)+8192)
		}
	})
	r := s.scrub(1, s.image)
	if f := r.Findings[0]; r.Bad != 1 || f.Kind != verdict.Unreadable || f.File != "file" || f.Range.Offset != 8192 {
		t.Errorf("got %+v", r)
	}
	s.run(1, "scrub", s.image).says("UNREADABLE - file cannot be read at byte 8192").says("1 bad").says("btrfs has data checksums")
	s.check(0, s.image, inspect.Clean)
}

func TestCheckOutcomes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		harm   string
		status int
		want   verdict.Kind
		says   string
	}{
		{`debugfs -wR "setb 15000 3" image`, 0, verdict.Leak, `leak \(permitted\)`},
		{`debugfs -wR "freeb $(debugfs -R 'bmap file 0' image 2>/dev/null)" image`, 1, verdict.FreeButUsed, "marked free but IN USE"},
		{`debugfs -wR "sif file links_count 2" image`, 1, verdict.Damaged, "ref count is 2"},
		{`dd if=/dev/zero of=image bs=1k seek=1 count=1 conv=notrunc`, 1, verdict.Unmountable, "the superblock is gone"},
		{`debugfs -wR "clri <2>" image`, 1, verdict.Unmountable, "WILL NOT MOUNT"},
		{`truncate -s 10M image`, 1, verdict.Unmountable, "WILL NOT MOUNT"},
	} {
		t.Run(string(c.want), func(t *testing.T) {
			t.Parallel()
			s := newSpecimen(t, "ext4", "-L rootfs")
			s.sh(c.harm)
			if r := s.check(c.status, s.image, inspect.Outcome(c.want)); r.Findings[0].Kind != c.want {
				t.Errorf("got %+v", r)
			}
			s.run(c.status, "check", s.image).says(c.says)
			s.unprivileged("check", s.image).exits(c.status)
			if c.want == verdict.Unmountable {
				s.run(1, "scrub", s.image).says("UNMOUNTABLE").says("no file could be reached")
			}
		})
	}
}

func TestTerabyteIsNotCopied(t *testing.T) {
	t.Parallel()
	s := blankSpecimen(t, 1<<40)
	s.sh("mkfs.ext4 -q -T largefile4 -O sparse_super2,^resize_inode -J size=4 image; mount -t tmpfs -o size=4M tmpfs tmp")
	defer s.sh("umount -l tmp")
	s.sh(`debugfs -wR "write /etc/passwd file" image; debugfs -wR "feature needs_recovery" image`)
	s.check(0, s.image, inspect.Recovered)
	s.scrub(0, s.image)
}

func TestCleanVolumeNeedsNoRoot(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, filesystem string) {
		s := newSpecimen(t, filesystem, "")
		s.unprivileged("check", s.image).exits(0).says("clean - ").says("note: .*mount.*root")
		s.unprivileged("scrub", s.image).exits(2).says("(?s)root.*sudo")
		s.mounted(func() {
			s.unprivileged("check", s.image).exits(2).says("is mounted on")
			s.sh("chmod 600 mnt/file")
			s.unprivileged("scrub", s.dir).exits(2).says("(?s)could not be checked.*permission denied.*sudo")
		})
		s.check(0, s.device(), inspect.Clean)
		s.sh("chmod 600 image")
		s.unprivileged("check", s.image).exits(2).says("(?s)permission denied.*sudo")
	}, "ext4", "xfs", "btrfs")
}

func TestWhatIsNoVolumeIsRefused(t *testing.T) {
	t.Parallel()
	for script, want := range map[string]string{
		"truncate -s 128M other; mkfs.btrfs -q image other":             "several devices",
		"mke2fs -q -j image 8M; debugfs -wR 'ssv journal_inum 0' image": "an external journal",
		"truncate -s 64M other; mkfs.xfs -q -l logdev=other image":      "an external log",
		"echo words > image":     "it is text",
		"truncate -s 1M image":   "no filesystem",
		": > image":              "no filesystem",
		"rm image; mkfifo image": "neither a file nor a block device",
		"rm image":               "does not exist",
	} {
		s := blankSpecimen(t, 300<<20)
		s.sh(script)
		for _, command := range []string{"check", "scrub"} {
			s.start(command, s.image).exits(2).says(want)
			s.start(command, "--json", s.image).exits(2).says(`"error":".*` + want)
		}
	}
	o := newOperator(t, t.TempDir())
	o.start("scrub", o.dir).exits(2).says("holds no files, so nothing was checked")
	o.start("check").exits(2).says("missing <image.device>")
	o.start("scrub", "help").exits(0).says("example: churn scrub /")
}

func TestMountedVolume(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, filesystem string) {
		s := newSpecimen(t, filesystem, "").cut()
		// While other tests mount often, the kernel stops logging ext4's clean mounts.
		second := map[string]string{"xfs": "the kernel log shows none", "ext4": "recovery: "}[filesystem]
		for _, recovery := range []string{"the journal was recovered", second} {
			s.mounted(func() {
				for _, target := range []string{s.image, s.dir, s.sh("findmnt -no SOURCE mnt")} {
					s.start("check", target).exits(2).says(recovery).says("umount " + s.dir + " && churn check " + s.image)
				}
				s.start("scrub", s.image).exits(2).says("churn scrub " + s.dir)
			})
		}
		// From here on only another namespace has it.
		other := exec.CommandContext(t.Context(), "unshare", "--mount", "sh", "-c", `mount -o loop "$0" "$1" && echo mounted && exec sleep 600`, s.image, s.dir)
		out, _ := other.StdoutPipe()
		s.ok(other.Start())
		t.Cleanup(func() { other.Wait() })
		out.Read(make([]byte, 1))
		s.start("check", s.image).exits(2).says("is in use")
	}, "ext4", "xfs")
}

// withChecker prepares a check in which a script stands in for e2fsck.
func (s *specimen) withChecker(script string) *session {
	bin := filepath.Dir(s.image)
	s.ok(os.WriteFile(bin+"/script", []byte("#!/bin/sh\n"+script), 0o644))
	s.sh("install script e2fsck") // a file that we wrote ourselves may still be busy
	c := s.churn("check", s.image)
	c.Env = append(c.Env, "PATH="+bin+":"+os.Getenv("PATH"))
	return c.begin()
}

func TestStrangeCheckerIsNoPass(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t, "ext4", "")
	for range 2 {
		s.withChecker("echo all is well").exits(2).says("does not recognise").says("all is well")
		s.withChecker("true").exits(2).says("does not recognise")
		s.withChecker(`echo x >> ` + s.image + `; exec /sbin/e2fsck "$@"`).exits(2).says("was written to")
		s.cut()
	}
}

func TestMissingPartsAreNamed(t *testing.T) {
	t.Parallel()
	clean := newSpecimen(t, "ext4", "")
	s := newSpecimen(t, "ext4", "").cut()
	hidden := func(path string, work func()) {
		s.sh("mount --bind /dev/null " + path)
		defer s.sh("umount " + path)
		work()
	}
	hidden(s.sh("command -v e2fsck"), func() { s.run(2, "check", s.image).says("e2fsck is not installed").says("apt install e2fsprogs") })
	for missing, present := range map[string]string{"fuse": "loop-control", "loop-control": "fuse"} {
		s.sh("mount -t tmpfs tmpfs mnt; cp -a /dev/null /dev/" + present + " mnt; mkdir mnt/shm; mount --bind /dev/shm mnt/shm; mount --move mnt /dev")
		s.run(2, "check", s.image).says("/dev/" + missing).says("modprobe")
		s.run(2, "scrub", s.image).says("/dev/" + missing).says("modprobe")
		clean.run(0, "check", clean.image).says("note: .*/dev/" + missing)
		s.sh("umount -l /dev")
	}
}

func TestFeatureThatTheKernelLacksIsNoFault(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t, "ext4", "")
	s.sh(`debugfs -wR "feature shared_blocks" image`) // Linux mounts that only read-only
	s.run(0, "check", s.image).says("note: .*this kernel lacks a feature")
	s.scrub(0, s.image)
}

func TestFullTemporaryFolderIsNoFault(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, filesystem string) {
		s := newSpecimen(t, filesystem, "").cut()
		s.sh("mount -t tmpfs -o size=4k tmpfs tmp")
		defer s.sh("umount -l tmp")
		for _, command := range []string{"check", "scrub"} {
			s.run(2, command, s.image).says("no space left").says("TMPDIR")
		}
	}, "ext4", "xfs", "btrfs")
}

// The image is a file on btrfs, where a damaged block gives an I/O error.
func TestFailingMedium(t *testing.T) {
	t.Parallel()
	inner, s := newSpecimen(t, "ext4", "-b 4096 -L the-superblock"), newSpecimen(t, "btrfs", "")
	s.mounted(func() { s.sh("rm mnt/file; cp " + inner.image + " mnt/inner") })
	spoil := func(text []byte) {
		s.data(func(f *os.File, offset int64, data []byte) {
			for at := range len(data) {
				if bytes.HasPrefix(data[at:], text) {
					f.WriteAt([]byte("?"), offset+int64(at))
				}
			}
		})
	}
	spoil(specimenText[:4096])
	s.mounted(func() {
		s.start("scrub", s.dir+"/inner").exits(1).says("UNREADABLE - file cannot be read")
	})
	spoil([]byte("the-superblock"))
	s.mounted(func() {
		s.start("check", s.dir+"/inner").exits(1).says("UNREADABLE - the medium")
		s.start("scrub", s.dir+"/inner").exits(1).says("UNREADABLE - the medium")
	})
}

func TestCheckAndScrubStoppedAtAnyMoment(t *testing.T) {
	eachFilesystem(t, func(t *testing.T, filesystem string) {
		s := newSpecimen(t, filesystem, "").cut()
		before, random := s.digest(), rand.New(rand.NewPCG(3, 8))
		for _, command := range []string{"check", "scrub"} {
			began := time.Now()
			s.churn(command, s.image).begin().exits(0)
			whole := time.Since(began)
			for i := range 12 {
				c := s.churn(command, s.image)
				c.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
				c.begin()
				time.Sleep(time.Duration(random.Int64N(int64(whole))))
				below := childrenOf(c.Process.Pid)
				switch i % 3 {
				case 0:
					c.Process.Kill()
				case 1:
					syscall.Kill(-c.Process.Pid, syscall.SIGINT) // as Ctrl-C does
				case 2:
					for _, child := range below {
						child.Kill()
					}
				}
				if c.until("its end", c.over); c.ProcessState.ExitCode() == 1 || c.ProcessState.Success() != c.has("pass - ") && c.ProcessState.Exited() {
					t.Errorf("%s, turn %d: %v\n%s", command, i, c.ProcessState, c.Bytes())
				}
				s.nothingLeft()
				for _, child := range below { // one that is stuck on its way out has no environment
					s.await("its child to end", func() bool {
						status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", child.Pid))
						return len(status) == 0 || bytes.Contains(status, []byte("(zombie)")) && bytes.Contains(status, []byte("Threads:\t1\n"))
					})
				}
			}
		}
		if s.digest() != before {
			t.Error("the image changed")
		}
	}, "ext4", "btrfs")
}

func childrenOf(parent int) (children []*os.Process) {
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", parent))
	for _, list := range lists {
		text, _ := os.ReadFile(list)
		for word := range strings.FieldsSeq(string(text)) {
			pid, _ := strconv.Atoi(word)
			child, _ := os.FindProcess(pid)
			children = append(children, child)
		}
	}
	return children
}

func TestHungCheckerEndsWithChurn(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t, "ext4", "").cut()
	for _, signal := range []os.Signal{os.Kill, os.Interrupt} {
		begun := filepath.Dir(s.image) + "/" + signal.String()
		c := s.withChecker(`readlink "$3" > "$0.device"; mv "$0.device" ` + begun + "; exec sleep 600")
		c.until("the checker", func() bool { _, err := os.Stat(begun); return err == nil })
		// The number rises whenever the device is attached or detached.
		sequence := "cat /sys/block/" + filepath.Base(s.sh("cat "+begun)) + "/diskseq"
		attached := s.sh(sequence)
		c.Process.Signal(signal)
		if c.until("its end", c.over); signal == os.Interrupt {
			c.exits(2).says("stopped before there was an answer")
		}
		s.nothingLeft()
		s.await("the loop device to go", func() bool { return s.sh(sequence) != attached })
	}
}

func TestCheckAndScrubOnOddPathsAndOutputs(t *testing.T) {
	t.Parallel()
	s := newSpecimen(t, "ext4", "").cut()
	odd := filepath.Dir(s.image) + "/-it's \"odd\",\n\x1b[31m日本語\xff"
	s.ok(os.Link(s.image, odd))
	reader, closed, err := os.Pipe()
	s.ok(err)
	reader.Close()
	defer closed.Close()
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	s.ok(err)
	defer full.Close()
	for _, command := range []string{"check", "scrub"} {
		if out := s.run(0, command, odd).Bytes(); !regexp.MustCompile(`^((churn |    \| )[^\x1b\n]*\n)+$`).Match(out) {
			t.Errorf("%q", out)
		}
		for out, status := range map[*os.File]int{closed: 0, full: 2} {
			c := s.churn(command, s.image)
			c.Stdout = out
			c.begin().exits(status)
		}
	}
	s.mounted(func() { s.start("check", odd).exits(2).says(`churn check \$'`) })
}
