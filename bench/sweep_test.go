//go:build linux

package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/testrig"
)

// A workshop is a folder in memory, which favours the baselines.
type workshop struct {
	*testing.B
	dir string
}

func newWorkshop(b *testing.B) workshop {
	testrig.NeedMounts(b, "mkfs.ext4", "mkfs.xfs", "mkfs.btrfs", "sqlite3", "python3", "unshare")
	return workshop{b, testrig.MemoryFolder(b)}
}

func (w workshop) output(program string, args ...string) []byte {
	cmd := exec.Command(program, args...)
	cmd.Dir = w.dir
	out, err := cmd.Output()
	if failed, ok := err.(*exec.ExitError); ok {
		w.Fatalf("%s %q: %v\n%s%s", program, args, err, out, failed.Stderr)
	}
	must(w.B, err)
	return out
}

// sh runs a script with mounts of its own.
func (w workshop) sh(script string, args ...string) []byte {
	return w.output("unshare", append([]string{"--mount", "sh", "-ec", script, "sh"}, args...)...)
}

// sweep returns the states a second of a whole command, from start to exit.
func (w workshop) sweep(args ...string) float64 {
	churn := testrig.Churn(w)
	return rate(func() float64 {
		var r sweep.Result
		must(w.B, json.Unmarshal(w.output(churn, append([]string{"sweep", "--json"}, args...)...), &r))
		return float64(r.States)
	})
}

var usual = map[string]struct{ options, checker string }{
	"ext4": {"loop", "e2fsck -fn"}, "xfs": {"loop,nouuid", "xfs_repair -n -f"}, "btrfs": {"loop", "btrfs check --readonly"},
}

// usualLoop keeps the evidence of a sweep, and returns the usual procedure over
// an even sample of its states. Their images are made beforehand, at no cost to it.
func (w workshop) usualLoop(filesystem, look string, args ...string) contender {
	const states = 40
	w.sweep(append([]string{filesystem, "--out", "evidence"}, args...)...)
	w.sh(`mkdir mnt; : > acked; step=$(($(wc -l < evidence/states.txt) / $2))
		for id in $(sed -n "0~${step}p" evidence/states.txt | head -$2); do "$1" replay evidence $id --image state$((n += 1)); done`, testrig.Churn(w), strconv.Itoa(states))
	script := fmt.Sprintf(`export CHURN_ACKED=$PWD/acked; for state in state*; do
		cp --sparse=always $state image; mount -o %s image mnt; (cd mnt; %s) > /dev/null 2>&1 || :; umount mnt; %s image > /dev/null 2>&1
	done`, usual[filesystem].options, look, usual[filesystem].checker)
	return func() float64 { return rate(func() float64 { w.sh(script); return states }) }
}

func (w workshop) compare(churn, loop contender) {
	rates := race(w.B, 3, churn, loop)
	w.ReportMetric(rates[0], "states/s")
	w.ReportMetric(rates[1], "loop-states/s")
	w.ReportMetric(rates[0]/rates[1], "x-loop")
}

func eachFilesystem(b *testing.B, run func(workshop, string)) {
	for _, filesystem := range []string{"ext4", "xfs", "btrfs"} {
		b.Run(filesystem, func(b *testing.B) { run(newWorkshop(b), filesystem) })
	}
}

const readFiles = "cat churn-scratch/*"

func BenchmarkSweep(b *testing.B) {
	eachFilesystem(b, func(w workshop, filesystem string) {
		w.compare(func() float64 { return w.sweep(filesystem, "--states", "2000") }, w.usualLoop(filesystem, readFiles, "--states", "2000"))
	})
}

func BenchmarkSweepLog(b *testing.B) {
	eachFilesystem(b, func(w workshop, filesystem string) {
		loop := w.usualLoop(filesystem, readFiles, "--states", "2000")
		w.compare(func() float64 {
			return w.sweep("--log", "evidence/writes.log", "--base", "evidence/base.img", "--states", "2000")
		}, loop)
	})
}

func BenchmarkSweepVerify(b *testing.B) {
	const verify = `test "$(sqlite3 db 'pragma integrity_check')" = ok`
	program := []string{"--states", "1000", "--setup", "sqlite3 db 'create table t(x)'", "--verify", verify,
		"--run", "for i in $(seq 20); do sqlite3 db 'pragma synchronous=EXTRA; insert into t values(randomblob(3000))'; done"}
	eachFilesystem(b, func(w workshop, filesystem string) {
		w.compare(func() float64 { return w.sweep(append([]string{filesystem}, program...)...) },
			w.usualLoop(filesystem, "cd work; "+verify, program...))
	})
}

// BenchmarkRecording has a program time itself while it is recorded, and on a
// plain loop device over a file in memory or in the temporary folder.
func BenchmarkRecording(b *testing.B) {
	const timed = `python3 -c '
import os, sys, time
began = time.time()
for i in range(%d):
    f = os.open(str(i %% 8), os.O_WRONLY | os.O_CREAT | os.O_TRUNC); os.write(f, b"x" * %d); os.fsync(f); os.close(f)
print(time.time() - began, file=open(sys.argv[1], "a"))' "$OLDPWD/seconds"`
	for name, program := range map[string]string{"small": fmt.Sprintf(timed, 2000, 3000), "large": fmt.Sprintf(timed, 100, 1<<20)} {
		b.Run(name, func(b *testing.B) {
			w := newWorkshop(b)
			own := func(run func()) contender {
				return func() float64 {
					run()
					seconds, err := strconv.ParseFloat(strings.TrimSpace(string(w.sh("head -1 seconds; rm seconds"))), 64)
					must(b, err)
					return 1 / seconds
				}
			}
			plain := func(dir string) contender {
				return own(func() {
					w.sh(`mkdir -p mnt; mkfs.ext4 -qF -b 4096 "$1" 64M; mount -o loop "$1" mnt; cd mnt; `+program+`; rm "$1"`, cmp.Or(dir, w.dir)+"/plain.img")
				})
			}
			rates := race(b, 3, own(func() { w.sweep("ext4", "--size", "64M", "--states", "2", "--verify", "true", "--run", program) }), plain(b.TempDir()), plain(""))
			b.ReportMetric(rates[0]/rates[1], "x-loop-on-disk")
			b.ReportMetric(rates[0]/rates[2], "x-loop-in-memory")
		})
	}
}
