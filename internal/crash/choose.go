package crash

import (
	"cmp"
	"context"
	"math/rand/v2"
	"slices"

	"github.com/churn-project/churn/internal/trace"
)

const (
	// few is the most volatile pieces whose subsets are gone through one by one.
	few = 20
	// reach is the most pieces that a sampled state drops in one run.
	reach = 1024
	// patience is how many repeated images in a row end the sampling.
	patience = 20000
)

// States returns up to budget states with distinct images, in the order of the
// log, and whether those are all that there are. Each has the most marks before
// it among the states seen with its image.
//
// The disk as each flush left it comes first, then the other prefixes of the
// writes, then states that lack something. If the prefixes alone would exhaust
// the budget, a quarter of it is kept for the last.
func (r *Recording) States(ctx context.Context, budget int, seed uint64) (states []State, all bool, err error) {
	digest, err := newDigester(ctx, r)
	if err != nil {
		return nil, false, err
	}
	c := chooser{r: r, random: rand.New(rand.NewPCG(seed, 0)), digest: digest, seen: map[uint64]int{}}
	var flushed, others []int
	for _, n := range c.random.Perm(len(r.Writes) - r.From + 1) {
		if end := r.From + n; n == 0 || end == len(r.Writes) || r.AtFlush(State{End: end}) {
			flushed = append(flushed, end)
		} else {
			others = append(others, end)
		}
	}
	ends := slices.Concat(flushed, others)
	for _, end := range ends {
		c.add(State{End: end})
	}
	prefixes, room := len(c.states), budget-len(c.states)
	if room < 0 {
		room = budget / 4
	}
	all = c.sample(ctx, ends, prefixes+room) && len(c.states) <= budget
	sampled := c.states[prefixes:min(len(c.states), prefixes+room)]
	states = slices.Concat(c.states[:min(prefixes, budget-len(sampled))], sampled)
	slices.SortStableFunc(states, func(a, b State) int { return cmp.Compare(a.End, b.End) })
	return states, all, cmp.Or(ctx.Err(), digest.err)
}

type chooser struct {
	r      *Recording
	random *rand.Rand
	digest *digester
	seen   map[uint64]int // the place in states of each image
	states []State
}

func (c *chooser) add(s State) (fresh bool) {
	sum := c.digest.of(s)
	i, seen := c.seen[sum]
	switch {
	case !seen:
		c.seen[sum], c.states = len(c.states), append(c.states, s)
	case c.r.Acked(s) > c.r.Acked(c.states[i]):
		c.states[i] = s
	}
	return !seen
}

// sample goes round the cut points, taking one incomplete state from each,
// until it has more than most or there is none left, which it reports.
func (c *chooser) sample(ctx context.Context, ends []int, most int) (exhausted bool) {
	key, repeats := c.random.Uint64(), 0
	for round := uint64(0); len(ends) > 0; round++ {
		open := ends[:0]
		for _, end := range ends {
			if len(c.states) > most || repeats > patience || ctx.Err() != nil {
				return false
			}
			window := c.r.window(end)
			var pieces []trace.Extent
			switch n := window.Len(); {
			case n < 2 || n <= few && round/2 == 1<<n:
				continue
			case n <= few && round%2 == 1:
				pieces = subset(window, scramble(round/2, key+uint64(end), n))
			default:
				pieces = c.r.suspects(c.random, window)
			}
			if open, repeats = append(open, end), repeats+1; c.add(c.r.lose(end, end, pieces...)) {
				repeats = 0
			}
		}
		ends = open
	}
	return true
}

// window returns the pieces from the oldest that is volatile once so many
// writes have been issued.
func (r *Recording) window(issued int) trace.Extent {
	return r.span(max(r.oldest[issued], r.From), min(issued, len(r.Writes)))
}

// scramble permutes the numbers of n bits.
func scramble(x, key uint64, n int64) uint64 {
	x = (x*0x9e3779b97f4a7c15 + key) & (1<<n - 1)
	return x ^ x>>((n+1)/2)
}

func subset(window trace.Extent, mask uint64) (pieces []trace.Extent) {
	for p := window.From; mask != 0; p, mask = p+1, mask>>1 {
		if mask&1 == 1 {
			pieces = append(pieces, trace.Extent{From: p, To: p + 1})
		}
	}
	return pieces
}

// suspects picks pieces in one of the shapes that expose a missing barrier. A
// uniform subset of a long window would nearly always drop the commit record
// along with what it commits.
func (r *Recording) suspects(random *rand.Rand, window trace.Extent) []trace.Extent {
	run := func(longest int64) trace.Extent {
		from := window.From + random.Int64N(window.Len())
		return trace.Extent{From: from, To: from + 1 + random.Int64N(longest)}
	}
	first, last := r.owner(window.From), r.owner(window.To-1)
	switch random.IntN(6) {
	case 0: // one piece
		return []trace.Extent{run(1)}
	case 1: // one write
		i := first + random.IntN(max(last-first, 1))
		return []trace.Extent{r.span(i, i+1)}
	case 2: // the last write overtakes the others
		to := r.Writes[last].piece
		return []trace.Extent{{From: max(window.From, to-reach), To: to}}
	case 3: // the power fails part of the way through
		return []trace.Extent{{From: window.To - 1 - random.Int64N(min(window.Len(), r.pieces(r.Writes[last]))), To: window.To}}
	case 4: // any subset of the newest
		window.From = max(window.From, window.To-32)
		return subset(window, random.Uint64N(1<<window.Len()))
	}
	runs := make([]trace.Extent, 1+random.IntN(8))
	for i := range runs {
		runs[i] = run(min(window.Len()/int64(len(runs)), reach/8) + 1)
	}
	return runs
}

// Cut returns one of the states that a cut at the end of the log can leave.
// Every mark precedes it.
func (r *Recording) Cut(random *rand.Rand) State {
	end := len(r.Writes)
	window := r.window(end + 1)
	if window.Len() == 0 {
		return r.Uncut()
	}
	// Some of the cache drains in order, some overtakes, and the rest is lost.
	pieces := r.suspects(random, window)
	if random.IntN(4) > 0 {
		pieces = append(pieces[:random.IntN(len(pieces)+1)], trace.Extent{From: window.From + random.Int64N(window.Len()), To: window.To})
	}
	return r.lose(end, end+1, pieces...)
}
