package campaign

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
	"github.com/gofrs/flock"
)

// The names in an evidence folder.
const (
	resultName  = "result.json"
	cyclesName  = "cycles.jsonl"
	witnessName = "witness.log"
	lockName    = "campaign.lock"
	machineName = "machine"
	logsName    = "cycles"
	consoleName = "console.log"
	kernelName  = "kernel.log"
)

// CycleFolder returns the path, inside an evidence folder, of a cycle's logs.
// Those of the first boot are cycle 0's.
func CycleFolder(number int) string { return filepath.Join(logsName, fmt.Sprintf("%06d", number)) }

// stored is the content of result.json. The cycles' own file is appended to
// first and has the last word: the counts are made again from it.
type stored struct {
	Result
	Resume position `json:"resume"`
}

// A position is how far the loop has got.
type position struct {
	Recorded int `json:"recorded"` // cycles
	// Open is the cycle that has begun, and is yet to be recorded.
	Open *attempt `json:"open,omitempty"`
	// Saved and Reset are the last faulty cycles that these were done for.
	Saved int `json:"saved,omitempty"`
	Reset int `json:"reset,omitempty"`
}

// An attempt is a cycle that is under way.
type attempt struct {
	Number int       `json:"cycle"`
	Boot   string    `json:"boot_id"`
	Began  time.Time `json:"began"`
	// Ordered is when the power was to go off. Cut is set once it is seen to have.
	Ordered time.Time `json:"ordered,omitzero"`
	Cut     bool      `json:"cut,omitempty"`
	// Acknowledged is what the witness had by then, should its file be damaged.
	Acknowledged uint64 `json:"acknowledged,omitempty"`
}

// ErrNone is returned for a folder that holds no campaign.
var ErrNone = errors.New("holds no campaign")

// Load reads the campaign in an evidence folder, with all its cycles and
// findings. The campaign may be running.
func Load(dir string) (*Result, error) {
	var cycles []Cycle
	findings := []Finding{}
	s, _, err := read(dir, func(c Cycle) {
		cycles = append(cycles, c)
		for _, f := range c.Findings {
			findings = append(findings, Finding{c.Number, f})
		}
	})
	if err != nil {
		return nil, err
	}
	s.Cycles, s.Findings = cycles, findings
	return &s.Result, nil
}

// read passes each recorded cycle to visit, and returns the state after them
// and the number of bytes that they take.
func read(dir string, visit func(Cycle)) (s stored, size int64, err error) {
	damaged := func(name, how string) error {
		return fmt.Errorf("%s is damaged: %s\nkeep the folder, and start a new campaign with another --out", verdict.Name(filepath.Join(dir, name)), how)
	}
	text, err := os.ReadFile(filepath.Join(dir, resultName))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return s, 0, err
	}
	var old stored
	bad := json.Unmarshal(plain(text), &old)
	_, noCycles := os.Stat(filepath.Join(dir, cyclesName))
	switch {
	case old.Machine == "" && noCycles != nil:
		return s, 0, fmt.Errorf("%s %w", verdict.Name(dir), ErrNone)
	case old.Version > verdict.JSONVersion:
		return s, 0, fmt.Errorf("a newer churn made the campaign in %s\nupgrade churn to use it", verdict.Name(dir))
	case bad != nil || old.Machine == "" || old.Version < 1:
		return s, 0, damaged(resultName, "it is not a campaign's result")
	}
	s = stored{old.Result.blank(), old.Resume}
	s.Evidence, s.Resume.Recorded = dir, 0
	if f, err := os.Open(filepath.Join(dir, cyclesName)); err == nil {
		defer f.Close()
		for lines := bufio.NewReader(f); ; {
			line, err := lines.ReadBytes('\n')
			if err != nil && err != io.EOF {
				return s, 0, err
			}
			if err == nil && len(plain(line)) == 0 {
				size += int64(len(line))
				continue
			}
			var c Cycle
			if err != nil || json.Unmarshal(plain(line), &c) != nil || c.Number != s.Resume.Recorded+1 || !c.coherent() {
				break // an interrupted append, unless the result knows better
			}
			if s.count(c); c.Number == old.Resume.Recorded && (s.Cuts != old.Cuts || s.Acknowledged != old.Acknowledged || !maps.Equal(s.Outcomes, old.Outcomes)) {
				return s, 0, damaged(cyclesName, "it does not add up to the result")
			}
			size += int64(len(line))
			visit(c)
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return s, 0, err
	}
	if s.Resume.Recorded < old.Resume.Recorded {
		return s, 0, damaged(cyclesName, fmt.Sprintf("cycle %d of %d cannot be read", s.Resume.Recorded+1, old.Resume.Recorded))
	}
	if old.Verdict == verdict.Fault && s.Verdict != verdict.Fault {
		return s, 0, damaged(cyclesName, "it lacks the fault that the result has")
	}
	if open := s.Resume.Open; open != nil && open.Number != s.Resume.Recorded+1 {
		return s, 0, damaged(resultName, "its open cycle is not the next one")
	}
	return s, size, nil
}

