package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/churn-project/churn/internal/agent"
	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/qemu"
	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/tree"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
)

// A trial asks the three questions of the states of one take.
type trial struct {
	*subject
	take
	// One of --verify, change and scratchDir answers for content and durability,
	// or none can. The controls find out which.
	change     *tree.Change
	scratchDir string
	manifest   *scratch.Manifest
	kernel     string
}

// A judgement is the answer about one state.
type judgement struct {
	findings  []verdict.Finding
	recovery  bool
	temporary []string
}

// A look is what is done with a mounted state.
type look func(context.Context, *agent.Agent) error

// visit loads a state, mounts it, looks at it and unmounts it.
func (t *trial) visit(ctx context.Context, st *station, s crash.State, do look) error {
	// A recording from elsewhere may describe a volume that has other devices,
	// which the kernel would go and write to.
	if _, err := filesystem.Probe(t.Image(s)); errors.Is(err, filesystem.ErrSpread) && t.Mount == "" && !t.VM {
		return &agent.MountError{Text: "not mounted, since its superblock names other devices", Log: err.Error()}
	}
	if err := st.load(ctx, t.Image(s)); err != nil {
		return err
	}
	m := t.mount
	if t.Verify == "" { // reading is then no reason to write
		m.Options += ",noatime"
	}
	if err := st.mountVolume(ctx, m); err != nil {
		return err
	}
	var err error
	if t.Verify != "" { // it has a limit of its own
		err = do(ctx, st.agent)
	} else {
		err = st.limited(ctx, "reading the files", func(ctx context.Context) error { return do(ctx, st.agent) })
	}
	if err != nil {
		return err
	}
	return st.unmount(ctx)
}

// judge asks all three questions of a state that so many marks precede.
func (t *trial) judge(ctx context.Context, st *station, s crash.State, marks int) (j judgement, err error) {
	if t.fs != nil {
		j.recovery, _ = t.fs.NeedsRecovery(t.Image(s)) // what it cannot make out, the mount reports
	}
	err = t.visit(ctx, st, s, func(ctx context.Context, a *agent.Agent) error { return t.content(ctx, a, s, marks, &j) })
	rejected := len(j.findings) > 0 && j.findings[0].Kind == verdict.Rejected
	if err == nil {
		var structure []verdict.Finding
		structure, err = st.check(ctx)
		j.findings = append(j.findings, structure...)
	}
	if err == nil && rejected && len(t.story.printed(marks)) > 0 {
		var fresh judgement
		err = t.visit(ctx, st, s, func(ctx context.Context, a *agent.Agent) error { return t.content(ctx, a, s, 0, &fresh) })
		if f := &j.findings[0]; err == nil && len(fresh.findings) > 0 {
			*f = fresh.findings[0]
		} else if err == nil {
			f.Kind, f.Detail = verdict.Lost, f.Detail+", but accepts this state with nothing acknowledged"
			f.Cause = "a line was printed before its work was durable: sync the data, and the folder after a create, rename or delete, and only then print"
		}
	}
	if f, blamed := t.blame(err); blamed {
		j.findings = append(j.findings, f)
		if _, alive := errors.AsType[*agent.MountError](err); !alive {
			st.dismiss()
		}
		err = nil
	}
	for i, f := range j.findings {
		j.findings[i].Permitted = f.Permitted || f.Kind == verdict.Lost && t.AllowLost
	}
	return j, err
}

// blame returns the finding that an error is, if the volume caused it.
func (t *trial) blame(err error) (verdict.Finding, bool) {
	if failed, ok := errors.AsType[*agent.MountError](err); ok {
		f := failed.Finding()
		if failed.TimedOut {
			f.Symptom = hung
		}
		return f, true
	}
	if h, ok := errors.AsType[*hang](err); ok {
		f := verdict.Finding{Kind: verdict.Damaged, Symptom: hung, Detail: h.Error()}
		if h.step == mounting {
			f.Kind = verdict.Unmountable
		}
		return f, true
	}
	if c, ok := errors.AsType[*qemu.Crash](err); ok {
		return verdict.Finding{Kind: verdict.Damaged, Symptom: "the kernel crashed", Detail: c.Detail, Output: c.Console}, true
	}
	return verdict.Finding{}, false
}

