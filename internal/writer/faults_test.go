package writer

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/witness"
	"pgregory.net/rapid"
)

func (b *bench) folder() volume.Folder {
	folder, err := b.Root().Sub(scratch.Name)
	if err != nil {
		b.Fatal(err)
	}
	return folder
}

func (b *bench) read(path string) []byte {
	data, err := volume.ReadFile(b.folder(), path, 1<<20)
	if err != nil {
		b.Fatal(path, err)
	}
	return data
}

func (b *bench) write(path string, data []byte) {
	b.folder().Remove(path) // it may have a second name
	if err := volume.WriteFile(b.folder(), path, data); err != nil {
		b.Fatal(path, err)
	}
}

// render returns the bytes of an entry.
func render(e schedule.Entry) []byte {
	data := make([]byte, e.Size)
	for _, x := range e.Extents {
		x.Data.Fill(data[x.From:x.To], x.From)
	}
	return data
}

// A target is a file of several blocks that no operation in flight touches.
type target struct {
	path        string
	data, older []byte // older is an earlier content of several blocks
	last        int64  // where its newest write begins
}

func (b *bench) target(id schedule.ID) (target, bool) {
	report := b.verify(true)
	l, n := report.Manifest.Params().Lane(id), report.Reached()[id]
	for path, e := range l.State(n) {
		if n < l.Length && !report.Manifest.Finished && (l.Op(n).Path == path || l.Op(n).To == path) && !id.InPlace() || e.Size <= 1024 && id != schedule.Links || e.Size <= 512 {
			continue
		}
		t := target{path: l.Paths[path], data: render(e)}
		for _, x := range e.Extents {
			if id.InPlace() && x.Op == e.Op {
				t.last = x.From
			}
		}
		for back := n; back > 0 && t.older == nil; back-- {
			if old := l.State(back)[path]; old.Size >= 1024 && old.At(t.last).Data != e.At(t.last).Data {
				t.older = render(old)
			}
		}
		return t, true
	}
	return target{}, false
}

var plants = []struct {
	name  string
	kind  verdict.Kind
	plant func(*bench, target) bool
}{
	{"missing", verdict.Lost, func(b *bench, t target) bool { return b.folder().Remove(t.path) == nil }},
	{"empty", verdict.Lost, func(b *bench, t target) bool { b.write(t.path, nil); return true }},
	{"short", verdict.Lost, func(b *bench, t target) bool { b.write(t.path, t.data[:512]); return true }},
	{"zeroed block", verdict.Lost, func(b *bench, t target) bool { clear(t.data[:512]); b.write(t.path, t.data); return true }},
	{"all zeros", verdict.Lost, func(b *bench, t target) bool { clear(t.data); b.write(t.path, t.data); return true }},
	{"rolled back", verdict.Lost, func(b *bench, t target) bool { b.write(t.path, t.older); return t.older != nil }},
	{"torn", verdict.Torn, func(b *bench, t target) bool {
		if t.older != nil {
			copy(t.data[t.last:t.last+512], t.older[t.last:])
			b.write(t.path, t.data)
		}
		return t.older != nil
	}},
	{"another lane's block", verdict.Misplaced, func(b *bench, t target) bool {
		other := "pages/table.db"
		if t.path == other {
			other = "direct/table.db"
		}
		copy(t.data[:512], b.read(other))
		b.write(t.path, t.data)
		return true
	}},
	{"shifted block", verdict.Misplaced, func(b *bench, t target) bool {
		copy(t.data[512:1024], t.data)
		b.write(t.path, t.data)
		return t.path[0] != 'f'
	}},
	{"noise", verdict.Corrupt, func(b *bench, t target) bool {
		b.write(t.path, bytes.Repeat([]byte("?"), len(t.data)))
		return true
	}},
	{"flipped bit", verdict.Corrupt, func(b *bench, t target) bool {
		t.data[300] ^= 4
		b.write(t.path, t.data)
		return t.path[0] != 'f'
	}},
	{"read error", verdict.Unreadable, func(b *bench, t target) bool {
		b.write(t.path, t.data)
		b.Spoil(scratch.Name+"/"+t.path, 0)
		return true
	}},
}

