package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/verdict"
)

const (
	// maxHangs is how many states may meet the time limit before a sweep stops.
	maxHangs = 3
	// shrinkTries is how many more states are judged to shrink one finding.
	shrinkTries = 100
)

var errHangs = errors.New("too many hangs")

// A search goes through the states of a tape for faults.
type search struct {
	*crew
	takes  takes
	trials []*trial // one for each take
	notes  []string
}

// A point is a state, and the trial that can judge it.
type point struct {
	trial *trial
	state crash.State
}

// judge believes a hang only the second time: the first may have been churn
// itself, suspended or starved.
func (p point) judge(ctx context.Context, st *station) (j judgement, err error) {
	for range 2 {
		j, err = p.trial.judge(ctx, st, p.state, p.trial.Acked(p.state))
		if err != nil || !slices.ContainsFunc(j.findings, func(f verdict.Finding) bool { return f.Symptom == hung }) {
			break
		}
	}
	return j, err
}

// newSearch runs the controls.
func newSearch(ctx context.Context, c *crew, takes takes) (*search, error) {
	c.Progress.begin(c.Filesystem, "running the controls", 0)
	s := &search{crew: c, takes: takes}
	for _, take := range takes {
		t := &trial{subject: c.subject, take: take}
		if err := t.controls(ctx, c.first()); err != nil {
			return nil, err
		}
		s.trials = append(s.trials, t)
	}
	return s, nil
}

// choose spends the budget: up to half on the steps of a stepped run, and the
// rest on the first take.
func (c *search) choose(ctx context.Context) (points []point, all bool, err error) {
	first, last := c.trials[0], c.trials[len(c.trials)-1]
	c.Budget = c.budget(len(first.Writes))
	steps := slices.Compact(slices.Clone(last.story.steps))
	share := min(len(steps), c.Budget/2)
	states, all, err := first.States(ctx, c.Budget-share, c.Seed)
	for _, s := range states {
		points = append(points, point{first, s})
	}
	share = min(len(steps), c.Budget-len(states))
	for i := range share {
		points = append(points, point{last, crash.State{End: steps[i*len(steps)/share]}})
	}
	return points, all && share == len(steps), err
}

// run chooses the states and judges them. With an error, it returns what it had
// found until then.
func (c *search) run(ctx context.Context) (*Sweep, []Finding, error) {
	c.Progress.begin(c.Filesystem, "choosing states", 0)
	chosen, all, err := c.choose(ctx)
	if err != nil {
		return nil, nil, err
	}
	var points []point
	for i := c.Shard - 1; i < len(chosen); i += c.Shards {
		points = append(points, chosen[i])
	}
	if len(points) == 0 {
		return nil, nil, fmt.Errorf("shard %d of %d is empty, since there are only %s\nuse fewer shards", c.Shard, c.Shards, verdict.Count(len(chosen), "state"))
	}
	y, err := c.judge(ctx, points)
	if err == nil && len(c.Judging()) > 0 && c.Jobs > 1 {
		var alone bool
		if alone, err = c.recurs(ctx, y.ordered()); err == nil && !alone {
			c.notes = append(c.notes, "a command answers differently beside copies of itself, so the states were judged again one at a time; --jobs 1 saves that")
			c.Jobs = 1
			y, err = c.judge(ctx, points)
		}
	}
	groups := y.ordered()
	if err == errHangs {
		c.notes, err = append(c.notes, fmt.Sprintf("the sweep stopped early, once %d states had met the time limit", maxHangs)), nil
	} else if err == nil {
		c.Progress.begin(c.Filesystem, "shrinking the findings", 0)
		err = c.each(ctx, len(groups), func(ctx context.Context, st *station, i int) error { return groups[i].shrink(ctx, st) })
	}
	sweep, findings := c.summary(y, groups, all && len(y.outcomes) == len(chosen))
	return sweep, findings, err
}

func (c *search) judge(ctx context.Context, points []point) (*tally, error) {
	c.Progress.begin(c.Filesystem, "judging", len(points))
	y := &tally{outcomes: make([]Outcome, len(points)), groups: map[cause]*group{}}
	err := c.each(ctx, len(points), func(ctx context.Context, st *station, i int) error {
		j, err := points[i].judge(ctx, st)
		if err != nil {
			return err
		}
		if c.Progress.Done.Add(1); verdict.Of(j.findings) == verdict.Fault {
			c.Progress.Faulted.Add(1)
		}
		if hangs := y.add(i, points[i], j); hangs >= maxHangs {
			return errHangs
		}
		return nil
	})
	y.outcomes = slices.DeleteFunc(y.outcomes, func(o Outcome) bool { return o.State == "" })
	return y, err
}

// recurs reports whether every group shows again with nothing else running.
// Copies of a command that share a port or a file in /tmp can fail each other.
func (c *search) recurs(ctx context.Context, groups []*group) (bool, error) {
	for _, g := range groups {
		if shown, err := g.moveTo(ctx, c.first(), g.state); err != nil || !shown {
			return false, err
		}
	}
	return true, nil
}

// moveTo lets a state stand for the group, if it shows the group's cause.
func (g *group) moveTo(ctx context.Context, st *station, s crash.State) (shown bool, err error) {
	j, err := point{g.trial, s}.judge(ctx, st)
	i := slices.IndexFunc(j.findings, func(f verdict.Finding) bool { return causeOf(f) == causeOf(g.Finding) })
	if shown = i >= 0 && err == nil; shown {
		g.Finding, g.state = j.findings[i], s
	}
	return shown, err
}

// shrink moves the group to a state that drops as little as it can.
func (g *group) shrink(ctx context.Context, st *station) (err error) {
	if g.Permitted || g.Symptom == hung {
		return nil
	}
	g.trial.Shrink(g.state, shrinkTries, func(s crash.State) (shown bool) {
		if err == nil {
			shown, err = g.moveTo(ctx, st, s)
		}
		return shown
	})
	return err
}
