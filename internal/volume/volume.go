// Package volume is the few file operations that churn relies on, each with
// its system's real flush, and a description of the volume that they land on.
//
// Start from [Open] or [Describe]. A [Folder] never follows a link and never
// opens anything but a plain file, so what others plant in a scratch can
// neither redirect a write nor block a read.
package volume

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"
	"unsafe"
)

// A Folder holds files. Paths are relative to it and separated by slashes.
// Nothing is durable until one of the sync methods has returned nil.
type Folder interface {
	// Open refuses a path that is not a plain file with ErrIrregular or
	// ErrFolder, and one with a second name, if it is to be written, with
	// ErrIrregular.
	Open(path string, mode Mode) (File, error)
	Sub(path string) (Folder, error)
	List() ([]string, error)
	Rename(from, to string) error
	Link(from, to string) error
	Mkdir(path string) error
	// Remove removes a file or an empty folder.
	Remove(path string) error
	// SyncFolder makes the names in the folder at path durable. It returns
	// errors.ErrUnsupported where the system cannot.
	SyncFolder(path string) error
	io.Closer
}

// A Mode says what a file is opened for.
type Mode uint8

const (
	Read   Mode = iota // from the medium, into a Buffer, at multiples of Align
	Flush              // only to sync it
	Write              // an existing file
	Create             // a file that may not exist yet
	Direct             // write around the page cache, from a Buffer
	Mapped             // write through a shared memory map
)

// A File is an open plain file.
type File interface {
	io.ReaderAt
	io.WriterAt
	io.Closer
	Stat() (size int64, names uint64, err error)
	Truncate(size int64) error
	// Allocate reserves the first size bytes, where the filesystem can.
	Allocate(size int64) error
	// Sync makes the content and all metadata durable, but not the name.
	Sync() error
	// SyncData makes the content and the size durable.
	SyncData() error
}

var (
	ErrIrregular = errors.New("is a link, a hard link or a special file, which churn did not make")
	ErrFolder    = errors.New("is a folder")
	ErrNotFolder = errors.New("is not a folder")
)

// Align is the alignment that every drive accepts for uncached transfers.
const Align = 4096

// Buffer returns at least size bytes, aligned at both ends.
func Buffer(size int) []byte {
	size = (size + Align - 1) &^ (Align - 1)
	b := make([]byte, size+Align)
	skip := int(-uintptr(unsafe.Pointer(&b[0])) & (Align - 1))
	return b[skip : skip+size : skip+size]
}

// WriteFile creates or empties a file, and makes data its durable content.
func WriteFile(folder Folder, path string, data []byte) error {
	f, err := folder.Open(path, Create)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Truncate(0); err != nil {
		return err
	}
	if _, err := f.WriteAt(data, 0); err != nil {
		return err
	}
	return Synced(path, f.Sync())
}

// ReadFile returns up to limit bytes of a file, as the medium has them.
func ReadFile(folder Folder, path string, limit int) ([]byte, error) {
	f, err := folder.Open(path, Read)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	size, _, err := f.Stat()
	if err != nil || size == 0 {
		return nil, err
	}
	buf := Buffer(int(min(size, int64(limit))))
	n, err := f.ReadAt(buf, 0)
	if err == io.EOF {
		err = nil
	}
	return buf[:min(n, limit)], err
}

// Draft is what [ReplaceFile] appends to a name for its temporary file.
const Draft = ".new"

// ReplaceFile makes data the content of a file in folder itself, durably. A
// cut leaves the old content or the new, and perhaps a draft beside it.
func ReplaceFile(folder Folder, name string, data []byte) error {
	// After a cut, a draft can be a second name of the file itself.
	if err := folder.Remove(name + Draft); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := WriteFile(folder, name+Draft, data); err != nil {
		return err
	}
	if err := folder.Rename(name+Draft, name); err != nil {
		return err
	}
	// On FAT the new name is an empty file until the file is synced again.
	f, err := folder.Open(name, Flush)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := Synced(name, f.Sync()); err != nil {
		return err
	}
	return SyncNames(folder, ".")
}

// SyncNames is SyncFolder for callers that can live without it.
func SyncNames(folder Folder, path string) error {
	if err := folder.SyncFolder(path); !errors.Is(err, errors.ErrUnsupported) {
		return Synced(path, err)
	}
	return nil
}

// ErrSync marks a failed sync. It must not be retried: the kernel has dropped
// the data and reports that once, so a second sync can succeed falsely.
var ErrSync = errors.New("sync failed")

// Synced marks the error of a sync of path, if there is one, with ErrSync.
func Synced(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w: %w", path, ErrSync, err)
}

// SyncNamesAt is [SyncNames] for a folder that is not open.
func SyncNamesAt(path string) error {
	folder, err := Open(path)
	if err != nil {
		return err
	}
	defer folder.Close()
	return SyncNames(folder, ".")
}

// Failing reports whether err comes from a failing drive, or from a filesystem
// that has found itself corrupt or a checksum wrong.
func Failing(err error) bool {
	return errors.Is(err, syscall.EIO) || errors.Is(err, errCorrupt) || errors.Is(err, syscall.EBADMSG)
}
