package filesystem

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"
)

var le, be = binary.LittleEndian, binary.BigEndian

// ErrUnknown is what [Probe] returns when it finds no superblock.
var ErrUnknown = errors.New("no filesystem that churn knows was found")

// head is the start of an image, far enough for every superblock. What a short
// image lacks reads as zeros.
type head [btrfsSuper + 4096]byte

func readHead(image io.ReaderAt) (*head, error) {
	h := new(head)
	if _, err := image.ReadAt(h[:], 0); err != nil && err != io.EOF {
		return nil, err
	}
	return h, nil
}

func (h *head) has(offset int, magic string) bool {
	return string(h[offset:offset+len(magic)]) == magic
}

// Probe returns the filesystem whose superblock an image holds. It refuses a
// volume that is not all in the image, since mounting it would reach further.
func Probe(image io.ReaderAt) (*Type, error) {
	h, err := readHead(image)
	if err != nil {
		return nil, err
	}
	// Long magic numbers come first: a FAT holds any two bytes sooner or later.
	for _, probe := range []func(*head) (*Type, error){probeXFS, probeExFAT, probeF2FS, probeVFAT, probeExt, probeBtrfs} {
		if t, err := probe(h); t != nil || err != nil {
			return t, err
		}
	}
	if what := h.stranger(); what != "" {
		what, hint, _ := strings.Cut(what, "; ")
		return nil, fmt.Errorf("it is %s\n%s", what, cmp.Or(hint, "name a device or a raw image that holds one of: "+strings.Join(Names(), ", ")))
	}
	if h.partitioned() {
		return nil, errors.New("it holds a partition table, not a filesystem\nname one partition; for an image, make them with: losetup --find --show --read-only --partscan IMAGE")
	}
	return nil, ErrUnknown
}

func (h *head) partitioned() bool {
	if h.has(512, "EFI PART") || h.has(4096, "EFI PART") {
		return true
	}
	used := false
	for at := 446; at < 510; at += 16 {
		if h[at]&0x7f != 0 {
			return false
		}
		used = used || h[at+4] != 0 && le.Uint32(h[at+12:]) != 0
	}
	return used && h.has(510, "\x55\xaa")
}

// ErrSpread marks a volume that has other devices.
var ErrSpread = errors.New("churn works only on a volume that is all in one place")

func spread(name, what string) error {
	return fmt.Errorf("this %s volume has %s, and %w\nrecovery would write to the other devices; copy them all, and run the filesystem's own checker on the copies", name, what, ErrSpread)
}
