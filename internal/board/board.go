// Package board is a real machine with a power switch, for a campaign to cut.
//
// [New] makes the near end, which reaches the board over a [Link] and starts
// churn there. [Serve] is that far end.
package board

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/witness"
)

// Options describe a board and its rig.
type Options struct {
	Link              Link
	PowerOff, PowerOn string // command lines, run here
	Churn             string // the program on the board
	Dir               string // an absolute path on the board
	Wide              bool
	// Check is a command line on the board that answers the structure question.
	Check string
	// BootLimit is for the board to answer and mount its volume, and CheckLimit
	// for any one thing that it is asked. OffTime and MaxDelay are the campaign's.
	BootLimit, CheckLimit, OffTime, MaxDelay time.Duration

	// OnWait is told why a board is being waited for, and OnPreflight what a new
	// campaign has found.
	OnWait      func(reason string)
	OnPreflight func(Preflight)
}

// A Board is a [campaign.Machine].
type Board struct {
	Options
	bench    campaign.Bench
	record   *record // nil until the preflight has passed
	session  *session
	greeting greeting
	site     site
	prepared bool
	off      bool // the power has been turned off, or may have been
	cut      bool // this boot follows a cut
	stuck    bool // only another boot can help
	seen     campaign.Summary
}

// New returns a board without touching it yet.
func New(o Options, bench campaign.Bench) (*Board, error) {
	r, err := loadRecord(bench.Dir)
	return &Board{Options: o, bench: bench, record: r}, err
}

// Boot tries a board whose state is unknown before it turns the power on. A
// volume may be mounted late, so that too is waited for.
func (b *Board) Boot(ctx context.Context, _ uint64) (string, error) {
	if b.stuck {
		b.stuck = false
		if err := b.Cut(ctx); err != nil {
			return "", err
		}
		if err := pause(ctx, b.OffTime); err != nil {
			return "", err
		}
	}
	deadline := time.Now().Add(b.BootLimit)
	if b.session == nil || b.off {
		err := errors.New("the power is off")
		if !b.off {
			err = b.connect(ctx, true)
			if waiting, ok := errors.AsType[*notYet](err); ok {
				b.OnWait(fmt.Sprintf("%s; turning the power on, and waiting up to %v", waiting.reason, b.BootLimit))
			} else if err != nil {
				b.off = ctx.Err() != nil // a campaign that was killed may have left it so
				return "", err
			}
		}
		if err != nil {
			if err := b.powerOn(); err != nil {
				return "", err
			}
			deadline = time.Now().Add(b.BootLimit)
			if err := b.connect(ctx, false); err != nil {
				return "", b.note(b.absent(err))
			}
		}
	}
	for {
		r, err := b.ask(ctx, request{Verb: survey, Brief: b.prepared})
		if b.site = r.Site; err != nil || b.record == nil || b.site.Identity == b.record.Identity || time.Now().After(deadline) {
			return b.site.Boot, err
		}
		if err := pause(ctx, 200*time.Millisecond); err != nil {
			return "", err
		}
	}
}

// connect starts churn on the board: in one try if the board may be running.
func (b *Board) connect(ctx context.Context, running bool) (err error) {
	limited, stop := context.WithTimeout(ctx, b.BootLimit)
	defer stop()
	last := &notYet{reason: "it does not answer"}
	for {
		b.session, b.greeting, err = b.Link.reach(limited, &b.Options, b.bench.Console, running)
		switch waiting, ok := errors.AsType[*notYet](err); {
		case err == nil:
			return b.greeting.agrees()
		case ctx.Err() != nil:
			return ctx.Err()
		case !ok && limited.Err() == nil:
			return err
		case ok && (limited.Err() == nil || !last.rig): // a try that was cut short says less
			last = waiting
		}
		if running || pause(limited, 100*time.Millisecond) != nil {
			return cmp.Or(ctx.Err(), error(last))
		}
	}
}

// absent tells a board that does not boot from a rig that cannot reach it.
func (b *Board) absent(err error) error {
	if waiting, ok := errors.AsType[*notYet](err); ok && !waiting.rig {
		detail := fmt.Sprintf("the board was not up %v after the power came on: %s", b.BootLimit, waiting.reason)
		if b.record == nil || !b.record.Returned {
			detail += "; it has never been seen to come back from a cut, so check --power-on and --boot-timeout too"
		}
		return campaign.Fail(campaign.NoBoot, detail, waiting.output)
	}
	return err
}

