package writer

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"testing"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/volume/memdisk"
	"github.com/churn-project/churn/internal/witness"
	"pgregory.net/rapid"
)

// A bench is a disk in memory with a witness that misses nothing.
type bench struct {
	rapid.TB
	*memdisk.Disk
	info volume.Info
	log  witness.Log
}

var (
	small   = volume.Info{Block: 512, Free: 16 << 20}
	errDead = errors.New("the process is gone")
	ctx     = context.Background()
)

func newBench(t rapid.TB, seed uint64) *bench {
	return &bench{TB: t, Disk: memdisk.New(seed), info: small}
}

// run takes the lanes in turn for so many rounds, and then finishes or just
// stops. The disk's Fault may end it early.
func (b *bench) run(wide bool, rounds int, finish bool) {
	b.Helper()
	r, err := Start(ctx, b.Root(), Options{Wide: wide, Volume: b.info, Verify: verify.Options{Witness: &b.log}})
	if evidence, ok := errors.AsType[*EvidenceError](err); ok {
		b.Fatalf("false alarm at the start: %+v", evidence.Report.Findings)
	}
	if err != nil {
		if b.Fault == nil {
			b.Fatal(err)
		}
		return
	}
	line := r.Began()
	b.log.Add(line)
	for range rounds {
		for _, l := range r.lanes {
			if l.acked.Load() == l.Length {
				continue
			}
			switch err := r.step(ctx, l); {
			case errors.Is(err, errDead), errors.Is(err, volume.ErrSync):
				return
			case errors.Is(err, syscall.ENOSPC):
			case err != nil:
				b.Fatalf("%s: %v", l.Describe(l.Op(l.acked.Load())), err)
			}
			line.Verb, line.Counts = witness.Ack, r.Acked()
			b.log.Add(line)
		}
	}
	if finish {
		r.Finish()
	}
}

// dieAt ends the process at the given call, and reports whether it came to that.
func (b *bench) dieAt(call int) (died func() bool) {
	calls := 0
	b.Fault = func(string) error {
		if calls++; calls > call {
			return errDead
		}
		return nil
	}
	return func() bool { return calls > call }
}

func (b *bench) verify(witnessed bool) *verify.Report {
	b.Helper()
	o := verify.Options{Place: small.Place(), AnyLog: true}
	if witnessed {
		o.Witness = &b.log
	}
	report, err := verify.Scratch(ctx, b.Root(), o)
	if errors.Is(err, scratch.ErrNone) {
		return &verify.Report{}
	}
	if err != nil {
		b.Fatal(err)
	}
	return report
}

// mustPass also demands that the scratch shows how far it got without the
// witness: a run that began from less would later be taken for a loss.
func (b *bench) mustPass(when string) {
	b.Helper()
	witnessed, alone := b.verify(true), b.verify(false)
	for _, report := range []*verify.Report{witnessed, alone} {
		if len(report.Findings) > 0 || report.Lost > 0 {
			b.Fatalf("false alarm %s: %+v", when, report.Findings)
		}
	}
	if witnessed.Reached() != alone.Reached() {
		b.Fatalf("%s, the scratch shows %v by itself, and %v with the witness", when, alone.Reached(), witnessed.Reached())
	}
}

func TestCutAtEveryStep(t *testing.T) {
	for _, wide := range []bool{false, true} {
		t.Run(fmt.Sprint("wide=", wide), func(t *testing.T) {
			t.Parallel()
			remains := 0
			for call := 0; ; call++ {
				b := newBench(t, uint64(call))
				died := b.dieAt(call)
				b.run(wide, 30, true)
				b.Fault = nil
				b.mustPass(fmt.Sprint("after a kill at call ", call))
				b.Cut()
				b.mustPass(fmt.Sprint("after a cut at call ", call))
				for _, lane := range b.verify(true).Lanes {
					if lane.Remains != "" {
						remains++
					}
				}
				if !died() {
					break
				}
			}
			if remains == 0 {
				t.Error("no cut left any remains")
			}
		})
	}
}

func TestChainsOfMishaps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBench(t, rapid.Uint64().Draw(t, "seed"))
		b.info.Block = rapid.SampledFrom([]int64{512, 1024, 4096}).Draw(t, "block")
		for i := range rapid.IntRange(1, 12).Draw(t, "runs") {
			death, full := rapid.IntRange(0, 600).Draw(t, "death"), rapid.IntRange(0, 600).Draw(t, "full")
			spell, badSync := rapid.IntRange(0, 40).Draw(t, "spell"), rapid.IntRange(0, 2000).Draw(t, "bad sync")
			calls := 0
			b.Fault = func(call string) error {
				switch calls++; {
				case calls > death:
					return errDead
				case call == "sync" && calls == badSync:
					return syscall.EIO
				case call != "sync" && calls >= full && calls < full+spell:
					return syscall.ENOSPC
				}
				return nil
			}
			b.run(rapid.Bool().Draw(t, "wide"), rapid.IntRange(0, 30).Draw(t, "rounds"), true)
			if rapid.Bool().Draw(t, "cut") {
				b.Cut()
			}
			b.Fault = nil
			b.mustPass(fmt.Sprint("after run ", i))
		}
		before := b.verify(true).Reached()
		b.run(true, 30, true)
		b.Cut()
		b.mustPass("at the end")
		if got := b.verify(true); got.LastRun != "finished" || got.Reached()[schedule.Rotation] != before[schedule.Rotation]+30 {
			t.Fatalf("went from %v to %v, %s", before, got.Reached(), got.LastRun)
		}
	})
}

