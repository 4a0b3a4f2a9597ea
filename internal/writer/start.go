package writer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"syscall"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/witness"
	"github.com/dustin/go-humanize"
)

// Options describe a run.
type Options struct {
	Wide   bool
	Cold   Cold
	Volume volume.Info
	// Verify is for the check that precedes the run.
	Verify verify.Options
	// Witness is where this run's lines go, to be told of a reset.
	Witness string
	// Unattended ends the run at a refusal that lasts: nobody is there to make room.
	Unattended bool
	// OnAck, if set, is called after every operation, and holds its lane up.
	OnAck func(*Run)
}

// An EvidenceError refuses to write over a scratch that shows a fault.
type EvidenceError struct{ Report *verify.Report }

func (*EvidenceError) Error() string {
	return "the scratch holds evidence of a fault, and a new run would overwrite it\nwhen you are done with it, start afresh with: churn reset"
}

// Start verifies the scratch in parent, or makes one, and prepares to go on
// from where the disk stands. On return that and the manifest are durable.
func Start(ctx context.Context, parent volume.Folder, o Options) (*Run, error) {
	r := &Run{options: o}
	o.Verify.AnyLog, o.Verify.Place = true, o.Volume.Place()
	var reached schedule.Progress
	switch report, err := verify.Scratch(ctx, parent, o.Verify); {
	case errors.Is(err, scratch.ErrNone):
		r.manifest = &scratch.Manifest{Version: scratch.Version, ID: scratch.ID(rand.Uint64() | 1)}
	case err != nil:
		return nil, err
	case report.Verdict == verdict.Fault:
		report.On(o.Volume)
		return nil, &EvidenceError{report}
	default:
		r.Before, r.manifest, reached = report, report.Manifest, report.Reached()
	}
	if err := r.plan(); err != nil {
		return nil, err
	}
	var err error
	if r.scratch, err = scratch.Create(parent); err != nil {
		return nil, fmt.Errorf("cannot make the scratch: %w", err)
	}
	if err := r.begin(reached); err != nil {
		r.scratch.Close()
		return nil, fmt.Errorf("cannot begin the run: %w", err)
	}
	return r, nil
}

// plan sizes the wide lanes, or refuses, before anything is written.
func (r *Run) plan() error {
	m, o := r.manifest, r.options
	if !o.Wide {
		return nil
	}
	if m.Wide == nil {
		p, fits := schedule.Fit(o.Volume.Block, o.Volume.Free)
		if !fits {
			return fmt.Errorf("the wide workload needs %s free, and the volume has %s\nleave out \"wide\" to run the rotation alone",
				humanize.IBytes(uint64(2*(p.Footprint()+p.ColdBytes()))), humanize.IBytes(uint64(o.Volume.Free)))
		}
		m.Wide = &p
	}
	// The same request again only resumes: a share of the free space would
	// otherwise come out a little different each time.
	if o.Cold == (Cold{}) || o.Cold.text == m.Cold {
		return nil
	}
	room := o.Volume.Free - 2*m.Wide.Footprint() - o.Volume.Free/100
	if r.Before != nil {
		room += r.Before.Bytes
	}
	want := o.Cold.of(room)
	if want > room {
		return fmt.Errorf("--cold %s does not fit: the volume has room for %s", o.Cold.text, humanize.IBytes(uint64(max(room, 0))))
	}
	m.Cold = o.Cold.text
	if m.Wide.GrowCold(want); !m.Wide.Valid() {
		return fmt.Errorf("--cold %s is over the limit of %s", o.Cold.text, humanize.IBytes(schedule.MaxColdFiles*schedule.MaxColdFile))
	}
	return nil
}

func (r *Run) begin(reached schedule.Progress) error {
	m := r.manifest
	if errors.Is(r.scratch.SyncFolder("."), errors.ErrUnsupported) {
		m.VolatileNames = true
	}
	for id := range schedule.Lanes {
		record := &m.Lanes[id]
		runs := id == schedule.Rotation || r.options.Wide
		if runs && !record.Used {
			err := supports(r.scratch, id)
			if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) || errors.Is(err, syscall.ENODEV) || errors.Is(err, fs.ErrPermission) {
				r.LeftOut = append(r.LeftOut, fmt.Sprintf("%s (%v)", id, err))
				continue
			}
			if record.Used = true; err != nil {
				return err
			}
		}
		if !record.Used {
			continue
		}
		l := newLane(m.Params().Lane(id), r.scratch, reached[id])
		l.direct = m.Lanes[schedule.DirectPages].Used && !r.options.Volume.Memory
		if r.Before != nil && !record.Settled {
			if err := l.settle(); err != nil {
				return err
			}
		}
		l.redo = reached[id] < l.Length && !record.Settled
		record.Start, record.Acked = reached[id], reached[id]
		if runs {
			r.lanes, record.Settled = append(r.lanes, l), false
		}
	}
	m.Run, m.Finished = witness.Run{Number: m.Run.Number + 1, Nonce: rand.Uint32()}, false
	if w := r.options.Witness; w != "" && !slices.Contains(m.Witnesses, w) {
		m.Witnesses = append(m.Witnesses[max(0, len(m.Witnesses)-63):], w)
	}
	r.start = witness.Line{Verb: witness.Start, Place: r.options.Volume.Place(), Scratch: uint64(m.ID), Run: m.Run, Counts: reached}
	return m.Save(r.scratch)
}

// supports tries out what a lane needs beyond plain files.
func supports(folder volume.Folder, id schedule.ID) error {
	mode, special := map[schedule.ID]volume.Mode{schedule.DirectPages: volume.Direct, schedule.MappedPages: volume.Mapped, schedule.Links: volume.Write}[id]
	if !special {
		return nil
	}
	clean := func() {
		folder.Remove(scratch.Probe)
		folder.Remove(scratch.ProbeLink)
	}
	clean()
	defer clean()
	page := volume.Buffer(volume.Align)
	if err := volume.WriteFile(folder, scratch.Probe, page); err != nil {
		return fmt.Errorf("%v", err) // whatever it was, it is not about this lane
	}
	if id == schedule.Links {
		return folder.Link(scratch.Probe, scratch.ProbeLink)
	}
	f, err := folder.Open(scratch.Probe, mode)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.WriteAt(page, 0)
	return err
}
