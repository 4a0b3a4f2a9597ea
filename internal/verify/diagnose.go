package verify

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/stamp"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/pattern"
)

// The symptoms.
const (
	missing     = "missing"
	resurrected = "resurrected"
	empty       = "empty"
	short       = "short"
	long        = "long"
	zeroed      = "zeroed"
	rolledBack  = "rolled back"
	mixed       = "mixed"
	stray       = "stray data"
	garbled     = "garbled"
	readError   = "read error"
)

// A fault is a finding with what it takes to weigh and count it.
type fault struct {
	verdict.Finding
	bytes int64    // how much is wrong
	ops   []uint64 // whose work that is
}

// weight ranks explanations of the same file: the lightest is the likeliest.
func weight(faults []fault) (w int64) {
	for _, f := range faults {
		w += stamp.Size + f.bytes
	}
	return w
}

// maxRanges is how many bad ranges of one file get a finding each. The rest
// share one for each kind.
const maxRanges = 8

// diagnose says how a path differs from e, its entry after n operations.
func (j *judge) diagnose(path int, e *schedule.Entry, n uint64) []fault {
	c := &j.files[path]
	whole := func(kind verdict.Kind, symptom, detail string) []fault {
		return []fault{{verdict.Finding{Kind: kind, Symptom: symptom, Detail: detail}, max(c.size, e.Size), []uint64{e.Op}}}
	}
	var faults []fault
	var spans []verdict.Span
	if c.typ == schedule.File && c.size > 0 {
		faults, spans = j.ranges(path, e)
		if j.ID == schedule.Rotation && c.err == nil && !slices.ContainsFunc(c.runs, func(r run) bool { return r.class == stamped }) {
			faults = j.diagnosePattern(path, e, n)
		}
	}
	onlyLost := !slices.ContainsFunc(faults, func(f fault) bool { return f.Kind != verdict.Lost })
	switch {
	case c.err != nil && len(c.runs) == 0:
		faults = whole(verdict.Unreadable, readError, fmt.Sprintf("cannot be read: %v", c.err))
	case c.typ == schedule.Absent:
		faults = whole(verdict.Lost, missing, "is missing")
	case e.Type == schedule.Absent && onlyLost:
		faults = whole(verdict.Lost, resurrected, "is there, although it was deleted or renamed")
	case c.size == 0:
		faults = whole(verdict.Lost, empty, fmt.Sprintf("is empty and should hold %d bytes", e.Size))
	case len(faults) > 0:
	case c.size < e.Size:
		faults = whole(verdict.Lost, short, fmt.Sprintf("is short: %d of %d bytes", c.size, e.Size))
		faults[0].bytes = e.Size - c.size
		for _, x := range e.Extents {
			if x.To > c.size {
				faults[0].ops = append(faults[0].ops, x.Op)
			}
		}
	default:
		faults = whole(verdict.Lost, long, fmt.Sprintf("has %d bytes and should have %d", c.size, e.Size))
	}
	spans = verdict.Extend(spans, c.size, e.Size, verdict.Missing)
	for i := range faults {
		faults[i].Lane, faults[i].File, faults[i].Map = j.ID.String(), inScratch(j.Paths[path]), spans
	}
	return faults
}

