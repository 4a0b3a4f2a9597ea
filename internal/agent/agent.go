// Package agent is the process that touches a mounted volume, on behalf of one
// that must not: a churn that serves the disk would wait for itself, and one
// outside a virtual machine cannot reach it.
//
// [Start] one here, or [Attach] to one that runs [Serve] elsewhere. An agent
// has one device and does one thing at a time. When the context of a call ends,
// so does the agent.
package agent

import (
	"cmp"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/scrub"
	"github.com/churn-project/churn/internal/tree"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/witness"
)

// Where an agent keeps things. Only it and its commands see them.
const (
	home = "/run/churn"
	// Volume is the mount point. The folders that calls name are relative to it.
	Volume = home + "/volume"
	// Acked is the file that holds [Command.Acked].
	Acked = home + "/acked"
)

// An Agent is the near end of one.
type Agent struct {
	out   *gob.Encoder
	in    *gob.Decoder
	close func() error
	// trouble, if set, returns what has gone wrong with the drive under it.
	trouble func() error
}

// Attach speaks to the agent at the other end of conn. Closing conn must end the
// agent, and any read of conn.
func Attach(conn io.ReadWriteCloser) *Agent {
	return &Agent{out: gob.NewEncoder(conn), in: gob.NewDecoder(conn), close: sync.OnceValue(conn.Close)}
}

// Close ends the agent and all that it started, without unmounting cleanly.
func (a *Agent) Close() error { return a.close() }

// ErrGone is returned, along with the connection's error, once an agent is dead.
var ErrGone = errors.New("the process that holds the volume has died")

// An Error is one that the agent met.
type Error struct {
	Text  string
	Errno syscall.Errno // 0 if none is behind it
}

func (e *Error) Error() string        { return e.Text }
func (e *Error) Is(target error) bool { return e.Errno != 0 && errors.Is(e.Errno, target) }

// A MountError says that the volume itself would not mount.
type MountError struct {
	Text, Log string
	TimedOut  bool // a mount command met its limit
}

func (e *MountError) Error() string { return e.Text }

// Finding returns the error as what it says of the volume.
func (e *MountError) Finding() verdict.Finding {
	return verdict.Finding{Kind: verdict.Unmountable, Symptom: e.Text, Detail: e.Text, Output: e.Log}
}

// A request has one field set.
type request struct {
	Mount    *Mount
	Write    *Workload
	Verify   *verification
	Run      *Command
	Check    string // a filesystem
	Simple   string // the name of a call that takes at most a folder or a number
	Dir      string
	Number   int
	Continue bool // the answer to a reply that waits for one
}

type verification struct{ Lines []witness.Line }

// verified is a report together with the part that its JSON leaves out.
type verified struct {
	*verify.Report
	Manifest *scratch.Manifest
}

// A reply ends a call, unless More is set.
type reply struct {
	More       bool
	Err        *Error
	MountError *MountError
	Line       witness.Line
	Progress   [3]int64
	Texts      []string
	JSON       []byte // for what gob would mangle: a pointer to zero, an empty list
	Ran        Ran
	Findings   []verdict.Finding
	Snapshot   tree.Snapshot
}

// call makes a request, and passes the replies before the last to more.
func (a *Agent) call(ctx context.Context, q request, more func(*reply) error) (r *reply, err error) {
	defer context.AfterFunc(ctx, func() { a.close() })()
	for err = a.out.Encode(q); err == nil; err = more(r) {
		r = new(reply)
		if err = a.in.Decode(r); err != nil || !r.More {
			break
		}
	}
	if a.trouble != nil && a.trouble() != nil {
		return new(reply), fmt.Errorf("the disk image failed: %w", a.trouble())
	}
	switch {
	case ctx.Err() != nil:
		a.close()
		return new(reply), ctx.Err()
	case err != nil:
		a.close()
		return new(reply), fmt.Errorf("%w (%w)", ErrGone, err)
	case r.MountError != nil:
		return r, r.MountError
	case r.Err != nil:
		return r, r.Err
	}
	return r, nil
}

func (a *Agent) simple(ctx context.Context, name, dir string) (*reply, error) {
	return a.call(ctx, request{Simple: name, Dir: dir}, nil)
}

// Ping returns once the agent answers.
func (a *Agent) Ping(ctx context.Context) error {
	_, err := a.simple(ctx, "ping", "")
	return err
}

// Pin keeps the agent, and what it starts, to the nth of its processors, counting
// round. Most of a mount is hand-offs between threads, which are cheapest there.
func (a *Agent) Pin(ctx context.Context, n int) error {
	_, err := a.call(ctx, request{Simple: "pin", Number: n}, nil)
	return err
}

// Kernel returns the release of the kernel that the agent runs on.
func (a *Agent) Kernel(ctx context.Context) (string, error) {
	r, err := a.simple(ctx, "kernel", "")
	return cmp.Or(r.Texts...), err
}

// A Mount is a filesystem and its comma-separated options, or else a command.
type Mount struct {
	Type, Options string
	Command       *Command
}

// Mount mounts the device as it is now, and returns what the kernel logged of
// it. The error is a [*MountError] if the volume is to blame.
func (a *Agent) Mount(ctx context.Context, m Mount) (log string, err error) {
	r, err := a.call(ctx, request{Mount: &m}, nil)
	return cmp.Or(r.Texts...), err
}

