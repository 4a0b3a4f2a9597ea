package volume

import (
	"errors"
	"io"
	"os"
	"runtime/debug"
	"unsafe"

	"golang.org/x/sys/unix"
)

// file is a descriptor. Go puts so small a number in an interface without
// allocating.
type file int

// again repeats a call that a signal interrupted.
func again(call func() error) error {
	for {
		if err := call(); err != unix.EINTR {
			return err
		}
	}
}

func (f file) ReadAt(buf []byte, offset int64) (n int, err error) {
	for n < len(buf) {
		got, err := unix.Pread(int(f), buf[n:], offset+int64(n))
		if err == unix.EINTR {
			continue
		}
		if err != nil {
			return n, err
		}
		// An uncached read cannot go on from the middle of a block.
		if n += got; got == 0 || n < len(buf) && n%512 != 0 {
			return n, io.EOF
		}
	}
	return n, nil
}

func (f file) WriteAt(buf []byte, offset int64) (n int, err error) {
	for n < len(buf) {
		put, err := unix.Pwrite(int(f), buf[n:], offset+int64(n))
		switch {
		case err == unix.EINTR:
		case err != nil:
			return n, err
		case put == 0:
			return n, io.ErrShortWrite
		default:
			n += put
		}
	}
	return n, nil
}

func (f file) Stat() (size int64, names uint64, err error) {
	var st unix.Stat_t
	err = unix.Fstat(int(f), &st)
	return st.Size, uint64(st.Nlink), err
}

func (f file) Truncate(size int64) error {
	return again(func() error { return unix.Ftruncate(int(f), size) })
}

func (f file) Allocate(size int64) error {
	err := again(func() error { return unix.Fallocate(int(f), 0, 0, size) })
	if errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}

func (f file) Sync() error     { return f.sync(unix.Fsync) }
func (f file) SyncData() error { return f.sync(unix.Fdatasync) }
func (f file) Close() error    { return unix.Close(int(f)) }

// sync also makes sure that the filesystem is still alive. One that shut down
// because its drive was pulled has dropped its journal, and a sync may then
// find nothing to wait for and succeed: xfs_dir_fsync always does.
func (f file) sync(call func(fd int) error) error {
	if err := again(func() error { return call(int(f)) }); err != nil {
		return err
	}
	if f.shutDown() {
		return unix.EIO
	}
	return nil
}

var anyAttribute = []byte("user.churn\x00")

// shutDown asks for an extended attribute, which is the cheap call that both
// XFS and ext4 refuse once they have shut down.
func (f file) shutDown() bool {
	_, _, e := unix.Syscall6(unix.SYS_FGETXATTR, uintptr(f), uintptr(unsafe.Pointer(&anyAttribute[0])), 0, 0, 0, 0)
	return e == unix.EIO
}

// mappedFile writes inside the file by storing to a shared map. On Linux,
// fsync covers such stores.
type mappedFile struct{ file }

var errFault = errors.New("the kernel refused a store to a mapped file (a full or failing volume)")

func (f mappedFile) WriteAt(buf []byte, offset int64) (n int, err error) {
	skip := offset % int64(os.Getpagesize())
	length := uintptr(skip) + uintptr(len(buf))
	at, err := unix.MmapPtr(int(f.file), offset-skip, nil, length, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return 0, err
	}
	defer unix.MunmapPtr(at, length)
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = errFault
		}
	}()
	return copy(unsafe.Slice((*byte)(at), length)[skip:], buf), nil
}
