// Package scrub reads every file of a folder from the medium, and reports the
// ones that cannot be read. Call [Folder].
//
// It stays on one filesystem, follows no link and opens no special file. Files
// may come and go while it runs.
package scrub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/churn-project/churn/internal/verdict"
	"golang.org/x/sync/errgroup"
)

// Progress may be read while a scrub runs.
type Progress struct {
	Files, Bytes atomic.Int64
	Total        atomic.Int64 // about how many bytes there are, or 0 if that is not known
}

// A Report is the result of a scrub.
type Report struct {
	verdict.Result
	Files     int64 `json:"files"`     // read or tried
	Bytes     int64 `json:"bytes"`     // without the holes of sparse files
	Bad       int64 `json:"bad"`       // files and folders; the first MaxFindings are the findings
	Unchecked int64 `json:"unchecked"` // files and folders that could not be tried, as for lack of permission
	Mounts    int64 `json:"other_mounts"`
}

// MaxFindings bounds the memory that a dead drive costs.
const MaxFindings = 10_000

const (
	walkers = 4  // folders being listed at once
	readers = 16 // files being read at once, since a small one is mostly waiting
	streams = 4  // how many of those may be large, which a disk must seek between
)

// A scrubber is the state of one call of Folder.
type scrubber struct {
	ctx      context.Context
	progress *Progress
	walkers  errgroup.Group
	batches  chan batch
	buffers  chan []byte // one for each stream

	mu      sync.Mutex
	report  Report
	refusal error // the first of the unchecked
}

// Folder reads all the files below dir; p may be nil. If it finds nothing bad
// but had to leave something out, that is an error and not a pass.
func Folder(ctx context.Context, dir string, p *Progress) (*Report, error) {
	if p == nil {
		p = new(Progress)
	}
	root, total, err := openRoot(dir)
	if err != nil {
		return nil, err
	}
	p.Total.Store(total)
	s := &scrubber{ctx: ctx, progress: p, batches: make(chan batch, readers), buffers: make(chan []byte, streams)}
	for range streams {
		s.buffers <- nil
	}
	s.walkers.SetLimit(walkers - 1)
	var reading sync.WaitGroup
	for range readers {
		reading.Go(s.readBatches)
	}
	s.walk(&folder{handle: root, name: "."})
	s.walkers.Wait()
	close(s.batches)
	reading.Wait()
	if err := ctx.Err(); err != nil {
		return nil, err
	}

	r := s.report
	r.Files, r.Bytes = p.Files.Load(), p.Bytes.Load()
	if r.Bad == 0 && r.Unchecked > 0 {
		hint := "remove that cause, and scrub again"
		if errors.Is(s.refusal, fs.ErrPermission) {
			hint = "to get past permissions, run it with sudo"
		}
		return nil, fmt.Errorf("%d of the files and folders could not be checked, such as %v\n%s read without error; %s",
			r.Unchecked, s.refusal, verdict.Count(r.Files, "other file"), hint)
	}
	slices.SortFunc(r.Findings, func(a, b verdict.Finding) int { return cmp.Compare(a.File, b.File) })
	r.Result = verdict.Conclude(r.Findings)
	return &r, nil
}

var (
	errMount    = errors.New("another filesystem is mounted here")
	errReplaced = errors.New("no longer what the folder listed")
)

// failed accounts for an entry of d that gave an error, and reports whether the
// volume is to blame. f says what it would then be blamed for.
func (s *scrubber) failed(d *folder, e entry, err error, f verdict.Finding) (bad bool) {
	if pathError, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathError.Err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err == errMount:
		s.report.Mounts++
	case err == errReplaced || errors.Is(err, fs.ErrNotExist):
		d.missing = append(d.missing, e)
	case errors.Is(err, fs.ErrPermission) || ours(err):
		if s.report.Unchecked++; s.refusal == nil {
			s.refusal = fmt.Errorf("%s: %w", verdict.Name(d.path(e.name)), err)
		}
	default:
		if s.report.Bad++; s.report.Bad <= MaxFindings {
			f.Kind, f.File, f.Detail = verdict.Unreadable, d.path(e.name), fmt.Sprintf("%s: %v", f.Detail, err)
			s.report.Findings = append(s.report.Findings, f)
		}
		return true
	}
	return false
}

// What can fail, as failed takes it.
var (
	badFolder = verdict.Finding{Symptom: "a folder cannot be listed", Detail: "is a folder that cannot be listed"}
	badOpen   = verdict.Finding{Symptom: "a file cannot be opened", Detail: "cannot be opened"}
)

func badRead(at verdict.Range, size int64) verdict.Finding {
	return verdict.Finding{Symptom: "a file cannot be read", Detail: fmt.Sprintf("cannot be read at byte %d of %d", at.Offset, size), Range: &at}
}
