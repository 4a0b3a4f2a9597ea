package verify

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/stamp"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/pattern"
)

// diagnosePattern says how a file of the rotation differs from e, other than
// by being short. Its blocks have no checksum and any byte suits some
// generation, so every break in the pattern counts as a tear, unless zeros
// explain it or nothing of the pattern is left.
func (j *judge) diagnosePattern(path int, e *schedule.Entry, n uint64) []fault {
	c := &j.files[path]
	data := make([]byte, c.runs[len(c.runs)-1].to)
	for _, r := range c.runs {
		copy(data[r.from:], r.bytes)
	}
	one := func(kind verdict.Kind, symptom string, from int, detail string) []fault {
		f := verdict.Finding{Kind: kind, Symptom: symptom, Detail: detail, Range: &verdict.Range{Offset: int64(from), Length: c.size - int64(from)}}
		return []fault{{f, f.Range.Length, []uint64{e.Op}}}
	}
	at, diverges := pattern.FirstDivergence(data)
	switch hole := firstHole(c, data, at); {
	case !diverges:
	case hole >= 0:
		return one(verdict.Lost, zeroed, hole, fmt.Sprintf("has zeros at byte %d of %d", hole, c.size))
	case !hasPattern(data):
		return one(verdict.Corrupt, garbled, 0, fmt.Sprintf("has %d bytes %s", c.size, nobodys))
	default:
		return one(verdict.Torn, mixed, at, fmt.Sprintf("diverges at byte %d of %d (block %d, offset %d within it)", at, c.size, at/stamp.Size, at%stamp.Size))
	}
	gen, want := data[0], e.At(0)
	if want.Data.Style == schedule.Pattern && gen == want.Data.Gen && c.size <= e.Size {
		return nil
	}
	// The file is whole, so which write was it? Another file's content of the
	// moment is likelier than this file's of long ago, and that than the rest.
	writes := schedule.WritesOf(gen, n-min(n, schedule.RotationPeriod), n+j.Quiet)
	writes = slices.DeleteFunc(writes, func(w uint64) bool { return j.Op(w).Size != c.size })
	if len(writes) > 0 {
		last := writes[len(writes)-1]
		owner := j.Op(last).Path
		ours := slices.ContainsFunc(writes, func(w uint64) bool { return j.Op(w).Path == path%schedule.Files })
		if owner != path%schedule.Files && (!ours || last+3*j.Quiet >= n) {
			return one(verdict.Misplaced, stray, 0, fmt.Sprintf("holds what belongs to %s (operation %d)", j.Paths[owner], last))
		}
	}
	return one(verdict.Lost, rolledBack, 0, fmt.Sprintf("holds generation %d (%d bytes), not generation %d (%d bytes) of operation %d", gen, c.size, want.Data.Gen, e.Size, want.Op))
}

// firstHole returns where the zeros begin in a file that is one generation
// but for zeroed blocks or a zeroed tail, or -1 for any other file.
func firstHole(c *content, data []byte, divergence int) int {
	if len(data)-divergence > 8 && len(bytes.TrimRight(data, "\x00")) <= divergence {
		return min(divergence, len(bytes.TrimRight(data, "\x00")))
	}
	hole, source := -1, c.source()
	for _, r := range c.runs {
		switch {
		case r.class != zeros && !r.holds(source):
			return -1
		case r.class == zeros && hole < 0:
			hole = int(r.from)
		}
	}
	return hole
}

// hasPattern reports whether any 16 bytes of data continue one generation.
func hasPattern(data []byte) bool {
	for part := range slices.Chunk(data, 16) {
		if _, diverges := pattern.FirstDivergence(part); !diverges && len(part) == min(16, len(data)) {
			return true
		}
	}
	return false
}

// source returns the write that the first data in a file says it is from.
func (c *content) source() schedule.Source {
	for _, r := range c.runs {
		switch r.class {
		case stamped:
			return schedule.Source{Style: schedule.Stamped, Origin: r.origin}
		case raw: // walk on to where the pattern is back at its start
			back := pattern.Period - uint64(pattern.ByteAt(0, uint64(r.from)))
			return schedule.Source{Style: schedule.Pattern, Gen: pattern.ByteAt(r.bytes[0], back)}
		}
	}
	return schedule.Source{}
}
