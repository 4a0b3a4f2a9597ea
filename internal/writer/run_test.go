package writer

import (
	"context"
	"errors"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/witness"
)

// startOnDisk starts a wide run in a new folder of the real filesystem.
func startOnDisk(t *testing.T, cold string) (*Run, volume.Folder) {
	dir := t.TempDir()
	parent, err := volume.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { parent.Close() })
	o := Options{Wide: true}
	o.Cold, _ = ParseCold(cold)
	o.Volume, _ = volume.Describe(dir)
	r, err := Start(ctx, parent, o)
	if err != nil {
		t.Fatal(err)
	}
	return r, parent
}

// All that a command does at once, for the race detector.
func TestConcurrentLanes(t *testing.T) {
	r, parent := startOnDisk(t, "20MiB")
	writing, stop := context.WithCancel(ctx)
	watching, leave := context.WithCancel(ctx)
	var lines strings.Builder
	streamed, written := make(chan error), make(chan error, 1)
	go func() { streamed <- witness.Stream(watching, &lines, r.Began(), r.Acked) }()
	go func() { written <- errors.Join(r.Fill(writing), r.Churn(writing), r.Finish()) }()
	for len(written) == 0 && (!r.Landing() || r.Counts().Deletes < 100) {
		time.Sleep(time.Millisecond)
	}
	stop()
	err := <-written
	leave()
	if err := errors.Join(err, <-streamed, r.LastRefusal()); err != nil {
		t.Fatal(err)
	}
	var log witness.Log
	log.ReadFrom(strings.NewReader(lines.String()))
	report, err := verify.Scratch(ctx, parent, verify.Options{Witness: &log})
	if err != nil || report.Verdict != verdict.Pass || report.Reached() != r.Acked() || report.Acknowledged != r.Acked().Beyond(schedule.Progress{}) {
		t.Errorf("%+v, %v", report, err)
	}
}

func TestWhatEndsARunAndWhatIsRetried(t *testing.T) {
	for _, c := range []struct {
		call  string
		cause error
		ends  bool
	}{{"sync", syscall.EIO, true}, {"sync", syscall.ENOSPC, true}, {"write", syscall.EIO, true}, {"open", syscall.EROFS, true}, {"open", syscall.EBADMSG, true}, {"write", syscall.ENOSPC, false}} {
		b := newBench(t, 1)
		b.run(false, 3, true)
		churning, stop := context.WithCancel(ctx)
		r, err := Start(ctx, b.Root(), Options{Volume: small, OnAck: func(*Run) { stop() }})
		if err != nil {
			t.Fatal(err)
		}
		b.Fault = func(call string) (err error) {
			if call == c.call { // only once: a second attempt would seem to succeed
				b.Fault, err = nil, c.cause
			}
			return err
		}
		err = errors.Join(r.Churn(churning), r.Finish())
		stop()
		acked, ending := r.Acked()[schedule.Rotation], b.verify(false).LastRun
		if c.ends && (!errors.Is(err, c.cause) || acked != 3 || ending != verify.Interrupted) ||
			!c.ends && (err != nil || acked != 4 || r.Counts().Refused != 1 || !errors.Is(r.LastRefusal(), c.cause)) {
			t.Errorf("%v from a %s: %d acknowledged, %s, %v", c.cause, c.call, acked, ending, err)
		}
	}
}

func TestRefusalThatLastsEndsOnlyAnUnattendedRun(t *testing.T) {
	for _, unattended := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			b := newBench(t, 1)
			r, err := Start(ctx, b.Root(), Options{Volume: small, Unattended: unattended})
			if err != nil {
				t.Fatal(err)
			}
			b.Fault = func(string) error { return syscall.ENOSPC }
			minute, stop := context.WithTimeout(ctx, time.Minute)
			defer stop()
			if err := r.Churn(minute); errors.Is(err, syscall.ENOSPC) != unattended || (minute.Err() == nil) != unattended {
				t.Errorf("unattended %v: %v after %d refusals", unattended, err, r.Counts().Refused)
			}
		})
	}
}
