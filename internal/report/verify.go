package report

import (
	"io"

	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
)

// Verify writes the answer about a scratch.
func Verify(w io.Writer, r *verify.Report) {
	s := speaker{w, "churn verify"}
	s.findings(r.Findings)
	for _, l := range r.Lanes {
		if l.Remains != "" {
			s.say("in flight - %s: %s, which is permitted", l.InFlight, l.Remains)
		}
	}
	if r.Torn == 0 {
		s.say("%s checked, %d empty, NONE torn", verdict.Count(r.Checked, "file"), r.Empty)
	} else {
		s.say("%s checked, %d empty, %d TORN - a torn file mixes two writes, which no structural check can see", verdict.Count(r.Checked, "file"), r.Empty, r.Torn)
	}
	var reached uint64
	for _, l := range r.Lanes {
		reached += l.Reached
	}
	switch r.LastRun {
	case verify.Finished:
		s.say("the last run finished; the disk shows %s", verdict.Count(reached, "operation"))
	case verify.Interrupted:
		s.say("the last run was interrupted; the disk shows %s", verdict.Count(reached, "operation"))
	}
	switch {
	case r.Durability == verify.NotChecked && r.Lost > 0:
		s.say("%s LOST, going by the manifest; without a witness, durability was not checked further", verdict.Count(r.Lost, "acknowledged operation"))
	case r.Durability == verify.NotChecked:
		s.say("durability was not checked: without a witness, a disk that went back in time looks like an earlier cut")
	case r.Lost > 0:
		s.say("durability checked: %s LOST, of %d that the witness saw", verdict.Count(r.Lost, "acknowledged operation"), r.Acknowledged)
	case r.LastRun == verify.Unknown:
		s.say("durability could not be counted: the witness saw %s, and the manifest is not there to compare", verdict.Count(r.Acknowledged, "acknowledged operation"))
	case r.Durability == verify.EarlierRuns:
		s.say("durability was not checked for the last run, which the witness did not see; 0 lost of %s before it", verdict.Count(r.Acknowledged, "acknowledged operation"))
	default:
		s.say("durability checked: 0 lost of %s", verdict.Count(r.Acknowledged, "acknowledged operation"))
	}
	for _, note := range r.Notes {
		s.say("note: %s", note)
	}
	if r.Verdict == verdict.Fault {
		s.say("FAULT - the scratch is the evidence: report it with the witness and kernel logs, then remove it with: churn reset")
	} else {
		s.say("pass - structure was not checked; for that, unmount the volume and use: churn check")
	}
}
