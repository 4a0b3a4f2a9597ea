//go:build !linux

package filesystem

import "errors"

// KernelLog returns what dmesg would print, on Linux.
func KernelLog() (string, error) { return "", errors.ErrUnsupported }
