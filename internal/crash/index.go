package crash

import (
	"fmt"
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

// A summary has the newest write to each sector of a block, counted from 1. There
// is one for every stride touches, so that a sector that is seldom written need
// not be sought behind a neighbour that is written all the time.
type summary [block / trace.Sector]int32

const stride = 16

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
	var newest summary
	for n, t := range r.touches {
		if n > 0 && r.touches[n-1].block() != t.block() {
			newest = summary{}
		}
		for sector, mask := 0, sectors(r.Writes[t.write()].Within(blockAt(t.block()))); mask != 0; sector, mask = sector+1, mask>>1 {
			if mask&1 == 1 {
				newest[sector] = int32(t.write()) + 1
			}
		}
		if n%stride == 0 {
			r.newest = append(r.newest, newest)
		}
	}
	return nil
}

// stage returns how many writes lie between two entries of data.
func (r *Recording) stage() int { return len(r.Writes)/16 + 1 }
