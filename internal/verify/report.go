package verify

import (
	"path"
	"slices"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
)

// A Report is the answer about one scratch.
type Report struct {
	verdict.Result
	Checked    int        `json:"checked"` // files
	Empty      int        `json:"empty"`
	Torn       int        `json:"torn"`
	Bytes      int64      `json:"bytes"`
	LastRun    Ending     `json:"last_run"`
	Durability Durability `json:"durability"`
	// Acknowledged counts the operations that the witness saw.
	Acknowledged uint64 `json:"acknowledged"`
	Lost         uint64 `json:"lost"`
	Lanes        []Lane `json:"lanes"`
	// Notes say what was not checked, and what the filesystem does not promise.
	Notes []string `json:"notes"`
	// Volume is filled in by whoever knows it, through [Report.On].
	Volume *volume.Info `json:"volume,omitempty"`

	Manifest *scratch.Manifest `json:"-"` // nil if it is lost
}

// An Ending is how a run ended.
type Ending string

const (
	Finished    Ending = "finished"
	Interrupted Ending = "interrupted"
	Unknown     Ending = "unknown" // the manifest is lost
)

// Durability says how much of the scratch's past a witness vouched for.
type Durability string

const (
	NotChecked  Durability = "not checked"
	EarlierRuns Durability = "earlier runs only"
	Checked     Durability = "checked"
)

// A Lane is how far one lane got.
type Lane struct {
	Name         string `json:"name"`
	Reached      uint64 `json:"reached"`      // operations that the disk shows
	Acknowledged uint64 `json:"acknowledged"` // those that the witness or the manifest vouch for
	Lost         uint64 `json:"lost"`
	// FirstLost is the number of the oldest lost operation.
	FirstLost *uint64 `json:"first_lost,omitempty"`
	// InFlight is the operation that may have been under way, and Remains the
	// permitted trace of it, if it left one.
	InFlight string `json:"in_flight,omitempty"`
	Remains  string `json:"remains,omitempty"`
}

// ID returns the lane's number, or false if this churn does not know the lane.
func (l Lane) ID() (schedule.ID, bool) {
	for id := range schedule.Lanes {
		if id.String() == l.Name {
			return id, true
		}
	}
	return 0, false
}

// On records the volume, and what its filesystem does not promise.
func (r *Report) On(v volume.Info) {
	r.Volume = &v
	if allows := v.Allows(); allows != "" && r.Verdict == verdict.Fault {
		r.Notes = append(r.Notes, allows)
	}
	r.Notes = append(r.Notes, KnownFaults(v.Filesystem, r.Findings)...)
}

// KnownFaults has a note for findings that a fault in the filesystem can explain.
func KnownFaults(filesystem string, findings []verdict.Finding) []string {
	if filesystem == "btrfs" && slices.ContainsFunc(findings, func(f verdict.Finding) bool { return f.Symptom == resurrected }) {
		return []string{"btrfs has a known fault that brings a renamed file back on a sound drive: see docs/findings.md"}
	}
	return nil
}

// Reached returns how far the disk shows each lane to have got.
func (r *Report) Reached() (p schedule.Progress) {
	for _, l := range r.Lanes {
		if id, ok := l.ID(); ok {
			p[id] = l.Reached
		}
	}
	return p
}

// inScratch returns the path of one of the scratch's files from the folder under test.
func inScratch(name string) string { return path.Join(scratch.Name, name) }
