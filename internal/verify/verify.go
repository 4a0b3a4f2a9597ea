// Package verify holds a scratch against the schedule and a witness.
//
// Call [Scratch]. It writes nothing, and it knows the writer only through the
// schedule that both follow.
package verify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/witness"
	"golang.org/x/sync/errgroup"
)

// Options say what else is known. The zero value knows nothing else.
type Options struct {
	Witness *witness.Log
	// Place is where the scratch is, as the witness would have recorded it.
	Place uint32
	// AnyLog accepts a witness that has not seen this scratch yet.
	AnyLog bool
	// Read is increased by the bytes read, and Total by those expected.
	Read, Total *atomic.Int64
}

var (
	ErrUnrelated = errors.New("the witness log has no line about this scratch\npass the log that was captured from a run in this folder")
	ErrTampered  = errors.New("the scratch holds something in place of one of its files")
)

// Scratch verifies the scratch inside parent. An error means that there is no
// verdict; it is [scratch.ErrNone] if there was nothing to check.
func Scratch(ctx context.Context, parent volume.Folder, o Options) (*Report, error) {
	v := verification{Options: o, report: Report{LastRun: Unknown, Durability: NotChecked, Lanes: []Lane{}, Notes: []string{}}}
	v.Read, v.Total = cmp.Or(o.Read, new(atomic.Int64)), cmp.Or(o.Total, new(atomic.Int64))
	v.Witness = cmp.Or(o.Witness, new(witness.Log))
	if err := v.check(ctx, parent); err != nil {
		return nil, err
	}
	r := &v.report
	if o.Witness != nil && !o.AnyLog && r.Durability == NotChecked && r.Manifest != nil {
		return nil, ErrUnrelated
	}
	torn := map[string]bool{}
	for _, f := range v.findings {
		if f.Kind == verdict.Torn {
			torn[f.File] = true
		}
	}
	r.Result, r.Torn = verdict.Conclude(v.findings), len(torn)
	return r, nil
}

type verification struct {
	Options
	report   Report
	findings []verdict.Finding
	lanes    [schedule.Lanes]*schedule.Lane
}

func (v *verification) check(ctx context.Context, parent volume.Folder) error {
	folder, err := scratch.Open(parent)
	switch {
	case (errors.Is(err, scratch.ErrNone) || errors.Is(err, scratch.ErrForeign)) && v.vanished(0, scratch.Name):
		return nil
	case errors.Is(err, scratch.ErrNone), errors.Is(err, scratch.ErrForeign), errors.Is(err, scratch.ErrResetting), hindered(err):
		return err
	case err != nil:
		v.found(verdict.Unreadable, readError, scratch.Name, fmt.Sprintf("cannot be read: %v", err))
		return nil
	}
	defer folder.Close()
	files := reader{folder, v.Read}
	m, err := scratch.Load(folder)
	if err != nil {
		return v.withoutManifest(ctx, files, err)
	}
	v.report.Manifest, v.report.LastRun = m, Interrupted
	if m.Finished {
		v.report.LastRun = Finished
	}
	if m.VolatileNames {
		v.report.Notes = append(v.report.Notes, "this volume cannot make names durable, so missing, returned and replaced files were not judged")
	} else {
		v.vanished(uint64(m.ID), scratch.Name)
	}
	witnessed := v.history(m)
	for id, record := range m.Lanes {
		if record.Used {
			v.lanes[id] = m.Params().Lane(schedule.ID(id))
			v.Total.Add(v.lanes[id].Footprint)
		}
	}
	for id, l := range v.lanes {
		if l == nil {
			v.report.Lost += witnessed[id] // the manifest is from before the lane began
			continue
		}
		j, err := v.judge(ctx, files, l, uint64(m.ID))
		if err != nil {
			return err
		}
		j.volatile = m.VolatileNames
		lane, findings := j.rule(m.Lanes[id], witnessed[id])
		v.report.Lanes, v.report.Lost = append(v.report.Lanes, lane), v.report.Lost+lane.Lost
		v.findings = append(v.findings, findings...)
	}
	return nil
}

// judge reads a lane's files: side by side if they are large.
func (v *verification) judge(ctx context.Context, files reader, l *schedule.Lane, scratch uint64) (*judge, error) {
	j := &judge{Lane: l, lanes: &v.lanes, scratch: scratch, files: make([]content, len(l.Paths))}
	var next atomic.Int64
	work := func() (err error) {
		for path := int(next.Add(1) - 1); path < len(l.Paths) && err == nil; path = int(next.Add(1) - 1) {
			j.files[path], err = files.scan(ctx, l, path)
		}
		return err
	}
	var helpers errgroup.Group
	for range min(l.Footprint>>23, int64(max(runtime.GOMAXPROCS(0), 4))-1, 15) {
		helpers.Go(work)
	}
	if err := cmp.Or(work(), helpers.Wait()); err != nil {
		return nil, err
	}
	for _, c := range j.files {
		if c.typ == schedule.File {
			v.report.Checked++
			v.report.Bytes += c.size
			if c.size == 0 && c.err == nil {
				v.report.Empty++
			}
		}
	}
	return j, nil
}

func (v *verification) found(kind verdict.Kind, symptom, file, detail string) {
	v.findings = append(v.findings, verdict.Finding{Kind: kind, Symptom: symptom, File: file, Detail: detail})
}