func TestEveryFaultInEveryLane(t *testing.T) {
	for id := range schedule.Lanes {
		for _, p := range plants {
			t.Run(fmt.Sprint(id, "/", p.name), func(t *testing.T) {
				t.Parallel()
				planted := 0
				for rounds := 31; rounds < 43; rounds++ {
					b := newBench(t, 1)
					b.run(true, rounds, rounds%2 == 0)
					target, ok := b.target(id)
					if !ok || !p.plant(b, target) {
						continue
					}
					planted++
					report := b.verify(true)
					if len(report.Findings) == 0 || p.kind == verdict.Lost && report.Lost == 0 {
						t.Fatalf("after %d rounds, missed in %s: %+v", rounds, target.path, report)
					}
					for _, f := range report.Findings {
						if f.Kind != p.kind || f.File != scratch.Name+"/"+target.path {
							t.Fatalf("after %d rounds, planted in %s, found %s: %s %s", rounds, target.path, f.Kind, f.File, f.Detail)
						}
					}
				}
				// Cold files have no earlier content, and the rotation no checksums.
				impossible := id == schedule.Cold && (p.name == "torn" || p.name == "rolled back") ||
					id == schedule.Rotation && (p.name == "shifted block" || p.name == "flipped bit")
				if planted == 0 != impossible {
					t.Errorf("planted %d times", planted)
				}
			})
		}
	}
}

// A deleted name that is back, in each lane that removes names.
func TestResurrectionInEveryLaneThatDeletes(t *testing.T) {
	for _, id := range []schedule.ID{schedule.Rotation, schedule.Log, schedule.Names, schedule.Links} {
		planted := 0
		for rounds := uint64(20); rounds < 34; rounds++ {
			b := newBench(t, 1)
			b.run(true, int(rounds), true)
			l := b.verify(true).Manifest.Params().Lane(id)
			for path, was := range l.State(rounds - 1) {
				if was.Type == schedule.File && l.State(rounds)[path].Type == schedule.Absent {
					b.write(l.Paths[path], render(was))
					only(t, b.verify(true), verdict.Lost, "")
					planted++
				}
			}
		}
		if planted == 0 {
			t.Errorf("%s: nothing was planted", id)
		}
	}
}

// The rotation has no checksums, so any other break in its pattern is a tear.
func TestRotationCallsOtherDamageTorn(t *testing.T) {
	for _, damage := range []func([]byte){func(d []byte) { d[300] ^= 4 }, func(d []byte) { copy(d[512:1024], d) }} {
		b := newBench(t, 1)
		b.run(false, 70, true)
		data := b.read("f6.bin")
		damage(data)
		b.write("f6.bin", data)
		only(t, b.verify(true), verdict.Torn, "f6.bin diverges")
	}
}

// A card with less flash than it claims can answer every read with one block.
func TestColdFileOfOneRepeatedBlock(t *testing.T) {
	b := newBench(t, 1)
	b.run(true, 10, true)
	data := b.read("cold/000/c001.bin")
	b.write("cold/000/c001.bin", bytes.Repeat(data[:512], len(data)/512))
	only(t, b.verify(true), verdict.Misplaced, fmt.Sprintf("bytes 512 to %d of %d that belong to cold/000/c001.bin at byte 0", len(data)-1, len(data)))
}

func only(t rapid.TB, report *verify.Report, kind verdict.Kind, details ...string) {
	t.Helper()
	if len(report.Findings) != len(details) || report.Verdict != verdict.Fault {
		t.Fatalf("found %+v", report.Findings)
	}
	for i, f := range report.Findings {
		if f.Kind != kind || !strings.Contains(f.File+" "+f.Detail, details[i]) {
			t.Errorf("found %s: %s %s; want %s: %s", f.Kind, f.File, f.Detail, kind, details[i])
		}
	}
}

