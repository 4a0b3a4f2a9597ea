//go:build linux

package vm

import (
	"bytes"
	"cmp"
	"os"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/testrig"
)

// A bench is a disk that is written a block at a time, past the filesystem's own.
type bench struct {
	*testing.T
	*disk
}

const block, spare = 4096, 16 << 20

func (b bench) must(err error) {
	if b.Helper(); err != nil {
		b.Fatal(err)
	}
}

// takeOver is a new process that finds the folder.
func takeOver(t *testing.T, dir string, seed uint64) bench {
	testrig.Need(t, "mkfs.fat")
	fs, _ := filesystem.Named("vfat")
	memory, err := blockdev.Memory(fs.Size)
	b := bench{t, &disk{File: memory, dir: dir, fs: fs, model: crash.Model{Drive: crash.Honest, Tear: block}}}
	b.must(err)
	t.Cleanup(func() { memory.Close() })
	b.must(b.rebuild(t.Context(), seed))
	return b
}

// put fills blocks with one letter each.
func (b bench) put(at int, letters string) {
	for i := range len(letters) {
		_, err := b.WriteAt(bytes.Repeat([]byte{letters[i]}, block), spare+int64(at+i)*block)
		b.must(err)
	}
}

// letters reads the first blocks back, and requires the evidence to agree.
func (b bench) letters(n int) (text string) {
	evidence, err := open(b.path(afterName))
	b.must(err)
	defer evidence.Close()
	for i := range int64(n) {
		var got, kept [1]byte
		b.ReadAt(got[:], spare+i*block)
		if evidence.ReadAt(kept[:], spare+i*block); got != kept {
			b.Errorf("block %d is %q, and %q in the evidence", i, got, kept)
		}
		text += string(cmp.Or(got[0], '.'))
	}
	return text
}

func TestACutKeepsWhatWasFlushedAndMayLoseTheRest(t *testing.T) {
	b := takeOver(t, t.TempDir(), 0)
	b.put(0, "inspected")
	b.must(b.record(t.Context()))
	b.put(0, "ab")
	b.must(b.Flush())
	b.put(2, "cde")
	if b.off.Store(true); b.Flush() == nil {
		t.Error("a flush completed without power")
	}
	b.must(b.stop())
	outcomes := map[string]bool{}
	for seed := range uint64(20) {
		b.must(b.rebuild(t.Context(), seed))
		got := b.letters(6)
		if outcomes[got] = true; !strings.HasPrefix(got, "ab") || got[5] != '.' {
			t.Errorf("seed %d left %s", seed, got)
		}
		if again := takeOver(t, b.dir, seed).letters(6); again != got {
			t.Errorf("seed %d left %s, and then %s", seed, got, again)
		}
	}
	if len(outcomes) < 3 || b.unflushed != 3 {
		t.Errorf("cuts with %d writes unflushed left only %v", b.unflushed, outcomes)
	}
}

func TestAKilledProcessLosesNothingFlushed(t *testing.T) {
	dir, want := t.TempDir(), ""
	for i, letter := range strings.Split("abc", "") {
		b := takeOver(t, dir, uint64(i))
		if got := b.letters(i); got != want {
			t.Fatalf("got %s, want %s", got, want)
		}
		b.must(b.record(t.Context()))
		b.put(i, letter)
		b.must(b.Flush())
		b.put(10, strings.Repeat("x", 100)) // which leaves the log in the middle of an entry
		want += letter
	}
	b, saved := takeOver(t, dir, 0), t.TempDir()
	b.must(b.save(t.Context(), saved))
	b.must(b.discard())
	if kept, fresh := takeOver(t, saved, 0).letters(3), takeOver(t, dir, 0).letters(3); kept != want || fresh != "..." {
		t.Errorf("saved %s, and began again with %s", kept, fresh)
	}
}

func TestDamagedFilesAreRefused(t *testing.T) {
	for _, name := range []string{beforeName, logName} {
		b := takeOver(t, t.TempDir(), 0)
		b.must(b.record(t.Context()))
		b.put(0, "ab")
		b.must(b.stop())
		b.must(os.Truncate(b.path(name), block))
		if err := b.rebuild(t.Context(), 0); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
