package filesystem

import (
	"fmt"
	"io"
	"sort"
)

// The log is a ring of 512-byte blocks, each stamped with the lap, or cycle, in
// which it was written. See xlog_find_head in fs/xfs/xfs_log_recover.c.
const (
	xlogBlock   = 512
	xlogMagic   = 0xfeedbabe
	xlogRecord  = 520  // blocks in the longest record, with its headers
	xlogFlight  = 4096 // blocks that can be in flight, and land in any order
	xlogUnmount = 0x20 // a flag of an operation
)

// An xlog reads the ring through a window. A position below 0 is in the lap
// before. After a failed read, err is set and blocks are zeros.
type xlog struct {
	image         io.ReaderAt
	start, blocks int64
	window        []byte
	from          int64
	buf           [64 * xlogBlock]byte
	err           error
}

// block returns one block, and reads ahead until span blocks are at hand.
func (l *xlog) block(at, span int64) []byte {
	at = (at%l.blocks + l.blocks) % l.blocks
	if at < l.from || at >= l.from+int64(len(l.window)/xlogBlock) {
		l.from, l.window = at, l.buf[:min(span*xlogBlock, int64(len(l.buf)), (l.blocks-at)*xlogBlock)]
		if l.err == nil {
			l.err = fill(l.image, l.window, l.start+at*xlogBlock)
		}
		if l.err != nil {
			clear(l.window)
		}
	}
	return l.window[(at-l.from)*xlogBlock:][:xlogBlock]
}

func (l *xlog) cycle(at, span int64) uint32 {
	b := l.block(at, span)
	if be.Uint32(b) == xlogMagic {
		return be.Uint32(b[4:])
	}
	return be.Uint32(b)
}

// head returns the first block that the latest writing did not reach.
func (l *xlog) head(lap uint32) int64 {
	head := int64(sort.Search(int(l.blocks), func(i int) bool { return l.cycle(int64(i), 1) != lap }))
	at := head - min(xlogFlight, l.blocks)
	if lap == 1 {
		at = max(at, 0)
	}
	for ; at < head; at++ {
		want := lap
		if at < 0 {
			want--
		}
		if l.cycle(at, head-at) == want-1 {
			return at
		}
	}
	return head
}

// record describes the last record that starts before head.
func (l *xlog) record(head int64) (start, end int64, unmount, found bool) {
	for start = head - 1; start >= head-xlogRecord; start-- {
		b := l.block(start, 1)
		if be.Uint32(b) != xlogMagic {
			continue
		}
		version, length, operations, size := be.Uint32(b[8:]), int64(be.Uint32(b[12:])), be.Uint32(b[40:]), int64(be.Uint32(b[320:]))
		data := start + 1
		if version&2 != 0 && size > 32<<10 {
			data = start + (size+32<<10-1)/(32<<10)
		}
		return start, data + (length+xlogBlock-1)/xlogBlock, operations == 1 && l.block(data, 1)[9]&xlogUnmount != 0, true
	}
	return 0, 0, false, false
}

func openXlog(image io.ReaderAt) (*xlog, error) {
	sb, err := read(image, 0, 128)
	if err != nil {
		return nil, err
	}
	size, first, shift := int64(be.Uint32(sb[xfsBlockSize:])), be.Uint64(sb[xfsLogStart:]), sb[xfsGroupLog]
	l := &xlog{
		image:  image,
		start:  int64(first>>shift*uint64(be.Uint32(sb[xfsGroupBlocks:]))+first&(1<<shift-1)) * size,
		blocks: int64(be.Uint32(sb[xfsLogBlocks:])) * (size / xlogBlock),
	}
	if size > 64<<10 || l.start <= 0 || l.start > 1<<62 || l.blocks <= 0 || l.blocks > 2<<30/xlogBlock {
		return nil, fmt.Errorf("%w: its superblock describes no possible log", ErrMalformed)
	}
	return l, nil
}

// xfsDirty reports whether the last whole record is other than an unmount.
func xfsDirty(image io.ReaderAt) (bool, error) {
	l, err := openXlog(image)
	if err != nil {
		return false, err
	}
	lap := l.cycle(0, 1)
	if lap == 0 { // never written
		return false, l.err
	}
	head := l.head(lap)
	start, end, unmount, found := l.record(head)
	if found && end != head { // cut short, so it does not count
		head = start
		_, end, unmount, _ = l.record(head)
	}
	return !unmount || end != head, l.err
}
