package main

import (
	"strings"
	"testing"

	churn "github.com/churn-project/churn/internal/cli"
	"github.com/urfave/cli/v3"
)

func manualOf(t *testing.T, root *cli.Command) string {
	t.Helper()
	var page strings.Builder
	if err := writeManual(&page, root, stamp{version: "1.2.3"}); err != nil {
		t.Fatal(err)
	}
	return page.String()
}

func TestManualHasEveryCommandAndFlag(t *testing.T) {
	page := manualOf(t, churn.Definition())
	body, everywhere, _ := strings.Cut(page, ".SH FLAGS OF EVERY COMMAND\n")
	var check func(c *cli.Command, name string)
	check = func(c *cli.Command, name string) {
		_, section, found := strings.Cut(body, ".SS\n"+escape(name))
		if !found {
			t.Errorf("no section for %s", name)
		}
		section, _, _ = strings.Cut(section, ".SS\n")
		for _, f := range c.VisibleFlags() {
			if flag := "--" + f.Names()[0]; !strings.Contains(section+everywhere, ".TP\n.B\n"+escape(flag)) {
				t.Errorf("%s lacks %s", name, flag)
			}
		}
		if example, ok := c.Metadata["example"].(string); ok && !strings.Contains(section, escape(example)) {
			t.Errorf("%s lacks its example", name)
		}
		for _, sub := range c.VisibleCommands() {
			check(sub, name+" "+sub.Name)
		}
	}
	check(churn.Definition(), "churn")
	if !strings.Contains(body, ".SS\nchurn completion") {
		t.Error("no section for churn completion")
	}
}

func TestManualNestsAndHides(t *testing.T) {
	page := manualOf(t, &cli.Command{Name: "churn", EnableShellCompletion: true, Commands: []*cli.Command{
		{Name: "secret", UsageText: "churn secret", Hidden: true},
		{Name: "cut", Commands: []*cli.Command{{Name: "vm", UsageText: "churn cut vm", Flags: []cli.Flag{
			&cli.IntFlag{Name: "cuts", Usage: "cut `N` times", Value: 20},
			&cli.BoolFlag{Name: "secret", Hidden: true},
		}}}},
	}})
	for _, want := range []string{".SS\nchurn cut vm\n", "\\-\\-cuts N\ncut N times (default: 20)\n"} {
		if !strings.Contains(page, want) {
			t.Errorf("no %q in:\n%s", want, page)
		}
	}
	if strings.Contains(page, "secret") {
		t.Errorf("something hidden is in:\n%s", page)
	}
}

func TestManualKeepsHostileTextAsText(t *testing.T) {
	const hostile = ".so file\n'so file\n\n.so \\fIfile"
	page := manualOf(t, &cli.Command{
		Name: "churn", EnableShellCompletion: true,
		UsageText: hostile, Usage: hostile, Description: hostile,
		Metadata: map[string]any{"example": hostile},
		Flags:    []cli.Flag{&cli.StringFlag{Name: "dir", Usage: hostile, Value: hostile}},
	})
	for _, live := range []string{"\n.so", "\n'", `\f`, "\n\n"} {
		if strings.Contains(page, live) {
			t.Errorf("%q reached roff in:\n%s", live, page)
		}
	}
}

func TestEscape(t *testing.T) {
	for text, want := range map[string]string{
		"":              `\&`,
		".TH a.b":       `\&.TH a.b`,
		`--run 'a "b"'`: `\-\-run \(aqa \(dqb\(dq\(aq`,
		"C:\\new ~/`^`": `C:\enew \(ti/\(ga\(ha\(ga`,
		"a\n.b\x1b":     "a .b ",
		"5 µs \xff":     `5 \[u00B5]s \[uFFFD]`,
	} {
		if got := escape(text); got != want {
			t.Errorf("escape(%q) = %q, want %q", text, got, want)
		}
	}
}
