package board

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/churn-project/churn/internal/build"
	"github.com/churn-project/churn/internal/verdict"
)

// A Link is a way to a board's shell: [SSH] or [Serial].
type Link interface {
	// reach starts churn on the board, and returns once that has greeted. With
	// running, the board may have been up for long; without, it is booting.
	reach(ctx context.Context, o *Options, console io.Writer, running bool) (*session, greeting, error)
	// release stops churn on the board, and closes the link.
	release()
}

// A notYet is a failure to reach the board that waiting may cure.
type notYet struct {
	reason string
	output string
	// rig is set if, should it last, this is not the board's failure to boot.
	rig bool
}

func (n *notYet) Error() string { return strings.TrimSpace(n.reason + "\n" + n.output) }

// ServeCommand is the hidden word, after "churn cut", that calls [Serve].
const ServeCommand = "on-board"

// launch returns the line that starts churn in a board's shell. Nothing else of
// the user's passes through that shell.
func launch(churn string) string {
	return verdict.Quote(churn, "cut", ServeCommand) + `; echo "churn-ended:$?:$(uname -m):"`
}

// exited matches what a launch ends with, and not its echo.
var exited = regexp.MustCompile(`churn-ended:(\d+):(\w*):`)

// ended explains why churn did not start, or returns nil if it has not ended.
// On a board that is booting, its volume may not be mounted yet.
func ended(text, churn string) *notYet {
	m := exited.FindStringSubmatchIndex(text)
	if m == nil {
		return nil
	}
	status, machine := text[m[2]:m[3]], text[m[4]:m[5]]
	why := cmp.Or(map[string]string{
		"127": "is not on the board",
		"126": "cannot be run on the board",
	}[status], "on the board is too old, or built for another processor")
	return &notYet{fmt.Sprintf("%s %s\n%s", verdict.Name(churn), why, install(machine)), tail(text[:m[0]], 2), true}
}

// install says how to put churn on a board that uname calls machine.
func install(machine string) string {
	target := "GOARCH=" + cmp.Or(map[string]string{"x86_64": "amd64", "aarch64": "arm64", "i686": "386", "i586": "386", "": "ARCH"}[machine], machine)
	if version, ok := strings.CutPrefix(machine, "armv"); ok && version != "" {
		target = "GOARCH=arm GOARM=" + min(version[:1], "7")
	}
	return fmt.Sprintf("build it with: CGO_ENABLED=0 GOOS=linux %s go build ./cmd/churn\ncopy it to /usr/bin on the board, by scp or on its card, or name its path there with --churn", target)
}

// agrees refuses a churn that this one cannot work with.
func (g greeting) agrees() error {
	if this := build.This(); g.Protocol != protocol || g.Build.Scratch != this.Scratch || g.Build.Witness != this.Witness || g.Build.Version != this.Version {
		return fmt.Errorf("churn on the board speaks another format: it is %s, and this is %s\nput the same release on both", g.Build, this)
	}
	return nil
}
