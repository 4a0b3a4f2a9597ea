package volume

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// folder is a descriptor. Its methods make their own system calls because the
// writer's loop must not allocate, and every wrapper copies names to the heap.
type folder int

// Open opens the folder at path, following links on the way to it.
func Open(path string) (Folder, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, failed("open", path, err)
	}
	return folder(fd), nil
}

// failed names the call and the path in an error. A missing file is routine
// for the writer, so that error stays bare and costs nothing.
func failed(op, path string, err error) error {
	if err == nil || err == unix.ENOENT {
		return err
	}
	return &fs.PathError{Op: op, Path: path, Err: err}
}

// A name is one NUL-terminated path element.
type name [unix.NAME_MAX + 1]byte

func (n *name) set(s string) { n[copy(n[:unix.NAME_MAX], s)] = 0 }

func errno(e unix.Errno) error {
	if e == 0 {
		return nil
	}
	return e
}

func (d folder) openat(n *name, flags int) (int, error) {
	flags |= unix.O_NOFOLLOW | unix.O_CLOEXEC | unix.O_LARGEFILE
	for {
		fd, _, e := unix.Syscall6(unix.SYS_OPENAT, uintptr(d), uintptr(unsafe.Pointer(n)), uintptr(flags), 0o666, 0, 0)
		if e != unix.EINTR {
			return int(fd), errno(e)
		}
	}
}

func (d folder) opendir(n *name) (folder, error) {
	fd, err := d.openat(n, unix.O_RDONLY|unix.O_DIRECTORY)
	if err == unix.ENOTDIR || err == unix.ELOOP {
		var st unix.Stat_t
		if err = ErrNotFolder; unix.Fstatat(int(d), unix.ByteSliceToString(n[:]), &st, unix.AT_SYMLINK_NOFOLLOW) == nil && st.Mode&unix.S_IFMT != unix.S_IFREG {
			err = ErrIrregular
		}
	}
	return folder(fd), err
}

// walk opens the folder that holds path, to be given to release, and puts the
// last element in last.
func (d folder) walk(path string, last *name) (folder, error) {
	at := d
	for {
		element, rest, more := strings.Cut(path, "/")
		last.set(element)
		if !more {
			return at, nil
		}
		next, err := at.opendir(last)
		d.release(at)
		if err != nil {
			return d, err
		}
		at, path = next, rest
	}
}

func (d folder) release(at folder) {
	if at != d {
		at.Close()
	}
}

var openFlags = [...]int{
	Read:   unix.O_RDONLY | unix.O_DIRECT | unix.O_NOATIME,
	Flush:  unix.O_RDONLY,
	Write:  unix.O_WRONLY,
	Create: unix.O_WRONLY | unix.O_CREAT,
	Direct: unix.O_WRONLY | unix.O_DIRECT,
	Mapped: unix.O_RDWR,
}

func (d folder) Open(path string, mode Mode) (File, error) {
	f, err := d.open(path, mode)
	switch {
	case err != nil:
		return nil, failed("open", path, err)
	case mode == Mapped:
		return mappedFile{f}, nil
	}
	return f, nil
}

func (d folder) open(path string, mode Mode) (file, error) {
	var last name
	at, err := d.walk(path, &last)
	if err != nil {
		return 0, err
	}
	defer d.release(at)
	flags := openFlags[mode] | unix.O_NONBLOCK | unix.O_NOCTTY
	fd, err := at.openat(&last, flags)
	if mode == Read && err == unix.EPERM { // only the owner may leave the access time alone
		flags &^= unix.O_NOATIME
		fd, err = at.openat(&last, flags)
	}
	if mode == Read && err == unix.EINVAL {
		fd, err = at.openat(&last, flags&^unix.O_DIRECT)
	}
	switch err {
	case nil:
	case unix.ELOOP, unix.ENXIO:
		return 0, ErrIrregular
	case unix.EISDIR:
		return 0, ErrFolder
	default:
		return 0, err
	}
	var st unix.Stat_t
	switch err = unix.Fstat(fd, &st); {
	case err != nil:
	case st.Mode&unix.S_IFMT == unix.S_IFDIR:
		err = ErrFolder
	case st.Mode&unix.S_IFMT != unix.S_IFREG, mode >= Write && st.Nlink > 1:
		err = ErrIrregular
	case mode == Read:
		// Some filesystems accept O_DIRECT and use the cache all the same.
		unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED)
	}
	if err != nil {
		unix.Close(fd)
	}
	return file(fd), err
}

func (d folder) sub(path string) (folder, error) {
	var last name
	at, err := d.walk(path, &last)
	if err != nil {
		return 0, err
	}
	defer d.release(at)
	return at.opendir(&last)
}

func (d folder) Sub(path string) (Folder, error) {
	sub, err := d.sub(path)
	if err != nil {
		return nil, failed("open", path, err)
	}
	return sub, nil
}

func (d folder) List() ([]string, error) {
	own, err := d.sub(".")
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(own), "folder")
	defer f.Close()
	return f.Readdirnames(0)
}

// between makes a call of the shape that renameat2 and linkat share.
func (d folder) between(call uintptr, from, to string) error {
	var source, target name
	a, err := d.walk(from, &source)
	if err != nil {
		return err
	}
	defer d.release(a)
	b, err := d.walk(to, &target)
	if err != nil {
		return err
	}
	defer d.release(b)
	_, _, e := unix.Syscall6(call, uintptr(a), uintptr(unsafe.Pointer(&source)), uintptr(b), uintptr(unsafe.Pointer(&target)), 0, 0)
	return errno(e)
}

// on makes a call of the shape that mkdirat and unlinkat share.
func (d folder) on(call uintptr, path string, argument uintptr) error {
	var last name
	at, err := d.walk(path, &last)
	if err != nil {
		return err
	}
	defer d.release(at)
	_, _, e := unix.Syscall(call, uintptr(at), uintptr(unsafe.Pointer(&last)), argument)
	return errno(e)
}

func (d folder) Rename(from, to string) error {
	return failed("rename", from, d.between(unix.SYS_RENAMEAT2, from, to))
}

func (d folder) Link(from, to string) error {
	return failed("link", from, d.between(unix.SYS_LINKAT, from, to))
}

func (d folder) Mkdir(path string) error {
	return failed("mkdir", path, d.on(unix.SYS_MKDIRAT, path, 0o777))
}

func (d folder) Remove(path string) error {
	err := d.on(unix.SYS_UNLINKAT, path, 0)
	if err == unix.EISDIR {
		err = d.on(unix.SYS_UNLINKAT, path, unix.AT_REMOVEDIR)
	}
	return failed("remove", path, err)
}

func (d folder) SyncFolder(path string) (err error) {
	at := d
	if path != "." {
		if at, err = d.sub(path); err != nil {
			return failed("open", path, err)
		}
		defer at.Close()
	}
	if err = file(at).Sync(); err == unix.EINVAL {
		return errors.ErrUnsupported
	}
	return failed("sync", path, err)
}

func (d folder) Close() error { return unix.Close(int(d)) }
