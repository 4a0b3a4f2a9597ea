package filesystem

import (
	"bytes"
	"context"
	"io"
	"slices"
)

// strangers are the formats that get mistaken for an image.
var strangers = []struct {
	offset      int
	magic, what string
}{
	{0, "QFI\xfb", "a qcow2 image; convert it with: qemu-img convert -O raw"},
	{0, "KDMV", "a VMDK image; convert it with: qemu-img convert -O raw"},
	{0, "vhdxfile", "a VHDX image; convert it with: qemu-img convert -O raw"},
	{0, "\x3a\xff\x26\xed", "an Android sparse image; convert it with: simg2img"},
	{0, "\x1f\x8b\x08", "compressed with gzip"},
	{0, "\xfd7zXZ\x00", "compressed with xz"},
	{0, "\x28\xb5\x2f\xfd", "compressed with zstd"},
	{0, "PK\x03\x04", "a zip archive"},
	{257, "ustar", "a tar archive"},
	{0, "\x7fELF", "a program"},
	{0, "rhswfsj\x00", "a dm-log-writes log; see: churn sweep help"},
	{0, "LUKS\xba\xbe", "encrypted; open it with cryptsetup, and name the device that appears"},
	{512, "LABELONE", "an LVM physical volume; name a logical one"},
	{4096, "\xfc\x4e\x2b\xa9", "a member of a RAID array; name the array"},
	{4086, "SWAPSPACE2", "swap space"},
	{3, "NTFS    ", "NTFS; check it with: chkdsk"},
	{32, "NXSB", "APFS; check it with: diskutil verifyVolume"},
	{1024, "H+\x00\x04", "HFS+; check it with: diskutil verifyVolume"},
	{0, "hsqs", "SquashFS, which is never written to"},
	{1024, "\xe2\xe1\xf5\xe0", "EROFS, which is never written to"},
	{32769, "CD001", "ISO 9660, which is never written to"},
	{0, "UBI#", "a UBI image"},
}

// stranger says what an image plainly is instead of a volume, or returns "".
func (h *head) stranger() string {
	for _, s := range strangers {
		if h.has(s.offset, s.magic) {
			return s.what
		}
	}
	if text := bytes.TrimRight(h[:], "\x00"); len(text) > 0 && !slices.ContainsFunc(text, func(b byte) bool { return b < '\t' || b == 0xff }) {
		return "text"
	}
	return ""
}

// traces are what a filesystem writes at the start of a sector, or at a fixed
// place in one, apart from its first superblock.
var traces = []struct {
	offset      int
	magic, what string
}{
	{0, "\xc0\x3b\x39\x98\x00\x00\x00", "an ext journal"},
	{0, "\x02\x00\x00\x00\x0c\x00\x01\x02.\x00\x00\x00\x02\x00\x00\x00", "an ext root folder"},
	{extMagic, "\x53\xef\x00\x00\x01\x00", "a spare ext superblock"},
	{0, "XAGF\x00\x00\x00\x01", "an XFS allocation group"},
	{0, "XAGI\x00\x00\x00\x01", "an XFS allocation group"},
	{0, "\xfe\xed\xba\xbe\x00", "an XFS log"},
	{btrfsMagic, "_BHRfS_M", "a spare btrfs superblock"},
	{0, "\x10\x20\xf5\xf2\x01\x00", "a spare F2FS superblock"},
	{3, "EXFAT   ", "a spare exFAT boot sector"},
	{82, "FAT32   ", "a spare FAT boot sector"},
	{0, "\xf8\xff\xff\x0f\xff\xff\xff", "a FAT"},
	{0, "\xf8\xff\xff\xff", "a FAT"},
}

// remainsReach covers the first spare superblock of ext and of btrfs.
const remainsReach = 160 << 20

// Remains looks through the start of an image for which [Probe] returned
// ErrUnknown. If a filesystem was there, it says what is left, and where.
func Remains(ctx context.Context, image io.ReaderAt) (what string, offset int64, err error) {
	buf := make([]byte, 1<<20)
	for ; offset < remainsReach && err == nil; offset += int64(len(buf)) {
		var n int
		if n, err = image.ReadAt(buf, offset); err == nil {
			err = ctx.Err()
		}
		for at := 0; at+512 <= n; at += 512 {
			for _, t := range traces {
				if string(buf[at+t.offset:][:len(t.magic)]) == t.magic {
					return t.what, offset + int64(at), nil
				}
			}
		}
	}
	if err == io.EOF {
		err = nil
	}
	return "", 0, err
}
