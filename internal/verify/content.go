package verify

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/stamp"
	"github.com/churn-project/churn/internal/volume"
)

// content is what one path was found to hold. It is a summary that assumes
// nothing about the schedule, so a file is read once however many states it
// is held against, and an intact file of any size takes one run.
type content struct {
	typ  schedule.Type
	size int64
	runs []run // without gaps, from 0
	err  error // why a part or all of it is unreadable
	// detail is how many more raw blocks and strays are worth describing one by one.
	detail int
}

type class uint8

const (
	zeros class = iota
	stamped
	raw     // one block that is neither, with its bytes
	foreign // more such blocks than are worth keeping
	strays  // more blocks stamped for other offsets than are worth telling apart
	unreadable
)

const (
	// maxDetail covers the blocks that any operation in flight can leave unstamped.
	maxDetail = 2 * schedule.MaxBlock / stamp.Size
	// maxColdDetail bounds the memory for a card with thousands of bad files.
	maxColdDetail = 16
)

// A run is a stretch of blocks of one class and, if stamped, of one write.
type run struct {
	from, to int64
	class    class
	known    bool // it is stamped, or raw with the start of a stamp and then zeros
	origin   stamp.Origin
	shift    int64 // the offset in the stamps less the offset in the file
	bytes    []byte
}

// chunk is small enough to be checked while it is still in the processor's cache.
const chunk = 256 << 10

var (
	buffers   = sync.Pool{New: func() any { return (*[chunk]byte)(volume.Buffer(chunk)) }}
	zeroBlock [stamp.Size]byte
)

// A reader reads the files of a scratch.
type reader struct {
	scratch volume.Folder
	read    *atomic.Int64
}

// scan reads one of a lane's paths. An error means that it cannot be judged.
func (r reader) scan(ctx context.Context, l *schedule.Lane, path int) (c content, err error) {
	if l.IsFolder(path) {
		folder, err := r.scratch.Sub(l.Paths[path])
		if err != nil {
			return c, c.failed(err)
		}
		return content{typ: schedule.Folder}, folder.Close()
	}
	f, err := r.scratch.Open(l.Paths[path], volume.Read)
	if err != nil {
		return c, c.failed(err)
	}
	defer f.Close()
	size, names, err := f.Stat()
	if err != nil {
		return c, c.failed(err)
	}
	if names > l.MostNames() && !(names == 2 && r.halfRenamed(l, path)) {
		return c, c.failed(fmt.Errorf("%s %w", l.Paths[path], volume.ErrIrregular))
	}
	c.typ, c.size, c.detail = schedule.File, size, maxDetail
	if l.ID == schedule.Cold {
		c.detail = maxColdDetail
	}
	buf := buffers.Get().(*[chunk]byte)
	defer buffers.Put(buf)
	end := min(size, l.Largest+chunk) // what lies far beyond is wrong whatever it is
	for at := int64(0); at < end && ctx.Err() == nil; at += chunk {
		n := min(chunk, end-at)
		c.read(f, buf[:], at, n)
		r.read.Add(n)
	}
	return c, ctx.Err()
}

// halfRenamed reports whether a file's second name looks like the other end of
// its rename. That is the storage's doing, and to be judged.
func (r reader) halfRenamed(l *schedule.Lane, path int) bool {
	twin, found := l.Twin(path)
	if !found {
		return false
	}
	f, err := r.scratch.Open(l.Paths[twin], volume.Read)
	if err != nil {
		return false
	}
	defer f.Close()
	_, names, _ := f.Stat()
	return names == 2
}

// failed sorts a failure to open into the storage's, which it notes, and ours.
func (c *content) failed(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case errors.Is(err, volume.ErrIrregular), errors.Is(err, volume.ErrFolder), errors.Is(err, volume.ErrNotFolder):
		return fmt.Errorf("%w: %w\nremove it, or start afresh with: churn reset", ErrTampered, err)
	case hindered(err):
		return err
	default:
		c.typ, c.err = schedule.File, err
	}
	return nil
}

// hindered reports whether err is about this process and not about the storage.
func hindered(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)
}

// read adds n bytes from offset at. After an error it narrows down, so that
// one bad sector does not hide its neighbours.
func (c *content) read(f io.ReaderAt, buf []byte, at, n int64) {
	got, err := f.ReadAt(buf[:(n+volume.Align-1)&^(volume.Align-1)], at)
	switch {
	case int64(got) >= n:
		for data := buf[:n]; len(data) > 0; {
			taken := c.addBlocks(data, at)
			data, at = data[taken:], at+int64(taken)
		}
	case n > volume.Align:
		for i := int64(0); i < n; i += volume.Align {
			c.read(f, buf, at+i, min(volume.Align, n-i))
		}
	default:
		c.err = err
		c.add(run{from: at, to: at + n, class: unreadable})
	}
}

