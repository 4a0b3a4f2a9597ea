package sweep

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"github.com/churn-project/churn/internal/agent"
	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/tree"
	"github.com/churn-project/churn/internal/witness"
	"github.com/dustin/go-humanize"
)

// newDisk returns a disk of zeros, in memory unless it could outgrow that.
func newDisk(size int64) (*blockdev.File, error) {
	if size > 512<<20 {
		return blockdev.Temp(size)
	}
	return blockdev.Memory(size)
}

// record makes the filesystem, and logs the workload from mount to unmount.
func (s *subject) record(ctx context.Context, c *crew) (_ *tape, err error) {
	t, st := new(tape), &station{subject: s}
	defer func() {
		if err != nil {
			t.close()
		}
		// A guest takes long to boot, so it stays on to judge.
		if err == nil && s.VM {
			c.stations = append(c.stations, st)
		} else {
			st.close()
		}
	}()
	if t.base, err = newDisk(s.Size); err != nil {
		return nil, err
	}
	if t.log, err = blockdev.Temp(0); err != nil {
		return nil, err
	}
	if st.file, err = newDisk(s.Size); err != nil {
		return nil, err
	}
	before, err := st.prepare(ctx)
	if err == nil {
		err = t.base.Become(ctx, st.file)
	}
	if err != nil {
		return nil, err
	}
	recorder := blockdev.NewRecorder(st.file, t.log)
	if s.Run != "" {
		t.gaps, err = st.recordProgram(ctx, recorder, t.base, before)
	} else {
		t.gaps, err = st.recordWorkload(ctx, recorder)
	}
	if lost := recorder.Stop(); lost != nil {
		return nil, fmt.Errorf("cannot keep the recording: %w\nit goes in the temporary folder, which TMPDIR chooses", lost)
	}
	if errors.Is(err, syscall.ENOSPC) {
		err = s.full(err.Error())
	}
	if err != nil {
		return nil, err
	}
	return t, t.read(ctx)
}

func (s *subject) full(output string) error {
	return fmt.Errorf("the volume of %s filled up; give it more room with --size\n%s", humanize.IBytes(uint64(s.Size)), output)
}

// prepare leaves the starting disk in the station's file. For a program, it
// returns the files as the setup left them.
func (st *station) prepare(ctx context.Context) (before tree.Snapshot, err error) {
	if st.Mkfs == "" {
		if err := st.fs.Format(ctx, st.file.File, st.MkfsOptions); err != nil || st.Run == "" {
			return nil, err
		}
	}
	if st.agent, err = agent.Start(ctx, st.file, nil); err != nil {
		return nil, err
	}
	defer st.dismiss()
	if st.Mkfs != "" {
		if err := st.command(ctx, "--mkfs", agent.Command{Line: st.Mkfs}); err != nil || st.Run == "" {
			return nil, err
		}
	}
	if err := st.mountSound(ctx); err != nil {
		return nil, err
	}
	if err := st.command(ctx, "--setup", agent.Command{Line: st.Setup, Dir: workDir, Create: true}); err != nil {
		return nil, err
	}
	if before, err = st.agent.Snapshot(ctx, workDir); err != nil {
		return nil, err
	}
	return before, st.unmount(ctx)
}

// mountSound mounts a volume that no cut has touched.
func (st *station) mountSound(ctx context.Context) error {
	err := st.mountVolume(ctx, st.mount)
	if failed, ok := errors.AsType[*agent.MountError](err); ok {
		return fmt.Errorf("the new volume does not mount, so check the options: %s\n%s", failed.Text, failed.Log)
	}
	if errors.Is(err, syscall.ENODEV) && !st.VM {
		return fmt.Errorf("%w\nor boot a kernel that has it: --vm", err)
	}
	return err
}

// command runs one that must succeed.
func (st *station) command(ctx context.Context, flag string, c agent.Command) error {
	c.Limit = st.Limit
	ran, err := st.agent.Run(ctx, c)
	return cmp.Or(err, st.succeeded(flag, ran))
}

func (s *subject) succeeded(flag string, ran agent.Ran) error {
	switch {
	case ran.Full:
		return s.full(ran.Output)
	case ran.TimedOut:
		return fmt.Errorf("the %s command %s; give it longer with --timeout\n%s", flag, ran.Failure, ran.Output)
	case flag != "--mkfs" && strings.HasSuffix(ran.Failure, "status 127"):
		return fmt.Errorf("the %s command %s\n%sit runs on the volume, with sudo's PATH; a file where you started churn is \"$OLDPWD/name\"", flag, ran.Failure, ran.Output)
	case ran.Failure != "":
		return fmt.Errorf("the %s command %s\n%s", flag, ran.Failure, ran.Output)
	}
	return nil
}

// recordWorkload logs one run of --operations, or else short runs with an unmount
// after each. Those also show a filesystem's checkpoints, and the recovery of a
// volume that has a past. They go on for as long as the budget can cover every
// prefix, and leave the larger part for subsets.
func (st *station) recordWorkload(ctx context.Context, recorder *blockdev.Recorder) (gaps []string, err error) {
	if st.agent, err = st.start(ctx, recorder); err != nil {
		return nil, err
	}
	operations := 48 // every file of the rotation meets every size
	if st.Wide {
		operations = 160
	}
	for done := 0; done == 0 || st.Operations == 0 && recorder.Writes.Load() < int64(st.budget(0)*2/5) && done < MaxOperations; done += operations {
		leftOut, err := st.recordRun(ctx, recorder, cmp.Or(st.Operations, operations))
		if err != nil {
			return nil, err
		}
		if len(leftOut) > 0 {
			gaps = []string{"the lanes that the filesystem cannot support: " + strings.Join(leftOut, ", ")}
		}
	}
	return gaps, nil
}

func (st *station) recordRun(ctx context.Context, recorder *blockdev.Recorder, operations int) (leftOut []string, err error) {
	if err := st.mountSound(ctx); err != nil {
		return nil, err
	}
	writing, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stalled := time.AfterFunc(st.Limit, func() { cancel(fmt.Errorf("the workload acknowledged nothing for %v", st.Limit)) })
	defer stalled.Stop()
	leftOut, err = st.agent.Write(writing, agent.Workload{Wide: st.Wide, Lockstep: true}, func(l witness.Line) bool {
		recorder.Mark(strings.TrimSpace(l.String()))
		stalled.Reset(st.Limit)
		operations--
		return operations >= 0 // the first line only announces the run
	})
	if err != nil {
		return nil, cmp.Or(context.Cause(writing), err)
	}
	return leftOut, st.unmount(ctx)
}
