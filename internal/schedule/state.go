package schedule

import (
	"math"
	"slices"
	"sort"
)

// A Type is what a path names.
type Type uint8

const (
	Absent Type = iota
	File
	Folder
)

// An Entry is what one path holds.
type Entry struct {
	Type    Type
	Size    int64
	Extents []Extent // ascending; the gaps hold zeros
	Op      uint64   // the last operation that changed the path
}

// An Extent is a range that one operation wrote.
type Extent struct {
	From, To int64
	Op       uint64
	Data     Source
}

// At returns the extent or the gap that contains offset. The last gap never ends.
func (e *Entry) At(offset int64) Extent {
	i := sort.Search(len(e.Extents), func(i int) bool { return e.Extents[i].To > offset })
	switch {
	case i == len(e.Extents):
		return Extent{From: offset, To: math.MaxInt64, Op: e.Op}
	case e.Extents[i].From > offset:
		return Extent{From: offset, To: e.Extents[i].From, Op: e.Op}
	}
	return e.Extents[i]
}

// replace puts with in the place of whatever lies between from and to.
func (e *Entry) replace(from, to int64, with ...Extent) {
	x := e.Extents
	i := sort.Search(len(x), func(i int) bool { return x[i].To > from })
	j := sort.Search(len(x), func(j int) bool { return x[j].From >= to })
	var room [3]Extent
	middle := room[:0]
	if i < j && x[i].From < from {
		middle = append(middle, Extent{x[i].From, from, x[i].Op, x[i].Data})
	}
	middle = append(middle, with...)
	if i < j && x[j-1].To > to {
		middle = append(middle, Extent{to, x[j-1].To, x[j-1].Op, x[j-1].Data})
	}
	e.Extents = slices.Replace(x, i, j, middle...)
}

// A State is what each of a lane's paths holds.
type State []Entry

// State returns the state after n operations. Its cost does not grow with n:
// one full round of a lane determines everything, so the rest is skipped.
func (l *Lane) State(n uint64) State {
	s := make(State, len(l.Paths))
	setup := uint64(len(l.setup))
	for i := uint64(0); i < n; i++ {
		if i == setup && l.round > 0 {
			i += (max((n-setup)/l.round, 1) - 1) * l.round
		}
		s.apply(l.Op(i))
	}
	return s
}

// After returns the state that op leads to, and leaves s as it is.
func (s State) After(op Op) State {
	next := slices.Clone(s)
	next[op.Path].Extents = slices.Clone(s[op.Path].Extents)
	next.apply(op)
	return next
}

func (s State) apply(op Op) {
	e := &s[op.Path]
	switch op.Kind {
	case Rewrite, Replace, Delete, Rmdir:
		*e = Entry{}
	case Mkdir:
		e.Type = Folder
	case Truncate:
		e.Size = op.Size
		e.replace(op.Size, math.MaxInt64)
	}
	if op.Writes() {
		e.Type, e.Size = File, max(e.Size, op.Offset+op.Size)
		for from, to := range op.Ranges() {
			e.replace(from, to, Extent{from, to, op.N, op.Data})
		}
	}
	switch op.Kind {
	case Link:
		s[op.To] = Entry{e.Type, e.Size, slices.Clone(e.Extents), op.N}
	case Rename, Replace:
		s[op.To] = Entry{e.Type, e.Size, e.Extents, op.N}
		*e = Entry{Op: op.N}
	default:
		e.Op = op.N
	}
}

// Newest returns the last operation whose data the state holds.
func (s State) Newest() (op uint64) {
	for _, e := range s {
		for _, x := range e.Extents {
			op = max(op, x.Op)
		}
	}
	return op
}
