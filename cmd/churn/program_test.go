//go:build linux

package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verdict"
)

func TestExamples(t *testing.T) {
	t.Parallel()
	const sound, lost = "ext4: ; xfs: ; btrfs: ", "ext4: lost; xfs: lost; btrfs: lost"
	for command, want := range map[string]string{
		"config/broken.sh":     "ext4: lost; xfs: lost torn; btrfs: lost",
		"config/fixed.sh":      sound,
		"sqlite/broken.sh":     "ext4: lost rejected; xfs: lost rejected; btrfs: lost",
		"sqlite/sweep.sh FULL": lost,
		"sqlite/fixed.sh":      sound,
		"git/broken.sh":        "ext4: rejected; xfs: rejected; btrfs: ",
		"git/fixed.sh":         sound,
	} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			testrig.Need(t, "sqlite3", "git")
			words, status := strings.Fields(command+" --states 120"), 1
			if want == sound {
				status = 0
			}
			if got := kinds(newLab(t).example(status, words[0], words[1:]...)); got != want {
				t.Errorf("got  %s\nwant %s", got, want)
			}
		})
	}
	// A later kernel may have mended btrfs, so only the others' answer is fixed.
	if got := kinds(newLab(t).example(-1, "btrfs-rename.sh", "--states", "30")); !strings.HasPrefix(got, sound) {
		t.Errorf("btrfs-rename.sh: got %s", got)
	}
}

func saving(run string, more ...string) []string {
	return append([]string{"sweep", "--states", "60", "--setup", "echo old > cfg", "--run", run}, more...)
}

func TestSavesWithoutAVerifier(t *testing.T) {
	t.Parallel()
	const all, torn = "ext4,xfs,btrfs", "ext4: torn; xfs: torn; btrfs: torn"
	for _, c := range [][3]string{
		{"echo new > tmp && sync tmp && mv tmp cfg", all, "ext4: lost; xfs: lost; btrfs: lost"},
		// One commit covers the whole of these, unless something else syncs meanwhile.
		{"echo new > cfg && sync cfg", all, torn},
		{"echo new > tmp && sync tmp && rm cfg && mv tmp cfg && sync .", all, torn},
		{"rm cfg", "ext4", "ext4: lost"},
		{"chmod 600 cfg", "ext4", "ext4: lost"},
		{"mkdir -p a/b && seq 99999 > a/b/tmp && sync a/b/tmp && mv a/b/tmp a/b/f && sync a/b a .", "ext4", "ext4: "},
		{`python3 -c 'import mmap; f = open("cfg", "r+b"); mmap.mmap(f.fileno(), 0)[:3] = b"new"'`, "ext4", "ext4: lost"},
	} {
		t.Run(c[0], func(t *testing.T) {
			t.Parallel()
			if got := kinds(newLab(t).result(-1, saving(c[0], c[1])...)); got != c[2] {
				t.Errorf("got  %s\nwant %s", got, c[2])
			}
		})
	}
}

func TestAFindingReadsLikeABugReport(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	s := l.run(1, saving("echo new > tmp && mv tmp cfg", "xfs", "--states", "200")...)
	for _, want := range []string{
		`TORN - cfg is empty`, `usual cause: +the data was not synced before the rename`,
		`LOST - cfg has its old content, "old\\n"`, `acknowledged: +the program's exit`, `the folder was not synced after the rename`,
		`replay: +sudo churn replay churn-sweep-\S+ \d+`, `temporary files, which were not judged: tmp`, `not checked: consistency between files`,
	} {
		s.says(want)
	}
	l.run(1, saving("echo new > tmp && mv tmp cfg", "xfs", "--states", "200", "--allow", "lost")...).says(`FAULT \(\d+ torn\) +allowed`)
	l.run(0, saving("echo new > tmp && sync tmp && mv tmp cfg", "xfs", "--allow", "lost")...).says(`pass +allowed \(\d+ lost\)`).says("holds for xfs and no other")
}

func TestProgramsThatCannotBeJudged(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	for message, args := range map[string][]string{
		"--setup command exited with status 3\n +why":             {"touch x", "--setup", "echo why; exit 3"},
		"--run command exited with status 4\n +said\n +why":       {"touch x; echo said; echo why >&2; exit 4"},
		"--run command did not end within 5s":                     {"touch x; sleep 999", "--timeout", "5s"},
		`./save: not found\n.*\$OLDPWD/name`:                      {"./save"},
		"wrote nothing to the volume":                             {"cat cfg"},
		"filled up":                                               {"cat /dev/zero > big; rm big"},
		"saved cfg more than once(?s).*--verify":                  {"for i in 1 2; do echo $i > tmp; mv tmp cfg; done"},
		"saved log more than once":                                {"exec 3> log; for i in 1 2 3; do echo $i >&3; sync log; done"},
		"as it is before the run does not pass(?s).*no x":         {"touch x", "--verify", "test -e x || { echo no x; false; }"},
		"as it is after the run does not pass":                    {"touch x", "--verify", "! test -e x", "--allow", "lost"},
		"printed more than 16 MiB":                                {"touch x; yes"},
		"--verify is empty":                                       {"touch x", "--verify", ""},
		`exited with status 1\n +\\x1b\]0;title\\a\\xff\\u202e\n`: {`printf '\033]0;title\a\377\342\200\256\n' >&2; false`},
	} {
		l.run(2, saving(args[0], append(args[1:], "ext4")...)...).says(message)
	}
	if left := l.sh("echo *"); left != "tmp" || len(l.processes()) > 0 {
		t.Errorf("left behind: %s %v", left, l.processes())
	}
}

