package writer

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/volume"
	"golang.org/x/sync/errgroup"
)

// A lane executes one schedule, an operation at a time.
type lane struct {
	*schedule.Lane
	scratch volume.Folder
	acked   atomic.Uint64
	// redo is set while the next operation may have been begun before.
	redo bool
	// direct is set if large files are to go around the page cache.
	direct     bool
	buf, spare []byte
	// refusal is why the operation in flight was last refused.
	refusal atomic.Pointer[error]
	retries int // of that operation

	writes, renames, deletes, bytes, refused atomic.Uint64
}

// chunk is the most that one system call writes.
const chunk = 1 << 20

func newLane(l *schedule.Lane, scratch volume.Folder, start uint64) *lane {
	w := &lane{Lane: l, scratch: scratch, buf: volume.Buffer(int(min(l.Largest, chunk)))}
	w.acked.Store(start)
	return w
}

// step makes the next operation durable and acknowledges it. After an error
// the same operation is still in flight.
func (l *lane) step(ctx context.Context) error {
	op := l.Op(l.acked.Load())
	if err := l.execute(ctx, &op); err != nil {
		l.redo = true
		return err
	}
	l.redo = false
	switch op.Kind {
	case schedule.Rename, schedule.Replace:
		l.renames.Add(1)
	case schedule.Delete, schedule.Rmdir:
		l.deletes.Add(1)
	}
	if op.Writes() {
		l.writes.Add(1)
	}
	l.acked.Add(1)
	return nil
}

func (l *lane) execute(ctx context.Context, op *schedule.Op) (err error) {
	path, to := l.Paths[op.Path], l.Paths[op.To]
	var done error // what the call returns if an earlier attempt got through
	switch op.Kind {
	case schedule.Rename:
		err, done = l.scratch.Rename(path, to), fs.ErrNotExist
	case schedule.Link:
		err, done = l.scratch.Link(path, to), fs.ErrExist
	case schedule.Mkdir:
		err, done = l.scratch.Mkdir(path), fs.ErrExist
	case schedule.Delete, schedule.Rmdir:
		err, done = l.scratch.Remove(path), fs.ErrNotExist
	case schedule.Replace:
		if l.redo { // what is left of the temporary file could be anything
			l.scratch.Remove(path)
		}
		if _, err = l.change(ctx, op); err == nil {
			err = l.scratch.Rename(path, to)
		}
	default:
		var created bool
		if created, err = l.change(ctx, op); err == nil && !created && !l.redo {
			return nil
		}
	}
	if err != nil && !(l.redo && done != nil && errors.Is(err, done)) {
		return err
	}
	// The old folder goes first. In the other order btrfs can keep both names, on
	// any drive: see examples/btrfs-rename.sh.
	if err = volume.SyncNames(l.scratch, parent(path)); err == nil && op.To != 0 && parent(to) != parent(path) {
		err = volume.SyncNames(l.scratch, parent(to))
	}
	return err
}

func parent(path string) string {
	if i := strings.LastIndexByte(path, '/'); i >= 0 {
		return path[:i]
	}
	return "."
}

var modes = [...]volume.Mode{schedule.Buffered: volume.Write, schedule.Direct: volume.Direct, schedule.Mapped: volume.Mapped}

// change does op to the content of its file, and syncs that.
func (l *lane) change(ctx context.Context, op *schedule.Op) (created bool, err error) {
	path, anew := l.Paths[op.Path], op.Kind == schedule.Rewrite || op.Kind == schedule.Replace
	f, err := l.scratch.Open(path, modes[op.Route])
	if created = anew && errors.Is(err, fs.ErrNotExist); created {
		f, err = l.scratch.Open(path, volume.Create)
	}
	if err != nil {
		return created, err
	}
	defer f.Close()
	switch {
	case op.Kind == schedule.Truncate:
		err = f.Truncate(op.Size)
	case anew && !created:
		err = f.Truncate(0)
	}
	if err == nil && op.Allocate {
		err = f.Allocate(op.Size / 2)
	}
	if err == nil && op.Writes() {
		err = l.write(ctx, f, op)
	}
	switch {
	case err != nil:
		return created, err
	case op.Kind == schedule.Append, op.Kind == schedule.Overwrite:
		return created, volume.Synced(path, f.SyncData())
	}
	return created, volume.Synced(path, f.Sync())
}

func (l *lane) write(ctx context.Context, f volume.File, op *schedule.Op) error {
	if l.ID == schedule.Cold && op.Size > chunk {
		return l.pour(ctx, f, *op)
	}
	for from, to := range op.Ranges() {
		for ; from < to; from += chunk {
			data := l.buf[:min(to-from, chunk)]
			op.Data.Fill(data, from)
			n, err := f.WriteAt(data, from)
			if l.bytes.Add(uint64(n)); err != nil {
				return err
			}
		}
	}
	return nil
}

// pour writes a large file in order without letting the drive wait: two
// goroutines take turns, each making its next chunk while the other writes.
func (l *lane) pour(ctx context.Context, f volume.File, op schedule.Op) (err error) {
	if l.direct {
		if f, err = l.scratch.Open(l.Paths[op.Path], volume.Direct); err != nil {
			return err
		}
		defer f.Close()
	}
	if l.spare == nil {
		l.spare = volume.Buffer(chunk)
	}
	group, ctx := errgroup.WithContext(ctx)
	turns := [2]chan struct{}{make(chan struct{}, 1), make(chan struct{}, 1)}
	turns[0] <- struct{}{}
	for i, buf := range [2][]byte{l.buf, l.spare} {
		group.Go(func() error {
			for at := int64(i) * chunk; at < op.Size; at += 2 * chunk {
				data := buf[:min(op.Size-at, chunk)]
				op.Data.Fill(data, at)
				select {
				case <-turns[i]:
				case <-ctx.Done():
					return ctx.Err()
				}
				n, err := f.WriteAt(data, at)
				if l.bytes.Add(uint64(n)); err != nil {
					return err
				}
				turns[1-i] <- struct{}{}
			}
			return nil
		})
	}
	return group.Wait()
}

// settle makes durable whatever the lane's files show. The last operation of
// an interrupted run may look complete and not be. Doing it again instead
// would be wrong if it was acknowledged: a cut could then undo it.
func (l *lane) settle() error {
	n := l.acked.Load()
	var files, folders []string
	for i := n - min(n, l.Quiet); i <= n && i < l.Length; i++ {
		op := l.Op(i)
		for _, path := range []int{op.Path, op.To} {
			if folders = append(folders, parent(l.Paths[path])); !l.IsFolder(path) {
				files = append(files, l.Paths[path])
			}
		}
	}
	slices.Sort(files)
	for _, path := range slices.Compact(files) {
		f, err := l.scratch.Open(path, volume.Flush)
		if err == nil {
			err = errors.Join(volume.Synced(path, f.Sync()), f.Close())
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	slices.Sort(folders)
	for _, path := range slices.Compact(folders) {
		if err := volume.SyncNames(l.scratch, path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}