// note remembers a failure that has left the board unusable, and returns it.
func (b *Board) note(err error) error {
	if f, ok := errors.AsType[*campaign.Failure](err); ok && (f.Outcome == campaign.NoBoot || f.Outcome == campaign.Crashed) {
		b.stuck = true
	}
	return err
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ask puts a request that must be answered within the check's time limit.
func (b *Board) ask(ctx context.Context, q request) (reply, error) {
	ctx, stop := context.WithTimeoutCause(ctx, b.CheckLimit, fmt.Errorf("the board was still at work after %v\nlook at its kernel log, or give a longer --check-timeout", b.CheckLimit))
	defer stop()
	r, err := b.session.ask(ctx, b.address(q), nil)
	return r, b.note(err)
}

func (b *Board) address(q request) request {
	if q.Dir = []byte(b.Dir); b.record != nil {
		q.Expect = b.record.Identity
	}
	return q
}

func (b *Board) Inspect(ctx context.Context, seen campaign.Summary) (campaign.Inspection, error) {
	r, err := b.ask(ctx, request{Verb: inspect, Witness: seen.String(), Check: []byte(b.Check), Brief: b.cut && b.session.rate > 0})
	if b.seen = seen; r.Site.Boot != "" { // the board has refused the folder
		return r.Inspection, b.misplaced(r.Site, r.Inspection.KernelLog)
	}
	if b.cut && !b.record.Returned {
		b.record.Returned = true
		err = cmp.Or(err, b.record.save(b.bench.Dir))
	}
	return r.Inspection, err
}

// misplaced explains a folder that is not where the preflight found it. That is
// the volume's fault only if the board is known to mount it by itself.
func (b *Board) misplaced(s site, kernelLog string) error {
	was, dir := b.record, verdict.Name(b.Dir)
	sameVolume := s.Identity
	sameVolume.Place = was.Identity.Place
	if s.Missing && sameVolume == was.Identity {
		return &campaign.Failure{Outcome: campaign.Faulty, Finding: verdict.Finding{Kind: verdict.Lost, Symptom: "missing", File: b.Dir, Detail: "is gone from the volume, or cannot be read", Output: tail(kernelLog, 30)}}
	}
	where := fmt.Sprintf("%s is on another volume, so nothing was written there: on %s, not on %s", dir, describe(s.Volume), describe(was.Volume))
	if b.cut && was.Returned && s.Volume.Mount != was.Volume.Mount {
		return &campaign.Failure{Outcome: campaign.Faulty, Finding: verdict.Finding{Kind: verdict.Unmountable, Symptom: "not mounted", Detail: "the volume was not mounted after the cut; " + where, Output: tail(kernelLog, 30)}}
	}
	return fmt.Errorf("%s\nhave the board mount the volume at every boot, then run the same command to resume", where)
}

func (b *Board) Write(ctx context.Context, heard func(witness.Line)) error {
	// Half of a slow line is left to the kernel, and to the line's own pauses.
	q := request{Verb: write, Wide: b.Wide, Witness: b.seen.String(), Rate: b.session.rate / 2, Limit: b.MaxDelay + powerLimit + time.Minute}
	_, err := b.session.ask(ctx, b.address(q), heard)
	return b.note(err)
}

func (b *Board) Cut(context.Context) error {
	if b.session != nil {
		b.session.mute()
	}
	b.off, b.cut = true, true
	return power("--power-off", b.PowerOff, b.bench.Console)
}

func (b *Board) powerOn() error {
	if b.session != nil { // nothing that the board said before is a prompt now
		b.session.forget()
		b.session.mute()
	}
	err := power("--power-on", b.PowerOn, b.bench.Console)
	b.off, b.stuck = err != nil, false
	return err
}

// Reset gives a volume that has gone read-only one boot to recover in.
func (b *Board) Reset(ctx context.Context) error {
	for again := true; ; again = false {
		_, err := b.Boot(ctx, 0)
		if err == nil {
			_, err = b.ask(ctx, request{Verb: reset})
		}
		if failure, ok := errors.AsType[*campaign.Failure](err); !again || !ok || failure.Outcome == campaign.NoBoot {
			return err
		}
		b.stuck = true
	}
}

// Leave stops churn on the board, and leaves the power on.
func (b *Board) Leave() error {
	if b.Link.release(); b.off {
		if err := b.powerOn(); err != nil {
			return fmt.Errorf("the board may be left without power: %w", err)
		}
	}
	return nil
}
