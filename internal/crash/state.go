package crash

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/churn-project/churn/internal/trace"
)

// A State is what a cut left: the first End writes, less some of their pieces.
type State struct {
	End     int
	dropped trace.Extents // in pieces
}

// Whole reports whether nothing is missing of the first End writes.
func (s State) Whole() bool { return len(s.dropped) == 0 }

// Uncut returns the state in which every write has landed.
func (r *Recording) Uncut() State { return State{End: len(r.Writes)} }

// A Drop is a part of a write that did not land.
type Drop struct {
	Write int
	trace.Extent
}

// Drops returns what is missing of the writes that were issued.
func (r *Recording) Drops(s State) iter.Seq[Drop] {
	return func(yield func(Drop) bool) {
		for _, pieces := range s.dropped {
			for i := r.owner(pieces.From); i < s.End && r.Writes[i].piece < pieces.To; i++ {
				if !yield(Drop{i, r.place(i, pieces)}) {
					return
				}
			}
		}
	}
}

// Acked returns how many marks precede the last instant at which a cut can
// leave s. That is just before something that s lacks becomes durable.
func (r *Recording) Acked(s State) int {
	marks := r.ceiling[s.End]
	for d := range r.Drops(s) {
		marks = min(marks, r.Writes[d.Write].due.marks)
	}
	return marks
}

// AtFlush reports whether s is the disk as a flush left it.
func (r *Recording) AtFlush(s State) bool {
	_, found := slices.BinarySearch(r.Flushes, s.End)
	return found && s.Whole()
}

// lose returns the state after end writes that lacks those of the pieces that
// are still volatile once so many writes have been issued.
func (r *Recording) lose(end, issued int, pieces ...trace.Extent) State {
	s := State{End: end}
	for _, e := range trace.Merge(pieces) {
		e = e.Within(r.span(r.From, end))
		for i := r.owner(e.From); e.Len() > 0 && i < end && r.Writes[i].piece < e.To; i++ {
			if r.Writes[i].due.writes >= issued {
				s.dropped = s.dropped.Add(e.Within(r.span(i, i+1)))
			}
		}
	}
	return s
}

// ID names a state. "120" is the first 120 writes. In "120-2-5..7", the second
// piece from the end is missing, and so are the fifth to the seventh.
func (r *Recording) ID(s State) string {
	id, end := strconv.Itoa(s.End), r.firstPiece(s.End)
	for _, e := range slices.Backward(s.dropped) {
		if id += fmt.Sprintf("-%d", end-e.To+1); e.Len() > 1 {
			id += fmt.Sprintf("..%d", end-e.From)
		}
	}
	return id
}

// Parse is the inverse of ID. It refuses a state that the drive cannot leave.
func (r *Recording) Parse(id string) (State, error) {
	parts := strings.Split(id, "-")
	end, err := strconv.Atoi(parts[0])
	if err != nil || end < r.From || end > len(r.Writes) {
		return State{}, fmt.Errorf("there is no state %q: ids begin with a number from %d to %d", id, r.From, len(r.Writes))
	}
	var pieces []trace.Extent
	for _, part := range parts[1:] {
		first, last, _ := strings.Cut(part, "..")
		near, _ := strconv.ParseInt(first, 10, 48)
		far, _ := strconv.ParseInt(last, 10, 48)
		pieces = append(pieces, trace.Extent{From: r.firstPiece(end) - max(near, far), To: r.firstPiece(end) - near + 1})
	}
	s := r.lose(end, end, pieces...)
	if r.ID(s) != id { // which also catches whatever was no number
		return State{}, fmt.Errorf("there is no state %q: no cut of this recording drops those pieces", id)
	}
	return s, nil
}

// Shrink returns a state that drops as little of what s drops as it can while
// fails holds. Unless it runs out of tries, no one piece of that can be spared.
func (r *Recording) Shrink(s State, tries int, fails func(State) bool) State {
	for size := s.dropped.Len(); size > 0; size /= 2 {
		for from := int64(0); tries > 0; tries-- {
			rest := s.dropped.Touching(trace.Extent{From: from, To: r.firstPiece(s.End)})
			if len(rest) == 0 {
				break
			}
			var spared trace.Extents
			for _, e := range rest {
				e.From = max(e.From, from)
				spared = spared.Add(trace.Extent{From: e.From, To: min(e.To, e.From+size-spared.Len())})
			}
			if smaller := (State{s.End, s.dropped.Without(spared)}); fails(smaller) {
				s = smaller
			}
			from = spared[len(spared)-1].To
		}
	}
	return s
}
