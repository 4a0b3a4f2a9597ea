//go:build linux

package campaign

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/witness"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

func edit(t testing.TB, path string, change func([]byte) []byte) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err == nil {
		err = os.WriteFile(path, change(text), 0o666)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func replacing(old, new string) func([]byte) []byte {
	return func(b []byte) []byte { return bytes.Replace(b, []byte(old), []byte(new), 1) }
}

func refused(t *testing.T, o Options, reason string) {
	t.Helper()
	c, err := Open(o)
	if err == nil {
		c.Close()
	}
	if err == nil || !strings.Contains(err.Error(), reason) {
		t.Errorf("%v, want %q", err, reason)
	}
}

func TestFoldersThatAreRefused(t *testing.T) {
	bubble(t, "in use", func(t *testing.T, dir string) {
		c, err := Open(options(dir, 1))
		if err != nil {
			t.Fatal(err)
		}
		refused(t, options(dir, 1), "another campaign is running")
		c.Close()
		complete(t, options(dir, 1), new(fake))
	})
	bubble(t, "someone else's", func(t *testing.T, dir string) {
		os.WriteFile(filepath.Join(dir, resultName), []byte(`{"mine": true}`), 0o666)
		refused(t, options(dir, 1), "left alone")
		if entries, _ := os.ReadDir(dir); len(entries) != 1 {
			t.Errorf("it now holds %v", entries)
		}
	})
	bubble(t, "of another test", func(t *testing.T, dir string) {
		complete(t, options(dir, 1), new(fake))
		for reason, change := range map[string]func(*Options){
			"another --dir":   func(o *Options) { o.Settings[0].Value = "/media" },
			"another --check": func(o *Options) { o.Settings = append(o.Settings, verdict.Fact{Name: "--check", Value: "true"}) },
			"another --seed":  func(o *Options) { o.Seed++ },
			"another machine": func(o *Options) { o.Machine = "vm" },
		} {
			o := options(dir, 2)
			change(&o)
			refused(t, o, reason)
		}
	})
}

func TestTheDefaultFolderResumesButNeverRepeatsAnOldAnswer(t *testing.T) {
	t.Chdir(t.TempDir())
	synctest.Test(t, func(t *testing.T) {
		m := &fake{meddle: failing("Cut", 2, errors.New("unplugged"))}
		first, _ := conduct(t.Context(), t, options("", 2), m)
		resumed, again := complete(t, options("", 2), m), complete(t, options("", 2), m)
		if first.Cuts != 1 || resumed.Evidence != first.Evidence || again.Evidence == first.Evidence || m.cuts != 4 {
			t.Errorf("%d cuts in %s, %s and %s", m.cuts, first.Evidence, resumed.Evidence, again.Evidence)
		}
	})
}

// sample leaves in dir a campaign that has passed a cut, and failed the next.
func sample(t testing.TB, dir string) (*Result, *fake) {
	o, m := options(dir, 4), &fake{loses: map[int]uint64{2: 1}}
	o.MaxDelay, o.OffTime = 2*beat, 2*beat
	return complete(t, o, m), m
}

func TestDamagedFolders(t *testing.T) {
	nothing := func([]byte) []byte { return nil }
	for _, test := range []struct {
		name, file string
		change     func([]byte) []byte
		reason     string
	}{
		{"empty result", resultName, nothing, "result.json is damaged"},
		{"half a result", resultName, func(b []byte) []byte { return b[:len(b)/2] }, "result.json is damaged"},
		{"newer", resultName, replacing(`"version": 1`, `"version": 2`), "a newer churn"},
		{"no cycles", cyclesName, nothing, "cycle 1 of 2 cannot be read"},
		{"the last cycle cut short", cyclesName, func(b []byte) []byte { return b[:len(b)-9] }, "cycle 2 of 2 cannot be read"},
		{"a cycle twice", cyclesName, replacing(`"cycle":2`, `"cycle":1`), "cycle 2 of 2 cannot be read"},
		{"a finding gone", cyclesName, replacing(`"findings"`, `"gindings"`), "cycle 2 of 2 cannot be read"},
		{"another count", cyclesName, replacing(`"acknowledged":`, `"acknowledged":1`), "does not add up"},
	} {
		bubble(t, test.name, func(t *testing.T, dir string) {
			sample(t, dir)
			path := filepath.Join(dir, test.file)
			edit(t, path, test.change)
			before, _ := os.ReadFile(path)
			refused(t, options(dir, 4), test.reason)
			if after, _ := os.ReadFile(path); !bytes.Equal(before, after) {
				t.Error("the damaged file was changed")
			}
		})
	}
	for name, change := range map[string]func([]byte) []byte{
		"saved on Windows": func(b []byte) []byte {
			return append([]byte("\ufeff"), bytes.ReplaceAll(b, []byte("\n"), []byte("\r\n\r\n"))...)
		},
		"with half an append": func(b []byte) []byte {
			if bytes.HasPrefix(b, []byte(`{"cycle"`)) {
				b = append(b, strings.Repeat(`{"cycle":3,`, 500)...)
			}
			return b
		},
	} {
		bubble(t, name, func(t *testing.T, dir string) {
			want, m := sample(t, dir)
			for _, file := range []string{resultName, cyclesName, witnessName} {
				edit(t, filepath.Join(dir, file), change)
			}
			if got, err := Load(dir); err != nil || !cmp.Equal(got, want) {
				t.Fatal(err, cmp.Diff(got, want))
			}
			o := options(dir, 4)
			if o.KeepGoing = true; outcomes(complete(t, o, m)) != "[pass fault pass pass]" {
				t.Error("it did not go on")
			}
		})
	}
	bubble(t, "a cut whose acknowledgements are gone does not pass", func(t *testing.T, dir string) {
		m := &fake{loses: map[int]uint64{1: 1}, meddle: failing("Boot", 2, errors.New("unplugged"))}
		conduct(t.Context(), t, options(dir, 1), m)
		edit(t, filepath.Join(dir, witnessName), func(b []byte) []byte { return b[:len(b)-5] })
		if r, err := conduct(t.Context(), t, options(dir, 1), m); err == nil || outcomes(r) != "[rig-fault]" {
			t.Errorf("%s, %v", outcomes(r), err)
		}
	})
}

// A failingFolder refuses every call from the nth on that opens a file.
type failingFolder struct {
	volume.Folder
	left *int
}

var errFull = errors.New("the disk is full")

func (f failingFolder) Open(path string, mode volume.Mode) (volume.File, error) {
	if *f.left--; *f.left < 0 {
		return nil, errFull
	}
	return f.Folder.Open(path, mode)
}

func TestTheEvidenceFolderFailingAtEveryWrite(t *testing.T) {
	for n, failed := 0, true; failed; n++ {
		failed = false
		bubble(t, fmt.Sprint(n), func(t *testing.T, dir string) {
			o, m := options(dir, 3), &fake{loses: map[int]uint64{2: 1}}
			o.KeepGoing = true
			var seen bool
			m.amend = func(i *Inspection) { seen = seen || len(i.findings()) > 0 }
			c, err := Open(o)
			if err != nil {
				t.Fatal(err)
			}
			c.folder.files, m.bench = failingFolder{c.folder.files, new(n)}, c.Bench()
			err = c.Run(t.Context(), m)
			if failed = err != nil; failed && !errors.Is(err, errFull) || seen != (c.Result().Verdict == verdict.Fault) {
				t.Errorf("%v, with the verdict %s", err, c.Result().Verdict)
			}
			c.Close()
			if r := complete(t, o, m); r.Cuts != 3 || len(r.Findings) != 1 || r.Outcomes[RigFault] > 0 {
				t.Errorf("%s: %+v", outcomes(r), r)
			}
		})
	}
}

// The summary must vouch for as much as all the lines do, and stay small.
func TestTheSummaryKeepsTheLatestCounts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var summary Summary
		l := witness.Line{Scratch: 1}
		for range rapid.IntRange(1, 50).Draw(t, "lines") {
			if l.Verb = witness.Ack; rapid.Bool().Draw(t, "a new run") {
				l.Run.Number++
				l.Verb = rapid.SampledFrom([]witness.Verb{witness.Start, witness.Ack}).Draw(t, "its first intact line")
			}
			l.Counts[rapid.IntRange(0, len(l.Counts)-1).Draw(t, "lane")]++
			if summary = summary.with(l); summary.Log().Of(1).Acked() != l.Counts || len(summary) > 4 {
				t.Fatalf("after %s%s", l, summary)
			}
		}
	})
}

