package report

import (
	"io"

	"github.com/churn-project/churn/internal/inspect"
	"github.com/churn-project/churn/internal/verdict"
)

// outcomes says what each outcome of a check means.
var outcomes = map[inspect.Outcome]string{
	inspect.Clean:                        "clean - the checker found nothing wrong",
	inspect.Recovered:                    "journal recovered - the cut landed while the volume was in use, and recovery left it clean",
	inspect.Outcome(verdict.Leak):        "a leak, which is permitted - space is wasted, and no data is at risk",
	inspect.Outcome(verdict.FreeButUsed): "marked free but IN USE - the next write could land on a live file",
	inspect.Outcome(verdict.Damaged):     "DAMAGED - the volume's structure is inconsistent",
	inspect.Outcome(verdict.Unmountable): "WILL NOT MOUNT",
	inspect.Outcome(verdict.Unreadable):  "UNREADABLE - the medium gives errors",
}

// Check writes the answer about a volume's structure.
func Check(w io.Writer, r *inspect.CheckReport) {
	s := speaker{w, "churn check"}
	switch {
	case r.Filesystem == "":
	case r.Unclean:
		s.say("%s is %s, %s, and was not unmounted cleanly", verdict.Name(r.Target), r.Filesystem, Size(r.Size))
	default:
		s.say("%s is %s, %s, with nothing to recover", verdict.Name(r.Target), r.Filesystem, Size(r.Size))
	}
	if r.Recovered {
		s.say("the kernel recovered it on a throwaway overlay")
	} else if r.Mounted {
		s.say("the kernel mounted it on a throwaway overlay")
	}
	if r.Checker != "" {
		s.say("%s says:", r.Checker)
		s.quote(r.Output, 30)
	}
	s.volumeFindings(r.Findings)
	s.say("%s", outcomes[r.Outcome])
	for _, note := range r.Notes {
		s.say("note: %s", note)
	}
	if r.Verdict == verdict.Pass {
		s.say("pass - the files' content was not checked; for that, use: churn scrub, churn verify")
		return
	}
	s.say("FAULT - nothing was repaired: %s is the evidence, so copy it before anything mounts it", verdict.Name(r.Target))
}

// volumeFindings is findings, with what the kernel said below a refused mount.
func (s speaker) volumeFindings(findings []verdict.Finding) {
	if len(findings) > 0 && findings[0].Kind == verdict.Unmountable {
		s.findings(findings[:1])
		s.quote(findings[0].Output, 10)
		findings = findings[1:]
	}
	s.findings(findings)
}
