package verdict

import (
	"os/exec"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/churn-project/churn/internal/testrig"
)

func FuzzWordsStayText(f *testing.F) {
	for _, word := range []string{"", "plain", "it's \"$(x)\" `y` \\ *", "new\nline\t\x1b[31m\xff'", "カード\u202e", "~"} {
		f.Add(word)
	}
	f.Fuzz(func(t *testing.T, word string) {
		for _, shown := range []string{Name(word), Pasteable(word)} {
			if !utf8.ValidString(shown) || strings.ContainsFunc(shown, unicode.IsControl) {
				t.Errorf("%q is shown as %q", word, shown)
			}
		}
		if strings.Contains(word, "\x00") { // no argument can hold one
			return
		}
		testrig.Need(t, "bash")
		bash := exec.Command("bash", "-c", "printf '%s|' "+Quote(word)+" "+Pasteable(word))
		if got, err := bash.Output(); err != nil || string(got) != word+"|"+word+"|" {
			t.Errorf("%q came back as %q, %v", word, got, err)
		}
	})
}
