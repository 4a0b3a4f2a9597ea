// Package filesystem is what churn knows of each filesystem: how to make one,
// mount it, tell whether it needs recovery, and read its checker's output.
//
// Get a [Type] from [Named] or [Probe]. Nothing here mounts or needs root.
package filesystem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/churn-project/churn/internal/child"
)

// A Type is one filesystem. Treat it as read-only.
type Type struct {
	Name          string   // as mount(2) takes it
	Size, MinSize int64    // of the default image, and of the smallest
	Modules       []string // the kernel modules to load, in order
	Checksums     bool     // whether file data carries checksums
	Journal       bool     // whether mounting repairs what a cut left
	Blind         string   // what the checker is known to overlook, if anything

	mkfs, checker tool
	// mkfsArgs returns the arguments before the image, given the user's.
	mkfsArgs func(user []string, size int64) []string
	// mountOptions come before the user's, who may override them.
	mountOptions []string
	dirty        func(io.ReaderAt) (bool, error)
	checkArgs    func(size int64) []string
	// classify tells the answer what a checker's run amounts to.
	classify func(run, *answer)
	// ignoresLog is whether the checker passes over pending recovery in silence.
	ignoresLog bool
	log        logWords
}

var types = []*Type{ext4, xfs, btrfs, ext3, ext2, f2fs, vfat, exfat}

// Names lists the filesystems that churn knows.
func Names() []string {
	var names []string
	for _, t := range types {
		names = append(names, t.Name)
	}
	return names
}

// Named returns the filesystem with one of the [Names].
func Named(name string) (*Type, error) {
	if i := slices.Index(Names(), name); i >= 0 {
		return types[i], nil
	}
	return nil, fmt.Errorf("unknown filesystem %q\nchoose one of: %s", name, strings.Join(Names(), ", "))
}

// NeedMkfs says how to get the program that [Type.Format] runs, if it is missing.
func (t *Type) NeedMkfs() error { return t.mkfs.need() }

// NeedChecker says how to get the program that [Type.Check] runs, if it is missing.
func (t *Type) NeedChecker() error { return t.checker.need() }

// Checker returns the name of the program that [Type.Check] runs.
func (t *Type) Checker() string { return t.checker.program }

// CheckerVersion returns that name, and the version if the program tells it.
func (t *Type) CheckerVersion() string {
	path, _ := t.checker.find()
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second) // it may be a checker that hangs
	defer cancel()
	cmd := exec.CommandContext(ctx, path, cmp.Or(map[*Type]string{btrfs: "--version"}[t], "-V"))
	child.Bind(cmd)
	runtime.LockOSThread() // for child.Bind
	defer runtime.UnlockOSThread()
	out, _ := cmd.CombinedOutput()
	return strings.TrimSpace(t.checker.program + " " + string(regexp.MustCompile(`\d+(\.\d+)+`).Find(out)))
}

// ErrMalformed marks an image whose own description of itself makes no sense.
// It is a fact about the image, unlike a failed read.
var ErrMalformed = errors.New("the volume is malformed")

// NeedsRecovery reports whether the volume was not unmounted cleanly, so that
// the kernel has recovery to do or, without a Journal, a warning to give.
func (t *Type) NeedsRecovery(image io.ReaderAt) (bool, error) { return t.dirty(image) }

// fill reads all of buf from an image that claims to be that long.
func fill(image io.ReaderAt, buf []byte, offset int64) error {
	if offset < 0 {
		return fmt.Errorf("%w: it points outside itself", ErrMalformed)
	}
	switch n, err := image.ReadAt(buf, offset); {
	case n == len(buf):
		return nil
	case err == io.EOF:
		return fmt.Errorf("%w: it ends before byte %d", ErrMalformed, offset+int64(len(buf)))
	default:
		return err
	}
}

// read is fill into a new buffer.
func read(image io.ReaderAt, offset int64, length int) ([]byte, error) {
	buf := make([]byte, length)
	return buf, fill(image, buf, offset)
}

// prefixed returns a mkfsArgs that puts ours before the user's.
func prefixed(ours ...string) func([]string, int64) []string {
	return func(user []string, _ int64) []string { return slices.Concat(ours, user) }
}

// always returns a checkArgs that does not depend on the size.
func always(args ...string) func(int64) []string {
	return func(int64) []string { return args }
}
