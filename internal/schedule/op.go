// Package schedule says what a run does and what the disk holds afterwards.
//
// Get the lanes from [Params.Lane]. The writer executes [Lane.Op], and the
// verifier predicts with [Lane.State] and [Op.Permits]. All are pure functions
// of the parameters and the operation's number, and all are part of the stored
// format: a change here makes existing scratches look damaged.
package schedule

import (
	"fmt"
	"iter"

	"github.com/churn-project/churn/internal/stamp"
	"github.com/churn-project/churn/pattern"
)

// A Kind is a way to change the filesystem.
type Kind uint8

const (
	Rewrite   Kind = iota // create or truncate Path, and write it
	Replace               // rewrite Path, then rename it to To
	Append                // write at the end of Path
	Overwrite             // write inside Path
	Truncate              // make Path Size bytes long
	Rename                // rename Path to To
	Link                  // give Path the second name To
	Delete
	Mkdir
	Rmdir
)

// A Route is how written bytes travel to the kernel.
type Route uint8

const (
	Buffered Route = iota
	Direct
	Mapped
)

// An Op is one step of a lane, durable before the next begins.
type Op struct {
	N            uint64
	Kind         Kind
	Route        Route
	Allocate     bool // preallocate the first half of the file
	Path, To     int  // indexes into the lane's Paths
	Offset, Size int64
	Stripe       int64 // if set, every second stripe of this length stays unwritten
	Data         Source
}

// Ranges yields the start and end of each range that op writes.
func (op *Op) Ranges() iter.Seq2[int64, int64] {
	return func(yield func(from, to int64) bool) {
		end, length := op.Offset+op.Size, op.Size
		if op.Stripe > 0 {
			length = op.Stripe
		}
		for at := op.Offset; at < end && yield(at, min(at+length, end)); {
			at += 2 * length
		}
	}
}

// Writes reports whether op writes data.
func (op *Op) Writes() bool { return op.Kind <= Overwrite }

// Twin returns the path that one of the lane's renames moves path to, or from.
func (l *Lane) Twin(path int) (other int, found bool) {
	for n := range min(Files*l.round, l.Length) {
		if op := l.Op(n); op.Kind == Rename && (op.Path == path || op.To == path) {
			return op.Path + op.To - path, true
		}
	}
	return 0, false
}

// Describe says what op, one of l's, does.
func (l *Lane) Describe(op Op) string {
	path, to := l.Paths[op.Path], l.Paths[op.To]
	switch op.Kind {
	case Rewrite:
		return fmt.Sprintf("write %s (%d bytes)", path, op.Size)
	case Replace:
		return fmt.Sprintf("replace %s (%d bytes)", to, op.Size)
	case Append:
		return fmt.Sprintf("append %d bytes to %s", op.Size, path)
	case Overwrite:
		return fmt.Sprintf("overwrite %d bytes of %s at %d", op.Size, path, op.Offset)
	case Truncate:
		return fmt.Sprintf("truncate %s to %d bytes", path, op.Size)
	case Rename:
		return fmt.Sprintf("rename %s to %s", path, to)
	case Link:
		return fmt.Sprintf("link %s to %s", path, to)
	case Mkdir:
		return "make the folder " + path
	}
	return "delete " + path
}

// A Style is a kind of content.
type Style uint8

const (
	Zeros Style = iota
	Pattern
	Stamped
)

// A Source is content that is known at every offset. The zero value is zeros.
type Source struct {
	Style  Style
	Gen    uint8        // for Pattern
	Origin stamp.Origin // for Stamped
}

// Fill overwrites buf with the content from offset on.
func (s *Source) Fill(buf []byte, offset int64) {
	switch s.Style {
	case Pattern:
		pattern.Fill(buf, pattern.ByteAt(s.Gen, uint64(offset)))
	case Stamped:
		stamp.Fill(buf, s.Origin, offset)
	default:
		clear(buf)
	}
}
