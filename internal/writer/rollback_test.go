package writer

import (
	"fmt"
	"slices"
	"testing"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/verdict"
)

// restore makes a lane's files what they were after n operations.
func (b *bench) restore(l *schedule.Lane, n uint64) {
	for _, path := range slices.Backward(l.Paths) {
		b.folder().Remove(path)
	}
	for path, e := range l.State(n) {
		switch e.Type {
		case schedule.Folder:
			b.folder().Mkdir(l.Paths[path])
		case schedule.File:
			b.write(l.Paths[path], render(e))
		}
	}
}

// Files that are whole but old are lost and nothing worse, wherever they end:
// with some block sizes, a log ends inside a block's header.
func TestWideFilesThatWentBackInTime(t *testing.T) {
	for _, block := range []int64{512, 1024, 4096} {
		for rounds := 15; rounds < 29; rounds++ {
			t.Run(fmt.Sprint(block, "/", rounds), func(t *testing.T) {
				t.Parallel()
				b := newBench(t, 1)
				b.info.Block = block
				b.run(true, rounds, rounds%2 == 0)
				params := b.verify(true).Manifest.Params()
				for back := rounds - 1; back > 0; back-- {
					for id := range schedule.Cold {
						b.restore(params.Lane(id), uint64(back))
					}
					report := b.verify(true)
					for id := range schedule.Cold {
						l := params.Lane(id) // a file that came and went leaves no trace
						unchanged := slices.EqualFunc(l.State(uint64(back)), l.State(uint64(rounds)), func(a, b schedule.Entry) bool {
							return a.Type == b.Type && a.Size == b.Size && slices.Equal(a.Extents, b.Extents)
						})
						if lane := report.Lanes[id]; (lane.Lost == 0) != unchanged {
							t.Errorf("back to round %d: %+v", back, lane)
						}
					}
					for _, f := range report.Findings {
						if f.Kind != verdict.Lost {
							t.Errorf("back to round %d: %s: %s %s", back, f.Kind, f.File, f.Detail)
						}
					}
				}
			})
		}
	}
}

// The 26 bytes of a header that end this log say too little by themselves.
func TestLogThatEndsInsideAHeader(t *testing.T) {
	const path, stub = "log/current.log", 11776
	ready := func() (b *bench, older []byte) {
		b = newBench(t, 1)
		b.info.Block = 4096
		b.run(true, 7, true)
		older = b.read(path)
		b.run(true, 15, true)
		return b, older
	}
	b, older := ready()
	b.write(path, older)
	only(t, b.verify(true), verdict.Lost, "bytes 0 to 11801 of 11802 from operation 1")

	b, older = ready()
	b.write(path, append(older, make([]byte, 100)...))
	only(t, b.verify(true), verdict.Lost, "bytes 0 to 11801 of 11902 from operation 1", "bytes 11802 to 11901 of 11902 zeroed")

	b, _ = ready()
	data := b.read(path)[:stub+26]
	data[stub+20] ^= 1
	b.write(path, data)
	only(t, b.verify(true), verdict.Corrupt, "(1 bit flipped, at byte 11796)")
}
