package child

import (
	"testing"

	"pgregory.net/rapid"
)

func TestTailKeepsTheEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		tail, all := Tail{Limit: rapid.IntRange(1, 20).Draw(t, "limit")}, ""
		for _, text := range rapid.SliceOf(rapid.String()).Draw(t, "writes") {
			tail.Write([]byte(text))
			all += text
		}
		if want := all[max(0, len(all)-tail.Limit):]; tail.String() != want || len(tail.kept) > 2*tail.Limit {
			t.Fatalf("kept %q, want %q", tail.kept, want)
		}
	})
}
