package scrub

import (
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"unsafe"

	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
	"golang.org/x/sys/unix"
)

// A handle is an open folder.
type handle struct {
	fd     int
	device uint64
	// fenced is whether the kernel has openat2 (Linux 5.6) to stop at mounts.
	fenced bool
	btrfs  bool
}

// again repeats a call that a signal interrupted.
func again(call func() (int, error)) (int, error) {
	for {
		if n, err := call(); err != unix.EINTR {
			return n, err
		}
	}
}

// openRoot also returns the bytes in use, if dir is a whole volume.
func openRoot(dir string) (h handle, total int64, err error) {
	if h.fd, err = unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
		return h, 0, &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	var self, above unix.Stat_t
	var space unix.Statfs_t
	unix.Fstat(h.fd, &self)
	if unix.Fstatfs(h.fd, &space) == nil && space.Blocks == 0 && space.Type != unix.FUSE_SUPER_MAGIC && space.Type != unix.TMPFS_MAGIC {
		// Reading what the kernel makes up can block, or consume it.
		h.close()
		return h, 0, fmt.Errorf("%s is not stored on any medium\nname a folder on the volume under test", verdict.Name(dir))
	}
	h.device, h.btrfs = uint64(self.Dev), uint32(space.Type) == unix.BTRFS_SUPER_MAGIC
	if fd, err := unix.Openat2(h.fd, ".", &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC}); err == nil {
		h.fenced = unix.Close(fd) == nil
	}
	if unix.Fstatat(h.fd, "..", &above, 0) == nil && (above.Dev != self.Dev || above.Ino == self.Ino) {
		total = int64(space.Blocks-space.Bfree) * int64(space.Bsize)
	}
	return h, total, nil
}

func (h handle) close() { unix.Close(h.fd) }

func (h handle) openat(name string, flags int) (int, error) {
	flags |= unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC | unix.O_LARGEFILE | unix.O_NOATIME
	for {
		var fd int
		var err error
		if h.fenced {
			fd, err = unix.Openat2(h.fd, name, &unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_NO_XDEV})
		} else if err = h.fence(name); err == nil {
			fd, err = unix.Openat(h.fd, name, flags, 0)
		}
		switch {
		case err == unix.EINTR:
		case err == unix.EPERM && flags&unix.O_NOATIME != 0: // only for the owner
			flags &^= unix.O_NOATIME
		case err == unix.EINVAL && flags&unix.O_DIRECT != 0:
			flags &^= unix.O_DIRECT
		case err == unix.EXDEV:
			return 0, errMount
		case err == unix.ELOOP || err == unix.ENOTDIR || err == unix.ENXIO:
			return 0, errReplaced
		default:
			return fd, err
		}
	}
}

// fence tells a mount by its device number. A btrfs subvolume has a number of
// its own without being one, and so can a file on an overlay.
func (h handle) fence(name string) error {
	const subvolume = 256
	var st unix.Stat_t
	err := unix.Fstatat(h.fd, name, &st, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT)
	if err == nil && uint64(st.Dev) != h.device && st.Mode&unix.S_IFMT != unix.S_IFREG && !(h.btrfs && st.Ino == subvolume) {
		return errMount
	}
	return err
}

func (h handle) sub(name string) (_ handle, err error) {
	h.fd, err = h.openat(name, unix.O_DIRECTORY)
	if st := new(unix.Stat_t); err == nil && !h.fenced && unix.Fstat(h.fd, st) == nil {
		h.device = uint64(st.Dev)
	}
	return h, err
}

// stamp changes when an entry does.
func (h handle) stamp() int64 {
	var st unix.Stat_t
	unix.Fstat(h.fd, &st)
	return st.Ctim.Nano()
}

// kinds has the types of entry that a scrub reads.
var kinds = map[byte]fs.FileMode{unix.DT_REG: 0, unix.DT_DIR: fs.ModeDir, unix.DT_LNK: fs.ModeSymlink}

// typeOf asks the inode for what getdents64(2) would say.
func (h handle) typeOf(name string) (byte, error) {
	var st unix.Stat_t
	err := unix.Fstatat(h.fd, name, &st, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT)
	return byte(st.Mode >> 12), err
}

