package testrig

import (
	"os"
	"path/filepath"
	"testing"
)

// Kernel returns the folder of Debian's "cloud" or "generic" kernel, for a test
// that boots it in QEMU.
func Kernel(t testing.TB, flavour string) string {
	t.Helper()
	kernels := os.Getenv("CHURN_TEST_KERNELS")
	if !filepath.IsAbs(kernels) {
		Lacks(t, "the absolute path of the kernels that .ci/run unpacks, in CHURN_TEST_KERNELS")
	}
	folder := filepath.Join(kernels, flavour)
	Need(t, "qemu-system-x86_64", folder)
	return folder
}
