package board

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/witness"
	"github.com/churn-project/churn/internal/writer"
)

// A worker does on the board what the campaign asks.
type worker struct {
	out    io.Writer // for witness lines
	resets string
}

// A job is one request, with its folder open and locked.
type job struct {
	worker
	request
	dir    string
	folder volume.Folder
	info   volume.Info
}

func (w worker) do(ctx context.Context, q request) (r reply, err error) {
	j := &job{worker: w, request: q, dir: string(q.Dir)}
	if r.Site, err = look(j.dir); err != nil || q.Verb == survey {
		if q.Brief && r.Site.Identity == q.Expect {
			r.Site = site{Boot: r.Site.Boot, Identity: q.Expect}
		}
		return r, err
	}
	j.info = r.Site.Volume
	if r.Site.Missing || r.Site.Identity != q.Expect {
		r.Inspection.KernelLog = kernelLog()
		return r, errElsewhere
	}
	r.Site = site{} // a console is slow, and the other end knows
	err = j.locked(func() (err error) {
		switch q.Verb {
		case trial:
			r.Trial, err = j.trial(ctx)
		case inspect:
			r.Inspection.Report, err = j.verify(ctx)
		case write:
			err = j.write(ctx)
		case list:
			r.Entries = j.list()
		case fetch:
			r.Data, err = j.fetch()
		case reset:
			if _, err = scratch.Reset(j.folder, func(*scratch.Manifest) {}); errors.Is(err, scratch.ErrNone) {
				err = nil
			}
		default:
			err = fmt.Errorf("unknown request %q", q.Verb)
		}
		return err
	})
	if err = j.blame(err); q.Verb == inspect {
		err = j.examine(ctx, &r.Inspection, err)
	}
	return r, err
}

var errElsewhere = errors.New("the folder is no longer on the volume under test, so nothing was written there\nif --check unmounts the volume, it must mount it again")

// look describes the board, and the place where dir is or would be.
func look(dir string) (s site, err error) {
	if s.Boot, s.Kernel, s.Model, err = system(); err != nil {
		return s, err
	}
	for ; ; dir, s.Missing = filepath.Dir(dir), true {
		info, err := os.Stat(dir)
		if err == nil && info.IsDir() || dir == filepath.Dir(dir) {
			break
		}
		if errors.Is(err, fs.ErrPermission) {
			return s, err
		}
	}
	s.Volume, err = volume.Describe(dir)
	// The identity comes back through JSON, which mends text that is not UTF-8.
	s.Identity = identity{s.Volume.Filesystem, s.Volume.ID, verdict.Name(s.Volume.Drive), s.Volume.Place()}
	return s, err
}

func (j *job) locked(work func() error) (err error) {
	if j.folder, err = volume.Open(j.dir); err != nil {
		return err
	}
	defer j.folder.Close()
	lock, err := scratch.Lock(j.dir, false)
	// The writer of a campaign that was killed a moment ago is still stopping.
	for began := time.Now(); errors.Is(err, scratch.ErrBusy) && time.Since(began) < stopLimit; {
		lock, err = scratch.Lock(j.dir, false)
	}
	if errors.Is(err, scratch.ErrBusy) {
		return fmt.Errorf("another churn is at work in %s\nend it; a writer that an interrupted campaign left ends by itself in a few minutes", verdict.Name(j.dir))
	} else if err != nil {
		return err
	}
	defer lock.Close()
	return work()
}

// blame turns the errors that are the volume's own into failures.
func (j *job) blame(err error) error {
	if err == nil {
		return nil
	}
	if evidence, ok := errors.AsType[*writer.EvidenceError](err); ok {
		i := slices.IndexFunc(evidence.Report.Findings, func(f verdict.Finding) bool { return !f.Permitted })
		return &campaign.Failure{Outcome: campaign.Faulty, Finding: evidence.Report.Findings[i]}
	}
	cause, _, _ := strings.Cut(err.Error(), "\n")
	now, _ := volume.Describe(j.dir)
	switch {
	case errors.Is(err, syscall.EROFS), now.ReadOnly && j.Verb == write:
		return campaign.Fail(campaign.ReadOnly, "the volume has gone read-only: "+cause, tail(kernelLog(), 30))
	case volume.Failing(err):
		return campaign.Fail(campaign.Faulty, "the volume has failed: "+cause, tail(kernelLog(), 30))
	}
	return err
}

