package filesystem

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/churn-project/churn/internal/verdict"
)

// ErrUnrecognised marks a checker's output that is neither a pass nor a
// complaint about the volume.
var ErrUnrecognised = errors.New("gave an answer that churn does not recognise")

// Check runs the filesystem's own checker, read-only, on an image or device
// that the kernel has recovered and that is not mounted. The findings are of
// the kinds leak, free-but-used and damaged. It moves image's file offset.
func (t *Type) Check(ctx context.Context, image *os.File) (findings []verdict.Finding, output string, err error) {
	size, err := sizeOf(image)
	if err != nil {
		return nil, "", err
	}
	r, err := t.checker.on(ctx, image, t.checkArgs(size))
	if err != nil {
		return nil, "", err
	}
	a := &answer{checker: t.checker.program}
	if t.ignoresLog {
		if dirty, _ := t.dirty(image); dirty { // what it cannot read, the checker reports
			a.add(unrecovered, "does not look at it")
		}
	}
	findings, err = t.judge(r, a)
	return findings, r.output(), err
}

// rigTrouble matches what a checker says when the machine fails it.
var rigTrouble = regexp.MustCompile(`(?im)^usage:|error while loading shared libraries|unknown option|(invalid|unrecognized) option|Permission denied|Too many open files|Memory allocation failed|Cannot allocate memory|Device or resource busy|contains a mounted|is currently mounted|Get a newer version|unsupported (option )?feature`)

func (t *Type) judge(r run, a *answer) ([]verdict.Finding, error) {
	t.classify(r, a)
	switch {
	case r.status < 0:
		a.add(crashed, r.ending)
	case r.overflow:
		a.add(inconsistent, fmt.Sprintf("more than %d MiB of complaints", maxText>>20))
	case !a.finished && rigTrouble.MatchString(r.text):
		return nil, fmt.Errorf("%s could not check the volume (%s)\n%s", a.checker, r.ending, strings.TrimSpace(r.output()))
	}
	// A pass takes the checker's last line, and a reason for any bad status.
	explained := r.status == 0 || a.excused || len(a.findings) > 0
	if verdict.Of(a.findings) == verdict.Pass && (!a.finished || !explained || a.doubt) || !a.familiar && r.status >= 0 {
		return nil, fmt.Errorf("%s %w (%s)\n%s", a.checker, ErrUnrecognised, r.ending, strings.TrimSpace(r.output()))
	}
	for i := range a.findings {
		a.findings[i].Output = r.output()
	}
	return a.findings, nil
}

// A symptom is a class of complaint.
type symptom struct {
	kind  verdict.Kind
	words string
}

var (
	leakedBlocks   = symptom{verdict.Leak, "blocks marked used but unreachable"}
	leakedInodes   = symptom{verdict.Leak, "inodes marked used but unreachable"}
	freeBlocks     = symptom{verdict.FreeButUsed, "blocks marked free but in use"}
	freeInodes     = symptom{verdict.FreeButUsed, "inodes marked free but in use"}
	sharedBlocks   = symptom{verdict.Damaged, "blocks with two owners"}
	badChecksum    = symptom{verdict.Damaged, "metadata fails its checksum"}
	badEntry       = symptom{verdict.Damaged, "a bad folder entry"}
	badCounts      = symptom{verdict.Damaged, "wrong counts"}
	badLength      = symptom{verdict.Damaged, "a file's size disagrees with its blocks"}
	nameless       = symptom{verdict.Damaged, "a file without a name"}
	inconsistent   = symptom{verdict.Damaged, "inconsistent metadata"}
	unrecovered    = symptom{verdict.Damaged, "the journal still awaits recovery"}
	fatsDiffer     = symptom{verdict.Damaged, "the copies of the FAT differ"}
	cutShort       = symptom{verdict.Damaged, "the filesystem is longer than its image or device"}
	crashed        = symptom{verdict.Damaged, "the checker crashed"}
	harmless       = symptom{words: "harmless"} // says nothing against the volume
	harmlessExcuse = symptom{words: "excuse"}   // the same, yet it fails the exit status
	lastLine       = symptom{words: "finished"}
)

// An answer gathers what a checker's lines amount to.
type answer struct {
	checker  string
	findings []verdict.Finding
	familiar bool // some line is known to be this checker's
	finished bool // the checker got to its end
	excused  bool // a harmless line accounts for a bad status
	doubt    bool // some line rules out a pass without being a finding
}

// add keeps the first line that shows each symptom.
func (a *answer) add(s symptom, line string) {
	switch {
	case s == lastLine:
		a.finished = true
	case s == harmlessExcuse:
		a.excused = true
	case s != harmless && !a.has(s):
		const most = 200
		if len(line) > most {
			line = strings.ToValidUTF8(line[:most], "") + "..."
		}
		a.findings = append(a.findings, verdict.Finding{
			Kind: s.kind, Symptom: s.words, Permitted: s.kind == verdict.Leak,
			Detail: fmt.Sprintf("%s (%s: %s)", s.words, a.checker, strings.Join(strings.Fields(line), " ")),
		})
	}
}

func (a *answer) has(s symptom) bool {
	return slices.ContainsFunc(a.findings, func(f verdict.Finding) bool { return f.Symptom == s.words })
}

// A rule gives the lines that match it a symptom.
type rule struct {
	symptom symptom
	pattern func() *regexp.Regexp
}

// when makes a rule for lines that begin with any of the patterns.
func when(s symptom, patterns ...string) rule {
	return rule{s, sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("^(?:" + strings.Join(patterns, "|") + ")") })}
}

// byRules returns a classify that judges each line by the first rule to match.
// A line that none matches is a complaint if the checker failed. If it passed,
// the line is still not known to be harmless.
func byRules(rules ...rule) func(run, *answer) {
	return func(r run, a *answer) {
		var unmatched string
		for line := range r.lines {
			line = line[:min(len(line), 64<<10)] // a list of blocks can run to megabytes
			if i := slices.IndexFunc(rules, func(r rule) bool { return r.pattern().MatchString(line) }); i >= 0 {
				a.familiar = true
				a.add(rules[i].symptom, line)
			} else if unmatched == "" {
				unmatched, a.doubt = line, true
			}
		}
		if a.doubt && r.status > 0 && !slices.ContainsFunc(a.findings, func(f verdict.Finding) bool { return f.Kind == verdict.Damaged }) {
			a.add(inconsistent, unmatched)
		}
	}
}
