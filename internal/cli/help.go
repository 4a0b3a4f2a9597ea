package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v3"
)

// example is the metadata that gives a command's usage row its example.
func example(line string) map[string]any { return map[string]any{"example": line} }

// printHelp writes the help of a command. It is no template, because a template
// keeps the linker from dropping unused methods.
func printHelp(w io.Writer, _ string, command any) {
	c := command.(*cli.Command)
	root := c == c.Root()
	if root {
		fmt.Fprint(w, "churn tests whether data survives a power cut.\n\n")
	}
	fmt.Fprintln(w, "Usage:")
	printRows(w, c)
	if root {
		fmt.Fprint(w, "  churn help, churn <command> help\n      show this, or the flags of one command\n      example: churn verify help\n")
	} else if c.Description != "" {
		fmt.Fprintf(w, "\n%s\n", c.Description)
	}
	table := tabwriter.NewWriter(w, 1, 8, 2, ' ', 0)
	fmt.Fprint(table, "\nFlags:\n")
	for _, f := range slices.Concat(c.VisibleFlags(), c.VisiblePersistentFlags()) {
		fmt.Fprintf(table, "  %s\n", f)
	}
	if table.Flush(); root {
		fmt.Fprint(w, "\nExit status: 0 checked and nothing wrong, 1 a fault was found, 2 could not do the job.\n")
	}
}

func printRows(w io.Writer, c *cli.Command) {
	if c.UsageText != "" {
		fmt.Fprintf(w, "  %s\n      %s\n      example: %s\n", c.UsageText, c.Usage, c.Metadata["example"])
	}
	for _, sub := range c.VisibleCommands() {
		printRows(w, sub)
	}
}

var unknownFlag = regexp.MustCompile(`not defined: -+(\S+)`)

func usageError(_ context.Context, c *cli.Command, err error, _ bool) error {
	if slices.Contains(os.Args, "--json") { // parsing may have stopped short of it
		c.Root().Set("json", "true")
	}
	m := unknownFlag.FindStringSubmatch(err.Error())
	if m == nil {
		return fmt.Errorf("%w\nsee: %s help", err, c.FullName())
	}
	var flags []string
	for _, f := range slices.Concat(c.VisibleFlags(), c.VisiblePersistentFlags()) {
		flags = append(flags, "--"+f.Names()[0])
	}
	return unknown(c, "flag", "--"+m[1], flags...)
}

// unknown is the error for a word that is none of the known ones.
func unknown(c *cli.Command, what, word string, known ...string) error {
	var candidates []*cli.Command
	for _, name := range known {
		candidates = append(candidates, &cli.Command{Name: name})
	}
	if nearest := cli.SuggestCommand(candidates, word); slices.Contains(known, nearest) {
		return fmt.Errorf("unknown %s %q\ndid you mean %q? see: %s help", what, word, nearest, c.FullName())
	}
	return fmt.Errorf("unknown %s %q\nsee: %s help", what, word, c.FullName())
}

func unknownCommand(c *cli.Command, word string) error {
	var commands []string
	for _, command := range c.Commands {
		commands = append(commands, command.Name)
	}
	return unknown(c, "command", word, commands...)
}

// operands returns the command's arguments, which must be as many as names.
// If "[wide]" ends the names, that word may follow.
func operands(c *cli.Command, names ...string) (args []string, wide bool, err error) {
	args = c.Args().Slice()
	var known []string
	if n := len(names) - 1; n >= 0 && names[n] == "[wide]" {
		names, known = names[:n], []string{"wide"}
		if wide = len(args) > n && args[n] == "wide"; wide {
			args, known = slices.Delete(args, n, n+1), nil
		}
	}
	switch {
	case len(args) < len(names):
		err = fmt.Errorf("missing %s\nusage: %s", strings.Join(names[len(args):], " "), c.UsageText)
	case len(args) > len(names):
		err = unknown(c, "word", args[len(names)], known...)
	}
	return args, wide, err
}
