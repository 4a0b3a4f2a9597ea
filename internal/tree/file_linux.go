package tree

import (
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func inode(info fs.FileInfo) uint64 { return info.Sys().(*syscall.Stat_t).Ino }

// nextData skips the hole at an offset, if there is one.
func nextData(f *os.File, offset, size int64) int64 {
	switch next, err := unix.Seek(int(f.Fd()), offset, unix.SEEK_DATA); err {
	case nil:
		return next
	case unix.ENXIO:
		return size + block
	}
	return offset
}
