//go:build !linux

package qemu

import (
	"errors"
	"os"
	"os/exec"
)

func bind(*exec.Cmd) {}

func socketPair() (ours, theirs *os.File, err error) { return nil, nil, errors.ErrUnsupported }
