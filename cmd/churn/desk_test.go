//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/creack/pty"
)

// A desk is a board that boots in no time: a shell on this machine, behind a
// stand-in for ssh, with an ext4 image for its card and a boot id of its own.
// Its power-off kills the shell. Only the test's goroutine sees its mounts.
type desk struct {
	*operator
	rig, card, out string
}

var deskScripts = map[string]string{
	"ssh": `[ -e powered ] || { echo "no route to the board" >&2; exit 255; }
		echo $$ >shell; for command; do :; done; eval "$command"`,
	"off": `rm -f powered; kill -KILL -$(cat shell) 2>/dev/null; echo >>cuts`,
	"on": `[ -e powered ] && exit
		cat /proc/sys/kernel/random/uuid >boot_id; [ -e "boot-$(wc -l <cuts)" ] && . "./boot-$(wc -l <cuts)"; touch powered`,
}

func newDesk(t *testing.T) *desk {
	testrig.PrivateMounts(t)
	d := &desk{rig: testrig.MemoryFolder(t)}
	d.card = testrig.Mount(t, "-o", "loop,errors=remount-ro", testrig.Image(t, d.rig, 128<<20, "mkfs.ext4", "-q", "-b", "4096"))
	d.operator, d.out = newOperator(t, filepath.Join(d.card, "two\nlines \xff")), filepath.Join(d.rig, "evidence 'of' a\ntest")
	for name, script := range deskScripts {
		d.file(name, "#!/bin/sh\ncd \"${0%/*}\" || exit\n"+script+"\n")
	}
	d.file("boot_id", "none")
	d.file("cuts", "")
	testrig.Run(t, "mount", "--bind", filepath.Join(d.rig, "boot_id"), "/proc/sys/kernel/random/boot_id")
	testrig.Run(t, "mkdir", d.dir)
	return d
}

func (d *desk) file(name, text string) {
	if err := os.WriteFile(filepath.Join(d.rig, name), []byte(text), 0o700); err != nil {
		d.Fatal(err)
	}
}

// afterCut gives the board something to do as it boots from its nth cut.
func (d *desk) afterCut(n int, script string) {
	d.file(fmt.Sprint("boot-", n), fmt.Sprintf("card=%s dir=%s\n%s", verdict.Quote(d.card), verdict.Quote(d.dir), script))
}

func (d *desk) wired(s *session) *session {
	s.Env = append(s.Env, "PATH="+d.rig+":"+filepath.Dir(testrig.Churn(d))+":"+os.Getenv("PATH"))
	return s
}

func (d *desk) command(more ...string) []string {
	return append([]string{"cut", "board", "--ssh", "desk.invalid", "--power-off", d.rig + "/off", "--power-on", d.rig + "/on",
		"--dir", d.dir, "--out", d.out, "--off-time", "10ms", "--max-delay", "10ms", "--cuts", "3"}, more...)
}

func (d *desk) cut(more ...string) *session { return d.wired(d.prepare(d.command(more...)...)).begin() }

func (d *desk) wantPower() {
	d.Helper()
	if _, err := os.Stat(filepath.Join(d.rig, "powered")); err != nil {
		d.Error("the board was left without power")
	}
}

