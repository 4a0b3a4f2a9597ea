package campaign

import (
	"math"
	"slices"
	"time"

	"github.com/churn-project/churn/internal/verdict"
)

// An Outcome is how a cycle ended.
type Outcome string

const (
	Passed      Outcome = "pass"
	Faulty      Outcome = "fault"     // data was lost or torn, or the structure is unsound
	ReadOnly    Outcome = "read-only" // the volume no longer takes writes
	NoBoot      Outcome = "no-boot"   // the machine did not come back
	Crashed     Outcome = "crash"     // its kernel panicked or hung
	RigFault    Outcome = "rig-fault" // there was no cut, or no way to tell what it did
	Interrupted Outcome = "interrupted"
)

// Incomplete is the verdict on a campaign that has found no fault, and has not
// made all its cuts either.
const Incomplete verdict.Verdict = "incomplete"

// A Cycle is one run of the writer, the cut that ended it, and what that left.
type Cycle struct {
	Number  int     `json:"cycle"` // from 1
	Outcome Outcome `json:"outcome"`
	// Counted is set if the acknowledgements stopped and the boot id changed.
	Counted bool      `json:"counted"`
	Began   time.Time `json:"began"`
	Seconds float64   `json:"seconds"`
	// Delay is the seconds from the first acknowledgement to the order to cut.
	Delay float64 `json:"delay"`
	// Acknowledged counts the operations of this cycle that the witness saw.
	Acknowledged uint64 `json:"acknowledged"`
	// InFlight is the trace that an unfinished operation left, if one did.
	InFlight         string            `json:"in_flight,omitempty"`
	Recovery         Recovery          `json:"recovery,omitempty"`
	StructureChecked bool              `json:"structure_checked"`
	Loss             *Loss             `json:"loss,omitempty"`
	Findings         []verdict.Finding `json:"findings,omitempty"`
	Notes            []string          `json:"notes,omitempty"`
	// Error says what went wrong with the rig.
	Error string `json:"error,omitempty"`
}

func (c Cycle) faulty() bool { return verdict.Of(c.Findings) == verdict.Fault }

// coherent reports whether the outcome is a known one that fits the rest.
func (c Cycle) coherent() bool {
	switch c.Outcome {
	case Passed:
		return c.Counted && !c.faulty()
	case RigFault, Interrupted:
		return !c.Counted && !c.faulty()
	case Faulty, ReadOnly, NoBoot, Crashed:
		return c.faulty()
	}
	return false
}

// A Loss is the acknowledged operations that a cut took.
type Loss struct {
	Operations uint64 `json:"operations"`
	// Age is how many seconds before the cut the oldest of them was acknowledged.
	Age float64 `json:"age"`
	// AtLeast is set if that was before the cycle began, so that Age is a floor.
	AtLeast bool `json:"at_least,omitempty"`
}

// A Finding names the cycle that it comes from.
type Finding struct {
	Cycle int `json:"cycle"`
	verdict.Finding
}

// A Result is the score of a campaign.
type Result struct {
	verdict.Result
	// Findings takes the place of the embedded list. In result.json it stops
	// growing at 100 faults and 10 permitted findings; [Load] gives them all.
	Findings []Finding `json:"findings"`
	Machine  string    `json:"machine"` // "vm" or "board"
	Cuts     int       `json:"cuts"`    // that counted
	Planned  int       `json:"planned"`
	// InsideOperation, Recoveries and RecoveryUnknown count among Cuts.
	InsideOperation int                  `json:"inside_operation"`
	Recoveries      int                  `json:"recoveries"`
	RecoveryUnknown int                  `json:"recovery_unknown"`
	Acknowledged    uint64               `json:"acknowledged"`
	Outcomes        map[Outcome]int      `json:"outcomes"`
	Kinds           map[verdict.Kind]int `json:"kinds"`
	// Loss sums the operations of all cycles, and has the greatest age.
	Loss *Loss `json:"loss,omitempty"`
	// FailureBound is the 95% upper bound on the share of cuts that fail. It is
	// given only if there were cuts and none did.
	FailureBound float64 `json:"failure_bound,omitempty"`

	Tested     []verdict.Fact `json:"tested"`
	NotChecked []string       `json:"not_checked"`
	Notes      []string       `json:"notes"`
	// Settings are what a command must repeat to resume the campaign.
	Settings []verdict.Fact `json:"settings"`
	Command  string         `json:"command"`
	Seed     uint32         `json:"seed"`
	Began    time.Time      `json:"began"`
	Seconds  float64        `json:"seconds"` // that the cycles took
	Evidence string         `json:"evidence"`
	// Error says why the campaign stopped, if that was neither its end nor a fault.
	Error string `json:"error,omitempty"`

	// Cycles is filled in by [Load]. It has a file of its own.
	Cycles []Cycle `json:"cycles,omitempty"`
}

const keptFaults, keptPermitted = 100, 10

// add counts a cycle. It keeps the result's size flat.
func (r *Result) add(c Cycle) {
	r.Outcomes[c.Outcome]++
	r.Acknowledged += c.Acknowledged
	r.Seconds = math.Round((r.Seconds+c.Seconds)*1e3) / 1e3
	if c.Counted {
		r.Cuts++
		if c.InFlight != "" {
			r.InsideOperation++
		}
		switch c.Recovery {
		case Recovered:
			r.Recoveries++
		case "":
			r.RecoveryUnknown++
		}
	}
	if c.Loss != nil {
		sum := *c.Loss
		if r.Loss != nil {
			if r.Loss.Age > sum.Age {
				sum = *r.Loss
			}
			sum.Operations = r.Loss.Operations + c.Loss.Operations
		}
		r.Loss = &sum
	}
	for _, f := range c.Findings {
		r.Kinds[f.Kind]++
		room := keptFaults
		if f.Permitted {
			room = keptPermitted
		}
		for _, kept := range r.Findings {
			if kept.Permitted == f.Permitted {
				room--
			}
		}
		if room > 0 {
			r.Findings = append(r.Findings, Finding{c.Number, f})
		}
	}
	r.Notes = union(r.Notes, c.Notes)
	r.conclude()
}

// conclude sets what follows from the counts.
func (r *Result) conclude() {
	r.Version, r.Verdict, r.FailureBound = verdict.JSONVersion, Incomplete, 0
	switch {
	case slices.ContainsFunc(r.Findings, func(f Finding) bool { return !f.Permitted }):
		r.Verdict = verdict.Fault
	case r.Cuts > 0:
		// The rate at which so many cuts would all pass one time in twenty.
		if r.FailureBound = 1 - math.Pow(0.05, 1/float64(r.Cuts)); r.Cuts >= r.Planned {
			r.Verdict = verdict.Pass
		}
	}
}

// union appends to a list what it does not have yet, within reason.
func union[T comparable](list, more []T) []T {
	for _, item := range more {
		if len(list) < 100 && !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}
