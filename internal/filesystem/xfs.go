package filesystem

import "fmt"

var xfs = &Type{
	Name: "xfs", Size: 300 << 20, MinSize: 300 << 20, Journal: true,
	Modules: []string{"crc32c_generic", "xfs"},
	Blind:   "xfs_repair can overlook leaked blocks",
	mkfs:    tool{"mkfs.xfs", "xfsprogs"}, checker: tool{"xfs_repair", "xfsprogs"},
	mkfsArgs:     prefixed("-q", "-f", "-K"),
	mountOptions: []string{"nouuid"}, // copies of one image are mounted side by side
	dirty:        xfsDirty,
	checkArgs:    xfsCheckArgs,
	classify:     byRules(xfsRules...),
	log:          logWords{prefix: `XFS \(%s\): `, begins: `Mounting V\d Filesystem`, recovered: "Starting recovery"},
}

// Offsets in the superblock, from fs/xfs/libxfs/xfs_format.h.
const (
	xfsBlockSize, xfsRealtimeBlocks, xfsLogStart = 4, 16, 48
	xfsGroupBlocks, xfsLogBlocks, xfsGroupLog    = 84, 96, 124
)

func probeXFS(h *head) (*Type, error) {
	switch {
	case !h.has(0, "XFSB"):
		return nil, nil
	case be.Uint64(h[xfsLogStart:]) == 0 && be.Uint32(h[xfsLogBlocks:]) != 0:
		return nil, spread("xfs", "an external log")
	case be.Uint64(h[xfsRealtimeBlocks:]) != 0:
		return nil, spread("xfs", "a realtime device")
	}
	return xfs, nil
}

// xfsCheckArgs spares a small volume the threads, the prefetching and the cache
// that xfs_repair sizes by the machine. Setting them up is most of its time.
func xfsCheckArgs(size int64) []string {
	if size > 8<<30 {
		return []string{"-n", "-f"}
	}
	return []string{"-n", "-f", "-P", "-o", fmt.Sprintf("bhash=%d,phase2_threads=1", max(64, size>>23))}
}

var xfsRules = []rule{
	when(harmless, `Phase \d`, `- `, `No modify flag set, skipping phase`,
		`Cannot get host filesystem geometry`, `Repair may fail if there is a sector size`, `the image and the host filesystem`,
		`Memory available for repair`, `At least \d+MB is needed`, `If repair fails due to lack of memory`, `turn prefetching off`, `increase system RAM`),
	when(unrecovered, `ALERT: The filesystem has valuable metadata changes in a log`),
	when(lastLine, `No modify flag set, skipping filesystem flush and exiting`),
	when(freeBlocks, `(data|attr) fork in (regular )?ino(de)? \d+ claims free block`),
	when(freeInodes, `imap claims (an )?in.use inode \d+ is free`),
	when(sharedBlocks, `.*claims (dup extent|used block)`),
	when(badChecksum, `Metadata CRC error`, `.*bad CRC`),
	when(badEntry, `entry "`),
	when(nameless, `disconnected (dir )?inode`),
	when(badCounts, `would have reset inode \d+ nlinks`, `(sb|agf|agi)_\w+ \d+, counted`),
}
