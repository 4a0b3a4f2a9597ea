// Package tree is the rule for a program that comes without a verifier: each
// file must be as it was before the run, or as it was after.
//
// [Take] a snapshot before and after the run and of each crash state, and hand
// the state to [Change.Judge].
package tree

import (
	"bytes"
	"cmp"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// A Snapshot is everything below a folder, by its path from there.
type Snapshot map[string]*File

// A File is a file, folder or link. Nil stands for a name that does not exist.
type File struct {
	Mode   fs.FileMode
	Inode  uint64
	Size   int64
	Blocks []Block // in order, without those that are all zeros
	Head   string  // the start of a file, or the target of a link
	Err    string  // why it could not be read
}

// A Block is the checksum of the Nth 4 KiB of a file, padded with zeros.
type Block struct {
	N   int64
	Sum uint64
}

const (
	block = 4096
	head  = 48
)

// Take reads everything below dir. What cannot be read is part of the snapshot.
func Take(dir string) Snapshot {
	s, buffer := Snapshot{}, make([]byte, 32*block)
	filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		name, _ := filepath.Rel(dir, path)
		f := new(File)
		if err == nil {
			err = f.read(path, entry, buffer)
		}
		if s[name] = f; err != nil {
			f.Err = cmp.Or(unwrap(err), err).Error()
		}
		return nil
	})
	return s
}

func unwrap(err error) error {
	if e, ok := err.(*fs.PathError); ok {
		return e.Err
	}
	return nil
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (f *File) read(path string, entry fs.DirEntry, buffer []byte) error {
	info, err := entry.Info()
	if err != nil {
		return err
	}
	f.Mode, f.Inode = info.Mode(), inode(info)
	if f.Mode.Type() == fs.ModeSymlink {
		f.Head, err = os.Readlink(path)
	}
	if f.Size = info.Size(); !f.Mode.IsRegular() || f.Size == 0 {
		f.Size = 0
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	var zeros [block]byte
	f.Head = string(zeros[:min(head, f.Size)])
	for at := int64(0); at < f.Size; at = nextData(file, at+int64(len(buffer)), f.Size) / block * block {
		n, err := file.ReadAt(buffer, at)
		if err != nil && err != io.EOF {
			return err
		}
		if at == 0 {
			f.Head = string(buffer[:min(head, n)])
		}
		padded := buffer[:(n+block-1)/block*block]
		clear(padded[n:])
		for i := 0; i < len(padded); i += block {
			if b := padded[i : i+block]; !bytes.Equal(b, zeros[:]) {
				f.Blocks = append(f.Blocks, Block{(at + int64(i)) / block, uint64(crc32.ChecksumIEEE(b))<<32 | uint64(crc32.Checksum(b, castagnoli))})
			}
		}
		if at+int64(len(buffer)) >= f.Size {
			break
		}
	}
	return nil
}

// same compares type and content.
func same(a, b *File) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Mode.Type() == b.Mode.Type() && a.Size == b.Size && a.Head == b.Head && a.Err == b.Err && slices.Equal(a.Blocks, b.Blocks)
}

// holds reports whether the file has this very block.
func (f *File) holds(b Block) bool {
	if f == nil {
		return false
	}
	i, found := slices.BinarySearchFunc(f.Blocks, b.N, func(b Block, n int64) int { return cmp.Compare(b.N, n) })
	return found && f.Blocks[i] == b
}
