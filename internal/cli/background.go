package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/churn-project/churn/internal/background"
	"github.com/churn-project/churn/internal/report"
	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
	"github.com/urfave/cli/v3"
)

func (a *app) background() *cli.Command {
	return &cli.Command{
		Name:      "background",
		UsageText: "churn background <seconds> [wide]",
		Usage:     "the same run, detached, so that it survives logging out",
		Metadata:  example("churn background 3600 --dir /mnt/sd"),
		Flags:     runFlags(),
		Action: func(ctx context.Context, c *cli.Command) error {
			if _, err := a.parseRun(c); err != nil {
				return err
			}
			if c.String("witness") == "-" {
				return errors.New("a background run has no standard output\ngive --witness a file or a serial port")
			}
			dir, err := folderOf(c)
			if err != nil {
				return err
			}
			state, err := makeStateFolder()
			if err != nil {
				return err
			}
			job := background.For(state, dir)
			if job.Running() {
				return scratch.ErrBusy
			}
			args := append(c.Args().Slice(), "--dir", dir, "--job", string(job))
			for _, flag := range []string{"witness", "cold"} {
				if c.IsSet(flag) {
					args = append(args, "--"+flag+"="+c.String(flag))
				}
			}
			exited, err := job.Launch(args)
			if err != nil {
				return fmt.Errorf("cannot start in the background: %w", err)
			}
			return a.awaitLaunch(ctx, job, dir, exited)
		},
	}
}

// awaitLaunch returns once the run is under way, or has said why it is not.
func (a *app) awaitLaunch(ctx context.Context, job background.Job, dir string, exited <-chan int) error {
	for tick := time.Tick(10 * time.Millisecond); ; {
		code, gone := exitPass, false
		select {
		case code = <-exited:
			gone = true
		case <-tick:
		case <-ctx.Done():
			return errors.Join(job.Stop(context.Background()), ctx.Err())
		}
		s := statusOf(job, dir)
		if !gone && (s.Run == nil || s.Run.State == starting && s.Run.Refused == 0) {
			continue
		}
		output, _ := os.ReadFile(job.Log())
		switch code {
		case exitPass:
			return a.answer(s, func() {
				a.Write(output)
				a.Printf("churn: running in the background; see churn status, and end it with churn stop")
			})
		case exitFault:
			return faultError{fmt.Errorf("the run did not start:\n%s", output)}
		}
		return fmt.Errorf("the run did not start:\n%s", output)
	}
}

// status is the JSON of "churn status".
type status struct {
	Version int          `json:"version"`
	Dir     string       `json:"dir"`
	Running bool         `json:"running"`
	Run     *runStatus   `json:"run,omitempty"` // the last background run
	Log     string       `json:"log,omitempty"`
	Volume  *volume.Info `json:"volume,omitempty"`
}

func statusOf(job background.Job, dir string) status {
	s := status{Version: verdict.JSONVersion, Dir: dir, Running: job.Running()}
	if text, err := job.Status(); err == nil && json.Unmarshal(text, &s.Run) == nil && s.Run != nil {
		s.Dir, s.Log = s.Run.Dir, job.Log()
		if !s.Running && s.Run.State != finished && s.Run.State != failed {
			s.Run.State = interrupted
		}
	}
	if info, err := volume.Describe(s.Dir); err == nil {
		s.Volume = &info
	}
	return s
}

// findJob returns the job for the command's folder. With no folder named, the
// only one that is running will do.
func findJob(c *cli.Command) (background.Job, string, error) {
	if _, _, err := operands(c); err != nil {
		return "", "", err
	}
	dir, err := folderOf(c)
	if err != nil {
		return "", "", err
	}
	state, _ := stateFolder() // without one there is no job to find, which is the answer
	job := background.For(state, dir)
	if running := background.Running(state); !c.IsSet("dir") && !job.Running() && len(running) == 1 {
		job = running[0]
	} else if !c.IsSet("dir") && !job.Running() && len(running) > 1 {
		return "", "", fmt.Errorf("%d background runs are under way\nname the folder of one with --dir", len(running))
	}
	return job, dir, nil
}

func (a *app) showStatus(s status) error {
	return a.answer(s, func() {
		if s.Volume != nil {
			report.Volume(a, "churn", s.Dir, *s.Volume)
		}
		switch {
		case s.Run == nil && s.Running:
			a.Printf("churn: a background run is starting")
		case s.Run == nil:
			a.Printf("churn: no background run here")
		case s.Running:
			a.Printf("churn: running in the background (%s): %.0fs of %ds, %s", s.Run.State, s.Run.Elapsed, s.Run.Seconds, s.Run.counts())
		default:
			a.Printf("churn: not running; the last background run: %s after %.0fs, %s", s.Run.State, s.Run.Elapsed, s.Run.counts())
		}
		if s.Run != nil {
			a.Printf("churn: its output is in %s", verdict.Name(s.Log))
		}
	})
}

func (a *app) status() *cli.Command {
	return &cli.Command{
		Name:      "status",
		UsageText: "churn status",
		Usage:     "show the volume, and how its background run is doing",
		Metadata:  example("churn status --dir /mnt/sd"),
		Flags:     []cli.Flag{dirFlag()},
		Action: func(_ context.Context, c *cli.Command) error {
			job, dir, err := findJob(c)
			if err != nil {
				return err
			}
			return a.showStatus(statusOf(job, dir))
		},
	}
}

func (a *app) stop() *cli.Command {
	return &cli.Command{
		Name:      "stop",
		UsageText: "churn stop",
		Usage:     "end a background run cleanly",
		Metadata:  example("churn stop --dir /mnt/sd"),
		Flags:     []cli.Flag{dirFlag()},
		Action: func(ctx context.Context, c *cli.Command) error {
			job, dir, err := findJob(c)
			if err != nil {
				return err
			}
			if !job.Running() {
				return fmt.Errorf("no background run is under way in %s\nsee: churn status", verdict.Name(dir))
			}
			if err := job.Stop(ctx); err != nil {
				return err
			}
			return a.showStatus(statusOf(job, dir))
		},
	}
}