// holds reports whether an entry is there, and of its kind.
func (h handle) holds(e entry) bool {
	found, _ := h.typeOf(e.name)
	kind, known := kinds[found]
	return known && kind == e.kind
}

func (h handle) readLink(name string) error {
	_, err := again(func() (int, error) { return unix.Readlinkat(h.fd, name, make([]byte, 1)) })
	if err == unix.EINVAL {
		return errReplaced
	}
	return err
}

var listings = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// list hands over the entries from the first on, up to about maxListing at a
// time, including those before an error. os.File.ReadDir would hide the inodes.
func (h handle) list(use func([]entry) bool) error {
	_, err := unix.Seek(h.fd, 0, io.SeekStart)
	for more := err == nil; more; {
		var entries []entry
		buf := listings.Get().(*[32 << 10]byte)
		for more && len(entries) < maxListing {
			var n int
			n, err = again(func() (int, error) { return unix.Getdents(h.fd, buf[:]) })
			if more = n > 0; more {
				entries = h.parse(entries, buf[:n])
			}
		}
		listings.Put(buf)
		more = use(entries) && more
	}
	return err
}

// parse appends the records of getdents64(2).
func (h handle) parse(entries []entry, records []byte) []entry {
	const lengthAt, typeAt, nameAt = 16, 18, 19
	for len(records) > 0 {
		record := records[:binary.NativeEndian.Uint16(records[lengthAt:])]
		records = records[len(record):]
		name, found := unix.ByteSliceToString(record[nameAt:]), record[typeAt]
		if found == unix.DT_UNKNOWN {
			var err error
			if found, err = h.typeOf(name); err != nil {
				found = unix.DT_REG // so that opening it reports the error
			}
		}
		if kind, known := kinds[found]; known && name != "." && name != ".." {
			entries = append(entries, entry{name, binary.NativeEndian.Uint64(record), kind})
		}
	}
	return entries
}

type file struct {
	fd     int
	size   int64
	sparse bool
}

func (h handle) open(name string) (f file, err error) {
	if f.fd, err = h.openat(name, unix.O_DIRECT); err != nil {
		return f, err
	}
	var st unix.Stat_t
	if err = unix.Fstat(f.fd, &st); err == nil && st.Mode&unix.S_IFMT != unix.S_IFREG {
		err = errReplaced
	}
	if err != nil {
		f.close()
		return f, err
	}
	// Some filesystems accept O_DIRECT and use the cache all the same.
	unix.Fadvise(f.fd, 0, 0, unix.FADV_DONTNEED)
	f.size, f.sparse = st.Size, st.Size > largeRead && int64(st.Blocks) < st.Size/512
	return f, nil
}

func (f file) close() { unix.Close(f.fd) }

func (f file) readAt(buf []byte, at int64) (int, error) {
	read := func() (int, error) { return unix.Pread(f.fd, buf, at) }
	n, err := again(read)
	if err == unix.EINVAL { // O_DIRECT wants more alignment here
		unix.FcntlInt(uintptr(f.fd), unix.F_SETFL, 0)
		return again(read)
	}
	return n, err
}

// skipHole returns where the file next has data.
func (f file) skipHole(at int64) int64 {
	if f.sparse {
		switch next, err := unix.Seek(f.fd, at, unix.SEEK_DATA); err {
		case nil:
			return max(at, next&^(volume.Align-1))
		case unix.ENXIO:
			return f.size
		}
	}
	return at
}

// largeBuffer lies in huge pages if it can, which a drive fills in one piece
// rather than in a thousand.
func largeBuffer() []byte {
	const huge = 2 << 20
	buf := make([]byte, largeRead+huge)
	buf = buf[-uintptr(unsafe.Pointer(&buf[0]))&(huge-1):][:largeRead]
	unix.Madvise(buf, unix.MADV_HUGEPAGE)
	return buf
}

// ours reports whether an error says nothing about the medium.
func ours(err error) bool {
	return slices.Contains([]error{unix.EMFILE, unix.ENFILE, unix.ENOMEM, unix.EAGAIN, unix.EBUSY, unix.ENOTCONN, unix.ECONNABORTED,
		unix.ESTALE, unix.ENOKEY, unix.EKEYEXPIRED, unix.EKEYREVOKED, unix.EOPNOTSUPP}, err)
}
