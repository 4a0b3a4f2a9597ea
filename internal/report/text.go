// Package report renders results: as text, as JUnit XML and as an HTML page.
//
// There is one function for each result and form. File names and the output of
// programs stay text in all of them, whatever bytes they hold.
package report

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
	"github.com/dustin/go-humanize"
)

// A speaker writes lines that begin with the command's name.
type speaker struct {
	w    io.Writer
	name string
}

func (s speaker) say(format string, args ...any) {
	fmt.Fprintf(s.w, "%s: %s\n", s.name, fmt.Sprintf(format, args...))
}

// quote writes the last lines of someone else's output, set off from ours.
func (s speaker) quote(output string, most int) {
	lines := strings.Split(strings.TrimSpace(output), "\n")
	if len(lines) > most {
		lines = append([]string{fmt.Sprintf("(%s before)", verdict.Count(len(lines)-most, "line"))}, lines[len(lines)-most:]...)
	}
	for _, line := range lines {
		if line != "" {
			fmt.Fprintf(s.w, "    | %s\n", line)
		}
	}
}

// maxFindings is how many findings are spelled out. JSON has them all.
const maxFindings = 40

func (s speaker) findings(findings []verdict.Finding) {
	for _, f := range findings[:min(len(findings), maxFindings)] {
		s.say("%s", headline(f))
	}
	if more := len(findings) - maxFindings; more > 0 {
		s.say("and %d more; --json lists them all", more)
	}
}

// headline puts a finding in one line.
func headline(f verdict.Finding) string {
	kind := strings.ToUpper(string(f.Kind))
	if f.Permitted {
		kind = string(f.Kind) + " (permitted)"
	}
	return kind + " - " + verdict.Name(strings.TrimSpace(f.File+" "+f.Detail))
}

// Size spells a number of bytes.
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Volume says which volume dir is on, and what is wrong with testing it.
func Volume(w io.Writer, command, dir string, v volume.Info) {
	s := speaker{w, command}
	s.say("%s is on %s (%s, %s), write cache: %s", verdict.Name(dir), verdict.Name(v.Device), v.Filesystem, verdict.Name(v.Options), cmp.Or(v.WriteCache, "unknown"))
	if v.Drive != "" {
		s.say("drive: %s", verdict.Name(v.Drive))
	}
	if v.Memory {
		s.say("WARNING: this volume is in memory, so a cut erases it and tests no drive")
	}
	if v.System {
		s.say("WARNING: this volume holds the running system, which a cut can damage too")
	}
}
