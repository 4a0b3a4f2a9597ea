package report

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/verdict"
)

var (
	//go:embed page/page.css
	pageStyle string
	//go:embed page/page.js
	pageScript string
)

// signature is the second line of a page and of a JUnit file.
const signature = "<!-- churn report, version 1 -->"

// IsOurs reports whether a file that begins so was written by a [Document].
func IsOurs(head []byte) bool { return bytes.Contains(head, []byte(signature)) }

// A page is HTML in the making. It is no template, because a template keeps the
// linker from dropping unused methods, which are a sixth of the binary.
type page struct{ *bufio.Writer }

// markup can only be a constant, unless it is converted on purpose.
type markup string

// put writes markup with each $ in it replaced by the next value, as text. That
// is safe between tags and in a quoted attribute that takes no address.
func (p page) put(m markup, values ...any) {
	rest := string(m)
	for _, value := range values {
		var before string
		before, rest, _ = strings.Cut(rest, "$")
		p.WriteString(before + html.EscapeString(verdict.Printable(fmt.Sprint(value))))
	}
	p.WriteString(rest + "\n")
}

// A tone is how good a thing is. Each has a shape as well as a colour.
type tone string

const (
	good    tone = "good"
	bad     tone = "bad"
	allowed tone = "allowed"
	unknown tone = "unknown"
)

func toneOf[S ~string](word S) tone {
	switch string(word) {
	case string(sweep.Pass):
		return good
	case string(sweep.Allowed):
		return allowed
	case "", string(sweep.NotChecked), string(campaign.Interrupted), string(campaign.RigFault):
		return unknown
	}
	return bad
}

// HTML writes one page that needs no other file. Only its charts take a script.
func (d *Document) HTML(w io.Writer) error {
	// A browser hashes what it has parsed, and a checkout may have changed the line ends.
	style, script := strings.ReplaceAll(pageStyle, "\r\n", "\n"), strings.ReplaceAll(pageScript, "\r\n", "\n")
	p, command := page{bufio.NewWriter(w)}, cmp.Or(d.command, "churn")
	v, word, summary := d.outcome()
	p.put(`<!doctype html>
`+signature+`
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src '$'; script-src '$'; img-src data:; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<title>$: $</title>`, digest(style), digest(script), command, d.Headline())
	p.put(markup("<style>" + style + "</style>\n</head>\n<body>\n" + textures))
	p.put(`<header class="$">
<p class="label">Power-cut test report · $</p>
<h1><span class="word sign">$</span> <span>$.</span></h1>`, toneOf(v), command, capital(word), capital(summary))
	if d.trouble != "" {
		p.put(`<pre class="trouble">$</pre>`, d.trouble)
	}
	p.put("</header>\n<main>")
	if len(d.parts) > 0 {
		p.answers(d.parts)
		p.scope(d)
	}
	for i, part := range d.parts {
		if err := p.part(i, part); err != nil {
			return err
		}
	}
	p.put(markup("</main>\n<script type=\"module\">" + script + "</script>\n</body>\n</html>"))
	return p.Flush()
}

func (p page) answers(parts []part) {
	p.put(`<table class="answers"><thead><tr><td></td>`)
	for _, q := range questions {
		p.put(`<th scope="col">$ <small>$</small></th>`, capital(string(q)), asks[q])
	}
	p.put(`</tr></thead><tbody>`)
	for i, part := range parts {
		p.put(`<tr><th scope="row"><a href="#part-$">$</a> <small>$</small></th>`, i, part.Name, part.Extent)
		for _, a := range part.Answers {
			p.put(`<td class="$" data-question="$"><b class="sign">$</b> <small>$</small></td>`, toneOf(a.Answer), a.Question, capital(string(a.Answer)), a.Detail)
		}
		p.put(`</tr>`)
	}
	p.put(`</tbody></table>`)
}

// scope writes what was not checked beside what was tested.
func (p page) scope(d *Document) {
	p.put(`<div class="scope"><section id="gaps">`)
	p.list(`<h2>Not checked</h2><ul>`, d.gather(func(p part) []string { return slices.Concat(p.Gaps, p.Limits) }))
	p.list(`<h2>Notes</h2><ul>`, d.gather(func(p part) []string { return p.Notes }))
	p.put(`</section><section id="tested"><h2>What was tested</h2>`)
	p.facts(append(d.tested(), d.facts...))
	p.put(`</section></div>`)
}

func (p page) list(opening markup, items []string) {
	if len(items) == 0 {
		return
	}
	p.put(opening)
	for _, item := range items {
		p.put(`<li>$</li>`, item)
	}
	p.put(`</ul>`)
}

func (p page) facts(facts []verdict.Fact) {
	p.put(`<dl>`)
	for _, f := range facts {
		p.put(`<dt>$</dt><dd>$</dd>`, f.Name, f.Value)
	}
	p.put(`</dl>`)
}

func digest(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}

func capital(text string) string {
	first, n := utf8.DecodeRuneInString(text)
	if n == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + text[n:]
}

// gather returns each sentence of the parts once. One that does not hold for
// all of them begins with the names of those that it does hold for.
func (d *Document) gather(of func(part) []string) (sentences []string) {
	holders := map[string][]string{}
	for _, p := range d.parts {
		for _, s := range of(p) {
			if holders[s] == nil {
				sentences = append(sentences, s)
			}
			holders[s] = slices.Compact(append(holders[s], p.Name))
		}
	}
	for i, s := range sentences {
		if len(holders[s]) < len(d.parts) {
			sentences[i] = strings.Join(holders[s], ", ") + ": " + s
		}
	}
	return sentences
}

// tested returns one fact for each name, with a line for each of its values.
func (d *Document) tested() (all []verdict.Fact) {
	values := make([]map[string][]string, len(d.parts))
	var names []string
	seen := map[string]bool{}
	for i, p := range d.parts {
		values[i] = map[string][]string{}
		for _, f := range p.Tested {
			if values[i][f.Name] = append(values[i][f.Name], f.Value); !seen[f.Name] {
				seen[f.Name], names = true, append(names, f.Name)
			}
		}
	}
	for _, name := range names {
		var rows []string
		shared, between := true, "\n"
		for i, p := range d.parts {
			shared = shared && slices.Equal(values[i][name], values[0][name])
			for _, value := range values[i][name] {
				if value == p.Name {
					rows, between = append(rows, value), ", "
				} else {
					rows = append(rows, p.Name+": "+value)
				}
			}
		}
		if shared {
			rows = values[0][name]
		}
		all = append(all, verdict.Fact{Name: name, Value: strings.Join(rows, between)})
	}
	return all
}
