package sweep

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/volume"
	"github.com/dustin/go-humanize"
)

// finding says where in the recording a finding occurs.
func (t *trial) finding(v verdict.Finding, s crash.State, states int) Finding {
	f := Finding{Finding: v, Filesystem: t.Filesystem, State: t.ID(s), States: states, Writes: s.End, Dropped: []Drop{}}
	last := -1
	for d := range t.Drops(s) {
		if d.Write != last {
			f.DroppedWrites, last = f.DroppedWrites+1, d.Write
		}
		if len(f.Dropped) < MaxDrops {
			f.Dropped = append(f.Dropped, Drop{d.Write + 1, verdict.Range{Offset: d.From, Length: d.Len()}})
		}
	}
	marks := t.Acked(s)
	if lines, last := t.story.witnessed(marks); len(t.story.lines) > 0 {
		var acked schedule.Progress
		if f.InFlight = "the making of the scratch"; len(lines) > 0 {
			acked = lines[0].Counts
			f.InFlight = t.inFlight(acked, last, v.Lane)
		}
		f.Acknowledged = verdict.Count(acked.Beyond(schedule.Progress{}), "operation")
		return f
	}
	var acked []string
	if n, line := t.story.lastPrinted(marks); n > 0 {
		acked = append(acked, fmt.Sprintf("%s, the last %q", verdict.Count(n, "line"), line[:min(len(line), 200)]))
	}
	if t.story.exited(marks) {
		acked, f.InFlight = append(acked, "the program's exit"), "the writeback after the program"
	} else if t.story.program {
		f.InFlight = "the program"
	}
	if t.story.steps != nil {
		f.InFlight = "the program, between two system calls, when something else had just synced the volume"
	}
	f.Acknowledged = cmp.Or(strings.Join(acked, ", and "), "nothing")
	return f
}

// inFlight describes the operation after those acknowledged, in a lane or else
// in the rotation.
func (t *trial) inFlight(acked schedule.Progress, last bool, lane string) string {
	id := schedule.Rotation
	for other := range schedule.Lanes {
		if other.String() == lane {
			id = other
		}
	}
	if t.manifest == nil {
		return ""
	}
	l := t.manifest.Params().Lane(id)
	switch {
	case last && t.manifest.Finished:
		return "the end of a run, or the start of the next"
	case acked[id] >= l.Length:
		return "an operation in another lane"
	}
	return fmt.Sprintf("%s operation %d, %s", id, acked[id]+1, l.Describe(l.Op(acked[id])))
}

func (t *trial) oracle() Oracle {
	switch {
	case t.Verify != "":
		return ByCommand
	case t.change != nil:
		return ByFiles
	case t.scratchDir != "":
		return BySchedule
	}
	return ByNothing
}

func (c *search) summary(y *tally, groups []*group, all bool) (s *Sweep, findings []Finding) {
	var causes []verdict.Finding
	for _, g := range groups {
		findings, causes = append(findings, g.trial.finding(g.Finding, g.state, g.states)), append(causes, g.Finding)
	}
	t, timeline := c.trials[0], c.takes.timeline(y.outcomes)
	s = &Sweep{
		Settings: t.Settings, Verdict: verdict.Pass, Oracle: t.oracle(), States: len(y.outcomes), All: all, Kinds: map[verdict.Kind]int{},
		Answers: map[verdict.Question]Answer{verdict.Content: Pass, verdict.Durability: Pass, verdict.Structure: Pass},
		Writes:  len(timeline.Writes), Flushes: len(timeline.Flushes), Acknowledgements: len(timeline.Acks),
		Temporary: append([]string{}, y.temporary...), Tested: t.tested(), NotChecked: []string{}, Notes: append([]string{}, c.notes...),
		Timeline: timeline,
	}
	if t.fs != nil && t.Mount == "" {
		s.Recovered = &y.recovered
	}
	for _, o := range y.outcomes {
		for _, kind := range o.Kinds {
			s.Kinds[kind]++
		}
	}
	t.gaps(s)
	for _, f := range findings {
		if q := f.Kind.Question(); f.fault() {
			s.Answers[q], s.Verdict = Fault, verdict.Fault
		} else if f.Kind == verdict.Lost {
			s.Answers[q] = Allowed
		}
	}
	if allows := t.allows(); allows != "" && slices.ContainsFunc(findings, Finding.fault) {
		s.Notes = append(s.Notes, allows)
	} else {
		s.Notes = append(s.Notes, verify.KnownFaults(t.Filesystem, causes)...)
	}
	return s, findings
}

