package board

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/churn-project/churn/internal/build"
	"github.com/churn-project/churn/internal/campaign"
)

// heartbeat is how often the board says that it is still at work.
const heartbeat = 400 * time.Millisecond

// stopLimit is how long its work may take to stop.
const stopLimit = 5 * time.Second

// Serve is the board's end. It answers what arrives on in until that or ctx
// ends. Resets is the log in which "churn reset" notes what it removes.
func Serve(ctx context.Context, in io.Reader, out io.Writer, resets string) error {
	lines := &lineWriter{w: out}
	return serve(ctx, in, lines, worker{lines, resets}.do)
}

func serve(ctx context.Context, in io.Reader, out io.Writer, do func(context.Context, request) (reply, error)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	frames := make(chan frame)
	go func() {
		defer stop()
		for lines := bufio.NewReader(in); ; {
			line, err := lines.ReadSlice('\n')
			if err != nil && err != bufio.ErrBufferFull {
				return
			}
			if f, ok := parseFrame(line); ok && f.direction == question {
				select {
				case frames <- f:
				case <-ctx.Done():
					return
				}
			}
		}
	}()

	var questions inbox
	current, busy, done := greetingID, false, make(chan reply, 1)
	answered := encode(answer, current, reply{Greeting: greeting{protocol, build.This()}})
	_, err := out.Write(answered)
	for beat := time.Tick(heartbeat); err == nil; {
		select {
		case f := <-frames:
			switch questions.add(f); {
			case busy || !questions.has(f.id):
			case f.id != current:
				current, busy = f.id, true
				q, err := decode[request](&questions)
				go func() {
					var r reply
					if err == nil {
						r, err = do(ctx, q)
					}
					done <- r.with(err)
				}()
			case f.index == f.count-1: // asked again, so the answer did not arrive whole
				_, err = out.Write(answered)
			}
		case r := <-done:
			answered, busy = encode(answer, current, r), false
			_, err = out.Write(answered)
		case <-beat:
			if busy {
				_, err = io.WriteString(out, frame{direction: answer, id: current}.String())
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if stop(); busy {
		select {
		case <-done:
		case <-time.After(stopLimit): // stuck in the kernel, or on its output
		}
	}
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func (r reply) with(err error) reply {
	if failure, ok := errors.AsType[*campaign.Failure](err); ok {
		r.Failure = failure
	} else if err != nil {
		r.Error = err.Error()
	}
	return r
}

// A lineWriter keeps the lines of several goroutines apart.
type lineWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lineWriter) Write(lines []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(lines)
}

// A pacedWriter waits after each write for as long as it takes at a rate. The
// witness then samples less often, where a full buffer would make it late.
type pacedWriter struct {
	io.Writer
	rate int // bytes a second, or 0 for no limit
}

func (p pacedWriter) Write(b []byte) (int, error) {
	n, err := p.Writer.Write(b)
	if p.rate > 0 {
		time.Sleep(time.Duration(n) * time.Second / time.Duration(p.rate))
	}
	return n, err
}
