// Package testrig gives tests the real things that they run on. Begin a test
// with [Need], and run the program that [Churn] builds.
package testrig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// Lacks ends a test that cannot run here: with a skip, or in CI with a failure.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatalf("CI must not skip, and this test needs %s", what)
	}
	t.Skipf("needs %s", what)
}

// Need calls [Lacks] unless each of the things is there. A thing is "root", an
// absolute path or a program.
func Need(t testing.TB, things ...string) {
	t.Helper()
	for _, thing := range things {
		var err error
		switch {
		case thing == "root":
			if os.Geteuid() != 0 {
				err = os.ErrPermission
			}
		case filepath.IsAbs(thing):
			_, err = os.Stat(thing)
		default:
			_, err = exec.LookPath(thing)
		}
		if err != nil {
			Lacks(t, thing)
		}
	}
}

// NeedMounts is [Need] for a test that mounts images.
func NeedMounts(t testing.TB, programs ...string) {
	t.Helper()
	Need(t, append([]string{"root", "/dev/loop-control", "/dev/fuse"}, programs...)...)
}

var (
	folder string
	build  = sync.OnceValue(func() (err error) {
		if folder, err = os.MkdirTemp("", "churn-test-"); err != nil {
			return err
		}
		os.Chmod(folder, 0o755) // some tests run it as another user
		out, err := exec.Command("go", "build", "-o", folder, "github.com/churn-project/churn/cmd/churn").CombinedOutput()
		if err != nil {
			return fmt.Errorf("%w\n%s", err, out)
		}
		return nil
	})
)

// Churn returns the path of a fresh build. The package's TestMain must call [Main].
func Churn(t testing.TB) string {
	t.Helper()
	if err := build(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(folder, "churn")
}

// Main runs a package's tests, and then removes what [Churn] built.
func Main(m *testing.M) {
	m.Run()
	os.RemoveAll(folder)
}
