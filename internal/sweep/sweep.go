// Package sweep records a run once, and judges every state that a power cut
// could have left of it.
//
// Call [Run]. [Open] reads the evidence that it keeps, to replay a state or to
// report on it. The evidence is described in docs/formats.md.
package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/churn-project/churn/internal/agent"
	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/verdict"
)

// Options describe the sweeps of one command.
type Options struct {
	// Settings are the same for all Filesystems.
	Settings
	Filesystems []string
	Rig
	// Log and Base name a recording that was made elsewhere.
	Log, Base string
	// Out is the folder for the evidence. Without one, a finding makes its own.
	Out string
	// Command is the command line, for the record.
	Command string
}

// A Rig is where and how states are judged.
type Rig struct {
	Jobs int // 0 to suit the machine
	// Limit is the time that a mount, a checker or a command is given.
	Limit time.Duration
	// Guest, if set, boots a machine with an agent on a drive, and nothing is
	// mounted here. GuestFacts describe that machine.
	Guest      func(context.Context, *filesystem.Type, blockdev.Drive) (*agent.Agent, error)
	GuestFacts []verdict.Fact
	Progress   *Progress // may be nil
}

// Progress may be read while a sweep runs.
type Progress struct {
	Step                 atomic.Value // a string
	Done, Total, Faulted atomic.Int64 // states
}

func (p *Progress) begin(filesystem, step string, total int) {
	p.Step.Store(filesystem + ", " + step)
	p.Done.Store(0)
	p.Faulted.Store(0)
	p.Total.Store(int64(total))
}

// Run sweeps each filesystem in turn. If it has to stop, it returns the error
// together with the result so far, provided that this holds a fault.
func Run(ctx context.Context, o Options) (*Result, error) {
	foreign, err := openForeign(ctx, &o)
	if err != nil {
		return nil, err
	}
	defer foreign.close()
	var subjects []*subject
	for i, name := range o.Filesystems {
		if slices.Contains(o.Filesystems[:i], name) {
			return nil, fmt.Errorf("%s is named twice", name)
		}
		o.Filesystem = name
		s, err := newSubject(o.Settings, o.Rig, foreign == nil)
		if err != nil {
			return nil, err
		}
		subjects = append(subjects, s)
	}
	out, err := newFolder(o.Out, o.Filesystems)
	if err != nil {
		return nil, err
	}
	defer out.tidy()
	result := newResult(o.Command)
	for _, s := range subjects {
		one := newResult(o.Command)
		err := s.sweep(ctx, foreign, one, out)
		if result.merge(one); err != nil {
			if len(subjects) > 1 && !errors.Is(err, context.Canceled) {
				err = fmt.Errorf("%s: %w", s.Filesystem, err)
			}
			if result.Verdict == verdict.Pass {
				return nil, err
			}
			return result, err
		}
	}
	return result, nil
}

// sweep adds one sweep to an empty result, and keeps the evidence.
func (s *subject) sweep(ctx context.Context, t *tape, result *Result, out *folder) (err error) {
	began := time.Now()
	crew := &crew{subject: s}
	defer crew.close()
	if t == nil {
		s.Progress.begin(s.Filesystem, "recording", 0)
		if t, err = s.record(ctx, crew); err != nil {
			return err
		}
		defer t.close()
		if err := t.play(s.Model); err != nil {
			return err
		}
	} else {
		s.Size = t.base.Size()
	}
	search, err := newSearch(ctx, crew, t.takes)
	if err != nil {
		return err
	}
	sweep, findings, stopped := search.run(ctx)
	if stopped != nil && !slices.ContainsFunc(findings, Finding.fault) {
		return stopped
	}
	if sweep.NotChecked = append(sweep.NotChecked, t.gaps...); stopped != nil {
		sweep.NotChecked = append(sweep.NotChecked, "the rest of the states, and whether the findings shrink: the sweep was stopped")
	}
	sweep.Seconds = time.Since(began).Round(time.Millisecond).Seconds()
	result.add(sweep, findings)
	if out.wanted || len(findings) > 0 {
		s.Progress.begin(s.Filesystem, "saving the evidence", 0)
		err = out.save(t, result)
	}
	return cmp.Or(err, stopped)
}
