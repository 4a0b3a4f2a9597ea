package inspect

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/churn-project/churn/internal/agent"
	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/verdict"
)

// An overlay is a target as the kernel has it, with whatever the kernel wrote.
type overlay struct {
	target *target
	kind   *filesystem.Type
	drive  *blockdev.Overlay
	agent  *agent.Agent
}

// A lack is what keeps this machine from mounting a volume.
type lack struct{ error }

// mountOverlay returns a mounted overlay, or the finding that the kernel refuses
// the volume, or an error.
func (t *target) mountOverlay(ctx context.Context, kind *filesystem.Type, p *Progress, options ...string) (_ *overlay, refusal []verdict.Finding, err error) {
	if err := agent.Need(); err != nil {
		return nil, nil, lack{err}
	}
	ours, err := kind.MountOptions("")
	if err != nil {
		return nil, nil, err
	}
	p.begin("mounting an overlay")
	o := &overlay{target: t, kind: kind}
	if o.drive, err = blockdev.NewOverlay(t); err != nil {
		return nil, nil, lack{noRoom(err)}
	}
	if o.agent, err = agent.Start(ctx, o.drive, nil); err != nil {
		o.drive.Close()
		return nil, nil, lack{err}
	}
	err = t.patiently(ctx, "the mount", func(ctx context.Context) error {
		_, err := o.agent.Mount(ctx, agent.Mount{Type: kind.Name, Options: strings.Join(append(options, ours), ",")})
		return err
	})
	if err == nil {
		return o, nil, nil
	}
	o.Close()
	switch refused, ok := errors.AsType[*agent.MountError](err); {
	case ok && filesystem.BeyondKernel(refused.Log) != "":
		return nil, nil, lack{fmt.Errorf("this kernel lacks a feature of the volume (%s)\nuse a kernel like the one that wrote it", filesystem.BeyondKernel(refused.Log))}
	case ok:
		return nil, []verdict.Finding{{Kind: verdict.Unmountable, Symptom: "the kernel refuses it", Detail: refused.Text, Output: refused.Log}}, nil
	case errors.Is(err, syscall.ENODEV), errors.Is(err, syscall.EPERM), errors.Is(err, syscall.EEXIST):
		return nil, nil, lack{err}
	}
	return nil, nil, explain(err)
}

func (o *overlay) Close() error { return errors.Join(o.agent.Close(), o.drive.Close()) }

func (o *overlay) unmount(ctx context.Context) error {
	return explain(o.target.patiently(ctx, "the unmount", o.agent.Unmount))
}

func (o *overlay) check(ctx context.Context) ([]verdict.Finding, string, error) {
	findings, output, err := o.agent.Check(ctx, o.kind)
	return findings, output, explain(err)
}

// explain says what to do about an overlay that has run out of room.
func explain(err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return noRoom(err)
	}
	return err
}

func noRoom(err error) error {
	return fmt.Errorf("the overlay cannot be kept in %s: %w\nset TMPDIR to another folder; it takes only as much room as recovery writes", verdict.Name(os.TempDir()), cause(err))
}

// patiently gives a step as long as a slow drive of the target's size could need.
func (t *target) patiently(ctx context.Context, what string, step func(context.Context) error) error {
	limit := 10*time.Minute + time.Duration(min(t.size>>30, 1<<20))*30*time.Second
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := step(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s did not end within %s\nlook in the kernel log for the reason", what, limit)
	}
	return err
}
