package agent

import (
	"fmt"
	"math"
	"os"
	"sync"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// A tap passes on what arrives on a descriptor: in its own time, and on demand.
type tap struct {
	mu     sync.Mutex
	fd     int // -1 once closed
	file   *os.File
	sink   func([]byte)
	buffer [16 << 10]byte
}

// newTap takes fd over, and closes it when the last writer is gone.
func newTap(fd int, sink func([]byte)) *tap {
	unix.SetNonblock(fd, true)
	t := &tap{fd: fd, file: os.NewFile(uintptr(fd), "a tap"), sink: sink}
	raw, _ := t.file.SyscallConn()
	go func() {
		raw.Read(func(uintptr) bool { return t.drain(math.MaxInt) })
		t.Close()
	}()
	return t
}

// backlog is enough reads for all that a pipe or a pty can hold. It keeps a
// writer that never stops from holding its reader up.
const backlog = 64

// drain reads until there is no more, or so many times.
func (t *tap) drain(reads int) (ended bool) {
	for range reads {
		if n, err := t.read(); n <= 0 && err != unix.EINTR {
			return err != unix.EAGAIN
		}
	}
	return false
}

func (t *tap) read() (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	n, err := unix.Read(t.fd, t.buffer[:])
	if n > 0 && t.sink != nil {
		t.sink(t.buffer[:n])
	}
	return n, err
}

// finish passes on what a pipe holds, and discards whatever follows.
func (t *tap) finish() {
	t.drain(backlog)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sink = nil
}

func (t *tap) Close() {
	t.mu.Lock()
	t.fd = -1
	t.mu.Unlock()
	t.file.Close()
}

// A Terminal is a pty for a recorded command to print to, since programs hold
// their lines back from a pipe.
type Terminal struct {
	File *os.File // for [Start]
	tap  *tap
}

// OpenTerminal returns a terminal that passes its bytes, unchanged, to sink.
func OpenTerminal(sink func([]byte)) (*Terminal, error) {
	master, slave, err := pty.Open()
	if err != nil {
		return nil, fmt.Errorf("cannot open a pty: %w", err)
	}
	defer master.Close()
	fd := -1
	if _, err = term.MakeRaw(int(slave.Fd())); err == nil {
		fd, err = unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	}
	if err != nil {
		slave.Close()
		return nil, fmt.Errorf("cannot set a pty up: %w", err)
	}
	return &Terminal{slave, newTap(fd, sink)}, nil
}

// Drain passes on all that was printed before the call.
func (t *Terminal) Drain() { t.tap.drain(backlog) }

// Then drains the terminal, and calls f while the sink is not running.
func (t *Terminal) Then(f func()) {
	t.Drain()
	t.tap.mu.Lock()
	defer t.tap.mu.Unlock()
	f()
}

func (t *Terminal) Close() {
	t.File.Close()
	t.tap.Close()
}
