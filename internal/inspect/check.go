package inspect

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/verdict"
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
	Notes      []string `json:"notes"`      // what was not checked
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
	if disturbed := t.undisturbed(); disturbed != nil {
		return nil, disturbed
	}
	if err != nil {
		return nil, err
	}
	r.Result = verdict.Conclude(findings)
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
		if findings = unreadable(err); findings != nil {
			return findings, nil
		}
		return nil, cannotRead(t.Name(), err)
	}
	if r.Unclean && kind.Journal {
		return nil, fmt.Errorf("%s needs its journal recovered before it can be checked\nthat takes root: run it with sudo", verdict.Name(t.Name()))
	}
	r.Notes = append(r.Notes, "whether the kernel will mount it was not tried")
	if kind.Blind != "" {
		r.Notes = append(r.Notes, kind.Blind)
	}
	return r.runChecker(ctx, kind, t.File, p)
}

func (r *CheckReport) runChecker(ctx context.Context, kind *filesystem.Type, image *os.File, p *Progress) (findings []verdict.Finding, err error) {
	p.begin("running " + kind.Checker())
	ctx, cancel := context.WithTimeout(ctx, patience(r.Size))
	defer cancel()
	r.Checker = kind.Checker()
	findings, r.Output, err = kind.Check(ctx, image)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fmt.Errorf("%s gave no answer in %s\nlook in the kernel log for a failing drive, and check a copy", r.Checker, patience(r.Size))
	}
	return findings, err
}

// patience is how long a mount or a checker may take before it counts as hung.
func patience(size int64) time.Duration {
	return 10*time.Minute + time.Duration(size>>30)*30*time.Second
}
