package volume

import (
	"hash/crc32"
	"path/filepath"
	"slices"
	"strings"
)

// Info describes the volume that holds a path. What the system does not tell
// is left empty.
type Info struct {
	Filesystem string `json:"filesystem"`
	Device     string `json:"device"`
	Mount      string `json:"mount"`
	Options    string `json:"options"`
	WriteCache string `json:"write_cache"`
	Drive      string `json:"drive"` // the model, serial number and the like
	ID         string `json:"id"`    // the same at every mount, where the system allows
	Block      int64  `json:"block_size"`
	Free       int64  `json:"free_bytes"`
	Memory     bool   `json:"in_memory"`
	System     bool   `json:"holds_system"`
	ReadOnly   bool   `json:"read_only"`
	NoJournal  bool   `json:"no_journal,omitempty"` // an ext4 that was made without one
	// ShutDown is set for a mount that fails every call, as after its drive was pulled.
	ShutDown bool `json:"-"`

	inside string // the path, from the volume's own root
	disk   string // names the whole drive, or is empty
}

// Describe returns what is known of the volume that holds path.
func Describe(path string) (Info, error) {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return Info{}, err
	}
	return describe(path)
}

// Place identifies the described path on its volume, wherever that is mounted.
func (i Info) Place() uint32 {
	return crc32.ChecksumIEEE([]byte(i.ID + "\x00" + i.inside))
}

// Same reports whether two paths are on one volume. Each subvolume of a btrfs
// has an ID of its own.
func (i Info) Same(other Info) bool {
	return i.Device == other.Device && (i.ID == other.ID || i.Filesystem == "btrfs")
}

// SameDrive reports whether two volumes are known to be parts of one drive.
func (i Info) SameDrive(other Info) bool { return i.disk != "" && i.disk == other.disk }

// Allows is [Allows] for a volume that is mounted.
func (i Info) Allows() string {
	if i.NoJournal {
		return "this " + i.Filesystem + Unjournalled
	}
	return Allows(i.Filesystem, i.Options)
}

// Unjournalled follows the name of a filesystem that promises less than churn checks.
const Unjournalled = " has no journal, so the filesystem allows such outcomes on a sound drive"

// Allows says what a filesystem, so mounted, does not promise, or returns ""
// if it promises all that churn checks.
func Allows(filesystem, options string) string {
	has := func(names ...string) bool {
		return slices.ContainsFunc(strings.Split(options, ","), func(o string) bool { return slices.Contains(names, o) })
	}
	switch strings.ToLower(filesystem) {
	case "vfat", "msdos", "fat", "fat32", "exfat", "ext2":
		return filesystem + Unjournalled
	}
	switch {
	case has("data=writeback"):
		return "with data=writeback the filesystem allows stale data in a file on a sound drive"
	case has("nobarrier", "barrier=0", "fsync_mode=nobarrier"):
		return "without barriers no flush is sent, so the filesystem allows such outcomes on a sound drive"
	}
	return ""
}
