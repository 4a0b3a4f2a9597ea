package report

import (
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/verdict"
)

// OfCampaign returns the document of a campaign that has its cycles, as from
// [campaign.Load].
func OfCampaign(r *campaign.Result) *Document {
	d := &Document{command: line("churn cut " + r.Machine), verdict: r.Verdict}
	groups := byCause(r.Findings)
	p := part{
		Name: line(r.Machine), Extent: verdict.Count(r.Cuts, "cut"), Seconds: r.Seconds,
		Gaps: lines(r.NotChecked), Notes: lines(r.Notes), Story: []string{cutsMade(r)},
		Limits: []string{"other drives, other workloads and other ways of losing power"},
	}
	if r.Machine == "vm" {
		p.Limits = []string{"any real drive: what a cut leaves comes from a model of one"}
	}
	if r.Cuts < r.Planned {
		p.Limits = append(p.Limits, fmt.Sprintf("%d of the %s planned", r.Planned-r.Cuts, verdict.Count(r.Planned, "cut")))
	}
	if len(r.Cycles) > 0 {
		p.Story = append(p.Story, line("cycles: "+tally(r.Outcomes)))
		p.Cycles, p.chart = r.Cycles, func() *chart { return campaignChart(r.Cycles, groups) }
	}
	for _, f := range r.Tested {
		p.Tested = append(p.Tested, facts(f.Name, f.Value)...)
	}
	d.facts = facts("seed", fmt.Sprint(r.Seed), "began", r.Began.UTC().Format(time.DateTime+" MST"), "evidence", r.Evidence, "command", r.Command)
	for _, q := range questions {
		p.Answers = append(p.Answers, campaignReply(r, q))
	}
	for _, group := range groups {
		p.Findings = append(p.Findings, campaignEntry(r, group))
	}
	switch d.parts = []part{p}; {
	case r.Verdict == verdict.Fault:
		faulty := cyclesWith(r.Findings, func(f campaign.Finding) bool { return !f.Permitted })
		d.summary = fmt.Sprintf("a fault in %d of %s", faulty, verdict.Count(max(len(r.Cycles), faulty), "cycle"))
	case r.Cuts > 0:
		d.summary = confidence(r)
	default:
		d.summary = "no cut was counted, so nothing was shown"
	}
	return d
}

// Unfinished returns why a campaign that is no longer running, or not yet over,
// has not done all of its job, or nil.
func Unfinished(r *campaign.Result) error {
	switch {
	case r.Error != "":
		return fmt.Errorf("the campaign stopped after %d of its %s: %s", r.Cuts, verdict.Count(r.Planned, "cut"), clip(r.Error))
	case r.Verdict == campaign.Incomplete:
		return fmt.Errorf("the campaign has made %d of its %s\nrun its command again to resume", r.Cuts, verdict.Count(r.Planned, "cut"))
	}
	return nil
}

// cyclesWith counts the cycles that have such a finding.
func cyclesWith(findings []campaign.Finding, such func(campaign.Finding) bool) int {
	cycles := map[int]bool{}
	for _, f := range findings {
		if such(f) {
			cycles[f.Cycle] = true
		}
	}
	return len(cycles)
}

func campaignReply(r *campaign.Result, q verdict.Question) reply {
	checked := 0
	for _, c := range r.Cycles {
		if c.Counted && asked(c, q) {
			checked++
		}
	}
	a := reply{q, sweep.Pass, "no fault after " + verdict.Count(checked, "cut")}
	kinds := kindsOf(r.Kinds, q, "%[2]s")
	switch faulty := cyclesWith(r.Findings, func(f campaign.Finding) bool { return !f.Permitted && f.Kind.Question() == q }); {
	case faulty > 0 && q == verdict.Durability && r.Loss != nil:
		a.Answer, a.Detail = sweep.Fault, loss(r.Loss)
	case faulty > 0:
		a.Answer, a.Detail = sweep.Fault, "in "+verdict.Count(faulty, "cycle")+": "+kinds
	case checked == 0:
		a.Answer, a.Detail = sweep.NotChecked, ""
	case checked < r.Cuts:
		a.Detail += fmt.Sprintf("; not checked after the other %d", r.Cuts-checked)
	case q == verdict.Durability:
		a.Detail = "0 lost of " + verdict.Count(r.Acknowledged, "acknowledged operation")
	case kinds != "":
		a.Detail += "; permitted: " + kinds
	}
	return a
}

// asked reports whether a cycle got as far as a question. One that left no
// volume to read says nothing about the files.
func asked(c campaign.Cycle, q verdict.Question) bool {
	if q == verdict.Structure {
		return c.StructureChecked
	}
	read, stopped := false, false
	for _, f := range c.Findings {
		read = read || f.Kind.Question() != verdict.Structure
		stopped = stopped || f.Kind == verdict.Unmountable || f.Symptom == string(c.Outcome) // see campaign.Fail
	}
	return read || !stopped
}

// byCause groups findings in the order of their first, the permitted ones last.
func byCause(findings []campaign.Finding) (groups [][]campaign.Finding) {
	type cause struct {
		kind          verdict.Kind
		symptom, lane string
	}
	for _, permitted := range []bool{false, true} {
		places := map[cause]int{}
		for _, f := range findings {
			if f.Permitted != permitted {
				continue
			}
			c := cause{f.Kind, f.Symptom, f.Lane}
			if _, seen := places[c]; !seen {
				places[c], groups = len(groups), append(groups, nil)
			}
			groups[places[c]] = append(groups[places[c]], f)
		}
	}
	return groups
}

func campaignEntry(r *campaign.Result, group []campaign.Finding) entry {
	first := group[0]
	rows := []string{"cycle", fmt.Sprint(first.Cycle)}
	if first.Cycle >= 1 && first.Cycle <= len(r.Cycles) {
		c := r.Cycles[first.Cycle-1]
		rows = []string{"cycle", strings.TrimPrefix(cycleLine(c), "cycle "), "in flight", c.InFlight}
	}
	if !first.Permitted {
		rows = append(rows, "logs", filepath.Join(r.Evidence, campaign.CycleFolder(first.Cycle)))
	}
	e := newEntry(first.Finding, verdict.Count(cyclesWith(group, func(campaign.Finding) bool { return true }), "cycle"), rows...)
	for _, f := range group[1:min(len(group), maxRows+1)] {
		e.Others = append(e.Others, line(fmt.Sprintf("cycle %d: %s", f.Cycle, headline(f.Finding))))
	}
	if more := len(group) - 1 - maxRows; more > 0 {
		e.Others = append(e.Others, fmt.Sprintf("and %d more; churn report --json lists them all", more))
	}
	return e
}

// cycleLine is what the terminal said about a cycle.
func cycleLine(c campaign.Cycle) string {
	var text strings.Builder
	Cycle(&text, c)
	_, said, _ := strings.Cut(strings.TrimSpace(text.String()), ": ")
	if c.Error != "" {
		said += ": " + c.Error
	}
	return line(said)
}
