//go:build linux

package campaign

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
)

// bubble runs a test on a fake clock, with a folder for the evidence.
func bubble(t *testing.T, name string, test func(t *testing.T, dir string)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, testrig.MemoryFolder(t)) }) })
}

func TestTiming(t *testing.T) {
	delays := func(m *fake) (all []time.Duration) {
		for i, cut := range m.times("Cut") {
			all = append(all, cut.Sub(m.times("first ack")[i]))
		}
		return all
	}
	bubble(t, "the delay runs from the first acknowledgement, and covers its range", func(t *testing.T, dir string) {
		o, m := options(dir, 40), &fake{warmUp: 20 * time.Second}
		r := complete(t, o, m)
		var quarters [4]int
		for i, d := range delays(m) {
			if d < 0 || d >= o.MaxDelay || seconds(d) != r.Cycles[i].Delay {
				t.Fatalf("cut %d came after %v, and is recorded as %vs", i+1, d, r.Cycles[i].Delay)
			}
			quarters[4*d/o.MaxDelay]++
		}
		if slices.Contains(quarters[:], 0) {
			t.Errorf("cuts in each quarter of the range: %v", quarters)
		}
	})
	bubble(t, "the seed decides, whether or not the campaign was resumed", func(t *testing.T, dir string) {
		whole, halves, other := new(fake), new(fake), new(fake)
		complete(t, options(dir+"/whole", 4), whole)
		o := options(dir+"/halves", 2)
		complete(t, o, halves)
		o.Cuts, o.Seed = 4, 0
		complete(t, o, halves)
		o.Dir, o.Seed = dir+"/other", 8
		complete(t, o, other)
		if !slices.Equal(delays(whole), delays(halves)) || slices.Equal(delays(whole), delays(other)) {
			t.Errorf("delays: %v whole, %v in halves, %v with another seed", delays(whole), delays(halves), delays(other))
		}
		if !slices.Equal(whole.seeds, slices.Compact(halves.seeds)) {
			t.Errorf("the machine's seeds: %v whole, %v in halves", whole.seeds, halves.seeds)
		}
	})
	for _, lag := range []time.Duration{0, time.Second, 8 * time.Second} {
		bubble(t, fmt.Sprint("the off time runs from the last acknowledgement, with a switch that takes ", lag), func(t *testing.T, dir string) {
			o, m := options(dir, 3), &fake{lag: lag}
			complete(t, o, m)
			for i, cut := range m.times("Cut") {
				if off := m.times("Boot")[i+1].Sub(cut.Add(lag)); off > o.OffTime || off < o.OffTime-beat {
					t.Errorf("the power was off for %v", off)
				}
			}
		})
	}
	bubble(t, "the loop adds no time of its own", func(t *testing.T, dir string) {
		o := options(dir, 3)
		for _, c := range complete(t, o, &fake{bootTime: 30 * time.Second}).Cycles {
			if extra := c.Seconds - c.Delay - (30*time.Second + o.OffTime + beat).Seconds(); math.Abs(extra) > 0.002 {
				t.Errorf("%+v", c)
			}
		}
	})
	bubble(t, "a loss is dated from the moment that the power went", func(t *testing.T, dir string) {
		r := complete(t, options(dir, 3), &fake{lag: 2 * time.Second, loses: map[int]uint64{2: 51}})
		if want := (Loss{Operations: 51, Age: 0.5}); r.Loss == nil || *r.Loss != want {
			t.Errorf("%+v, want %+v", r.Loss, want)
		}
	})
	bubble(t, "a loss from before the cycle has only a floor", func(t *testing.T, dir string) {
		if r := complete(t, options(dir, 3), &fake{loses: map[int]uint64{3: 1000}}); r.Loss == nil || !r.Loss.AtLeast || r.Loss.Operations != r.Acknowledged {
			t.Errorf("%+v of %d", r.Loss, r.Acknowledged)
		}
	})
}

