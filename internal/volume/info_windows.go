package volume

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/windows"
)

func describe(path string) (Info, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return Info{}, err
	}
	var root, filesystem [windows.MAX_PATH + 1]uint16
	var serial, flags uint32
	var free uint64
	if err := windows.GetVolumePathName(name, &root[0], uint32(len(root))); err != nil {
		return Info{}, os.NewSyscallError("GetVolumePathName", err)
	}
	if err := windows.GetVolumeInformation(&root[0], nil, 0, &serial, nil, &flags, &filesystem[0], uint32(len(filesystem))); err != nil {
		return Info{}, os.NewSyscallError("GetVolumeInformation", err)
	}
	if err := windows.GetDiskFreeSpaceEx(&root[0], &free, nil, nil); err != nil {
		return Info{}, os.NewSyscallError("GetDiskFreeSpaceEx", err)
	}
	mount := windows.UTF16ToString(root[:])
	system, _ := windows.GetSystemWindowsDirectory()
	info := Info{
		Filesystem: windows.UTF16ToString(filesystem[:]), Device: mount, Mount: mount, Options: "rw",
		ID: fmt.Sprintf("%08x", serial), Block: Align, Free: int64(free),
		Memory:   windows.GetDriveType(&root[0]) == windows.DRIVE_RAMDISK,
		System:   strings.HasPrefix(strings.ToLower(system), strings.ToLower(mount)),
		ReadOnly: flags&windows.FILE_READ_ONLY_VOLUME != 0,
		inside:   strings.TrimPrefix(strings.ToLower(path), strings.ToLower(mount)),
	}
	if info.ReadOnly {
		info.Options = "ro"
	}
	return info, nil
}
