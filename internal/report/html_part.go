package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/dustin/go-humanize"
)

// The most that a page lists for one part.
const maxEntries, maxCycleRows = 200, 1000

// part writes the details of one filesystem, or of a campaign.
func (p page) part(i int, part part) error {
	title := part.Name
	if part.Cycles != nil {
		title = "Cycle by cycle"
	}
	p.put(`<section class="part" id="part-$"><h2>$</h2><p class="story">`, i, title)
	for _, sentence := range part.Story {
		p.put(`$.`, capital(sentence))
	}
	p.put(`</p>`)
	if part.chart != nil {
		if err := p.figure(i, part.chart()); err != nil {
			return err
		}
	}
	if len(part.Findings) > 0 {
		p.findings(i, part)
	}
	p.cycles(part.Cycles)
	p.put(`</section>`)
	return nil
}

func (p page) figure(i int, c *chart) error {
	packed, err := c.pack()
	p.put(`<noscript><p class="story">The chart takes JavaScript. Everything else is here without it.</p></noscript>`)
	p.put(markup(`<figure hidden data-chart="` + packed + `"><div class="tools"><span class="key">`))
	slot, caption := "Cycle", ""
	if c.Disk != nil {
		slot, caption = "Cut point", "Writes are in the order of issue, and unwritten parts of the disk are folded away. "+
			"A state answers for every acknowledgement up to the last moment at which a cut can leave it."
		p.put(`<span><i class="write"></i>write</span>`)
		if slices.ContainsFunc(c.Disk.Lengths, func(n int64) bool { return n < 0 }) {
			p.put(`<span><i class="discard"></i>discard</span>`)
		}
		if len(c.Marks) > 0 {
			p.put(`<span><i class="dropped"></i>did not land</span><span><i class="cut"></i>end of the chosen state</span><span><i class="later"></i>later, and not in it</span>`)
		}
	}
	p.put(`</span>
<span class="buttons"><button data-key="p">Previous fault</button><button data-key="n">Next fault</button></span>
<span class="buttons"><button data-key="PageUp" aria-label="Earlier">←</button><button data-key="PageDown" aria-label="Later">→</button>
<button data-key="-" aria-label="Zoom out">−</button><button data-key="+" aria-label="Zoom in">+</button><button data-key="0">All</button></span>
</div>
<div class="plot" tabindex="0" role="slider" aria-label="$" aria-describedby="keys-$"><canvas></canvas><div class="cursor"></div></div>
<p class="readout"></p>
<figcaption id="keys-$">$ <span class="keys">Drag to zoom. Keys: <kbd>←</kbd> <kbd>→</kbd> step, <kbd>p</kbd> <kbd>n</kbd> faults,
<kbd>−</kbd> <kbd>+</kbd> <kbd>0</kbd> zoom.</span></figcaption>
</figure>`, slot, i, i, caption)
	return err
}

// label returns a finding's tone, and the words that say the same.
func (e entry) label() (tone, string) {
	if e.Permitted {
		return allowed, string(e.Kind) + " (permitted)"
	}
	return bad, string(e.Kind)
}

func (p page) findings(i int, part part) {
	shown := part.Findings[:min(len(part.Findings), maxEntries)]
	p.put(`<div class="findings"><nav aria-label="Findings on $"><ol>`, part.Name)
	for n, e := range shown {
		tone, kind := e.label()
		p.put(`<li class="$"><a href="#finding-$-$"><span class="number">$</span> <b>$</b> <small>$</small> <span class="text">$</span></a></li>`, tone, i, n+1, n+1, kind, e.Often, e.Text)
	}
	p.put(`</ol></nav><div>`)
	for n, e := range shown {
		tone, kind := e.label()
		p.put(`<article id="finding-$-$" class="$"><h3><span class="number">$</span> <b>$</b> $</h3>`, i, n+1, tone, n+1, kind, e.Text)
		p.finding(e)
		p.put(`</article>`)
	}
	p.put(`</div></div>`)
	if more := len(part.Findings) - len(shown); more > 0 {
		p.put(`<p class="story">There are $ more findings; <code>churn report --json</code> lists them all.</p>`, more)
	}
}

func (p page) finding(e entry) {
	p.facts(e.Rows)
	p.fileMap(e.Map)
	if len(e.Dropped) > 0 {
		p.put(`<h4>What did not land</h4><div class="scroll" tabindex="0"><table class="data dropped"><tr><th>write</th><th>at byte</th><th>size</th></tr>`)
		for _, d := range e.Dropped {
			p.put(`<tr><td>$</td><td>$</td><td>$</td></tr>`, d.Write, humanize.Comma(d.Offset), Size(d.Length))
		}
		p.put(`</table></div><p class="story">$</p>`, e.AboutDropped)
	}
	if e.Output != "" {
		p.put(`<h4>Output</h4><pre class="scroll output" tabindex="0">$</pre>`, e.Output)
	}
	p.list(`<h4>Others like it</h4><ul class="scroll" tabindex="0">`, e.Others)
	if e.Replay != "" {
		p.put(`<h4>Replay it</h4><div class="replay"><pre>$</pre><button hidden>Copy</button></div>`, e.Replay)
	}
}

