//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/inspect"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verdict"
)

// A specimen is an image, alone in a folder that anyone may read. Its test has
// mounts of its own.
type specimen struct {
	*operator
	image string
}

// specimenText is the content of the file that every specimen holds.
var specimenText = bytes.Repeat([]byte("a specimen's file"), 1000)

func blankSpecimen(t *testing.T, size int64) *specimen {
	t.Helper()
	testrig.NeedMounts(t, "mount", "umount", "losetup", "debugfs")
	testrig.PrivateMounts(t)
	dir := testrig.MemoryFolder(t)
	s := &specimen{newOperator(t, filepath.Join(dir, "mnt")), filepath.Join(dir, "image")}
	s.sh(fmt.Sprintf("chmod 755 .; mkdir mnt tmp; truncate -s %d image", size))
	t.Cleanup(func() { syscall.Unmount(s.dir, syscall.MNT_DETACH) })
	return s
}

func newSpecimen(t *testing.T, filesystem, options string) *specimen {
	t.Helper()
	testrig.Need(t, "mkfs."+filesystem)
	s := blankSpecimen(t, map[string]int64{"ext2": 16, "ext4": 16, "btrfs": 128, "xfs": 300}[filesystem]<<20)
	s.sh("mkfs." + filesystem + " -q " + options + " image")
	s.mounted(func() { s.ok(os.WriteFile(s.dir+"/file", specimenText, 0o644)) })
	return s
}

func (s *specimen) ok(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// sh runs a script beside the image.
func (s *specimen) sh(script string) string {
	s.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = filepath.Dir(s.image)
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

func (s *specimen) mounted(work func()) {
	s.Helper()
	s.sh("mount -o loop image mnt")
	work()
	s.await("the unmount", func() bool { return syscall.Unmount(s.dir, 0) == nil })
}

func (s *specimen) await(what string, happened func() bool) {
	s.Helper()
	(&session{T: s.T, Cmd: exec.Command("churn")}).until(what, happened)
}

// cut leaves the image as a power cut would, with a second file only in the journal.
func (s *specimen) cut() *specimen {
	s.mounted(func() { s.sh("dd if=mnt/file of=mnt/late conv=fsync; cp --sparse=always image cut") })
	s.sh("mv cut image")
	return s
}

// device attaches the image to a loop device.
func (s *specimen) device() string {
	device := s.sh("losetup --find --show image")
	s.Cleanup(func() { exec.Command("losetup", "--detach", device).Run() })
	return device
}

// data visits what is not a hole in the image.
func (s *specimen) data(visit func(f *os.File, offset int64, data []byte)) {
	f, err := os.OpenFile(s.image, os.O_RDWR, 0)
	s.ok(err)
	defer f.Close()
	disk, err := blockdev.Open(f)
	s.ok(err)
	extents, err := disk.Data()
	s.ok(err)
	for _, e := range extents {
		data, err := io.ReadAll(io.NewSectionReader(f, e.From, e.Len()))
		s.ok(err)
		visit(f, e.From, data)
	}
}

func (s *specimen) digest() uint32 {
	sum := crc32.NewIEEE()
	s.data(func(_ *os.File, offset int64, data []byte) {
		fmt.Fprint(sum, offset)
		sum.Write(data)
	})
	return sum.Sum32()
}

// churn prepares a command whose temporary files go beside the image.
func (s *specimen) churn(args ...string) *session {
	c := s.prepare(args...)
	c.Env = append(c.Env, "TMPDIR="+filepath.Dir(s.image)+"/tmp")
	return c
}

// run runs a command to its end, and sees that it leaves no trace.
func (s *specimen) run(status int, args ...string) *session {
	s.Helper()
	before := s.digest()
	c := s.churn(args...).begin().exits(status)
	if s.digest() != before {
		s.Errorf("%q changed the image", args)
	}
	s.nothingLeft()
	return c
}

// nothingLeft waits until no process has the specimen's temporary folder in its
// environment. A mount, a loop device and a nameless file end with their process.
func (s *specimen) nothingLeft() {
	s.Helper()
	tmp := filepath.Dir(s.image) + "/tmp"
	s.await("its processes to end", func() bool {
		processes, _ := filepath.Glob("/proc/[0-9]*/environ")
		return !slices.ContainsFunc(processes, func(path string) bool {
			text, _ := os.ReadFile(path)
			return bytes.Contains(text, []byte(tmp))
		})
	})
	if left := s.sh("ls -A tmp"); left != "" {
		s.Errorf("left behind: %s", left)
	}
}

func (s *specimen) unprivileged(args ...string) *session {
	c := s.churn(args...)
	c.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	return c.begin()
}

func reportOf[R any](c *session) (r R) {
	c.Helper()
	out := c.Bytes()
	if err := json.Unmarshal(out[max(0, bytes.IndexByte(out, '{')):], &r); err != nil {
		c.Fatalf("%v: %s", err, out)
	}
	return r
}

func (s *specimen) check(status int, target string, want inspect.Outcome) inspect.CheckReport {
	s.Helper()
	r := reportOf[inspect.CheckReport](s.run(status, "check", "--json", target))
	if r.Outcome != want || (r.Verdict == verdict.Pass) != (status == 0) {
		s.Errorf("got %+v, want %s", r, want)
	}
	return r
}

func (s *specimen) scrub(status int, target string) inspect.ScrubReport {
	s.Helper()
	return reportOf[inspect.ScrubReport](s.run(status, "scrub", "--json", target))
}

func eachFilesystem(t *testing.T, test func(*testing.T, string), names ...string) {
	t.Parallel()
	for _, name := range names {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, name)
		})
	}
}
