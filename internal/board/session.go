package board

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/witness"
)

const (
	// resendAfter is how much silence means that a message was damaged.
	resendAfter = time.Second
	// silenceLimit is how much means that the board is gone.
	silenceLimit = 30 * time.Second
	// remembered is how much of the board's latest text a session keeps.
	remembered = 8 << 10
)

// A session sorts what a board says into answers, witness lines and other text.
// Write gives it what arrives, and never waits for anyone.
type session struct {
	to      io.Writer // the board
	console io.Writer
	rate    int // of the line in bytes a second, or 0 if it is fast
	wake    chan struct{}

	mu      sync.Mutex
	partial []byte // a line that has not ended
	text    []byte
	answers inbox
	asked   int
	heard   time.Time // when churn on the board last spoke
	writing time.Time // when its writer did
	witness func(witness.Line)
	muted   bool
	ended   error
}

func newSession(to, console io.Writer, rate int) *session {
	// An earlier churn on the board may still be answering an earlier question.
	return &session{to: to, console: console, rate: rate, wake: make(chan struct{}, 1), asked: rand.IntN(1 << 29)}
}

// change runs f with the session locked, and wakes whoever waits for it.
func (s *session) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

func (s *session) Write(b []byte) (int, error) {
	s.change(func() {
		for part := range bytes.Lines(b) {
			if s.partial = append(s.partial, part...); bytes.HasSuffix(part, []byte("\n")) || len(s.partial) > remembered {
				s.take()
			}
		}
	})
	return len(b), nil
}

// take disposes of the current line.
func (s *session) take() {
	line := s.partial
	s.partial = s.partial[:0]
	if f, ok := parseFrame(line); ok {
		if f.direction == answer { // and not the echo of a question
			s.answers.add(f)
			s.heard = time.Now()
		}
		return
	}
	var ours bool
	if bytes.Contains(line, []byte("churn/")) {
		witness.Scan(bytes.NewReader(line), func(l witness.Line) {
			if ours, s.heard, s.writing = true, time.Now(), time.Now(); s.witness != nil {
				s.witness(l)
			}
		})
	}
	if !ours {
		s.console.Write(line)
		s.text = append(s.text, line...)
		s.text = s.text[max(0, len(s.text)-remembered):]
	}
}

// end says that nothing more will arrive.
func (s *session) end(reason error) {
	s.change(func() {
		s.take()
		s.ended = reason
	})
}

// forget drops what has been said so far.
func (s *session) forget() {
	s.change(func() {
		s.take()
		s.text, s.answers, s.muted, s.writing = nil, inbox{}, false, time.Time{}
	})
}

// mute keeps the session from typing: once the power is to go, the next thing
// to read the line may be a boot loader that any key stops.
func (s *session) mute() { s.change(func() { s.muted = true }) }

// A view is a session at one moment.
type view struct {
	text           string
	reply          *reply // if the one that was looked for is complete
	heard, writing time.Time
	muted          bool
	ended          error
}

var escapes = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]|[\r\x00]`)

// watch waits a moment for news, and looks for the reply with an id.
func (s *session) watch(ctx context.Context, id int) (view, error) {
	select {
	case <-s.wake:
	case <-time.After(10 * time.Millisecond):
	case <-ctx.Done():
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	v := view{text: string(s.text) + string(s.partial), heard: s.heard, writing: s.writing, muted: s.muted, ended: s.ended}
	if s.answers.has(id) {
		r, err := decode[reply](&s.answers)
		v.reply = &r
		return v, err
	}
	return v, context.Cause(ctx)
}

// plain returns the text without what steers a terminal.
func (v view) plain() string { return escapes.ReplaceAllString(v.text, "") }

// ask sends a request until it is answered, and passes on witness lines meanwhile.
func (s *session) ask(ctx context.Context, q request, heard func(witness.Line)) (reply, error) {
	s.change(func() { s.asked, s.witness, s.text = s.asked+1, heard, nil })
	defer s.change(func() { s.witness = nil })
	lines := encode(question, s.asked, q)
	// A slow line takes time for the question, and for one line of the answer.
	patience := resendAfter
	if s.rate > 0 {
		patience += time.Duration(len(lines)+2*frameData) * time.Second / time.Duration(s.rate)
	}
	began := time.Now()
	sent := began
	_, err := s.to.Write(lines)
	for err == nil {
		var v view
		v, err = s.watch(ctx, s.asked)
		switch quiet := min(time.Since(began), time.Since(v.heard)); {
		case err != nil:
			return reply{}, err
		case v.reply != nil:
			return *v.reply, v.reply.err()
		case strings.Contains(v.text, "Kernel panic - not syncing"):
			return reply{}, campaign.Fail(campaign.Crashed, "the board's kernel panicked", tail(v.plain(), 60))
		case v.ended != nil:
			return reply{}, fmt.Errorf("the connection to the board was lost: %w\n%s", v.ended, tail(v.plain(), 5))
		case v.muted:
		case exited.MatchString(v.text):
			return reply{}, fmt.Errorf("churn on the board has ended\n%s", tail(v.plain(), 5))
		case quiet > silenceLimit:
			return reply{}, fmt.Errorf("the board has not answered for %v\n%s", silenceLimit, tail(v.plain(), 5))
		case min(quiet, time.Since(sent)) > patience:
			_, err = s.to.Write(lines)
			sent = time.Now()
		}
	}
	return reply{}, fmt.Errorf("the connection to the board was lost: %w", err)
}

func (r *reply) err() error {
	switch {
	case r.Failure != nil:
		return r.Failure
	case r.Error != "":
		return errors.New("on the board: " + r.Error)
	}
	return nil
}
