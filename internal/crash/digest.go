package crash

import (
	"context"
	"hash/maphash"
	"slices"

	"github.com/churn-project/churn/internal/trace"
)

// A digester tells images apart without reading them whole. A digest is the
// XOR of a hash of each block, less the base's, so that of a state follows from
// that of a neighbour and the blocks in which they differ.
type digester struct {
	r        *Recording
	seed     maphash.Seed
	prefixes []uint64
	buffer   [block]byte
	err      error
}

func newDigester(ctx context.Context, r *Recording) (*digester, error) {
	d := &digester{r: r, seed: maphash.MakeSeed(), prefixes: make([]uint64, len(r.Writes)+1)}
	// Block by block, since that reads each version once.
	var before uint64
	for n, t := range r.touches {
		if n == 0 || r.touches[n-1].block() != t.block() {
			before = d.block(State{}, t.block())
		}
		after := d.block(State{End: t.write() + 1}, t.block())
		d.prefixes[t.write()+1] ^= before ^ after
		if before = after; ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
	for i := range r.Writes {
		d.prefixes[i+1] ^= d.prefixes[i] ^ d.discard(i)
	}
	return d, d.err
}

func (d *digester) block(s State, n int64) uint64 {
	e := blockAt(n).Within(trace.Extent{To: d.r.base.Size()})
	content := d.buffer[:e.Len()]
	if err := d.r.Image(s).readBlock(content, e); err != nil {
		d.err = err
	}
	return maphash.Comparable(d.seed, [2]uint64{uint64(n), maphash.Bytes(d.seed, content)})
}

// discard stands in for what write i erases of the base, which is not indexed.
func (d *digester) discard(i int) uint64 {
	if w := d.r.Writes[i]; !w.Discard || len(d.r.data[0].Touching(w.Extent)) == 0 {
		return 0
	}
	return maphash.Comparable(d.seed, i)
}

func (d *digester) of(s State) uint64 {
	sum := d.prefixes[s.End]
	var blocks []int64
	for drop := range d.r.Drops(s) {
		sum ^= d.discard(drop.Write)
		for b := drop.From / block; ; b++ {
			next, _ := slices.BinarySearch(d.r.touches, touchOf(b, 0))
			if next == len(d.r.touches) || d.r.touches[next].block()*block >= drop.To {
				break
			}
			b = d.r.touches[next].block()
			blocks = append(blocks, b)
		}
	}
	slices.Sort(blocks)
	for _, b := range slices.Compact(blocks) {
		sum ^= d.block(State{End: s.End}, b) ^ d.block(s, b)
	}
	return sum
}
