// Package memdisk is a filesystem in memory whose power can be cut, for tests.
//
// Make one with [New] and write through [Disk.Root]. It keeps what was synced
// and as little else as a sound journalling filesystem may. It knows nothing of
// the schedule, so it is an independent statement of the permitted outcomes.
package memdisk

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/churn-project/churn/internal/volume"
)

// A Disk is one volume.
type Disk struct {
	// Fault, if set, is asked before every call that changes something. An
	// error is returned to the caller and the call is not made, except that a
	// write gets partly through.
	Fault func(call string) error
	// NoLinks and NoFolderSync make it a poorer filesystem.
	NoLinks, NoFolderSync bool

	mu      sync.Mutex
	rand    *rand.Rand
	root    *node
	pending []*change // to names, oldest first
}

type node struct {
	names, durable map[string]*node // nil in a file
	data           []byte
	synced         []byte
	// versions are the contents since the last sync. Each truncation starts a
	// new list: blocks from before it never show after it.
	versions [][][]byte
	bad      map[int64]bool // unreadable blocks
}

// A change is one atomic step in one or two folders.
type change struct {
	edits  []edit
	synced map[*node]bool
}

type edit struct {
	folder *node
	name   string
	to     *node // nil removes
}

func newFolder() *node { return &node{names: map[string]*node{}, durable: map[string]*node{}} }

// New returns an empty disk whose choices follow from seed.
func New(seed uint64) *Disk { return &Disk{rand: rand.New(rand.NewPCG(seed, 0)), root: newFolder()} }

// Root returns the top folder.
func (d *Disk) Root() volume.Folder { return folder{d, d.root} }

// Cut loses a random part of all that is not synced.
func (d *Disk) Cut() {
	for _, c := range slices.Clone(d.pending) {
		if d.rand.IntN(2) == 0 {
			d.commit(c)
		}
	}
	d.pending = nil
	d.recover(d.root)
}

func (d *Disk) recover(n *node) {
	if n.names != nil {
		n.names = maps.Clone(n.durable)
		for _, name := range slices.Sorted(maps.Keys(n.names)) {
			d.recover(n.names[name])
		}
		return
	}
	n.data = slices.Clone(n.synced)
	if len(n.versions) > 0 {
		era := n.versions[d.rand.IntN(len(n.versions))]
		n.data = make([]byte, len(era[d.rand.IntN(len(era))]))
		for at := 0; at < len(n.data); at += 512 {
			if version := era[d.rand.IntN(len(era))]; at < len(version) {
				copy(n.data[at:min(at+512, len(n.data))], version[at:])
			}
		}
	}
	n.sync()
}

func (n *node) sync() { n.synced, n.versions = slices.Clone(n.data), nil }

// note records the content after a change.
func (n *node) note(truncated bool) {
	if len(n.versions) == 0 {
		n.versions = [][][]byte{{n.synced}}
	}
	if truncated {
		n.versions = append(n.versions, nil)
	}
	era := &n.versions[len(n.versions)-1]
	*era = append(*era, slices.Clone(n.data))
}

// commit makes a change durable, after the earlier changes to the same names.
func (d *Disk) commit(c *change) {
	i := slices.Index(d.pending, c)
	if i < 0 {
		return
	}
	for _, earlier := range slices.Clone(d.pending[:i]) {
		for _, e := range earlier.edits {
			if slices.ContainsFunc(c.edits, func(f edit) bool { return e.folder == f.folder && e.name == f.name }) {
				d.commit(earlier)
			}
		}
	}
	d.pending = slices.DeleteFunc(d.pending, func(p *change) bool { return p == c })
	for _, e := range c.edits {
		e.apply(e.folder.durable)
	}
}

func (e edit) apply(names map[string]*node) {
	if names[e.name] = e.to; e.to == nil {
		delete(names, e.name)
	}
}

func (d *Disk) change(edits ...edit) {
	for _, e := range edits {
		e.apply(e.folder.names)
	}
	d.pending = append(d.pending, &change{edits, map[*node]bool{}})
}

// do runs one call under the lock, unless Fault objects.
func (d *Disk) do(call string, f func() error) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.Fault != nil && call != "" {
		if err := d.Fault(call); err != nil {
			return err
		}
	}
	return f()
}

// Spoil makes the block of a file that holds offset unreadable.
func (d *Disk) Spoil(path string, offset int64) {
	folder{d, d.root}.find(path).to.bad = map[int64]bool{offset / volume.Align: true}
}

type folder struct {
	*Disk
	*node
}

