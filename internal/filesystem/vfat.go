package filesystem

import (
	"io"
	"math/bits"
	"slices"
)

var vfat = &Type{
	Name: "vfat", Size: 64 << 20, MinSize: 16 << 20,
	Modules: []string{"nls_cp437", "nls_ascii", "vfat"},
	mkfs:    tool{"mkfs.fat", "dosfstools"}, checker: tool{"fsck.fat", "dosfstools"},
	mkfsArgs:     vfatMkfsArgs,
	mountOptions: []string{"errors=remount-ro"},
	dirty:        vfatDirty,
	checkArgs:    always("-n"),
	classify: byRules(
		when(harmless, `fsck\.fat \d`, `Leaving filesystem unchanged`, `Automatically removing dirty bit`, `Auto-correcting\.$`,
			// The kernel sets the dirty bit in the boot sector, and not in its spare.
			`There are differences between boot sector and its backup`, `This is mostly harmless`, `[, ]*(\d+:\w\w/\w\w[, ]*)+$`, `Not automatically fixing this`,
			`Auto-(copying|removing) .*label`),
		when(harmlessExcuse, `(0x\w+: )?Dirty bit is set`, `Free cluster summary (wrong|uninitialized)`,
			// Windows keeps the label only in the root folder.
			`There is no label in boot sector`, `Label in boot sector is`, `Volume label .* and label .* are different`),
		when(lastLine, `volume: \d+ files, \d+/\d+ clusters$`),
		when(leakedBlocks, `Reclaimed \d+ unused cluster`),
		when(fatsDiffer, `FATs differ`),
		when(freeBlocks, `Contains a free cluster`),
		when(sharedBlocks, `share clusters`),
		when(badLength, `File size is \d+ bytes, cluster chain length is`),
	),
	log: logWords{prefix: `FAT-fs \(%s\): `, recovered: "not properly unmounted"},
}

// vfatMkfsArgs asks for FAT32, as on a card, where there is room for it.
func vfatMkfsArgs(user []string, size int64) []string {
	if size < 64<<20 {
		return user
	}
	return slices.Concat([]string{"-F", "32"}, user)
}

// Offsets in the boot sector, from include/uapi/linux/msdos_fs.h.
const (
	fatSectorSize, fatClusterSize, fatReserved, fatCopies, fatMedia = 11, 13, 14, 16, 21
	fatLength16, fatState16, fatState32                             = 22, 37, 65
)

// probeVFAT goes by the geometry, as the kernel does: FAT has no magic number.
func probeVFAT(h *head) (*Type, error) {
	sector := le.Uint16(h[fatSectorSize:])
	if bits.OnesCount16(sector) == 1 && sector >= 512 && sector <= 4096 && bits.OnesCount8(h[fatClusterSize]) == 1 &&
		le.Uint16(h[fatReserved:]) != 0 && (h[fatCopies] == 1 || h[fatCopies] == 2) && (h[fatMedia] >= 0xf8 || h[fatMedia] == 0xf0) {
		return vfat, nil
	}
	return nil, nil
}

func vfatDirty(image io.ReaderAt) (bool, error) {
	boot, err := read(image, 0, 128)
	if le.Uint16(boot[fatLength16:]) == 0 {
		return boot[fatState32]&1 != 0, err
	}
	return boot[fatState16]&1 != 0, err
}