// allows says why faults are to be expected, if they are.
func (t *trial) allows() string {
	if t.Settings.Drive == crash.IgnoresFlush {
		return "this drive ignores flushes, which no filesystem or program can make up for"
	}
	if t.Settings.Tear < crash.DefaultTear {
		return "filesystems count on a drive to write each 4 KiB block whole, and this one tears them"
	}
	if allows := volume.Allows(t.Filesystem, t.MountOptions); allows != "" {
		return allows
	}
	if fs, err := filesystem.Probe(t.Image(t.Uncut())); err == nil && !fs.Journal {
		return "this volume" + volume.Unjournalled
	}
	return ""
}

// gaps says what a sweep did not check.
func (t *trial) gaps(s *Sweep) {
	gap := func(why string, questions ...verdict.Question) {
		s.NotChecked = append(s.NotChecked, why)
		for _, q := range questions {
			s.Answers[q] = NotChecked
		}
	}
	switch {
	case s.Oracle == ByNothing:
		gap("content and durability: the volume holds no scratch, and there is no --verify", verdict.Content, verdict.Durability)
	case s.Oracle == ByFiles:
		gap("consistency between files: the rule fits one save of each file; for more, use --verify")
	case s.Oracle == BySchedule && len(t.story.lines) == 0:
		gap("durability: no mark in the log is a witness line", verdict.Durability)
	case s.Oracle == ByCommand && len(t.story.text) == 0:
		gap("durability: nothing was acknowledged; print a line for each thing that is saved, and have --verify read $CHURN_ACKED", verdict.Durability)
	}
	if t.Fsck == "" && t.fs == nil {
		gap("structure, beyond that each state mounts: there is no --fsck", verdict.Structure)
	} else if t.Fsck == "" && t.fs.Blind != "" {
		gap(t.fs.Blind)
	}
	if t.Shards > 1 {
		gap(fmt.Sprintf("the other shards: this is %d of %d", t.Shard, t.Shards))
	}
}

func (t *trial) tested() []verdict.Fact {
	drive := fmt.Sprintf("%s, tearing at %s", t.Settings.Drive, humanize.IBytes(uint64(t.Settings.Tear)))
	workload := "a recording"
	if len(t.story.lines) > 0 && t.manifest != nil {
		if workload = "rotation"; t.manifest.Wide != nil {
			workload = "wide"
		}
	} else if t.story.program {
		workload = "a program"
	}
	var checker string
	if t.fs != nil && t.Fsck == "" {
		checker = t.fs.CheckerVersion()
	}
	facts := []verdict.Fact{}
	for _, f := range [][2]string{
		{"filesystem", t.Filesystem}, {"kernel", t.kernel}, {"checker", checker}, {"size", humanize.IBytes(uint64(t.Size))},
		{"mkfs options", t.MkfsOptions}, {"mount options", t.mount.Options}, {"drive", drive}, {"workload", workload},
		{"--mkfs", t.Mkfs}, {"--mount", t.Mount}, {"--fsck", t.Fsck}, {"--setup", t.Setup}, {"--run", t.Run}, {"--verify", t.Verify},
		{"date", time.Now().Format(time.DateOnly)},
	} {
		if f[1] != "" {
			facts = append(facts, verdict.Fact{Name: f[0], Value: f[1]})
		}
	}
	return append(facts, t.GuestFacts...)
}
