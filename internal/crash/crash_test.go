package crash

import (
	"bytes"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/trace"
	"pgregory.net/rapid"
)

type memory struct{ *bytes.Reader }

// Data is the first block. The tests leave the rest of a base zeros.
func (m memory) Data() (trace.Extents, error) { return trace.Extents{{To: block}}, nil }

// A script is a log in memory.
type script struct {
	base, log []byte
	entries   []trace.Entry
}

func (s *script) write(flags trace.Flags, from, length int64, value byte) {
	s.entries = append(s.entries, trace.Entry{Flags: flags, Extent: trace.Extent{From: from, To: from + length}, At: int64(len(s.log))})
	s.log = append(s.log, bytes.Repeat([]byte{value}, int(length))...)
}

func (s *script) note(flags trace.Flags) { s.entries = append(s.entries, trace.Entry{Flags: flags}) }

type fataler interface{ Fatal(...any) }

func (s *script) record(t fataler, m Model) *Recording {
	r, err := New(memory{bytes.NewReader(s.base)}, bytes.NewReader(s.log), s.entries, m)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func bytesOf(t fataler, m Image) string {
	all, err := io.ReadAll(io.NewSectionReader(m, 0, m.Size())) // in reads of uneven sizes
	if err != nil {
		t.Fatal(err)
	}
	return string(all)
}

// byForce returns every image that an honest drive can be left with, and the
// most marks before it, by trying each subset at each instant. It also returns
// the images of the last instant.
func (s *script) byForce(tear int64) (marks map[string]int, last map[string]bool) {
	type piece struct {
		from     int64
		data     []byte
		volatile bool
	}
	var pieces []piece
	var marked int
	marks = map[string]int{}
	var cut func(image []byte, rest []piece)
	cut = func(image []byte, rest []piece) {
		if len(rest) == 0 {
			marks[string(image)], last[string(image)] = marked, true
			return
		}
		if rest[0].volatile {
			cut(slices.Clone(image), rest[1:])
		}
		copy(image[rest[0].from:], rest[0].data)
		cut(image, rest[1:])
	}
	instant := func() {
		last = map[string]bool{}
		cut(slices.Clone(s.base), pieces)
	}
	instant()
	for _, e := range s.entries {
		if e.Flags&trace.Mark != 0 {
			marked++
		}
		for i := range pieces {
			pieces[i].volatile = pieces[i].volatile && e.Flags&trace.Flush == 0
		}
		first := len(pieces)
		if e.Flags&trace.Discard != 0 {
			pieces = append(pieces, piece{e.From, make([]byte, e.Len()), true})
		}
		for at := e.From; at < e.To && e.Flags&trace.Discard == 0; at = (at/tear + 1) * tear {
			pieces = append(pieces, piece{at, s.log[e.At+at-e.From : e.At+min(e.To, (at/tear+1)*tear)-e.From], true})
		}
		instant()
		for i := first; i < len(pieces) && e.Flags&trace.FUA != 0; i++ {
			pieces[i].volatile = false
		}
		instant()
	}
	return marks, last
}

func TestStatesAreThoseOfAnHonestDrive(t *testing.T) {
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		const sectors = 20 // two and a half blocks
		tear := rapid.SampledFrom([]int64{1024, 4096, 8192}).Draw(t, "tear")
		s := &script{base: append(bytes.Repeat([]byte{1}, block), make([]byte, sectors*512-block)...)}
		discards := false
		for range rapid.IntRange(0, 6).Draw(t, "entries") {
			flags := rapid.SampledFrom([]trace.Flags{0, 0, 0, trace.FUA, trace.Flush | trace.FUA, trace.Discard}).Draw(t, "flags")
			from := rapid.Int64Range(0, sectors-1).Draw(t, "from")
			// Few values, so that images recur.
			s.write(flags, from*512, 512*rapid.Int64Range(1, min(3, sectors-from)).Draw(t, "length"), rapid.ByteRange(1, 3).Draw(t, "value"))
			for _, note := range rapid.SliceOfN(rapid.SampledFrom([]trace.Flags{trace.Flush, trace.Mark}), 0, 2).Draw(t, "notes") {
				s.note(note)
			}
			discards = discards || flags == trace.Discard
		}
		r := s.record(t, Model{Honest, tear})
		states, all, err := r.States(ctx, 1<<20, 1)
		if err != nil || !all {
			t.Fatal("not all states: ", err)
		}
		got := map[string]int{}
		for _, state := range states {
			image := bytesOf(t, r.Image(state))
			if _, again := got[image]; again && !discards { // what a discard erases of the base is not compared
				t.Fatalf("the image of %s recurs", r.ID(state))
			}
			data, _ := r.Image(state).Data()
			for _, hole := range (trace.Extents{{To: sectors * 512}}).Without(data) {
				if strings.Trim(image[hole.From:hole.To], "\x00") != "" {
					t.Fatalf("%s has data outside %v", r.ID(state), data)
				}
			}
			got[image] = max(got[image], r.Acked(state))
			if parsed, err := r.Parse(r.ID(state)); err != nil || bytesOf(t, r.Image(parsed)) != image {
				t.Fatalf("%s does not parse to itself: %v", r.ID(state), err)
			}
		}
		want, last := s.byForce(tear)
		if !maps.Equal(got, want) {
			t.Fatalf("got %d images with the marks %v, want %d with %v", len(got), slices.Sorted(maps.Values(got)), len(want), slices.Sorted(maps.Values(want)))
		}
		for seed := range uint64(20) {
			if state := r.Cut(rand.New(rand.NewPCG(seed, 0))); !last[bytesOf(t, r.Image(state))] {
				t.Fatalf("a cut at the end cannot leave %s", r.ID(state))
			}
		}
	})
}

