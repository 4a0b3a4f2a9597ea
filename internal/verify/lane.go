package verify

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/stamp"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/pattern"
)

// A judge holds the files of one lane against its schedule.
type judge struct {
	*schedule.Lane
	lanes    *[schedule.Lanes]*schedule.Lane // to say where strays belong
	scratch  uint64
	files    []content
	volatile bool // names are not to be judged
}

// A moment is the lane after n operations, perhaps with the next in flight.
type moment struct {
	n             uint64
	before, after schedule.State
	op            *schedule.Op // nil if nothing is in flight
}

func (j *judge) moment(n uint64, inFlight bool) moment {
	m := moment{n: n, before: j.State(n)}
	m.after = m.before
	if inFlight && n < j.Length {
		op := j.Op(n)
		m.op, m.after = &op, m.before.After(op)
	}
	return m
}

// touches reports whether the operation in flight changes path.
func (m *moment) touches(path int) bool {
	return m.op != nil && (path == m.op.Path || path == m.op.To && m.op.To != 0)
}

// permits reports whether path holds something that the moment allows.
func (j *judge) permits(m *moment, path int) bool {
	c, before, after := &j.files[path], &m.before[path], &m.after[path]
	switch {
	case !m.touches(path):
		return c.is(before)
	case m.op.Kind == schedule.Replace && path == m.op.Path:
		return c.err == nil
	case m.op.Kind == schedule.Rename && path == m.op.To:
		return c.is(j.destination(m))
	case c.is(before), c.is(after):
		return true
	}
	permit, partial := m.op.Permits(before, after)
	return partial && c.typ == schedule.File && c.within(permit, before, after)
}

// destination returns what the new name of a rename in flight must hold: it
// has changed exactly if the old name is gone.
func (j *judge) destination(m *moment) *schedule.Entry {
	if j.files[m.op.Path].typ == schedule.Absent {
		return &m.after[m.op.To]
	}
	return &m.before[m.op.To]
}

func (j *judge) fits(m moment) bool {
	for path := range j.files {
		if !j.permits(&m, path) {
			return false
		}
	}
	return true
}

// faults returns what is wrong at a moment.
func (j *judge) faults(m moment) (all []fault) {
	for path := range j.files {
		if j.permits(&m, path) {
			continue
		}
		var found []fault
		switch {
		case !m.touches(path):
			found = j.diagnose(path, &m.before[path], m.n)
		case m.op.Kind == schedule.Rename && path == m.op.To:
			found = j.diagnose(path, j.destination(&m), m.n)
		default:
			found = j.diagnose(path, &m.before[path], m.n)
			if other := j.diagnose(path, &m.after[path], m.n+1); weight(other) < weight(found) {
				found = other
			}
		}
		all = append(all, found...)
	}
	if j.volatile {
		all = slices.DeleteFunc(all, func(f fault) bool {
			return f.Symptom == missing || f.Symptom == resurrected || f.Symptom == rolledBack && !j.ID.InPlace()
		})
	}
	return all
}

// candidates returns, highest first, every count from low to high that the
// data in the files points to, and those just after floor.
func (j *judge) candidates(floor, low, high uint64) []uint64 {
	found := map[uint64]bool{}
	after := func(op uint64) {
		for n := max(op, low); n <= min(op+j.Quiet, high, j.Length); n++ {
			found[n] = true
		}
	}
	after(0)
	after(floor)
	var newest []uint64
	for path, c := range j.files {
		if len(c.runs) > 0 && c.runs[0].class == raw && j.ID == schedule.Rotation {
			for _, n := range schedule.WritesOf(c.runs[0].bytes[0]%pattern.Period, low-min(low, j.Quiet), high+1) {
				if j.Op(n).Path == path%schedule.Files {
					after(n)
				}
			}
		}
		for _, r := range c.runs {
			if r.class == stamped && j.owns(r.origin) {
				newest = append(newest, r.origin.Op)
			}
		}
	}
	slices.Sort(newest)
	newest = slices.Compact(newest)
	for _, op := range newest[max(0, len(newest)-3):] {
		after(op)
	}
	return slices.SortedFunc(maps.Keys(found), func(a, b uint64) int { return cmp.Compare(b, a) })
}

func (j *judge) owns(o stamp.Origin) bool {
	return o.Scratch == j.scratch && o.Lane == uint8(j.ID) && o.Op < min(j.Length, 1<<62)
}

