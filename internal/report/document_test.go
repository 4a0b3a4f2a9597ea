package report

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/trace"
	"github.com/churn-project/churn/internal/verdict"
	"pgregory.net/rapid"
)

// madeUpSweep has a flush and an acknowledgement after every fourth write. Its
// states are spread over the writes, and each finding has one to itself.
func madeUpSweep(writes, states int, findings ...sweep.Finding) *sweep.Result {
	s := &sweep.Sweep{
		Settings: sweep.Settings{Filesystem: "ext4"}, Verdict: verdict.Pass, States: states + len(findings), Writes: writes, Kinds: map[verdict.Kind]int{},
		Answers: map[verdict.Question]sweep.Answer{verdict.Content: sweep.Pass, verdict.Durability: sweep.Pass, verdict.Structure: sweep.Pass},
		Tested:  []verdict.Fact{{Name: "kernel", Value: "6.1.0"}},
	}
	t := &s.Timeline
	for i := range writes {
		at := int64(i%3)<<27 + int64(i*7919%4096)*4096
		if t.Writes = append(t.Writes, crash.Write{Extent: trace.Extent{From: at, To: at + 4096}}); i%4 == 3 {
			t.Flushes, t.Acks = append(t.Flushes, i+1), append(t.Acks, i+1)
		}
	}
	for i := range states {
		at := (i + 1) * (writes / states)
		t.Outcomes = append(t.Outcomes, sweep.Outcome{State: strconv.Itoa(at), Writes: at})
	}
	for i, f := range findings {
		findings[i].Filesystem, findings[i].States = "ext4", 1
		t.Outcomes = append(t.Outcomes, sweep.Outcome{State: f.State, Writes: f.Writes, Kinds: []verdict.Kind{f.Kind}})
		if s.Kinds[f.Kind]++; !f.Permitted {
			s.Verdict, s.Answers[f.Kind.Question()] = verdict.Fault, sweep.Fault
		} else if f.Kind == verdict.Lost {
			s.Answers[verdict.Durability] = sweep.Allowed
		}
	}
	return &sweep.Result{Result: verdict.Result{Verdict: s.Verdict}, Findings: findings, States: s.States, Sweeps: []*sweep.Sweep{s}, Command: "churn sweep ext4"}
}

func foundAt(writes int, kind verdict.Kind, permitted bool) sweep.Finding {
	state := fmt.Sprintf("%d-2", writes)
	return sweep.Finding{
		Finding: verdict.Finding{Kind: kind, File: "cfg", Detail: "is " + string(kind), Permitted: permitted},
		State:   state, Writes: writes, Replay: "sudo churn replay evidence " + state,
		Dropped: []sweep.Drop{{Write: writes - 1, Range: verdict.Range{Offset: 8192, Length: 4096}}}, DroppedWrites: 1,
	}
}

// madeUpCampaign has cycles that pass, but for those that are given.
func madeUpCampaign(cycles, planned int, others ...campaign.Cycle) *campaign.Result {
	r := &campaign.Result{Machine: "board", Planned: planned, Outcomes: map[campaign.Outcome]int{}, Kinds: map[verdict.Kind]int{}, FailureBound: 0.5}
	for n := range cycles {
		r.Cycles = append(r.Cycles, campaign.Cycle{Number: n + 1, Outcome: campaign.Passed, Counted: true, StructureChecked: true, Acknowledged: uint64(n*7919%400 + 1)})
	}
	for _, c := range others {
		r.Cycles[c.Number-1] = c
	}
	var all []verdict.Finding
	for _, c := range r.Cycles {
		if r.Outcomes[c.Outcome]++; c.Counted {
			r.Cuts++
		}
		for _, f := range c.Findings {
			r.Kinds[f.Kind]++
			r.Findings, all = append(r.Findings, campaign.Finding{Cycle: c.Number, Finding: f}), append(all, f)
		}
	}
	if r.Verdict = verdict.Of(all); r.Verdict == verdict.Pass && r.Cuts < planned {
		r.Verdict = campaign.Incomplete
	}
	return r
}

func lostIn(cycle int, age float64) campaign.Cycle {
	return campaign.Cycle{
		Number: cycle, Outcome: campaign.Faulty, Counted: true, StructureChecked: true, Acknowledged: 9, Loss: &campaign.Loss{Operations: 2, Age: age},
		Findings: []verdict.Finding{{Kind: verdict.Lost, Symptom: "missing", File: "f1.bin", Detail: "is missing"}},
	}
}

