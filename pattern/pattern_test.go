package pattern

import (
	"encoding/hex"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestVectors(t *testing.T) {
	text, err := os.ReadFile("testdata/vectors.txt")
	if err != nil {
		t.Fatal(err)
	}
	number := func(s string) uint64 {
		n, err := strconv.ParseUint(s, 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	data := func(s string) []byte {
		b, err := hex.DecodeString(strings.TrimPrefix(s, "-"))
		if err != nil {
			t.Fatal(err)
		}
		return b
	}
	for line := range strings.Lines(string(text)) {
		f := strings.Fields(line)
		if len(f) == 0 || f[0] == "#" {
			continue
		}
		var got string
		switch f[0] {
		case "byte":
			got = fmt.Sprint(ByteAt(uint8(number(f[1])), number(f[2])))
		case "generation":
			got = fmt.Sprint(Generation(number(f[1])))
		case "fill":
			buf := make([]byte, len(data(f[2])))
			Fill(buf, uint8(number(f[1])))
			got = hex.EncodeToString(buf)
		case "divergence":
			got = "none"
			if at, found := FirstDivergence(data(f[1])); found {
				got = fmt.Sprint(at)
			}
		}
		if got != strings.TrimPrefix(f[len(f)-1], "-") {
			t.Errorf("%s: got %s", strings.TrimSpace(line), got)
		}
	}
}

func TestAnyChangedByteIsFound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		gen := rapid.Uint8().Draw(t, "gen")
		buf := make([]byte, rapid.IntRange(2, 3*span).Draw(t, "size"))
		Fill(buf, gen)
		for k, b := range buf {
			if int(b) != (int(gen)+k)%251 {
				t.Fatalf("byte %d is %d", k, b)
			}
		}
		if at, found := FirstDivergence(buf); found {
			t.Fatalf("a whole file diverges at %d", at)
		}
		k := rapid.IntRange(1, len(buf)-1).Draw(t, "k")
		buf[k] ^= rapid.ByteRange(1, 255).Draw(t, "flip")
		if at, found := FirstDivergence(buf); !found || at != k {
			t.Fatalf("changed byte %d, found %d, %v", k, at, found)
		}
	})
}

func TestNoAllocation(t *testing.T) {
	buf := make([]byte, 100_000)
	if n := testing.AllocsPerRun(10, func() { Fill(buf, 9); FirstDivergence(buf) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
