package sweep

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/churn-project/churn/internal/agent"
	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/tree"
)

// MaxPrinted is the most that a recorded program may print.
const MaxPrinted = 16 << 20

// A program is the recording of the user's --run.
type program struct {
	*station
	recorder *blockdev.Recorder
	terminal *agent.Terminal
	printed  []byte
}

// recordProgram logs two runs from the same base. The first is left alone, and
// so shows what stays unsynced. It cannot show a state between two system calls
// that one commit happens to cover, such as a file that is truncated and then
// written; the second is synced after each.
func (st *station) recordProgram(ctx context.Context, recorder *blockdev.Recorder, base *blockdev.File, before tree.Snapshot) (gaps []string, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	p := &program{station: st, recorder: recorder}
	p.terminal, err = agent.OpenTerminal(func(b []byte) {
		if p.printed = append(p.printed, b...); len(p.printed) > MaxPrinted {
			cancel(fmt.Errorf("the --run command printed more than %d MiB, and each line is an acknowledgement\nsend the rest to standard error", MaxPrinted>>20))
			return
		}
		for part := range slices.Chunk(b, markBytes) {
			p.mark(markPrinted, string(part))
		}
	})
	if err != nil {
		return nil, err
	}
	defer p.terminal.Close()
	// A line that was printed before a request is logged before it.
	recorder.Before = p.terminal.Drain
	if st.agent, err = agent.Start(ctx, recorder, p.terminal.File); err == nil {
		err = p.plain(ctx, before)
	}
	if err == nil {
		recorder.Mark(markAgain)
		err = cmp.Or(st.file.BecomeThrough(ctx, base, recorder), recorder.Flush())
	}
	if err == nil {
		gaps, err = p.stepped(ctx)
	}
	return gaps, cmp.Or(context.Cause(ctx), err)
}

func (p *program) mark(verb, text string) { p.recorder.Mark(verb + " " + strconv.QuoteToASCII(text)) }

// run mounts the volume, and runs the program by one of the agent's methods.
func (p *program) run(ctx context.Context, by func(context.Context, agent.Command) (agent.Ran, error)) (ran agent.Ran, err error) {
	if err := p.mountSound(ctx); err != nil {
		return ran, err
	}
	p.recorder.Mark(markRun)
	if ran, err = by(ctx, agent.Command{Line: p.Run, Dir: workDir, Limit: p.Limit, Recorded: true}); err != nil {
		return ran, err
	}
	p.terminal.Then(func() { ran.Output, p.printed = string(p.printed[max(0, len(p.printed)-2048):])+ran.Output, nil })
	if p.succeeded("--run", ran) != nil {
		return ran, nil
	}
	p.recorder.Mark(markExit)
	for _, name := range slices.Sorted(maps.Keys(ran.Saves)) {
		if ran.Saves[name] > 1 && len(name) <= markBytes {
			p.mark(markResaved, name)
		}
	}
	return ran, p.limited(ctx, "the writeback", p.agent.Settle)
}

func (p *program) plain(ctx context.Context, before tree.Snapshot) error {
	ran, err := p.run(ctx, p.agent.Run)
	if err := cmp.Or(err, p.succeeded("--run", ran)); err != nil {
		return err
	}
	if len(ran.Saves) == 0 { // a write through a memory map is not counted there
		after, err := p.agent.Snapshot(ctx, workDir)
		if err != nil {
			return err
		}
		if tree.Between(before, after).Files() == 0 {
			return fmt.Errorf("the --run command wrote nothing to the volume\nit runs in %s/%s, so give it relative paths; $OLDPWD is where churn was started\n%s", agent.Volume, workDir, ran.Output)
		}
	}
	return p.unmount(ctx)
}

func (p *program) stepped(ctx context.Context) (gaps []string, err error) {
	steps := 0
	ran, err := p.run(ctx, func(ctx context.Context, c agent.Command) (agent.Ran, error) {
		return p.agent.Step(ctx, c, func() {
			steps++
			p.recorder.Mark(markStep)
		})
	})
	const between = "the states between the program's system calls"
	switch {
	case err != nil:
		return nil, err
	case p.succeeded("--run", ran) != nil:
		gaps = append(gaps, fmt.Sprintf("%s: they take a second run, under ptrace, and that %s", between, cmp.Or(ran.Failure, "filled the volume")))
	case steps == agent.MaxSteps:
		gaps = append(gaps, fmt.Sprintf("%s, after its first %d changes", between, steps))
	}
	return gaps, p.unmount(ctx)
}