// Unmount returns once all that the volume will write has reached the drive.
func (a *Agent) Unmount(ctx context.Context) error {
	_, err := a.simple(ctx, "unmount", "")
	return err
}

// Settle writes back all that is dirty, the metadata first, as happens on a
// machine where something else syncs.
func (a *Agent) Settle(ctx context.Context) error {
	_, err := a.simple(ctx, "settle", "")
	return err
}

// A Workload is churn's own writer, in the top folder of the volume.
type Workload struct {
	Wide bool
	// Lockstep holds each lane up until its acknowledgement has been heard.
	Lockstep bool
}

// Write runs a workload and passes on its witness lines. In lockstep it finishes
// the run once heard returns false; otherwise it goes on as long as it can. It
// returns the lanes that the volume cannot support.
func (a *Agent) Write(ctx context.Context, w Workload, heard func(witness.Line) (more bool)) (leftOut []string, err error) {
	r, err := a.call(ctx, request{Write: &w}, func(r *reply) error {
		if more := heard(r.Line); w.Lockstep {
			return a.out.Encode(request{Continue: more})
		}
		return nil
	})
	return r.Texts, err
}

// Verify holds the scratch in dir against witness lines. The report is nil if
// there is no whole scratch and the lines show none.
func (a *Agent) Verify(ctx context.Context, dir string, lines []witness.Line) (*verify.Report, error) {
	r, err := a.call(ctx, request{Verify: &verification{lines}, Dir: dir}, nil)
	if err != nil || r.JSON == nil {
		return nil, err
	}
	v := verified{Report: new(verify.Report)}
	err = json.Unmarshal(r.JSON, &v)
	v.Report.Manifest = v.Manifest
	return v.Report, err
}

// Tear plants a torn file in the scratch in dir.
func (a *Agent) Tear(ctx context.Context, dir string) error {
	_, err := a.simple(ctx, "tear", dir)
	return err
}

// Find returns the folder nearest the top that holds a scratch, or "".
func (a *Agent) Find(ctx context.Context) (dir string, err error) {
	r, err := a.simple(ctx, "find", "")
	return cmp.Or(r.Texts...), err
}

// Scrub is [scrub.Folder] for the whole volume.
func (a *Agent) Scrub(ctx context.Context, p *scrub.Progress) (*scrub.Report, error) {
	r, err := a.call(ctx, request{Simple: "scrub"}, func(r *reply) error {
		if p != nil {
			p.Files.Store(r.Progress[0])
			p.Bytes.Store(r.Progress[1])
			p.Total.Store(r.Progress[2])
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	report := new(scrub.Report)
	return report, json.Unmarshal(r.JSON, report)
}

// Check is [filesystem.Type.Check] on the disk, which must not be mounted.
func (a *Agent) Check(ctx context.Context, t *filesystem.Type) (findings []verdict.Finding, output string, err error) {
	r, err := a.call(ctx, request{Check: t.Name}, nil)
	return r.Findings, cmp.Or(r.Texts...), err
}

// Snapshot is [tree.Take].
func (a *Agent) Snapshot(ctx context.Context, dir string) (tree.Snapshot, error) {
	r, err := a.simple(ctx, "snapshot", dir)
	return r.Snapshot, err
}

// A Command is a line for the shell. It finds the device in $CHURN_DEVICE and
// the mount point in $CHURN_MOUNT.
type Command struct {
	Line string
	// Dir is the folder on the volume to run in, which Create makes first. Such
	// a command runs as the user who called sudo. Without a Dir, it runs as
	// root, where churn was started.
	Dir    string
	Create bool
	Limit  time.Duration
	Acked  []byte
	// Recorded sends standard output to the agent's terminal, and watches Dir.
	Recorded bool
	// Stepped is set by [Agent.Step].
	Stepped bool
}

// Ran is how a command ended. Its children have ended with it.
type Ran struct {
	Failure  string // empty after exit status 0
	TimedOut bool
	Output   string // the end of it
	Full     bool   // whether the volume was seen to be full
	// Saves counts, for a recorded command, how often each name that it changed
	// was written and closed or renamed to.
	Saves map[string]int
}

// Run runs a command to its end.
func (a *Agent) Run(ctx context.Context, c Command) (Ran, error) {
	r, err := a.call(ctx, request{Run: &c}, nil)
	return r.Ran, err
}

// MaxSteps is how often [Agent.Step] holds a command up before it lets it run.
const MaxSteps = 256

// Step runs a recorded command. After each system call that changes its folder,
// it syncs the volume and calls synced, while the caller of that call waits.
func (a *Agent) Step(ctx context.Context, c Command, synced func()) (Ran, error) {
	c.Recorded, c.Stepped = true, true
	r, err := a.call(ctx, request{Run: &c}, func(*reply) error {
		synced()
		return a.out.Encode(request{Continue: true})
	})
	return r.Ran, err
}

// BtrfsCopies reports whether this kernel mounts copies of a btrfs side by side.
func BtrfsCopies() bool {
	_, err := os.Stat("/sys/fs/btrfs/features/temp_fsid")
	return err == nil
}
