package report

import (
	"cmp"
	"io"

	"github.com/churn-project/churn/internal/inspect"
	"github.com/churn-project/churn/internal/verdict"
)

// Scrub writes the answer about a volume's files.
func Scrub(w io.Writer, r *inspect.ScrubReport) {
	s := speaker{w, "churn scrub"}
	s.volumeFindings(r.Findings)
	if r.Files+r.Bad == 0 {
		s.say("no file could be reached")
	} else {
		s.say("%s, %s read, %d bad", verdict.Count(r.Files, "file"), Size(r.Bytes), r.Bad)
	}
	switch name := verdict.Name(cmp.Or(r.Filesystem, "this filesystem")); {
	case r.Files == 0:
	case r.Checksums:
		s.say("%s has data checksums, so a block that has changed fails its read, except in a file made without them", name)
	default:
		s.say("%s has no data checksums here, so a block that has changed still reads without error", name)
	}
	if r.Unchecked > 0 {
		s.say("note: %d of the files and folders could not be tried, as for lack of permission", r.Unchecked)
	}
	if r.Mounts > 0 {
		s.say("note: left out %s below it", verdict.Count(r.Mounts, "other mount"))
	}
	if r.Memory {
		s.say("WARNING: this volume is in memory, so no drive was read")
	}
	if r.Verdict == verdict.Fault {
		s.say("FAULT - nothing was repaired: %s is the evidence, with the kernel log", verdict.Name(r.Target))
	} else {
		s.say("pass - structure and torn files were not checked; for those, use: churn check, churn verify")
	}
}