func TestFindingsSayWhereAndWhat(t *testing.T) {
	ready := func() *bench {
		b := newBench(t, 1)
		b.run(true, 70, true) // 50 iterations: f1 was just deleted
		return b
	}
	b := ready()
	data := b.read("f6.bin")
	data[1216]++
	b.write("f6.bin", data)
	only(t, b.verify(false), verdict.Torn, "f6.bin diverges at byte 1216 of 3000 (block 2, offset 192 within it)")

	b = ready()
	f2, f3 := b.read("f2.bin"), b.read("f3.bin")
	b.write("f2.bin", f3)
	b.write("f3.bin", f2)
	only(t, b.verify(false), verdict.Misplaced, "f2.bin holds what belongs to f3.bin", "f3.bin holds what belongs to f2.bin")

	b = ready()
	r0, r1 := b.read("replace/r0.bin"), b.read("replace/r1.bin")
	b.write("replace/r0.bin", r1)
	b.write("replace/r1.bin", r0)
	only(t, b.verify(false), verdict.Misplaced, "belong to replace/r1.bin at byte 0", "belong to replace/r0.bin at byte 0")

	b = ready()
	b.write("f1.bin", render(schedule.Params{}.Lane(schedule.Rotation).State(68)[1]))
	only(t, b.verify(false), verdict.Lost, "f1.bin is there, although it was deleted")

	b = ready()
	data = b.read("cold/000/c001.bin")
	data[5000] ^= 0x10
	copy(data[8192:], bytes.Repeat([]byte("x"), 1536))
	b.write("cold/000/c001.bin", data)
	only(t, b.verify(false), verdict.Corrupt, "(1 bit flipped, at byte 5000)", "bytes 8192 to 9727 of")

	b = ready()
	b.Spoil("churn-scratch/cold/000/c000.bin", 4096)
	b.Spoil("churn-scratch/cold/000/c003.bin", 0)
	only(t, b.verify(false), verdict.Unreadable, "c000.bin has bytes 4096 to 8191 of", "c003.bin has bytes 0 to 4095 of")
}

func TestRenameMustBeWhole(t *testing.T) {
	for _, both := range []bool{true, false} {
		b := newBench(t, 1)
		b.run(false, 19, false) // the rename of f6 is in flight
		if both {
			b.write("f6.moved", b.read("f6.bin"))
			only(t, b.verify(true), verdict.Lost, "is there")
			continue
		}
		b = newBench(t, 1)
		b.run(true, 13, false) // the rename of the log is in flight
		b.folder().Remove("log/current.log")
		only(t, b.verify(true), verdict.Lost, "is missing")
	}
}

func TestTemporaryFileThatCameBack(t *testing.T) {
	b := newBench(t, 1)
	b.run(true, 10, true)
	b.write("replace/new.tmp", render(b.verify(true).Manifest.Params().Lane(schedule.Replaced).State(5)[2]))
	for filesystem, notes := range map[string]int{"btrfs": 1, "xfs": 0} {
		report := b.verify(true)
		only(t, report, verdict.Lost, "new.tmp is there")
		if report.On(volume.Info{Filesystem: filesystem}); len(report.Notes) != notes {
			t.Errorf("on %s: %q", filesystem, report.Notes)
		}
	}
}

// After a repair, the two names of half a rename are hard links to one file.
func TestHalfARenameIsAFaultAndNotTampering(t *testing.T) {
	for rounds, names := range map[int][2]string{19: {"f6.bin", "f6.moved"}, 13: {"log/current.log", "log/previous.log"}} {
		b := newBench(t, 1)
		b.run(true, rounds, false)
		if err := b.folder().Link(names[0], names[1]); err != nil {
			t.Fatal(err)
		}
		only(t, b.verify(true), verdict.Lost, "is there")
	}
}

// snapshot returns a function that puts the rotation's files and the manifest
// back as they are now.
func (b *bench) snapshot(manifest bool) (restore func()) {
	paths := schedule.Params{}.Lane(schedule.Rotation).Paths
	if manifest {
		paths = append(paths, scratch.ManifestName)
	}
	saved := map[string][]byte{}
	for _, path := range paths {
		if data, err := volume.ReadFile(b.folder(), path, 1<<20); !errors.Is(err, fs.ErrNotExist) {
			saved[path] = data
		}
	}
	return func() {
		for _, path := range paths {
			if b.folder().Remove(path); saved[path] != nil {
				b.write(path, saved[path])
			}
		}
	}
}