func TestOutcomes(t *testing.T) {
	broken := errors.New("the relay is unplugged")
	afterCuts := func(amend func(*Inspection)) func(*Inspection) {
		return func(i *Inspection) {
			if i.Report != nil {
				amend(i)
			}
		}
	}
	structure := func(f verdict.Finding) func(*Inspection) {
		return func(i *Inspection) { i.Structure, i.StructureChecked = []verdict.Finding{f}, true }
	}
	for _, test := range []struct {
		name     string
		machine  *fake
		outcomes string
		cuts     int
		verdict  verdict.Verdict
		err      string
	}{
		{"sound", &fake{}, "[pass pass pass]", 3, verdict.Pass, ""},
		{"a leak", &fake{amend: structure(verdict.Finding{Kind: verdict.Leak, Permitted: true})}, "[pass pass pass]", 3, verdict.Pass, ""},
		{"one operation lost", &fake{loses: map[int]uint64{2: 1}}, "[pass fault]", 2, verdict.Fault, ""},
		{"lost at the last cut", &fake{loses: map[int]uint64{3: 1}}, "[pass pass fault]", 3, verdict.Fault, ""},
		{"damaged", &fake{amend: afterCuts(structure(verdict.Finding{Kind: verdict.Damaged}))}, "[fault]", 1, verdict.Fault, ""},
		{"read-only after a boot", &fake{meddle: failing("Inspect", 3, Fail(ReadOnly, "", ""))}, "[pass read-only]", 2, verdict.Fault, ""},
		{"read-only while writing", &fake{meddle: failing("Write", 2, Fail(ReadOnly, "", ""))}, "[pass read-only]", 1, verdict.Fault, ""},
		{"a panic", &fake{meddle: failing("Write", 2, Fail(Crashed, "", ""))}, "[pass crash]", 1, verdict.Fault, ""},
		{"no boot after a cut", &fake{meddle: failing("Boot", 3, Fail(NoBoot, "", ""))}, "[pass no-boot]", 1, verdict.Fault, ""},

		{"no boot at all", &fake{meddle: failing("Boot", 1, Fail(NoBoot, "it is silent", ""))}, "[]", 0, Incomplete, "it is silent"},
		{"refused", &fake{meddle: failing("Prepare", 1, broken)}, "[]", 0, Incomplete, "unplugged"},
		{"damaged from the start", &fake{amend: structure(verdict.Finding{Kind: verdict.Damaged})}, "[]", 0, Incomplete, "before anything was cut"},
		{"a switch that does nothing", &fake{lag: time.Hour}, "[rig-fault]", 0, Incomplete, "still acknowledging"},
		{"a switch that cuts only the link", &fake{onlyLink: true}, "[rig-fault]", 0, Incomplete, "boot id is the same"},
		{"a switch that fails", &fake{meddle: failing("Cut", 2, broken)}, "[pass rig-fault]", 1, Incomplete, "unplugged"},
		{"a switch that stays off", &fake{meddle: failing("Boot", 3, broken)}, "[pass]", 1, Incomplete, "unplugged"},
		{"a writer that fails", &fake{meddle: failing("Write", 2, broken)}, "[pass rig-fault]", 1, Incomplete, "unplugged"},
		{"a writer that never gets going", &fake{warmUp: time.Hour}, "[rig-fault]", 0, Incomplete, "acknowledged nothing"},
		{"a shutdown", &fake{amend: afterCuts(func(i *Inspection) { i.Report.LastRun = verify.Finished })}, "[rig-fault]", 0, Incomplete, "shutdown and not a cut"},
		{"nothing to verify", &fake{amend: func(i *Inspection) { i.Report = nil }}, "[rig-fault]", 0, Incomplete, "tells nothing"},
		{"another run since", &fake{amend: afterCuts(func(i *Inspection) { i.Report.Durability = verify.EarlierRuns })}, "[rig-fault]", 0, Incomplete, "tells nothing"},
	} {
		bubble(t, test.name, func(t *testing.T, dir string) {
			m := test.machine
			r, err := conduct(t.Context(), t, options(dir, 3), m)
			if outcomes(r) != test.outcomes || r.Cuts != test.cuts || r.Verdict != test.verdict {
				t.Errorf("%s, %d cuts, %s", outcomes(r), r.Cuts, r.Verdict)
			}
			if (err == nil) != (test.err == "") || !strings.Contains(r.Error, test.err) {
				t.Errorf("error %v, recorded as %q", err, r.Error)
			}
			if m.calls[len(m.calls)-1].method != "Leave" || len(m.times("Reset")) > 0 {
				t.Errorf("the machine was not left as it was: %v", m.calls)
			}
			if (r.FailureBound > 0) != (r.Cuts > 0 && r.Verdict != verdict.Fault) {
				t.Errorf("a bound of %v", r.FailureBound)
			}
		})
	}
}

func TestSummary(t *testing.T) {
	bubble(t, "counts", func(t *testing.T, dir string) {
		m := new(fake)
		m.amend = func(i *Inspection) {
			if i.Recovery = []Recovery{Recovered, NotRecovered, "", Recovered, Recovered, Recovered}[m.cuts]; m.cuts%2 == 1 {
				i.Report.Lanes[0].Remains = "empty"
			}
		}
		r := complete(t, options(dir, 5), m)
		if r.InsideOperation != 3 || r.Recoveries != 3 || r.RecoveryUnknown != 1 || r.Acknowledged != m.done || !slices.Contains(r.Tested, verdict.Fact{Name: "drive", Value: "a counter"}) || len(r.NotChecked) != 1 {
			t.Errorf("%+v", r)
		}
		wantFile(t, dir, 4, consoleName, "boot 4\n")
		wantFile(t, dir, 4, kernelName, "kernel 4\n")
	})
	for cuts, want := range map[int]float64{1: 0.95, 59: 0.0495, 1000: 0.00299} {
		r := Result{Cuts: cuts}
		if r.conclude(); math.Abs(r.FailureBound/want-1) > 0.001 {
			t.Errorf("the bound for %d cuts is %v", cuts, r.FailureBound)
		}
	}
}

