package main

import (
	"debug/buildinfo"
	"errors"
	"strings"
	"time"
)

// A stamp is what Go recorded from git in a binary. Files are named and dated
// from it, so they agree with "churn version", and a commit builds the same
// bytes twice.
type stamp struct {
	version string // 1.2.0 at the tag v1.2.0; after it, 1.2.1-0.<time>-<commit>
	time    time.Time
}

func readStamp(binary string) (stamp, error) {
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return stamp{}, err
	}
	version, known := strings.CutPrefix(info.Main.Version, "v")
	for _, setting := range info.Settings {
		if known && setting.Key == "vcs.time" {
			committed, err := time.Parse(time.RFC3339, setting.Value)
			return stamp{version, committed}, err
		}
	}
	return stamp{}, errors.New("the binary names no commit\nbuild in a git clone")
}

// packageVersion is the version for dpkg and rpm, where it takes a tilde to
// sort a prerelease before its release.
func (s stamp) packageVersion() string { return strings.ReplaceAll(s.version, "-", "~") }
