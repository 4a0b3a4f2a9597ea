package tree

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/verdict"
)

const absent = "absent"

// one returns a snapshot of a folder that holds the file f.
func one(t *testing.T, content string) Snapshot {
	dir := t.TempDir()
	if content != absent {
		if err := os.WriteFile(filepath.Join(dir, "f"), []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return Take(dir)
}

// blocks spells a file with one letter for each block, and 0 for zeros.
func blocks(letters string) (content string) {
	for _, letter := range strings.ReplaceAll(letters, "0", "\x00") {
		content += strings.Repeat(string(letter), block)
	}
	return content
}

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		before, after, got string
		exited             bool
		want, holds        string
	}{
		{"old", "new", "old", false, "", ""},
		{"old", "new", "new", true, "", ""},
		{"same", "same", "same", true, "", ""},
		{"old", "new", "old", true, "lost: old content", "old"},
		{absent, "new", absent, true, "lost: missing", "missing"},
		{"old", absent, "old", true, "lost: a deleted file is back", "old"},
		{"old", "new", absent, false, "torn: missing", "missing"},
		{"old", "new", "", false, "torn: empty", "missing"},
		{"old", "new", "", true, "torn: empty, lost: incomplete after exit", "missing"},
		{"old", "newer", "new", false, "torn: short", "new missing"},
		{"old", "new", "\x00\x00\x00", false, "torn: zeros", "zeros"},
		{"same", "same", "sane", false, "torn: a mix", "foreign"},
		{blocks("abc"), blocks("xyz"), blocks("xbz"), false, "torn: a mix", "new old new"},
		{blocks("abc"), blocks("x0yz"), blocks("x00z"), false, "torn: zeros", "new zeros new"},
		{blocks("a"), blocks("xyz"), blocks("xy"), false, "torn: short", "new missing"},
		{"old", blocks(strings.Repeat("n", 40) + "z"), blocks(strings.Repeat("n", 40) + "q"), false, "torn: a mix", "new foreign"},
	} {
		findings, _ := Between(one(t, c.before), one(t, c.after)).Judge(one(t, c.got), c.exited)
		var got, holds []string
		for i, f := range findings {
			got = append(got, fmt.Sprintf("%s: %s", f.Kind, f.Symptom))
			for _, span := range f.Map {
				if i == 0 {
					holds = append(holds, string(span.Holds))
				}
			}
			if f.File != "f" || f.Cause == "" {
				t.Errorf("%+v lacks its file or its cause", f)
			}
		}
		if strings.Join(got, ", ") != c.want || strings.Join(holds, " ") != c.holds {
			t.Errorf("%.8q to %.8q, found as %.8q: got %q with %q, want %q with %q", c.before, c.after, c.got, got, holds, c.want, c.holds)
		}
	}
}

func TestATemporaryFileIsNamedAndNotJudged(t *testing.T) {
	findings, temporary := Between(one(t, absent), one(t, absent)).Judge(one(t, "junk"), true)
	if len(findings) > 0 || !slices.Equal(temporary, []string{"f"}) {
		t.Errorf("got %v and %v", findings, temporary)
	}
}

func TestOldPermissionsAreALoss(t *testing.T) {
	before, after := one(t, "key"), one(t, "key")
	after["f"].Mode = 0o600
	if findings, _ := Between(before, after).Judge(before, true); len(findings) != 1 || findings[0].Kind != verdict.Lost {
		t.Errorf("got %v", findings)
	}
}

func TestResaved(t *testing.T) {
	change := Between(one(t, blocks("ab")), one(t, blocks("xy")))
	for got, want := range map[string]bool{"ab": false, "xy": false, "": false, "xb": false, "x0": false, "mn": true, "mno": true} {
		if _, resaved := change.Resaved(one(t, blocks(got))); resaved != want {
			t.Errorf("%q: got %v", got, resaved)
		}
	}
}
