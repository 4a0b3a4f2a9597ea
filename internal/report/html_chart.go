package report

import (
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/trace"
	"github.com/churn-project/churn/internal/verdict"
)

// A chart is what page.js draws, over the slots from First to Last. In a sweep,
// slot n is write n and the cuts that follow it; in a campaign it is cycle n.
type chart struct {
	First int      `json:"first"`
	Last  int      `json:"last"`
	Disk  *disk    `json:"disk,omitempty"`
	Bars  []series `json:"bars,omitempty"`
	Lanes []*lane  `json:"lanes,omitempty"`
	// Marks has one for each finding on the page, in their order.
	Marks []mark `json:"marks,omitempty"`
	// Said is what else there is to say about a slot.
	Said map[int]string `json:"said"`
}

// A disk is a recording. Each list of slots is in order.
type disk struct {
	Offsets []int64 `json:"offsets"`
	Lengths []int64 `json:"lengths"` // negative for a discard
	Flushes []int   `json:"flushes"`
	Acks    []int   `json:"acks"`
	Stripes []span  `json:"stripes"`
}

// A span is the bytes from one offset to another.
type span [2]int64

// A series has a value for each slot.
type series struct {
	Name   string    `json:"name"`
	Unit   string    `json:"unit"`
	Tone   tone      `json:"tone"`
	Values []float64 `json:"values"`
}

// A lane is one outcome: the slots that have it, in order, and how often.
type lane struct {
	Name   string `json:"name"`
	Tone   tone   `json:"tone"`
	Slots  []int  `json:"slots"`
	Counts []int  `json:"counts"`
}

type mark struct {
	Slot    int          `json:"slot"`
	Dropped []sweep.Drop `json:"dropped,omitempty"`
}

// pack returns the chart as JSON, compressed and in base64.
func (c *chart) pack() (string, error) {
	var text strings.Builder
	letters := base64.NewEncoder(base64.RawURLEncoding, &text) // has nothing that an attribute must escape
	packed, _ := gzip.NewWriterLevel(letters, gzip.BestSpeed)
	err := errors.Join(json.NewEncoder(packed).Encode(c), packed.Close(), letters.Close())
	return text.String(), err
}

// maxLanes is more than there are kinds or outcomes. Damaged evidence can name any number.
const maxLanes = 16

// count adds one to an outcome in a slot. Slots must come in order.
func (c *chart) count(slot int, name string, t tone) {
	i := slices.IndexFunc(c.Lanes, func(l *lane) bool { return l.Name == name })
	if i < 0 && len(c.Lanes) >= maxLanes && name != "other" {
		c.count(slot, "other", bad)
		return
	} else if i < 0 {
		i, c.Lanes = len(c.Lanes), append(c.Lanes, &lane{Name: name, Tone: t})
	}
	l := c.Lanes[i]
	if n := len(l.Slots); n == 0 || l.Slots[n-1] != slot {
		l.Slots, l.Counts = append(l.Slots, slot), append(l.Counts, 0)
	}
	l.Counts[len(l.Counts)-1]++
}

func (c *chart) sortLanes() {
	order := []tone{good, allowed, unknown, bad}
	slices.SortFunc(c.Lanes, func(a, b *lane) int {
		return cmp.Or(slices.Index(order, a.Tone)-slices.Index(order, b.Tone), cmp.Compare(a.Name, b.Name))
	})
	for _, l := range c.Lanes {
		if l.Name = line(l.Name); l.Tone == allowed {
			l.Name += " (permitted)"
		}
	}
}

// maxID is the longest id that is offered as an example. Findings have theirs in full.
const maxID = 80

func sweepChart(s *sweep.Sweep, findings []sweep.Finding) *chart {
	t := s.Timeline
	c := &chart{Last: len(t.Writes), Said: map[int]string{}, Disk: &disk{
		Offsets: []int64{}, Lengths: []int64{}, Flushes: append([]int{}, t.Flushes...), Acks: append([]int{}, t.Acks...), Stripes: stripes(t.Writes),
	}}
	for _, w := range t.Writes {
		length := w.Len()
		if w.Discard {
			length = -length
		}
		c.Disk.Offsets, c.Disk.Lengths = append(c.Disk.Offsets, w.From), append(c.Disk.Lengths, length)
	}
	tones := map[verdict.Kind]tone{}
	for i, f := range findings {
		if !f.Permitted {
			tones[f.Kind] = bad
		} else if tones[f.Kind] == "" {
			tones[f.Kind] = allowed
		}
		if i < maxEntries {
			c.Marks = append(c.Marks, mark{min(max(f.Writes, 0), c.Last), f.Dropped[:min(len(f.Dropped), sweep.MaxDrops)]})
		}
	}
	for _, o := range slices.SortedStableFunc(slices.Values(t.Outcomes), func(a, b sweep.Outcome) int { return a.Writes - b.Writes }) {
		if len(o.Kinds) == 0 {
			c.count(o.Writes, "pass", good)
		}
		for _, kind := range o.Kinds {
			c.count(o.Writes, string(kind), cmp.Or(tones[kind], bad))
			if shortest, said := c.Said[o.Writes]; tones[kind] != allowed && len(o.State) <= maxID && (!said || len(o.State) < len(shortest)) {
				c.Said[o.Writes] = line(o.State)
			}
		}
	}
	c.sortLanes()
	return c
}

// stripes returns the few parts of the disk that hold all the writes. On an axis
// of the whole disk, a journal would be one thin line and the rest empty.
func stripes(writes []crash.Write) []span {
	const most, nearest = 7, 256 << 10
	seen := map[trace.Extent]bool{}
	for _, w := range writes {
		if !w.Discard { // one may cover the whole disk
			seen[w.Extent] = true
		}
	}
	written := trace.Merge(slices.Collect(maps.Keys(seen)))
	if len(written) == 0 {
		return []span{{0, 1}}
	}
	gap := func(i int) int64 { return written[i].From - written[i-1].To }
	var starts []int
	for i := 1; i < len(written); i++ {
		if gap(i) >= nearest {
			starts = append(starts, i)
		}
	}
	slices.SortStableFunc(starts, func(a, b int) int { return cmp.Compare(gap(b), gap(a)) })
	starts = append(starts[:min(len(starts), most-1)], 0, len(written))
	slices.Sort(starts)
	var all []span
	for i, end := range starts[1:] {
		all = append(all, span{written[starts[i]].From, written[end-1].To})
	}
	return all
}

func campaignChart(cycles []campaign.Cycle, groups [][]campaign.Finding) *chart {
	c := &chart{First: 1, Last: len(cycles), Said: map[int]string{}}
	acknowledged, ages := make([]float64, len(cycles)), make([]float64, len(cycles))
	for i, cycle := range cycles {
		c.count(i+1, string(cycle.Outcome), toneOf(cycle.Outcome))
		if c.Said[i+1], acknowledged[i] = cycleLine(cycle), float64(cycle.Acknowledged); cycle.Loss != nil {
			ages[i] = max(cycle.Loss.Age, 1e-4) // too young to time is still lost
		}
	}
	if slices.Max(ages) > 0 {
		c.Bars = []series{{"Age of the oldest lost write", "s", bad, ages}}
	}
	c.Bars = append(c.Bars, series{"Operations acknowledged", "", unknown, acknowledged})
	for _, group := range groups[:min(len(groups), maxEntries)] {
		c.Marks = append(c.Marks, mark{Slot: min(max(group[0].Cycle, 1), c.Last)})
	}
	c.sortLanes()
	return c
}
