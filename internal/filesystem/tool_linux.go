package filesystem

import (
	"os"

	"golang.org/x/sys/unix"
)

// imagePath is how a tool reaches the image, which need not have a name.
const imagePath = "/proc/self/fd/3"

// outputFile returns a file in memory that takes a little more than maxText. A
// pipe would wake churn for each word that a checker prints.
func outputFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("output", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	unix.Ftruncate(fd, maxText+1<<20)
	unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_GROW)
	return os.NewFile(uintptr(fd), "a tool's output"), nil
}
