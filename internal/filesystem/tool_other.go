//go:build !linux

package filesystem

import (
	"errors"
	"os"
)

const imagePath = "/dev/fd/3"

func outputFile() (*os.File, error) { return nil, errors.New("a filesystem's tools need Linux") }