// Whatever a folder holds, it is refused or adds up.
func FuzzFolder(f *testing.F) {
	dir := f.TempDir()
	sample(f, dir)
	names, seeds := []string{resultName, cyclesName, witnessName}, [3][]byte{}
	for i, name := range names {
		seeds[i], _ = os.ReadFile(filepath.Join(dir, name))
	}
	f.Add(seeds[0], seeds[1], seeds[2])
	f.Add([]byte(`{"version":1,"machine":"board","seed":7,"resume":{"open":{"cycle":1,"cut":true}}}`), []byte{}, seeds[2])
	f.Fuzz(func(t *testing.T, result, cycles, witnessed []byte) {
		dir := t.TempDir()
		for i, content := range [][]byte{result, cycles, witnessed} {
			os.WriteFile(filepath.Join(dir, names[i]), content, 0o666)
		}
		r, err := Load(dir)
		if err != nil {
			return
		}
		if r.Verdict == verdict.Pass && (r.Cuts == 0 || r.Outcomes[Passed] != r.Cuts) {
			t.Errorf("a pass: %+v", r)
		}
		synctest.Test(t, func(t *testing.T) {
			o := options(dir, r.Cuts+1)
			o.Settings, o.KeepGoing = r.Settings, true
			if c, err := Open(o); err == nil {
				c.Close()
				conduct(t.Context(), t, o, new(fake)) // which insists on a folder that loads
			}
		})
	})
}