// find returns the place of path and what is there; no folder if there is no way to it.
func (f folder) find(path string) edit {
	e := edit{to: f.node}
	for name := range strings.SplitSeq(path, "/") {
		if e.to == nil {
			return edit{}
		}
		if name != "." {
			e = edit{e.to, name, e.to.names[name]}
		}
	}
	return e
}

// make gives n the name path.
func (f folder) make(path string, n *node) error {
	switch e := f.find(path); {
	case e.folder == nil || n == nil:
		return fs.ErrNotExist
	case e.to != nil:
		return fs.ErrExist
	default:
		f.change(edit{e.folder, e.name, n})
		return nil
	}
}

func (f folder) Open(path string, mode volume.Mode) (opened volume.File, err error) {
	call := ""
	if mode >= volume.Write {
		call = "open"
	}
	err = f.do(call, func() error {
		if mode == volume.Create {
			f.make(path, &node{})
		}
		n := f.find(path).to
		if n == nil {
			return fs.ErrNotExist
		}
		opened = file{f.Disk, n}
		return nil
	})
	return opened, err
}

func (f folder) Sub(path string) (sub volume.Folder, err error) {
	err = f.do("", func() error {
		if n := f.find(path).to; n != nil {
			sub = folder{f.Disk, n}
			return nil
		}
		return fs.ErrNotExist
	})
	return sub, err
}

func (f folder) List() ([]string, error) { return slices.Sorted(maps.Keys(f.names)), nil }
func (f folder) Close() error            { return nil }

func (f folder) Mkdir(path string) error {
	return f.do("mkdir", func() error { return f.make(path, newFolder()) })
}

func (f folder) Link(from, to string) error {
	if f.NoLinks {
		return fs.ErrPermission
	}
	return f.do("link", func() error { return f.make(to, f.find(from).to) })
}

func (f folder) Rename(from, to string) error {
	return f.do("rename", func() error {
		a, b := f.find(from), f.find(to)
		if a.to == nil || b.folder == nil {
			return fs.ErrNotExist
		}
		f.change(edit{a.folder, a.name, nil}, edit{b.folder, b.name, a.to})
		return nil
	})
}

func (f folder) Remove(path string) error {
	return f.do("remove", func() error {
		switch e := f.find(path); {
		case e.to == nil:
			return fs.ErrNotExist
		case len(e.to.names) > 0:
			return fs.ErrExist
		default:
			f.change(edit{e.folder, e.name, nil})
			return nil
		}
	})
}

// SyncFolder commits a change once all its folders have been synced.
func (f folder) SyncFolder(path string) error {
	if f.NoFolderSync {
		return errors.ErrUnsupported
	}
	return f.do("sync", func() error {
		n := f.find(path).to
		if n == nil {
			return fs.ErrNotExist
		}
		for _, c := range slices.Clone(f.pending) {
			if c.synced[n] = true; !slices.ContainsFunc(c.edits, func(e edit) bool { return !c.synced[e.folder] }) {
				f.commit(c)
			}
		}
		return nil
	})
}

type file struct {
	*Disk
	*node
}

func (f file) ReadAt(buf []byte, offset int64) (int, error) {
	for block := range f.bad {
		if offset/volume.Align <= block && block*volume.Align < offset+int64(len(buf)) {
			return 0, errors.New("input/output error")
		}
	}
	n := copy(buf, f.data[min(offset, int64(len(f.data))):])
	if n < len(buf) {
		return n, io.EOF
	}
	return n, nil
}

func (f file) WriteAt(buf []byte, offset int64) (int, error) {
	err := f.do("write", func() error { return nil })
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		buf = buf[:max(0, (offset+f.rand.Int64N(int64(len(buf))))/512*512-offset)]
	}
	if len(buf) > 0 {
		f.grow(offset + int64(len(buf)))
		copy(f.data[offset:], buf)
		f.note(false)
	}
	return len(buf), err
}

func (n *node) grow(size int64) {
	n.data = append(n.data, make([]byte, max(0, size-int64(len(n.data))))...)
}

func (f file) Truncate(size int64) error {
	return f.do("truncate", func() error {
		f.grow(size)
		f.data = f.data[:size]
		f.note(true)
		return nil
	})
}

func (f file) Allocate(size int64) error {
	return f.do("allocate", func() error {
		f.grow(size)
		f.note(false)
		return nil
	})
}

func (f file) Sync() error {
	return f.do("sync", func() error {
		f.sync()
		return nil
	})
}

func (f file) SyncData() error              { return f.Sync() }
func (f file) Stat() (int64, uint64, error) { return int64(len(f.data)), 1, nil }
func (f file) Close() error                 { return nil }
