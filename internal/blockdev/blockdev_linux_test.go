package blockdev

import (
	"bytes"
	"io"
	"testing"

	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/trace"
	"pgregory.net/rapid"
)

const size = 603 * trace.Sector // more than a chunk, and not whole pages

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func content(s Source) []byte { return must(io.ReadAll(io.NewSectionReader(s, 0, s.Size()))) }

// scribble does random things to a drive and to its model.
func scribble(t *rapid.T, d Drive, model []byte) {
	for range rapid.IntRange(0, 8).Draw(t, "requests") {
		from := rapid.Int64Range(0, size/trace.Sector-1).Draw(t, "from")
		e := trace.Extent{From: from * trace.Sector, To: rapid.Int64Range(from+1, size/trace.Sector).Draw(t, "to") * trace.Sector}
		value := rapid.ByteRange(0, 3).Draw(t, "value")
		if copy(model[e.From:], bytes.Repeat([]byte{value}, int(e.Len()))); value == 0 {
			must(0, d.Zero(e))
		} else {
			must(d.WriteAt(model[e.From:e.To], e.From))
		}
	}
}

func TestAnOverlayLeavesTheLowerDiskAlone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lower := bytes.Repeat([]byte{9}, size)
		o := must(NewOverlay(bytes.NewReader(lower)))
		defer o.Close()
		for range 2 {
			model := bytes.Clone(lower)
			if scribble(t, o, model); !bytes.Equal(content(o), model) {
				t.Fatal("the overlay differs from its model")
			}
			o.Reset(bytes.NewReader(lower))
		}
	})
}

func TestARecordingRebuildsTheDiskOverAnyOther(t *testing.T) {
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		disk, base, other, log := must(Memory(size)), must(Temp(size)), must(Memory(size)), must(Memory(0))
		for _, f := range []*File{disk, base, other, log} {
			defer f.Close()
		}
		model := make([]byte, size)
		scribble(t, disk, model)
		scribble(t, other, make([]byte, size))
		if rapid.Bool().Draw(t, "mapped") {
			other.Map()
		}
		must(0, base.Become(ctx, disk))
		r := NewRecorder(disk, log)
		scribble(t, r, model)
		must(0, r.Stop())
		log = must(Open(log.File))
		recording := must(crash.New(must(Resident(base)), must(Resident(log)), must(trace.Read(ctx, log, log.Size(), size)), crash.Model{Drive: crash.Honest, Tear: page}))
		must(0, other.Become(ctx, recording.Image(recording.Uncut())))
		if !bytes.Equal(content(disk), model) || !bytes.Equal(content(other), model) {
			t.Fatal("the disk or its rebuilt copy differs from the model")
		}
	})
}

func TestZerosStayHoles(t *testing.T) {
	from, to := must(Memory(1<<40)), must(Memory(1<<40))
	defer from.Close()
	defer to.Close()
	must(from.WriteAt(append(make([]byte, 3*page), 1), 1<<39))
	must(0, to.Become(t.Context(), from))
	if data := must(to.Data()); len(data) != 1 || data[0].From != 1<<39+3*page || data.Len() != page {
		t.Errorf("the copy has data at %v", data)
	}
}
