package sweep

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/churn-project/churn/internal/agent"
	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
)

// EvidenceVersion is the version of the evidence folder's format.
const EvidenceVersion = 1

// The files of one sweep's evidence. The result is written last, so a folder
// that has one is whole.
const (
	baseName, logName = "base.img", "writes.log"
	statesName        = "states.txt"
	resultName        = "result.json"
)

// stored is what result.json holds.
type stored struct {
	*Result
	Format  int      `json:"sweep_evidence"`
	Named   []string `json:"filesystems"` // all that the command named
	BaseSum uint32   `json:"base_crc32c"`
	LogSum  uint32   `json:"log_crc32c"`
}

// A folder is where evidence goes: that of several sweeps in a folder each.
type folder struct {
	path   string // empty until there is one
	wanted bool
	named  []string
	made   bool
}

// newFolder claims the folder that the user named, if any, before any work.
func newFolder(path string, named []string) (*folder, error) {
	f := &folder{path: path, wanted: path != "", named: named}
	if !f.wanted {
		return f, nil
	}
	switch entries, err := os.ReadDir(path); {
	case len(entries) > 0:
		return nil, fmt.Errorf("%s is not empty, and churn overwrites nothing\nname a new folder with --out", path)
	case errors.Is(err, fs.ErrNotExist):
		f.made = true
		return f, cmp.Or(os.MkdirAll(filepath.Dir(path), 0o777), mkdir(path))
	default:
		return f, err
	}
}

// tidy removes the folder if it was made for nothing.
func (f *folder) tidy() {
	if f.made {
		os.Remove(f.path)
	}
}

func mkdir(path string) error {
	err := os.Mkdir(path, 0o777)
	if err == nil {
		Give(path)
	}
	return err
}

// Give hands a file that was made under sudo to the user who called it.
func Give(path string) {
	if u := agent.Invoker(); u != nil {
		os.Lchown(path, u.UID, u.GID)
	}
}

// place returns the folder for one filesystem's evidence.
func (f *folder) place(filesystem string) (string, error) {
	for n := 1; f.path == ""; n++ {
		name := "churn-sweep-" + time.Now().Format("20060102-150405")
		if n > 1 {
			name += fmt.Sprintf("-%d", n)
		}
		if err := mkdir(name); err == nil {
			f.path, f.made = name, true
		} else if !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}
	if len(f.named) == 1 {
		return f.path, nil
	}
	dir := filepath.Join(f.path, filesystem)
	return dir, mkdir(dir)
}

// save keeps a tape and the result of its one sweep, durably, and notes where.
func (f *folder) save(t *tape, r *Result) error {
	s := r.Sweeps[0]
	dir, err := f.place(s.Settings.Filesystem)
	if err == nil {
		r.locate(dir)
		err = writeEvidence(dir, t, stored{Result: r, Format: EvidenceVersion, Named: f.named})
	}
	if err != nil {
		r.locate("")
		return fmt.Errorf("cannot keep the evidence: %w\nname a folder with room with --out", err)
	}
	return nil
}

// locate says that the evidence of a result's one sweep is in dir, or nowhere.
func (r *Result) locate(dir string) {
	s := r.Sweeps[0]
	s.Evidence = dir
	for i, f := range r.Findings {
		if r.Findings[i].Replay = ""; dir != "" {
			r.Findings[i].Replay = replayCommand(dir, f.State, s.Settings)
		}
	}
}

func replayCommand(dir, state string, s Settings) string {
	if dir[0] == '-' {
		dir = "./" + dir
	}
	line := "sudo churn replay"
	words := append([]string{dir, state}, s.Judging()...)
	if s.VM {
		line, words = "churn replay", append(words, "--vm")
		for _, flag := range [][]string{{"--kernel", s.Kernel}, {"--accel", s.Accel}} {
			if flag[1] != "" {
				words = append(words, flag...)
			}
		}
	}
	for _, word := range words {
		line += " " + verdict.Pasteable(word)
	}
	return line
}

func writeEvidence(dir string, t *tape, s stored) (err error) {
	var written []string
	create := func(name string, fill func(*os.File) error) {
		if path := filepath.Join(dir, name); err == nil {
			if err = writeNew(path, fill); err == nil {
				written = append(written, path)
			}
		}
	}
	s.BaseSum, s.LogSum, err = t.sums()
	create(baseName, imageOf(context.Background(), t.base))
	create(logName, func(f *os.File) error {
		_, err := io.Copy(f, t.usedLog())
		return err
	})
	create(statesName, func(f *os.File) error {
		w := bufio.NewWriter(f)
		for _, o := range s.Sweeps[0].Timeline.Outcomes {
			w.WriteString(o.State)
			for _, kind := range o.Kinds {
				w.WriteString(" " + string(kind))
			}
			w.WriteString("\n")
		}
		return w.Flush()
	})
	create(resultName, func(f *os.File) error {
		out := json.NewEncoder(f)
		out.SetEscapeHTML(false)
		out.SetIndent("", "  ")
		return out.Encode(s)
	})
	if err != nil {
		for _, path := range written {
			os.Remove(path)
		}
		return err
	}
	for _, path := range []string{dir, filepath.Dir(dir), filepath.Dir(filepath.Dir(dir))} {
		volume.SyncNamesAt(path) // a parent may not be readable
	}
	return nil
}

// writeNew makes a file that must not exist yet, and leaves it whole or not at all.
func writeNew(path string, fill func(*os.File) error) error {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	Give(path)
	if err = cmp.Or(fill(f), f.Sync(), f.Close()); err != nil {
		os.Remove(path)
	}
	return err
}

// imageOf fills a file with a disk, leaving holes for its zeros.
func imageOf(ctx context.Context, disk crash.Disk) func(*os.File) error {
	return func(f *os.File) error {
		image, err := blockdev.Sized(f, disk.Size())
		if err != nil {
			return err
		}
		return image.Become(ctx, disk)
	}
}

// usedLog is the log without the rest of the device that it may be on.
func (t *tape) usedLog() *io.SectionReader {
	size := t.log.Size()
	if n := len(t.entries); n > 0 {
		size = t.entries[n-1].End()
	}
	return io.NewSectionReader(t.log, 0, size)
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// sums returns checksums of the base and the log. That of the base leaves out
// its pages of zeros, so it does not depend on where a copy has holes.
func (t *tape) sums() (base, log uint32, err error) {
	sum := crc32.New(castagnoli)
	if _, err := io.CopyBuffer(sum, t.usedLog(), make([]byte, 1<<20)); err != nil {
		return 0, 0, err
	}
	log = sum.Sum32()
	data, err := t.base.Data()
	sum.Reset()
	const page = 4096
	var buffer, zeros [page]byte
	var next int64
	for _, e := range data {
		next = max(next, e.From/page*page)
		for pages := bufio.NewReaderSize(io.NewSectionReader(t.base, next, t.base.Size()-next), int(min(e.Len(), 1<<20))); next < e.To; next += page {
			n, err := io.ReadFull(pages, buffer[:min(page, t.base.Size()-next)])
			if err != nil {
				return 0, 0, err
			}
			if !bytes.Equal(buffer[:n], zeros[:n]) {
				binary.Write(sum, binary.LittleEndian, next)
				sum.Write(buffer[:n])
			}
		}
	}
	binary.Write(sum, binary.LittleEndian, t.base.Size())
	return sum.Sum32(), log, err
}
