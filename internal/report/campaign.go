package report

import (
	"fmt"
	"io"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/churn-project/churn/internal/board"
	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/verdict"
)

// Preflight writes what a campaign found on a board, and what it will cost.
func Preflight(w io.Writer, dir string, p board.Preflight, o campaign.Options) {
	s := speaker{w, "churn cut"}
	Volume(w, s.name, dir, p.Volume)
	s.say("the detector works here: %s was torn on purpose, found and removed", verdict.Name(p.Torn))
	cuts, writing := float64(o.Cuts), o.MaxDelay.Seconds()/2
	s.say("the volume takes %.0f operations and %s a second, so expect %s of writes in all, before the drive's own amplification",
		float64(p.Operations)/p.Seconds, Size(int64(float64(p.Bytes)/p.Seconds)), Size(int64(float64(p.Bytes)/p.Seconds*writing*cuts)))
	s.say("expect %s, plus %s", Duration(time.Duration(cuts*(writing+o.OffTime.Seconds()))*time.Second), verdict.Count(o.Cuts, "boot"))
}

// Duration spells an estimate.
func Duration(d time.Duration) string {
	switch {
	case d < 2*time.Minute:
		return "about " + verdict.Count(max(int(d.Seconds()), 1), "second")
	case d < 2*time.Hour:
		return fmt.Sprintf("about %.0f minutes", d.Minutes())
	}
	return fmt.Sprintf("about %.1f hours", d.Hours())
}

// Cycle writes one line about a cycle that has ended.
func Cycle(w io.Writer, c campaign.Cycle) {
	s := speaker{w, "churn cut"}
	parts := []string{fmt.Sprintf("%d acknowledged", c.Acknowledged)}
	if c.InFlight != "" {
		parts = append(parts, "cut inside an operation")
	}
	if c.Recovery == campaign.Recovered {
		parts = append(parts, "the kernel recovered")
	}
	if c.Loss != nil {
		parts = append(parts, loss(c.Loss))
	}
	if !c.Counted {
		parts = append(parts, "not counted as a cut")
	}
	outcome := string(c.Outcome)
	if c.Outcome != campaign.Passed && c.Outcome != campaign.Interrupted {
		outcome = strings.ToUpper(outcome)
	}
	s.say("cycle %d: %s - %s (%.1fs)", c.Number, outcome, strings.Join(parts, ", "), c.Seconds)
}

func loss(l *campaign.Loss) string {
	age := time.Duration(l.Age * float64(time.Second)).Round(time.Millisecond).String()
	if l.AtLeast {
		age = "at least " + age
	}
	return fmt.Sprintf("%s LOST, the oldest acknowledged %s before the cut", verdict.Count(l.Operations, "operation"), age)
}

// Campaign writes the summary of a campaign.
func Campaign(w io.Writer, r *campaign.Result) {
	s := speaker{w, "churn cut"}
	for _, f := range r.Tested {
		s.say("%s: %s", f.Name, verdict.Name(f.Value))
	}
	findings := slices.Clone(r.Findings)
	if r.Verdict == verdict.Fault { // so that leaks cannot crowd a fault out
		findings = slices.DeleteFunc(findings, func(f campaign.Finding) bool { return f.Permitted })
	}
	spelled := foremost(findings)
	for _, f := range spelled {
		s.say("cycle %d: %s", f.Cycle, headline(f.Finding))
		if !f.Permitted {
			s.quote(f.Output, 8)
		}
	}
	if more := len(findings) - len(spelled); more > 0 {
		s.say("and %d more; see --json", more)
	}
	s.say("%s", cutsMade(r))
	if len(r.Outcomes) > 0 {
		s.say("cycles: %s", tally(r.Outcomes))
	}
	if len(r.Kinds) > 0 {
		s.say("findings: %s", tally(r.Kinds))
	}
	if r.Loss != nil {
		s.say("%s", loss(r.Loss))
	} else if r.FailureBound > 0 {
		s.say("0 lost of %s", verdict.Count(r.Acknowledged, "acknowledged operation"))
	}
	for _, what := range r.NotChecked {
		s.say("not checked: %s", what)
	}
	for _, note := range r.Notes {
		s.say("note: %s", note)
	}
	bound := confidence(r)
	switch evidence := verdict.Name(r.Evidence); {
	case r.Verdict == verdict.Fault:
		s.say("FAULT - the evidence is in %s, with the first fault's logs in %s", evidence, filepath.ToSlash(campaign.CycleFolder(findings[0].Cycle)))
	case r.Verdict == verdict.Pass:
		s.say("pass - %s; the record is in %s", bound, evidence)
	case r.Cuts > 0:
		s.say("incomplete - %s; the same command resumes from %s", bound, evidence)
	default:
		s.say("incomplete - no cut was counted, so nothing was shown; the logs are in %s", evidence)
	}
}

// foremost returns the findings to spell out. Each cycle's first comes before
// any cycle's second, so that a long list cannot hide a later fault.
func foremost(findings []campaign.Finding) (chosen []campaign.Finding) {
	const most = 10
	cycles := map[int]bool{}
	for _, f := range findings {
		cycles[f.Cycle] = true
	}
	spare := most - len(cycles)
	for i, f := range findings {
		if first := i == 0 || findings[i-1].Cycle != f.Cycle; first && len(chosen) < most {
			chosen = append(chosen, f)
		} else if spare > 0 {
			chosen, spare = append(chosen, f), spare-1
		}
	}
	return chosen
}

func cutsMade(r *campaign.Result) string {
	recovered := fmt.Sprintf("%d made the kernel recover", r.Recoveries)
	if r.RecoveryUnknown > 0 {
		recovered += fmt.Sprintf(" (unknown for %d)", r.RecoveryUnknown)
	}
	return fmt.Sprintf("%d of %s made: %d landed inside an operation, %s", r.Cuts, verdict.Count(r.Planned, "cut"), r.InsideOperation, recovered)
}

// confidence says what cuts without a fault amount to.
func confidence(r *campaign.Result) string {
	return fmt.Sprintf("no fault in %s: with 95%% confidence, under %s of such cuts fail", verdict.Count(r.Cuts, "cut"), percent(r.FailureBound))
}

func tally[K ~string](counts map[K]int) string {
	var parts []string
	for _, k := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[k], k))
	}
	return strings.Join(parts, ", ")
}

// percent spells an upper bound with two digits, rounded up.
func percent(share float64) string {
	scale := 1.0
	for share*100*scale < 10 && scale < 1e9 {
		scale *= 10
	}
	return strconv.FormatFloat(math.Ceil(share*100*scale)/scale, 'f', -1, 64) + "%"
}
