package filesystem

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/churn-project/churn/internal/testrig"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A sample is an image file, alone in a folder.
type sample struct {
	*os.File
	t testing.TB
}

func blank(t testing.TB, size int64) sample {
	image := must(os.Create(filepath.Join(t.TempDir(), "image")))
	t.Cleanup(func() { image.Close() })
	if err := image.Truncate(size); err != nil {
		t.Fatal(err)
	}
	return sample{image, t}
}

func formatted(t testing.TB, fs *Type, options string) sample {
	t.Helper()
	s := blank(t, fs.Size)
	s.format(fs, options)
	return s
}

func (s sample) format(fs *Type, options string) {
	s.t.Helper()
	if fs.NeedMkfs() != nil || fs.NeedChecker() != nil {
		testrig.Lacks(s.t, fs.mkfs.debian)
	}
	if err := fs.Format(s.t.Context(), s.File, options); err != nil {
		s.t.Fatal(err)
	}
}

// shell runs a script in the sample's folder, where it is called "image".
func (s sample) shell(script string, wrapper ...string) string {
	s.t.Helper()
	args := append(wrapper, "sh", "-ec", "PATH=$PATH:/usr/sbin:/sbin\n"+script)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = filepath.Dir(s.Name())
	out, err := cmd.CombinedOutput()
	if err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

// mounted is shell with the sample mounted on "mnt", where nobody else sees it.
func (s sample) mounted(fs *Type, script string) string {
	s.t.Helper()
	testrig.NeedMounts(s.t, "unshare", "mount")
	return s.shell("mkdir -p mnt; mount -t "+fs.Name+" -o loop,"+must(fs.MountOptions(""))+" image mnt; trap 'umount mnt' EXIT\n"+script, "unshare", "--mount")
}

func (s sample) get(offset int64, length int) []byte { return must(read(s, offset, length)) }

func (s sample) put(offset int64, data ...byte) { must(s.WriteAt(data, offset)) }

// find returns each offset at which text stands.
func (s sample) find(text string) (offsets []int64) {
	all := must(io.ReadAll(io.NewSectionReader(s, 0, 48<<20)))
	for at := 0; ; at++ {
		i := bytes.Index(all[at:], []byte(text))
		if i < 0 {
			return offsets
		}
		at += i
		offsets = append(offsets, int64(at))
	}
}

// source returns a folder that holds the files a and b, of three blocks each.
func source(t testing.TB) string {
	dir := t.TempDir()
	for _, name := range []string{"a", "b"} {
		if err := os.WriteFile(filepath.Join(dir, name), bytes.Repeat([]byte(name), 3*4096), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// impostor puts a script on the PATH in a tool's place.
func impostor(t *testing.T, program, script string) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, program), []byte("#!/bin/sh\n"+script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}
