package schedule

import (
	"math"
	"slices"
	"strings"

	"github.com/churn-project/churn/internal/stamp"
)

// An ID names a lane. The numbers are stored in stamps and witness lines.
type ID uint8

const (
	Rotation ID = iota
	Shapes
	Extents
	Replaced
	Log
	Pages
	DirectPages
	MappedPages
	Names
	Links
	Cold
	Lanes // how many there are
)

var laneNames = [Lanes]string{"rotation", "shapes", "extents", "replace", "log", "pages", "direct", "mapped", "names", "links", "cold"}

func (id ID) String() string { return laneNames[id] }

// Progress counts operations, lane by lane.
type Progress [Lanes]uint64

// Raise lifts each count to the other's, if that is higher.
func (p *Progress) Raise(other Progress) {
	for lane, n := range other {
		p[lane] = max(p[lane], n)
	}
}

// Beyond returns how many operations p has that the other has not.
func (p Progress) Beyond(other Progress) (n uint64) {
	for lane := range p {
		n += p[lane] - min(p[lane], other[lane])
	}
	return n
}

// Params are all that a schedule depends on. The rotation needs none of them.
type Params struct {
	Scratch uint64  `json:"-"`
	Block   int64   `json:"block"` // the volume's block size
	Scale   int64   `json:"scale"` // 1 to MaxScale; larger volumes get larger files
	Cold    []Batch `json:"cold,omitempty"`
}

// A Batch is a number of cold files of one size.
type Batch struct {
	Files int   `json:"files"`
	Size  int64 `json:"size"`
}

// A Lane is a sequence of operations on paths that no other lane touches.
type Lane struct {
	ID    ID
	Paths []string // relative to the scratch; a folder precedes its content
	// Length is the number of operations. Only the cold lane has an end.
	Length uint64
	// Largest is the most bytes that a file ever holds, and Footprint the most
	// that all hold together.
	Largest, Footprint int64
	// Quiet bounds how many operations follow one before newer data shows.
	Quiet uint64

	scratch uint64
	setup   []Op
	round   uint64            // so many steps rewrite everything; 0 for never
	step    func(k uint64) Op // the kth operation after the setup
}

// Lane returns the lane with the given id.
func (p Params) Lane(id ID) *Lane {
	l := &Lane{ID: id, Length: math.MaxUint64, scratch: p.Scratch}
	if id != Rotation {
		l.Paths, l.setup = []string{id.String()}, []Op{{Kind: Mkdir}}
	}
	switch id {
	case Rotation:
		l.rotation()
	case Shapes:
		l.shapes(p)
	case Extents:
		l.extents(p)
	case Replaced:
		l.replace(p)
	case Log:
		l.log(p)
	case Pages:
		l.pages(p, Buffered)
	case DirectPages:
		l.pages(p, Direct)
	case MappedPages:
		l.pages(p, Mapped)
	case Names:
		l.names(p)
	case Links:
		l.links(p)
	case Cold:
		l.cold(p)
	}
	return l
}

// Op returns operation n, counted from 0.
func (l *Lane) Op(n uint64) Op {
	var op Op
	if setup := uint64(len(l.setup)); n < setup {
		op = l.setup[n]
	} else {
		op = l.step(n - setup)
	}
	op.N = n
	if op.Writes() && op.Data.Style == Zeros {
		op.Data = l.stamped(op.Path, n)
	}
	return op
}

func (l *Lane) stamped(path int, n uint64) Source {
	return Source{Style: Stamped, Origin: stamp.Origin{Scratch: l.scratch, Op: n, File: uint32(path), Lane: uint8(l.ID)}}
}

// add gives the lane paths inside its folder, and returns the first one's index.
func (l *Lane) add(names ...string) int {
	first := len(l.Paths)
	for _, name := range names {
		l.Paths = append(l.Paths, l.Paths[0]+"/"+name)
	}
	return first
}

// IsFolder reports whether a path is a folder whenever it exists.
func (l *Lane) IsFolder(path int) bool { return !strings.Contains(l.Paths[path], ".") }

// Held reports whether path ever holds what the write o, one of l's, wrote.
// Data keeps its stamps when it is renamed or linked.
func (l *Lane) Held(path int, o stamp.Origin) bool {
	if int(o.File) == path || l.round == 0 {
		return int(o.File) == path
	}
	s := l.State(o.Op)
	for n := range l.Quiet {
		s.apply(l.Op(o.Op + n))
		if slices.ContainsFunc(s[path].Extents, func(x Extent) bool { return x.Data.Origin == o }) {
			return true
		}
	}
	return false
}

// InPlace reports whether the lane overwrites, so that a sound file of it
// holds many writes.
func (id ID) InPlace() bool { return id == Pages || id == DirectPages || id == MappedPages }

// MostNames returns how many names one of the lane's files can have. The
// temporary file of a replacement may survive as a second one, and a file
// that a rename leaves in both folders is a finding, not someone's tampering.
func (l *Lane) MostNames() uint64 {
	if l.ID == Links || l.ID == Replaced || l.ID == Names {
		return 2
	}
	return 1
}