// Python holds its lines back unless it has a terminal.
const counter = `python3 -c '
import os
for n in range(1, 6):
    with open("tmp", "w") as f:
        f.write(str(n)); f.flush(); os.fsync(f.fileno())
    os.rename("tmp", "n")
    FIRST
    SECOND
'`

func TestEachPrintedLineIsAnAcknowledgement(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	testrig.Need(t, "python3")
	const sync, verify = `os.fsync(os.open(".", 0))`, `echo "$(cat n) $(wc -l < "$CHURN_ACKED")" >> "$OLDPWD/seen"; test "$(cat n)" -ge "$(wc -l < "$CHURN_ACKED")"`
	count := func(status int, first, second string) *sweep.Result {
		return l.result(status, "sweep", "ext4", "--states", "150", "--setup", "printf 0 > n", "--verify", verify,
			"--run", strings.NewReplacer("FIRST", first, "SECOND", second).Replace(counter))
	}
	count(0, sync, "print(n)")
	if seen := l.sh("sort -u seen"); !strings.Contains(seen, "2 2\n") || !strings.Contains(seen, "3 3\n") {
		t.Errorf("the lines did not arrive one by one:\n%s", seen)
	}
	r := count(1, "print(n)", sync)
	if f := r.Findings[0]; kinds(r) != "ext4: lost" || f.Acknowledged != `1 line, the last "1"` {
		t.Errorf("got %+v", r.Findings)
	}
	l.sh("rm seen")
	l.run(2, "replay", r.Sweeps[0].Evidence, r.Findings[0].State).says("give it again").says("CHURN_ACKED")
	l.sh("! test -e seen")
	if again := l.result(1, "replay", r.Sweeps[0].Evidence, r.Findings[0].State, "--verify", verify); again.Findings[0].Detail != r.Findings[0].Detail {
		t.Errorf("the replay gave %+v", again.Findings)
	}
}

func TestCommandsRunAlikeAndApart(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	const note = `echo "$(id -un) $HOME $PWD" >> "$OLDPWD/seen"; : > /dev/stdout; : > /dev/stderr; setsid sleep 999 & `
	s := l.churn("sweep", "ext4", "--states", "40", "--out", "evidence", "--setup", note, "--run", note+"touch x", "--verify", note+"mkdir mine && sync .")
	s.Env = append(s.Env, "SUDO_UID=65534", "SUDO_GID=65534", "SUDO_USER=nobody")
	s.begin().exits(0).says("not checked: durability")
	if seen := l.sh("sort -u seen; stat -c %U evidence evidence/* | uniq"); seen != "nobody /nonexistent /run/churn/volume/work\nnobody" || len(l.processes()) > 0 {
		t.Errorf("got %q, and the processes %v", seen, l.processes())
	}
}

func TestAVerifierThatCannotShareIsRunAlone(t *testing.T) {
	t.Parallel()
	r := newLab(t).result(0, saving("touch x", "ext4", "--states", "20", "--jobs", "8", "--verify", `mkdir "$OLDPWD/lock" && sleep .05 && rmdir "$OLDPWD/lock"`)...)
	if notes := r.Sweeps[0].Notes; len(notes) != 1 || !strings.Contains(notes[0], "one at a time") {
		t.Errorf("got the notes %q", notes)
	}
}

func TestAProgramThatRunsOnlyOnceIsStillJudged(t *testing.T) {
	t.Parallel()
	r := newLab(t).result(1, saving(`mkdir "$OLDPWD/once" && rm cfg`, "ext4")...)
	if !slices.ContainsFunc(r.Sweeps[0].NotChecked, func(gap string) bool { return strings.Contains(gap, "a second run") }) {
		t.Errorf("got %+v", r.Sweeps[0])
	}
}

// Past 48 MiB, states are served through FUSE and not copied.
func TestSweepOfALargeVolume(t *testing.T) {
	t.Parallel()
	r := newLab(t).result(1, "sweep", "ext4,xfs", "--size", "20GiB", "--states", "30", "--setup", "yes | head -c 60M > big; echo old > cfg",
		"--run", "echo new > cfg; sync cfg", "--verify", "test -s cfg && rm big")
	if got := kinds(r); got != "ext4: rejected; xfs: rejected" || r.Sweeps[1].Answers[verdict.Structure] != sweep.Pass {
		t.Errorf("got %s", got)
	}
}

// The stepped run covers the reset, and the first save of the manifest.
func TestSweepOfChurnItself(t *testing.T) {
	t.Parallel()
	const verify = `out=$(churn verify --witness "$CHURN_ACKED" 2>&1); case $? in 0) exit;; 1) echo "$out"; exit 1;; esac
		! grep -q ' ack ' "$CHURN_ACKED" && churn reset`
	r := newLab(t).result(0, "sweep", "ext4,xfs", "--states", "120", "--setup", "timeout --preserve-status 0.5 churn 9 || :",
		"--run", "churn reset >&2 && churn 1 --witness -", "--verify", verify)
	if r.States != 240 || r.Sweeps[0].Answers[verdict.Durability] != sweep.Pass {
		t.Errorf("got %+v", r.Sweeps[0])
	}
}