func TestBoardOutcomes(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*desk){
		"wide, as JSON": func(d *desk) {
			s, stdout := d.wired(d.prepare(d.command("wide", "--json", "--cuts", "2")...)), new(transcript)
			s.Stdout = stdout
			s.begin().exits(0)
			var r campaign.Result
			if err := json.Unmarshal(stdout.Bytes(), &r); err != nil || r.Verdict != verdict.Pass || r.Cuts != 2 || r.Findings == nil || !slices.Contains(r.Tested, verdict.Fact{Name: "workload", Value: "wide"}) {
				d.Errorf("%v: %s", err, stdout.Bytes())
			}
			if entries, _ := os.ReadDir(d.dir); len(entries) != 1 {
				d.Errorf("the folder holds %v", entries)
			}
		},
		"read-only after a boot": func(d *desk) {
			d.afterCut(2, `until mount -o remount,ro "$card" 2>/dev/null; do :; done`)
			d.cut().exits(1).says("cycle 2: READ-ONLY")
			wantCycles(d, d.out, "pass read-only")
			d.afterCut(3, `mount -o remount,rw "$card"`)
			d.cut("--keep-going").exits(1)
			wantCycles(d, d.out, "pass read-only pass")
		},
		"read-only while writing": func(d *desk) {
			s := d.cut("--max-delay", "30m", "--seed", "1")
			s.until("a write", func() bool {
				text, _ := os.ReadFile(filepath.Join(d.out, "witness.log"))
				return s.over() || bytes.Contains(text, []byte(" ack "))
			})
			testrig.Run(d, "mount", "-o", "remount,abort", d.card)
			s.exits(1)
			wantCycles(d, d.out, "read-only|fault")
		},
		"a card that is never mounted at boot": func(d *desk) {
			d.afterCut(1, `mount -t tmpfs other "$card"; mkdir "$dir"`)
			d.cut("--boot-timeout", "2s").exits(2).says("on another volume, so nothing was written there")
			if entries, err := os.ReadDir(d.dir); err != nil || len(entries) > 0 {
				d.Errorf("the other volume holds %v: %v", entries, err)
			}
			testrig.Run(d, "umount", "--lazy", d.card)
			d.cut().exits(0)
			wantCycles(d, d.out, "pass pass pass")
		},
		"a card that stops mounting": func(d *desk) {
			d.afterCut(2, `umount --lazy "$card"`)
			d.cut("--boot-timeout", "2s").exits(1).says("nothing was written there")
			if r := wantCycles(d, d.out, "pass fault"); r.Kinds[verdict.Unmountable] != 1 {
				d.Errorf("%+v", r.Findings)
			}
		},
		"a card that mounts late": func(d *desk) {
			d.afterCut(1, `mount -t tmpfs other "$card"; { sleep 1; umount --lazy "$card"; } &`)
			d.cut().exits(0)
		},
		"a scratch that is gone": func(d *desk) {
			d.afterCut(2, `mv "$dir/churn-scratch" "$card/lost+found"`)
			d.cut("--keep-going").exits(1).says("is gone")
			wantCycles(d, d.out, "pass fault pass")
		},
		"a damaged file": func(d *desk) {
			d.cut("--cuts", "1").exits(0)
			d.afterCut(2, `for f in "$dir"/churn-scratch/f?.bin; do echo noise | dd of="$f" conv=notrunc 2>/dev/null; done`)
			d.cut("--keep-going").exits(1)
			wantCycles(d, d.out, "pass fault pass")
			d.start("verify", "--dir", filepath.Join(d.out, campaign.CycleFolder(2))).exits(1)
		},
		"a check that fails": func(d *desk) {
			d.afterCut(2, `touch "$card/bad"`)
			d.cut("--check", "! ls "+verdict.Quote(d.card+"/bad")).exits(1).says("the --check command exited with status 1\n.*/bad")
			if r := wantCycles(d, d.out, "pass fault"); r.Kinds[verdict.Damaged] != 1 {
				d.Errorf("%+v", r.Findings)
			}
		},
		"a check that is missing": func(d *desk) {
			d.cut("--check", "no-such-checker").exits(2).says("the --check command gave no answer")
		},
		"a switch that cuts only the link": func(d *desk) {
			d.cut("--power-on", "touch "+d.rig+"/powered").exits(2).says("the boot id is the same")
			wantCycles(d, d.out, "rig-fault")
		},
		"a switch that shuts down": func(d *desk) {
			d.cut("--power-off", "cd "+d.rig+"; rm powered; kill -TERM -$(cat shell); flock "+verdict.Quote(d.dir)+" true").exits(2).says("a shutdown and not a cut")
		},
		"a switch that fails": func(d *desk) {
			d.cut("--power-off", "echo no such relay; exit 3").exits(2).says("the --power-off command failed: exit status 3\n +no such relay")
		},
		"a folder that is missing": func(d *desk) {
			d.cut("--dir", d.card+"/typo").exits(2).says("there is no folder")
		},
		"a full card": func(d *desk) {
			exec.Command("dd", "if=/dev/zero", "bs=64k", "of="+d.card+"/filler").Run()
			d.cut().exits(2).says("the preflight failed").says("no space left")
		},
		"a churn that does not know the command": func(d *desk) {
			d.cut("--churn", "false", "--boot-timeout", "1s").exits(2).says("too old, or built for another processor")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDesk(t)
			test(d)
			d.wantPower()
		})
	}
}

func TestBoardCampaignSurvivesSignals(t *testing.T) {
	t.Parallel()
	d, random := newDesk(t), rand.New(rand.NewPCG(1, 2))
	var before []campaign.Cycle
	for i := range 24 {
		signal := []syscall.Signal{syscall.SIGKILL, syscall.SIGINT}[i%2]
		// Everything that churn starts inherits this pipe, which ends with the last of them.
		family, member, _ := os.Pipe()
		s := d.wired(d.prepare(d.command("--cuts", "1000")...))
		s.ExtraFiles = []*os.File{member}
		s.begin().says("starting|resuming")
		member.Close()
		if i > 3 && i%3 > 0 {
			s.says(`cycle \d+: pass`)
		}
		time.Sleep(time.Duration(random.Int64N(int64(80 * time.Millisecond))))
		if s.Process.Signal(signal); signal == syscall.SIGINT {
			s.exits(2).says("stopped before")
		}
		family.SetReadDeadline(time.Now().Add(time.Minute))
		if _, err := family.Read(make([]byte, 1)); err != io.EOF {
			t.Fatalf("a process outlived %v: %v", signal, err)
		}
		family.Close()
		s.until("its end", s.over)
		r := wantCycles(t, d.out, "((pass|interrupted) ?)*")
		if len(r.Cycles) < len(before) || fmt.Sprint(r.Cycles[:len(before)]) != fmt.Sprint(before) || r.Verdict != campaign.Incomplete {
			t.Fatalf("after %v: %+v", signal, r)
		}
		if before = r.Cycles; signal == syscall.SIGINT && r.Cuts > 0 {
			d.wantPower()
		}
	}
	d.cut("--cuts", fmt.Sprint(len(before)+1)).exits(0)
	made, _ := os.ReadFile(filepath.Join(d.rig, "cuts"))
	if r := wantCycles(t, d.out, ".*"); r.Cuts > len(made) {
		t.Errorf("%d cuts were counted, and %d made", r.Cuts, len(made))
	}
}

