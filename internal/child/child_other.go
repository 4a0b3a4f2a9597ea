//go:build !linux

package child

import (
	"errors"
	"os"
	"os/exec"
)

func Bind(*exec.Cmd) {}

func SocketPair(string) (ours, theirs *os.File, err error) { return nil, nil, errors.ErrUnsupported }