// addBlocks adds the first block of data and those that continue it, and
// returns their length.
func (c *content) addBlocks(data []byte, at int64) int {
	r, block := run{from: at}, data[:min(len(data), stamp.Size)]
	n := len(block)
	switch origin, shift, intact := c.identify(block, at); {
	case intact && (shift == 0 || c.detail > 0):
		r.class, r.origin, r.shift, r.known = stamped, origin, shift, true
		n += stamp.Following(data)
	case intact:
		r.class = strays
	case bytes.HasPrefix(zeroBlock[:], block):
	case c.detail > 0:
		r.class, r.bytes = raw, bytes.Clone(block)
		// Perhaps this was the end of a file that was later made longer.
		r.origin, r.shift, r.known = c.identify(bytes.TrimRight(block, "\x00"), at)
	default:
		r.class = foreign
	}
	if r.class == raw || r.shift != 0 {
		c.detail--
	}
	r.to = at + int64(n)
	c.add(r)
	return n
}

// identify returns the write that the next block is from, and its shift. A
// file can end inside a header: that stub is known by continuing its neighbour.
func (c *content) identify(block []byte, at int64) (origin stamp.Origin, shift int64, intact bool) {
	if n := len(c.runs); len(block) < stamp.Header && n > 0 && c.runs[n-1].class == stamped {
		last, want := &c.runs[n-1], make([]byte, len(block))
		stamp.Fill(want, last.origin, at+last.shift)
		return last.origin, last.shift, bytes.Equal(block, want)
	}
	origin, offset, intact := stamp.Read(block)
	return origin, offset - at, intact
}

func (c *content) add(r run) {
	if n := len(c.runs); n > 0 && r.class != raw {
		if last := &c.runs[n-1]; last.class == r.class && last.origin == r.origin && last.shift == r.shift {
			last.to = r.to
			return
		}
	}
	c.runs = append(c.runs, r)
}

// A piece is a part of a run over which two entries each have one source.
type piece struct {
	run
	block []byte // all the bytes of a raw run
	a, b  schedule.Extent
}

// pieces cuts the content wherever it or either entry changes.
func (c *content) pieces(a, b *schedule.Entry) iter.Seq[*piece] {
	return func(yield func(*piece) bool) {
		var p piece
		for _, r := range c.runs {
			for at := r.from; at < r.to; at = p.to {
				p = piece{r, r.bytes, a.At(at), b.At(at)}
				p.from, p.to = at, min(r.to, p.a.To, p.b.To)
				if r.class == raw {
					p.bytes = r.bytes[p.from-r.from : p.to-r.from]
				}
				if !yield(&p) {
					return
				}
			}
		}
	}
}

// holds reports whether the run is exactly what s has there.
func (r *run) holds(s schedule.Source) bool {
	switch r.class {
	case zeros:
		return s.Style == schedule.Zeros
	case stamped:
		return s.Style == schedule.Stamped && s.Origin == r.origin && r.shift == 0
	case raw:
		return bytes.Equal(r.bytes, r.expected(s))
	}
	return false
}

// expected returns what s has where a raw run lies.
func (r *run) expected(s schedule.Source) []byte {
	want := make([]byte, len(r.bytes))
	s.Fill(want, r.from)
	return want
}

// is reports whether the content is exactly e.
func (c *content) is(e *schedule.Entry) bool {
	return c.typ == e.Type && c.within(schedule.Permit{MinSize: e.Size, MaxSize: e.Size}, e, e)
}

// within reports whether the content is something that permit allows on the
// way from before to after.
func (c *content) within(permit schedule.Permit, before, after *schedule.Entry) bool {
	if c.err != nil || c.size < permit.MinSize || c.size > permit.MaxSize {
		return false
	}
	for p := range c.pieces(before, after) {
		if !p.within(permit) {
			return false
		}
	}
	return true
}

func (p *piece) within(permit schedule.Permit) bool {
	if p.holds(p.b.Data) || permit.Old && p.holds(p.a.Data) || permit.Zeros && p.from >= permit.ZerosFrom && p.holds(schedule.Source{}) {
		return true
	}
	if !permit.Bytewise || p.class != raw {
		return false
	}
	before, after := p.expected(p.a.Data), p.expected(p.b.Data)
	for i, b := range p.bytes {
		if b != before[i] && b != after[i] {
			return false
		}
	}
	return true
}
