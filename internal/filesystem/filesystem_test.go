package filesystem

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/churn-project/churn/internal/testrig"
)

func blank(t testing.TB, size int64) *os.File {
	t.Helper()
	image, err := os.Create(filepath.Join(t.TempDir(), "image"))
	if err == nil {
		t.Cleanup(func() { image.Close() })
		err = image.Truncate(size)
	}
	if err != nil {
		t.Fatal(err)
	}
	return image
}

func need(t testing.TB, fs *Type) {
	t.Helper()
	if fs.NeedMkfs() != nil || fs.NeedChecker() != nil {
		testrig.Lacks(t, fs.mkfs.debian)
	}
}

func TestFreshImages(t *testing.T) {
	for _, fs := range types {
		for _, size := range []int64{fs.MinSize, fs.Size} {
			t.Run(fs.Name, func(t *testing.T) {
				need(t, fs)
				image := blank(t, size)
				os.Remove(image.Name())
				if err := fs.Format(t.Context(), image, ""); err != nil {
					t.Fatal(err)
				}
				if got, err := Probe(image); got != fs {
					t.Errorf("probed as %v, %v", got, err)
				}
				if dirty, err := fs.NeedsRecovery(image); dirty || err != nil {
					t.Errorf("needs recovery: %v, %v", dirty, err)
				}
				if findings, output, err := fs.Check(t.Context(), image); len(findings) > 0 || err != nil || output == "" {
					t.Errorf("findings %v, error %v, output:\n%s", findings, err, output)
				}
			})
		}
	}
}