// content answers for content and durability.
func (t *trial) content(ctx context.Context, a *agent.Agent, s crash.State, marks int, j *judgement) error {
	switch {
	case t.Verify != "":
		ran, err := a.Run(ctx, agent.Command{Line: t.Verify, Dir: t.story.dir(), Limit: t.Limit, Acked: t.story.printed(marks)})
		if ran.Failure != "" && ran.Full {
			return t.full(ran.Output)
		} else if ran.Failure != "" {
			j.findings = append(j.findings, failure(verdict.Rejected, "--verify", ran))
			j.findings[0].Cause = "one write reached the disk ahead of another that it depends on: sync between them"
		}
		return err
	case t.change != nil:
		state, err := a.Snapshot(ctx, workDir)
		if err != nil {
			return err
		}
		if !t.story.exited(marks) && t.AtFlush(s) && t.story.steps == nil {
			if name, found := t.change.Resaved(state); found {
				return errResaved(name)
			}
		}
		j.findings, j.temporary = t.change.Judge(state, t.story.exited(marks))
	case t.scratchDir != "":
		lines, _ := t.story.witnessed(marks)
		report, err := a.Verify(ctx, t.scratchDir, lines)
		if report != nil {
			j.findings = report.Findings
		}
		return err
	}
	return nil
}

func errResaved(name string) error {
	return fmt.Errorf("the program saved %s more than once, so \"as before or as after\" cannot judge it\nsay which states are right with --verify CMD", verdict.Name(name))
}

// controls learns what the volume holds, and shows that the rig can tell a sound
// one from a faulty one.
func (t *trial) controls(ctx context.Context, st *station) error {
	start, began := crash.State{End: t.From}, time.Now()
	if err := t.survey(ctx, st, start); err != nil {
		return t.explain(err)
	}
	if t.Verify != "" {
		if err := t.control(ctx, st, start, 0, "as it is before the run"); err != nil {
			return err
		}
	}
	if err := t.control(ctx, st, t.Uncut(), len(t.Marks), "as it is after the run"); err != nil {
		return err
	}
	// What is slow without any cut, or beside other jobs, has not hung.
	t.Limit = max(t.Limit, (time.Since(began) * time.Duration(t.Jobs)).Round(time.Second))
	if t.scratchDir == "" {
		return nil
	}
	var torn *verify.Report
	err := t.visit(ctx, st, t.Uncut(), func(ctx context.Context, a *agent.Agent) (err error) {
		if err = a.Tear(ctx, t.scratchDir); err == nil {
			torn, err = a.Verify(ctx, t.scratchDir, nil)
		}
		return err
	})
	if err == nil && (torn == nil || torn.Torn == 0) {
		err = errors.New("a control failed: a planted tear was not caught, so a pass would mean nothing")
	}
	return t.explain(err)
}

// survey chooses what answers for content.
func (t *trial) survey(ctx context.Context, st *station, start crash.State) error {
	var before, after tree.Snapshot
	byRule := t.story.program && t.Verify == ""
	err := t.visit(ctx, st, t.Uncut(), func(ctx context.Context, a *agent.Agent) (err error) {
		if t.kernel, err = a.Kernel(ctx); err != nil || t.Verify != "" {
			return err
		}
		if byRule {
			after, err = a.Snapshot(ctx, workDir)
			return err
		}
		if t.scratchDir, err = a.Find(ctx); err != nil || t.scratchDir == "" {
			if len(t.story.lines) > 0 { // it was acknowledged, so its absence is a fault
				t.scratchDir = "."
			}
			return err
		}
		report, err := a.Verify(ctx, t.scratchDir, nil)
		if report != nil {
			t.manifest = report.Manifest
		}
		return err
	})
	if err != nil || !byRule {
		return err
	}
	err = t.visit(ctx, st, start, func(ctx context.Context, a *agent.Agent) (err error) {
		before, err = a.Snapshot(ctx, workDir)
		return err
	})
	t.change = tree.Between(before, after)
	if i := slices.IndexFunc(t.story.resaved, t.change.Judged); err == nil && i >= 0 {
		return errResaved(t.story.resaved[i])
	}
	return err
}

// control requires a state that no cut has touched to pass.
func (t *trial) control(ctx context.Context, st *station, s crash.State, marks int, when string) error {
	j, err := t.judge(ctx, st, s, marks)
	for _, f := range j.findings {
		if f.Kind != verdict.Leak {
			return controlError(f, when)
		}
	}
	return err
}

func (t *trial) explain(err error) error {
	if f, blamed := t.blame(err); blamed {
		return controlError(f, "as it is after the run")
	}
	return err
}

func controlError(f verdict.Finding, when string) error {
	hint := ""
	if f.Symptom == hung {
		hint = "give it longer with --timeout\n"
	}
	return fmt.Errorf("a control failed: with no cut at all, the volume %s does not pass\n%s: %s\n%s%s", when, f.Kind, strings.TrimSpace(f.File+" "+f.Detail), hint, f.Output)
}
