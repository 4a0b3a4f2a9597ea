package testrig

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"
)

// Run runs a program that must succeed.
func Run(t testing.TB, program string, args ...string) {
	t.Helper()
	Need(t, program)
	if out, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
}

// PrivateMounts gives the calling goroutine, and the programs that it starts,
// mounts of their own, which end with it.
func PrivateMounts(t testing.TB) {
	t.Helper()
	Need(t, "root")
	runtime.LockOSThread()
	if unix.Unshare(unix.CLONE_NEWNS) != nil || unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "") != nil {
		Lacks(t, "a mount namespace")
	}
}

// Mount calls mount(8) on a new folder, after [PrivateMounts], and returns the folder.
func Mount(t testing.TB, args ...string) string {
	t.Helper()
	dir := t.TempDir()
	Run(t, "mount", append(args, dir)...)
	t.Cleanup(func() { unix.Unmount(dir, unix.MNT_DETACH) })
	return dir
}

// Image makes a sparse image in dir, and gives it to the mkfs command.
func Image(t testing.TB, dir string, size int64, mkfs ...string) string {
	t.Helper()
	Need(t, "/dev/loop-control")
	image := filepath.Join(dir, "image")
	if err := os.WriteFile(image, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(image, size); err != nil {
		t.Fatal(err)
	}
	Run(t, mkfs[0], append(mkfs[1:], image)...)
	return image
}

// MemoryFolder returns a folder on a memory filesystem, which is another volume
// than that of TempDir.
func MemoryFolder(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("/dev/shm", "churn-test-")
	if err != nil {
		Lacks(t, "/dev/shm")
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}
