// Package crash turns a log of writes and a model of a drive into the states
// that a power cut can leave. It touches no system.
//
// Make a [Recording] with [New]. [Recording.States] chooses states for a sweep,
// [Recording.Cut] one for a cut at the very end, and [Recording.Image] gives
// the bytes of either.
package crash

import (
	"fmt"
	"io"
	"math/bits"
	"slices"
	"sort"

	"github.com/churn-project/churn/internal/trace"
)

// A Drive is a model of what a drive keeps when the power goes.
type Drive string

const (
	// Honest keeps what was flushed, and any part of what was written since.
	Honest Drive = "honest"
	// IgnoresFlush may also lose any part of the last Cache bytes written.
	IgnoresFlush Drive = "ignores-flush"
)

// Cache is the size of the volatile cache of a drive that ignores flushes.
const Cache = 1 << 20

// DefaultTear is the tear size that filesystems count on.
const DefaultTear = 4096

// A Model is a drive, and the size of the aligned pieces that it writes whole.
type Model struct {
	Drive Drive `json:"drive"`
	Tear  int64 `json:"tear_size"`
}

// Check returns what is wrong with the model, if anything is.
func (m Model) Check() error {
	if m.Drive != Honest && m.Drive != IgnoresFlush {
		return fmt.Errorf("unknown drive %q\nuse --drive %s or --drive %s", m.Drive, Honest, IgnoresFlush)
	}
	if m.Tear < 512 || m.Tear > Cache || bits.OnesCount64(uint64(m.Tear)) != 1 {
		return fmt.Errorf("a drive cannot tear at %d bytes\ngive --tear-size a power of two from 512 to 1MiB", m.Tear)
	}
	return nil
}

// A Disk is the content of a disk, and says where it may be other than zeros.
type Disk interface {
	io.ReaderAt
	Size() int64
	Data() (trace.Extents, error)
}

// A Recording is a starting disk and the writes that followed. It never
// changes, so any number of goroutines may use it.
type Recording struct {
	Model
	Writes []Write
	Marks  []Mark
	// Flushes holds, for each flush, the number of writes before it.
	Flushes []int
	// From is the number of writes that every state holds, as the making of
	// the filesystem. Set it before asking for states.
	From int

	base     Disk
	log      io.ReaderAt
	data     []trace.Extents // of the base, and after each stage of the writes
	touches  []touch
	newest   []summary
	discards []int
	// ceiling[n] is the most marks that a cut can follow if it keeps no write
	// past the first n, and oldest[n] the first write still volatile once n
	// have been issued. Both run one further, to the end of the log.
	ceiling, oldest []int
}

// A Write is a write or a discard.
type Write struct {
	trace.Extent
	Discard bool

	at    int64 // of the data in the log
	piece int64 // the number of its first piece, counted through all writes
	due   moment
}

// A Mark is a note in the log, made once so many writes had been issued.
type Mark struct {
	Text   string
	Writes int
}

// A moment is a point in the log, as the counts of what came before it. A
// write that never becomes durable is due after one write more than there are.
type moment struct{ writes, marks int }

// New indexes the entries that [trace.Read] found in log.
func New(base Disk, log io.ReaderAt, entries []trace.Entry, m Model) (*Recording, error) {
	if err := m.Check(); err != nil {
		return nil, err
	}
	r := &Recording{Model: m, base: base, log: log}
	var piece, bytes int64
	var unflushed, cached []int
	var written []int64 // bytes, up to and including each write
	hold := func(i int) {
		w := &r.Writes[i]
		w.due = moment{len(r.Writes), len(r.Marks)}
	}
	for _, e := range entries {
		if e.Flags&trace.Mark != 0 {
			r.Marks = append(r.Marks, Mark{e.Text, len(r.Writes)})
		}
		if e.Flags&trace.Flush != 0 {
			r.Flushes = append(r.Flushes, len(r.Writes))
			for _, i := range unflushed {
				hold(i)
			}
			unflushed = unflushed[:0]
		}
		if e.Len() == 0 {
			continue
		}
		w := Write{Extent: e.Extent, Discard: e.Flags&trace.Discard != 0, at: e.At, piece: piece}
		i := len(r.Writes)
		r.Writes, piece = append(r.Writes, w), piece+r.pieces(w)
		if e.Flags&trace.FUA != 0 {
			hold(i)
		} else {
			unflushed = append(unflushed, i)
		}
		if !w.Discard {
			bytes += w.Len()
		}
		if m.Drive == IgnoresFlush {
			written, cached = append(written, bytes), append(cached, i)
			for ; bytes-written[cached[0]] > Cache; cached = cached[1:] {
				hold(cached[0]) // moments only grow, so the later of the two stands
			}
		}
	}
	for _, i := range slices.Concat(unflushed, cached) {
		r.Writes[i].due = moment{len(r.Writes) + 1, len(r.Marks)}
	}
	r.bound()
	return r, r.index()
}

func (r *Recording) bound() {
	n := len(r.Writes)
	r.ceiling, r.oldest = make([]int, n+1), make([]int, n+2)
	r.ceiling[n] = len(r.Marks)
	for i := n - 1; i >= 0; i-- {
		r.ceiling[i] = min(r.ceiling[i+1], r.Writes[i].due.marks)
	}
	for issued, i := 0, 0; issued < len(r.oldest); issued++ {
		for i < n && r.Writes[i].due.writes < issued {
			i++
		}
		r.oldest[issued] = i
	}
}

// pieces returns into how many pieces a write can tear. A discard is one.
func (r *Recording) pieces(w Write) int64 {
	if w.Discard {
		return 1
	}
	return (w.To-1)/r.Tear - w.From/r.Tear + 1
}

// firstPiece returns the number of pieces in the first n writes.
func (r *Recording) firstPiece(n int) int64 {
	if n == 0 {
		return 0
	}
	return r.Writes[n-1].piece + r.pieces(r.Writes[n-1])
}

// span returns the pieces of the writes from one up to another.
func (r *Recording) span(from, to int) trace.Extent {
	return trace.Extent{From: r.firstPiece(from), To: r.firstPiece(to)}
}

// owner returns the write that a piece belongs to.
func (r *Recording) owner(piece int64) int {
	return sort.Search(len(r.Writes), func(i int) bool { return r.Writes[i].piece > piece }) - 1
}

// place returns where on the disk those of the pieces lie that are write i's.
func (r *Recording) place(i int, pieces trace.Extent) trace.Extent {
	w := r.Writes[i]
	if w.Discard {
		return w.Extent
	}
	shift := w.From/r.Tear - w.piece
	return w.Within(trace.Extent{From: (pieces.From + shift) * r.Tear, To: (pieces.To + shift) * r.Tear})
}