// longCampaign makes cuts, of which one in ten is at fault, and calls mark after each.
func longCampaign(t *testing.T, dir string, cuts int, mark func(cycle int)) *Result {
	o, m := options(dir, cuts), &fake{loses: map[int]uint64{}}
	for cut := 10; cut <= cuts; cut += 10 {
		m.loses[cut] = 1
	}
	o.KeepGoing, o.MaxDelay = true, 2*beat
	o.OnCycle = func(c Cycle) {
		m.calls, m.seeds = nil, nil
		mark(c.Number)
	}
	r, err := conduct(context.Background(), t, o, m)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestTheLastOfManyCutsCostsNoMoreThanAnEarlyOne(t *testing.T) {
	const cuts, stretch = 4000, 1000
	dir := testrig.MemoryFolder(t)
	synctest.Test(t, func(t *testing.T) {
		type cost struct{ allocated, live, result uint64 }
		var costs []cost
		var before uint64
		r := longCampaign(t, dir, cuts, func(cycle int) {
			if cycle%stretch == 0 {
				var s runtime.MemStats
				runtime.GC()
				runtime.GC() // which empties the pools too
				runtime.ReadMemStats(&s)
				info, _ := os.Stat(filepath.Join(dir, resultName))
				costs, before = append(costs, cost{s.TotalAlloc - before, s.HeapAlloc, uint64(info.Size())}), s.TotalAlloc
			}
		})
		early, late := costs[1], costs[len(costs)-1]
		if late.allocated > early.allocated*5/4 || late.live > early.live+200<<10 || late.result > early.result+200 {
			t.Errorf("each %d cuts: %+v", stretch, costs)
		}
		if len(r.Cycles) != cuts || len(r.Findings) != cuts/10 || r.Seconds < cuts*(3*time.Second).Seconds() {
			t.Errorf("%d cycles and %d findings were loaded", len(r.Cycles), len(r.Findings))
		}
	})
}
