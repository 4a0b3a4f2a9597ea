//go:build linux && amd64

package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/qemu"
	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verdict"
)

// qemuSpy stands before the real QEMU. It notes each guest's process, and gives
// it a monitor through which a test can make its kernel panic.
const qemuSpy = `#!/bin/sh
echo $$ >>guests
for word; do
	shift
	case $word in console=*) word="$word unknown_nmi_panic" ;; esac
	set -- "$@" "$word"
done
PATH=${PATH#*:} exec qemu-system-x86_64 "$@" -monitor unix:monitor-$$,server=on,wait=off
`

// A vmUser runs guests without root, in a folder of their own.
type vmUser struct {
	*operator
	shared string // the spy, the kernel and the cache
	churn  string
}

// openFolder returns a temporary folder that any user can write to.
func openFolder(t *testing.T) string {
	dir, err := os.MkdirTemp("", "churn-vm-")
	if err != nil || os.Chmod(dir, 0o777) != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func (u *vmUser) start(args ...string) *session {
	s := u.prepare(append(args, "--accel", "tcg", "--kernel", filepath.Join(u.shared, "kernel"), "--json")...)
	s.Path, s.Dir = u.churn, u.dir
	s.Env = append(s.Env, "XDG_CACHE_HOME="+u.shared, "PATH="+u.shared+":"+os.Getenv("PATH"), "TMPDIR="+u.dir)
	s.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if os.Geteuid() == 0 {
		s.SysProcAttr.Credential = &syscall.Credential{Uid: 65534, Gid: 65534}
	}
	return s.begin()
}

func (u *vmUser) cut(cuts int, args ...string) *session {
	return u.start(append([]string{"cut", "vm", "--out", "out", "--cuts", strconv.Itoa(cuts)}, args...)...)
}

func (u *vmUser) path(names ...string) string {
	return filepath.Join(u.dir, filepath.Join(names...))
}

func (u *vmUser) campaign() *campaign.Result {
	u.Helper()
	r, err := campaign.Load(u.path("out"))
	if err != nil {
		u.Fatal(err)
	}
	return r
}

func (u *vmUser) swept(s *session) (r sweep.Result) {
	u.Helper()
	out := s.Bytes()
	if err := json.NewDecoder(bytes.NewReader(out[max(0, bytes.Index(out, []byte(`{"`))):])).Decode(&r); err != nil {
		u.Fatalf("%v: %s", err, out)
	}
	return r
}

func (u *vmUser) guests() []string {
	pids, _ := os.ReadFile(u.path("guests"))
	return strings.Fields(string(pids))
}

func (u *vmUser) noGuestRuns() bool {
	return !slices.ContainsFunc(u.guests(), func(pid string) bool {
		stat, err := os.ReadFile("/proc/" + pid + "/stat")
		return err == nil && !bytes.Contains(stat, []byte(") Z "))
	})
}

// ends is exits, for a churn that must have seen its guests out.
func (u *vmUser) ends(s *session, status int) *session {
	u.Helper()
	if s.exits(status); len(u.guests()) == 0 || !u.noGuestRuns() {
		u.Errorf("the guests %v have not all ended", u.guests())
	}
	return s
}

// writing waits for an acknowledgement in the cycle after so many.
func (u *vmUser) writing(s *session, recorded int) *session {
	return s.until("an acknowledgement", func() bool {
		_, err := os.Stat(u.path("out", campaign.CycleFolder(recorded+1)))
		log, _ := os.ReadFile(u.path("out", "witness.log"))
		return s.over() || err == nil && regexp.MustCompile(`(?m)^\d{4}-.* ack `).Match(log)
	})
}

func (u *vmUser) panicFirstGuest() {
	monitor, err := net.Dial("unix", u.path("monitor-"+u.guests()[0]))
	if err != nil {
		u.Fatal(err)
	}
	u.Cleanup(func() { monitor.Close() })
	fmt.Fprintln(monitor, "nmi")
}

func TestVM(t *testing.T) {
	t.Parallel()
	kernel, shared := testrig.Kernel(t, "cloud"), openFolder(t)
	testrig.Need(t, "mke2fs", "debugfs", "mkfs.xfs", "mkfs.btrfs", "mkfs.fat", "gcc")
	testrig.Run(t, "cp", "-r", kernel, filepath.Join(shared, "kernel"))
	if err := os.WriteFile(filepath.Join(shared, qemu.Command), []byte(qemuSpy), 0o755); err != nil {
		t.Fatal(err)
	}
	for name, test := range map[string]func(*vmUser){
		"ext4": vmPasses("ext4", "wide"), "xfs": vmPasses("xfs"), "btrfs": vmPasses("btrfs"),
		"ignores-flush": vmExposesALyingDrive, "structure": vmFindsDamage, "fat": vmKeepsItsManifestOnFAT,
		"panic": vmReportsAPanic, "resume": vmResumes, "dynamic": vmBootsADynamicBuild, "refusals": vmRefuses,
		"sweep": vmSweeps, "sweep-panic": vmSweepOutlivesAPanic, "sweep-killed": vmSweepBlamesNoKernelForTheHost,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(&vmUser{newOperator(t, openFolder(t)), shared, testrig.Churn(t)})
		})
	}
}

