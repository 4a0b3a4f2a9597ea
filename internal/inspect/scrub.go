package inspect

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/scrub"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
)

// A ScrubReport is the result of a scrub.
type ScrubReport struct {
	scrub.Report
	Target     string `json:"target"`
	Filesystem string `json:"filesystem"`
	Checksums  bool   `json:"data_checksums"` // whether a read fails on data that has changed
	Overlay    bool   `json:"overlay"`        // the target is an image or device
	Memory     bool   `json:"in_memory"`      // there is no medium
}

// Scrub reads every file of the folder, image or device at path.
func Scrub(ctx context.Context, path string, p *Progress) (*ScrubReport, error) {
	info, err := describe(path)
	if err != nil {
		return nil, err
	}
	r := &ScrubReport{Target: path, Overlay: !info.IsDir()}
	if info.IsDir() {
		err = r.folder(ctx, p)
	} else {
		var t *target
		if t, err = open(path, info); err == nil {
			defer t.Close()
			err = r.image(ctx, t, p)
		}
	}
	switch m, mounted := errors.AsType[*mount](err); {
	case mounted:
		return nil, m.howToScrub()
	case err != nil:
		return nil, err
	case r.Verdict == verdict.Pass && r.Files == 0:
		return nil, fmt.Errorf("%s holds no files, so nothing was checked\nif it should, see that it is the right volume, and mounted if it is a folder", verdict.Name(path))
	}
	return r, nil
}

func (r *ScrubReport) folder(ctx context.Context, p *Progress) error {
	v, err := volume.Describe(r.Target)
	if err != nil {
		return cannotRead(r.Target, err)
	}
	r.Filesystem, r.Memory, r.Checksums = v.Filesystem, v.Memory, hasChecksums(v)
	p.begin("")
	found, err := scrub.Folder(ctx, r.Target, &p.Progress)
	if err != nil {
		return err
	}
	r.Report = *found
	return nil
}

func hasChecksums(v volume.Info) bool {
	if kind, err := filesystem.Named(v.Filesystem); err == nil {
		return kind.Checksums && !slices.Contains(strings.Split(v.Options, ","), "nodatasum")
	}
	return v.Filesystem == "zfs" || v.Filesystem == "bcachefs"
}

func (r *ScrubReport) image(ctx context.Context, t *target, p *Progress) error {
	kind, findings, err := t.identify(ctx)
	if kind != nil {
		r.Filesystem, r.Checksums = kind.Name, kind.Checksums
		findings, err = r.readOverlay(ctx, t, kind, p)
	}
	r.Result, err = t.conclude(ctx, findings, err)
	return err
}

func (r *ScrubReport) readOverlay(ctx context.Context, t *target, kind *filesystem.Type, p *Progress) ([]verdict.Finding, error) {
	options := []string{"ro"} // which still recovers the journal
	if kind.Name == "btrfs" {
		options = append(options, "subvolid=5") // the top, whichever subvolume is the default
	}
	o, refusal, err := t.mountOverlay(ctx, kind, p, options...)
	if o == nil {
		return refusal, err
	}
	defer o.Close()
	p.begin("")
	found, err := o.agent.Scrub(ctx, &p.Progress)
	if err != nil {
		return nil, explain(err)
	}
	r.Report = *found
	return found.Findings, nil
}
