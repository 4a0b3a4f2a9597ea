package scratch

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/churn-project/churn/internal/volume"
	"github.com/gofrs/flock"
)

// newLock uses a file elsewhere, because Windows cannot lock a folder.
func newLock(dir string) (*flock.Flock, error) {
	info, err := volume.Describe(dir)
	return flock.New(filepath.Join(os.TempDir(), fmt.Sprintf("churn-%08x.lock", info.Place()))), err
}
