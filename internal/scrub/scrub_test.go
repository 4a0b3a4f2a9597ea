//go:build linux

package scrub

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verdict"
	"golang.org/x/sys/unix"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func put(t *testing.T, dir, name string, data []byte) {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, data, 0o644))
}

func scrubbed(t *testing.T, dir string) *Report {
	t.Helper()
	r, err := Folder(t.Context(), dir, nil)
	must(t, err)
	return r
}

func wantPass(t *testing.T, r *Report, files, size int64) {
	t.Helper()
	if r.Verdict != verdict.Pass || r.Files != files || r.Bytes != size || r.Bad+r.Unchecked != 0 {
		t.Errorf("got %+v, want a pass over %d files and %d bytes", r, files, size)
	}
}

func TestEveryByteOfRandomTrees(t *testing.T) {
	edges := []int{0, 1, 512, 4096, smallRead, largeRead, 2 * largeRead}
	names := []string{"a", "b c", "new\nline", "it's", "日本語", "\xff", "-"}
	for seed := range uint64(4) {
		random, dir := rand.New(rand.NewPCG(seed, 0)), t.TempDir()
		var files, total int64
		for range 1 + random.IntN(25) {
			var path string
			for range random.IntN(4) {
				path += names[random.IntN(len(names))] + "/"
			}
			size := max(0, edges[random.IntN(len(edges))]+random.IntN(3)-1)
			put(t, dir, fmt.Sprint(path, files), make([]byte, size))
			files, total = files+1, total+int64(size)
		}
		wantPass(t, scrubbed(t, dir), files, total)
	}
}

