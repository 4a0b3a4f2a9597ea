//go:build linux

package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verdict"
)

func TestSweepOfSoundStorageIsQuiet(t *testing.T) {
	t.Parallel()
	for args, states := range map[string]int{
		"ext4": 2000, "ext4 --mount-options data=journal": 2000, "ext4 --mkfs-options -Ofast_commit": 2000, "xfs": 2000, "btrfs": 2000,
		"ext4 wide": 400, "xfs wide": 300,
		"ext4 --mount-options discard,sync --size 64GiB": 100,
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			l := newLab(t)
			r := l.result(0, strings.Fields(fmt.Sprint("sweep ", args, " --states ", states))...)
			s := r.Sweeps[0]
			if len(r.Findings) > 0 || r.States != states || s.All || *s.Recovered < states/4 || s.Oracle != sweep.BySchedule {
				t.Errorf("got %+v and %+v", r, s)
			}
			for question, answer := range s.Answers {
				if answer != sweep.Pass {
					t.Errorf("%s: %s", question, answer)
				}
			}
			if left := l.sh("ls -A . tmp"); left != ".:\ntmp\n\ntmp:" {
				t.Errorf("left behind:\n%s", left)
			}
		})
	}
}

// Linux 7.3 has a fault, in docs/findings.md, that some recordings meet.
func TestWideSweepOfBtrfsFindsNothingNew(t *testing.T) {
	t.Parallel()
	r := newLab(t).result(-1, "sweep", "btrfs", "wide", "--states", "300")
	for _, f := range r.Findings {
		if f.File != "churn-scratch/replace/new.tmp" || f.Symptom != "resurrected" || !strings.Contains(fmt.Sprint(r.Sweeps[0].Notes), "known fault") {
			t.Errorf("got %+v", f)
		}
	}
}

func TestSweepFindsFaultsAndReplaysThem(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]verdict.Kind{
		"ext4 --mount-options nobarrier": verdict.Lost,
		"ext4 --drive ignores-flush":     verdict.Lost,
		"xfs --drive ignores-flush":      verdict.Lost,
		"btrfs --drive ignores-flush":    verdict.Lost,
		"ext2":                           verdict.FreeButUsed,
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			l := newLab(t)
			r := l.result(1, strings.Fields("sweep --states 80 "+args)...)
			if s := r.Sweeps[0]; s.Kinds[want] == 0 || s.Answers[want.Question()] != sweep.Fault || len(s.Notes) == 0 {
				t.Fatalf("got %+v", s)
			}
			for _, f := range r.Findings {
				status := 1
				if f.Permitted {
					status = -1
				}
				again := l.result(status, "replay", r.Sweeps[0].Evidence, f.State)
				if f.InFlight == "" || !slices.ContainsFunc(again.Findings, func(g sweep.Finding) bool {
					return g.Kind == f.Kind && g.Detail == f.Detail && g.File == f.File && g.InFlight == f.InFlight
				}) {
					t.Errorf("the replay of %+v gave %+v", f, again.Findings)
				}
			}
		})
	}
}

func TestAnImageOfAStateMountsWithStockTools(t *testing.T) {
	t.Parallel()
	testrig.PrivateMounts(t)
	l := newLab(t)
	r := l.result(1, "sweep", "xfs", "--setup", "echo old > cfg", "--run", "echo new > tmp && mv tmp cfg", "--out", "a 'b'\n\xff/é")
	torn := r.Findings[slices.IndexFunc(r.Findings, func(f sweep.Finding) bool { return f.Kind == verdict.Torn })]
	l.sh("mv a*/* moved")
	l.run(0, "replay", "moved", torn.State, "--image", "state.img").says("not judged")
	l.run(2, "replay", "moved", "0", "--image", "state.img").says("there is no state|exists")
	l.run(2, "replay", "moved", torn.State, "--image", "state.img").says("exists, and churn overwrites nothing")
	if info, err := os.Stat(testrig.Mount(t, "-o", "loop,nouuid", l.path("state.img")) + "/work/cfg"); err != nil || info.Size() != 0 {
		t.Errorf("got %v, %v, want an empty file", info, err)
	}
}

