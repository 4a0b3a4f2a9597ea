//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verdict"
)

// wantCycles returns the campaign in a folder, whose outcomes must match a pattern.
func wantCycles(t testing.TB, dir, pattern string) *campaign.Result {
	t.Helper()
	r, err := campaign.Load(dir)
	if err != nil {
		t.Fatal(err)
	}
	var outcomes []string
	for _, c := range r.Cycles {
		outcomes = append(outcomes, string(c.Outcome))
	}
	if !regexp.MustCompile("^(" + pattern + ")$").MatchString(strings.Join(outcomes, " ")) {
		t.Fatalf("the cycles were %q, want %q\n%+v", outcomes, pattern, r)
	}
	return r
}

func cycleLog(dir string, cycle int, name string) string {
	text, _ := os.ReadFile(filepath.Join(dir, campaign.CycleFolder(cycle), name))
	return string(text)
}

// Boots are slow, so each part starts with the board as the one before left it.
func TestBoard(t *testing.T) {
	t.Parallel()
	for _, link := range []string{"ssh", "serial"} {
		t.Run(link, func(t *testing.T) {
			t.Parallel()
			rig := newRelayRig(t, link)
			for _, part := range []struct {
				name string
				test func(*operator, *relayRig)
			}{
				{"a sound card, with an interruption", boardResumes},
				{"what the link must refuse", boardRefuses},
				{"a relay that does nothing", boardStaysOn},
				{"a card that loses data", boardForgets},
				{"a board that never returns", boardDies},
			} {
				if !t.Run(part.name, func(t *testing.T) { part.test(newOperator(t, t.TempDir()), rig) }) {
					return
				}
			}
		})
	}
}

func boardResumes(o *operator, rig *relayRig) {
	command, out := rig.command("sound", "--cuts", "2", "--check", "test -d /mnt/sd/lost+found"), rig.path("sound")
	s := o.start(command...).says("turning the power on").says(`is on /dev/vda \(ext4`).says("card-0042").says("torn on purpose").says("of writes in all").says("cycle 1: pass")
	rig.mu.Lock()
	if early := strings.TrimPrefix(string(rig.early), "\x03\r"); early != "" {
		o.Errorf("%q would have stopped a boot loader", early)
	}
	rig.mu.Unlock()
	s.until("the second cut", func() bool { return s.over() || !rig.powered() }).terminate().exits(2).says("run the same command to resume")
	if !rig.powered() {
		o.Error("the board was left without power")
	}
	s = o.start(command...).exits(0).says("resuming after 1 of 2 cuts").says("pass - no fault in 2 cuts: with 95% confidence, under 78%")
	r := wantCycles(o, out, "pass (interrupted )?pass")
	if r.Recoveries != 2 || r.Acknowledged == 0 || !r.Cycles[0].StructureChecked || len(r.NotChecked) > 0 || s.has("torn on purpose") {
		o.Errorf("%+v\n%s", r, s.Bytes())
	}
	if log := cycleLog(out, 1, "kernel.log"); !strings.Contains(log, "recovery complete") {
		o.Errorf("the kernel log:\n%s", log)
	}
	if log := cycleLog(out, 1, "console.log"); !strings.Contains(log, "--power-on") || rig.line != nil && !strings.Contains(log, "the board has started") {
		o.Errorf("the console:\n%s", log)
	}
	if exec.Command("grep", "-rq", boardPassword, out).Run() == nil {
		o.Error("the password is in the evidence")
	}
}

func boardRefuses(o *operator, rig *relayRig) {
	o.start(rig.command("absent", "--churn", "/no where/churn")...).exits(2).says("/no where/churn is not on the board\n.*GOARCH=amd64 go build")
	o.start(rig.command("memory", "--dir", "/tmp")...).exits(2).says("/tmp on the board is in memory")
	if rig.port != 0 {
		known := rig.path("known_hosts")
		rig.check(os.Rename(known, known+".away"))
		o.start(rig.command("stranger")...).exits(2).says("ssh cannot log in").says("Host key verification failed")
		rig.check(os.Rename(known+".away", known))
	}
}

func boardStaysOn(o *operator, rig *relayRig) {
	rig.set(relayState{welded: true})
	o.start(rig.command("welded")...).exits(2).says("still acknowledging").says("no cut was counted").says("not checked: structure")
	if r := wantCycles(o, rig.path("welded"), "rig-fault"); r.Verdict != campaign.Incomplete || r.Cuts != 0 {
		o.Errorf("%+v", r)
	}
}

func boardForgets(o *operator, rig *relayRig) {
	rig.set(relayState{forgetful: true})
	command, out := rig.command("forgetful", "--cuts", "3"), rig.path("forgetful")
	o.start(command...).exits(1).says(`operations? LOST, the oldest acknowledged .* before the cut`)
	if r := wantCycles(o, out, "pass fault"); r.Kinds[verdict.Lost] == 0 || r.Loss.Operations < r.Cycles[1].Acknowledged {
		o.Errorf("%+v", r)
	}
	// The campaign goes on into the next part's trouble, which saves a boot.
	rig.set(relayState{unplugged: true})
	o.start(append(command, "--keep-going")...).exits(1).says("the --power-on command failed").says("may be left without power")
	saved := filepath.Join(out, campaign.CycleFolder(2))
	o.start("verify", "--dir", saved).exits(0)
	o.start("verify", "--dir", saved, "--witness", filepath.Join(saved, "witness.log")).exits(1).says("LOST")
}

func boardDies(o *operator, rig *relayRig) {
	rig.set(relayState{dead: true})
	o.start(rig.command("forgetful", "--cuts", "3", "--boot-timeout", "1s")...).exits(1).says("cycle 3: NO-BOOT").says("the board was not up 1s after the power came on")
	wantCycles(o, rig.path("forgetful"), "pass fault no-boot")
}

// BenchmarkBoardOverhead gives what a cycle takes besides the boot up to the
// login prompt, the off time and the random delay.
// The board is emulated, at 115200 baud.
func BenchmarkBoardOverhead(b *testing.B) {
	for _, link := range []string{"ssh", "serial"} {
		b.Run(link, func(b *testing.B) {
			const cuts, offTime = 6, 500 * time.Millisecond
			rig := newRelayRig(b, link)
			rig.output(testrig.Churn(b), rig.command("out", "--cuts", fmt.Sprint(cuts), "--off-time", offTime.String())...)
			var extra, boots []float64
			// After the first boot and its preflight, each cycle is: up, off, on, up.
			for i, c := range wantCycles(b, rig.path("out"), "pass( pass)*").Cycles[1:] {
				e := rig.events[4+3*i:]
				extra = append(extra, (e[2].at.Sub(e[0].at)-offTime).Seconds()-c.Delay)
				boots = append(boots, e[3].at.Sub(e[2].at).Seconds())
			}
			slices.Sort(extra)
			slices.Sort(boots)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(extra[len(extra)/2], "s-added/cycle")
			b.ReportMetric(boots[len(boots)/2], "s/boot")
		})
	}
}
