package inspect

import (
	"fmt"

	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/verdict"
)

// A mount is the reason that a volume cannot be looked at from below.
type mount struct {
	path       string // as the user named it
	folder     string // "" if it is in use, but not by a mount that churn can see
	source     string // the image or device to name once it is unmounted
	device     string // as the kernel log names it
	filesystem string
}

func (m *mount) Error() string {
	if m.folder == "" {
		return fmt.Sprintf("%s is in use: mounted in a container, or holding swap, an array or a mounted partition", verdict.Name(m.path))
	}
	return fmt.Sprintf("%s is mounted on %s", verdict.Name(m.source), verdict.Name(m.folder))
}

// howToCheck is the error of a check that met the mount.
func (m *mount) howToCheck() error {
	kind, err := filesystem.Named(m.filesystem)
	switch {
	case m.folder == "":
		return fmt.Errorf("%w\n%s\nfree it, and check again", m, m.recovery(kind))
	case err != nil:
		return fmt.Errorf("%s is mounted as %s, for which churn has no checker\nname an unmounted image or device, or read the files with: churn scrub %s",
			verdict.Name(m.folder), verdict.Name(m.filesystem), verdict.Pasteable(m.folder))
	case m.folder == "/":
		return fmt.Errorf("%w, so its structure was not checked\n%s\nit holds the running system; from another one, use: churn check %s",
			m, m.recovery(kind), verdict.Pasteable(m.source))
	}
	return fmt.Errorf("%w, so its structure was not checked\n%s\nto check it: umount %s && churn check %s",
		m, m.recovery(kind), verdict.Pasteable(m.folder), verdict.Pasteable(m.source))
}

// recovery says what the kernel log shows of the mount.
func (m *mount) recovery(kind *filesystem.Type) string {
	if kind == nil {
		return "recovery: unknown, since this is no mount that churn can look up in the kernel log"
	}
	log, err := filesystem.KernelLog()
	if err != nil {
		return fmt.Sprintf("recovery: unknown, since the kernel log cannot be read (%v); sudo may help", err)
	}
	switch state, line := kind.RecoveryIn(log, m.device); {
	case state == filesystem.Ran && kind.Journal:
		return "recovery: the journal was recovered at the last mount that the kernel log shows: " + line
	case state == filesystem.Ran:
		return "recovery: the volume was unclean at the last mount that the kernel log shows: " + line
	case state == filesystem.NotSeen:
		return "recovery: the kernel log shows none at the last mount, though a checker at boot may have done it first"
	}
	return "recovery: unknown, since the kernel log does not show this mount"
}

// howToScrub is the error of a scrub that met the mount.
func (m *mount) howToScrub() error {
	if m.folder == "" {
		return fmt.Errorf("%w\nfree it, or scrub the folder that it is mounted on", m)
	}
	return fmt.Errorf("%w\nread its files there: churn scrub %s", m, verdict.Pasteable(m.folder))
}