func TestLinksAndSpecialFilesAreLeftAlone(t *testing.T) {
	dir, outside := t.TempDir(), t.TempDir()
	put(t, dir, "file", []byte("x"))
	put(t, outside, "file", []byte("outside"))
	for name, target := range map[string]string{"out": outside, "file link": outside + "/file", "loop": "loop", "nowhere": "absent"} {
		must(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	must(t, unix.Mkfifo(filepath.Join(dir, "fifo"), 0o644))
	wantPass(t, scrubbed(t, dir), 1, 1)
}

func TestHolesAreSkipped(t *testing.T) {
	dir := t.TempDir()
	f, err := os.Create(filepath.Join(dir, "sparse"))
	must(t, err)
	defer f.Close()
	must(t, f.Truncate(1<<40))
	_, err = f.WriteAt([]byte("x"), 1<<39)
	must(t, err)
	if r := scrubbed(t, dir); r.Files != 1 || r.Bytes == 0 || r.Bytes > largeRead {
		t.Errorf("got %+v", r)
	}
}

func TestDeeperThanAPathCanName(t *testing.T) {
	dir := testrig.MemoryFolder(t)
	root, err := os.OpenRoot(dir)
	must(t, err)
	defer root.Close()
	deep := strings.Repeat(strings.Repeat("d", 100)+"/", 100)
	must(t, root.MkdirAll(deep, 0o755))
	must(t, root.WriteFile(deep+"file", []byte("x"), 0o644))
	wantPass(t, scrubbed(t, dir), 1, 1)
}

func TestFilesThatComeAndGo(t *testing.T) {
	dir := testrig.MemoryFolder(t)
	ctx, stop := context.WithCancel(t.Context())
	var changing sync.WaitGroup
	defer changing.Wait()
	defer stop()
	changing.Go(func() {
		for random := rand.New(rand.NewPCG(1, 1)); ctx.Err() == nil; {
			path := filepath.Join(dir, fmt.Sprint(random.IntN(20)))
			os.RemoveAll(path)
			switch random.IntN(4) {
			case 0:
				os.MkdirAll(path+"/below", 0o755)
			case 1:
				os.Symlink("/", path)
			default:
				os.WriteFile(path, make([]byte, random.IntN(20_000)), 0o644)
			}
		}
	})
	for range 200 {
		if r := scrubbed(t, dir); r.Verdict != verdict.Pass {
			t.Fatalf("got %+v", r)
		}
	}
}

func TestStop(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	stop()
	if _, err := Folder(ctx, t.TempDir(), nil); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestFolderThatIsNotStored(t *testing.T) {
	if _, err := Folder(t.Context(), "/proc/self", nil); err == nil || !strings.Contains(err.Error(), "not stored on any medium") {
		t.Error(err)
	}
}

func TestOtherMountsAreCountedAndNotEntered(t *testing.T) {
	testrig.PrivateMounts(t)
	dir := t.TempDir()
	put(t, dir, "file", []byte("x"))
	other := filepath.Join(dir, "other")
	must(t, os.Mkdir(other, 0o755))
	must(t, unix.Mount("tmpfs", other, "tmpfs", 0, ""))
	defer unix.Unmount(other, unix.MNT_DETACH)
	put(t, other, "file", []byte("elsewhere"))
	r := scrubbed(t, dir)
	if wantPass(t, r, 1, 1); r.Mounts != 1 {
		t.Errorf("%d mounts", r.Mounts)
	}
}

// The file is in the page cache, and good there, when its block goes bad.
func TestBadBlockBehindTheCache(t *testing.T) {
	testrig.PrivateMounts(t)
	const at, size = largeRead + 5*4096, 3 * largeRead
	data := make([]byte, size)
	mark := []byte("the block that goes bad")
	copy(data[at:], mark)
	image := testrig.Image(t, t.TempDir(), 128<<20, "mkfs.btrfs", "-q")
	dir := testrig.Mount(t, "-o", "loop", image)
	put(t, dir, "below/bad", data)
	put(t, dir, "good", make([]byte, size))
	testrig.Run(t, "sync", "-f", dir)
	wantPass(t, scrubbed(t, dir), 2, 2*size)

	_, err := os.ReadFile(dir + "/below/bad")
	must(t, err)
	raw, err := os.ReadFile(image)
	must(t, err)
	f, err := os.OpenFile(image, os.O_WRONLY, 0)
	must(t, err)
	defer f.Close()
	_, err = f.WriteAt([]byte("?"), int64(bytes.Index(raw, mark)))
	must(t, err)
	_, err = os.ReadFile(dir + "/below/bad")
	must(t, err)

	r := scrubbed(t, dir)
	if r.Bad != 1 || r.Files != 2 || r.Findings[0].File != "below/bad" || *r.Findings[0].Range != (verdict.Range{Offset: at, Length: 4096}) {
		t.Errorf("got %+v", r)
	}
}

func TestDamagedExt4(t *testing.T) {
	for harm, want := range map[string]verdict.Finding{
		"zap_block -f below -p 255 0": {File: "below", Symptom: badFolder.Symptom},
		"clri below/file":             {File: "below/file", Symptom: badOpen.Symptom},
		"sif below/file block[0] 0":   {File: "below/file", Symptom: badOpen.Symptom},
		"sif link block[0] 0":         {File: "link", Symptom: badOpen.Symptom},
	} {
		t.Run(harm, func(t *testing.T) {
			testrig.PrivateMounts(t)
			source := t.TempDir()
			put(t, source, "below/file", make([]byte, 5000))
			put(t, source, "good", []byte("x"))
			must(t, os.Symlink(strings.Repeat("far/", 50), source+"/link"))
			image := testrig.Image(t, t.TempDir(), 16<<20, "mkfs.ext4", "-q", "-d", source)
			testrig.Run(t, "debugfs", "-w", "-R", harm, image)
			r := scrubbed(t, testrig.Mount(t, "-o", "loop,errors=continue", image))
			if r.Verdict != verdict.Fault || r.Bad != 1 || r.Findings[0].File != want.File || r.Findings[0].Symptom != want.Symptom {
				t.Errorf("got %+v", r)
			}
		})
	}
}

// Some kernels serve a short direct read through the page cache.
func TestCachedSmallFilesAreReadFromTheMedium(t *testing.T) {
	testrig.PrivateMounts(t)
	const files, size = 50, 3000
	dir := testrig.Mount(t, "-o", "loop", testrig.Image(t, t.TempDir(), 16<<20, "mkfs.ext4", "-q"))
	for i := range files {
		put(t, dir, fmt.Sprint(i), make([]byte, size))
	}
	testrig.Run(t, "sync", "-f", dir)
	var st unix.Stat_t
	must(t, unix.Stat(dir, &st))
	delivered := func() (sectors int64) {
		text, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/stat", unix.Major(uint64(st.Dev)), unix.Minor(uint64(st.Dev))))
		must(t, err)
		fmt.Sscan(string(text), new(int64), new(int64), &sectors)
		return 512 * sectors
	}
	before := delivered()
	wantPass(t, scrubbed(t, dir), files, files*size)
	if got := delivered() - before; got < files*size {
		t.Errorf("the device delivered only %d bytes", got)
	}
}
