package board

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"strings"
	"time"

	"github.com/churn-project/churn/internal/verdict"
	"go.bug.st/serial"
)

// Serial reaches a board through its console. The port stays open across cuts:
// opening it pulses DTR and RTS, which resets some boards.
type Serial struct {
	Port            string
	Baud            int
	Login, Password string
	// Prompt matches the shell's prompt, at the end of what the board has said.
	Prompt *regexp.Regexp

	port    io.ReadWriteCloser
	session *session
	// launched is set once there may be a churn on the board to stop.
	launched bool
}

const (
	// interrupt stops what runs on the console, and brings a prompt.
	interrupt = "\x03\r"
	// settled is how long a prompt must stand. Part of a line can look like one,
	// and a USB adapter may hold the rest back for 16 ms.
	settled = 35 * time.Millisecond
	// knockLimit is how long a board that is up may take to react.
	knockLimit = 2 * time.Second
	// startLimit is how long a login, or the start of churn, may take in silence.
	startLimit = 10 * time.Second
)

var (
	kernelMessage  = regexp.MustCompile(`\[ *\d+\.\d+\][^\n]*\n`)
	loginPrompt    = regexp.MustCompile(`(?i)login: ?$`)
	passwordPrompt = regexp.MustCompile(`(?i)password: ?$`)
	enterPrompt    = regexp.MustCompile(`(?i)press enter to activate this console\.?\s*$`)
)

// open opens the port, unless it is open and well. A board's own USB port comes
// and goes with its power.
func (l *Serial) open(ctx context.Context, console io.Writer) error {
	if l.port != nil {
		if v, _ := l.session.watch(ctx, -1); v.ended == nil {
			return nil
		}
		l.port.Close()
		l.port = nil
	}
	port, err := serial.Open(l.Port, &serial.Mode{BaudRate: l.Baud})
	if err != nil {
		reason := fmt.Sprintf("cannot open %s: %v", verdict.Name(l.Port), err)
		if e, ok := errors.AsType[*serial.PortError](err); errors.Is(err, fs.ErrNotExist) || ok && e.Code() == serial.PortNotFound {
			return &notYet{reason: reason, rig: true}
		}
		return errors.New(reason + "\nit must be a serial port that this user may write to, and that no terminal program has open")
	}
	l.attach(port, console)
	return nil
}

func (l *Serial) attach(port io.ReadWriteCloser, console io.Writer) {
	s := newSession(port, console, l.Baud/10)
	l.port, l.session = port, s
	go func() {
		_, err := io.Copy(s, port)
		s.end(fmt.Errorf("%s has gone: %v", verdict.Name(l.Port), err))
	}()
}

// reach answers prompts until churn greets. Any key stops a boot loader, so a
// board that is booting is sent nothing until it has shown a prompt, or until
// half its time is over.
func (l *Serial) reach(ctx context.Context, o *Options, console io.Writer, running bool) (*session, greeting, error) {
	if err := l.open(ctx, console); err != nil {
		return nil, greeting{}, err
	}
	s := l.session
	var (
		said, before string // since the last thing typed, and before that
		began        = time.Now()
		changed      = began
		knock        = began.Add(o.BootLimit / 2) // when to ask for a prompt
		passwords    int
	)
	send := func(text string, wait time.Duration) {
		s.forget()
		io.WriteString(l.port, text) // a port that has gone is noticed by its reader
		said, before, changed, knock = "", tail(before+said, 20), time.Now(), time.Now().Add(wait)
	}
	if running {
		send(interrupt, knockLimit)
	}
	for {
		v, err := s.watch(ctx, greetingID)
		text := kernelMessage.ReplaceAllString(v.plain(), "")
		if text != said {
			said, changed = text, time.Now()
		}
		switch still := time.Since(changed); {
		case v.reply != nil:
			return s, v.reply.Greeting, err
		case err != nil:
			return nil, greeting{}, &notYet{reason: l.silence(before + v.plain()), output: tail(before+v.plain(), 20)}
		case v.ended != nil:
			return nil, greeting{}, &notYet{reason: v.ended.Error(), rig: true}
		case time.Since(v.writing) < knockLimit && time.Since(began) > knockLimit && still > settled: // the power never went
			send(interrupt, knockLimit)
		case still < settled:
		case exited.MatchString(said) && !strings.Contains(said, "churn-ended:0:"):
			if running {
				return nil, greeting{}, errors.New(ended(said, o.Churn).Error())
			}
			s.forget()
			io.WriteString(l.port, "\r")
			return nil, greeting{}, ended(said, o.Churn)
		case passwordPrompt.MatchString(said):
			passwords++
			send(l.Password+"\r", startLimit)
		case loginPrompt.MatchString(said) && !strings.HasSuffix(strings.TrimSpace(said), "Last login:"):
			if passwords >= 2 {
				return nil, greeting{}, fmt.Errorf("the board does not accept the login %s\ngive the right --login and --password", verdict.Name(l.Login))
			}
			send(l.Login+"\r", startLimit)
		case enterPrompt.MatchString(said):
			send("\r", startLimit)
		case l.Prompt.MatchString(said):
			passwords, l.launched = 0, true
			send(launch(o.Churn)+"\r", startLimit)
		case running && before+v.text == "" && !l.launched && still > knockLimit:
			return nil, greeting{}, &notYet{reason: "the console is silent"}
		case still > knockLimit && (time.Now().After(knock) || strings.Contains(said, " login: ")): // other output has buried the prompt
			send(interrupt, knockLimit)
		}
	}
}

func (l *Serial) silence(text string) string {
	if text == "" {
		return "the console is silent"
	}
	return fmt.Sprintf("the console shows neither a login nor a prompt that matches `%s`", l.Prompt)
}

func (l *Serial) release() {
	if l.port == nil {
		return
	}
	if v, _ := l.session.watch(context.Background(), -1); l.launched && (!v.muted || time.Since(v.heard) < knockLimit) {
		io.WriteString(l.port, interrupt)
		time.Sleep(100 * time.Millisecond) // some adapters drop what is unsent at the close
	}
	l.port.Close()
	l.port = nil
}
