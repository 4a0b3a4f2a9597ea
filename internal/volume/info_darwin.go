package volume

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

func describe(path string) (Info, error) {
	var st unix.Statfs_t
	if err := unix.Statfs(path, &st); err != nil {
		return Info{}, os.NewSyscallError("statfs", err)
	}
	info := Info{
		Filesystem: unix.ByteSliceToString(st.Fstypename[:]),
		Device:     unix.ByteSliceToString(st.Mntfromname[:]),
		Mount:      unix.ByteSliceToString(st.Mntonname[:]),
		Options:    "rw",
		Block:      int64(st.Bsize),
		Free:       int64(st.Bavail) * int64(st.Bsize),
		ReadOnly:   st.Flags&unix.MNT_RDONLY != 0,
	}
	if info.ReadOnly {
		info.Options = "ro"
	}
	// Device numbers change as disks come and go; the name and size do not.
	info.ID = fmt.Sprint(info.Mount, " ", st.Blocks)
	info.Memory = info.Filesystem == "tmpfs"
	info.System = st.Flags&unix.MNT_ROOTFS != 0 || info.Mount == "/System/Volumes/Data"
	info.inside = strings.TrimPrefix(path, info.Mount)
	return info, nil
}
