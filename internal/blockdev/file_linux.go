package blockdev

import (
	"os"

	"github.com/churn-project/churn/internal/trace"
	"golang.org/x/sys/unix"
)

// Memory returns a file of zeros that lives in memory.
func Memory(size int64) (*File, error) {
	fd, err := unix.MemfdCreate("churn", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return Sized(os.NewFile(uintptr(fd), "an image in memory"), size)
}

// Map makes [File.Become] quicker for a file in memory, at the price of the
// holes that it looks at. Where there is no room for the map, it does nothing.
func (f *File) Map() {
	if int64(int(f.size)) == f.size {
		f.view, _ = unix.Mmap(int(f.Fd()), 0, int(f.size), unix.PROT_READ, unix.MAP_SHARED)
	}
}

func (f *File) Close() error {
	if f.view != nil {
		unix.Munmap(f.view)
		f.view = nil
	}
	return f.File.Close()
}

func unnamed() (*os.File, error) {
	if f, err := os.OpenFile(os.TempDir(), os.O_RDWR|unix.O_TMPFILE, 0o600); err == nil {
		return f, nil
	}
	f, err := os.CreateTemp("", "churn-") // older overlayfs and NFS have no O_TMPFILE
	if err != nil {
		return nil, err
	}
	return f, os.Remove(f.Name())
}

// Zero punches a hole.
func (f *File) Zero(e trace.Extent) error {
	err := unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, e.From, e.Len())
	if err == unix.EOPNOTSUPP {
		return f.writeZeros(e)
	}
	return os.NewSyscallError("fallocate", err)
}

// Data returns what is not a hole. It moves the file's offset.
func (f *File) Data() (data trace.Extents, err error) {
	for at := int64(0); at < f.size; {
		from, err := unix.Seek(int(f.Fd()), at, unix.SEEK_DATA)
		if err == nil {
			at, err = unix.Seek(int(f.Fd()), from, unix.SEEK_HOLE)
		}
		switch err {
		case nil:
			data = data.Add(trace.Extent{From: from, To: min(at, f.size)})
		case unix.ENXIO: // only a hole is left
			return data, nil
		case unix.EINVAL: // a device
			return trace.Extents{{To: f.size}}, nil
		default:
			return nil, os.NewSyscallError("lseek", err)
		}
	}
	return data, nil
}