// plain returns JSON without what an editor may have put around it.
func plain(text []byte) []byte { return bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff"))) }

// blank returns the result as it was before its first cycle.
func (r Result) blank() Result {
	b := Result{
		Findings: []Finding{}, Outcomes: map[Outcome]int{}, Kinds: map[verdict.Kind]int{}, Notes: []string{},
		Tested: append([]verdict.Fact{}, r.Tested...), NotChecked: append([]string{}, r.NotChecked...),
		Machine: r.Machine, Planned: r.Planned, Settings: r.Settings, Command: r.Command, Seed: r.Seed, Began: r.Began, Error: r.Error,
	}
	b.conclude()
	return b
}

func (s *stored) count(c Cycle) {
	s.add(c)
	s.Resume.Recorded = c.Number
	if s.Resume.Open != nil && s.Resume.Open.Number == c.Number {
		s.Resume.Open = nil
	}
}

// A folder is an evidence folder, locked.
type folder struct {
	dir   string
	files volume.Folder
	lock  *flock.Flock
}

// claim makes or locks a folder that is empty or a campaign's.
func claim(dir string) (*folder, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("cannot use the evidence folder: %w", err)
	}
	if slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() != lockName && e.Name() != resultName+volume.Draft }) {
		if _, _, err := read(dir, func(Cycle) {}); errors.Is(err, ErrNone) {
			return nil, fmt.Errorf("%s holds something other than a campaign, so it is left alone\nname a new or empty folder with --out", verdict.Name(dir))
		} else if err != nil {
			return nil, err
		}
	}
	if err := makeFolder(dir); err != nil {
		return nil, fmt.Errorf("cannot make the evidence folder: %w", err)
	}
	f := &folder{dir: dir, lock: flock.New(filepath.Join(dir, lockName))}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("cannot lock the evidence folder: %w", err)
	} else if !locked {
		return nil, fmt.Errorf("another campaign is running in %s\nwait for it, or name another folder with --out", verdict.Name(dir))
	}
	if f.files, err = volume.Open(dir); err != nil {
		return nil, errors.Join(err, f.lock.Close())
	}
	return f, nil
}

// makeFolder makes a folder, and its name durable.
func makeFolder(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	parent, err := volume.Open(filepath.Dir(dir))
	if err != nil {
		return nil // a parent that cannot be read cannot be synced
	}
	defer parent.Close()
	return volume.SyncNames(parent, ".")
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) close() error { return errors.Join(f.files.Close(), f.lock.Close()) }

func (f *folder) save(s *stored) error {
	text, err := json.MarshalIndent(s, "", "\t")
	if err == nil {
		err = volume.ReplaceFile(f.files, resultName, append(text, '\n'))
	}
	return Unsaved(err)
}

// append adds a cycle at an offset, in place of anything that an interruption
// left there, and returns the new size.
func (f *folder) append(c Cycle, at int64) (int64, error) {
	line, err := json.Marshal(c)
	if err != nil {
		return at, err
	}
	file, err := f.files.Open(cyclesName, volume.Create)
	if err != nil {
		return at, Unsaved(err)
	}
	defer file.Close()
	line = append(line, '\n')
	if err = file.Truncate(at); err == nil {
		_, err = file.WriteAt(line, at)
	}
	if err == nil {
		err = file.Sync()
	}
	if err == nil && at == 0 {
		err = volume.SyncNames(f.files, ".")
	}
	return at + int64(len(line)), Unsaved(err)
}

// settle makes durable a cycle that a killed process had appended and not synced.
func (f *folder) settle() error {
	file, err := f.files.Open(cyclesName, volume.Flush)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return Unsaved(err)
	}
	defer file.Close()
	return Unsaved(file.Sync())
}

// errUnsaved marks trouble with the evidence folder, which is neither the
// rig's fault nor the subject's, and leaves a cycle open.
var errUnsaved = errors.New("cannot save the evidence")

// Unsaved marks an error, if there is one, as trouble with the evidence folder.
func Unsaved(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w\nmake room or mend that, then run the same command to resume", errUnsaved, err)
}
