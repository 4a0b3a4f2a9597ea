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
	recovered string
	// One of these marks each mount, if the filesystem says anything of it.
	begins, ends string
}

// says returns a test for lines about a device that hold any of the words.
func (w logWords) says(device, words string) func(string) bool {
	if words == "" {
		return func(string) bool { return false }
	}
	return regexp.MustCompile(fmt.Sprintf(w.prefix, device) + ".*(" + words + ")").MatchString
}

var beyondKernel = regexp.MustCompile(`unsupported optional features|(without|not built with) CONFIG_|bad block size \d+|` + // ext4
	`Superblock has unknown (read-only compatible|incompatible) features|V4 format .*not supported|Only pagesize|` + // XFS
	`because of unknown (incompat|compat_ro) features|sectorsize \d+ not yet supported`) // btrfs

// BeyondKernel returns the line, if any, in which the log of a failed mount says
// that this kernel lacks a feature of the volume. That is no fault of the volume.
func BeyondKernel(log string) string {
	for line := range strings.Lines(log) {
		if beyondKernel.MatchString(line) {
			return strings.TrimSpace(line)
		}
	}
	return ""
}

// RecoveryIn returns what kernel log text shows of the latest mount of a
// device, named as the kernel does ("sda1"), and the line that shows it.
func (t *Type) RecoveryIn(log, device string) (Recovery, string) {
	device = regexp.QuoteMeta(strings.ToValidUTF8(device, "\uFFFD"))
	begins, recovered, ends := t.log.says(device, t.log.begins), t.log.says(device, t.log.recovered), t.log.says(device, t.log.ends)
	state, shown, ended := Unknown, "", false
	for line := range strings.Lines(log) {
		switch line = strings.TrimSpace(line); {
		case recovered(line):
			state, shown, ended = Ran, line, false
		case begins(line):
			state, shown = NotSeen, line
		case ends(line):
			if ended || state == Unknown {
				state, shown = NotSeen, line
			}
			ended = true
		}
	}
	return state, shown
}
