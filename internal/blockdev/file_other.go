//go:build !linux

package blockdev

import (
	"errors"
	"os"

	"github.com/churn-project/churn/internal/trace"
)

var errLinux = errors.New("this needs Linux")

func Memory(int64) (*File, error)            { return nil, errLinux }
func (f *File) Map()                         {}
func unnamed() (*os.File, error)             { return nil, errLinux }
func (f *File) Zero(e trace.Extent) error    { return f.writeZeros(e) }
func (f *File) Data() (trace.Extents, error) { return trace.Extents{{To: f.size}}, nil }
