package trace

import (
	"cmp"
	"slices"
	"sort"
)

// An Extent is a run of bytes on a disk, from From up to but not including To.
type Extent struct{ From, To int64 }

func (e Extent) Len() int64 { return max(e.To-e.From, 0) }

// Within returns the part of e that lies inside other. It may be empty.
func (e Extent) Within(other Extent) Extent {
	return Extent{max(e.From, other.From), min(e.To, other.To)}
}

// Extents are in order, and neither overlap nor touch.
type Extents []Extent

// Merge makes Extents of any extents, in their place.
func Merge(extents []Extent) Extents {
	slices.SortFunc(extents, func(a, b Extent) int { return cmp.Compare(a.From, b.From) })
	merged := Extents(extents[:0])
	for _, e := range extents {
		merged = merged.Add(e)
	}
	return merged
}

// Add appends an extent that begins no earlier than the last one.
func (s Extents) Add(e Extent) Extents {
	switch n := len(s) - 1; {
	case e.Len() == 0:
	case n >= 0 && s[n].To >= e.From:
		s[n].To = max(s[n].To, e.To)
	default:
		s = append(s, e)
	}
	return s
}

// Len returns the sum of the lengths.
func (s Extents) Len() (n int64) {
	for _, e := range s {
		n += e.Len()
	}
	return n
}

// Touching returns the extents that overlap e.
func (s Extents) Touching(e Extent) Extents {
	s = s[sort.Search(len(s), func(i int) bool { return s[i].To > e.From }):]
	return s[:sort.Search(len(s), func(i int) bool { return s[i].From >= e.To })]
}

// Without returns the parts of s that lie outside other.
func (s Extents) Without(other Extents) (rest Extents) {
	for _, e := range s {
		for _, hole := range other.Touching(e) {
			rest, e.From = rest.Add(Extent{e.From, hole.From}), hole.To
		}
		rest = rest.Add(e)
	}
	return rest
}

// Insert adds an extent anywhere, in s's place.
func (s Extents) Insert(e Extent) Extents {
	if e.Len() == 0 {
		return s
	}
	from := sort.Search(len(s), func(i int) bool { return s[i].To >= e.From })
	to := sort.Search(len(s), func(i int) bool { return s[i].From > e.To })
	if from < to {
		e = Extent{min(e.From, s[from].From), max(e.To, s[to-1].To)}
	}
	return slices.Replace(s, from, to, e)
}
