package scrub

import (
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
)

// The sizes of one read.
const (
	smallRead = 128 << 10
	largeRead = 4 << 20
)

func (s *scrubber) readBatches() {
	var small []byte
	for b := range s.batches {
		if small == nil {
			small = volume.Buffer(smallRead)
		}
		for _, e := range b.files {
			if s.ctx.Err() == nil && s.read(b.folder, e, small) {
				s.progress.Files.Add(1)
			}
		}
		s.release(b.folder)
	}
}

// read reads a file up to its first bad block, and reports whether it counts.
func (s *scrubber) read(d *folder, e entry, buf []byte) bool {
	f, err := d.open(e.name)
	if err != nil {
		return s.failed(d, e, err, badOpen)
	}
	defer f.close()
	if f.size > smallRead {
		if buf = <-s.buffers; buf == nil {
			buf = largeBuffer()
		}
		defer func() { s.buffers <- buf }()
	}
	for at := f.skipHole(0); at < f.size && s.ctx.Err() == nil; at = f.skipHole(at) {
		part := buf[:min(int64(len(buf)), (f.size-at+volume.Align-1)&^(volume.Align-1))]
		n, err := f.readAt(part, at)
		if err != nil {
			return s.failed(d, e, err, badRead(f.narrow(part, at), f.size))
		}
		s.progress.Bytes.Add(int64(n))
		if at += int64(n); n == 0 || n%512 != 0 { // the end, even if it has moved
			break
		}
	}
	return true
}

// narrow finds the first bad block of a read that failed. If each block reads
// well now, the whole read stays the suspect.
func (f file) narrow(buf []byte, from int64) verdict.Range {
	end := min(from+int64(len(buf)), f.size)
	for at := from; at < end; at += volume.Align {
		if _, err := f.readAt(buf[:volume.Align], at); err != nil {
			return verdict.Range{Offset: at, Length: min(volume.Align, end-at)}
		}
	}
	return verdict.Range{Offset: from, Length: end - from}
}
