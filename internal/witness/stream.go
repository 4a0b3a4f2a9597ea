package witness

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/volume"
)

// interval leaves half of the promised 10 ms to the channel.
const interval = 5 * time.Millisecond

// Stream writes start to w, and then a line whenever counts has changed, until
// ctx ends and the last counts are out. It only ever samples, so a slow w gets
// fewer lines and holds nobody up.
func Stream(ctx context.Context, w io.Writer, start Line, counts func() schedule.Progress) error {
	tick := time.NewTicker(interval)
	defer tick.Stop()
	line, buf := start, make([]byte, 0, longest)
	for {
		if _, err := w.Write(line.Append(buf)); err != nil {
			return err
		}
		for sent := line.Counts; line.Counts == sent; {
			var last bool
			select {
			case <-tick.C:
			case <-ctx.Done():
				last = true
			}
			if line.Verb, line.Counts = Ack, counts(); last && line.Counts == sent {
				return nil
			}
		}
	}
}

// A File is a witness log that is synced after every write.
type File struct {
	*os.File
	plain bool // a serial port or a pipe has nothing to sync
}

// OpenFile opens a log for appending, and creates it durably if need be.
func OpenFile(path string) (*File, error) {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0o666)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err == nil && info.Mode().IsRegular() {
		err = volume.SyncNamesAt(filepath.Dir(path))
		if err == nil && info.Size() > 0 {
			_, err = f.WriteString("\n") // a cut may have left half a line
		}
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &File{f, info.Mode().IsRegular()}, nil
}

func (f *File) Write(b []byte) (int, error) {
	n, err := f.File.Write(b)
	if err == nil && f.plain {
		err = f.Sync()
	}
	return n, err
}