func vmPasses(args ...string) func(*vmUser) {
	return func(u *vmUser) {
		// btrfs has nothing to recover just after a commit, so it may need more cuts.
		for cuts := 4; ; cuts += 2 {
			u.ends(u.cut(cuts, args...), 0)
			r := u.campaign()
			unchecked := slices.ContainsFunc(r.Cycles, func(c campaign.Cycle) bool { return !c.StructureChecked || c.Acknowledged == 0 })
			if r.Cuts != cuts || len(r.Findings) > 0 || unchecked || cuts == 20 {
				u.Fatalf("%+v", r)
			}
			if r.Recoveries > 0 {
				return
			}
		}
	}
}

func vmExposesALyingDrive(u *vmUser) {
	u.ends(u.cut(3, "ext4", "--drive", "ignores-flush", "--seed", "1"), 1)
	if r := u.campaign(); r.Cuts == 0 || r.Verdict != verdict.Fault {
		u.Errorf("%+v", r)
	}
}

func vmFindsDamage(u *vmUser) {
	u.ends(u.cut(1, "ext4"), 0)
	before := u.path("out/machine/before.img")
	s := u.start("sweep", "--vm", "--states", "10", "--log", "out/machine/writes.log", "--base", before)
	if r := u.swept(u.ends(s, 0)); r.States != 10 || s.has("no mark in the log") {
		u.Errorf("the sweep of a cycle: %s", s.Bytes())
	}
	damage := func(command string) {
		testrig.Run(u, "cp", u.path("out/machine/disk.img"), before)
		testrig.Run(u, "truncate", "-s0", u.path("out/machine/writes.log"))
		exec.Command("e2fsck", "-fy", before).Run() // or the journal would undo the damage
		testrig.Run(u, "debugfs", "-w", "-R", command, before)
	}
	damage("freei churn-scratch")
	u.ends(u.cut(2, "ext4", "--keep-going"), 1)
	r := u.campaign()
	if last := r.Cycles[len(r.Cycles)-1]; r.Kinds[verdict.FreeButUsed] == 0 || r.Cuts != 2 || last.Outcome != campaign.Passed {
		u.Errorf("%+v", r)
	}
	if out, _ := exec.Command("e2fsck", "-fn", u.path("out", campaign.CycleFolder(2), "disk.img")).Output(); !bytes.Contains(out, []byte("Inode bitmap differences")) {
		u.Errorf("the saved image does not show the damage:\n%s", out)
	}
	damage("clri <2>")
	u.ends(u.cut(3, "ext4", "--keep-going"), 1)
	if r := u.campaign(); r.Kinds[verdict.Unmountable] != 1 || r.Cuts != 3 {
		u.Errorf("%+v", r)
	}
}

// FAT may lose a file of the workload, but the manifest was synced.
func vmKeepsItsManifestOnFAT(u *vmUser) {
	s := u.cut(1, "vfat")
	s.until("its end", s.over)
	if r := u.campaign(); r.Recoveries != 1 || s.has("without the manifest") {
		u.Errorf("%s", s.Bytes())
	}
}

