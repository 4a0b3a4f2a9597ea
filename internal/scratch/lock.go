package scratch

import (
	"context"
	"errors"
	"io"
	"time"
)

// ErrBusy is returned by [Lock] while someone else is at work.
var ErrBusy = errors.New("another churn is at work in this folder\nwait for it, or end a background run with: churn stop")

// Lock reserves the scratch in dir, which need not exist yet, until Close or
// the end of the process. Readers may share it. It writes nothing to dir.
func Lock(dir string, shared bool) (io.Closer, error) {
	lock, err := newLock(dir)
	if err != nil {
		return nil, err
	}
	try := lock.TryLockContext
	if shared {
		try = lock.TryRLockContext
	}
	// A process that was just killed, or is only looking, lets go in a moment.
	ctx, cancel := context.WithTimeout(context.Background(), 250*time.Millisecond)
	defer cancel()
	if _, err = try(ctx, 10*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		return nil, ErrBusy
	}
	return lock, err
}
