package sweep

import (
	"cmp"
	"slices"
	"sync"

	"github.com/churn-project/churn/internal/tree"
	"github.com/churn-project/churn/internal/verdict"
)

// A cause is what the findings of a group share.
type cause struct {
	kind          verdict.Kind
	symptom, lane string
}

func causeOf(f verdict.Finding) cause { return cause{f.Kind, f.Symptom, f.Lane} }

// A group is the states that share a cause, and the one that stands for them.
type group struct {
	verdict.Finding
	point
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

func (y *tally) add(i int, p point, j judgement) (hangs int) {
	y.Lock()
	defer y.Unlock()
	y.outcomes[i] = Outcome{State: p.trial.ID(p.state), Writes: p.state.End}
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
			g.Finding, g.point, g.first = f, p, i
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
