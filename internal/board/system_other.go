//go:build !linux

package board

import (
	"errors"

	"github.com/churn-project/churn/internal/volume"
)

func system() (boot, kernel, model string, err error) {
	return "", "", "", errors.New("a board must run Linux, whose boot id tells a cut from none")
}

func kernelLog() string                     { return "" }
func deviceName(string, volume.Info) string { return "" }
func bytesWritten(string) int64             { return 0 }

func syncVolumes(...string) {}