// rule finds how far the lane got and what is wrong with it, given the
// manifest's record and the most that the witness saw acknowledged.
func (j *judge) rule(record scratch.Lane, witnessed uint64) (Lane, []verdict.Finding) {
	owed := min(max(record.Acked, witnessed), j.Length)
	settled := record.Settled && owed == record.Acked && !j.volatile
	ceiling := uint64(math.MaxUint64)
	switch {
	case settled:
		ceiling = owed
	case j.ID == schedule.Rotation && !j.volatile:
		ceiling = record.Acked + scratch.Checkpoint
	}
	report := Lane{Name: j.ID.String(), Acknowledged: owed}
	likely := []uint64{owed}
	if !settled {
		likely = j.candidates(owed, owed, min(ceiling, j.horizon(owed)))
	}
	for _, n := range likely {
		if m := j.moment(n, !settled); j.fits(m) {
			j.describe(&report, m)
			return report, nil
		}
	}
	if len(likely) == 0 {
		likely = j.candidates(owed, owed, j.horizon(owed))
	}
	if j.volatile { // lost names hide the count, so claim the least that excuses the rest
		for _, n := range slices.Backward(likely) {
			if m := j.moment(n, true); len(j.faults(m)) == 0 {
				j.describe(&report, m)
				return report, nil
			}
		}
	}

	best := j.likeliest(likely, !settled)
	faults := j.faults(best)
	j.describe(&report, best)
	if j.volatile {
		return report, report.count(faults)
	}
	// The files may all agree on another moment: then the disk went back in
	// time, or its manifest did.
	switch m, ok := j.elsewhere(record.Acked, owed); {
	case ok && m.n < owed:
		faults = j.faults(j.moment(owed, !settled))
		for i := range faults {
			if faults[i].Kind == verdict.Misplaced { // old data that resembles a neighbour's
				faults[i].Kind, faults[i].Symptom = verdict.Lost, rolledBack
			}
		}
		if len(faults) == 0 {
			faults = []fault{j.staleManifest(record.Acked, owed)}
		}
		findings := report.count(faults)
		report.Reached, report.Lost, report.FirstLost, report.InFlight, report.Remains = m.n, owed-m.n, &m.n, "", ""
		return report, findings
	case ok && m.n > ceiling && m.before.Newest() >= ceiling, len(faults) == 0 && best.n > ceiling:
		report.Reached = max(m.n, best.n)
		return report, []verdict.Finding{j.staleManifest(record.Acked, report.Reached).Finding}
	}
	return report, report.count(faults)
}

// likeliest chooses among counts that do not fit, given highest first. It takes
// the one that accounts for the most data, then the one that leaves the fewest
// files wrong, then the one that assumes the fewest operations.
func (j *judge) likeliest(counts []uint64, inFlight bool) (best moment) {
	var mostData, fewestWrong int64 = -1, 0
	for _, n := range counts {
		m := j.moment(n, inFlight)
		var data, wrong int64
		for path := range j.files {
			if !j.permits(&m, path) {
				wrong++
			}
			for p := range j.files[path].pieces(&m.before[path], &m.after[path]) {
				if p.class != zeros && (p.holds(p.a.Data) || p.holds(p.b.Data)) {
					data += p.to - p.from
				}
			}
		}
		if data > mostData || data == mostData && wrong <= fewestWrong {
			best, mostData, fewestWrong = m, data, wrong
		}
	}
	return best
}

// horizon bounds a search from n, in the one lane whose data does not say
// which operation wrote it.
func (j *judge) horizon(n uint64) uint64 {
	if j.ID == schedule.Rotation {
		return n + schedule.RotationPeriod/2
	}
	return math.MaxUint64
}

// elsewhere looks for any moment that explains all the files, first around the
// manifest's count and then around the witness's.
func (j *judge) elsewhere(anchors ...uint64) (moment, bool) {
	for _, anchor := range slices.Compact(anchors) {
		var low uint64
		if j.ID == schedule.Rotation {
			low = anchor - min(anchor, schedule.RotationPeriod/2)
		}
		for _, n := range j.candidates(anchor-min(anchor, j.Quiet), low, j.horizon(anchor)) {
			if m := j.moment(n, true); j.fits(m) {
				return m, true
			}
		}
	}
	return moment{}, false
}

func (j *judge) staleManifest(recorded, reached uint64) fault {
	return fault{Finding: verdict.Finding{
		Kind: verdict.Lost, Symptom: rolledBack, Lane: j.ID.String(), File: inScratch(scratch.ManifestName),
		Detail: fmt.Sprintf("is rolled back: it stops at operation %d of the %s lane, which went on to %d", recorded, j.ID, reached),
	}}
}

// describe notes the moment, and what its operation in flight left behind.
func (j *judge) describe(report *Lane, m moment) {
	if report.Reached = m.n; m.op == nil {
		return
	}
	report.InFlight = j.Describe(*m.op)
	c, before, after := &j.files[m.op.Path], &m.before[m.op.Path], &m.after[m.op.Path]
	name := j.Paths[m.op.Path]
	switch {
	case c.is(before) || !j.permits(&m, m.op.Path):
	case m.op.Kind == schedule.Replace:
		report.Remains = "the temporary file " + name + " is still there"
	case c.size == 0:
		report.Remains = name + " is empty"
	case c.size < after.Size:
		report.Remains = fmt.Sprintf("%s has %d of its %d bytes", name, c.size, after.Size)
	default:
		report.Remains = name + " has some of its new blocks"
	}
}

// count notes the acknowledged operations that faults show to be lost.
func (l *Lane) count(faults []fault) (findings []verdict.Finding) {
	lost := map[uint64]bool{}
	for _, f := range faults {
		findings = append(findings, f.Finding)
		for _, op := range f.ops {
			if f.Kind == verdict.Lost && op < l.Reached {
				lost[op] = true
			}
		}
	}
	if l.Lost = uint64(len(lost)); l.Lost > 0 {
		l.FirstLost = new(slices.Min(slices.Collect(maps.Keys(lost))))
	}
	return findings
}
