//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/churn-project/churn/internal/testrig"
)

// pages are the documents whose commands are run, each with what sets its stage.
//
// Every block fenced as sh is one script for bash -e, in the page's order. It
// must succeed, unless it has the comment "# exits N". If a block fenced as text
// comes straight after it, it must print those lines, give or take the numbers
// and what follows from them: whether the budget covered all states.
var pages = map[string]func(*reader){
	"docs/by-hand.md":     byHand,
	"docs/relay.md":       relayGuide,
	"docs/vm.md":          vmGuide,
	"README.md":           readme,
	"docs/programs.md":    sweeps,
	"docs/filesystems.md": sweeps,
}

// A reader types the commands of a page, in a folder that is also its home.
type reader struct {
	*testing.T
	dir, bin string
	// replace has pairs: the page's placeholder, and what stands for it here.
	replace []string
	// skip leaves out the blocks that hold any of these.
	skip []string
	// cues are what the reader does while a block with such a comment runs.
	// The block's exit status is then the cue's to check.
	cues map[string]func(*session)
}

var (
	fencedCommands = regexp.MustCompile("(?ms)^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?")
	exitComment    = regexp.MustCompile(`# exits (\d)`)
	numbers        = regexp.MustCompile(`\d+`)
	coverage       = regexp.MustCompile(`(all|a sample of those) that a cut can leave`)
)

func TestCommandsInTheDocs(t *testing.T) {
	t.Parallel()
	for name, stage := range pages {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(filepath.Join("../..", name))
			if err != nil {
				t.Fatal(err)
			}
			r := &reader{T: t, dir: t.TempDir(), bin: t.TempDir()}
			r.provide("sudo", `exec "$@"`) // the real one would not find this build
			stage(r)
			typed := 0
			for _, block := range fencedCommands.FindAllStringSubmatch(string(text), -1) {
				if !slices.ContainsFunc(r.skip, func(s string) bool { return strings.Contains(block[1], s) }) {
					r.follow(block[1], block[2])
					typed++
				}
			}
			if typed == 0 {
				t.Error("the page has no commands")
			}
		})
	}
}

// provide puts a shell script in the place of a program.
func (r *reader) provide(program, script string) {
	if err := os.WriteFile(filepath.Join(r.bin, program), []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
		r.Fatal(err)
	}
}

func (r *reader) follow(commands, output string) {
	here := strings.NewReplacer(r.replace...)
	s := &session{T: r.T, Cmd: exec.Command("bash", "-e", "-o", "pipefail", "-c", here.Replace(commands)), ended: make(chan struct{})}
	s.Dir, s.Stdout, s.Stderr = r.dir, &s.transcript, &s.transcript
	s.Env = append(os.Environ(), "HOME="+r.dir, "XDG_CACHE_HOME="+r.dir, "PATH="+r.bin+":"+filepath.Dir(testrig.Churn(r))+":"+os.Getenv("PATH"))
	s.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	s.begin()
	defer func() {
		if !s.over() {
			syscall.Kill(-s.Process.Pid, syscall.SIGKILL)
		}
	}()
	_, comment, _ := strings.Cut(strings.TrimSpace(commands), "# ")
	if cue := r.cues[comment]; cue != nil {
		cue(s)
	} else if m := exitComment.FindStringSubmatch(commands); m != nil {
		status, _ := strconv.Atoi(m[1])
		s.exits(status)
	} else {
		s.exits(0)
	}
	for line := range strings.Lines(output) {
		pattern := numbers.ReplaceAllLiteralString(regexp.QuoteMeta(here.Replace(line)), `\d+`)
		pattern = coverage.ReplaceAllLiteralString(pattern, coverage.String())
		s.says(regexp.MustCompile(`  +`).ReplaceAllString(pattern, ` +`)) // columns move with the numbers
	}
}

// byHand has an image for the card, and a forced shutdown for the cut.
func byHand(r *reader) {
	testrig.PrivateMounts(r)
	image := testrig.Image(r, testrig.MemoryFolder(r), 32<<20, "mkfs.ext4", "-q", "-b", "4096")
	mount := testrig.Mount(r, image)
	r.replace = []string{"/dev/sdX1", image, "/mnt/sd", mount}
	r.provide("ssh", `shift; exec "$@"`)
	// A program that another test starts holds the mount for an instant.
	r.provide("umount", `for try in $(seq 100); do command -p umount "$@" && exit; sleep 0.05; done; exit 1`)
	pull := func(s *session) {
		s.says("1s elapsed")
		forceShutdown(r.T, mount)
		s.exits(2)
	}
	remount := func(s *session, meanwhile func()) {
		s.until("the unmount", func() bool { return syscall.Unmount(mount, 0) == nil })
		meanwhile()
		testrig.Run(r, "mount", image, mount)
	}
	r.cues = map[string]func(*session){
		"pull the drive": pull,
		"cut the board's power": func(s *session) {
			pull(s)
			remount(s, func() {})
		},
		// This drive stores nothing after its first moments.
		"pull the suspect drive": func(s *session) {
			s.says("CUT THE POWER")
			testrig.Run(r, "fsfreeze", "--freeze", mount)
			copied := exec.Command("cp", image, image+".stored").Run()
			if testrig.Run(r, "fsfreeze", "--unfreeze", mount); copied != nil {
				r.Fatal(copied)
			}
			s.says("2s elapsed")
			pull(s)
			remount(s, func() { testrig.Run(r, "mv", image+".stored", image) })
		},
	}
}
