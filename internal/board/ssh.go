package board

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/churn-project/churn/internal/verdict"
)

// SSH reaches a board with the system's ssh, once for each boot. The user's
// configuration, agent and known hosts all apply.
type SSH struct {
	Destination string
	Options     []string // for -o

	hangUp func()
}

// arguments puts the user's options first, because ssh keeps the first value.
// Nobody can answer a prompt a thousand times, and a shared connection would
// outlive the board that it leads to. So would ssh itself, if churn were killed
// while the power is off and nothing asked whether the server is alive.
func (l *SSH) arguments(command string) []string {
	args := []string{"-T"}
	for _, option := range slices.Concat(l.Options, []string{"BatchMode=yes", "ControlPath=none", "ConnectTimeout=5", "ServerAliveInterval=15"}) {
		args = append(args, "-o", option)
	}
	return append(args, "--", l.Destination, verdict.Quote("sh", "-c", command))
}

func (l *SSH) reach(ctx context.Context, o *Options, console io.Writer, running bool) (*session, greeting, error) {
	l.release()
	alive, kill := context.WithCancel(context.Background())
	cmd := program(alive, "ssh", l.arguments(launch(o.Churn))...)
	stdin, err := cmd.StdinPipe()
	s := newSession(stdin, console, 0)
	if cmd.Stdout, cmd.Stderr, cmd.WaitDelay = s, s, time.Second; err == nil {
		err = cmd.Start()
	}
	if err != nil {
		kill()
		return nil, greeting{}, fmt.Errorf("cannot run ssh: %w\ninstall OpenSSH's client, or use --serial", err)
	}
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		cmd.Wait()
		s.end(errors.New("ssh ended with " + cmd.ProcessState.String()))
	}()
	l.hangUp = func() {
		// At the end of its input, churn on the board stops in good order. A
		// board without power does not answer, and is not waited for.
		stdin.Close()
		if v, _ := s.watch(context.Background(), -1); !v.muted || time.Since(v.heard) < time.Second/4 {
			select {
			case <-gone:
			case <-time.After(2 * time.Second):
			}
		}
		kill()
		<-gone
	}
	for {
		v, err := s.watch(ctx, greetingID)
		switch {
		case v.reply != nil:
			return s, v.reply.Greeting, err
		case err != nil:
			s.mute()
			return nil, greeting{}, err
		case v.ended != nil:
			return nil, greeting{}, l.explain(v.plain(), o.Churn, running)
		}
	}
}

// explain says why ssh has ended, from what it printed.
func (l *SSH) explain(text, churn string, running bool) error {
	says := func(words ...string) bool {
		return slices.ContainsFunc(words, func(w string) bool { return strings.Contains(text, w) })
	}
	refusal := ended(text, churn)
	switch {
	case refusal != nil:
	case says("Host key verification failed", "Permission denied", "Too many authentication failures", "Bad configuration option", "command-line", "Bad owner or permissions", "Unable to negotiate", "invalid characters"):
		refusal = &notYet{"ssh cannot log in to the board\nmake this work without a question: " + verdict.Name(verdict.Quote("ssh", l.Destination, "true")), tail(text, 3), true}
	default:
		return &notYet{reason: "ssh gets no answer", output: tail(text, 3)}
	}
	if running {
		return errors.New(refusal.Error())
	}
	return refusal // a board that is booting may refuse at first
}

func (l *SSH) release() {
	if l.hangUp != nil {
		l.hangUp()
		l.hangUp = nil
	}
}
