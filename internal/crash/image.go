package crash

import (
	"fmt"
	"io"
	"slices"

	"github.com/churn-project/churn/internal/trace"
)

const (
	// block is the unit in which writes are indexed and images compared.
	block = 4096
	// maxTouches bounds the index, at 8 bytes each, to a log of 256 GiB.
	maxTouches = 1 << 26
	writeBits  = 25
)

// A touch says that a write changes a block. In order, the touches of each
// block stand together, oldest first.
type touch uint64

func touchOf(block int64, write int) touch { return touch(block)<<writeBits | touch(write) }
func (t touch) block() int64               { return int64(t >> writeBits) }
func (t touch) write() int                 { return int(t & (1<<writeBits - 1)) }

func blockAt(n int64) trace.Extent { return trace.Extent{From: n * block, To: (n + 1) * block} }

func (r *Recording) index() (err error) {
	r.data = make([]trace.Extents, 1)
	if r.data[0], err = r.base.Data(); err != nil {
		return err
	}
	add := func(i int, e trace.Extent) {
		for b := e.From / block; b*block < e.To && len(r.touches) <= maxTouches; b++ {
			r.touches = append(r.touches, touchOf(b, i))
		}
	}
	var written trace.Extents
	for i, w := range r.Writes {
		if w.Discard {
			r.discards = append(r.discards, i)
		} else {
			add(i, w.Extent)
			written = append(written, trace.Extent{From: w.From / block * block, To: min(blockAt((w.To-1)/block).To, r.base.Size())})
		}
		if (i+1)%r.stage() == 0 || i+1 == len(r.Writes) {
			written = trace.Merge(written)
			r.data = append(r.data, trace.Merge(slices.Concat(written, r.data[0])))
		}
	}
	// A discard may span the disk, so it is indexed only where it meets a write.
	for _, i := range r.discards {
		for _, e := range written.Touching(r.Writes[i].Extent) {
			add(i, e.Within(r.Writes[i].Extent))
		}
	}
	if len(r.touches) > maxTouches || r.base.Size() > block<<(64-writeBits-1) {
		return fmt.Errorf("the log is over the limit of %d GiB of writes on a disk of 1 PiB", maxTouches*block>>30)
	}
	slices.Sort(r.touches)
	return nil
}

// stage returns how many writes lie between two entries of data.
func (r *Recording) stage() int { return len(r.Writes)/16 + 1 }

// An Image is the disk in one state. It is a [Disk].
type Image struct {
	r *Recording
	s State
}

// Image returns the disk in state s. It reads from the base and the log.
func (r *Recording) Image(s State) Image { return Image{r, s} }

func (m Image) Size() int64 { return m.r.base.Size() }

func (m Image) Data() (trace.Extents, error) {
	return m.r.data[(m.s.End+m.r.stage()-1)/m.r.stage()], nil
}

// Footprint returns the most data that any state of the recording has.
func (m Image) Footprint() int64 { return m.r.data[len(m.r.data)-1].Len() }

func (m Image) ReadAt(p []byte, offset int64) (int, error) {
	r := m.r
	all := trace.Extent{From: offset, To: offset + int64(len(p))}.Within(trace.Extent{To: m.Size()})
	part := func(e trace.Extent) []byte { return p[e.From-offset : e.To-offset] }
	for at := all.From; at < all.To; {
		next, _ := slices.BinarySearch(r.touches, touchOf(at/block, 0))
		e, read := all.Within(blockAt(at/block)), m.readBlock
		if next == len(r.touches) || r.touches[next].block() != at/block {
			if e.To, read = all.To, m.readUnwritten; next < len(r.touches) {
				e.To = min(e.To, r.touches[next].block()*block)
			}
		}
		if err := read(part(e), e); err != nil {
			return 0, err
		}
		at = e.To
	}
	if all.Len() < int64(len(p)) {
		return int(all.Len()), io.EOF
	}
	return len(p), nil
}

// readUnwritten reads blocks that no write changes, though a discard may.
func (m Image) readUnwritten(p []byte, e trace.Extent) error {
	if err := readFull(m.r.base, p, e.From); err != nil {
		return err
	}
	for _, i := range m.r.discards {
		if gone := m.r.Writes[i].Within(e); gone.Len() > 0 && i < m.s.End && len(m.s.dropped.Touching(m.r.span(i, i+1))) == 0 {
			clear(p[gone.From-e.From : gone.To-e.From])
		}
	}
	return nil
}

// readBlock reads within one block: from the newest write down, until every
// sector is accounted for.
func (m Image) readBlock(p []byte, e trace.Extent) error {
	r, b := m.r, e.From/block
	var wanted uint8 // a bit for each sector
	sectors := func(e trace.Extent) uint8 {
		if e.Len() == 0 {
			return 0
		}
		return uint8(1<<((e.To-1)%block/trace.Sector+1) - 1<<(e.From%block/trace.Sector))
	}
	// take fills the wanted sectors among those of mask from a source in which
	// the disk's byte 0 would be at origin, or with zeros.
	take := func(mask uint8, source io.ReaderAt, origin int64) error {
		mask &= wanted
		wanted &^= mask
		for from := b * block; mask != 0; {
			run := trace.Extent{From: from, To: from}
			for ; mask&1 == 1; mask >>= 1 {
				run.To += trace.Sector
			}
			mask, from = mask>>1, run.To+trace.Sector
			if run = run.Within(e); run.Len() == 0 {
				continue
			}
			if into := p[run.From-e.From : run.To-e.From]; source == nil {
				clear(into)
			} else if err := readFull(source, into, origin+run.From); err != nil {
				return err
			}
		}
		return nil
	}
	wanted = sectors(e)
	next, _ := slices.BinarySearch(r.touches, touchOf(b, m.s.End))
	for ; wanted != 0 && next > 0 && r.touches[next-1].block() == b; next-- {
		i := r.touches[next-1].write()
		w, source := r.Writes[i], r.log
		landed := sectors(w.Within(e))
		for _, pieces := range m.s.dropped.Touching(r.span(i, i+1)) {
			landed &^= sectors(r.place(i, pieces).Within(e))
		}
		if w.Discard {
			source = nil
		}
		if err := take(landed, source, w.at-w.From); err != nil {
			return err
		}
	}
	return take(wanted, r.base, 0)
}

func readFull(source io.ReaderAt, p []byte, offset int64) error {
	if n, err := source.ReadAt(p, offset); n < len(p) {
		return fmt.Errorf("cannot read the recording: %w", err)
	}
	return nil
}