func rendered(t rapid.TB, render func(io.Writer) error) []byte {
	var text bytes.Buffer
	if err := render(&text); err != nil {
		t.Fatal(err)
	}
	return text.Bytes()
}

// cases returns what a CI server would make of a document, and checks its sums.
func cases(t rapid.TB, d *Document) string {
	var all junitSuites
	if err := xml.Unmarshal(rendered(t, d.JUnit), &all); err != nil {
		t.Fatal(err)
	}
	var read []string
	for _, s := range all.Suites {
		for _, c := range s.Cases {
			result := map[bool]string{true: "ok"}[c.Failure == nil && c.Error == nil && c.Skipped == nil]
			for word, m := range map[string]*junitMessage{"FAILS": c.Failure, "ERRS": c.Error, "skips": c.Skipped} {
				if m != nil {
					result += word
				}
			}
			read = append(read, c.Name+" "+result)
		}
	}
	text := strings.Join(read, ", ")
	if want := (junitCounts{len(read), strings.Count(text, " FAILS"), strings.Count(text, " ERRS"), strings.Count(text, " skips")}); all.junitCounts != want {
		t.Errorf("the counts are %v, want %v", all.junitCounts, want)
	}
	return text
}

func TestJUnitIsGreenOnlyForAPass(t *testing.T) {
	stopped := func(d *Document) *Document { d.Stopped(errors.New("no room\nmake some")); return d }
	unchecked := madeUpSweep(8, 4)
	unchecked.Sweeps[0].Answers[verdict.Durability], unchecked.Sweeps[0].NotChecked = sweep.NotChecked, []string{"durability"}
	dead := campaign.Cycle{Number: 1, Outcome: campaign.NoBoot, Counted: true, Findings: []verdict.Finding{campaign.Fail(campaign.NoBoot, "no answer", "").Finding}}
	const green = "content ok, durability ok, structure ok"
	for name, c := range map[string]struct {
		*Document
		want, headline string
	}{
		"a pass":            {OfSweep(madeUpSweep(8, 4)), green, "pass - no fault in 4 states"},
		"permitted":         {OfSweep(madeUpSweep(8, 4, foundAt(2, verdict.Leak, true), foundAt(3, verdict.Lost, true))), green, "pass"},
		"torn":              {OfSweep(madeUpSweep(8, 4, foundAt(2, verdict.Torn, false), foundAt(3, verdict.Leak, true))), "content FAILS, durability ok, structure ok", "FAULT - a power cut can corrupt a file on ext4"},
		"two faults":        {OfSweep(madeUpSweep(8, 4, foundAt(2, verdict.Lost, false), foundAt(3, verdict.Damaged, false))), "content ok, durability FAILS, structure FAILS", "FAULT - a power cut can lose acknowledged data and damage the volume on ext4"},
		"not checked":       {OfSweep(unchecked), "content ok, durability skips, structure ok, not checked: durability skips", "pass"},
		"a pass, stopped":   {stopped(OfSweep(madeUpSweep(8, 4))), green + ", finished ERRS", "incomplete"},
		"nothing":           {new(Document), "finished ERRS", "no answer"},
		"a campaign":        {OfCampaign(madeUpCampaign(3, 3)), green, "pass - no fault in 3 cuts"},
		"incomplete":        {OfCampaign(madeUpCampaign(3, 4)), green + ", finished ERRS", "incomplete - no fault in 3 cuts"},
		"a loss, stopped":   {stopped(OfCampaign(madeUpCampaign(3, 4, lostIn(2, 1)))), "content ok, durability FAILS, structure ok, finished ERRS", "FAULT - a fault in 1 of 3 cycles"},
		"without --check":   {OfCampaign(madeUpCampaign(1, 1, campaign.Cycle{Number: 1, Outcome: campaign.Passed, Counted: true})), "content ok, durability ok, structure skips", "pass"},
		"never booted":      {OfCampaign(madeUpCampaign(1, 4, dead)), "content skips, durability skips, structure FAILS", "FAULT"},
		"a relay that died": {OfCampaign(madeUpCampaign(1, 4, campaign.Cycle{Number: 1, Outcome: campaign.RigFault, StructureChecked: true})), "content skips, durability skips, structure skips, finished ERRS", "incomplete - no cut"},
	} {
		if got := cases(t, c.Document); got != c.want || !strings.HasPrefix(c.Headline(), c.headline) {
			t.Errorf("%s:\n got %s; %s\nwant %s; %s", name, got, c.Headline(), c.want, c.headline)
		}
	}
}

