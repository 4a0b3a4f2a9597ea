package inspect

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/churn-project/churn/internal/volume"
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// idle returns a *mount if the image or device is in use.
func idle(path string, info fs.FileInfo) error {
	mounts, err := mountinfo.GetMounts(nil)
	if err != nil {
		return err
	}
	for _, name := range append(loopsOver(info), path) {
		holder, err := os.Stat(name)
		if err != nil {
			continue
		}
		if i := slices.IndexFunc(mounts, func(m *mountinfo.Info) bool { return comesFrom(m, holder) }); i >= 0 {
			return newMount(path, path, mounts[i])
		}
		// Only this shows a mount in another namespace.
		if holder.Mode().Type() == fs.ModeDevice {
			if f, err := os.OpenFile(name, os.O_RDONLY|os.O_EXCL, 0); err == nil {
				f.Close()
			} else if errors.Is(err, unix.EBUSY) {
				return &mount{path: path}
			}
		}
	}
	return nil
}

// loopsOver returns the loop devices that are attached to a file.
func loopsOver(info fs.FileInfo) (devices []string) {
	loops, _ := filepath.Glob("/sys/block/loop*")
	for _, loop := range loops {
		if backing, err := os.Stat(loopAttribute(filepath.Base(loop), "backing_file")); err == nil && os.SameFile(backing, info) {
			devices = append(devices, "/dev/"+filepath.Base(loop))
		}
	}
	return devices
}

// loopAttribute returns "" for any device but a loop device that is attached.
func loopAttribute(device, name string) string {
	text, _ := os.ReadFile("/sys/block/" + device + "/loop/" + name)
	return strings.TrimSuffix(string(text), "\n")
}

// comesFrom also goes by the source's name, since btrfs and FUSE have device
// numbers of their own.
func comesFrom(m *mountinfo.Info, info fs.FileInfo) bool {
	if info.Mode().Type() == fs.ModeDevice && uint64(info.Sys().(*syscall.Stat_t).Rdev) == unix.Mkdev(uint32(m.Major), uint32(m.Minor)) {
		return true
	}
	source, err := os.Stat(m.Source)
	return filepath.IsAbs(m.Source) && err == nil && os.SameFile(source, info)
}

func newMount(path, source string, m *mountinfo.Info) *mount {
	device, err := filepath.EvalSymlinks(fmt.Sprintf("/sys/dev/block/%d:%d", m.Major, m.Minor))
	if err != nil {
		device, _ = filepath.EvalSymlinks(m.Source)
	}
	device = filepath.Base(device)
	// Unmounting takes such a device away.
	if strings.HasPrefix(source, "/dev/loop") && loopAttribute(device, "autoclear") == "1" && loopAttribute(device, "offset") == "0" {
		source = loopAttribute(device, "backing_file")
	}
	return &mount{path: path, source: source, folder: m.Mountpoint, device: device, filesystem: m.FSType}
}

// mountUnder returns the *mount that holds a folder.
func mountUnder(dir string) error {
	v, err := volume.Describe(dir)
	if err != nil {
		return err
	}
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != v.Mount, false })
	if err != nil || len(mounts) == 0 {
		return errors.Join(errFolder, err)
	}
	return newMount(dir, v.Device, mounts[len(mounts)-1])
}

// uncache makes the next reads come from the medium.
func uncache(f *os.File) { unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) }
