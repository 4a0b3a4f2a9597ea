// Package console is the user's end of a command: lines, a status line and the
// ways to say stop.
//
// Make one with [New], and Close it to restore the terminal. Everything said
// through it is made printable, so no file name or program can steer a terminal.
package console

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/churn-project/churn/internal/verdict"
	"golang.org/x/term"
)

// grace is how long output may stall once the user has said stop, and how long
// a repeated signal counts as the same one.
const grace = time.Second

// A Console writes to one file, and is safe for concurrent use.
type Console struct {
	ctx  context.Context
	quit context.CancelFunc

	mu      sync.Mutex
	out     *os.File
	err     error
	status  string
	restore func() // set while keys are being read
}

// New returns a console on out, and a context that ends when the user says stop.
func New(out *os.File) (*Console, context.Context) {
	stops := []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGQUIT}
	if !signal.Ignored(syscall.SIGHUP) { // as under nohup
		stops = append(stops, syscall.SIGHUP)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a closed pipe is an error, not the end
	signalled, release := signal.NotifyContext(context.Background(), stops...)
	c := &Console{out: out}
	c.ctx, c.quit = context.WithCancel(signalled)
	// If stopping gets stuck, the next Ctrl-C kills.
	context.AfterFunc(c.ctx, func() {
		time.Sleep(grace)
		c.Close()
		release()
	})
	return c, c.ctx
}

// Redirect sends further output to out.
func (c *Console) Redirect(out *os.File) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.out = out
}

// Listen makes q stop the command and shows that, if there is a terminal to
// read it from.
func (c *Console) Listen() {
	in := int(os.Stdin.Fd())
	if !term.IsTerminal(int(c.out.Fd())) || !foreground(in) {
		return
	}
	state, err := term.MakeRaw(in)
	if err != nil {
		return
	}
	enableEscapes(c.out)
	c.mu.Lock()
	c.restore = func() { term.Restore(in, state) }
	c.mu.Unlock()
	c.Status("")
	go func() {
		const interrupt, quit = 0x03, 0x1c // Ctrl-C and Ctrl-\ are plain bytes now
		for key := make([]byte, 1); ; {
			if _, err := os.Stdin.Read(key); err != nil {
				return
			}
			if key[0] == 'q' || key[0] == 'Q' || key[0] == interrupt || key[0] == quit {
				c.quit()
				return
			}
		}
	}()
}

// Interactive reports whether [Console.Status] shows anything.
func (c *Console) Interactive() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.restore != nil
}

// Close removes the status line, restores the terminal and returns the first
// error that writing met. Plain lines can still be written afterwards.
func (c *Console) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.restore != nil {
		c.status = ""
		c.draw(nil)
		c.restore()
		c.restore = nil
	}
	return c.err
}

// Status replaces the line that stays below the others on a terminal.
func (c *Console) Status(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.restore == nil {
		return
	}
	const hint = "  [q] quit"
	line := []rune(verdict.Name(text))
	if width, _, err := term.GetSize(int(c.out.Fd())); err == nil && width > len(hint) {
		line = line[:min(len(line), width-len(hint)-1)]
	}
	c.status = string(line) + hint
	c.draw(nil)
}

// Printf writes one line.
func (c *Console) Printf(format string, args ...any) { fmt.Fprintf(c, format+"\n", args...) }

// Write writes whole lines above the status line.
func (c *Console) Write(lines []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.draw([]byte(verdict.Printable(string(lines))))
	if c.err != nil {
		return 0, c.err
	}
	return len(lines), nil
}

func (c *Console) draw(text []byte) {
	if c.restore != nil {
		text = fmt.Appendf(nil, "\r\x1b[K%s%s", bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n")), c.status)
	}
	if c.err != nil {
		return
	}
	done := make(chan error, 1)
	go func(out *os.File) {
		_, err := out.Write(text)
		done <- err
	}(c.out)
	select {
	case c.err = <-done:
	case <-c.ctx.Done():
		select {
		case c.err = <-done:
		case <-time.After(grace):
			c.err = os.ErrDeadlineExceeded
		}
	}
}

// Bar draws how far along something is.
func Bar(done, total int64) string {
	const width = 20
	filled := int(min(done, total) * width / max(total, 1))
	return "[" + strings.Repeat("#", filled) + strings.Repeat("-", width-filled) + "]"
}

// Track shows the progress that line describes until stop is called: in the
// status line on a terminal, and otherwise as a plain line now and then. An
// empty line shows nothing.
func (c *Console) Track(line func() string) (stop func()) {
	every := 5 * time.Second
	show := func(text string) { c.Printf("%s", text) }
	if c.Interactive() {
		every, show = 100*time.Millisecond, c.Status
	}
	ctx, cancel := context.WithCancel(context.Background())
	var ticking sync.WaitGroup
	ticking.Go(func() {
		for tick := time.Tick(every); ; {
			select {
			case <-tick:
				if text := line(); text != "" {
					show(text)
				}
			case <-ctx.Done():
				return
			}
		}
	})
	return func() {
		cancel()
		ticking.Wait()
		c.Status("")
	}
}
