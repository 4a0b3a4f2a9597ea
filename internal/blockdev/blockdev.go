// Package blockdev makes disks out of files, and block devices out of disks.
//
// A [Drive] is a [File], an [Overlay] or a [Recorder]. On Linux, [Attach] gives
// a File to the kernel as a loop device; any other Drive first becomes a file
// through [Serve] and [OpenServed].
package blockdev

import (
	"errors"
	"io"

	"github.com/churn-project/churn/internal/trace"
)

// A Drive is a disk that can be written. Its methods may be called concurrently.
type Drive interface {
	Source
	io.WriterAt
	// Zero makes a range read as zeros.
	Zero(trace.Extent) error
	// Flush is the request to make earlier writes durable. These drives only
	// stand in for one, so none of them passes it on to a real disk.
	Flush() error
}

// ErrMedium is how a drive says that the disk under test has failed, and not churn.
var ErrMedium = errors.New("the medium cannot be read")

// A Source is a disk that can be read.
type Source interface {
	io.ReaderAt
	Size() int64
}

func extent(p []byte, offset int64) trace.Extent {
	return trace.Extent{From: offset, To: offset + int64(len(p))}
}