func TestDiskThatWentBackInTime(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		b := newBench(t, 1)
		b.run(false, rapid.IntRange(8, 400).Draw(t, "kept"), rapid.Bool().Draw(t, "finished"))
		manifest := rapid.Bool().Draw(t, "manifest too")
		restore := b.snapshot(manifest)
		lost := rapid.IntRange(1, 3000).Draw(t, "lost")
		b.run(false, lost, rapid.Bool().Draw(t, "finished again"))
		restore()
		report := b.verify(true)
		if report.Lost != uint64(lost) || report.Verdict != verdict.Fault || slices.ContainsFunc(report.Findings, func(f verdict.Finding) bool { return f.Kind != verdict.Lost }) {
			t.Fatalf("lost %d: %+v", report.Lost, report.Findings)
		}
		if _, err := Start(ctx, b.Root(), Options{Volume: small, Verify: verify.Options{Witness: &b.log}}); err == nil {
			t.Fatal("a new run overwrote the evidence")
		}
		if !manifest {
			return
		}
		// A run that is not shown the log may overtake the loss, and still cannot hide it.
		earlier := b.log
		b.log = witness.Log{}
		b.run(false, rapid.IntRange(0, lost+50).Draw(t, "again"), true)
		b.mustPass("to a witness that came late")
		for _, h := range earlier.At(small.Place()) {
			for _, s := range h.Runs() {
				b.log.Add(witness.Line{Verb: witness.Start, Place: small.Place(), Scratch: h.Scratch, Run: s.Run, Counts: *s.Start})
				b.log.Add(witness.Line{Verb: witness.Ack, Place: small.Place(), Scratch: h.Scratch, Run: s.Run, Counts: s.Acked})
			}
		}
		if report := b.verify(true); report.Lost != uint64(lost) {
			t.Fatalf("lost %d once overtaken: %+v", report.Lost, report.Findings)
		}
	})
}

func TestManifestThatWentBackInTime(t *testing.T) {
	for _, rounds := range []int{10, scratch.Checkpoint + 100} {
		b := newBench(t, 1)
		b.run(false, 20, rounds == 10)
		manifest := b.read(scratch.ManifestName)
		b.run(false, rounds, true)
		b.write(scratch.ManifestName, manifest)
		only(t, b.verify(false), verdict.Lost, "churn-manifest.json is rolled back")
	}
}

// After a finished run every byte is known, so any change must be a fault in
// the changed file and in no other.
func FuzzAnyDamageIsFound(f *testing.F) {
	f.Add(uint8(20), uint16(0), uint16(0), uint16(0), []byte{1})
	f.Add(uint8(9), uint16(14), uint16(500), uint16(600), []byte("CHN1"))
	f.Fuzz(func(t *testing.T, rounds uint8, file, at, cut uint16, insert []byte) {
		b := newBench(t, 1)
		b.run(true, 2+int(rounds%40), true)
		sound := b.verify(true)
		var paths []string
		for id, n := range sound.Reached() {
			l := sound.Manifest.Params().Lane(schedule.ID(id))
			for path, e := range l.State(n) {
				if e.Type == schedule.File {
					paths = append(paths, l.Paths[path])
				}
			}
		}
		path := paths[int(file)%len(paths)]
		was := b.read(path)
		from := int(at) % len(was)
		is := slices.Concat(was[:from], insert, was[min(from+int(cut), len(was)):])
		b.write(path, is)
		report := b.verify(true)
		if (report.Verdict == verdict.Pass) != bytes.Equal(is, was) {
			t.Fatalf("%s: %s", path, report.Verdict)
		}
		for _, f := range report.Findings {
			if f.File != scratch.Name+"/"+path {
				t.Errorf("damaged %s, found %+v", path, f)
			}
		}
	})
}
