package board

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/witness"
)

type writerFunc func([]byte)

func (f writerFunc) Write(b []byte) (int, error) {
	f(b)
	return len(b), nil
}

// noisy damages one line in so many, in the ways that a console does.
func noisy(to io.Writer, seed uint64, oneIn int) io.Writer {
	var mu sync.Mutex
	random := rand.New(rand.NewPCG(seed, 0))
	return writerFunc(func(b []byte) {
		mu.Lock()
		defer mu.Unlock()
		for line := range strings.Lines(string(b)) {
			if at := random.IntN(len(line)); random.IntN(oneIn) == 0 {
				line = []string{
					"",
					line[:at] + line[at+1:],
					line[:at] + string(line[at]^1) + line[at+1:],
					line[:at] + "[   12.345678] mmc0: new high speed card\n" + line[at:],
					line + line,
				}[random.IntN(5)]
			}
			io.WriteString(to, strings.ReplaceAll(line, "\n", "\r\n"))
		}
	})
}

// connected returns a session whose far end does as told, over a line that echoes.
func connected(t *testing.T, line func(io.Writer) io.Writer, do func(context.Context, request) (reply, error)) *session {
	in, typed := io.Pipe()
	s := newSession(nil, io.Discard, 11520)
	s.to = line(io.MultiWriter(s, typed))
	var serving sync.WaitGroup
	serving.Go(func() { serve(context.Background(), in, line(s), do) })
	t.Cleanup(func() {
		typed.Close()
		serving.Wait()
	})
	return s
}

func clean(w io.Writer) io.Writer { return w }

func TestANoisyLineChangesNothingAndRepeatsNothing(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			var done int
			s := connected(t, func(w io.Writer) io.Writer { return noisy(w, seed, 4) }, func(_ context.Context, q request) (reply, error) {
				done++
				time.Sleep(q.Limit)
				return reply{Data: q.Dir}, nil
			})
			for i, work := range []time.Duration{0, 0, 2 * silenceLimit, 0} {
				dir := make([]byte, 700*i)
				rand.NewChaCha8([32]byte{byte(seed)}).Read(dir)
				if r, err := s.ask(t.Context(), request{Dir: dir, Limit: work}, nil); err != nil || !bytes.Equal(r.Data, dir) || done != i+1 {
					t.Fatalf("seed %d: request %d made %d in all: %v", seed, i+1, done, err)
				}
			}
		})
	}
}

func TestErrorsKeepTheirKind(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := connected(t, clean, func(_ context.Context, q request) (reply, error) {
			if q.Verb == write {
				return reply{}, campaign.Fail(campaign.ReadOnly, "it is read-only", "")
			}
			return reply{}, errors.New("no such thing")
		})
		_, err := s.ask(t.Context(), request{Verb: write}, nil)
		if f, ok := errors.AsType[*campaign.Failure](err); !ok || f.Outcome != campaign.ReadOnly {
			t.Errorf("%#v", err)
		}
		_, err = s.ask(t.Context(), request{Verb: list}, nil)
		if _, ok := errors.AsType[*campaign.Failure](err); ok || err == nil {
			t.Errorf("%#v", err)
		}
	})
}

func TestABoardThatStopsAnswering(t *testing.T) {
	for _, test := range []struct {
		says, want string
		failure    bool
	}{
		{"", "has not answered for 30s", false},
		{"Killed\r\nchurn-ended:137:armv7l:\r\n# ", "churn on the board has ended\nKilled", false},
		{"[   9.1] Kernel panic - not syncing: EXT4-fs (device mmcblk0p2): panic forced after error\r\n", "panicked", true},
	} {
		synctest.Test(t, func(t *testing.T) {
			s := newSession(io.Discard, io.Discard, 0)
			time.AfterFunc(time.Second, func() { io.WriteString(s, test.says) })
			_, err := s.ask(t.Context(), request{}, nil)
			if _, failure := errors.AsType[*campaign.Failure](err); failure != test.failure || !strings.Contains(err.Error(), test.want) {
				t.Errorf("after %q: %v", test.says, err)
			}
		})
	}
}

func TestNothingIsTypedOnceThePowerIsToGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var typed, console bytes.Buffer
		var heard []witness.Line
		s, ack := newSession(&typed, &console, 0), witness.Line{Verb: witness.Ack}
		ctx, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		time.AfterFunc(resendAfter/2, func() {
			s.mute()
			io.WriteString(s, ack.String()+"Hit any key to stop autoboot\n")
		})
		s.ask(ctx, request{}, func(l witness.Line) { heard = append(heard, l) })
		if strings.Count(typed.String(), "\n") != 1 || len(heard) != 1 || console.String() != "Hit any key to stop autoboot\n" {
			t.Errorf("typed %q, heard %v, kept %q", &typed, heard, &console)
		}
	})
}

// Whatever a board says, a session stays small and takes a later answer.
func FuzzSession(f *testing.F) {
	f.Add(encode(answer, 1, reply{Error: "x"}), []byte("\x00\xff"))
	f.Add([]byte(frame{answer, 2, 99_999, 100_000, []byte("x")}.String()+witness.Line{Verb: witness.Ack}.String()), []byte{})
	f.Add(bytes.Repeat([]byte("\x1b[0m#churn:a churn/"), 2000), []byte("churn-ended:1::"))
	f.Fuzz(func(t *testing.T, noise, data []byte) {
		s := newSession(io.Discard, io.Discard, 0)
		s.Write(noise)
		if len(data) > 0 { // intact frames, with a content that is not
			io.WriteString(s, "\n"+frame{answer, 3, 0, 1, data[:min(len(data), frameData)]}.String())
			decode[reply](&s.answers)
		}
		if len(s.text) > remembered || len(s.partial) > remembered {
			t.Errorf("it holds %d and %d bytes", len(s.text), len(s.partial))
		}
		const id = 987_654_321
		lines := encode(answer, id, reply{Data: data})
		s.Write(append([]byte("\n"), lines...))
		if v, err := s.watch(t.Context(), id); err != nil || v.reply == nil || !bytes.Equal(v.reply.Data, data) {
			t.Errorf("%v: %+v", err, v)
		}
		for line := range bytes.Lines(lines) {
			if len(line) > 255 {
				t.Errorf("a line of %d bytes", len(line))
			}
		}
	})
}
