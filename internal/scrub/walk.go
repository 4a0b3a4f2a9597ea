package scrub

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"slices"
	"sync/atomic"
	"time"
)

// An entry is a name in a folder.
type entry struct {
	name  string
	inode uint64      // 0 where the system does not tell
	kind  fs.FileMode // only the type
}

// A folder stays open until its walker and all its batches are done with it.
type folder struct {
	handle
	parent  *folder
	name    string
	users   atomic.Int32
	listed  int64   // the handle's stamp before the listing
	missing []entry // listed, yet not found; guarded by the scrubber's mutex
}

// path returns where an entry is, from the root.
func (d *folder) path(name string) string {
	names := []string{name}
	for ; d != nil; d = d.parent {
		names = append(names, d.name)
	}
	slices.Reverse(names)
	return path.Join(names...)
}

// A batch is a few neighbouring files, for one reader.
type batch struct {
	folder *folder
	files  []entry
}

const (
	maxBatch   = 32
	maxListing = 1 << 17 // entries of one folder that are held at once
)

func (s *scrubber) walk(d *folder) {
	d.users.Add(1)
	defer s.release(d)
	d.listed = d.stamp()
	err := d.list(func(entries []entry) bool {
		// The order of the inodes is close to that on the medium.
		slices.SortFunc(entries, func(a, b entry) int { return cmp.Compare(a.inode, b.inode) })
		files := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return !e.kind.IsRegular() })
		for some := range slices.Chunk(files, min(len(files)/readers+1, maxBatch)) {
			d.users.Add(1)
			s.batches <- batch{d, some}
		}
		for _, e := range entries {
			if s.ctx.Err() != nil {
				return false
			}
			switch e.kind {
			case fs.ModeDir:
				s.enter(d, e)
			case fs.ModeSymlink: // a long one has a block of its own
				if err := d.readLink(e.name); err != nil {
					s.failed(d, e, err, badOpen)
				}
			}
		}
		return true
	})
	if err != nil {
		s.failed(d, entry{name: "."}, err, badFolder)
	}
}

func (s *scrubber) enter(d *folder, e entry) {
	h, err := d.sub(e.name)
	if err != nil {
		s.failed(d, e, err, badFolder)
		return
	}
	sub := &folder{handle: h, parent: d, name: e.name}
	if !s.walkers.TryGo(func() error { s.walk(sub); return nil }) {
		s.walk(sub)
	}
}

func (s *scrubber) release(d *folder) {
	if d.users.Add(-1) > 0 {
		return
	}
	for _, e := range d.dangling() {
		s.failed(d, e, errDangling, badOpen)
	}
	d.close()
}

var errDangling = errors.New("its folder lists it, but it is not there, or not what the folder says")

// dangling returns the missing entries that nobody removed: the folder has not
// changed, and lists them still.
func (d *folder) dangling() (still []entry) {
	if len(d.missing) == 0 || d.stamp() != d.listed {
		return nil
	}
	time.Sleep(20 * time.Millisecond) // a stamp moves only with the kernel's tick
	missing := make(map[entry]bool)
	for _, e := range d.missing {
		missing[e] = true
	}
	d.list(func(entries []entry) bool {
		for _, e := range entries {
			if missing[e] && !d.holds(e) {
				still = append(still, e)
			}
		}
		return true
	})
	if d.stamp() != d.listed {
		return nil
	}
	return still
}