// ranges returns a fault for each stretch of a file that differs from e, with
// like neighbours merged, and the map of the file.
func (j *judge) ranges(path int, e *schedule.Entry) (faults []fault, spans []verdict.Span) {
	c := &j.files[path]
	landed := map[uint64]bool{} // the writes of which anything is there
	for p := range c.pieces(e, e) {
		if p.b.Data.Style != schedule.Zeros && p.holds(p.b.Data) {
			landed[p.b.Data.Origin.Op] = true
		}
	}
	for p := range c.pieces(e, e) {
		if p.holds(p.b.Data) {
			spans = verdict.Extend(spans, p.from, p.to, verdict.New)
			continue
		}
		f, holds := j.classify(path, p, landed[cmp.Or(p.b.Data.Origin.Op, p.b.Op)])
		spans = verdict.Extend(spans, p.from, p.to, holds)
		i := len(faults) - 1
		for ; i >= 0; i-- {
			if g := &faults[i]; g.Symptom == f.Symptom && (len(faults) >= maxRanges || g.Range.Offset+g.Range.Length == p.from) {
				break
			}
		}
		if i < 0 {
			f.Range = &verdict.Range{Offset: p.from}
			i, faults = len(faults), append(faults, fault{Finding: f})
		} else if f.Symptom == garbled {
			faults[i].Detail = nobodys
		}
		g := &faults[i]
		g.Range.Length, g.bytes = p.to-g.Range.Offset, g.bytes+p.to-p.from
		if !slices.Contains(g.ops, p.b.Op) {
			g.ops = append(g.ops, p.b.Op)
		}
	}
	for i, f := range faults {
		where := fmt.Sprintf("bytes %d to %d of %d", f.Range.Offset, f.Range.Offset+f.Range.Length-1, c.size)
		if f.bytes < f.Range.Length {
			where = fmt.Sprintf("%d of the %s", f.bytes, where)
		}
		faults[i].Detail = "has " + where + " " + f.Detail
	}
	return faults, spans
}

const nobodys = "that no write produced"

// classify says what a wrong piece holds instead. partly says whether any of
// the write that belongs there has landed.
func (j *judge) classify(path int, p *piece, partly bool) (verdict.Finding, verdict.Holds) {
	finding := func(kind verdict.Kind, symptom, detail string, holds verdict.Holds) (verdict.Finding, verdict.Holds) {
		return verdict.Finding{Kind: kind, Symptom: symptom, Detail: detail}, holds
	}
	origin, shift, known := p.origin, p.shift, p.known
	_, diverges := pattern.FirstDivergence(p.block)
	switch {
	case p.class == unreadable:
		return finding(verdict.Unreadable, readError, fmt.Sprintf("unreadable: %v", j.files[path].err), verdict.Missing)
	case p.class == strays:
		return finding(verdict.Misplaced, stray, "that belong elsewhere", verdict.Foreign)
	case p.holds(schedule.Source{}), known && shift == 0 && origin == p.b.Data.Origin:
		return finding(verdict.Lost, zeroed, "zeroed", verdict.Zeros)
	case known && (shift != 0 || !j.owns(origin) || !j.Held(path, origin)):
		return finding(verdict.Misplaced, stray, "that belong "+j.home(origin, p.from+shift), verdict.Foreign)
	case known && partly:
		return finding(verdict.Torn, mixed, fmt.Sprintf("from operation %d, amid those of operation %d", origin.Op, p.b.Op), verdict.Old)
	case known:
		return finding(verdict.Lost, rolledBack, fmt.Sprintf("from operation %d, not operation %d", origin.Op, p.b.Op), verdict.Old)
	case len(p.block) >= 32 && !diverges:
		return finding(verdict.Misplaced, stray, "that belong to a file of the rotation", verdict.Old)
	case p.class == raw:
		return finding(verdict.Corrupt, garbled, nobodys+flips(p), verdict.Foreign)
	}
	return finding(verdict.Corrupt, garbled, nobodys, verdict.Foreign)
}

// flips describes a piece that is wrong by only a few bits.
func flips(p *piece) string {
	var count, first int
	for i, b := range slices.Backward(p.expected(p.b.Data)) {
		if b != p.bytes[i] {
			count, first = count+bits.OnesCount8(b^p.bytes[i]), i
		}
	}
	if count > 32 {
		return ""
	}
	return fmt.Sprintf(" (%s flipped, at byte %d)", verdict.Count(count, "bit"), p.from+int64(first))
}

// home says where a stamped block was written to.
func (j *judge) home(o stamp.Origin, offset int64) string {
	if o.Scratch != j.scratch {
		return fmt.Sprintf("to another scratch (%016x)", o.Scratch)
	}
	if int(o.Lane) >= len(j.lanes) || j.lanes[o.Lane] == nil || int(o.File) >= len(j.lanes[o.Lane].Paths) {
		return "to a file that the manifest does not know"
	}
	l, file := j.lanes[o.Lane], int(o.File)
	if l.ID == schedule.Replaced {
		file = l.Op(o.Op).To
	}
	return fmt.Sprintf("to %s at byte %d (operation %d)", l.Paths[file], offset, o.Op)
}
