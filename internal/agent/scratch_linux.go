package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/witness"
	"github.com/churn-project/churn/internal/writer"
	"golang.org/x/sys/unix"
)

func (s *server) write(w Workload, r *reply) error {
	info, err := volume.Describe(Volume)
	if err != nil {
		return err
	}
	folder, err := volume.Open(Volume)
	if err != nil {
		return err
	}
	defer folder.Close()
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	var mu sync.Mutex
	say := func(run *writer.Run, verb witness.Verb) {
		mu.Lock()
		defer mu.Unlock()
		line := run.Began()
		line.Verb, line.Counts = verb, run.Acked()
		if s.out.Encode(reply{More: true, Line: line}); w.Lockstep && !(<-s.requests).Continue {
			stop()
		}
	}
	run, err := writer.Start(ctx, folder, writer.Options{Wide: w.Wide, Volume: info, Unattended: true, OnAck: func(run *writer.Run) { say(run, witness.Ack) }})
	if err != nil {
		return err
	}
	r.Texts = run.LeftOut
	say(run, witness.Start)
	if err = run.Fill(ctx); err == nil {
		err = run.Churn(ctx)
	}
	return cmp.Or(err, run.Finish())
}

func verifyScratch(dir string, lines []witness.Line, r *reply) error {
	o := verify.Options{Witness: new(witness.Log), AnyLog: true}
	for _, l := range lines {
		o.Witness.Add(l)
		o.Place = cmp.Or(l.Place, o.Place)
	}
	var report *verify.Report
	folder, err := volume.Open(dir)
	if err == nil {
		defer folder.Close()
		report, err = verify.Scratch(context.Background(), folder, o)
	}
	is := func(targets ...error) bool {
		return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
	}
	// Nobody but the filesystem has had a hand in this volume.
	blame := func(kind verdict.Kind, symptom string) *verify.Report {
		return &verify.Report{LastRun: verify.Unknown, Result: verdict.Conclude([]verdict.Finding{{Kind: kind, Symptom: symptom, File: scratch.Name, Detail: "cannot be verified: " + err.Error()}})}
	}
	switch {
	case err == nil:
	case is(scratch.ErrNone, scratch.ErrNoManifest, scratch.ErrForeign, scratch.ErrResetting), is(fs.ErrNotExist) && len(lines) == 0:
		return nil
	case is(fs.ErrNotExist):
		report = blame(verdict.Lost, "missing")
	case is(verify.ErrTampered):
		report = blame(verdict.Corrupt, "not a plain file")
	case is(unix.EIO, unix.EUCLEAN, unix.EBADMSG, unix.ESTALE, unix.ENOTDIR, unix.ELOOP, unix.ENOTCONN, unix.ECONNABORTED, unix.EACCES, unix.EPERM):
		report = blame(verdict.Unreadable, "read error")
	default:
		return err
	}
	r.JSON, err = json.Marshal(verified{report, report.Manifest})
	return err
}

func tear(dir string) error {
	folder, err := volume.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	_, err = writer.Tear(context.Background(), folder)
	return err
}

// findScratch searches breadth first, among the first 10,000 folders.
func findScratch() string {
	dirs := []string{"."}
	for i := 0; i < min(len(dirs), 10_000); i++ {
		entries, _ := os.ReadDir(filepath.Join(Volume, dirs[i]))
		for _, e := range entries {
			switch {
			case !e.IsDir():
			case e.Name() == scratch.Name:
				return dirs[i]
			default:
				dirs = append(dirs, filepath.Join(dirs[i], e.Name()))
			}
		}
	}
	return ""
}
