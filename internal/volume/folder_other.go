//go:build !linux

package volume

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// folder is a path. Each use looks at every element for links first.
type folder string

// Open opens the folder at path, following links on the way to it.
func Open(path string) (Folder, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, &fs.PathError{Op: "open", Path: path, Err: ErrNotFolder}
	}
	return folder(path), nil
}

// require fails unless path is of the wanted type: 0 or fs.ModeDir.
func require(path string, want fs.FileMode) error {
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	switch info.Mode().Type() {
	case want:
		return nil
	case 0:
		err = ErrNotFolder
	case fs.ModeDir:
		err = ErrFolder
	default:
		err = ErrIrregular
	}
	return &fs.PathError{Op: "open", Path: path, Err: err}
}

// at calls do with the full path, if only real folders lead there.
func (d folder) at(path string, do func(full string) error) error {
	full := string(d)
	for i, element := range strings.Split(path, "/") {
		if i > 0 {
			if err := require(full, fs.ModeDir); err != nil {
				return err
			}
		}
		full = filepath.Join(full, element)
	}
	return do(full)
}

func (d folder) Open(path string, mode Mode) (File, error) {
	if mode == Mapped {
		return nil, errors.ErrUnsupported
	}
	var f file
	err := d.at(path, func(full string) error {
		err := require(full, 0)
		if err == nil || mode == Create && errors.Is(err, fs.ErrNotExist) {
			f.File, err = openFile(full, mode)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if _, names, err := f.Stat(); err != nil || mode >= Write && names > 1 {
		f.Close()
		return nil, &fs.PathError{Op: "open", Path: path, Err: cmp.Or(err, ErrIrregular)}
	}
	return f, nil
}

func (d folder) Sub(path string) (sub Folder, err error) {
	err = d.at(path, func(full string) error {
		sub = folder(full)
		return require(full, fs.ModeDir)
	})
	return sub, err
}

func (d folder) List() ([]string, error) {
	f, err := os.Open(string(d))
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.Readdirnames(0)
}

func (d folder) between(from, to string, do func(from, to string) error) error {
	return d.at(from, func(from string) error {
		return d.at(to, func(to string) error { return do(from, to) })
	})
}

func (d folder) Rename(from, to string) error { return d.between(from, to, os.Rename) }
func (d folder) Link(from, to string) error   { return d.between(from, to, os.Link) }
func (d folder) Remove(path string) error     { return d.at(path, os.Remove) }
func (d folder) SyncFolder(path string) error { return d.at(path, syncFolder) }
func (d folder) Close() error                 { return nil }

func (d folder) Mkdir(path string) error {
	return d.at(path, func(full string) error { return os.Mkdir(full, 0o777) })
}

type file struct{ *os.File }

// ReadAt stops at the end of the file, since an uncached read cannot go on
// from the middle of a block.
func (f file) ReadAt(buf []byte, offset int64) (int, error) {
	n, err := f.File.ReadAt(buf, offset)
	if n%512 != 0 && n < len(buf) {
		err = io.EOF
	}
	return n, err
}

func (f file) Allocate(int64) error { return nil }
func (f file) SyncData() error      { return f.Sync() }

const errCorrupt = syscall.EIO
