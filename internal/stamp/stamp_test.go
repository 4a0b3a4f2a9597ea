package stamp

import (
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

var sample = Origin{Scratch: 0x0123456789abcdef, Op: 77, File: 3, Lane: 5}

func TestAnyRangeAgreesWithTheWhole(t *testing.T) {
	whole := make([]byte, 8*Size)
	Fill(whole, sample, 0)
	rapid.Check(t, func(t *rapid.T) {
		from := rapid.IntRange(0, len(whole)).Draw(t, "from")
		part := make([]byte, rapid.IntRange(0, len(whole)-from).Draw(t, "size"))
		Fill(part, sample, int64(from))
		if !bytes.HasPrefix(whole[from:], part) {
			t.Fatal("the range differs")
		}
	})
}

func TestFollowingStopsAtAnyOtherBlock(t *testing.T) {
	data := make([]byte, 4*Size+100)
	Fill(data, sample, 4096)
	if n := Following(data); n != 3*Size {
		t.Errorf("%d bytes follow", n)
	}
	third := data[2*Size : 3*Size]
	check := func(what any) {
		if n := Following(data); n != Size {
			t.Fatalf("%+v: %d bytes follow", what, n)
		}
		Fill(third, sample, 4096+2*Size)
	}
	for bit := range Size * 8 {
		third[bit/8] ^= 1 << (bit % 8)
		check(bit)
	}
	for _, change := range []Origin{{Scratch: 1}, {Op: 1}, {File: 1}, {Lane: 1}} {
		Fill(third, Origin{sample.Scratch + change.Scratch, sample.Op + change.Op, sample.File + change.File, sample.Lane + change.Lane}, 4096+2*Size)
		check(change)
	}
	Fill(third, sample, 4096+3*Size)
	check("another offset")
}

func TestEveryFlippedBitIsNoticed(t *testing.T) {
	block := make([]byte, Size)
	Fill(block, sample, 4096)
	for _, size := range []int{Size, 64} {
		if o, offset, intact := Read(block[:size]); !intact || o != sample || offset != 4096 {
			t.Fatalf("read %+v at %d, intact %v", o, offset, intact)
		}
		for bit := range size * 8 {
			block[bit/8] ^= 1 << (bit % 8)
			if _, _, intact := Read(block[:size]); intact {
				t.Errorf("bit %d of %d bytes went unnoticed", bit, size)
			}
			block[bit/8] ^= 1 << (bit % 8)
		}
	}
}

func TestOnlyHeadersCompress(t *testing.T) {
	data := make([]byte, 1<<20)
	Fill(data, sample, 0)
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.BestCompression)
	w.Write(data)
	w.Close()
	if packed.Len() < len(data)/Size*(Size-Header) {
		t.Errorf("compressed to %d of %d bytes", packed.Len(), len(data))
	}
}

// Stored scratches depend on these exact bytes.
func TestFormatIsStable(t *testing.T) {
	data := make([]byte, 2*Size)
	Fill(data, sample, 1<<20)
	if got := fmt.Sprintf("%x", sha256.Sum256(data)); got != "550787542b911663d95bf7decf26c47f1e6fc0993edb4e387b1d5c0e8ef53204" {
		t.Error(got)
	}
}

func FuzzRead(f *testing.F) {
	blocks := make([]byte, 3*Size)
	Fill(blocks, sample, 0)
	f.Add(blocks)
	f.Add(blocks[:Header])
	f.Fuzz(func(t *testing.T, data []byte) {
		o, offset, intact := Read(data)
		if !intact {
			return
		}
		got := data[:min(len(data), Size)+Following(data)]
		want := make([]byte, len(got))
		if Fill(want, o, offset); !bytes.Equal(got, want) {
			t.Errorf("took %x for the write %+v at %d", got, o, offset)
		}
	})
}
