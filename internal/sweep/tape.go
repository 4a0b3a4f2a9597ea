package sweep

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/trace"
)

// A tape is a starting disk, and the log of what was done to it.
type tape struct {
	base, log *blockdev.File
	entries   []trace.Entry
	takes     takes    // once it has been played
	gaps      []string // what the making of it left out
}

func (t *tape) close() {
	if t != nil {
		t.base.Close()
		t.log.Close()
	}
}

func (t *tape) read(ctx context.Context) (err error) {
	if t.log, err = blockdev.Open(t.log.File); err == nil {
		t.entries, err = trace.Read(ctx, t.log, t.log.Size(), t.base.Size())
	}
	return err
}

// A take is one run on a tape, under a drive model. Its writes and marks are
// numbered from the start of the tape.
type take struct {
	*crash.Recording
	story *story
}

// takes are those of one tape: the run, and for a program the stepped run too.
type takes []take

// play indexes the takes under a drive model.
func (t *tape) play(m crash.Model) error {
	ends := []int{len(t.entries)}
	if i := slices.IndexFunc(t.entries, func(e trace.Entry) bool { return e.Text == markAgain }); i >= 0 {
		ends = []int{i, len(t.entries)}
	}
	base, err := blockdev.Resident(t.base)
	if err != nil {
		return err
	}
	log, err := blockdev.Resident(t.log)
	if err != nil {
		return err
	}
	for _, end := range ends {
		r, err := crash.New(base, log, t.entries[:end], m)
		if err != nil {
			return err
		}
		// Cuts begin once a program does, or the filesystem is made: xfstests log that too.
		for _, m := range r.Marks {
			if m.Text == markRun || m.Text == "mkfs" && r.From == 0 {
				r.From = m.Writes
			}
		}
		if story := newStory(r.Marks); t.takes == nil || story.exit >= 0 {
			t.takes = append(t.takes, take{r, story})
		}
	}
	return nil
}

// parse returns the state with an id, and the place of its take.
func (all takes) parse(id string) (s crash.State, place int, err error) {
	for place = len(all) - 1; place >= 0; place-- {
		if s, err = all[place].Parse(id); err == nil {
			break
		}
	}
	return s, place, err
}

func (all takes) timeline(outcomes []Outcome) Timeline {
	last := all[len(all)-1]
	return Timeline{last.Writes, last.Flushes, last.story.acks, outcomes}
}

// openTape opens a base and a log, neither of which is ever written.
func openTape(ctx context.Context, base, log string) (t *tape, err error) {
	t = new(tape)
	if t.base, err = openDisk(base); err != nil {
		return nil, err
	}
	if t.log, err = openDisk(log); err != nil {
		t.base.Close()
		return nil, err
	}
	if size := t.base.Size(); size == 0 || size%trace.Sector != 0 {
		err = fmt.Errorf("the base %s has %d bytes, so it is not a raw image of a disk", base, size)
	} else if err = t.read(ctx); err != nil && ctx.Err() == nil {
		err = fmt.Errorf("the log %s %w", log, err)
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func openDisk(path string) (*blockdev.File, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO would wait
	if err != nil {
		return nil, err
	}
	if info, err := f.Stat(); err != nil || info.Mode().Type()&^os.ModeDevice != 0 {
		f.Close()
		return nil, fmt.Errorf("%s is neither a file nor a block device", path)
	}
	return blockdev.Open(f)
}

// openForeign opens the recording that the options name, if any, and finds out
// its filesystem unless they name that too.
func openForeign(ctx context.Context, o *Options) (*tape, error) {
	if o.Log == "" {
		return nil, nil
	}
	t, err := openTape(ctx, o.Base, o.Log)
	if err != nil {
		return nil, err
	}
	if err := t.identify(o); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *tape) identify(o *Options) error {
	if err := t.play(o.Model); err != nil {
		return err
	}
	r := t.takes[0]
	switch {
	case len(r.Writes) == r.From:
		return fmt.Errorf("the log %s holds no write, so there is nothing to cut", o.Log)
	case len(o.Filesystems) > 1:
		return errors.New("a recording holds one filesystem\nname that one, or none")
	case len(o.Filesystems) == 1 && (o.Mount != "" || !slices.Contains(filesystem.Names(), o.Filesystems[0])):
		return nil
	}
	// Probe also refuses a volume whose recovery would reach other devices.
	fs, err := filesystem.Probe(r.Image(crash.State{End: r.From}))
	if err == nil {
		fs, err = filesystem.Probe(r.Image(r.Uncut()))
	}
	switch {
	case errors.Is(err, filesystem.ErrUnknown):
		return fmt.Errorf("in %s, before or after the log, %w\n--base is the disk as it was when the log began; if the log includes the mkfs, it needs a mark \"mkfs\" after that", o.Base, err)
	case err != nil:
		return fmt.Errorf("cannot use the base %s: %w", o.Base, err)
	case len(o.Filesystems) == 0:
		o.Filesystems = []string{fs.Name}
	case o.Filesystems[0][:3] != fs.Name[:3]: // the ext family overlaps
		return fmt.Errorf("the recording is of %s, not %s", fs.Name, o.Filesystems[0])
	}
	return nil
}
