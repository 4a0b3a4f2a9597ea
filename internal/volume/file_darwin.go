package volume

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

var openFlags = [...]int{Read: os.O_RDONLY, Flush: os.O_RDONLY, Write: os.O_WRONLY, Create: os.O_WRONLY | os.O_CREATE, Direct: os.O_WRONLY}

func openFile(path string, mode Mode) (*os.File, error) {
	f, err := os.OpenFile(path, openFlags[mode]|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0o666)
	if err == nil && (mode == Read || mode == Direct) {
		if _, err = unix.FcntlInt(f.Fd(), unix.F_NOCACHE, 1); err != nil {
			f.Close()
		}
	}
	return f, err
}

func (f file) Stat() (size int64, names uint64, err error) {
	var st unix.Stat_t
	err = unix.Fstat(int(f.Fd()), &st)
	return st.Size, uint64(st.Nlink), err
}

// Sync asks for F_FULLFSYNC itself. os.File.Sync would fall back to fsync,
// which stops at the drive's cache, and a sound drive would be blamed.
func (f file) Sync() error {
	_, err := unix.FcntlInt(f.Fd(), unix.F_FULLFSYNC, 0)
	return os.NewSyscallError("F_FULLFSYNC", err)
}

func syncFolder(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err = (file{f}).Sync(); errors.Is(err, unix.EINVAL) {
		return errors.ErrUnsupported
	}
	return err
}