func vmReportsAPanic(u *vmUser) {
	s := u.writing(u.cut(1, "ext4", "--max-delay", "30m", "--seed", "1"), 0)
	u.panicFirstGuest()
	u.ends(s, 1)
	if r := u.campaign(); r.Outcomes[campaign.Crashed] != 1 || !strings.Contains(r.Findings[0].Detail, "NMI") || !strings.Contains(r.Findings[0].Output, "Call Trace") {
		u.Errorf("%+v", r)
	}
}

func vmResumes(u *vmUser) {
	args := []string{"ext4", "--max-delay", "3s", "--seed", "2"}
	s := u.writing(u.cut(2, args...), 0)
	s.kill()
	s.until("the end of its guests", u.noGuestRuns)

	s = u.writing(u.cut(2, args...), 1)
	syscall.Kill(-s.Process.Pid, syscall.SIGINT) // as a terminal does, to the whole group
	u.ends(s, 2).says("the same command to resume")

	u.ends(u.cut(2, args...), 0).says("resuming")
	if r := u.campaign(); r.Cuts != 2 || len(r.Findings) > 0 || r.Outcomes[campaign.Interrupted] == 0 {
		u.Errorf("%+v", r)
	}
	u.cut(3, append(args, "--drive", "ignores-flush")...).exits(2).says("another --drive")
}

func vmBootsADynamicBuild(u *vmUser) {
	u.churn = u.path("churn")
	testrig.Run(u, "env", "CGO_ENABLED=1", "go", "build", "-ldflags=-linkmode=external", "-o", u.churn, ".")
	if files, err := qemu.Program("/init", u.churn); len(files) < 3 {
		u.Fatalf("the build is not dynamic: %v", err)
	}
	u.ends(u.cut(1, "ext4"), 0)
}

func vmRefuses(u *vmUser) {
	u.cut(1, "zfs").exits(2).says("unknown filesystem")
	u.cut(1, "ext4", "--drive", "lying").exits(2).says("unknown drive")
	u.start("sweep", "ext4").exits(2).says("add --vm")
	u.start("sweep", "ext4", "--vm", "--run", "true").exits(2).says("no shell")
	u.operator.start("cut", "vm", "ext4", "--accel", "fast").exits(2).says("unknown acceleration")
	u.operator.start("cut", "vm", "ext4", "--accel", "tcg", "--kernel", u.dir).exits(2).says("apt-get download")
	u.ends(u.cut(1, "ext4", "--mount-options", "bogus"), 2).says("Unknown parameter 'bogus'")
	u.ends(u.start("sweep", "f2fs", "--vm"), 2).says("kernel has no f2fs")
}

func vmSweeps(u *vmUser) {
	r := u.swept(u.ends(u.start("sweep", "ext4,btrfs", "--vm", "--states", "20"), 0))
	if r.States != 40 || len(r.Findings) > 0 || len(u.guests()) != 2 {
		u.Errorf("in %d guests: %+v", len(u.guests()), r)
	}
	s := u.ends(u.start("sweep", "ext4", "--vm", "--states", "10", "--drive", "ignores-flush", "--out", "out"), 1)
	found := u.swept(s.says(`--vm --kernel \S+ --accel tcg`)).Findings[0]
	again := u.swept(u.ends(u.start("replay", "out", found.State, "--vm"), 1))
	if !slices.ContainsFunc(again.Findings, func(f sweep.Finding) bool { return f.Symptom == found.Symptom }) {
		u.Errorf("found %+v, and then %+v", found, again.Findings)
	}
}

func (u *vmUser) judging() *session {
	return u.start("sweep", "ext4", "--vm", "--states", "5000", "--operations", "100").says(`judging`)
}

func vmSweepOutlivesAPanic(u *vmUser) {
	s := u.judging()
	u.panicFirstGuest()
	s.until("a second guest", func() bool { return s.over() || len(u.guests()) == 2 })
	r := u.swept(u.ends(s.terminate(), 1))
	if len(r.Findings) != 1 || !strings.Contains(r.Findings[0].Output, "Kernel panic") {
		u.Errorf("%+v", r.Findings)
	}
}

func vmSweepBlamesNoKernelForTheHost(u *vmUser) {
	s := u.judging()
	pid, _ := strconv.Atoi(u.guests()[0])
	syscall.Kill(pid, syscall.SIGKILL)
	u.ends(s, 2).says("signal: killed")
}