// withText returns a sweep and a campaign that have text wherever evidence can put it.
func withText(text string) []*Document {
	f := verdict.Finding{Kind: verdict.Kind("k" + text), Symptom: text, Lane: text, File: "f" + text, Detail: text, Cause: "c" + text, Output: "o" + text,
		Map: []verdict.Span{{Range: verdict.Range{Length: 9}, Holds: verdict.New}, {Range: verdict.Range{Offset: 9, Length: 9}, Holds: verdict.Holds("h" + text)}}}
	s := madeUpSweep(8, 4, sweep.Finding{Finding: f, State: "s" + text, Writes: 1, Acknowledged: "a" + text, InFlight: "i" + text, Replay: "r" + text})
	one, texts := s.Sweeps[0], []string{"t" + text}
	s.Command, s.Churn, s.Findings[0].Filesystem = texts[0], texts[0], text
	one.Settings.Filesystem, one.Settings.Drive, one.Answers[verdict.Structure], one.Evidence = text, crash.Drive(text), sweep.Answer("a"+text), texts[0]
	one.Tested, one.NotChecked, one.Notes, one.Temporary = []verdict.Fact{{Name: text, Value: texts[0]}}, texts, texts, texts
	c := madeUpCampaign(2, 2, campaign.Cycle{Number: 1, Outcome: campaign.Outcome("o" + text), InFlight: texts[0], Recovery: campaign.Recovery(text), Error: texts[0], Findings: []verdict.Finding{f, f}})
	c.Machine, c.Command, c.Evidence, c.Tested, c.NotChecked, c.Notes = text, texts[0], texts[0], []verdict.Fact{{Name: text, Value: texts[0]}}, texts, texts
	all := []*Document{OfSweep(s), OfCampaign(c)}
	for _, d := range all {
		d.Stopped(errors.New(texts[0]))
	}
	return all
}

const hostile = "</script></pre></title><img src=x onerror=\"document.title='run'\"><script>document.title='run'</script>]]>--><!--'&amp;$%s\x00\x1b[2J\xff\u202e\ufffe\r"

func TestAnyBytesStayText(t *testing.T) {
	plain := withText("x")
	marks := func(text []byte) [3]int {
		return [3]int{bytes.Count(text, []byte("<")), bytes.Count(text, []byte(">")), bytes.Count(text, []byte(`"`))}
	}
	pieces := rapid.OneOf(rapid.SampledFrom(strings.SplitAfter(hostile, ">")), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }))
	rapid.Check(t, func(t *rapid.T) {
		for i, d := range withText(strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), "")) {
			for form, render := range []func(*Document, io.Writer) error{(*Document).HTML, (*Document).JUnit} {
				got := rendered(t, func(w io.Writer) error { return render(d, w) })
				if want := rendered(t, func(w io.Writer) error { return render(plain[i], w) }); marks(got) != marks(want) {
					t.Fatalf("document %d, form %d: the text changed the markup", i, form)
				}
				if verdict.Printable(string(got)) != string(got) {
					t.Fatalf("document %d, form %d holds bytes that are not text", i, form)
				}
			}
			cases(t, d)
		}
	})
}

func TestStripesHoldEveryWrite(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		writes := rapid.SliceOf(rapid.Custom(func(t *rapid.T) crash.Write {
			from := rapid.Int64Range(0, 1<<40).Draw(t, "from")
			return crash.Write{Extent: trace.Extent{From: from, To: from + rapid.Int64Range(1, 1<<20).Draw(t, "length")}}
		})).Draw(t, "writes")
		all, held := stripes(writes), 0
		for i, s := range all {
			if s[0] >= s[1] || i > 0 && s[0] <= all[i-1][1] || i >= 7 {
				t.Fatalf("the stripes are %v", all)
			}
			for _, w := range writes {
				if w.From >= s[0] && w.To <= s[1] {
					held++
				}
			}
		}
		if held != len(writes) {
			t.Fatalf("%v hold %d of the writes", all, held)
		}
	})
}

// Its pages are those that TestPage/at_scale opens.
func BenchmarkPage(b *testing.B) {
	for name, d := range atScale() {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(float64(len(rendered(b, d.HTML))), "bytes")
			}
		})
	}
}

func atScale() map[string]*Document {
	var losses []campaign.Cycle
	for n := 7; n <= 10_000; n += 7 {
		losses = append(losses, lostIn(n, float64(n%50)/20))
	}
	return map[string]*Document{
		"sweep":    OfSweep(madeUpSweep(1_000_000, 100_000, foundAt(5, verdict.Leak, true), foundAt(777_777, verdict.Lost, false))),
		"campaign": OfCampaign(madeUpCampaign(10_000, 10_000, losses...)),
	}
}
