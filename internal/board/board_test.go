//go:build unix

package board

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/build"
	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/verdict"
)

// A fakeLink leads to a board that does as told, whenever up says that it is there.
type fakeLink struct {
	t  *testing.T
	up func() bool
	do func(context.Context, request) (reply, error)
}

func (l fakeLink) reach(context.Context, *Options, io.Writer, bool) (*session, greeting, error) {
	if !l.up() {
		return nil, greeting{}, &notYet{reason: "it is silent"}
	}
	return connected(l.t, clean, l.do), greeting{protocol, build.This()}, nil
}

func (fakeLink) release() {}

// fakeBoard returns a board, and the orders that its relay has had.
func fakeBoard(t *testing.T, up func(orders string) bool, do func(context.Context, request) (reply, error)) (*Board, func() string) {
	log := filepath.Join(t.TempDir(), "orders")
	orders := func() string {
		text, _ := os.ReadFile(log)
		return strings.Join(strings.Fields(string(text)), " ")
	}
	b, err := New(Options{
		Link: fakeLink{t, func() bool { return up(orders()) }, do}, PowerOff: "echo off >>" + verdict.Quote(log), PowerOn: "echo on >>" + verdict.Quote(log),
		BootLimit: 10 * time.Millisecond, CheckLimit: time.Minute, OnWait: func(string) {},
	}, campaign.Bench{Dir: t.TempDir(), Console: io.Discard})
	if err != nil {
		t.Fatal(err)
	}
	return b, orders
}

func TestABoardThatIsStuckGetsAnotherBoot(t *testing.T) {
	b, orders := fakeBoard(t, func(orders string) bool { return len(orders) > len("on") }, func(_ context.Context, q request) (reply, error) {
		if q.Verb == write {
			return reply{}, campaign.Fail(campaign.Crashed, "it panicked", "")
		}
		return reply{}, nil
	})
	_, err := b.Boot(t.Context(), 0)
	if f, ok := errors.AsType[*campaign.Failure](err); !ok || f.Outcome != campaign.NoBoot {
		t.Fatal(err)
	}
	for _, step := range []struct {
		crash bool
		want  string
	}{{false, "on off on"}, {false, "on off on"}, {true, "on off on off on"}} {
		if step.crash {
			b.Write(t.Context(), nil)
		}
		if _, err := b.Boot(t.Context(), 0); err != nil || orders() != step.want {
			t.Fatalf("%v after %q, want %q", err, orders(), step.want)
		}
	}
}

func TestSavingAScratchThatIsPartlyUnreadable(t *testing.T) {
	large := bytes.Repeat([]byte("0123456"), piece/3)
	b, _ := fakeBoard(t, func(string) bool { return true }, func(_ context.Context, q request) (r reply, err error) {
		switch {
		case q.Verb == list:
			r.Entries = []entry{{Path: []byte("churn-scratch"), Folder: true}, {Path: []byte("churn-scratch/bad")}, {Path: []byte("churn-scratch/../odd")}, {Path: []byte("churn-scratch/large")}}
		case string(q.File) == "churn-scratch/bad":
			err = campaign.Fail(campaign.Faulty, "input/output error", "")
		case q.Verb == fetch:
			r.Data = large[q.Offset:min(q.Offset+piece, int64(len(large)))]
		}
		return r, err
	})
	dir := t.TempDir()
	if err := b.Save(t.Context(), dir); err != nil {
		t.Fatal(err)
	}
	if copied, _ := os.ReadFile(filepath.Join(dir, "churn-scratch/large")); !bytes.Equal(copied, large) {
		t.Errorf("%d of %d bytes were copied", len(copied), len(large))
	}
	if note, _ := os.ReadFile(filepath.Join(dir, "not-saved.txt")); string(note) != "churn-scratch/bad: input/output error\nchurn-scratch/../odd: has a name that cannot be used here\n" {
		t.Errorf("%s", note)
	}
}

func TestTheCheckCommand(t *testing.T) {
	says := func(finding string) string { return `echo '{"version":1,"findings":[` + finding + `]}'` }
	for command, want := range map[string]string{
		"true":                                   "",
		"echo bad block; exit 1":                 "damaged",
		"exit 4":                                 "damaged",
		says(`{"kind":"leak","permitted":true}`): "leak",
		says(`{"kind":"free-but-used"}`) + " | cat": "free-but-used",
		says("") + "; exit 1":                       "damaged",
		"exit 2":                                    "no answer",
		"no-such-checker":                           "no answer",
		"kill -KILL $$":                             "no answer",
	} {
		var got string
		if findings, err := check(t.Context(), command); err != nil {
			got = "no answer"
		} else if len(findings) > 0 {
			got = string(findings[0].Kind)
		}
		if got != want {
			t.Errorf("%s: %q, want %q", command, got, want)
		}
	}
}

func TestAnExcerptHasTheErrorsAndTheWholeDisk(t *testing.T) {
	const kept = "<6>[1.0] mmcblk0: mmc0:aaaa SC16G\n<3>[2.0] mmc0: timeout\n<6>[3.0] EXT4-fs (mmcblk0p2): recovery complete\n"
	if got := excerpt("<6>[0.1] Booting\n"+kept+"<6>[4.0] mmcblk1: found\n", "mmcblk0p2"); got != kept {
		t.Error(got)
	}
}
