// Package verdict is the vocabulary that every check shares: a [Finding] says
// what is wrong, and [Of] turns findings into a pass or a fault.
package verdict

import "slices"

// JSONVersion is the version of every JSON result. It rises when a field is
// removed or changes meaning, not when one is added.
const JSONVersion = 1

// A Kind classifies a finding.
type Kind string

const (
	Torn        Kind = "torn"
	Lost        Kind = "lost"
	Misplaced   Kind = "misplaced"
	Corrupt     Kind = "corrupt"
	Unreadable  Kind = "unreadable"
	Rejected    Kind = "rejected"
	Unmountable Kind = "unmountable"
	FreeButUsed Kind = "free-but-used"
	Damaged     Kind = "damaged"
	Leak        Kind = "leak"
)

// A Question is one of the three things to ask after a cut.
type Question string

const (
	Content    Question = "content"
	Durability Question = "durability"
	Structure  Question = "structure"
)

// Question returns the question that a finding of this kind answers.
func (k Kind) Question() Question {
	switch k {
	case Lost:
		return Durability
	case Unmountable, FreeButUsed, Damaged, Leak:
		return Structure
	}
	return Content
}

// A Finding is an outcome that the permitted table does not contain, or one
// that is worth telling although it is Permitted.
type Finding struct {
	Kind Kind `json:"kind"`
	// Symptom is a few fixed words. Findings with the same kind, symptom and
	// lane are taken to share a cause.
	Symptom   string `json:"symptom"`
	Lane      string `json:"lane,omitempty"`
	File      string `json:"file,omitempty"`
	Detail    string `json:"detail"`
	Range     *Range `json:"range,omitempty"`
	Map       []Span `json:"map,omitempty"`
	Cause     string `json:"cause,omitempty"`
	Output    string `json:"output,omitempty"`
	Permitted bool   `json:"permitted,omitempty"`
}

// A Range is a run of bytes in a file.
type Range struct {
	Offset int64 `json:"offset"`
	Length int64 `json:"length"`
}

// A Span is one stretch in the map of a file.
type Span struct {
	Range
	Holds Holds `json:"holds"`
}

// Holds says what a span contains.
type Holds string

const (
	Old     Holds = "old"
	New     Holds = "new"
	Zeros   Holds = "zeros"
	Foreign Holds = "foreign"
	Missing Holds = "missing"
)

// Extend adds the bytes from one offset to another to a map. A map stops
// growing at 256 spans, which is more than a picture of it can show.
func Extend(spans []Span, from, to int64, holds Holds) []Span {
	if n := len(spans) - 1; n >= 0 && spans[n].Holds == holds && spans[n].Offset+spans[n].Length == from {
		spans[n].Length += to - from
		return spans
	}
	if from >= to || len(spans) == 256 {
		return spans
	}
	return append(spans, Span{Range{from, to - from}, holds})
}

// A Fact is one named part of the description of what was tested.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// A Verdict is the answer of a check that could do its job.
type Verdict string

const (
	Pass  Verdict = "pass"
	Fault Verdict = "fault"
)

// Of returns Fault if any finding is not permitted.
func Of(findings []Finding) Verdict {
	if slices.ContainsFunc(findings, func(f Finding) bool { return !f.Permitted }) {
		return Fault
	}
	return Pass
}

// A Result is the part that the results of all checks have in common.
type Result struct {
	Version  int       `json:"version"`
	Verdict  Verdict   `json:"verdict"`
	Findings []Finding `json:"findings"`
}

// Conclude returns the result that findings amount to.
func Conclude(findings []Finding) Result {
	return Result{JSONVersion, Of(findings), append([]Finding{}, findings...)}
}