// vanished reports the scratches, other than the one on the disk, that the
// witness saw in this place and never saw reset.
func (v *verification) vanished(present uint64, file string) (seen bool) {
	for _, h := range v.Witness.At(v.Place) {
		if h.Scratch == present {
			continue
		}
		n := h.Acked().Beyond(schedule.Progress{})
		v.found(verdict.Lost, missing, file, fmt.Sprintf("is gone: the witness saw scratch %016x here, with %s acknowledged, and no reset", h.Scratch, verdict.Count(n, "operation")))
		v.report.Acknowledged += n
		if file == scratch.Name {
			v.report.Lost += n
		}
		v.report.Durability, seen = Checked, true
	}
	return seen
}

// history holds the runs that the witness saw against each other and against
// the manifest, and returns the counts that the files must have reached.
func (v *verification) history(m *scratch.Manifest) (owed schedule.Progress) {
	h := v.Witness.Of(uint64(m.ID))
	if h == nil {
		return owed
	}
	v.report.Durability = Checked
	v.report.Acknowledged += h.Acked().Beyond(schedule.Progress{})
	// The run that the disk knows comes after any other with its number.
	runs, current := h.Runs(), witness.Sighting{Run: m.Run, Start: new(m.Started())}
	newest := runs[len(runs)-1].Run.Number
	if i := slices.IndexFunc(runs, func(s *witness.Sighting) bool { return s.Run == m.Run }); i >= 0 {
		current.Acked = runs[i].Acked
		runs = slices.Delete(runs, i, i+1)
	} else if newest <= m.Run.Number {
		v.report.Durability = EarlierRuns
	}
	runs = append(runs, &current)
	slices.SortStableFunc(runs, func(a, b *witness.Sighting) int { return cmp.Compare(a.Run.Number, b.Run.Number) })
	if m.VolatileNames {
		return h.Acked()
	}
	if newest > m.Run.Number {
		v.found(verdict.Lost, rolledBack, inScratch(scratch.ManifestName), fmt.Sprintf("is rolled back: it does not know run %d, which the witness saw", newest))
	}
	for i, s := range runs {
		// A run saves its number before it speaks, so only a disk that went
		// back in time hands a number out twice.
		twin := i > 0 && runs[i-1].Run.Number == s.Run.Number
		var lost uint64
		if s.Start != nil {
			lost = owed.Beyond(*s.Start)
			if twin && s != &current && runs[i-1].Start != nil { // which of the two came first is unknown
				lost = min(lost, s.Acked.Beyond(*runs[i-1].Start))
			}
		}
		if lost > 0 || twin {
			v.found(verdict.Lost, rolledBack, scratch.Name, fmt.Sprintf("had gone back in time when run %d began, losing at least %s", s.Run.Number, verdict.Count(max(lost, 1), "acknowledged operation")))
			v.report.Lost += max(lost, 1)
			owed = schedule.Progress{} // what was lost is not to be counted again
		}
		owed.Raise(s.Acked)
	}
	return owed
}

// withoutManifest checks what each file says of itself. That can find a fault
// but never amounts to a pass.
func (v *verification) withoutManifest(ctx context.Context, files reader, cause error) error {
	name := inScratch(scratch.ManifestName)
	switch {
	case errors.Is(cause, scratch.ErrNoManifest):
		v.vanished(0, name)
	case errors.Is(cause, scratch.ErrEmpty):
		v.found(verdict.Lost, zeroed, name, "is empty or zeroed")
	case errors.Is(cause, scratch.ErrGarbled):
		v.found(verdict.Corrupt, garbled, name, "is garbled")
	case errors.Is(cause, scratch.ErrUnreadable) && !hindered(cause):
		v.found(verdict.Unreadable, readError, name, strings.TrimPrefix(cause.Error(), "the manifest "))
	case errors.Is(cause, volume.ErrIrregular), errors.Is(cause, volume.ErrFolder):
		return new(content).failed(cause)
	default:
		return cause
	}
	v.report.Notes = append(v.report.Notes, "without the manifest, each file was only checked against itself")
	envelope := scratch.Envelope(files.scratch)
	for id := range schedule.Lanes {
		j, err := v.judge(ctx, files, envelope.Lane(id), 0)
		if err != nil {
			return err
		}
		for path, c := range j.files {
			self := schedule.Entry{Type: c.typ, Size: c.size, Extents: []schedule.Extent{{To: c.size, Data: c.source()}}}
			j.scratch, self.Extents[0].Op = self.Extents[0].Data.Origin.Scratch, self.Extents[0].Data.Origin.Op
			if c.typ != schedule.File || c.is(&self) {
				continue
			}
			for _, f := range j.diagnose(path, &self, 0) {
				if f.Kind == verdict.Unreadable || f.Kind == verdict.Torn && !id.InPlace() || f.Kind == verdict.Corrupt && id == schedule.Rotation {
					v.findings = append(v.findings, f.Finding)
				}
			}
		}
	}
	if len(v.findings) == 0 {
		return fmt.Errorf("%w, so there is no verdict (%s checked, none torn)\npass the run's log with --witness, or start afresh with: churn reset", cause, verdict.Count(v.report.Checked, "file"))
	}
	return nil
}
