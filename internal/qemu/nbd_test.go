package qemu

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"testing"

	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/trace"
	"pgregory.net/rapid"
)

type memory []byte

func (m memory) ReadAt(p []byte, at int64) (int, error)  { return copy(p, m[at:]), nil }
func (m memory) WriteAt(p []byte, at int64) (int, error) { return copy(m[at:], p), nil }
func (m memory) Zero(e trace.Extent) error               { clear(m[e.From:e.To]); return nil }
func (m memory) Flush() error                            { return nil }
func (m memory) Size() int64                             { return int64(len(m)) }

// A client is the requests of one connection, made in advance.
type client struct{ bytes.Buffer }

func newClient() *client {
	c := new(client)
	c.WriteString("\x00\x00\x00\x02IHAVEOPT\x00\x00\x00\x01\x00\x00\x00\x00")
	return c
}

func (c *client) ask(command uint16, cookie, offset uint64, length uint32) *client {
	binary.Write(c, be, nbdRequest{nbdRequestMagic, 0, command, cookie, offset, length})
	return c
}

// replies returns what the server says after its greeting.
func (c *client) replies(disk blockdev.Drive) ([]byte, error) {
	var out bytes.Buffer
	err := serveDisk(struct {
		io.Reader
		io.Writer
	}{c, &out}, disk)
	return out.Bytes()[len(nbdGreeting)+10:], err
}

func TestDiskDoesWholeRequestsOnly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const size = 256
		c, model, want := newClient(), make([]byte, size), []byte{}
		for cookie := range rapid.Uint64Range(0, 20).Draw(t, "requests") {
			command := rapid.SampledFrom([]uint16{nbdRead, nbdWrite, nbdFlush, nbdTrim, nbdZero}).Draw(t, "command")
			at := rapid.IntRange(0, size).Draw(t, "offset")
			part := model[at:rapid.IntRange(at, size).Draw(t, "end")]
			c.ask(command, cookie, uint64(at), uint32(len(part)))
			want = be.AppendUint64(append(want, "\x67\x44\x66\x98\x00\x00\x00\x00"...), cookie)
			switch command {
			case nbdRead:
				want = append(want, part...)
			case nbdWrite:
				copy(part, rapid.SliceOfN(rapid.Byte(), len(part), len(part)).Draw(t, "data"))
				c.Write(part)
			case nbdTrim, nbdZero:
				clear(part)
			}
		}
		c.ask(nbdWrite, 0, 0, size).WriteString("the power goes here")
		disk := make(memory, size)
		if got, err := c.replies(disk); err != nil || !bytes.Equal(got, want) || !bytes.Equal(disk, model) {
			t.Fatalf("%v\nreplies %x\nwant    %x\ndisk %x\nwant %x", err, got, want, disk, model)
		}
	})
}

type unflushable struct{ memory }

func (unflushable) Flush() error { return errors.New("no space left") }

func TestWhatTheDiskCannotDoGetsNoAnswer(t *testing.T) {
	for name, c := range map[string]*client{
		"a failed flush":     newClient().ask(nbdFlush, 1, 0, 0),
		"past the end":       newClient().ask(nbdRead, 1, 511, 2),
		"far past the end":   newClient().ask(nbdZero, 1, 1<<63, 2),
		"an unknown command": newClient().ask(99, 1, 0, 0),
	} {
		if got, err := c.replies(unflushable{make(memory, 512)}); err == nil || len(got) > 0 {
			t.Errorf("%s: answered %x, %v", name, got, err)
		}
	}
}
