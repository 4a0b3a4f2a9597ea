package report

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/verdict"
)

// JUnit has no specification. These are the elements that its readers agree on.
type (
	junitCounts struct {
		Tests    int `xml:"tests,attr"`
		Failures int `xml:"failures,attr"`
		Errors   int `xml:"errors,attr"`
		Skipped  int `xml:"skipped,attr"`
	}
	junitSuites struct {
		XMLName xml.Name `xml:"testsuites"`
		Name    string   `xml:"name,attr"`
		junitCounts
		Suites []junitSuite `xml:"testsuite"`
	}
	junitSuite struct {
		Name string `xml:"name,attr"`
		junitCounts
		Seconds    string          `xml:"time,attr"`
		Properties []junitProperty `xml:"properties>property"`
		Cases      []junitCase     `xml:"testcase"`
		Output     string          `xml:"system-out,omitempty"`
	}
	junitProperty struct {
		Name  string `xml:"name,attr"`
		Value string `xml:"value,attr"`
	}
	junitCase struct {
		Class   string        `xml:"classname,attr"`
		Name    string        `xml:"name,attr"`
		Failure *junitMessage `xml:"failure"`
		Error   *junitMessage `xml:"error"`
		Skipped *junitMessage `xml:"skipped"`
		Output  string        `xml:"system-out,omitempty"`
	}
	junitMessage struct {
		Message string `xml:"message,attr"`
		Text    string `xml:",chardata"`
	}
)

// JUnit writes a suite for each filesystem or campaign, with a case for each
// question. Whatever kept churn from doing all of its job is an error.
func (d *Document) JUnit(w io.Writer) error {
	all := junitSuites{Name: cmp.Or(d.command, "churn")}
	for _, p := range d.parts {
		all.add(d.suite(p))
	}
	// A verdict that no case accounts for must not be read as a pass either.
	if v, _, _ := d.outcome(); d.trouble != "" || v != verdict.Pass && all.Failures == 0 {
		why := cmp.Or(d.trouble, d.Headline())
		first, _, _ := strings.Cut(why, "\n")
		all.add(junitSuite{Name: "churn", Seconds: "0", Cases: []junitCase{{Name: "finished", Error: &junitMessage{first, why}}}})
	}
	text, err := xml.MarshalIndent(all, "", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s%s\n%s\n", xml.Header, signature, text)
	}
	return err
}

func (all *junitSuites) add(s junitSuite) {
	for i, c := range s.Cases {
		s.Cases[i].Class = strings.ReplaceAll(s.Name, " ", ".")
		s.count(c)
		all.count(c)
	}
	all.Suites = append(all.Suites, s)
}

func (n *junitCounts) count(c junitCase) {
	switch n.Tests++; {
	case c.Failure != nil:
		n.Failures++
	case c.Error != nil:
		n.Errors++
	case c.Skipped != nil:
		n.Skipped++
	}
}

func (d *Document) suite(p part) junitSuite {
	s := junitSuite{
		Name: strings.TrimSuffix(d.command, " "+p.Name) + " " + p.Name, Seconds: fmt.Sprintf("%.3f", p.Seconds),
		Output: strings.Join(slices.Concat(p.Story, p.Notes), "\n"),
	}
	for _, f := range slices.Concat(p.Tested, d.facts) {
		s.Properties = append(s.Properties, junitProperty(f))
	}
	for _, a := range p.Answers {
		var faults, permitted []entry
		for _, e := range p.Findings {
			if e.Kind.Question() == a.Question && e.Permitted {
				permitted = append(permitted, e)
			} else if e.Kind.Question() == a.Question {
				faults = append(faults, e)
			}
		}
		c := junitCase{Name: string(a.Question), Output: strings.TrimSpace(a.Detail + "\n" + spell(permitted))}
		if len(faults) > 0 {
			c.Failure = &junitMessage{faults[0].Headline, spell(faults)}
		} else if a.Answer == sweep.NotChecked {
			c.Skipped = &junitMessage{Message: string(sweep.NotChecked)}
		}
		s.Cases = append(s.Cases, c)
	}
	for _, gap := range p.Gaps {
		s.Cases = append(s.Cases, junitCase{Name: "not checked: " + gap, Skipped: &junitMessage{Message: gap}})
	}
	return s
}

// spell puts findings as a terminal would show them.
func spell(findings []entry) string {
	var text strings.Builder
	for _, e := range findings[:min(len(findings), maxFindings)] {
		fmt.Fprintf(&text, "%s (%s)\n", e.Headline, e.Often)
		speaker{w: &text}.quote(e.Output, 30)
		for _, row := range slices.Concat(e.Rows, facts("replay", e.Replay)) {
			fmt.Fprintf(&text, "    %-13s %s\n", row.Name+":", row.Value)
		}
	}
	if more := len(findings) - maxFindings; more > 0 {
		fmt.Fprintf(&text, "and %d more; --json lists them all\n", more)
	}
	return text.String()
}
