package blockdev

import (
	"io"
	"sync"

	"github.com/churn-project/churn/internal/trace"
)

// An Overlay is a [Drive] that reads as another disk does, and keeps what is
// written to it in a temporary file. It has no way to write to that disk.
type Overlay struct {
	mu      sync.RWMutex
	lower   Source
	upper   *File
	written trace.Extents
}

// NewOverlay returns an overlay on lower.
func NewOverlay(lower Source) (*Overlay, error) {
	upper, err := Temp(lower.Size())
	if err != nil {
		return nil, err
	}
	return &Overlay{lower: lower, upper: upper}, nil
}

// Reset forgets all writes, and lays the overlay on another disk of the same size.
func (o *Overlay) Reset(lower Source) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lower, o.written = lower, o.written[:0]
}

func (o *Overlay) Size() int64  { return o.upper.Size() }
func (o *Overlay) Flush() error { return nil }
func (o *Overlay) Close() error { return o.upper.Close() }

func (o *Overlay) ReadAt(p []byte, offset int64) (int, error) {
	o.mu.RLock()
	defer o.mu.RUnlock()
	all := extent(p, offset).Within(trace.Extent{To: o.Size()})
	read := func(from io.ReaderAt, e trace.Extent) error {
		if e = e.Within(all); e.Len() == 0 {
			return nil
		}
		return fill(from, p[e.From-offset:e.To-offset], e.From)
	}
	for _, e := range (trace.Extents{all}).Without(o.written) {
		if err := read(o.lower, e); err != nil {
			return 0, err
		}
	}
	for _, e := range o.written.Touching(all) {
		if err := read(o.upper, e); err != nil {
			return 0, err
		}
	}
	if all.Len() < int64(len(p)) {
		return int(all.Len()), io.EOF
	}
	return len(p), nil
}

func (o *Overlay) WriteAt(p []byte, offset int64) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	n, err := o.upper.WriteAt(p, offset)
	o.written = o.written.Insert(extent(p[:n], offset))
	return n, err
}

func (o *Overlay) Zero(e trace.Extent) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.written = o.written.Insert(e)
	return o.upper.Zero(e)
}
