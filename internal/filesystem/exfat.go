package filesystem

import "io"

var exfat = &Type{
	Name: "exfat", Size: 32 << 20, MinSize: 16 << 20,
	Modules: []string{"nls_utf8", "exfat"},
	Blind:   "fsck.exfat overlooks leaked clusters",
	mkfs:    tool{"mkfs.exfat", "exfatprogs"}, checker: tool{"fsck.exfat", "exfatprogs"},
	mkfsArgs:     prefixed(),
	mountOptions: []string{"errors=remount-ro"},
	dirty:        exfatDirty,
	checkArgs:    always("-n"),
	classify: byRules(
		when(harmless, `exfatprogs version`, `volume: (files )?corrupted`),
		when(lastLine, `volume: clean\. directories \d+, files \d+$`),
		when(freeBlocks, `ERROR: .*is marked as free`),
		when(sharedBlocks, `ERROR: .*already allocated for the other file`),
		when(badLength, `ERROR: .*(more|less) clusters are allocated`),
		when(badChecksum, `ERROR: .*the checksum of a file is wrong`, `checksum of boot region is not correct`),
	),
	log: logWords{prefix: `exFAT-fs \(%s\): `, recovered: "not properly unmounted"},
}

func probeExFAT(h *head) (*Type, error) {
	if h.has(3, "EXFAT   ") {
		return exfat, nil
	}
	return nil, nil
}

func exfatDirty(image io.ReaderAt) (bool, error) {
	const volumeFlags, dirty = 106, 0x2
	flags, err := read(image, volumeFlags, 1)
	return flags[0]&dirty != 0, err
}