// options returns what a verifier knows besides the volume.
func (j *job) options() verify.Options {
	log := new(witness.Log)
	log.ReadFrom(strings.NewReader(j.Witness))
	if resets, err := os.Open(j.resets); err == nil {
		defer resets.Close()
		log.ReadFrom(resets)
	}
	return verify.Options{Witness: log, Place: j.info.Place(), AnyLog: true}
}

func (j *job) verify(ctx context.Context) (*verify.Report, error) {
	r, err := verify.Scratch(ctx, j.folder, j.options())
	if errors.Is(err, scratch.ErrNone) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r.On(j.info)
	r.Volume = nil
	return r, nil
}

func (j *job) write(ctx context.Context) error {
	run, err := writer.Start(ctx, j.folder, writer.Options{Wide: j.Wide, Volume: j.info, Verify: j.options(), Witness: "-", Unattended: true})
	if err != nil {
		return err
	}
	ctx, expire := context.WithTimeout(ctx, j.Limit)
	defer expire()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go func() { stop(witness.Stream(ctx, pacedWriter{j.out, j.Rate}, run.Began(), run.Acked)) }()
	err = run.Churn(ctx)
	return cmp.Or(err, run.Finish(), context.Cause(ctx))
}

// trialName is the folder, beside the scratch, that holds the preflight's own.
const trialName = "churn-preflight"

// trial runs the workload for a moment, and proves that a tear is found.
func (j *job) trial(ctx context.Context) (t Trial, err error) {
	if err := j.folder.Mkdir(trialName); err != nil && !errors.Is(err, fs.ErrExist) {
		return t, err
	}
	folder, err := j.folder.Sub(trialName)
	if err != nil {
		return t, err
	}
	clean := func() { scratch.Reset(folder, func(*scratch.Manifest) {}) }
	defer func() {
		clean()
		folder.Close()
		j.folder.Remove(trialName)
		// The folder and churn itself may be only moments old, and must
		// survive the first cut.
		self, _ := os.Executable()
		syncVolumes(j.dir, self)
	}()
	clean()
	run, err := writer.Start(ctx, folder, writer.Options{Wide: j.Wide, Volume: j.info})
	if err != nil {
		return t, err
	}
	moment, stop := context.WithTimeout(ctx, 500*time.Millisecond)
	defer stop()
	device := deviceName(j.dir, j.info)
	began, before := time.Now(), bytesWritten(device)
	if err := cmp.Or(run.Churn(moment), run.Finish()); err != nil {
		return t, err
	}
	t.Seconds, t.Operations = time.Since(began).Seconds(), run.Acked().Beyond(run.Began().Counts)
	t.Bytes = max(bytesWritten(device)-before, int64(run.Counts().Bytes))

	r, err := verify.Scratch(ctx, folder, verify.Options{})
	if err != nil {
		return t, err
	}
	if r.Verdict == verdict.Fault {
		return t, fmt.Errorf("the volume does not return what was written, even without a cut: %s %s", r.Findings[0].File, r.Findings[0].Detail)
	}
	torn, err := writer.Tear(ctx, folder)
	if err == nil {
		r, err = verify.Scratch(ctx, folder, verify.Options{})
	}
	if err == nil && !slices.ContainsFunc(r.Findings, func(f verdict.Finding) bool { return f.Kind == verdict.Torn && f.File == torn.File }) {
		err = fmt.Errorf("%s was torn on purpose and that was not found, so a pass on this volume would mean nothing", torn.File)
	}
	t.Torn = trialName + "/" + torn.File
	return t, err
}

// tail returns the last lines of a text.
func tail(text string, lines int) string {
	all := slices.Collect(strings.Lines(text))
	return strings.Join(all[max(0, len(all)-lines):], "")
}