// A killed run leaves work that looks complete and is not durable. The next
// run vouches for it, so it must survive a cut from then on.
func TestResumingMakesTheKilledRunDurable(t *testing.T) {
	for call := range 400 {
		b := newBench(t, uint64(call))
		b.dieAt(call)
		b.run(call >= 60, 30, false)
		b.Fault = nil
		b.run(false, 0, false)
		b.Cut()
		b.mustPass(fmt.Sprint("after a kill at call ", call))
	}
}

// The rotation's files repeat, so the manifest must tell the laps apart.
func TestLongRunIsPinnedDown(t *testing.T) {
	b := newBench(t, 1)
	const rounds = int(schedule.RotationPeriod) + scratch.Checkpoint/2
	b.run(false, rounds, false)
	b.Cut()
	if report := b.verify(false); report.Verdict != verdict.Pass || report.Lanes[0].Reached != uint64(rounds) {
		t.Errorf("%s at %d of %d", report.Verdict, report.Lanes[0].Reached, rounds)
	}
}

func TestTearIsCaughtHoweverTheRunEnded(t *testing.T) {
	for call := 12; call < 200; call++ {
		b := newBench(t, uint64(call))
		b.dieAt(call)
		b.run(false, 40, true)
		b.Fault = nil
		b.Cut()
		for tears := 1; tears <= 2; tears++ {
			torn, err := Tear(ctx, b.Root())
			if err != nil {
				t.Fatal(err)
			}
			b.Cut()
			if report := b.verify(false); report.Torn != tears {
				t.Fatalf("call %d: %d torn after tearing %s: %+v", call, report.Torn, torn.File, report.Findings)
			}
		}
	}
}

func TestTearSparesEvidence(t *testing.T) {
	b := newBench(t, 1)
	b.run(false, 40, true)
	for tears := 1; tears <= schedule.Files+1; tears++ {
		if _, err := Tear(ctx, b.Root()); (err != nil) != (tears > schedule.Files) {
			t.Fatalf("tear %d: %v", tears, err)
		}
	}
	if report := b.verify(true); report.Torn != schedule.Files {
		t.Errorf("%d torn", report.Torn)
	}
}

func TestCutDuringReset(t *testing.T) {
	for call := range 120 {
		b := newBench(t, uint64(call))
		b.run(true, 9, true)
		b.dieAt(call)
		announce := func(m *scratch.Manifest) { b.log.Add(witness.Line{Verb: witness.Reset, Scratch: uint64(m.ID)}) }
		scratch.Reset(b.Root(), announce)
		b.Fault = nil
		b.Cut()
		if report, err := verify.Scratch(ctx, b.Root(), verify.Options{Witness: &b.log, Place: small.Place()}); err == nil && report.Verdict != verdict.Pass {
			t.Fatalf("call %d: false alarm: %+v", call, report.Findings)
		}
		scratch.Reset(b.Root(), announce)
		if names, _ := b.Root().List(); len(names) > 0 {
			t.Fatalf("call %d: left %v", call, names)
		}
	}
}

func TestPoorerVolumes(t *testing.T) {
	b := newBench(t, 1)
	b.NoLinks = true
	r, err := Start(ctx, b.Root(), Options{Wide: true, Volume: small})
	if err != nil || len(r.LeftOut) != 1 || r.LeftOut[0][:5] != "links" || len(r.Lanes()) != int(schedule.Lanes)-1 {
		t.Errorf("without links: %v, %v", r.LeftOut, err)
	}

	for seed := range uint64(50) {
		b = newBench(t, seed)
		b.run(false, 20, true)
		b.NoFolderSync = true
		b.run(false, 0, false)
		b.NoFolderSync = false
		scratch.Create(b.Root())
		b.folder().SyncFolder(".")
		b.NoFolderSync = true
		b.run(false, 40, true)
		if got := b.verify(false).Reached()[schedule.Rotation]; got != 60 {
			t.Fatalf("the scratch shows %d operations of 60", got)
		}
		b.Cut()
		for _, witnessed := range []bool{true, false} {
			if report := b.verify(witnessed); report.Verdict != verdict.Pass || len(report.Findings) > 0 || report.Lost > 0 || len(report.Notes) == 0 {
				t.Fatalf("where names are volatile: %+v, with the notes %q", report.Findings, report.Notes)
			} else if witnessed && report.Reached()[schedule.Rotation] != 60 {
				t.Fatalf("the disk shows %v after 60 operations", report.Reached())
			}
		}
	}
}
