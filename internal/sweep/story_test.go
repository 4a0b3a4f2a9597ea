package sweep

import (
	"bytes"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/crash"
)

func storyOf(texts ...string) *story {
	var marks []crash.Mark
	for _, text := range texts {
		marks = append(marks, crash.Mark{Text: text})
	}
	return newStory(marks)
}

func TestOnlyWholeLinesAreAcknowledged(t *testing.T) {
	s := storyOf(markRun, `churn:out "one\ntw"`, `churn:out "o\n\xff"`, markExit)
	for marks, want := range []string{"", "", "one\n", "one\ntwo\n", "one\ntwo\n\xff\n"} {
		if got := string(s.printed(marks)); got != want || s.exited(marks) != (marks == 4) {
			t.Errorf("after %d marks: got %q, want %q; exited: %v", marks, got, want, s.exited(marks))
		}
	}
}

func FuzzStory(f *testing.F) {
	f.Add("mkfs|churn:run|churn:out \"a\\nb\"|churn:exit|churn:again|churn:run|churn:step|churn:out \"c\"|churn:exit")
	f.Add("churn:out \"long enough\\n\"|churn:again|x")
	f.Fuzz(func(t *testing.T, log string) {
		texts := strings.Split(log, "|")
		s := storyOf(texts...)
		for marks := range len(texts) + 1 {
			if text := s.printed(marks); len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
				t.Errorf("%q ends in half a line", text)
			}
		}
	})
}
