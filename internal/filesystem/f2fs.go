package filesystem

import (
	"fmt"
	"hash/crc32"
	"io"
)

var f2fs = &Type{
	Name: "f2fs", Size: 128 << 20, MinSize: 64 << 20, Journal: true,
	Modules: []string{"crc32_generic", "f2fs"},
	mkfs:    tool{"mkfs.f2fs", "f2fs-tools"}, checker: tool{"fsck.f2fs", "f2fs-tools"},
	mkfsArgs:   prefixed("-q", "-f", "-t", "0"),
	dirty:      f2fsDirty,
	checkArgs:  always("--dry-run", "-f"),
	classify:   byRules(f2fsRules...),
	ignoresLog: true,
	log:        logWords{prefix: `F2FS-fs \(%s\): `, recovered: "recover_(inode|dentry|data)", ends: "Mounted with checkpoint version"},
}

// Offsets in the superblock and the checkpoint, from include/linux/f2fs_fs.h.
const (
	f2fsSuper, f2fsMagic                             = 1024, 0xf2f52010
	f2fsBlockLog, f2fsSegmentLog, f2fsPack, f2fsDisk = 16, 20, 76, 2201
	f2fsFlags, f2fsPackBlocks, f2fsChecksumAt        = 132, 136, 164
	f2fsUnmounted                                    = 0x1
)

func probeF2FS(h *head) (*Type, error) {
	switch {
	case le.Uint32(h[f2fsSuper:]) != f2fsMagic:
		return nil, nil
	case h[f2fsSuper+f2fsDisk] != 0:
		return nil, spread("f2fs", "several devices")
	}
	return f2fs, nil
}

// f2fsDirty goes by the newer of the two checkpoints, if it is whole.
func f2fsDirty(image io.ReaderAt) (bool, error) {
	sb, err := read(image, f2fsSuper, 128)
	if err != nil {
		return false, err
	}
	blockLog, segmentLog := le.Uint32(sb[f2fsBlockLog:]), le.Uint32(sb[f2fsSegmentLog:])
	if blockLog < 12 || blockLog > 16 || segmentLog != 9 {
		return false, fmt.Errorf("%w: its superblock has impossible sizes", ErrMalformed)
	}
	var newest []byte
	for pack := range int64(2) {
		at := int64(le.Uint32(sb[f2fsPack:])) + pack<<segmentLog
		first, err := read(image, at<<blockLog, 1<<blockLog)
		if err != nil {
			return false, err
		}
		blocks := int64(le.Uint32(first[f2fsPackBlocks:]))
		if !f2fsSealed(first) || blocks > 1<<segmentLog {
			continue
		}
		last, err := read(image, (at+blocks-1)<<blockLog, 1<<blockLog)
		if err != nil {
			return false, err
		}
		if version := le.Uint64(first); f2fsSealed(last) && le.Uint64(last) == version && (newest == nil || version > le.Uint64(newest)) {
			newest = first
		}
	}
	if newest == nil {
		return false, fmt.Errorf("%w: it has no whole checkpoint", ErrMalformed)
	}
	return le.Uint32(newest[f2fsFlags:])&f2fsUnmounted == 0, nil
}

// f2fsSealed reports whether a checkpoint block matches its checksum.
func f2fsSealed(block []byte) bool {
	at := le.Uint32(block[f2fsChecksumAt:])
	if at < f2fsChecksumAt || at > uint32(len(block)-4) {
		return false
	}
	sum := crc32.Update(^uint32(f2fsMagic), crc32.IEEETable, block[:at])
	return ^crc32.Update(sum, crc32.IEEETable, block[at+4:]) == le.Uint32(block[at:])
}

var f2fsRules = []rule{
	when(freeBlocks, `\[ASSERT\].*SIT bitmap is 0x0`),
	when(inconsistent, `.*\[Fail\]`, `\[ASSERT\]`),
	when(lastLine, `\[FSCK\] other corrupted bugs +\[Ok`),
	when(harmless, `Info: `, `(from |to )?"`, `\[FSCK\] `, `Done[.:]`),
}
