package blockdev

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"os"
	"sync"

	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/trace"
)

// A File is a sparse file of a fixed size, or a device. It is a [Drive] and a
// [crash.Disk].
type File struct {
	*os.File
	size int64
	view []byte // the whole file, once [File.Map] has succeeded
}

// Open takes a file or device at the size that it has.
func Open(f *os.File) (*File, error) {
	size, err := f.Seek(0, io.SeekEnd)
	return &File{File: f, size: size}, err
}

// Sized takes a file and gives it a size. If that fails, it closes the file.
func Sized(f *os.File, size int64) (*File, error) {
	if err := f.Truncate(size); err != nil {
		f.Close()
		return nil, err
	}
	return &File{File: f, size: size}, nil
}

// Temp returns a file of zeros in the temporary folder. It has no name, so it
// ends with the process.
func Temp(size int64) (*File, error) {
	f, err := unnamed()
	if err != nil {
		return nil, err
	}
	return Sized(f, size)
}

func (f *File) Size() int64  { return f.size }
func (f *File) Flush() error { return nil }

const (
	page  = 4096
	chunk = 32 * page
)

var buffers = sync.Pool{New: func() any { return new([2][chunk]byte) }}

// Become makes f equal to a disk of the same size. It writes only the pages that
// differ, so zeros stay holes and a similar disk costs little.
func (f *File) Become(ctx context.Context, disk crash.Disk) error {
	return f.BecomeThrough(ctx, disk, f)
}

// BecomeThrough is Become by way of a drive that leads to f.
func (f *File) BecomeThrough(ctx context.Context, disk crash.Disk, drive Drive) error {
	wanted, err := disk.Data()
	if err != nil {
		return err
	}
	present := trace.Extents{{To: f.size}}
	if f.view == nil { // in memory, punching a hole again is quicker than finding it
		if present, err = f.Data(); err != nil {
			return err
		}
	}
	for _, e := range present.Without(wanted) {
		if err := drive.Zero(e); err != nil {
			return err
		}
	}
	buffer := buffers.Get().(*[2][chunk]byte)
	defer buffers.Put(buffer)
	for _, e := range wanted {
		for at := e.From; at < e.To; at += chunk {
			want, have := buffer[0][:min(chunk, e.To-at)], buffer[1][:min(chunk, e.To-at)]
			if f.view != nil {
				have = f.view[at:][:len(want)]
			} else {
				err = fill(f, have, at)
			}
			if err := cmp.Or(err, ctx.Err(), fill(disk, want, at)); err != nil {
				return err
			}
			if err := patch(drive, want, have, at); err != nil {
				return err
			}
		}
	}
	return nil
}

// patch writes each run of pages in which want differs from have.
func patch(drive Drive, want, have []byte, offset int64) error {
	differs := func(at int) bool {
		end := min(at+page, len(want))
		return at < end && !bytes.Equal(want[at:end], have[at:end])
	}
	for from := 0; from < len(want); from += page {
		to := from
		for differs(to) {
			to += page
		}
		if to > from {
			if _, err := drive.WriteAt(want[from:min(to, len(want))], offset+int64(from)); err != nil {
				return err
			}
			from = to
		}
	}
	return nil
}

// fill is ReadAt for a caller to whom the end of the file is no news.
func fill(r io.ReaderAt, p []byte, offset int64) error {
	if n, err := r.ReadAt(p, offset); n < len(p) {
		return err
	}
	return nil
}

// writeZeros is Zero where there are no holes to be had.
func (f *File) writeZeros(e trace.Extent) error {
	zeros := make([]byte, min(chunk, e.Len()))
	for at := e.From; at < e.To; at += chunk {
		if _, err := f.WriteAt(zeros[:min(chunk, e.To-at)], at); err != nil {
			return err
		}
	}
	return nil
}
