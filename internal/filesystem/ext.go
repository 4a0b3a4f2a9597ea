package filesystem

import (
	"io"
	"slices"
	"strings"
)

var ext2, ext3, ext4 = ext("ext2"), ext("ext3"), ext("ext4")

// bareExt4 is an ext4 that was made without a journal.
var bareExt4 = func() *Type {
	t := *ext4
	t.Journal = false
	return &t
}()

func ext(name string) *Type {
	t := &Type{
		Name: name, Size: 32 << 20, MinSize: 16 << 20, Journal: name != "ext2",
		Modules: []string{"crc32c_generic", "ext4"},
		mkfs:    tool{"mke2fs", "e2fsprogs"}, checker: tool{"e2fsck", "e2fsprogs"},
		mkfsArgs: func(user []string, _ int64) []string { return extMkfsArgs(name, user) },
		// A superblock can ask for a panic, unless the mount says otherwise.
		mountOptions: []string{"errors=remount-ro"},
		dirty:        extDirty,
		checkArgs:    always("-f", "-n"),
		classify:     classifyExt,
		log:          logWords{prefix: `EXT[234]-fs \(%s\): `, recovered: "recovery complete|mounting unchecked fs", ends: "mounted filesystem"},
	}
	if name == "ext4" { // the separate ext2 driver does not know this option
		t.mountOptions = append(t.mountOptions, "noinit_itable")
	}
	return t
}

// extMkfsArgs lays a small image out as a large volume would be, and leaves the
// kernel nothing to initialise in the background.
func extMkfsArgs(name string, user []string) []string {
	args := []string{"-q", "-F", "-t", name, "-T", "default", "-b", "4096"}
	// mke2fs heeds only the last -E.
	extended := "nodiscard,lazy_itable_init=0,lazy_journal_init=0"
	for i := 0; i < len(user); i++ {
		switch value, ok := strings.CutPrefix(user[i], "-E"); {
		case ok && value != "":
			extended += "," + value
		case ok && i+1 < len(user):
			i++
			extended += "," + user[i]
		default:
			args = append(args, user[i])
		}
	}
	if slices.ContainsFunc(user, func(word string) bool { return strings.HasPrefix(word, "-T") }) {
		args = slices.Delete(args, 4, 6)
	}
	return slices.Insert(args, 0, "-E", extended)
}

// Offsets and flags of the superblock, from fs/ext4/ext4.h.
const (
	extSuper                            = 1024
	extMagic, extState                  = 0x38, 0x3a
	extCompat, extIncompat, extROCompat = 0x5c, 0x60, 0x64
	extJournalInode, extLastOrphan      = 0xe0, 0xe8

	extValid                 = 0x1       // state
	extHasJournal            = 0x4       // compat
	extRecover, extIsJournal = 0x4, 0x8  // incompat
	ext3Incompat, ext3RO     = 0x16, 0x7 // all that ext3 knows
)

func probeExt(h *head) (*Type, error) {
	sb := h[extSuper:]
	journal, incompat := le.Uint32(sb[extCompat:])&extHasJournal != 0, le.Uint32(sb[extIncompat:])
	switch {
	case le.Uint16(sb[extMagic:]) != 0xef53:
		return nil, nil
	case incompat&extIsJournal != 0:
		return nil, spread("ext4", "only the journal of another")
	case journal && le.Uint32(sb[extJournalInode:]) == 0:
		return nil, spread("ext4", "an external journal")
	case incompat&^ext3Incompat != 0 || le.Uint32(sb[extROCompat:])&^ext3RO != 0:
		if !journal {
			return bareExt4, nil
		}
		return ext4, nil
	case journal:
		return ext3, nil
	}
	return ext2, nil
}

func extDirty(image io.ReaderAt) (bool, error) {
	sb, err := read(image, extSuper, 256)
	if err != nil {
		return false, err
	}
	return le.Uint32(sb[extIncompat:])&extRecover != 0 || le.Uint16(sb[extState:])&extValid == 0 || le.Uint32(sb[extLastOrphan:]) != 0, nil
}

var extRules = []rule{
	when(harmless, `e2fsck \d`, `Pass \d\w?: `, `[\w /+]+\? no$`, `IGNORED\.$`, `.*: \*+ WARNING: Filesystem still has errors`,
		// The kernel works the totals out at each mount.
		`Free (blocks|inodes) count wrong \(`,
		`Inode \d+ extent tree \(at level \d+\) could be (shorter|narrower)`,
		`Superblock last (mount|write) time .*in the future`, `Superblock last (mount|write) time \(`, `now = .*is in the future`, `\(by less than a day`,
		// These are judged together with the bitmaps.
		`(Block|Inode) bitmap differences:`, `(Free blocks|Free inodes|Directories) count wrong for group`),
	when(harmlessExcuse, `Feature orphan_present is set but orphan file is clean`),
	when(lastLine, `.*: \d+/\d+ files \(.*\), \d+/\d+ blocks$`),
	when(unrecovered, `Warning: skipping journal recovery`),
	when(cutShort, `The filesystem size \(according to the superblock\)`),
	when(leakedInodes, `Deleted inode \d+ has zero dtime`, `Unattached zero-length inode`),
	when(nameless, `Unattached inode`, `Unconnected directory inode`),
	when(sharedBlocks, `Multiply-claimed block`),
	when(badEntry, `Entry '`, `Directory inode \d+, block`),
	when(badCounts, `Inode \d+ ref count is`),
	when(badLength, `Inode \d+, i_(size|blocks) is`),
	when(badChecksum, `.*([Cc]hecksums? (does not match|is invalid|are invalid|invalid)|(fails|does not match) checksum)`),
}

func classifyExt(r run, a *answer) {
	var counts string
	for line := range r.lines {
		switch what, list, ok := strings.Cut(line, " bitmap differences:"); {
		case ok && what == "Block":
			a.bitmap(line, list, leakedBlocks, freeBlocks)
		case ok && what == "Inode":
			a.bitmap(line, list, leakedInodes, freeInodes)
		case counts == "" && strings.Contains(line, "count wrong for group"):
			counts = line
		}
	}
	// A wrong bit makes its group's count wrong, which is no second fault.
	if counts != "" && len(a.findings) == 0 {
		a.add(badCounts, counts)
	}
	byRules(extRules...)(r, a)
}

// bitmap reads a list such as "-7 +(10--12)". The sign is what e2fsck would do
// to the bit.
func (a *answer) bitmap(line, list string, leaked, free symptom) {
	for word := range strings.FieldsSeq(list) {
		switch word[0] {
		case '-':
			a.add(leaked, line)
		case '+':
			a.add(free, line)
		default:
			a.add(badChecksum, line)
			return
		}
	}
}
