package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/verdict"
)

// A Document is a result in the shape that the page and JUnit share. Make one
// with [OfSweep] or [OfCampaign]; the zero value has no answer.
type Document struct {
	command string // as in "churn sweep"
	verdict verdict.Verdict
	summary string
	trouble string
	parts   []part
	facts   []verdict.Fact // those that hold for all parts
}

// A part is one filesystem of a sweep, or a campaign.
type part struct {
	Name, Extent string
	Answers      []reply // in the order of questions
	Tested       []verdict.Fact
	// Gaps are what the result names as not checked, and Limits what no result of its kind covers.
	Gaps, Limits []string
	Notes        []string
	Story        []string
	Findings     []entry
	Cycles       []campaign.Cycle
	Seconds      float64
	// chart is nil if there is nothing to draw. Only a page needs it.
	chart func() *chart
}

// A reply is the answer to one question.
type reply struct {
	Question verdict.Question
	Answer   sweep.Answer
	Detail   string
}

var asks = map[verdict.Question]string{
	verdict.Content:    "Is every file whole, and not a mix?",
	verdict.Durability: "Did every acknowledged write survive?",
	verdict.Structure:  "Is the volume itself sound?",
}

// An entry is a finding, which stands for all that share its cause.
type entry struct {
	Kind                  verdict.Kind
	Permitted             bool
	Headline, Text, Often string
	Rows                  []verdict.Fact
	Map                   []verdict.Span
	Dropped               []sweep.Drop
	AboutDropped          string
	Others                []string
	Output, Replay        string
}

func newEntry(f verdict.Finding, often string, rows ...string) entry {
	return entry{
		Kind: verdict.Kind(line(string(f.Kind))), Permitted: f.Permitted, Often: often,
		Headline: line(headline(f)), Text: line(strings.TrimSpace(f.File + " " + f.Detail)),
		Rows: facts(append(rows, "usual cause", f.Cause)...), Map: f.Map, Output: block(strings.TrimSpace(f.Output)),
	}
}

// Stopped records why the command could not do all of its job. Such a document
// is never a pass.
func (d *Document) Stopped(why error) {
	d.trouble = strings.TrimSpace(d.trouble + "\n" + block(why.Error()))
}

// outcome returns the verdict, if there is one, a word for it and a sentence.
func (d *Document) outcome() (v verdict.Verdict, word, summary string) {
	switch {
	case d.verdict == verdict.Fault:
		return verdict.Fault, "FAULT", d.summary
	case len(d.parts) == 0:
		return "", "no answer", "churn did not finish, so nothing was shown"
	case d.verdict != verdict.Pass:
		return "", "incomplete", d.summary
	case d.trouble != "":
		return "", "incomplete", "no fault was found, but churn could not do all of its job"
	}
	return verdict.Pass, "pass", d.summary
}

// Headline returns the verdict in one line.
func (d *Document) Headline() string {
	_, word, summary := d.outcome()
	return word + " - " + summary
}

// maxText is more than a command line can hold in one word.
const maxText = 256 << 10

func clip(text string) string {
	if len(text) <= maxText {
		return text
	}
	return fmt.Sprintf("%s (%s left out) %s", text[:maxText/2], Size(int64(len(text)-maxText)), text[len(text)-maxText/2:])
}

// line and block make someone else's text fit to show, on one line or on several.
func line(text string) string { return verdict.Name(clip(text)) }
func block(text string) string {
	return verdict.Printable(strings.ReplaceAll(clip(text), "\r\n", "\n"))
}

func lines(texts []string) (fit []string) {
	for _, text := range texts {
		fit = append(fit, line(text))
	}
	return fit
}

// facts takes names and values in turn, and leaves out those without a value.
func facts(pairs ...string) (all []verdict.Fact) {
	for pair := range slices.Chunk(pairs, 2) {
		if pair[1] != "" {
			all = append(all, verdict.Fact{Name: line(pair[0]), Value: block(pair[1])})
		}
	}
	return all
}

// kindsOf spells, in a format, each count and kind that answers a question.
func kindsOf(counts map[verdict.Kind]int, q verdict.Question, format string) string {
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		if kind.Question() == q {
			parts = append(parts, fmt.Sprintf(format, counts[kind], kind))
		}
	}
	return line(strings.Join(parts, ", "))
}

// maxRows is how long a list inside a finding gets.
const maxRows = 50
