//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/trace"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
)

// The sweep reuses disks, devices and processes, and tunes the checkers. None of
// that may change an answer, so each state is judged again the slow way: a new
// image from the log, mount(8), churn verify, and the checker as it comes.
func TestSweepAgreesWithPlainJudging(t *testing.T) {
	t.Parallel()
	for args, checker := range map[string]string{
		"ext4":                            "e2fsck -fn",
		"ext4 wide --drive ignores-flush": "e2fsck -fn",
		"ext2":                            "e2fsck -fn",
		"xfs --drive ignores-flush":       "xfs_repair -n -f",
		"btrfs --drive ignores-flush":     "btrfs check --readonly",
	} {
		t.Run(args, func(t *testing.T) {
			t.Parallel()
			testrig.PrivateMounts(t)
			l := newLab(t)
			l.result(-1, strings.Fields("sweep --out evidence --states 50 "+args)...)
			r, err := sweep.Load(t.Context(), l.path("evidence"))
			if err != nil {
				t.Fatal(err)
			}
			p := newPlain(l, r.Sweeps[0].Settings)
			for _, o := range r.Sweeps[0].Timeline.Outcomes {
				var swept []string
				for _, kind := range o.Kinds {
					if kind.Question() == verdict.Structure && kind != verdict.Unmountable {
						kind = "the checker complains"
					}
					swept = append(swept, string(kind))
				}
				plain := p.judge(o.State, checker)
				slices.Sort(swept)
				if slices.Sort(plain); !slices.Equal(slices.Compact(swept), slices.Compact(plain)) {
					t.Errorf("state %s: swept %q, plain %q", o.State, swept, plain)
				}
			}
		})
	}
}

type plain struct {
	lab
	*crash.Recording
	filesystem string
	log        []byte
	writes     []trace.Entry
}

func (p *plain) ok(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func newPlain(l lab, s sweep.Settings) *plain {
	p := &plain{lab: l, filesystem: s.Filesystem}
	open := func(name string) *blockdev.File {
		f, err := os.Open(l.path("evidence/" + name))
		p.ok(err)
		l.Cleanup(func() { f.Close() })
		disk, err := blockdev.Open(f)
		p.ok(err)
		return disk
	}
	base, log := open("base.img"), open("writes.log")
	entries, err := trace.Read(l.Context(), log, log.Size(), base.Size())
	p.ok(err)
	p.Recording, err = crash.New(base, log, entries, s.Model)
	p.ok(err)
	p.log, err = os.ReadFile(log.Name())
	p.ok(err)
	p.writes = slices.DeleteFunc(entries, func(e trace.Entry) bool { return e.Len() == 0 })
	l.sh("mkdir mnt")
	return p
}

func (p *plain) judge(id, checker string) (found []string) {
	state, err := p.Parse(id)
	p.ok(err)
	p.sh("rm -f image; cp --sparse=always evidence/base.img image")
	image, err := os.OpenFile(p.path("image"), os.O_WRONLY, 0)
	p.ok(err)
	dropped := map[int][]trace.Extent{}
	for d := range p.Drops(state) {
		dropped[d.Write] = append(dropped[d.Write], d.Extent)
	}
	for i, w := range p.writes[:state.End] {
		for _, e := range (trace.Extents{w.Extent}).Without(trace.Merge(dropped[i])) {
			data := make([]byte, e.Len())
			if w.Flags&trace.Discard == 0 {
				copy(data, p.log[w.At+e.From-w.From:])
			}
			_, err := image.WriteAt(data, e.From)
			p.ok(err)
		}
	}
	p.ok(image.Close())

	options := map[string]string{"xfs": "nouuid", "btrfs": "defaults"}[p.filesystem]
	if options == "" {
		options = "errors=remount-ro"
	}
	if exec.Command("mount", "-t", p.filesystem, "-o", "loop,"+options, p.path("image"), p.path("mnt")).Run() != nil {
		return []string{string(verdict.Unmountable)}
	}
	var witness strings.Builder
	for _, m := range p.Marks[:p.Acked(state)] {
		fmt.Fprintln(&witness, m.Text)
	}
	args := []string{"verify", "--json", "--dir", "mnt"}
	if witness.Len() > 0 {
		args = append(args, "--witness", "-")
	}
	s := p.churn(args...)
	s.Stdin = strings.NewReader(witness.String())
	if s.begin().until("its end", s.over); s.ProcessState.ExitCode() == 2 && witness.Len() > 0 {
		found = append(found, string(verdict.Lost)) // a witness places a volume by more than a copy keeps
	}
	for _, f := range reportOf[verify.Report](s).Findings {
		found = append(found, string(f.Kind))
	}
	s.until("the unmount", func() bool { return syscall.Unmount(p.path("mnt"), 0) == nil })
	if exec.Command("sh", "-c", checker+` "$0"`, p.path("image")).Run() != nil {
		found = append(found, "the checker complains")
	}
	return found
}
