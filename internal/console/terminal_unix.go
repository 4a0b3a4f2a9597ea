//go:build unix

package console

import (
	"os"

	"golang.org/x/sys/unix"
)

// foreground reports whether the process may use the terminal. The kernel
// stops a background job that tries; one that does not control us is free.
func foreground(terminal int) bool {
	owner, err := unix.IoctlGetInt(terminal, unix.TIOCGPGRP)
	own, _ := unix.Getpgid(0)
	return err != nil || owner == own
}

func enableEscapes(*os.File) {}
