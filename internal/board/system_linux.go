package board

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/churn-project/churn/internal/volume"
	"golang.org/x/sys/unix"
)

func text(path string) string {
	b, _ := os.ReadFile(path)
	return strings.Trim(string(b), " \n\x00")
}

// system returns the boot id, and names the kernel and the hardware.
func system() (boot, kernel, model string, err error) {
	if boot = text("/proc/sys/kernel/random/boot_id"); boot == "" {
		return "", "", "", errors.New("there is no boot id, so a cut could not be told from none\nmount /proc")
	}
	var u unix.Utsname
	err = unix.Uname(&u)
	kernel = fmt.Sprintf("Linux %s %s", unix.ByteSliceToString(u.Release[:]), unix.ByteSliceToString(u.Machine[:]))
	if model = text("/sys/firmware/devicetree/base/model"); model == "" {
		model = strings.TrimSpace(text("/sys/class/dmi/id/sys_vendor") + " " + text("/sys/class/dmi/id/product_name"))
	}
	return boot, kernel, model, err
}

// kernelLog returns the end of the kernel's log, each line behind its level,
// or "" if this user may not read it.
func kernelLog() string {
	size, _ := unix.Klogctl(unix.SYSLOG_ACTION_SIZE_BUFFER, nil)
	log := make([]byte, min(2*max(size, 0), 1<<20)) // with room for the lines' prefixes
	n, _ := unix.Klogctl(unix.SYSLOG_ACTION_READ_ALL, log)
	return string(log[:max(n, 0)])
}

// deviceName returns what the kernel calls the device under dir. The mount
// table may only say /dev/root, or name a link.
func deviceName(dir string, v volume.Info) string {
	var st unix.Stat_t
	unix.Stat(dir, &st)
	for _, path := range []string{fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(uint64(st.Dev)), unix.Minor(uint64(st.Dev))), v.Device} {
		if target, err := filepath.EvalSymlinks(path); err == nil {
			return filepath.Base(target)
		}
	}
	return filepath.Base(v.Device)
}

// bytesWritten returns how much a device has been sent since the boot, or 0.
// See Documentation/block/stat.rst.
func bytesWritten(device string) int64 {
	fields := strings.Fields(text("/sys/class/block/" + device + "/stat"))
	if len(fields) < 7 {
		return 0
	}
	sectors, _ := strconv.ParseInt(fields[6], 10, 64)
	return sectors * 512
}

// syncVolumes makes everything durable on the volumes that hold paths.
func syncVolumes(paths ...string) {
	for _, path := range paths {
		if f, err := os.Open(path); err == nil {
			unix.Syncfs(int(f.Fd()))
			f.Close()
		}
	}
}