// textures tell the contents of a file apart without colour.
const textures = `<svg class="patterns" aria-hidden="true">
<pattern id="old" width="7" height="7" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><rect width="7" height="7"/><path d="M3 0v7"/></pattern>
<pattern id="zeros" width="7" height="7" patternUnits="userSpaceOnUse"><rect width="7" height="7"/><circle cx="3.5" cy="3.5" r="1.5"/></pattern>
<pattern id="foreign" width="7" height="7" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><rect width="7" height="7"/><path d="M3.5 0v7M0 3.5h7"/></pattern>
</svg>`

var holdings = []verdict.Holds{verdict.Old, verdict.New, verdict.Zeros, verdict.Foreign, verdict.Missing}

func (p page) fileMap(spans []verdict.Span) {
	const narrowest, far = 0.6, 1 << 54 // in percent, and in bytes
	spans = slices.DeleteFunc(slices.Clone(spans[:min(len(spans), 256)]), func(s verdict.Span) bool {
		return s.Offset < 0 || s.Offset > far || s.Length <= 0 || s.Length > far || !slices.Contains(holdings, s.Holds)
	})
	if len(spans) == 0 {
		return
	}
	from, to, totals := int64(far), int64(0), map[verdict.Holds]int64{}
	for _, s := range spans {
		from, to = min(from, s.Offset), max(to, s.Offset+s.Length)
		totals[s.Holds] += s.Length
	}
	p.put(`<h4>What the file holds</h4><svg class="map" aria-hidden="true">`)
	scale := 100 / float64(to-from)
	// The narrowest come last, so that none is painted over.
	for _, s := range slices.SortedStableFunc(slices.Values(spans), func(a, b verdict.Span) int { return cmp.Compare(b.Length, a.Length) }) {
		width := max(float64(s.Length)*scale, narrowest)
		p.put(`<rect class="$" x="$%" width="$%" height="100%"/>`, s.Holds, fmt.Sprintf("%.3f", min(float64(s.Offset-from)*scale, 100-width)), fmt.Sprintf("%.3f", width))
	}
	p.put(`</svg><p class="scale"><span>byte $</span><span class="key">`, humanize.Comma(from))
	for _, holds := range holdings {
		if totals[holds] > 0 {
			p.put(`<span><svg aria-hidden="true"><rect class="$" width="100%" height="100%"/></svg>$, $</span>`, holds, holds, Size(totals[holds]))
		}
	}
	p.put(`</span><span>$</span></p>`, humanize.Comma(to))
	if len(spans) > 1 {
		p.put(`<details><summary>The map, as a table</summary><div class="scroll" tabindex="0"><table class="data"><tr><th>from byte</th><th>bytes</th><th>holds</th></tr>`)
		for _, s := range spans {
			p.put(`<tr><td>$</td><td>$</td><td>$</td></tr>`, humanize.Comma(s.Offset), humanize.Comma(s.Length), s.Holds)
		}
		p.put(`</table></div></details>`)
	}
}

// cycles lists the cycles of a campaign, or of a long one those that matter.
func (p page) cycles(cycles []campaign.Cycle) {
	title := "Every cycle"
	if len(cycles) > maxCycleRows {
		title, cycles = "The cycles that did not pass", slices.DeleteFunc(slices.Clone(cycles), func(c campaign.Cycle) bool { return c.Outcome == campaign.Passed })
	}
	if len(cycles) > maxCycleRows {
		title, cycles = fmt.Sprintf("The first %d cycles that did not pass", maxCycleRows), cycles[:maxCycleRows]
	}
	if len(cycles) == 0 {
		return
	}
	p.put(`<details><summary>$, as a table</summary><div class="scroll tall" tabindex="0"><table class="data cycles">
<tr><th>cycle</th><th>outcome</th><th>acknowledged</th><th>lost</th><th>oldest lost</th><th>kernel recovered</th><th>remarks</th></tr>`, title)
	for _, c := range cycles {
		var lost, age, uncounted string
		if c.Loss != nil {
			lost, age = fmt.Sprint(c.Loss.Operations), fmt.Sprintf("%.3f s", c.Loss.Age)
		}
		if c.Loss != nil && c.Loss.AtLeast {
			age = "at least " + age
		}
		if !c.Counted {
			uncounted = "not counted as a cut"
		}
		p.put(`<tr><td>$</td><td class="$"><b class="sign">$</b></td><td>$</td><td>$</td><td>$</td><td>$</td><td>$</td></tr>`,
			c.Number, toneOf(c.Outcome), c.Outcome, c.Acknowledged, lost, age, line(cmp.Or(string(c.Recovery), "unknown")), line(cmp.Or(c.Error, uncounted, c.InFlight)))
	}
	p.put(`</table></div></details>`)
}