func wantFile(t *testing.T, dir string, cycle int, name, content string) {
	t.Helper()
	if text, err := os.ReadFile(filepath.Join(dir, CycleFolder(cycle), name)); err != nil || !strings.Contains(string(text), content) {
		t.Errorf("%s of cycle %d: %v, %q, want %q", name, cycle, err, text, content)
	}
}

func TestAfterAFault(t *testing.T) {
	bubble(t, "nothing more is cut until the user says so", func(t *testing.T, dir string) {
		o, m := options(dir, 5), &fake{loses: map[int]uint64{2: 1, 4: 2}}
		complete(t, o, m)
		calls, evidence := len(m.calls), m.done
		if r := complete(t, o, m); len(m.calls) != calls || r.Verdict != verdict.Fault {
			t.Errorf("%s after %v", r.Verdict, m.calls[calls:])
		}
		o.KeepGoing = true
		r := complete(t, o, m)
		if outcomes(r) != "[pass fault pass fault pass]" || r.Verdict != verdict.Fault || r.Kinds[verdict.Lost] != 2 || r.Loss.Operations != 3 || r.Findings[1].Cycle != 4 {
			t.Errorf("%s: %+v", outcomes(r), r)
		}
		wantFile(t, dir, 2, "volume", fmt.Sprint(evidence))
		wantFile(t, dir, 2, witnessName, fmt.Sprintf(" %d *", evidence+1))
	})
	keepGoing := func(t *testing.T, dir string, m *fake, want, trouble string) {
		t.Helper()
		o := options(dir, 3)
		o.KeepGoing = true
		if r, err := conduct(t.Context(), t, o, m); outcomes(r) != want || r.Verdict != verdict.Fault || (err == nil) != (trouble == "") || !strings.Contains(r.Error, trouble) {
			t.Errorf("%s, %s, %v", outcomes(r), r.Verdict, err)
		}
	}
	bubble(t, "evidence that cannot be saved is not reset", func(t *testing.T, dir string) {
		m := &fake{loses: map[int]uint64{1: 1}, meddle: failing("Save", 1, errors.New("no room"))}
		if keepGoing(t, dir, m, "[fault]", "could not be saved"); len(m.times("Reset")) > 0 {
			t.Error("it was reset")
		}
	})
	bubble(t, "a machine that boots at the second try is still verified", func(t *testing.T, dir string) {
		keepGoing(t, dir, &fake{loses: map[int]uint64{1: 1}, meddle: failing("Boot", 2, Fail(NoBoot, "", ""))}, "[no-boot fault pass pass pass]", "")
		wantFile(t, dir, 2, kernelName, "kernel 1\n")
	})
	bubble(t, "damage that a reset does not cure is counted once", func(t *testing.T, dir string) {
		m := new(fake)
		m.amend = func(i *Inspection) {
			if m.cuts > 0 {
				i.Structure = []verdict.Finding{{Kind: verdict.Damaged}}
			}
		}
		keepGoing(t, dir, m, "[fault]", "still at fault")
	})
	bubble(t, "a volume that never takes a write ends the campaign", func(t *testing.T, dir string) {
		m := &fake{meddle: func(_ context.Context, method string) error {
			return map[string]error{"Write": Fail(ReadOnly, "", "")}[method]
		}}
		keepGoing(t, dir, m, fmt.Sprint(slices.Repeat([]Outcome{ReadOnly}, maxFutile)), "in a row")
	})
}

// Whichever call the user interrupts, the same options finish the campaign, and
// the loss is reported once, with its evidence.
func TestResumingFromEveryCall(t *testing.T) {
	for stopAt, reached := 1, true; reached; stopAt++ {
		reached = false
		bubble(t, fmt.Sprint(stopAt), func(t *testing.T, dir string) {
			o, m := options(dir, 3), &fake{loses: map[int]uint64{2: 1}}
			o.KeepGoing = true
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			m.meddle = func(ctx context.Context, method string) error {
				m.mu.Lock()
				defer m.mu.Unlock()
				if len(m.calls) >= stopAt && method != "Leave" && !reached {
					reached = true
					if stop(); stopAt%2 == 0 { // a call may or may not notice
						return errors.New("killed")
					}
				}
				return nil
			}
			if r, err := conduct(ctx, t, o, m); r.Cuts < 3 && (!errors.Is(err, context.Canceled) || r.Error != "interrupted") {
				t.Fatalf("%v, recorded as %q", err, r.Error)
			}
			r := complete(t, o, m)
			if r.Cuts != 3 || r.Cuts > m.cuts || len(r.Findings) != 1 || r.Outcomes[RigFault] > 0 || r.Error != "" {
				t.Fatalf("%s: %+v", outcomes(r), r)
			}
			wantFile(t, dir, r.Findings[0].Cycle, "volume", "")
		})
	}
}
