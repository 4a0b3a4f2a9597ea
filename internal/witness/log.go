package witness

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"maps"
	"regexp"
	"slices"

	"github.com/churn-project/churn/internal/schedule"
)

// A Log is what a witness saw. Its size depends on the number of runs, not of
// lines, and the order of the lines does not matter. The zero value is empty.
type Log struct {
	scratches map[uint64]*History
}

// A History is what a witness saw of one scratch.
type History struct {
	Scratch uint64
	Places  []uint32
	Reset   bool
	runs    map[Run]*Sighting
}

// A Sighting is what a witness saw of one run.
type Sighting struct {
	Run   Run
	Start *schedule.Progress // nil if that line was not seen
	Acked schedule.Progress
}

// Add takes note of one line.
func (log *Log) Add(l Line) {
	h := log.scratches[l.Scratch]
	if h == nil {
		if log.scratches == nil {
			log.scratches = map[uint64]*History{}
		}
		h = &History{Scratch: l.Scratch, runs: map[Run]*Sighting{}}
		log.scratches[l.Scratch] = h
	}
	if l.Verb == Reset {
		h.Reset = true
		return
	}
	if !slices.Contains(h.Places, l.Place) {
		h.Places = append(h.Places, l.Place)
	}
	s := h.runs[l.Run]
	if s == nil {
		s = &Sighting{Run: l.Run}
		h.runs[l.Run] = s
	}
	if l.Verb == Start {
		start := l.Counts
		s.Start = &start
	}
	s.Acked.Raise(l.Counts)
}

// Of returns the history of a scratch, or nil if no run of it was seen.
func (log *Log) Of(scratch uint64) *History {
	if h := log.scratches[scratch]; h != nil && len(h.runs) > 0 {
		return h
	}
	return nil
}

// At returns the scratches that were seen in a place and not reset since.
func (log *Log) At(place uint32) []*History {
	var found []*History
	for _, id := range slices.Sorted(maps.Keys(log.scratches)) {
		if h := log.scratches[id]; !h.Reset && slices.Contains(h.Places, place) {
			found = append(found, h)
		}
	}
	return found
}

// Runs returns the runs that were seen, oldest first.
func (h *History) Runs() []*Sighting {
	return slices.SortedFunc(maps.Values(h.runs), func(a, b *Sighting) int {
		return cmp.Or(cmp.Compare(a.Run.Number, b.Run.Number), cmp.Compare(a.Run.Nonce, b.Run.Nonce))
	})
}

// Acked returns the most that any run acknowledged.
func (h *History) Acked() (most schedule.Progress) {
	for _, s := range h.runs {
		most.Raise(s.Acked)
	}
	return most
}

// ReadFrom adds every intact line in a capture of any size.
func (log *Log) ReadFrom(r io.Reader) (int64, error) {
	return Scan(r, log.Add)
}

// longest is far more than a line takes, even as UTF-16 with colours.
const longest = 4096

// escapes matches terminal control sequences.
var escapes = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\([0-B])`)

// Scan calls found for every intact line in r. Lines are ASCII, so dropping
// NULs is all it takes to read UTF-16, and the noise of a dying serial port.
func Scan(r io.Reader, found func(Line)) (read int64, err error) {
	lines := bufio.NewReaderSize(r, 64<<10)
	var text []byte
	for {
		part, err := lines.ReadSlice('\n')
		read += int64(len(part))
		text = append(text, part...)
		if bytes.IndexByte(text, 0) >= 0 {
			text = slices.DeleteFunc(text, func(b byte) bool { return b == 0 })
		}
		if bytes.IndexByte(text, 0x1b) >= 0 {
			text = escapes.ReplaceAll(text, nil)
		}
		for rest := text; ; rest = rest[len(tag):] {
			at := bytes.Index(rest, []byte(tag))
			if at < 0 {
				break
			}
			rest = rest[at:]
			switch l, err := parse(rest[:min(len(rest), longest/8)]); err {
			case nil:
				found(l)
			case ErrNewer:
				return read, err
			}
		}
		switch err {
		case nil:
			text = text[:0]
		case bufio.ErrBufferFull: // a line may straddle the cut; seeing one twice is harmless
			text = append(text[:0], text[max(0, len(text)-longest):]...)
		case io.EOF:
			return read, nil
		default:
			return read, err
		}
	}
}
