package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
)

// An Outcome is the worst that a check saw: the kind of a finding, or one of these.
type Outcome string

const (
	Clean     Outcome = "clean"
	Recovered Outcome = "recovered" // the kernel replayed the journal, and the result is clean
)

// A CheckReport is the result of a check.
type CheckReport struct {
	verdict.Result
	Outcome    Outcome  `json:"outcome"`
	Target     string   `json:"target"`
	Size       int64    `json:"bytes"`
	Filesystem string   `json:"filesystem"` // "" without a superblock
	Unclean    bool     `json:"unclean"`    // it was in use when the writing stopped
	Mounted    bool     `json:"mounted"`    // the kernel mounted the overlay
	Recovered  bool     `json:"recovered"`  // and had a journal to recover
	Checker    string   `json:"checker"`    // "" if it did not run
	Output     string   `json:"output"`     // the checker's
	Notes      []string `json:"notes"`      // the limits of the answer
}

var errFolder = errors.New("that is a folder, and a check is of an image or device\nto read its files, use: churn scrub")

// Check lets the kernel recover an overlay of the image or device at path, and
// runs the filesystem's own checker.
func Check(ctx context.Context, path string, p *Progress) (*CheckReport, error) {
	r, err := check(ctx, path, p)
	if m, ok := errors.AsType[*mount](err); ok {
		return nil, m.howToCheck()
	}
	return r, err
}

func check(ctx context.Context, path string, p *Progress) (*CheckReport, error) {
	info, err := describe(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return nil, mountUnder(path)
	}
	t, err := open(path, info)
	if err != nil {
		return nil, err
	}
	defer t.Close()
	r := &CheckReport{Target: path, Size: t.size, Notes: []string{}}
	kind, findings, err := t.identify(ctx)
	if kind != nil {
		findings, err = r.examine(ctx, t, kind, p)
	}
	if r.Result, err = t.conclude(ctx, findings, err); err != nil {
		return nil, err
	}
	r.Outcome = r.worst()
	return r, nil
}

func (r *CheckReport) worst() Outcome {
	for _, kind := range []verdict.Kind{verdict.Unreadable, verdict.Unmountable, verdict.FreeButUsed, verdict.Damaged, verdict.Leak} {
		if slices.ContainsFunc(r.Findings, func(f verdict.Finding) bool { return f.Kind == kind }) {
			return Outcome(kind)
		}
	}
	if r.Recovered {
		return Recovered
	}
	return Clean
}

func (r *CheckReport) examine(ctx context.Context, t *target, kind *filesystem.Type, p *Progress) (findings []verdict.Finding, err error) {
	r.Filesystem = kind.Name
	if err := kind.NeedChecker(); err != nil {
		return nil, err
	}
	// What is wrong with a malformed volume is for the kernel and the checker to say.
	if r.Unclean, err = kind.NeedsRecovery(t); err != nil && !errors.Is(err, filesystem.ErrMalformed) {
		return nil, cannotRead(t.Name(), err)
	}
	checker := func(ctx context.Context) ([]verdict.Finding, string, error) { return kind.Check(ctx, t.File) }
	o, refusal, err := t.mountOverlay(ctx, kind, p)
	switch {
	case err == nil && refusal == nil:
		defer o.Close()
		if err := o.unmount(ctx); err != nil {
			return nil, err
		}
		r.Mounted, r.Recovered = true, r.Unclean && kind.Journal
		if r.Unclean {
			checker = o.check
		}
	case err == nil:
	case !errors.As(err, new(lack)):
		return nil, err
	case r.Unclean && kind.Journal:
		return nil, fmt.Errorf("%s has a journal to recover before it can be checked, and %w", verdict.Name(t.Name()), err)
	default:
		reason, _, _ := strings.Cut(err.Error(), "\n")
		r.Notes = append(r.Notes, "whether it will mount was not tried: "+reason)
	}
	if kind.Blind != "" {
		r.Notes = append(r.Notes, kind.Blind)
	}

	r.Checker = kind.Checker()
	p.begin("running " + r.Checker)
	err = t.patiently(ctx, r.Checker, func(ctx context.Context) (err error) {
		findings, r.Output, err = checker(ctx)
		return err
	})
	if refusal != nil { // the answer stands, whatever the checker makes of the volume
		return append(refusal, findings...), nil
	}
	if r.Unclean && !kind.Journal && verdict.Of(findings) == verdict.Fault {
		r.Notes = append(r.Notes, "this volume"+volume.Unjournalled)
	}
	return findings, err
}
