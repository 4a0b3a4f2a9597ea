//go:build !linux

package inspect

import (
	"errors"
	"io/fs"
	"os"
)

func idle(string, fs.FileInfo) error {
	return errors.New("churn looks into images and devices only on Linux\nto read the files of a mounted volume, use: churn scrub FOLDER")
}

func mountUnder(string) error { return errFolder }

func uncache(*os.File) {}
