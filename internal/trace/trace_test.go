package trace

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"
)

type buffer []byte

func (b *buffer) WriteAt(p []byte, offset int64) (int, error) {
	*b = append(*b, make([]byte, max(0, int(offset)+len(p)-len(*b)))...)
	return copy((*b)[offset:], p), nil
}

const disk = 1 << 20

// sample has one entry of each sort. Its last is a write.
var sample = []Entry{
	{Extent: Extent{512, 1536}, At: 1024},
	{Flags: Flush, At: 2560},
	{Flags: Mark, Text: "mkfs", At: 3072},
	{Flags: Discard, Extent: Extent{0, disk}, At: 3584},
	{Flags: Flush | FUA, Extent: Extent{disk - 512, disk}, At: 4096},
}

func logOf(t testing.TB, entries []Entry) []byte {
	var b buffer
	w := NewWriter(&b)
	for _, e := range entries {
		w.Add(e, bytes.Repeat([]byte{7}, int(e.End()-e.At)))
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return b
}

func read(t testing.TB, log []byte) ([]Entry, error) {
	return Read(t.Context(), bytes.NewReader(log), int64(len(log)), disk)
}

func TestRoundTrip(t *testing.T) {
	got, err := read(t, logOf(t, sample))
	if diff := cmp.Diff(sample, got); diff != "" || err != nil {
		t.Error(err, diff)
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	log := logOf(t, sample)
	for size := 8; size < len(log); size++ {
		if _, err := read(t, log[:size]); !errors.Is(err, ErrTruncated) {
			t.Fatalf("at %d of %d bytes, got %v", size, len(log), err)
		}
	}
}

func TestBadLogsNameTheirFault(t *testing.T) {
	for _, c := range []struct {
		offset int
		value  uint64
		want   string
	}{
		{0, 1, "not in the dm-log-writes format"},
		{8, 2, "version 2"},
		{16, 1 << 40, "over the limit"},
		{24, 1000, "sector size"},
		{512, disk / 512, "past the end of a disk of 1048576 bytes at entry 1 of 5"},
		{520, 1 << 63, "past the end"},
		{528, 64, "unknown flags"},
	} {
		log := logOf(t, sample)
		le.PutUint64(log[c.offset:], c.value)
		if _, err := read(t, log); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %d at byte %d, got %v, want %q", c.value, c.offset, err, c.want)
		}
	}
}

func TestPastTheCount(t *testing.T) {
	write := Entry{Extent: Extent{0, 512}}
	for name, c := range map[string]struct {
		entries []Entry
		want    int
	}{
		"QEMU's count lags, and its last entry is cut off": {[]Entry{write, {Flags: Flush}, write, write}, 3},
		"the kernel's device holds an older log":           {[]Entry{{Flags: Mark, Text: "x"}, write, write, write}, 1},
	} {
		log := logOf(t, c.entries)
		le.PutUint64(log[16:], 1)
		if got, err := read(t, log[:len(log)-1]); len(got) != c.want || err != nil {
			t.Errorf("%s: got %d entries and %v, want %d", name, len(got), err, c.want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(logOf(f, sample))
	f.Fuzz(func(t *testing.T, log []byte) {
		entries, _ := read(t, log)
		for _, e := range entries {
			if e.From < 0 || e.To > disk || e.From > e.To || e.End() > int64(len(log)) {
				t.Fatalf("%+v is out of range", e)
			}
		}
	})
}

func TestExtentsActAsASet(t *testing.T) {
	extent := rapid.Custom(func(t *rapid.T) Extent {
		return Extent{rapid.Int64Range(0, 63).Draw(t, "from"), rapid.Int64Range(0, 63).Draw(t, "to")}
	})
	set := func(extents []Extent) (bits uint64) {
		for _, e := range extents {
			bits |= (1<<e.Len() - 1) << e.From
		}
		return bits
	}
	rapid.Check(t, func(t *rapid.T) {
		a, b := rapid.SliceOf(extent).Draw(t, "a"), rapid.SliceOf(extent).Draw(t, "b")
		var inserted Extents
		for _, e := range a {
			inserted = inserted.Insert(e)
		}
		merged := Merge(slices.Clone(a))
		if set(merged) != set(a) || !slices.Equal(merged, inserted) {
			t.Fatalf("merged to %v, and inserted to %v", merged, inserted)
		}
		if rest := merged.Without(Merge(slices.Clone(b))); set(rest) != set(a)&^set(b) {
			t.Fatalf("the difference is %v", rest)
		}
	})
}
