//go:build !linux

package scrub

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/churn-project/churn/internal/volume"
	"github.com/moby/sys/mountinfo"
)

// A handle is an open folder.
type handle struct {
	files volume.Folder
	dir   string
}

func openRoot(dir string) (h handle, total int64, err error) {
	h.dir = dir
	h.files, err = volume.Open(dir)
	return h, 0, err
}

func (h handle) close() { h.files.Close() }

func replaced(err error) error {
	if errors.Is(err, volume.ErrIrregular) || errors.Is(err, volume.ErrFolder) || errors.Is(err, volume.ErrNotFolder) {
		return errReplaced
	}
	return err
}

func (h handle) sub(name string) (handle, error) {
	dir := filepath.Join(h.dir, name)
	if mounted, _ := mountinfo.Mounted(dir); mounted {
		return h, errMount
	}
	files, err := h.files.Sub(name)
	return handle{files, dir}, replaced(err)
}

// stamp changes when an entry does.
func (h handle) stamp() int64 {
	info, err := os.Stat(h.dir)
	if err != nil {
		return 0
	}
	return info.ModTime().UnixNano()
}

// holds reports whether an entry is there, and of its kind.
func (h handle) holds(e entry) bool {
	info, err := os.Lstat(filepath.Join(h.dir, e.name))
	return err == nil && info.Mode().Type() == e.kind
}

func (h handle) readLink(name string) error {
	_, err := os.Readlink(filepath.Join(h.dir, name))
	return err
}

// list hands over the entries from the first on, up to maxListing at a time.
func (h handle) list(use func([]entry) bool) error {
	f, err := os.Open(h.dir)
	if err != nil {
		return err
	}
	defer f.Close()
	for {
		found, err := f.ReadDir(maxListing)
		var entries []entry
		for _, e := range found {
			entries = append(entries, entry{name: e.Name(), kind: e.Type()})
		}
		if !use(entries) || err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

type file struct {
	plain volume.File
	size  int64
}

func (h handle) open(name string) (f file, err error) {
	if f.plain, err = h.files.Open(name, volume.Read); err != nil {
		return f, replaced(err)
	}
	if f.size, _, err = f.plain.Stat(); err != nil {
		f.close()
	}
	return f, err
}

func (f file) close() { f.plain.Close() }

func (f file) readAt(buf []byte, at int64) (int, error) {
	n, err := f.plain.ReadAt(buf, at)
	if err == io.EOF {
		err = nil
	}
	return n, err
}

func (f file) skipHole(at int64) int64 { return at }

func largeBuffer() []byte { return volume.Buffer(largeRead) }

// ours reports whether an error says nothing about the medium.
func ours(err error) bool {
	const sharingViolation, lockViolation = syscall.Errno(32), syscall.Errno(33) // of Windows
	for _, cause := range []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.ENAMETOOLONG, sharingViolation, lockViolation} {
		if errors.Is(err, cause) {
			return true
		}
	}
	return false
}
