package campaign

import (
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/churn-project/churn/internal/build"
	"github.com/churn-project/churn/internal/verdict"
)

// MaxCuts is the most cuts that a campaign makes.
const MaxCuts = 1_000_000

// Options describe a campaign.
type Options struct {
	Machine  string // "vm" or "board"
	Workload string
	// Settings are everything that decides what is tested. A campaign is only
	// resumed with the same ones; the other options may change.
	Settings []verdict.Fact
	Command  string
	// Dir is the evidence folder. Without it, one is named after the settings.
	Dir       string
	Cuts      int
	KeepGoing bool
	// Seed decides the moments of the cuts, and what a modelled drive keeps.
	// With 0, a new campaign draws one.
	Seed uint32
	// MaxDelay bounds the time from the first acknowledgement to the cut.
	MaxDelay time.Duration
	// OffTime is how long the power stays off once the acknowledgements stop.
	OffTime time.Duration
	// Patience is how long the writer may take to acknowledge something.
	Patience time.Duration

	// OnStep and OnCycle, if set, are told of progress.
	OnStep  func(cuts int, step Step)
	OnCycle func(Cycle)
}

// A Step is what the loop is doing.
type Step string

const (
	Booting   Step = "booting"
	Verifying Step = "verifying"
	Writing   Step = "writing"
	Cutting   Step = "cutting"
	Saving    Step = "saving the evidence"
)

// A Campaign is an evidence folder that is ready to be run.
type Campaign struct {
	options Options
	folder  *folder
	state   stored
	size    int64 // of the recorded cycles
	last    Cycle
	futile  int // cycles since the last cut that counted
	witness listener
	logs    logs
	machine Machine
	boot    string // the machine's boot id
	// prepared is set once the machine has described itself.
	prepared bool
	opened   time.Time
}

// Open begins a campaign, or resumes the one that is in the folder.
func Open(o Options) (*Campaign, error) {
	dir, err := filepath.Abs(cmp.Or(o.Dir, o.defaultFolder()))
	if err != nil {
		return nil, err
	}
	c := &Campaign{options: o, opened: time.Now()}
	if c.folder, err = claim(dir); err != nil {
		return nil, err
	}
	c.witness.folder = c.folder
	if err := c.load(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// defaultFolder returns a name that the same command arrives at again, until
// its campaign is complete: an old pass must not stand in for a new test.
func (o Options) defaultFolder() string {
	name := fmt.Sprintf("churn-cut-%s-%08x", o.Machine, crc32.ChecksumIEEE(fmt.Appendf(nil, "%q %d", o.Settings, o.Seed)))
	for n, dir := 2, name; o.Dir == ""; n, dir = n+1, fmt.Sprintf("%s-%d", name, n) {
		if s, _, err := read(dir, func(Cycle) {}); err != nil || s.Cuts < s.Planned {
			return dir
		}
	}
	return ""
}

func (c *Campaign) load() (err error) {
	o, s := c.options, &c.state
	*s, c.size, err = read(c.folder.dir, func(cycle Cycle) { c.last = cycle })
	switch {
	case err != nil && !errors.Is(err, ErrNone):
		return err
	case c.Resumed():
		if err = o.continues(&s.Result); err == nil {
			err = cmp.Or(c.witness.load(), c.folder.settle())
		}
	default: // whatever an earlier try left, it tested nothing
		*s = stored{Result: Result{Machine: o.Machine, Settings: o.Settings, Seed: cmp.Or(o.Seed, rand.Uint32N(1<<31)+1), Began: time.Now()}.blank()}
		err = errors.Join(os.RemoveAll(c.folder.path(machineName)), os.RemoveAll(c.folder.path(logsName)))
	}
	if err != nil {
		return err
	}
	s.Planned, s.Command, s.Evidence, s.Error = o.Cuts, o.Command, c.folder.dir, ""
	s.Tested = union(s.Tested, []verdict.Fact{{Name: "churn", Value: build.This().String()}, {Name: "workload", Value: o.Workload}})
	s.conclude()
	if err := c.folder.save(s); err != nil {
		return err
	}
	return Unsaved(makeFolder(c.folder.path(machineName)))
}

// continues refuses options that test something else than r did.
func (o Options) continues(r *Result) error {
	differs := func(what string) error {
		return fmt.Errorf("%s holds a campaign with another %s\nname another folder with --out, or resume that one with: %s", verdict.Name(r.Evidence), what, verdict.Name(r.Command))
	}
	if o.Machine != r.Machine {
		return differs("machine")
	}
	for _, f := range slices.Concat(o.Settings, r.Settings) {
		if !slices.Contains(o.Settings, f) || !slices.Contains(r.Settings, f) {
			return differs(f.Name)
		}
	}
	if o.Seed != 0 && o.Seed != r.Seed {
		return differs("--seed")
	}
	return nil
}

// Resumed reports whether the campaign has begun to write.
func (c *Campaign) Resumed() bool { return c.state.Resume.Recorded > 0 || c.state.Resume.Open != nil }

// Over reports whether there is nothing left to do, so that no machine is needed.
func (c *Campaign) Over() bool {
	s := &c.state
	return s.Resume.Open == nil && (s.Cuts >= s.Planned || c.last.faulty() && !c.options.KeepGoing && s.Resume.Reset < c.last.Number)
}

// Result returns the score so far. It must not be called during Run.
func (c *Campaign) Result() *Result { return &c.state.Result }

// Bench returns what the campaign's machine needs.
func (c *Campaign) Bench() Bench { return Bench{c.folder.path(machineName), &c.logs} }

// Close lets go of the folder.
func (c *Campaign) Close() error {
	c.logs.close()
	return c.folder.close()
}
