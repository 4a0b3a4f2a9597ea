package blockdev

import (
	"cmp"
	"io"
	"sync"
	"sync/atomic"

	"github.com/churn-project/churn/internal/trace"
)

// A Recorder is a [Drive] that logs each write, discard and flush on its way to
// another.
type Recorder struct {
	Drive
	// Before, if set, is called ahead of each of those, and may call Mark.
	Before func()
	Writes atomic.Int64 // so far

	mu  sync.Mutex
	log *trace.Writer // nil once stopped
}

// NewRecorder begins a log of what is done to drive.
func NewRecorder(drive Drive, log io.WriterAt) *Recorder {
	return &Recorder{Drive: drive, log: trace.NewWriter(log)}
}

func (r *Recorder) WriteAt(p []byte, offset int64) (n int, err error) {
	r.Writes.Add(1)
	err = r.record(trace.Entry{Extent: extent(p, offset)}, p, func() error {
		n, err = r.Drive.WriteAt(p, offset)
		return err
	})
	return n, err
}

func (r *Recorder) Zero(e trace.Extent) error {
	return r.record(trace.Entry{Flags: trace.Discard, Extent: e}, nil, func() error { return r.Drive.Zero(e) })
}

func (r *Recorder) Flush() error {
	return r.record(trace.Entry{Flags: trace.Flush}, nil, r.Drive.Flush)
}

func (r *Recorder) record(e trace.Entry, data []byte, do func() error) error {
	if r.Before != nil {
		r.Before()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(do(), r.add(e, data))
}

func (r *Recorder) add(e trace.Entry, data []byte) error {
	if r.log == nil {
		return nil
	}
	return r.log.Add(e, data)
}

// Mark logs a note of at most [trace.MaxMark] bytes. If it cannot, Stop says so.
func (r *Recorder) Mark(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.add(trace.Entry{Flags: trace.Mark, Text: text}, nil)
}

// Complete makes the log readable as far as it goes, and goes on recording.
func (r *Recorder) Complete() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Close()
}

// Stop completes the log, and returns the first error that it met. Later
// requests still reach the drive.
func (r *Recorder) Stop() (err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.log != nil {
		err, r.log = r.log.Close(), nil
	}
	return err
}
