package sweep

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"time"

	"github.com/churn-project/churn/internal/agent"
	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/filesystem"
)

// Settings decide a sweep's answer, and are kept with it. A zero number stands
// for the default.
type Settings struct {
	Filesystem   string `json:"filesystem"`
	Size         int64  `json:"size"`
	MkfsOptions  string `json:"mkfs_options"`
	MountOptions string `json:"mount_options"`
	Wide         bool   `json:"wide"`
	Operations   int    `json:"operations"`
	crash.Model
	Budget int    `json:"budget"`
	Seed   uint64 `json:"seed"`
	// Shard counts from 1 to Shards.
	Shard     int  `json:"shard"`
	Shards    int  `json:"shards"`
	AllowLost bool `json:"allow_lost"`
	VM        bool `json:"vm"`
	// Kernel and Accel are those flags, if they were given.
	Kernel string `json:"kernel,omitempty"`
	Accel  string `json:"accel,omitempty"`
	Commands
}

// Commands are the user's lines for the shell.
type Commands struct {
	Setup  string `json:"setup,omitempty"`
	Run    string `json:"run,omitempty"`
	Verify string `json:"verify,omitempty"`
	Mkfs   string `json:"mkfs,omitempty"`
	Mount  string `json:"mount,omitempty"`
	Fsck   string `json:"fsck,omitempty"`
}

// Judging returns those of the commands that judging a state runs, each after its flag.
func (c Commands) Judging() (words []string) {
	for _, pair := range [][]string{{"--verify", c.Verify}, {"--mount", c.Mount}, {"--fsck", c.Fsck}} {
		if pair[1] != "" {
			words = append(words, pair...)
		}
	}
	return words
}

// The limits of a sweep.
const (
	MaxStates     = 10_000_000
	MaxOperations = 1_000_000
	MaxJobs       = 256
	MaxSize       = 1 << 40
	DefaultLimit  = time.Minute
)

// budget returns the number of states to judge of a recording with so many
// writes. The default takes some ten seconds on two cores. A short program has
// few states that differ in anything that matters, and gets its answer sooner.
func (s *subject) budget(writes int) int {
	usual := cmp.Or(map[string]int{"xfs": 1600, "btrfs": 2000}[s.Filesystem], 2800)
	switch {
	case s.Budget > 0:
		return s.Budget
	case s.VM:
		return 200
	case s.Run != "" || len(s.Judging()) > 0:
		return min(max(500, 4*writes), usual)
	}
	return usual
}

// A subject is one filesystem to sweep, with the defaults filled in.
type subject struct {
	Settings
	Rig
	fs    *filesystem.Type // nil for one that churn does not know
	mount agent.Mount
}

var plainName = regexp.MustCompile(`^\w[\w.+-]{0,63}$`)

// newSubject refuses, before any work, what cannot be swept.
func newSubject(settings Settings, rig Rig, record bool) (*subject, error) {
	s := &subject{Settings: settings, Rig: rig}
	s.VM, s.Limit, s.Progress = rig.Guest != nil, cmp.Or(rig.Limit, DefaultLimit), cmp.Or(rig.Progress, new(Progress))
	s.Shard, s.Shards = max(s.Shard, 1), max(s.Shards, 1)
	if err := s.Model.Check(); err != nil {
		return nil, err
	}
	fs, unknown := filesystem.Named(s.Filesystem)
	rules := cmp.Or(fs, new(filesystem.Type))
	switch {
	case unknown != nil && (s.Mkfs == "" && record || s.Mount == "" || !plainName.MatchString(s.Filesystem)):
		return nil, fmt.Errorf("%w\nor describe your own with --mkfs, --mount and --fsck", unknown)
	case s.VM && s.Commands != Commands{}:
		return nil, errors.New("--vm runs only churn's own workloads, since the guest has no shell\nleave out --vm, and run it with sudo")
	case s.Mkfs != "" && s.MkfsOptions != "":
		return nil, errors.New("--mkfs-options has no effect on --mkfs\nput the options in the command")
	case s.Mount != "" && s.MountOptions != "":
		return nil, errors.New("--mount-options has no effect on --mount\nput the options in the command")
	}
	options, err := rules.MountOptions(s.MountOptions)
	if err != nil {
		return nil, err
	}
	s.fs, s.Size, s.mount = fs, cmp.Or(s.Size, rules.Size, 256<<20), agent.Mount{Type: s.Filesystem, Options: options}
	if s.Mount != "" {
		s.mount = agent.Mount{Command: &agent.Command{Line: s.Mount, Limit: s.Limit}}
	}
	// Much of a state's time is the kernel waiting, so there are more jobs than cores.
	if s.Jobs = cmp.Or(s.Jobs, min(4*runtime.GOMAXPROCS(0), 64)); s.VM {
		s.Jobs = max(rig.Jobs, 1)
	} else if s.Filesystem == "btrfs" && !agent.BtrfsCopies() {
		s.Jobs = 1
	}
	return s, s.need(record)
}

func (s *subject) need(record bool) error {
	var missing []error
	if !s.VM {
		if missing = append(missing, agent.Need()); missing[0] != nil && s.Commands == (Commands{}) {
			missing[0] = fmt.Errorf("%w\nor do without, inside QEMU: --vm", missing[0])
		}
	}
	if s.fs != nil && s.Mkfs == "" && record {
		missing = append(missing, s.fs.NeedMkfs())
	}
	if s.fs != nil && s.Fsck == "" {
		missing = append(missing, s.fs.NeedChecker())
	}
	return errors.Join(missing...)
}
