//go:build linux

package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/cli"
	"github.com/churn-project/churn/internal/testrig"
	urfave "github.com/urfave/cli/v3"
)

func sweeps(r *reader) { testrig.NeedMounts(r, "mkfs.ext4", "mkfs.xfs", "mkfs.btrfs", "fuse2fs") }

// readme has the build that the tests have made, and does not start them again.
func readme(r *reader) {
	sweeps(r)
	r.skip, r.replace = []string{"go test"}, []string{"go build ./cmd/churn", "cp " + testrig.Churn(r) + " .", "churn 5 ", "churn 1 "}
}

// relayGuide has a desk for the board. Its other blocks are parts of commands.
func relayGuide(r *reader) {
	d := newDesk(r.T)
	r.provide("ssh", `exec `+d.rig+`/ssh "$@"`)
	r.provide("uhubctl", `exec `+d.rig+`/$6`)
	r.replace = []string{"root@board", "desk.invalid", "/mnt/sd", d.card, "--cuts 1000", "--cuts 2 --off-time 10ms --max-delay 10ms"}
	r.skip = []string{"--check", "cycles/"}
}

// vmGuide leaves the downloads to .ci/run.
func vmGuide(r *reader) {
	testrig.Need(r, "qemu-system-x86_64", "mkfs.ext4")
	r.provide("sudo", ":")
	r.provide("churn", "exec "+testrig.Churn(r)+` "$@" --accel tcg --kernel `+testrig.Kernel(r, "cloud"))
	r.replace, r.skip = []string{"--cuts 20", "--cuts 1", "--vm", "--vm --states 3"}, []string{"apt-get"}
}

func readPage(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join("../..", name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestTheCIJobToCopy(t *testing.T) {
	t.Parallel()
	r := &reader{T: t, dir: t.TempDir(), bin: t.TempDir()}
	sweeps(r)
	r.provide("sudo", `exec "$@" --states 30`)
	_, step, _ := strings.Cut(readPage(t, "examples/ci/github-actions.yml"), "name: Sweep\n        run: |\n")
	step, _, _ = strings.Cut(step, "      - ")
	r.follow(step+"test -s evidence/junit.xml", "")
}

func TestTheManualNamesEveryCommandAndFlag(t *testing.T) {
	page := readPage(t, "docs/commands.md")
	cli.Definition().Walk(func(c *urfave.Command) error {
		if c.Hidden {
			return nil
		}
		words := []string{c.Name}
		for _, flag := range c.VisibleFlags() {
			words = append(words, "--"+flag.Names()[0])
		}
		for _, word := range words {
			if !regexp.MustCompile("[` ]" + word + "[` ]").MatchString(page) {
				t.Errorf("docs/commands.md lacks %s of %s", word, c.Name)
			}
		}
		return nil
	})
}

func TestLinksInTheManual(t *testing.T) {
	pages, _ := filepath.Glob("../../*/*.md")
	for _, page := range append(pages, "../../README.md") {
		name, _ := filepath.Rel("../..", page)
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(readPage(t, name), -1) {
			target := name
			if link[1] != "" {
				target = filepath.Join(filepath.Dir(name), link[1])
			}
			heading := regexp.MustCompile(`(?im)^#+ \W*` + strings.ReplaceAll(link[2], "-", `\W+`) + `\W*$`)
			if _, err := os.Stat("../../" + target); err != nil || link[2] != "" && !heading.MatchString(readPage(t, target)) {
				t.Errorf("%s: %s leads nowhere", name, link[0])
			}
		}
	}
}
