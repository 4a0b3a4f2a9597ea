package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/tree"
	"github.com/churn-project/churn/internal/verdict"
)

const (
	// maxHangs is how many states may meet the time limit before a sweep stops.
	maxHangs = 3
	// shrinkTries is how many more states are judged to shrink one finding.
	shrinkTries = 100
)

var errHangs = errors.New("too many hangs")

// A cause is what the findings of a group share.
type cause struct {
	kind          verdict.Kind
	symptom, lane string
}

func causeOf(f verdict.Finding) cause { return cause{f.Kind, f.Symptom, f.Lane} }

// A group is the states that share a cause, and the one that stands for them.
type group struct {
	verdict.Finding
	state         crash.State
	first, states int
}

// A tally gathers judgements, in any order.
type tally struct {
	sync.Mutex
	outcomes         []Outcome // one without a State was not judged
	groups           map[cause]*group
	temporary        []string // the first few
	recovered, hangs int
}

func (y *tally) add(i int, id string, s crash.State, j judgement) (hangs int) {
	y.Lock()
	defer y.Unlock()
	y.outcomes[i] = Outcome{State: id, Writes: s.End}
	if j.recovery {
		y.recovered++
	}
	for n, f := range j.findings {
		if slices.ContainsFunc(j.findings[:n], func(earlier verdict.Finding) bool { return causeOf(earlier) == causeOf(f) }) {
			continue
		}
		if o := &y.outcomes[i]; !slices.Contains(o.Kinds, f.Kind) {
			o.Kinds = append(o.Kinds, f.Kind)
		}
		g := cmp.Or(y.groups[causeOf(f)], &group{first: i})
		if g.states++; i <= g.first {
			g.Finding, g.state, g.first = f, s, i
		}
		if y.groups[causeOf(f)] = g; f.Symptom == hung {
			y.hangs++
		}
	}
	y.temporary = append(y.temporary, j.temporary...)
	slices.Sort(y.temporary)
	y.temporary = slices.Compact(y.temporary)
	y.temporary = y.temporary[:min(len(y.temporary), 10)]
	return y.hangs
}

// ordered returns the groups by where they first occur, the permitted ones last.
func (y *tally) ordered() (groups []*group) {
	lost := false
	for c, g := range y.groups {
		groups, lost = append(groups, g), lost || c.kind == verdict.Lost && c.symptom != tree.Incomplete
	}
	rank := map[bool]int{true: 1}
	slices.SortFunc(groups, func(a, b *group) int {
		return cmp.Or(rank[a.Permitted]-rank[b.Permitted], a.first-b.first, cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Symptom, b.Symptom), cmp.Compare(a.Lane, b.Lane))
	})
	// That a torn file is a lost one too is news only if nothing else was lost.
	return slices.DeleteFunc(groups, func(g *group) bool { return lost && g.Symptom == tree.Incomplete })
}

// judgeAll chooses the states and judges them. With an error, it returns what
// it had found until then.
func (t *trial) judgeAll(ctx context.Context) (*Sweep, []Finding, error) {
	t.Progress.begin(t.Filesystem, "choosing states", 0)
	chosen, all, err := t.States(ctx, t.Budget, t.Seed)
	if err != nil {
		return nil, nil, err
	}
	var states []crash.State
	for i := t.Shard - 1; i < len(chosen); i += t.Shards {
		states = append(states, chosen[i])
	}
	if len(states) == 0 {
		return nil, nil, fmt.Errorf("shard %d of %d is empty, since there are only %s\nuse fewer shards", t.Shard, t.Shards, verdict.Count(len(chosen), "state"))
	}
	y, err := t.search(ctx, states)
	if err == nil && t.Verify != "" && t.Jobs > 1 {
		var alone bool
		if alone, err = t.recurs(ctx, y.ordered()); err == nil && !alone {
			t.notes = append(t.notes, "the --verify command answers differently beside copies of itself, so the states were judged again one at a time; --jobs 1 saves that")
			t.Jobs = 1
			y, err = t.search(ctx, states)
		}
	}
	groups := y.ordered()
	if err == errHangs {
		t.notes, err = append(t.notes, fmt.Sprintf("the sweep stopped early, once %d states had met the time limit", maxHangs)), nil
	} else if err == nil {
		t.Progress.begin(t.Filesystem, "shrinking the findings", 0)
		err = t.crew.each(ctx, len(groups), func(ctx context.Context, st *station, i int) error { return t.shrink(ctx, st, groups[i]) })
	}
	var findings []Finding
	for _, g := range groups {
		findings = append(findings, t.finding(g.Finding, g.state, g.states))
	}
	y.outcomes = slices.DeleteFunc(y.outcomes, func(o Outcome) bool { return o.State == "" })
	return t.summary(y, findings, all && len(y.outcomes) == len(chosen)), findings, err
}

func (t *trial) search(ctx context.Context, states []crash.State) (*tally, error) {
	t.Progress.begin(t.Filesystem, "judging", len(states))
	y := &tally{outcomes: make([]Outcome, len(states)), groups: map[cause]*group{}}
	return y, t.crew.each(ctx, len(states), func(ctx context.Context, st *station, i int) error {
		s := states[i]
		j, err := t.judge(ctx, st, s, t.Acked(s))
		if err != nil {
			return err
		}
		if t.Progress.Done.Add(1); verdict.Of(j.findings) == verdict.Fault {
			t.Progress.Faulted.Add(1)
		}
		if hangs := y.add(i, t.ID(s), s, j); hangs >= maxHangs {
			return errHangs
		}
		return nil
	})
}

// shows judges a state again, and looks for a finding of the group's cause.
func (t *trial) shows(ctx context.Context, st *station, s crash.State, g *group) (bool, error) {
	j, err := t.judge(ctx, st, s, t.Acked(s))
	i := slices.IndexFunc(j.findings, func(f verdict.Finding) bool { return causeOf(f) == causeOf(g.Finding) })
	if i >= 0 && err == nil {
		g.Finding, g.state = j.findings[i], s
	}
	return i >= 0, err
}

// recurs reports whether every group shows again with nothing else running.
// Copies of a command that share a port or a file in /tmp can fail each other.
func (t *trial) recurs(ctx context.Context, groups []*group) (bool, error) {
	for _, g := range groups {
		if shown, err := t.shows(ctx, t.crew.first(), g.state, g); err != nil || !shown {
			return false, err
		}
	}
	return true, nil
}

// shrink moves a group to a state that drops as little as it can.
func (t *trial) shrink(ctx context.Context, st *station, g *group) (err error) {
	if g.Permitted || g.Symptom == hung {
		return nil
	}
	t.Shrink(g.state, shrinkTries, func(s crash.State) (shown bool) {
		if err == nil {
			shown, err = t.shows(ctx, st, s, g)
		}
		return shown
	})
	return err
}
