package filesystem

import (
	"fmt"
	"regexp"
	"strings"
)

// A Recovery is what a kernel log shows of a volume's latest mount.
type Recovery string

const (
	// Ran means that the kernel found the volume unclean, and recovered it if it has a journal.
	Ran Recovery = "recovered"
	// NotSeen means that the log has the mount, and no recovery. A checker that
	// ran at boot may have done it first.
	NotSeen Recovery = "not-seen"
	// Unknown means that the log does not have the mount.
	Unknown Recovery = "unknown"
)

// logWords are the patterns of a filesystem's lines in the kernel log.
type logWords struct {
	prefix    string // with %s for the device
	mounted   string // said once or more in each mount, if anything is
	recovered string
}

// Recovered reports whether kernel log text shows any filesystem, on any
// device, being found unclean.
func Recovered(log string) bool {
	for _, t := range types {
		if regexp.MustCompile(fmt.Sprintf(t.log.prefix, `[^ )]+`) + ".*(" + t.log.recovered + ")").MatchString(log) {
			return true
		}
	}
	return false
}

// RecoveryIn returns what kernel log text shows of the latest mount of a
// device, named as the kernel does ("sda1"), and the line that shows it.
func (t *Type) RecoveryIn(log, device string) (Recovery, string) {
	prefix := fmt.Sprintf(t.log.prefix, regexp.QuoteMeta(device))
	recovered := regexp.MustCompile(prefix + ".*(" + t.log.recovered + ")")
	mounted := regexp.MustCompile(prefix + ".*(" + t.log.mounted + ")")
	state, shown := Unknown, ""
	for line := range strings.Lines(log) {
		switch line = strings.TrimSpace(line); {
		case recovered.MatchString(line):
			state, shown = Ran, line
		case state == Unknown && t.log.mounted != "" && mounted.MatchString(line):
			state, shown = NotSeen, line
		}
	}
	return state, shown
}
