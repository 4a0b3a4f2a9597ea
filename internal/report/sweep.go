package report

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/verdict"
)

// Sweep writes the answer of a sweep of one filesystem or several.
func Sweep(w io.Writer, r *sweep.Result) {
	s := speaker{w, "churn sweep"}
	var names, gaps, evidence []string
	for _, one := range r.Sweeps {
		name := one.Settings.Filesystem
		s.say("%s: %s", name, recorded(one))
		s.say("%s: %s", name, coverage(one))
		s.sweepFindings(r.Of(one), true)
		if len(one.Temporary) > 0 {
			s.say("%s: a cut can leave temporary files, which were not judged: %s", name, verdict.Name(strings.Join(one.Temporary, ", ")))
		}
		for _, note := range one.Notes {
			s.say("%s: note: %s", name, note)
		}
		names, gaps = append(names, name), append(gaps, one.NotChecked...)
		if one.Evidence != "" {
			evidence = append(evidence, verdict.Name(one.Evidence))
		}
	}
	answers(w, r)
	for i, gap := range gaps {
		if !slices.Contains(gaps[:i], gap) {
			s.say("not checked: %s", gap)
		}
	}
	kept := ""
	if len(evidence) > 0 {
		kept = "; the evidence is in " + strings.Join(evidence, ", ")
	}
	if r.Verdict == verdict.Fault {
		s.say("FAULT - a cut can leave what it must not%s", kept)
	} else {
		s.say("pass - no fault in %s, which holds for %s and no other filesystem%s", verdict.Count(r.States, "state"), strings.Join(names, ", "), kept)
	}
}

// recorded says what a sweep's recording holds.
func recorded(s *sweep.Sweep) string {
	return fmt.Sprintf("recorded %s, %s and %s; the drive is %s", verdict.Count(s.Writes, "write"),
		strings.Replace(verdict.Count(s.Flushes, "flush"), "hs", "hes", 1), verdict.Count(s.Acknowledgements, "acknowledgement"), s.Settings.Drive)
}

// coverage says how much of a recording was judged.
func coverage(s *sweep.Sweep) string {
	text := fmt.Sprintf("judged %s in %.1fs, a sample of those that a cut can leave", verdict.Count(s.States, "state"), s.Seconds)
	if s.All {
		text = fmt.Sprintf("judged %s in %.1fs, all that a cut can leave", verdict.Count(s.States, "state"), s.Seconds)
	}
	if s.Recovered != nil {
		text += fmt.Sprintf("; the kernel had recovery to do in %d", *s.Recovered)
	}
	return text
}

func (s speaker) sweepFindings(findings []sweep.Finding, counted bool) {
	for _, f := range findings[:min(len(findings), maxFindings)] {
		s.say("%s: %s", f.Filesystem, headline(f.Finding))
		if !f.Permitted {
			s.quote(f.Output, 8)
		}
		where := fmt.Sprintf("%s: %s", f.State, cutPoint(f))
		if counted && f.States > 1 {
			where += fmt.Sprintf(" (and %d more like it)", f.States-1)
		}
		for _, row := range [][2]string{{"state", where}, {"in flight", f.InFlight}, {"acknowledged", f.Acknowledged}, {"usual cause", f.Cause}, {"replay", f.Replay}} {
			if row[1] != "" && (counted || row[0] != "replay") {
				fmt.Fprintf(s.w, "    %-13s %s\n", row[0]+":", verdict.Name(row[1]))
			}
		}
	}
	if more := len(findings) - maxFindings; more > 0 {
		s.say("and %d more; --json lists them all", more)
	}
}

// cutPoint says which writes a finding's state holds.
func cutPoint(f sweep.Finding) string {
	switch {
	case f.Writes == 0:
		return "no write has landed"
	case f.DroppedWrites == 0:
		return fmt.Sprintf("the cut follows write %d, and all have landed", f.Writes)
	case len(f.Dropped) == 1:
		d := f.Dropped[0]
		return fmt.Sprintf("the cut follows write %d, and %s of write %d, at byte %d, did not land", f.Writes, Size(d.Length), d.Write, d.Offset)
	}
	return fmt.Sprintf("the cut follows write %d, and %s did not land whole", f.Writes, verdict.Count(f.DroppedWrites, "write"))
}

var questions = []verdict.Question{verdict.Content, verdict.Durability, verdict.Structure}

// answer puts a sweep's answer to one question in a few words.
func answer(s *sweep.Sweep, q verdict.Question) string {
	var kinds []string
	for _, part := range strings.Split(tally(s.Kinds), ", ") {
		if _, kind, _ := strings.Cut(part, " "); part != "" && verdict.Kind(kind).Question() == q {
			kinds = append(kinds, part)
		}
	}
	text := string(s.Answers[q])
	if s.Answers[q] == sweep.Fault {
		text = "FAULT"
	}
	if len(kinds) > 0 {
		text += " (" + strings.Join(kinds, ", ") + ")"
	}
	return text
}

// answers writes the table of the three questions.
func answers(w io.Writer, r *sweep.Result) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	content := "content"
	if o := r.Sweeps[0].Oracle; o == sweep.ByFiles || o == sweep.ByCommand {
		content = "content (atomicity)"
	}
	fmt.Fprintf(table, "  filesystem\tstates\t%s\tdurability\tstructure\n", content)
	for _, s := range r.Sweeps {
		fmt.Fprintf(table, "  %s\t%d", s.Settings.Filesystem, s.States)
		for _, q := range questions {
			fmt.Fprintf(table, "\t%s", answer(s, q))
		}
		fmt.Fprintln(table)
	}
	table.Flush()
	fmt.Fprintf(w, "\n%s\n", &text)
}

// Replay writes the answer about one state.
func Replay(w io.Writer, r *sweep.Result, state string) {
	s, one := speaker{w, "churn replay"}, r.Sweeps[0]
	s.sweepFindings(r.Findings, false)
	for _, gap := range one.NotChecked {
		s.say("not checked: %s", gap)
	}
	for _, note := range one.Notes {
		s.say("note: %s", note)
	}
	if r.Verdict == verdict.Fault {
		s.say("FAULT - to look at state %s with other tools, write it out with --image FILE", state)
	} else {
		s.say("pass - state %s shows no fault", state)
	}
}

// Exported says what an image of a state is good for.
func Exported(w io.Writer, state, image string) {
	s := speaker{w, "churn replay"}
	s.say("wrote state %s to %s, as the cut left it; it was not judged", state, verdict.Name(image))
	s.say("mounting it runs recovery, which changes it: sudo mount -o loop %s /mnt", verdict.Pasteable(image))
}
