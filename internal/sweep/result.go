package sweep

import (
	"maps"
	"slices"

	"github.com/churn-project/churn/internal/build"
	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/verdict"
)

// A Result is the answer of one command. Its fields are described in docs/json.md.
type Result struct {
	verdict.Result
	Findings []Finding `json:"findings"` // in place of the embedded list
	States   int       `json:"states"`
	Sweeps   []*Sweep  `json:"sweeps"`
	Command  string    `json:"command"`
	Churn    string    `json:"churn"`
}

func newResult(command string) *Result {
	return &Result{Result: verdict.Conclude(nil), Findings: []Finding{}, Command: command, Churn: build.This().String()}
}

func (r *Result) add(s *Sweep, findings []Finding) {
	r.Sweeps, r.Findings, r.States = append(r.Sweeps, s), append(r.Findings, findings...), r.States+s.States
	if slices.ContainsFunc(findings, Finding.fault) {
		r.Verdict = verdict.Fault
	}
}

func (r *Result) merge(other *Result) {
	for _, s := range other.Sweeps {
		r.add(s, other.Of(s))
	}
}

// Of returns the findings of one of the sweeps.
func (r *Result) Of(s *Sweep) []Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.Filesystem != s.Settings.Filesystem })
}

// A Finding stands for all the states that share its cause.
type Finding struct {
	verdict.Finding
	Filesystem string `json:"filesystem"`
	State      string `json:"state"`
	States     int    `json:"states"`
	// Writes is how many had been issued, and Dropped what of them did not land:
	// the first MaxDrops of DroppedWrites.
	Writes        int    `json:"writes"`
	Dropped       []Drop `json:"dropped"`
	DroppedWrites int    `json:"dropped_writes"`
	Acknowledged  string `json:"acknowledged"`
	InFlight      string `json:"in_flight,omitempty"`
	Replay        string `json:"replay,omitempty"`
}

func (f Finding) fault() bool { return !f.Permitted }

const MaxDrops = 1000

// A Drop is a range of the disk that a write, counted from 1, did not reach.
type Drop struct {
	Write int `json:"write"`
	verdict.Range
}

// An Answer is what a sweep says to one of the three questions.
type Answer string

const (
	Pass       Answer = "pass"
	Fault      Answer = "fault"
	Allowed    Answer = "allowed" // there are losses, and --allow lost
	NotChecked Answer = "not checked"
)

// An Oracle is what answered for content and durability.
type Oracle string

const (
	BySchedule Oracle = "schedule" // churn's own workload
	ByFiles    Oracle = "files"    // as before the run, or as after
	ByCommand  Oracle = "verify"
	ByNothing  Oracle = "none"
)

// A Sweep is the part of a result that is about one filesystem.
type Sweep struct {
	Settings Settings                    `json:"settings"`
	Verdict  verdict.Verdict             `json:"verdict"`
	Answers  map[verdict.Question]Answer `json:"answers"`
	Oracle   Oracle                      `json:"oracle"`
	States   int                         `json:"states"`
	All      bool                        `json:"all_states"`
	// Recovered is nil where churn cannot tell.
	Recovered *int `json:"recovered"`
	// Kinds counts the states that show each kind.
	Kinds            map[verdict.Kind]int `json:"kinds"`
	Writes           int                  `json:"writes"`
	Flushes          int                  `json:"flushes"`
	Acknowledgements int                  `json:"acknowledgements"`
	Temporary        []string             `json:"temporary_files"`
	Tested           []verdict.Fact       `json:"tested"`
	NotChecked       []string             `json:"not_checked"`
	Notes            []string             `json:"notes"`
	Seconds          float64              `json:"seconds"`
	Evidence         string               `json:"evidence,omitempty"`

	Timeline Timeline `json:"-"`
}

// A Timeline is the recording and what came of each state. Flushes and Acks
// hold, for each, the number of writes before it.
type Timeline struct {
	Writes        []crash.Write
	Flushes, Acks []int
	Outcomes      []Outcome
}

// An Outcome is the kinds of finding in one state, after so many writes.
type Outcome struct {
	State  string
	Writes int
	Kinds  []verdict.Kind
}

// consistent reports whether a sweep's answers follow from its findings, and those
// account for its states.
func consistent(s *Sweep, findings []Finding) bool {
	found, faults, seen := map[verdict.Kind]bool{}, map[verdict.Question]bool{}, map[verdict.Kind]int{}
	for _, f := range findings {
		if found[f.Kind] = true; !f.Permitted {
			faults[f.Kind.Question()] = true
		}
	}
	for _, o := range s.Timeline.Outcomes {
		for _, kind := range o.Kinds {
			if seen[kind]++; !found[kind] {
				return false
			}
		}
	}
	for _, q := range []verdict.Question{verdict.Content, verdict.Durability, verdict.Structure} {
		if faults[q] != (s.Answers[q] == Fault) {
			return false
		}
	}
	return s.States > 0 && maps.Equal(seen, s.Kinds) && (s.Verdict == verdict.Pass) == (len(faults) == 0)
}
