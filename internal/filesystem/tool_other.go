//go:build !linux

package filesystem

import (
	"errors"
	"os"
	"os/exec"
)

const imagePath = "/dev/fd/3"

func bind(*exec.Cmd) {}

func outputFile() (*os.File, error) { return nil, errors.New("a filesystem's tools need Linux") }