func TestShardsCoverARecordingOnce(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.result(1, "sweep", "ext4", "--drive", "ignores-flush", "--states", "60", "--out", "whole")
	for _, i := range "123" {
		l.result(1, strings.Fields(fmt.Sprintf("sweep --log whole/writes.log --base whole/base.img --drive ignores-flush --states 60 --shard %c/3 --out part%[1]c", i))...)
	}
	l.sh("sort whole/states.txt > all; sort part?/states.txt | diff all -")
	// The drive is a model, so the same recording is sound on an honest one.
	if r := l.result(0, "sweep", "ext4", "--log", "whole/writes.log", "--base", "whole/base.img", "--states", "60"); r.Sweeps[0].Answers[verdict.Durability] != sweep.Pass {
		t.Errorf("got %+v", r.Sweeps[0])
	}
}

// QEMU logs the blocks that making a folder changes, with no journal around them.
func TestSweepOfALogFromQEMU(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	testrig.Need(t, "qemu-system-x86_64", "debugfs")
	l.sh(`mkfs.ext4 -q -b 4096 base.img 16M; cp base.img disk.img; cp base.img after.img; : > log
		debugfs -w -R "mkdir new" after.img
		for block in $(cmp -l base.img after.img | awk '{ print int(($1 - 1) / 4096) }' | uniq); do
			dd if=after.img of=block$block bs=4096 skip=$block count=1 status=none
			echo "qemu-io d \"write -s block$block $((block * 4096)) 4096\""
		done > commands
		printf 'qemu-io d flush\nqemu-io d "write -z 15M 8k"\nquit\n' >> commands
		timeout 60 qemu-system-x86_64 --accel tcg -M none -nodefaults -nic none -display none -monitor stdio < commands \
			-blockdev driver=blklogwrites,node-name=d,file.driver=file,file.filename=disk.img,log.driver=file,log.filename=log,log-sector-size=4096
		cmp disk.img after.img`)
	r := l.result(1, "sweep", "--log", "log", "--base", "base.img", "--out", "evidence")
	if s := r.Sweeps[0]; !s.All || s.Answers[verdict.Structure] != sweep.Fault || s.Answers[verdict.Content] != sweep.NotChecked {
		t.Errorf("got %+v", s)
	}
	l.result(-1, "replay", "evidence", r.Findings[0].State)
	l.sh("head -c 10000 log > short; head -c 16384 base.img > small.img; truncate -s 16M blank.img; mkfifo fifo")
	for args, message := range map[string]string{
		"--log short --base base.img":       "the log short is truncated at entry 1",
		"--log base.img --base base.img":    "not in the dm-log-writes format",
		"--log log --base small.img":        "past the end of a disk of 16384 bytes",
		"--log log --base blank.img":        "no filesystem that churn knows",
		"--log fifo --base base.img":        "neither a file nor a block device",
		"xfs --log log --base base.img":     "the recording is of ext4, not xfs",
		"--log log --base base.img --run x": "--run is for making a recording",
	} {
		l.run(2, strings.Fields("sweep "+args)...).says(message)
	}
}

func TestSweepOfYourOwnFilesystem(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	testrig.Need(t, "fuse2fs")
	own := func(mount string, more ...string) []string {
		return append([]string{"sweep", "myfs", "--size", "16M", "--states", "40", "--mkfs", `mkfs.ext4 -q -b 4096 "$CHURN_DEVICE"`, "--mount", mount}, more...)
	}
	const kernel, fuse, fsck = `mount -o errors=remount-ro "$CHURN_DEVICE" "$CHURN_MOUNT"`, `fuse2fs "$CHURN_DEVICE" "$CHURN_MOUNT"`, `e2fsck -fn "$CHURN_DEVICE"`
	if s := l.result(0, own(kernel, "--fsck", fsck)...).Sweeps[0]; s.Answers[verdict.Structure] != sweep.Pass || s.Recovered != nil {
		t.Errorf("got %+v", s)
	}
	if s := l.result(0, own(kernel)...).Sweeps[0]; s.Answers[verdict.Structure] != sweep.NotChecked {
		t.Errorf("without a checker, got %+v", s)
	}
	if s := l.result(1, own(kernel, "--fsck", fsck, "--mkfs", `mkfs.ext2 -q "$CHURN_DEVICE"`)...).Sweeps[0]; s.Kinds[verdict.Damaged] == 0 {
		t.Errorf("without a journal, got %+v", s)
	}
	// fuse2fs does not write the journal.
	r := l.result(1, own(fuse, "--fsck", fsck, "--out", "evidence")...)
	if r.Sweeps[0].Answers[verdict.Structure] != sweep.Fault {
		t.Fatalf("got %+v", r)
	}
	l.run(2, "replay", "evidence", r.Findings[0].State).says("replay runs no command").says("fuse2fs")
	l.result(1, "replay", "evidence", r.Findings[0].State, "--mount", fuse, "--fsck", fsck)

	l.run(2, own(kernel, "--fsck", "echo never right; false")...).says("a control failed").says("never right")
	l.run(2, own("echo no such luck; false")...).says("does not mount").says("no such luck")
	l.run(2, own("true")...).says("mounted nothing")
}

