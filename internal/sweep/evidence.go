package sweep

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/churn-project/churn/internal/verdict"
)

// ErrNoEvidence is returned for a folder that no sweep made.
var ErrNoEvidence = errors.New("holds no evidence of a sweep")

// Evidence is what one sweep kept. Nothing in it is ever run.
type Evidence struct {
	*Result
	dir   string
	named []string // all the filesystems of its command
	tape  *tape
}

// Open reads the evidence of one sweep, and checks that it is whole.
func Open(ctx context.Context, dir string) (*Evidence, error) {
	s, err := readResult(dir)
	if dirs := parts(dir); errors.Is(err, ErrNoEvidence) && len(dirs) > 0 {
		return nil, fmt.Errorf("%s holds a folder for each filesystem\nname one of: %s", dir, strings.Join(dirs, ", "))
	} else if err != nil {
		return nil, err
	}
	e := &Evidence{Result: s.Result, dir: dir, named: s.Named}
	if e.tape, err = openTape(ctx, filepath.Join(dir, baseName), filepath.Join(dir, logName)); err == nil {
		err = e.read(s)
	}
	if err != nil {
		e.Close()
		return nil, fmt.Errorf("the evidence in %s is damaged: %w", dir, err)
	}
	e.locate(dir) // it may have moved
	return e, nil
}

func (e *Evidence) Close() { e.tape.close() }

func readResult(dir string) (*stored, error) {
	if _, err := os.Stat(dir); err != nil {
		return nil, err
	}
	f, err := openDisk(filepath.Join(dir, resultName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s %w, or only the part that an interrupted one had saved", dir, ErrNoEvidence)
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.NewSectionReader(f, 0, 256<<20))
	if err != nil {
		return nil, err
	}
	var version struct {
		Format int `json:"sweep_evidence"`
	}
	if json.Unmarshal(text, &version) == nil && version.Format == 0 {
		return nil, fmt.Errorf("%s %w", dir, ErrNoEvidence)
	} else if version.Format > EvidenceVersion {
		return nil, fmt.Errorf("a newer churn made the evidence in %s\nupgrade churn to read it", dir)
	}
	s := &stored{Result: new(Result)}
	if err = json.Unmarshal(text, s); err == nil && (len(s.Sweeps) != 1 || s.Sweeps[0] == nil) {
		err = errors.New("it does not describe one sweep")
	}
	if err != nil {
		return nil, fmt.Errorf("the evidence in %s is damaged: %s: %w", dir, resultName, err)
	}
	return s, nil
}

func (e *Evidence) read(s *stored) error {
	switch base, log, err := e.tape.sums(); {
	case err != nil:
		return err
	case base != s.BaseSum:
		return fmt.Errorf("%s has changed, as it does when it is mounted", baseName)
	case log != s.LogSum:
		return fmt.Errorf("%s has changed", logName)
	}
	sweep := s.Sweeps[0]
	if err := e.tape.play(sweep.Settings.Model); err != nil {
		return err
	}
	sweep.Timeline = e.tape.takes.timeline(nil)
	f, err := openDisk(filepath.Join(e.dir, statesName))
	if err != nil {
		return err
	}
	defer f.Close()
	lines := bufio.NewScanner(io.NewSectionReader(f, 0, f.Size()))
	for lines.Buffer(nil, 16<<20); lines.Scan(); {
		words := strings.Fields(lines.Text())
		if len(words) == 0 {
			continue
		}
		state, _, err := e.tape.takes.parse(words[0])
		if err != nil {
			return fmt.Errorf("%s: %w", statesName, err)
		}
		o := Outcome{State: words[0], Writes: state.End}
		for _, kind := range words[1:] {
			o.Kinds = append(o.Kinds, verdict.Kind(kind))
		}
		sweep.Timeline.Outcomes = append(sweep.Timeline.Outcomes, o)
	}
	if n := len(sweep.Timeline.Outcomes); lines.Err() == nil && n != sweep.States {
		return fmt.Errorf("%s has %d of the %d states", statesName, n, sweep.States)
	}
	if lines.Err() == nil && !consistent(sweep, s.Of(sweep)) {
		return errors.New("its verdict, its findings and its states disagree")
	}
	return lines.Err()
}

// parts returns the folders of a sweep of several filesystems.
func parts(dir string) (dirs []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(dir, entry.Name(), logName)); err == nil {
			dirs = append(dirs, filepath.Join(dir, entry.Name()))
		}
	}
	return dirs
}

