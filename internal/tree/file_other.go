//go:build !linux

package tree

import (
	"io/fs"
	"os"
)

func inode(fs.FileInfo) uint64                   { return 0 }
func nextData(_ *os.File, offset, _ int64) int64 { return offset }
