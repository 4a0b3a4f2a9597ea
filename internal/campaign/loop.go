package campaign

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/witness"
)

// switchLimit is how long acknowledgements may go on after the order to cut:
// time for a slow switch, and for a board's capacitors to run down.
const switchLimit = 10 * time.Second

// maxFutile is how many cycles in a row may end without a cut. A volume that
// fails whenever it is written to would otherwise be kept going for ever.
const maxFutile = 10

// Run cuts until the campaign is over, and leaves the machine. An error means
// that it could not get that far; the result stands either way.
func (c *Campaign) Run(ctx context.Context, m Machine) error {
	c.machine = m
	err := c.loop(ctx)
	if err != nil && ctx.Err() != nil {
		err = ctx.Err()
	}
	if err = errors.Join(err, m.Leave()); err != nil {
		if c.state.Error = err.Error(); errors.Is(err, context.Canceled) {
			c.state.Error = "interrupted"
		}
		if !errors.Is(err, errUnsaved) {
			c.folder.save(&c.state) // only the reason is new, so this may fail
		}
	}
	return err
}

func (c *Campaign) loop(ctx context.Context) error {
	// sound is set while the machine is up with a volume that has just passed.
	for sound := false; !c.Over(); {
		var err error
		switch at := &c.state.Resume; {
		case ctx.Err() != nil:
			return ctx.Err()
		case c.futile == maxFutile:
			return fmt.Errorf("cannot keep going, because %d cycles in a row failed without a cut being counted", maxFutile)
		case sound:
			sound = false
			if err = c.cut(ctx); err != nil {
				err = c.record(ctx, Inspection{}, false, err)
			}
		// A machine that did not boot has a volume that nobody has seen yet.
		case at.Open == nil && c.last.faulty() && c.last.Outcome != NoBoot && at.Reset < c.last.Number:
			err = c.renew(ctx)
		default:
			sound, err = c.examine(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *Campaign) step(s Step) {
	if c.options.OnStep != nil {
		c.options.OnStep(c.state.Cuts, s)
	}
}

// draw returns a cycle's two random choices.
func (c *Campaign) draw(cycle int) (delay time.Duration, seed uint64) {
	r := rand.New(rand.NewPCG(uint64(c.state.Seed), uint64(cycle)))
	return time.Duration(r.Float64() * float64(c.options.MaxDelay)), r.Uint64()
}

// cut opens a cycle, runs the writer and takes the power away.
func (c *Campaign) cut(ctx context.Context) error {
	c.step(Writing)
	open := &attempt{Number: c.last.Number + 1, Boot: c.boot, Began: time.Now()}
	if err := cmp.Or(c.logs.turn(c.folder.path(CycleFolder(open.Number))), c.witness.begin()); err != nil {
		return err
	}
	c.state.Resume.Open = open
	err := c.folder.save(&c.state)
	if err == nil {
		err = c.write(ctx, open)
	}
	if err = cmp.Or(err, c.witness.end()); err != nil {
		return err
	}
	open.Cut, open.Acknowledged = true, c.witness.acknowledged()
	return c.folder.save(&c.state)
}

// write returns nil once the writer has been silenced by a cut.
func (c *Campaign) write(ctx context.Context, open *attempt) error {
	writing, stop := context.WithCancel(ctx)
	flowing, ended := make(chan struct{}), make(chan struct{})
	flow := sync.OnceFunc(func() { close(flowing) })
	var early error
	go func() {
		defer close(ended)
		early = cmp.Or(c.machine.Write(writing, func(l witness.Line) {
			if c.witness.hear(l); l.Verb == witness.Ack {
				flow()
			}
		}), errors.New("the writer ended before the cut"))
	}()
	defer func() {
		stop()
		<-ended
	}()
	select {
	case <-flowing:
	case <-ended:
		return early
	case <-time.After(c.options.Patience):
		return fmt.Errorf("the writer acknowledged nothing in %v\nsee %s", c.options.Patience, verdict.Name(c.folder.path(CycleFolder(open.Number))))
	}
	delay, _ := c.draw(open.Number)
	select {
	case <-time.After(delay):
	case <-ended:
		return early
	}

	c.step(Cutting)
	open.Ordered = time.Now()
	if err := c.machine.Cut(ctx); err != nil {
		return err
	}
	off := time.Now()
	for quiet := off; ; quiet = c.witness.last() {
		if quiet.Sub(off) > switchLimit {
			return fmt.Errorf("the writer was still acknowledging %v after the power was to go off, so there was no cut\ntry the power-off command by hand; some USB hubs cut data but not power", switchLimit)
		}
		select {
		case <-time.After(time.Until(quiet.Add(c.options.OffTime))):
		case <-ctx.Done():
			return ctx.Err()
		}
		if c.options.OffTime == 0 || !c.witness.last().After(quiet) {
			return nil
		}
	}
}

// examine boots the machine, inspects its volume and records the open cycle.
// Without one, there is only something to record if the volume is at fault.
func (c *Campaign) examine(ctx context.Context) (sound bool, err error) {
	open, number := c.state.Resume.Open, c.last.Number
	if open != nil {
		number++
	}
	logged := c.last.Number + 1 // the cycle that a fault would be recorded as
	if !c.Resumed() {
		logged = 0
	}
	if err := c.logs.turn(c.folder.path(CycleFolder(logged))); err != nil {
		return false, err
	}
	c.step(Booting)
	_, seed := c.draw(number)
	cut := open != nil && open.Cut
	c.boot, err = c.machine.Boot(ctx, seed)
	if failure, ok := errors.AsType[*Failure](err); ok && failure.Outcome == NoBoot && !cut {
		return false, errors.New(strings.TrimSpace(failure.Finding.Detail + "\n" + failure.Finding.Output)) // no cut is to blame
	}
	if err == nil && cut && c.boot == open.Boot {
		return false, c.record(ctx, Inspection{}, false, errors.New("the acknowledgements stopped but the boot id is the same, so there was no cut\ncheck that the power-off command takes the power away, and not only the connection"))
	}
	counted := cut && err == nil
	if err == nil && !c.prepared {
		var s Subject
		s, err = c.machine.Prepare(ctx)
		c.state.Tested, c.state.NotChecked, c.prepared = union(c.state.Tested, s.Tested), union(c.state.NotChecked, s.NotChecked), err == nil
	}
	var found Inspection
	if err == nil {
		c.step(Verifying)
		found, err = c.machine.Inspect(ctx, slices.Clone(c.witness.summary))
		c.logs.keepKernel(found.KernelLog)
	}
	findings := found.findings()
	failure, failed := errors.AsType[*Failure](err)
	if failed {
		findings = append(findings, failure.Finding)
	}
	switch faulty := slices.IndexFunc(findings, func(f verdict.Finding) bool { return !f.Permitted }); {
	case faulty < 0 && err != nil:
		return false, err // the cycle stays open, to be verified when the rig is mended
	case faulty < 0 && counted && c.witness.acknowledged() < open.Acknowledged:
		counted, err = false, fmt.Errorf("%s has lost some of the cycle's acknowledgements, so the cut tells too little\nrun the same command to go on without it", verdict.Name(c.folder.path(witnessName)))
	case faulty < 0 && counted && (found.Report == nil || found.Report.Durability != verify.Checked):
		counted, err = false, errors.New("the volume could not be held against the cycle's acknowledgements, so the cut tells nothing\nleave the scratch alone while a campaign is unfinished")
	case faulty < 0 && counted && found.Report.LastRun == verify.Finished:
		counted, err = false, errors.New("the writer stopped in good order, so that was a shutdown and not a cut\nthe power-off command must take the power away without warning")
	case faulty < 0 && open == nil:
		return true, nil
	case faulty >= 0 && open == nil && len(c.witness.summary) == 0:
		what := verdict.Name(strings.TrimSpace(findings[faulty].File + " " + findings[faulty].Detail))
		if c.last.faulty() {
			return false, fmt.Errorf("cannot keep going, because the volume is still at fault without its scratch: %s\nrepair it, then run the same command to resume", what)
		}
		return false, fmt.Errorf("the volume is at fault before anything was cut: %s\nrepair or format it, or remove an old scratch with: churn reset", what)
	}
	err = c.record(ctx, found, counted, err)
	return err == nil && !c.last.faulty(), err
}

func (i Inspection) findings() []verdict.Finding {
	if i.Report == nil {
		return slices.Clone(i.Structure)
	}
	return slices.Concat(i.Report.Findings, i.Structure)
}

// record closes the next cycle with what was found and what, if anything, went
// wrong. It returns the trouble that the campaign cannot go on from.
func (c *Campaign) record(ctx context.Context, found Inspection, counted bool, trouble error) error {
	// Whatever fails while the user is saying stop may have failed for that reason.
	if trouble != nil && ctx.Err() != nil || errors.Is(trouble, errUnsaved) {
		return trouble
	}
	open := cmp.Or(c.state.Resume.Open, &attempt{Began: time.Now()})
	cycle := Cycle{
		Number: c.last.Number + 1, Outcome: Passed, Counted: counted, Began: open.Began,
		Recovery: found.Recovery, StructureChecked: found.StructureChecked, Findings: found.findings(), InFlight: found.InFlight,
	}
	if c.state.Resume.Open != nil {
		cycle.Acknowledged = c.witness.acknowledged()
	}
	// The time between an interruption and its resumption is not the cycle's.
	cycle.Seconds = seconds(time.Since(slices.MaxFunc([]time.Time{open.Began, c.opened}, time.Time.Compare)))
	if !open.Ordered.IsZero() {
		delay, _ := c.draw(cycle.Number)
		cycle.Delay = seconds(delay)
	}
	if r := found.Report; r != nil {
		cycle.Loss, cycle.Notes = c.witness.loss(r, open.Ordered), r.Notes
		if i := slices.IndexFunc(r.Lanes, func(l verify.Lane) bool { return l.Remains != "" }); i >= 0 {
			cycle.InFlight = r.Lanes[i].Remains
		}
	}
	if trouble != nil {
		cycle.Error = trouble.Error()
	}
	switch failure, failed := errors.AsType[*Failure](trouble); {
	case failed:
		cycle.Outcome, cycle.Findings, cycle.Error, trouble = failure.Outcome, append(cycle.Findings, failure.Finding), "", nil
	case cycle.faulty():
		cycle.Outcome = Faulty
	case trouble != nil:
		cycle.Outcome = RigFault
	case !counted:
		cycle.Outcome = Interrupted
	}
	return cmp.Or(c.commit(cycle), trouble)
}

// commit makes a cycle durable, and then tells of it. A fault is told even if it
// cannot be saved, because it may not show itself again.
func (c *Campaign) commit(cycle Cycle) (err error) {
	if cycle.faulty() {
		err = c.logs.seal(c.witness.transcript())
	}
	if err == nil {
		c.size, err = c.folder.append(cycle, c.size)
	}
	if err != nil && !cycle.faulty() {
		return err
	}
	if c.last, c.futile = cycle, c.futile+1; cycle.Counted {
		c.futile = 0
	}
	if c.state.count(cycle); err == nil {
		err = c.folder.save(&c.state)
	}
	if c.options.OnCycle != nil {
		c.options.OnCycle(cycle)
	}
	return err
}

// renew saves the evidence of the last cycle, and only then starts afresh.
func (c *Campaign) renew(ctx context.Context) error {
	c.step(Saving)
	at, dir := &c.state.Resume, c.folder.path(CycleFolder(c.last.Number))
	if err := c.logs.turn(dir); err != nil {
		return err
	}
	if at.Saved < c.last.Number {
		if err := c.machine.Save(ctx, dir); err != nil {
			return fmt.Errorf("cannot keep going, because the evidence could not be saved: %w", err)
		}
		at.Saved = c.last.Number
		if err := c.folder.save(&c.state); err != nil {
			return err
		}
	}
	if err := c.machine.Reset(ctx); err != nil {
		return fmt.Errorf("cannot keep going, because the volume could not be reset: %w", err)
	}
	if err := c.witness.forget(); err != nil {
		return err
	}
	at.Reset = c.last.Number
	return c.folder.save(&c.state)
}