// Load returns the result that a folder holds, of one filesystem or of several.
// The error is [ErrNoEvidence] if no sweep made the folder.
func Load(ctx context.Context, dir string) (result *Result, err error) {
	dirs := parts(dir)
	if _, err := readResult(dir); !errors.Is(err, ErrNoEvidence) || len(dirs) == 0 {
		dirs = []string{dir}
	}
	var named, found []string
	for _, part := range dirs {
		e, err := Open(ctx, part)
		if err != nil {
			return nil, err
		}
		if e.Close(); result == nil {
			result = newResult(e.Command)
			result.Churn = e.Churn
		}
		name := e.Sweeps[0].Settings.Filesystem
		if slices.Contains(found, name) {
			return nil, fmt.Errorf("%s holds more than one sweep of %s\nname the folder of one, such as %s", dir, name, part)
		}
		result.merge(e.Result)
		named, found = append(named, e.named...), append(found, name)
	}
	for _, name := range named {
		if dirs[0] != dir && result.Verdict == verdict.Pass && !slices.Contains(found, name) {
			return nil, fmt.Errorf("%s lacks the sweep of %s, so there is no verdict on the whole\nname the folder of one, such as %s", dir, name, dirs[0])
		}
	}
	slices.SortStableFunc(result.Sweeps, func(a, b *Sweep) int {
		return slices.Index(named, a.Settings.Filesystem) - slices.Index(named, b.Settings.Filesystem)
	})
	return result, nil
}

// Export writes a state as a plain image, to a file that must not exist.
func (e *Evidence) Export(ctx context.Context, id, path string) error {
	s, place, err := e.tape.takes.parse(id)
	if err != nil {
		return err
	}
	if err = writeNew(path, imageOf(ctx, e.tape.takes[place].Image(s))); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and churn overwrites nothing\nname a new file with --image", path)
	}
	return err
}

// Replay judges one state again, with the commands that are given now.
func (e *Evidence) Replay(ctx context.Context, id string, given Commands, rig Rig) (*Result, error) {
	began := time.Now()
	state, place, err := e.tape.takes.parse(id)
	if err != nil {
		return nil, err
	}
	settings := e.Sweeps[0].Settings
	for words := settings.Judging(); len(words) > 0; words = words[2:] {
		if !slices.Contains(given.Judging(), words[0]) {
			return nil, fmt.Errorf("this state was judged with a %s command, and replay runs no command that it finds in evidence\nread it, and if you trust it, give it again:\n%s",
				words[0], replayCommand(e.dir, id, settings))
		}
	}
	settings.Commands, settings.Shard, settings.Shards, rig.Jobs = given, 1, 1, 1
	s, err := newSubject(settings, rig, false)
	if err != nil {
		return nil, err
	}
	crew := &crew{subject: s}
	defer crew.close()
	search, err := newSearch(ctx, crew, e.tape.takes[place:place+1])
	if err != nil {
		return nil, err
	}
	y, err := search.judge(ctx, []point{{search.trials[0], state}})
	if err != nil && err != errHangs {
		return nil, err
	}
	result := newResult(e.Command)
	sweep, findings := search.summary(y, y.ordered(), false)
	sweep.Seconds = time.Since(began).Round(time.Millisecond).Seconds()
	result.add(sweep, findings)
	result.locate(e.dir)
	return result, nil
}
