//go:build !linux

package vm

import "errors"

// Init is never reached, because [IsInit] is true only in a guest.
func Init() error { return errors.ErrUnsupported }
