package filesystem

import "io"

var btrfs = &Type{
	Name: "btrfs", Size: 256 << 20, MinSize: 128 << 20, Journal: true, Checksums: true,
	Modules: []string{"crc32c_generic", "btrfs"},
	mkfs:    tool{"mkfs.btrfs", "btrfs-progs"}, checker: tool{"btrfs", "btrfs-progs"},
	mkfsArgs:   prefixed("-q", "-f", "-K"),
	dirty:      btrfsDirty,
	checkArgs:  always("check", "--readonly"),
	classify:   byRules(btrfsRules...),
	ignoresLog: true,
	log:        logWords{prefix: `BTRFS \w+ \(device %s[ )]`, begins: "first mount of filesystem|checksum algorithm", recovered: "start tree-log replay"},
}

// Offsets of the superblock and in it, from include/uapi/linux/btrfs_tree.h.
const (
	btrfsSuper                             = 64 << 10
	btrfsMagic, btrfsLogRoot, btrfsDevices = 0x40, 0x60, 0x88
)

func probeBtrfs(h *head) (*Type, error) {
	switch {
	case !h.has(btrfsSuper+btrfsMagic, "_BHRfS_M"):
		return nil, nil
	case le.Uint64(h[btrfsSuper+btrfsDevices:]) > 1:
		return nil, spread("btrfs", "several devices")
	}
	return btrfs, nil
}

func btrfsDirty(image io.ReaderAt) (bool, error) {
	root, err := read(image, btrfsSuper+btrfsLogRoot, 8)
	return le.Uint64(root) != 0, err
}

var btrfsRules = []rule{
	when(harmless, `Opening filesystem to check`, `Checking filesystem on`, `UUID: `, `\[\d+/\d+\] `,
		`total (csum|tree|fs tree|extent tree) bytes: `, `btree space waste bytes: `, `file data blocks allocated: `, `referenced \d+$`,
		// The kernel rebuilds a stale cache.
		`cache and super generation don't match`),
	when(lastLine, `found \d+ bytes used, no error found`),
	when(freeBlocks, `ref mismatch on \[\d+ \d+\] extent item 0, found [1-9]`),
	when(badChecksum, `checksum verify failed`),
}
