// Package background keeps track of a run that has left its terminal.
//
// [Job.Launch] starts one, which calls [Job.Claim]; [Job.Running] and
// [Job.Stop] are for whoever comes later. Liveness is a file lock and stopping
// is the removal of a file, so no stale process id is ever signalled.
package background

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// A Job is the common beginning of the names of one run's files.
type Job string

const poll = 25 * time.Millisecond

// For returns the job for runs in dir, whose files are kept in state.
func For(state, dir string) Job {
	return Job(filepath.Join(state, fmt.Sprintf("background-%08x", crc32.ChecksumIEEE([]byte(dir)))))
}

// Running returns the jobs in state that are alive.
func Running(state string) (jobs []Job) {
	entries, _ := os.ReadDir(state)
	for _, e := range entries {
		if name, ok := strings.CutSuffix(e.Name(), ".lock"); ok && Job(filepath.Join(state, name)).Running() {
			jobs = append(jobs, Job(filepath.Join(state, name)))
		}
	}
	return jobs
}

// Log is the file with the run's output.
func (j Job) Log() string { return string(j) + ".log" }

func (j Job) status() string { return string(j) + ".json" }
func (j Job) wanted() string { return string(j) + ".run" }

// Launch starts this program again, detached, and returns a channel for its
// exit status.
func (j Job) Launch(args []string) (<-chan int, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	os.Remove(j.status())
	// Writing something shows a full volume here, where it can still be told.
	if err := os.WriteFile(j.wanted(), []byte("remove this file to stop the run\n"), 0o600); err != nil {
		return nil, err
	}
	log, err := os.Create(j.Log())
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(self, args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, detached
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan int, 1)
	go func() {
		cmd.Wait()
		exited <- cmd.ProcessState.ExitCode()
	}()
	return exited, nil
}

// Claim marks the job as running in this process until the returned lock is
// closed. The context ends when someone calls Stop.
func (j Job) Claim(ctx context.Context) (context.Context, io.Closer, error) {
	lock := flock.New(string(j) + ".lock")
	if _, err := lock.TryLockContext(ctx, poll); err != nil {
		return nil, nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		for ctx.Err() == nil {
			if _, err := os.Stat(j.wanted()); errors.Is(err, fs.ErrNotExist) {
				return
			}
			time.Sleep(poll)
		}
	}()
	return ctx, lock, nil
}

// Publish replaces what Status returns.
func (j Job) Publish(status []byte) error {
	if err := os.WriteFile(j.status()+".new", status, 0o600); err != nil {
		return err
	}
	return os.Rename(j.status()+".new", j.status())
}

// Status returns what the run last published.
func (j Job) Status() ([]byte, error) { return os.ReadFile(j.status()) }

// Running reports whether the job is alive.
func (j Job) Running() bool {
	lock := flock.New(string(j)+".lock", flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	return !free && err == nil
}

// Stop asks the run to end, and waits until it has.
func (j Job) Stop(ctx context.Context) error {
	if err := os.Remove(j.wanted()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for j.Running() && ctx.Err() == nil {
		time.Sleep(poll)
	}
	return ctx.Err()
}
