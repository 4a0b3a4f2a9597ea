package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/trace"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/witness"
)

// The files of a disk. The third can always be made again from the first two.
const (
	beforeName = "before.img" // the volume when the writer was last started
	logName    = "writes.log" // what the guest has written since
	afterName  = "disk.img"   // the volume as the cut left it, unrecovered
)

// cutMark ends the log of a cycle that ended in a cut. Any other log is replayed
// whole, since an interruption is not a cut.
const cutMark = "cut"

// A disk is the volume that ages from cut to cut. Guests read and write a copy
// in memory, so that an inspection leaves the evidence alone. Only what they do
// between record and stop lasts.
type disk struct {
	*blockdev.File
	dir   string
	fs    *filesystem.Type
	model crash.Model

	// unflushed counts the writes that the last cut found waiting for a flush.
	unflushed int

	log      *os.File
	recorder atomic.Pointer[blockdev.Recorder]
	off      atomic.Bool // the power is going
}

func (d *disk) path(name string) string { return filepath.Join(d.dir, name) }

func (d *disk) drive() blockdev.Drive {
	if r := d.recorder.Load(); r != nil {
		return r
	}
	return d.File
}

func (d *disk) WriteAt(p []byte, offset int64) (int, error) { return d.drive().WriteAt(p, offset) }
func (d *disk) Zero(e trace.Extent) error                   { return d.drive().Zero(e) }

// Flush makes the log durable, so that it never lags behind the witness. The
// flush itself is logged afterwards: a cut meanwhile finds it incomplete.
func (d *disk) Flush() error {
	r := d.recorder.Load()
	if r == nil {
		return nil
	}
	if err := cmp.Or(r.Complete(), d.log.Sync()); err != nil {
		return err
	}
	if d.off.Load() {
		return errors.New("the power went during a flush")
	}
	return r.Flush()
}

// rebuild makes the disk what the last cut left, or a new filesystem if there is none.
func (d *disk) rebuild(ctx context.Context, seed uint64) error {
	d.unflushed = 0
	before, err := open(d.path(beforeName))
	if errors.Is(err, fs.ErrNotExist) {
		return d.format(ctx)
	} else if err != nil {
		return err
	}
	defer before.Close()
	log, err := open(d.path(logName))
	if err != nil {
		return err
	}
	defer log.Close()
	if before.Size() != d.Size() {
		return damaged(before, fmt.Errorf("has %d bytes, not %d", before.Size(), d.Size()))
	}
	var entries []trace.Entry
	if log.Size() > 0 {
		if entries, err = trace.Read(ctx, log, log.Size(), d.Size()); err != nil {
			return cmp.Or(ctx.Err(), damaged(log, err))
		}
	}
	recording, err := crash.New(before, log, entries, d.model)
	if err != nil {
		return err
	}
	state := recording.Uncut()
	if n := len(recording.Marks); n > 0 && recording.Marks[n-1].Text == cutMark {
		d.unflushed = len(recording.Writes) - slices.Max(append(recording.Flushes, 0))
		state = recording.Cut(rand.New(rand.NewPCG(seed, 0)))
	}
	if err := d.Become(ctx, recording.Image(state)); err != nil {
		return err
	}
	return store(ctx, d.path(afterName), d.File)
}

func damaged(f *blockdev.File, how error) error {
	return fmt.Errorf("%s %w\nkeep the folder, and start a new campaign with another --out", verdict.Name(f.Name()), how)
}

// format gives the starting image its name last, so that it is never half made.
func (d *disk) format(ctx context.Context) error {
	if err := d.File.Zero(trace.Extent{To: d.Size()}); err != nil {
		return err
	}
	if err := d.fs.Format(ctx, d.File.File, ""); err != nil {
		return err
	}
	draft := d.path(beforeName + volume.Draft)
	for path, content := range map[string]*blockdev.File{draft: d.File, d.path(afterName): d.File, d.path(logName): {}} {
		if err := store(ctx, path, content); err != nil {
			return err
		}
	}
	if err := volume.SyncNamesAt(d.dir); err != nil {
		return err
	}
	return cmp.Or(os.Rename(draft, d.path(beforeName)), volume.SyncNamesAt(d.dir))
}

// record takes the disk back to what rebuild made, and starts a new log.
//
// The starting image changes in place while the old log still stands. Replayed
// over any part of that change, the log gives a state that its cut could leave.
func (d *disk) record(ctx context.Context) error {
	after, err := open(d.path(afterName))
	if err != nil {
		return err
	}
	defer after.Close()
	if err := d.Become(ctx, after); err != nil {
		return err
	}
	if err := store(ctx, d.path(beforeName), d.File); err != nil {
		return err
	}
	if d.log, err = os.Create(d.path(logName)); err != nil {
		return err
	}
	r := blockdev.NewRecorder(d.File, d.log)
	d.off.Store(false)
	d.recorder.Store(r)
	return cmp.Or(r.Complete(), d.log.Sync())
}

// mark logs a witness line, so that a sweep of the log can judge durability.
func (d *disk) mark(l witness.Line) { d.recorder.Load().Mark(strings.TrimSpace(l.String())) }

// stop ends the log, if there is one. No guest may be writing.
func (d *disk) stop() error {
	r := d.recorder.Swap(nil)
	if r == nil {
		return nil
	}
	if d.off.Load() {
		r.Mark(cutMark)
	}
	return cmp.Or(r.Stop(), d.log.Sync(), d.log.Close())
}

// save copies the disk's files into a folder, durably.
func (d *disk) save(ctx context.Context, dir string) error {
	for _, name := range []string{beforeName, logName, afterName} {
		from, err := open(d.path(name))
		if err != nil {
			return err
		}
		if err := cmp.Or(store(ctx, filepath.Join(dir, name), from), from.Close()); err != nil {
			return err
		}
	}
	return volume.SyncNamesAt(dir)
}

// discard makes the next rebuild format the disk.
func (d *disk) discard() error {
	if err := os.Remove(d.path(beforeName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return volume.SyncNamesAt(d.dir)
}

func open(path string) (*blockdev.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return blockdev.Open(f)
}

// store makes content the durable content of a sparse file.
func store(ctx context.Context, path string, content *blockdev.File) error {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	file, err := blockdev.Sized(f, content.Size())
	if err != nil {
		return err
	}
	return cmp.Or(file.Become(ctx, content), file.Sync(), file.Close())
}
