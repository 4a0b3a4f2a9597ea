package main

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/urfave/cli/v3"
)

const manualHead = `.TH CHURN 1 %s "churn %s" "User Commands"
.nh
.ad l
.SH NAME
churn \- test whether data survives a power cut
`

const manualTail = `.SH EXIT STATUS
.TP
.B 0
Checked, and nothing is wrong.
.TP
.B 1
A fault was found in the storage or the program under test.
.TP
.B 2
The job could not be done, because of churn, its input or the rig.
.SH SEE ALSO
The guides and the reference, which start at
.IR /usr/share/doc/churn/README.md .
`

// completion returns what "churn completion <shell>" prints.
func completion(root *cli.Command, shell string) ([]byte, error) {
	var script bytes.Buffer
	root.Writer = &script
	err := root.Run(context.Background(), []string{root.Name, "completion", shell})
	return script.Bytes(), err
}

// writeManual writes churn(1) in roff.
func writeManual(w io.Writer, root *cli.Command, s stamp) error {
	// The library adds the completion command, and links each command to its
	// parent, only when the tree is run.
	if _, err := completion(root, "bash"); err != nil {
		return err
	}
	commands := documented(root)
	var p page
	number, _, _ := strings.Cut(s.version, "-") // the rest would not fit in the footer
	fmt.Fprintf(&p, manualHead, s.time.Format(time.DateOnly), escape(number))
	p.request(".SH SYNOPSIS")
	for _, c := range commands {
		p.usage(c)
	}
	p.request(".SH COMMANDS")
	for _, c := range commands {
		p.command(c)
	}
	p.request(".SH FLAGS OF EVERY COMMAND")
	p.flags(slices.DeleteFunc(root.VisibleFlags(), func(f cli.Flag) bool { return !common(root, f) }))
	p.WriteString(manualTail)
	_, err := p.WriteTo(w)
	return err
}

// documented returns c and the commands under it, as far as they have anything to say.
func documented(c *cli.Command) (commands []*cli.Command) {
	if c.UsageText != "" || c.Description != "" || len(ownFlags(c)) > 0 {
		commands = append(commands, c)
	}
	for _, sub := range c.VisibleCommands() {
		commands = append(commands, documented(sub)...)
	}
	return commands
}

// common reports whether f, a flag of c, is one that every command takes.
func common(c *cli.Command, f cli.Flag) bool {
	local, ok := f.(cli.LocalFlag)
	return f.Names()[0] == "help" || c == c.Root() && ok && !local.IsLocal()
}

func ownFlags(c *cli.Command) []cli.Flag {
	return slices.DeleteFunc(c.VisibleFlags(), func(f cli.Flag) bool { return common(c, f) })
}

// A page is roff source. Text from the definitions never shares a line with a request.
type page struct{ bytes.Buffer }

func (p *page) request(line string) { fmt.Fprintln(p, line) }

// text writes s, escaped, under the requests that say how to set it.
func (p *page) text(requests, s string) { fmt.Fprintf(p, "%s\n%s\n", requests, escape(s)) }

func (p *page) usage(c *cli.Command) {
	for line := range strings.Lines(c.UsageText) {
		p.text(".br\n.B", strings.TrimSpace(line))
	}
}

func (p *page) command(c *cli.Command) {
	p.text(".SS", cmp.Or(c.UsageText, c.FullName()))
	p.text(".PP", sentence(c.Usage))
	for paragraph := range strings.SplitSeq(c.Description, "\n\n") {
		if paragraph != "" {
			p.paragraph(paragraph)
		}
	}
	p.flags(ownFlags(c))
	if example, ok := c.Metadata["example"].(string); ok {
		p.text(".TP\nExample:\n.B", example)
	}
}

// paragraph fills lines, but starts an indented one, or a comment, afresh.
func (p *page) paragraph(s string) {
	p.request(".PP")
	for line := range strings.Lines(s) {
		fmt.Fprintln(p, escape(strings.TrimRight(line, "\n")))
		if strings.ContainsAny(line[:1], " \t#") {
			p.request(".br")
		}
	}
}

// flags describes each flag in the words of "churn help".
func (p *page) flags(flags []cli.Flag) {
	for _, f := range flags {
		names, meaning, _ := strings.Cut(f.String(), "\t")
		p.text(".TP\n.B", names)
		fmt.Fprintln(p, escape(meaning))
	}
}

func sentence(phrase string) string {
	if phrase == "" {
		return ""
	}
	letters := []rune(phrase)
	letters[0] = unicode.ToUpper(letters[0])
	if !strings.ContainsRune(".?!", letters[len(letters)-1]) {
		letters = append(letters, '.')
	}
	return string(letters)
}

// glyphs names the characters that roff would obey, or swap for typographic
// ones that a shell does not take.
var glyphs = map[rune]string{'\\': `\e`, '-': `\-`, '\'': `\(aq`, '"': `\(dq`, '`': `\(ga`, '^': `\(ha`, '~': `\(ti`}

// escape returns one line of roff that prints s and does nothing else.
func escape(s string) string {
	var line strings.Builder
	if s == "" || s[0] == '.' {
		line.WriteString(`\&`)
	}
	for _, r := range s {
		switch {
		case glyphs[r] != "":
			line.WriteString(glyphs[r])
		case unicode.IsControl(r):
			line.WriteByte(' ')
		case r > unicode.MaxASCII:
			fmt.Fprintf(&line, `\[u%04X]`, r)
		default:
			line.WriteRune(r)
		}
	}
	return line.String()
}
