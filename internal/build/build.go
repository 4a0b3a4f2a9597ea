// Package build says which churn this is. Call [This].
package build

import (
	"cmp"
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"

	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/witness"
)

// Info is the JSON of "churn version".
type Info struct {
	Version  int    `json:"version"` // of the JSON, as everywhere
	Release  string `json:"release"`
	Commit   string `json:"commit"`
	Platform string `json:"platform"`
	Scratch  int    `json:"scratch_format"`
	Witness  int    `json:"witness_format"`
}

// pseudo finds the commit in the version that Go gives an untagged module.
var pseudo = regexp.MustCompile(`\d{14}-([0-9a-f]{12})`)

// This describes the running program from what the Go toolchain recorded in it.
func This() Info {
	i := Info{Version: verdict.JSONVersion, Platform: runtime.GOOS + "/" + runtime.GOARCH, Scratch: scratch.Version, Witness: witness.Version}
	if b, ok := debug.ReadBuildInfo(); ok {
		if i.Release = b.Main.Version; pseudo.MatchString(i.Release) {
			i.Commit = pseudo.FindStringSubmatch(i.Release)[1]
		}
		for _, s := range b.Settings {
			if s.Key == "vcs.revision" {
				i.Commit = s.Value
			}
		}
	}
	i.Release, i.Commit = cmp.Or(i.Release, "(devel)"), cmp.Or(i.Commit, "unknown")
	return i
}

func (i Info) String() string {
	return fmt.Sprintf("churn %s, commit %s, %s", i.Release, i.Commit, i.Platform)
}
