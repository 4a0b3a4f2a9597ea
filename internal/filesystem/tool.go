package filesystem

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/churn-project/churn/internal/child"
)

// A tool is a program, and the Debian package that has it.
type tool struct{ program, debian string }

// find also looks where most users' PATH does not.
func (t tool) find() (string, error) {
	for _, dir := range []string{"", "/usr/sbin", "/sbin", "/usr/local/sbin"} {
		if path, err := exec.LookPath(filepath.Join(dir, t.program)); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s is not installed\non Debian, get it with: sudo apt install %s", t.program, t.debian)
}

func (t tool) need() error {
	_, err := t.find()
	return err
}

// A run is how a tool ended, and what it said.
type run struct {
	status   int    // -1 after a signal
	ending   string // the same in words
	text     string
	overflow bool // the text is only the start
}

// maxText bounds the memory that a tool's output takes.
const maxText = 16 << 20

// on runs the tool with the image as its last argument.
func (t tool) on(ctx context.Context, image *os.File, args []string) (run, error) {
	path, err := t.find()
	if err != nil {
		return run{}, err
	}
	out, err := outputFile()
	if err != nil {
		return run{}, err
	}
	defer out.Close()
	cmd := exec.CommandContext(ctx, path, slices.Concat(args, []string{imagePath})...)
	cmd.ExtraFiles = []*os.File{image}
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	cmd.Stdout, cmd.Stderr = out, out
	child.Bind(cmd)
	runtime.LockOSThread() // for child.Bind
	defer runtime.UnlockOSThread()
	err = cmd.Run()
	if ctx.Err() != nil {
		return run{}, ctx.Err()
	}
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		return run{}, fmt.Errorf("cannot run %s: %w", t.program, err)
	}
	if killed(cmd.ProcessState) {
		return run{}, fmt.Errorf("%s was stopped from outside (%s)\nif it ran out of memory, the kernel log says so", t.program, cmd.ProcessState)
	}
	written, _ := out.Seek(0, io.SeekCurrent)
	text := make([]byte, written)
	_, err = out.ReadAt(text, 0)
	return run{cmd.ProcessState.ExitCode(), cmd.ProcessState.String(), strings.ReplaceAll(string(text), imagePath, "volume"), written > maxText}, err
}

// maxOutput bounds the output that is kept as evidence.
const maxOutput = 16 << 10

// output returns the text, without its middle if it is long.
func (r run) output() string {
	if len(r.text) <= maxOutput {
		return r.text
	}
	return fmt.Sprintf("%s\n[%d bytes left out]\n%s", r.text[:maxOutput/2], len(r.text)-maxOutput, r.text[len(r.text)-maxOutput/2:])
}

// lines yields the lines that are not blank, trimmed.
func (r run) lines(yield func(string) bool) {
	for line := range strings.Lines(r.text) {
		if line = strings.TrimSpace(line); line != "" && !yield(line) {
			return
		}
	}
}

// sizeOf works for a block device too.
func sizeOf(image *os.File) (int64, error) { return image.Seek(0, io.SeekEnd) }

// killed reports whether a signal ended a tool that says nothing of the image.
func killed(state *os.ProcessState) bool {
	status, ok := state.Sys().(syscall.WaitStatus)
	return ok && status.Signaled() && slices.Contains([]syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP}, status.Signal())
}
