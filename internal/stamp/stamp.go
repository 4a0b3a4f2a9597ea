// Package stamp writes and recognises blocks that describe themselves.
//
// Call [Fill] to produce any range of a file and [Read] to ask a block where
// it belongs. The layout is in docs/formats.md.
package stamp

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"sync"
)

const (
	// Size is the length of a block.
	Size = 512
	// Header is the length of the part that says where a block belongs.
	Header = 32

	magic = 0x314e4843 // "CHN1"; the digit is the format's version
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	le         = binary.LittleEndian
)

// An Origin names one write to one file. With an offset it determines a block.
type Origin struct {
	Scratch uint64
	Op      uint64
	File    uint32 // below 1<<24
	Lane    uint8
}

// Fill overwrites buf with what the write o holds from offset on.
func Fill(buf []byte, o Origin, offset int64) {
	for len(buf) > 0 {
		n, skip := Size, offset%Size
		if skip == 0 && len(buf) >= Size {
			build((*[Size]byte)(buf), o, offset)
		} else {
			block := spare.Get().(*[Size]byte)
			build(block, o, offset-skip)
			n = copy(buf, block[skip:])
			spare.Put(block)
		}
		buf, offset = buf[n:], offset+int64(n)
	}
}

// spare holds blocks that are only wanted in part. One on the stack would
// escape through the checksum.
var spare = sync.Pool{New: func() any { return new([Size]byte) }}

func build(b *[Size]byte, o Origin, offset int64) {
	place := uint64(uint32(offset)) | uint64(o.File<<8|uint32(o.Lane))<<32
	le.PutUint32(b[0:], magic)
	le.PutUint64(b[8:], o.Scratch)
	le.PutUint64(b[16:], o.Op)
	le.PutUint64(b[24:], place)
	const step = 0x9e3779b97f4a7c15
	x := mix(mix(o.Scratch+o.Op*step) + place)
	for i := Header; i <= Size-16; i += 16 {
		x += step
		le.PutUint64(b[i:i+8], mix(x))
		x += step
		le.PutUint64(b[i+8:i+16], mix(x))
	}
	le.PutUint32(b[4:], crc32.Checksum(b[8:], castagnoli))
}

// mix scrambles x well enough to defeat compression and deduplication.
func mix(x uint64) uint64 {
	hi, lo := bits.Mul64(x, x^0xd6e8feb86659fd93)
	return hi ^ lo
}

// Read returns the write and the offset that block claims, if it is intact.
// The last block of a file may be short of its checksummed length; it is
// intact if it has a header and agrees with it.
func Read(block []byte) (o Origin, offset int64, intact bool) {
	if len(block) < Header || le.Uint32(block) != magic {
		return Origin{}, 0, false
	}
	file := le.Uint32(block[28:])
	o = Origin{Scratch: le.Uint64(block[8:]), Op: le.Uint64(block[16:]), File: file >> 8, Lane: uint8(file)}
	offset = int64(le.Uint32(block[24:]))
	if len(block) >= Size {
		return o, offset, le.Uint32(block[4:]) == crc32.Checksum(block[8:Size], castagnoli)
	}
	whole := make([]byte, Size)
	Fill(whole, o, offset)
	return o, offset, bytes.HasPrefix(whole, block)
}

// Following returns the length of the whole, intact blocks that continue the
// first one in data: those of the same write, at the next offsets.
func Following(data []byte) (n int) {
	if len(data) < 2*Size {
		return 0
	}
	scratch, op, place := le.Uint64(data[8:]), le.Uint64(data[16:]), le.Uint64(data[24:])
	for data = data[Size:]; len(data) >= Size; data, n = data[Size:], n+Size {
		place += Size
		if le.Uint32(data) != magic || le.Uint64(data[8:]) != scratch || le.Uint64(data[16:]) != op || le.Uint64(data[24:]) != place ||
			le.Uint32(data[4:]) != crc32.Checksum(data[8:Size], castagnoli) {
			break
		}
	}
	return n
}
