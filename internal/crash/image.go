package crash

import (
	"fmt"
	"io"
	"slices"

	"github.com/churn-project/churn/internal/trace"
)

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

// sectors returns a bit for each sector of an extent that lies within one block.
func sectors(e trace.Extent) uint8 {
	if e.Len() == 0 {
		return 0
	}
	return uint8(1<<((e.To-1)%block/trace.Sector+1) - 1<<(e.From%block/trace.Sector))
}

// readBlock reads within one block: from the newest write down, until every
// sector is accounted for.
func (m Image) readBlock(p []byte, e trace.Extent) (err error) {
	r, b, wanted := m.r, e.From/block, sectors(e)
	// take fills the wanted sectors among those of mask from write i, or from the base.
	take := func(mask uint8, i int) {
		mask &= wanted
		wanted &^= mask
		for from := b * block; mask != 0 && err == nil; {
			run := trace.Extent{From: from, To: from}
			for ; mask&1 == 1; mask >>= 1 {
				run.To += trace.Sector
			}
			mask, from = mask>>1, run.To+trace.Sector
			if run = run.Within(e); run.Len() > 0 {
				err = r.read(p[run.From-e.From:run.To-e.From], run.From, i)
			}
		}
	}
	next, _ := slices.BinarySearch(r.touches, touchOf(b, m.s.End))
	for n := next - 1; wanted != 0 && n >= 0 && r.touches[n].block() == b; n-- {
		i := r.touches[n].write()
		if n%stride == 0 && len(m.s.dropped.Touching(r.span(0, i+1))) == 0 {
			for sector, i := range r.newest[n/stride] {
				take(1<<sector, int(i)-1)
			}
		}
		landed := sectors(r.Writes[i].Within(e))
		for _, pieces := range m.s.dropped.Touching(r.span(i, i+1)) {
			landed &^= sectors(r.place(i, pieces).Within(e))
		}
		take(landed, i)
	}
	take(wanted, -1)
	return err
}

// read returns what write i, or for -1 the base, has at an offset of the disk.
func (r *Recording) read(p []byte, offset int64, i int) error {
	if i < 0 {
		return readFull(r.base, p, offset)
	}
	if w := r.Writes[i]; !w.Discard {
		return readFull(r.log, p, w.at-w.From+offset)
	}
	clear(p)
	return nil
}

func readFull(source io.ReaderAt, p []byte, offset int64) error {
	if n, err := source.ReadAt(p, offset); n < len(p) {
		return fmt.Errorf("cannot read the recording: %w", err)
	}
	return nil
}
