// Package inspect answers for a volume as a whole. Call [Check] to have its
// structure checked, and [Scrub] to have its files read.
//
// An image or device is only ever opened for reading. The kernel mounts a
// throwaway overlay of it, so recovery leaves the evidence as it was.
package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"

	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/verdict"
)

// A target is an image or device that nothing has mounted.
type target struct {
	*os.File
	info fs.FileInfo // from before the first read
	size int64
	bad  atomic.Pointer[verdict.Finding] // the first read that the medium failed
}

func (t *target) Size() int64 { return t.size }

// ReadAt marks the errors that are the medium's.
func (t *target) ReadAt(p []byte, offset int64) (int, error) {
	n, err := t.File.ReadAt(p, offset)
	if errors.Is(err, syscall.EIO) {
		t.bad.CompareAndSwap(nil, &verdict.Finding{Kind: verdict.Unreadable, Symptom: "the medium cannot be read",
			Detail: fmt.Sprintf("the medium cannot be read at byte %d: %v", offset+int64(n), syscall.EIO)})
		err = blockdev.ErrMedium
	}
	return n, err
}

// describe returns what is at path, which is a folder, a file or a block device.
func describe(path string) (fs.FileInfo, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s does not exist\nname an image file or a device; lsblk lists the devices", verdict.Pasteable(path))
	case err != nil:
		return nil, cannotRead(path, err)
	case !info.IsDir() && !info.Mode().IsRegular() && info.Mode().Type() != fs.ModeDevice:
		return nil, fmt.Errorf("%s is neither a file nor a block device\nif an image comes through it, save that to a file first", verdict.Name(path))
	}
	return info, nil
}

func cannotRead(path string, err error) error {
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("cannot read %s: permission denied\nrun it with sudo", verdict.Name(path))
	}
	return fmt.Errorf("cannot read %s: %w", verdict.Name(path), cause(err))
}

// cause drops the path from an error, since that may not be printable.
func cause(err error) error {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		return pathError.Err
	}
	return err
}

// open returns a *mount as the error if the volume is mounted.
func open(path string, info fs.FileInfo) (*target, error) {
	if err := idle(path, info); err != nil {
		return nil, err
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, cannotRead(path, err)
	}
	size, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		f.Close()
		return nil, cannotRead(path, err)
	}
	uncache(f)
	return &target{File: f, info: info, size: size}, nil
}

// identify returns the target's filesystem, or else a finding that says why it
// can have none.
func (t *target) identify(ctx context.Context) (*filesystem.Type, []verdict.Finding, error) {
	kind, err := filesystem.Probe(t)
	if errors.Is(err, filesystem.ErrUnknown) {
		var what string
		var at int64
		if what, at, err = filesystem.Remains(ctx, t); err == nil && what != "" {
			return nil, []verdict.Finding{{Kind: verdict.Unmountable, Symptom: "the superblock is gone",
				Detail: fmt.Sprintf("the superblock is gone, though %s remains at byte %d", what, at)}}, nil
		} else if err == nil {
			err = fmt.Errorf("%w\nname the partition or raw image that held the volume; if this is it, nothing of it is left", filesystem.ErrUnknown)
		}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("cannot look into %s: %w", verdict.Name(t.Name()), cause(err))
	}
	return kind, nil, nil
}

// conclude turns what a look at the target came to into its result. There is
// none if the volume may have changed meanwhile. A failing medium is a fault
// even where it has kept the look from ending.
func (t *target) conclude(ctx context.Context, findings []verdict.Finding, err error) (verdict.Result, error) {
	now, statErr := t.Stat()
	switch bad := t.bad.Load(); {
	case ctx.Err() != nil || statErr != nil:
		err = cmp.Or(ctx.Err(), statErr)
	case now.Mode().IsRegular() && (now.Size() != t.info.Size() || !now.ModTime().Equal(t.info.ModTime())) || idle(t.Name(), now) != nil:
		err = fmt.Errorf("%s was written to or mounted while churn read it, so there is no answer\nstop what is using it, or work on a copy", verdict.Name(t.Name()))
	case bad != nil:
		findings, err = append(findings, *bad), nil
	}
	return verdict.Conclude(findings), err
}
