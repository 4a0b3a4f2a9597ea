package schedule

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"
)

func TestRotation(t *testing.T) {
	l := Params{}.Lane(Rotation)
	met := map[string]bool{}
	var kinds []Kind
	for n := range uint64(45) {
		op := l.Op(n)
		kinds = append(kinds, op.Kind)
		if op.Writes() {
			met[l.Describe(op)] = true
		}
	}
	for file := range 8 {
		for _, size := range []int{64, 500, 1200, 3000} {
			if want := fmt.Sprintf("write f%d.bin (%d bytes)", file, size); !met[want] {
				t.Errorf("never saw: %s", want)
			}
		}
	}
	if want := []Kind{Rewrite, Rewrite, Rewrite, Rewrite, Rewrite, Rename, Delete, Rewrite}; !slices.Equal(kinds[:8], want) {
		t.Errorf("begins with %v", kinds[:8])
	}
}

func TestWritesOf(t *testing.T) {
	l := Params{}.Lane(Rotation)
	rapid.Check(t, func(t *rapid.T) {
		gen, from := rapid.Uint8Max(250).Draw(t, "gen"), rapid.Uint64Max(1<<40).Draw(t, "from")
		var want []uint64
		for n := from; n < from+1000; n++ {
			if op := l.Op(n); op.Writes() && op.Data.Gen == gen {
				want = append(want, n)
			}
			if op, again := l.Op(n), l.Op(n+RotationPeriod); op.Path != again.Path || op.Size != again.Size || op.Data != again.Data {
				t.Fatalf("operation %d does not repeat", n)
			}
		}
		if got := WritesOf(gen, from, from+1000); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

func TestStateEqualsFullReplay(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, _ := Fit(1<<rapid.IntRange(9, 20).Draw(t, "block"), rapid.Int64Range(1<<20, 1<<36).Draw(t, "free"))
		l := p.Lane(ID(rapid.IntRange(0, int(Lanes)-1).Draw(t, "lane")))
		if !p.Valid() || p.Footprint()+p.ColdBytes() > MaxFootprint {
			t.Fatalf("%+v takes %d bytes", p, p.Footprint())
		}
		n := min(rapid.Uint64Max(400).Draw(t, "n"), l.Length)
		replayed := l.State(0)
		for i := range n {
			replayed = replayed.After(l.Op(i))
		}
		var total int64
		state := l.State(n)
		for i, e := range replayed {
			if total += e.Size; e.Size > l.Largest || total > l.Footprint {
				t.Fatalf("%s exceeds the lane's bounds", l.Paths[i])
			}
			if e.Type == Absent && state[i].Type == Absent {
				state[i].Op = e.Op // a path that has long been absent forgets since when
			}
		}
		if diff := cmp.Diff(replayed, state, cmpopts.EquateEmpty()); diff != "" {
			t.Fatal(diff)
		}
	})
}

// Stored scratches depend on these exact operations.
func TestScheduleIsStable(t *testing.T) {
	p := Params{Scratch: 42, Block: 4096, Scale: 3, Cold: []Batch{{1001, 8192}, {1, 512}}}
	sum := sha256.New()
	for id := range Lanes {
		l := p.Lane(id)
		for n := range min(1100, l.Length) {
			op, data := l.Op(n), make([]byte, 64)
			op.Data.Fill(data, op.Offset)
			fmt.Fprintln(sum, op.Kind, l.Paths[op.Path], l.Paths[op.To], op.Offset, op.Size, op.Stripe, data)
		}
	}
	if got := fmt.Sprintf("%x", sum.Sum(nil)); got != "761194652363a83cdbfd732bc3d33f0b08e4251b1fd0badd88eb19ff0a27a9f7" {
		t.Error(got)
	}
}
