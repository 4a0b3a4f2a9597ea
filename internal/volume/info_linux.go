package volume

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unsafe"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

func describe(path string) (Info, error) {
	var st unix.Statfs_t
	if err := unix.Statfs(path, &st); err != nil {
		return Info{}, os.NewSyscallError("statfs", err)
	}
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return Info{}, err
	}
	m := mountOf(mounts, path)
	info := Info{
		Filesystem: m.FSType, Device: m.Source, Mount: m.Mountpoint,
		Block: int64(st.Bsize), Free: int64(st.Bavail) * int64(st.Bsize),
		ReadOnly: st.Flags&unix.ST_RDONLY != 0,
		inside:   filepath.Join(m.Root, strings.TrimPrefix(path, m.Mountpoint)),
	}
	options := strings.Split(m.Options, ",")
	for option := range strings.SplitSeq(m.VFSOptions, ",") {
		if !slices.Contains(options, option) {
			options = append(options, option)
		}
	}
	info.Options = strings.Join(options, ",")
	for _, system := range []string{"/", "/usr"} {
		s := mountOf(mounts, system)
		info.System = info.System || s.Major == m.Major && s.Minor == m.Minor
	}
	if fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err == nil {
		info.ShutDown = file(fd).shutDown()
		unix.Close(fd)
	}
	device := deviceOf(m)
	info.NoJournal = m.FSType == "ext4" && attribute("/sys/fs/ext4", filepath.Base(device)+"/journal_task") == "<none>"
	disk := device
	if attribute(device, "partition") != "" {
		disk = filepath.Dir(device)
	}
	info.WriteCache = attribute(disk, "queue/write_cache")
	info.Drive, info.disk = identity(disk), disk
	info.ID = volumeID(path, m, &st)
	// An overlay reports the statistics of its upper layer but its own type.
	upper := m
	for _, option := range options {
		if dir, ok := strings.CutPrefix(option, "upperdir="); ok {
			upper = mountOf(mounts, dir)
		}
	}
	info.Memory = slices.Contains([]string{"tmpfs", "ramfs", "rootfs", "devtmpfs"}, upper.FSType) ||
		strings.HasPrefix(filepath.Base(disk), "ram") || strings.HasPrefix(filepath.Base(disk), "zram")
	return info, nil
}

// mountOf returns the mount that path is on. Each mount on the way hides the
// earlier ones at and below its own place.
func mountOf(mounts []*mountinfo.Info, path string) *mountinfo.Info {
	found := &mountinfo.Info{}
	for _, m := range mounts {
		if strings.HasPrefix(path+"/", strings.TrimSuffix(m.Mountpoint, "/")+"/") && (len(m.Mountpoint) >= len(found.Mountpoint) || m.Mountpoint != "/") {
			found = m
		}
	}
	return found
}

// deviceOf returns the sysfs folder of the block device under a mount, or "".
func deviceOf(m *mountinfo.Info) string {
	major, minor := uint32(m.Major), uint32(m.Minor)
	var st unix.Stat_t // btrfs and FUSE have device numbers of their own
	if major == 0 && unix.Stat(m.Source, &st) == nil && st.Mode&unix.S_IFMT == unix.S_IFBLK {
		major, minor = unix.Major(uint64(st.Rdev)), unix.Minor(uint64(st.Rdev))
	}
	device, _ := filepath.EvalSymlinks(fmt.Sprintf("/sys/dev/block/%d:%d", major, minor))
	return device
}

func attribute(disk, name string) string {
	if disk == "" {
		return ""
	}
	text, _ := os.ReadFile(filepath.Join(disk, name))
	return strings.TrimSpace(string(text))
}

// identity gathers what SCSI, NVMe, MMC and virtio disks say of themselves.
func identity(disk string) string {
	var parts []string
	for _, name := range []string{"device/vendor", "device/model", "device/name", "device/manfid", "device/date", "device/cid",
		"device/firmware_rev", "device/fwrev", "device/rev", "device/serial", "serial", "loop/backing_file"} {
		if value := attribute(disk, name); value != "" {
			parts = append(parts, filepath.Base(name)+" "+value)
		}
	}
	return strings.Join(parts, ", ")
}

// volumeID prefers identifiers that are stored on the volume. The last resort,
// f_fsid, is only the device number on some filesystems.
func volumeID(path string, m *mountinfo.Info, st *unix.Statfs_t) string {
	const getUUID, getFATVolumeID, getXFSGeometry = 0x80111500, 0x80047213, 0x8100587e
	if fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0); err == nil {
		defer unix.Close(fd)
		var answer [256]byte
		ask := func(request uintptr) bool {
			_, _, e := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(&answer)))
			return e == 0
		}
		switch {
		case m.FSType == "vfat" && ask(getFATVolumeID):
			return fmt.Sprintf("%x", answer[:4])
		case m.FSType == "xfs" && ask(getXFSGeometry):
			return fmt.Sprintf("%x", answer[64:80])
		case m.FSType == "f2fs" && ask(getUUID):
			return fmt.Sprintf("%x", answer[1:17])
		}
	}
	if !strings.HasPrefix(m.FSType, "ext") && m.FSType != "btrfs" {
		device, _ := filepath.EvalSymlinks(m.Source)
		links, _ := filepath.Glob("/dev/disk/by-uuid/*")
		for _, link := range links {
			if target, err := filepath.EvalSymlinks(link); err == nil && target == device {
				return filepath.Base(link)
			}
		}
	}
	return fmt.Sprintf("%08x%08x", uint32(st.Fsid.Val[0]), uint32(st.Fsid.Val[1]))
}

// errCorrupt is how a filesystem says that it has found itself corrupt.
const errCorrupt = unix.EUCLEAN