func TestBoardCampaignOnAFullDisk(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	small := testrig.Mount(t, "-t", "tmpfs", "-o", "size=64k", "small")
	d.out = filepath.Join(small, "out")
	s := d.wired(d.prepare(d.command("--cuts", "20")...))
	s.Env = append(s.Env, "TMPDIR="+small)
	s.begin().exits(2).says("cannot save the evidence.*no space left")
	d.wantPower()
	d.cut("--cuts", "20").exits(2).says("cannot save the evidence")
	testrig.Run(t, "mount", "-o", "remount,size=8m", small)
	d.cut("--cuts", "20").exits(0)
	wantCycles(t, d.out, "(pass |interrupted )*pass")
}

func TestBoardCampaignOnAFailingDisk(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	image := testrig.Image(t, testrig.MemoryFolder(t), 16<<20, "mkfs.ext4", "-q", "-b", "4096")
	disk := testrig.Mount(t, "-o", "loop,errors=remount-ro", image)
	d.out = filepath.Join(disk, "out")
	s := d.cut("--cuts", "1000").says("cycle 2: pass")
	forceShutdown(t, disk)
	s.exits(2).says("cannot save the evidence")
	d.wantPower()
	testrig.Run(t, "umount", disk)
	testrig.Run(t, "mount", "-o", "loop,errors=remount-ro", image, disk)
	told := strings.Count(string(s.Bytes()), ": pass - ")
	if r := wantCycles(t, d.out, "pass( pass)+"); r.Cuts < told {
		t.Errorf("%d cycles were told of, and %d kept", told, r.Cuts)
	}
	d.cut("--cuts", fmt.Sprint(told+2)).exits(0)
}

func TestBoardCampaignAndItsOutput(t *testing.T) {
	t.Parallel()
	d := newDesk(t)
	cuts := func() int { return wantCycles(t, d.out, ".*").Cuts }
	piped := func(more ...string) (*session, *os.File, *os.File) {
		reading, writing, _ := os.Pipe()
		t.Cleanup(func() { reading.Close(); writing.Close() })
		s := d.wired(d.prepare(d.command(more...)...))
		s.Stdout = writing
		return s, reading, writing
	}
	closed, reading, _ := piped()
	reading.Close()
	closed.begin().exits(0)

	// A second campaign is refused, and a reader that stalls does not keep the first from stopping.
	stalled, _, writing := piped("--cuts", "1000")
	stalled.begin().until("a cut", func() bool { return stalled.over() || cuts() > 3 })
	go writing.Write(make([]byte, 1<<20))
	d.cut("--cuts", "1000").exits(2).says("another campaign is running")
	time.Sleep(time.Second / 2)
	stalled.terminate().exits(2)
	d.wantPower()

	keyboard, terminal, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer keyboard.Close()
	defer terminal.Close()
	s := d.wired(d.prepare(d.command("--cuts", "1000")...))
	s.Stdin, s.Stdout, s.Stderr, s.SysProcAttr = terminal, terminal, terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	go keyboard.WriteTo(&s.transcript)
	s.begin().says(`\] \d+ of 1000, \w+  \[q\] quit`)
	keyboard.WriteString("q")
	s.exits(2).until("the summary", func() bool { return s.has("incomplete - no fault in") })
	d.wantPower()
}

func TestBoardUsage(t *testing.T) {
	t.Parallel()
	o := newOperator(t, t.TempDir())
	const serial = "--serial no-such-port "
	const enough = serial + "--power-off true --power-on true --dir /mnt "
	for args, message := range map[string]string{
		"":                             "give either --ssh or --serial",
		enough + "--ssh board.invalid": "give either --ssh or --serial",
		serial:                         "--power-off and --power-on are both required",
		serial + "--power-off true --power-on true": "--dir is required",
		enough + "--dir sd":                         "must be an absolute path",
		enough + "--cuts 0":                         "--cuts must be from 1",
		enough + "--cuts 1000001":                   "--cuts must be from 1 to 1000000",
		enough + "--off-time 0s":                    "--off-time must be more than 0s",
		enough + "--off-time 3":                     "missing unit",
		enough + "--prompt (":                       "not a regular expression",
		enough + "--prompt .*":                      "must match some text",
		enough + "--baud 0":                         "--baud must be",
		enough + "--ssh-option Port=2":              "is for --ssh",
		enough + "wdie":                             `did you mean "wide"`,
		enough + "--boot-timeout 1ms":               "cannot open no-such-port",
	} {
		s := o.prepare(append([]string{"cut", "board"}, strings.Fields(args)...)...)
		s.Dir = o.dir
		s.begin().exits(2).says(message)
	}
}