func TestSweepReportsAHang(t *testing.T) {
	t.Parallel()
	const dirty = `dumpe2fs -h "$CHURN_DEVICE" 2>&1 | grep -q needs_recovery`
	for want, args := range map[verdict.Kind][]string{
		verdict.Unmountable: {"--mount", dirty + ` && sleep 999; mount -o errors=remount-ro "$CHURN_DEVICE" "$CHURN_MOUNT"`},
		verdict.Damaged:     {"--fsck", `test -e checked && sleep 999; touch checked`},
		verdict.Rejected:    {"--run", "mkdir a; sync .; rmdir a; sync .", "--verify", "! test -e a || sleep 999"},
	} {
		t.Run(string(want), func(t *testing.T) {
			t.Parallel()
			l := newLab(t)
			r := l.result(1, append([]string{"sweep", "ext4", "--timeout", "3s", "--jobs", "3", "--states", "60"}, args...)...)
			if f := r.Findings[0]; f.Kind != want || f.Symptom != "hung" || len(l.processes()) > 0 {
				t.Errorf("got %+v, and the processes %v", r.Findings, l.processes())
			}
		})
	}
}

func TestSweepReportsAHungChecker(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.sh(`printf '#!/bin/sh\ntest -e checked && sleep 999; touch checked; exec %s "$@"\n' "$(command -v e2fsck)" > e2fsck; chmod +x e2fsck`)
	s := l.churn("sweep", "ext4", "--timeout", "3s", "--jobs", "3", "--states", "60", "--json")
	s.Env = append(s.Env, "PATH="+l.dir+":"+os.Getenv("PATH"))
	if f := resultOf(s, 1).Findings[0]; f.Kind != verdict.Damaged || !strings.HasPrefix(f.Detail, "e2fsck did not end") {
		t.Errorf("got %+v", f)
	}
	s.until("its processes to end", func() bool { return len(l.processes()) == 0 })
}

func TestSweepUsage(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.sh("mkdir full; touch full/mine")
	for args, message := range map[string]string{
		"":                                    "missing <filesystem>",
		"ext5":                                "unknown filesystem",
		"ext4,":                               "unknown filesystem",
		"ext4,ext4":                           "named twice",
		"ext4 wdie":                           `did you mean "wide"`,
		"ext4 --drive lying":                  "unknown drive",
		"ext4 --tear-size 1000":               "cannot tear at 1000",
		"ext4 --states 0":                     "--states must be from 1",
		"ext4 --states 10000001":              "--states must be from 1",
		"ext4 --size 2TiB":                    "--size takes a size of up to 1.0 TiB",
		"xfs --size 32M":                      "does not fit",
		"ext4 --shard 1/2":                    "splits a saved recording",
		"ext4 --shard 3/2":                    "--shard takes I/N",
		"ext4 --allow torn":                   "--allow takes only lost",
		"ext4 --verify true":                  "name it with --run",
		"ext4 wide --run true":                "own workload",
		"ext4 --log x":                        "go together",
		"ext4 --mount-options errors=panic":   "stop the whole machine",
		"ext4 --mount-options nonsense":       "does not mount, so check the options(?s).*nonsense",
		"ext4 --mkfs-options -Ononsense":      "mke2fs failed",
		"ext4 --out full":                     "full is not empty",
		"ext4 --out full/mine":                "not a directory",
		"ext4 --out new --mkfs-options -Ono!": "mke2fs failed",
	} {
		l.run(2, strings.Fields("sweep "+args)...).says(message)
	}
	if left := l.sh("echo * */*"); left != "full tmp full/mine" {
		t.Errorf("left behind: %s", left)
	}
}
