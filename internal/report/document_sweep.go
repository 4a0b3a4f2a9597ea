package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/verdict"
)

// OfSweep returns the document of a sweep of one filesystem or several.
func OfSweep(r *sweep.Result) *Document {
	d := &Document{command: "churn sweep", verdict: r.Verdict, facts: facts("churn", r.Churn, "command", r.Command)}
	var names []string
	for _, s := range r.Sweeps {
		d.parts, names = append(d.parts, sweepPart(s, r.Of(s))), append(names, line(s.Settings.Filesystem))
	}
	d.summary = fmt.Sprintf("no fault in %s, which holds for %s and no other filesystem", verdict.Count(r.States, "state"), strings.Join(names, ", "))
	if r.Verdict == verdict.Fault {
		d.summary = culprit(r.Sweeps[0].Settings) + "a power cut can " + harm(d.parts)
	}
	return d
}

// culprit names what a reader of the headline alone might blame the filesystem for.
func culprit(s sweep.Settings) string {
	switch {
	case s.Drive == crash.IgnoresFlush:
		return "with a drive that ignores flushes, "
	case s.Run != "":
		return "with this program, "
	case s.MountOptions != "":
		return "with " + line(s.MountOptions) + ", "
	}
	return ""
}

// harm says what the faults of a sweep come to, and where.
func harm(parts []part) string {
	var harms []string
	var last string
	for i, does := range []string{"corrupt a file", "lose acknowledged data", "damage the volume"} {
		var names []string
		for _, p := range parts {
			if p.Answers[i].Answer == sweep.Fault {
				names = append(names, p.Name)
			}
		}
		if names == nil {
			continue
		}
		where := " on " + strings.Join(names, ", ")
		if n := len(harms) - 1; where == last {
			harms[n] = strings.TrimSuffix(harms[n], where)
		}
		harms, last = append(harms, does+where), where
	}
	return strings.Replace(strings.Join(harms, " and "), " and ", ", ", max(len(harms)-2, 0))
}

func sweepPart(s *sweep.Sweep, findings []sweep.Finding) part {
	p := part{
		Name: line(s.Settings.Filesystem), Extent: verdict.Count(s.States, "state"), Seconds: s.Seconds,
		Gaps: lines(s.NotChecked), Notes: lines(s.Notes), Limits: []string{"any real drive: the states come from a model of one"},
		Story: lines([]string{recorded(s), coverage(s)}), chart: func() *chart { return sweepChart(s, findings) },
	}
	if !s.All {
		p.Limits = append(p.Limits, "the states outside the sample")
	}
	if len(s.Temporary) > 0 {
		p.Limits = append(p.Limits, line("the temporary files that a cut can leave: "+strings.Join(s.Temporary, ", ")))
	}
	for _, f := range s.Tested {
		p.Tested = append(p.Tested, facts(f.Name, f.Value)...)
	}
	p.Tested = append(p.Tested, facts("seed", fmt.Sprint(s.Settings.Seed), "evidence", s.Evidence)...)
	for _, q := range questions {
		a := reply{q, s.Answers[q], kindsOf(s.Kinds, q, "%[2]s in %[1]d")}
		if !slices.Contains([]sweep.Answer{sweep.Pass, sweep.Fault, sweep.Allowed}, a.Answer) {
			a.Answer = sweep.NotChecked
		}
		switch {
		case a.Detail != "" && a.Answer != sweep.Fault:
			a.Detail += " of " + p.Extent + ", which is permitted"
		case a.Detail != "":
			a.Detail += " of " + p.Extent
		case a.Answer == sweep.Pass:
			a.Detail = "no fault in " + p.Extent
		}
		p.Answers = append(p.Answers, a)
	}
	for _, f := range findings {
		e := newEntry(f.Finding, verdict.Count(f.States, "state"), "state", f.State, "writes", cutPoint(f), "in flight", f.InFlight, "acknowledged", f.Acknowledged)
		e.Dropped, e.Replay = f.Dropped[:min(len(f.Dropped), maxRows)], line(f.Replay)
		if len(f.Dropped) >= sweep.MaxDrops {
			e.AboutDropped = fmt.Sprintf("These are the first %d. The timeline marks the first %d, and later writes may be missing too.", maxRows, sweep.MaxDrops)
		} else if len(f.Dropped) > maxRows {
			e.AboutDropped = fmt.Sprintf("These are the first %d. The timeline marks all %d.", maxRows, len(f.Dropped))
		} else if len(f.Dropped) > 0 {
			e.AboutDropped = "Everything else up to the cut has landed."
		}
		p.Findings = append(p.Findings, e)
	}
	return p
}
