//go:build unix

package scratch

import (
	"os"

	"github.com/gofrs/flock"
)

// newLock locks the folder itself, which works on a read-only volume too.
func newLock(dir string) (*flock.Flock, error) {
	return flock.New(dir, flock.SetFlag(os.O_RDONLY)), nil
}