func TestImagesOfALongLogOfSmallWrites(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	s := &script{base: append(bytes.Repeat([]byte{255}, block), make([]byte, block)...)}
	for i := range 400 {
		flags := []trace.Flags{0, 0, 0, 0, 0, trace.Flush, trace.FUA, trace.Discard}[random.IntN(8)]
		s.write(flags, random.Int64N(1+random.Int64N(15))*512, 512*(1+random.Int64N(2)), byte(i))
	}
	r := s.record(t, Model{Honest, 512})
	states, _, err := r.States(t.Context(), 1500, 1)
	if err != nil {
		t.Fatal(err)
	}
	for _, state := range states {
		want, dropped := slices.Clone(s.base), map[int]trace.Extents{}
		for d := range r.Drops(state) {
			dropped[d.Write] = dropped[d.Write].Add(d.Extent)
		}
		for i, w := range s.entries[:state.End] {
			for _, e := range (trace.Extents{w.Extent}).Without(dropped[i]) {
				if clear(want[e.From:e.To]); w.Flags != trace.Discard {
					copy(want[e.From:e.To], s.log[w.At:])
				}
			}
		}
		if bytesOf(t, r.Image(state)) != string(want) {
			t.Fatalf("the image of %s is wrong", r.ID(state))
		}
	}
}

// acknowledged is so many writes of 64 KiB, each flushed and then marked.
func acknowledged(writes int) *script {
	s := &script{base: make([]byte, writes<<16)}
	for i := range writes {
		s.write(0, int64(i)<<16, 1<<16, 1)
		s.note(trace.Flush)
		s.note(trace.Mark)
	}
	return s
}

func TestOnlyADriveThatIgnoresFlushesLosesWhatWasAcknowledged(t *testing.T) {
	for drive, want := range map[Drive]int{Honest: 0, IgnoresFlush: Cache>>16 + 1} {
		r := acknowledged(40).record(t, Model{drive, DefaultTear})
		states, _, err := r.States(t.Context(), 300, 1)
		if err != nil {
			t.Fatal(err)
		}
		most := 0
		for _, s := range states {
			kept := s.End
			for d := range r.Drops(s) {
				kept = min(kept, d.Write)
			}
			most = max(most, r.Acked(s)-kept)
		}
		if most != want {
			t.Errorf("%s: a cut reaches back over %d acknowledged writes, want %d", drive, most, want)
		}
	}
}

func TestTheBudgetGoesToPrefixesFirstAndTheSeedDecidesTheRest(t *testing.T) {
	r := acknowledged(40).record(t, Model{Honest, DefaultTear})
	ids := func(budget int, seed uint64) (ids []string, whole int) {
		states, all, err := r.States(t.Context(), budget, seed)
		if err != nil || all || len(states) != budget {
			t.Fatalf("got %d states for a budget of %d, all: %v, %v", len(states), budget, all, err)
		}
		for _, s := range states {
			if ids = append(ids, r.ID(s)); s.Whole() {
				whole++
			}
		}
		return ids, whole
	}
	first, whole := ids(100, 1)
	again, _ := ids(100, 1)
	other, _ := ids(100, 2)
	if whole != 41 || !slices.Equal(first, again) || slices.Equal(first, other) {
		t.Errorf("%d of 41 prefixes; seed 1 gave %v and %v, and seed 2 %v", whole, first, again, other)
	}
	if _, whole := ids(20, 1); whole != 15 {
		t.Errorf("a budget of 20 went to %d prefixes, want 15", whole)
	}
}

func TestShrinkKeepsOnlyWhatMatters(t *testing.T) {
	r := acknowledged(4).record(t, Model{IgnoresFlush, DefaultTear})
	s, err := r.Parse("4-2..64")
	if err != nil {
		t.Fatal(err)
	}
	small := r.Shrink(s, 100, func(s State) bool {
		image := bytesOf(t, r.Image(s))
		return image[5*4096] == 0 && image[40*4096] == 0
	})
	if id := r.ID(small); id != "4-24-59" {
		t.Errorf("shrank to %s", id)
	}
}

func FuzzParse(f *testing.F) {
	r := acknowledged(4).record(f, Model{Honest, DefaultTear})
	for _, id := range []string{"0", "4-2-5..7", "4-17", "5", "-1", "3-", "3-0", "3-9..2", "3-1..99999999999999", "03"} {
		f.Add(id)
	}
	f.Fuzz(func(t *testing.T, id string) {
		s, err := r.Parse(id)
		if err != nil {
			return
		}
		for d := range r.Drops(s) {
			if d.Write != s.End-1 || r.ID(s) != id {
				t.Errorf("%q drops a flushed write, or is not its own id", id)
			}
		}
	})
}
