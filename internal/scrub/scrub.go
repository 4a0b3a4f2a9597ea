// Package scrub reads every file of a folder from the medium, and reports the
// ones that cannot be read. Call [Folder].
package scrub

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"path/filepath"
	"sync/atomic"

	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
)

// Progress may be read while a scrub runs.
type Progress struct {
	Files, Bytes atomic.Int64
	Total        atomic.Int64 // about how many bytes there are, or 0 if that is not known
}

// A Report is the result of a scrub.
type Report struct {
	verdict.Result
	Files int64 `json:"files"`
	Bytes int64 `json:"bytes"`
	Bad   int64 `json:"bad"`
}

// Folder reads all the files below dir. p may be nil.
func Folder(ctx context.Context, dir string, p *Progress) (*Report, error) {
	if p == nil {
		p = new(Progress)
	}
	root, err := volume.Open(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	var findings []verdict.Finding
	buf := volume.Buffer(1 << 20)
	err = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		name, _ := filepath.Rel(dir, path)
		if err == nil && entry.Type().IsRegular() {
			var f volume.File
			if f, err = root.Open(filepath.ToSlash(name), volume.Read); err == nil {
				for at, n := int64(0), 0; err == nil; at += int64(n) {
					n, err = f.ReadAt(buf, at)
					p.Bytes.Add(int64(n))
				}
				f.Close()
			}
			p.Files.Add(1)
		}
		if errors.Is(err, fs.ErrPermission) {
			return err
		}
		if err != nil && err != io.EOF && !errors.Is(err, fs.ErrNotExist) {
			findings = append(findings, verdict.Finding{Kind: verdict.Unreadable, Symptom: "a read failed", File: name, Detail: err.Error()})
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	return &Report{verdict.Conclude(findings), p.Files.Load(), p.Bytes.Load(), int64(len(findings))}, nil
}
