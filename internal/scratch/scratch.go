package scratch

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/stamp"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/pattern"
)

const (
	// Probe and ProbeLink are the files with which a run tries the volume out.
	Probe, ProbeLink = "churn-probe", "churn-probe.link"
	// tombstone is the manifest's name while a reset is under way.
	tombstone = "churn-resetting"
)

// leftovers are what an interrupted run can leave without having begun.
var leftovers = []string{ManifestName + volume.Draft, Probe, ProbeLink}

var (
	ErrNone      = errors.New("there is no scratch here")
	ErrResetting = errors.New("a reset of this scratch was interrupted\nfinish it with: churn reset")
	ErrForeign   = errors.New(Name + " is not churn's, so it is left alone\nmove it away, or choose another folder with --dir")
)

// Open returns the scratch inside parent, if there is one and churn made it.
// One that holds nothing yet counts as none.
func Open(parent volume.Folder) (volume.Folder, error) {
	scratch, names, err := open(parent)
	if err != nil {
		return nil, err
	}
	if slices.Contains(names, tombstone) {
		err = ErrResetting
	} else if len(names) == 0 {
		err = ErrNone
	}
	if err != nil {
		scratch.Close()
		return nil, err
	}
	return scratch, nil
}

// open also returns the names in the scratch, less the leftovers.
func open(parent volume.Folder) (volume.Folder, []string, error) {
	scratch, err := parent.Sub(Name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil, ErrNone
	case errors.Is(err, volume.ErrIrregular), errors.Is(err, volume.ErrNotFolder):
		return nil, nil, ErrForeign
	case err != nil:
		return nil, nil, err
	}
	names, err := scratch.List()
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(leftovers, name) })
	if err == nil && !ours(scratch, names) {
		err = ErrForeign
	}
	if err != nil {
		scratch.Close()
		return nil, nil, err
	}
	return scratch, names, nil
}

// ours recognises a scratch by its manifest or, after damage, by its content:
// one file of churn's making, or else none that holds anything.
func ours(scratch volume.Folder, names []string) bool {
	if slices.Contains(names, ManifestName) || slices.Contains(names, tombstone) {
		return true
	}
	paths, blank := allPaths(scratch), true
	for _, path := range paths {
		head, err := volume.ReadFile(scratch, path, stamp.Size)
		_, _, stamped := stamp.Read(head)
		if _, diverges := pattern.FirstDivergence(head[:min(len(head), 32)]); stamped || len(head) >= 32 && !diverges {
			return true
		}
		blank = blank && len(bytes.Trim(head, "\x00")) == 0 && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, volume.ErrIrregular)
	}
	return blank && !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(paths, name) })
}

// Envelope returns parameters whose lanes have every path that churn could
// have made in a scratch, at its largest, without the manifest's help.
func Envelope(scratch volume.Folder) schedule.Params {
	p := schedule.Params{Block: schedule.MaxBlock, Scale: schedule.MaxScale}
	if cold, err := scratch.Sub(schedule.Cold.String()); err == nil {
		defer cold.Close()
		folders, _ := cold.List()
		p.Cold = []schedule.Batch{{Files: schedule.ColdFilesIn(folders), Size: schedule.MaxColdFile}}
	}
	return p
}

// allPaths lists the envelope's paths. A folder precedes its content.
func allPaths(scratch volume.Folder) (paths []string) {
	p := Envelope(scratch)
	for id := range schedule.Lanes {
		paths = append(paths, p.Lane(id).Paths...)
	}
	return paths
}

// Create makes an empty scratch inside parent, durably, and returns it.
func Create(parent volume.Folder) (volume.Folder, error) {
	if err := parent.Mkdir(Name); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := volume.SyncNames(parent, "."); err != nil {
		return nil, err
	}
	return parent.Sub(Name)
}

// A Removal is what [Reset] did.
type Removal struct {
	Removed int      `json:"removed"`
	Kept    []string `json:"kept"` // names in the scratch that churn did not make, or that hold such
}

// Reset removes what churn made inside parent. Before it does, it calls
// announce with the manifest, if that can be read.
func Reset(parent volume.Folder, announce func(*Manifest)) (Removal, error) {
	done := Removal{Kept: []string{}}
	scratch, _, err := open(parent)
	if err != nil {
		return done, err
	}
	defer scratch.Close()
	for _, name := range []string{ManifestName, tombstone} {
		m, err := load(scratch, name)
		if errors.Is(err, ErrNewer) {
			return done, err
		}
		if err == nil {
			announce(m)
		}
	}
	// Renaming takes no space, and keeps half a reset from looking like loss.
	if err := scratch.Rename(ManifestName, tombstone); err == nil {
		if err := volume.SyncNames(scratch, "."); err != nil {
			return done, err
		}
	}
	remove := func(paths ...string) error {
		for _, path := range slices.Backward(paths) {
			switch err := scratch.Remove(path); {
			case err == nil:
				done.Removed++
			case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrExist), // not empty
				errors.Is(err, volume.ErrIrregular), errors.Is(err, volume.ErrNotFolder):
			default:
				return fmt.Errorf("cannot reset: %w", err)
			}
		}
		return volume.SyncNames(scratch, ".")
	}
	if err := remove(slices.Concat(allPaths(scratch), leftovers, []string{ManifestName})...); err != nil {
		return done, err
	}
	if err := remove(tombstone); err != nil {
		return done, err
	}
	kept, err := scratch.List()
	if done.Kept = append(done.Kept, kept...); err != nil || len(kept) > 0 {
		slices.Sort(done.Kept)
		return done, err
	}
	if err := parent.Remove(Name); err != nil {
		return done, err
	}
	return done, volume.SyncNames(parent, ".")
}
