package filesystem

import (
	"os"
	"regexp"

	"golang.org/x/sys/unix"
)

// KernelLog returns what dmesg would print. Most systems keep it to root.
func KernelLog() (string, error) {
	size, err := unix.Klogctl(unix.SYSLOG_ACTION_SIZE_BUFFER, nil)
	if err != nil {
		return "", os.NewSyscallError("syslog", err)
	}
	buf := make([]byte, 2*size) // each line gains a time and a level
	n, err := unix.Klogctl(unix.SYSLOG_ACTION_READ_ALL, buf)
	if err != nil {
		return "", os.NewSyscallError("syslog", err)
	}
	return regexp.MustCompile(`(?m)^<\d+>`).ReplaceAllString(string(buf[:n]), ""), nil
}
