// Package witness carries acknowledgements off the volume under test.
//
// The writer's side is [Stream], and the verifier's is [Log.ReadFrom]. Each
// line stands alone and has a checksum, so a line that is late, missing or
// damaged can weaken a check but never fail it. The format is in docs/formats.md.
package witness

import (
	"bytes"
	"errors"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/churn-project/churn/internal/schedule"
)

// Version is the version of the line format.
const Version = 1

const tag = "churn/"

// A Verb is what a line announces.
type Verb string

const (
	Start Verb = "start" // a run begins, from these counts
	Ack   Verb = "ack"   // so many operations are durable
	Reset Verb = "reset" // the scratch was removed on purpose
)

// A Run names one run on a scratch. Numbers count up from 1; the nonce tells
// apart two runs that got the same number because the disk went back in time.
type Run struct {
	Number uint64 `json:"number"`
	Nonce  uint32 `json:"nonce"`
}

// A Line is one announcement.
type Line struct {
	Verb    Verb
	Place   uint32 // which folder of which volume
	Scratch uint64
	Run     Run
	Counts  schedule.Progress
}

// Append appends the line and its newline to b. It does not allocate if b has room.
func (l *Line) Append(b []byte) []byte {
	from := len(b)
	b = append(strconv.AppendInt(append(b, tag...), Version, 10), ' ')
	b = append(append(b, l.Verb...), ' ')
	b = append(appendHex(b, uint64(l.Place), 8), ' ')
	b = append(appendHex(b, l.Scratch, 16), ' ')
	b = append(strconv.AppendUint(b, l.Run.Number, 10), '.')
	b = appendHex(b, uint64(l.Run.Nonce), 8)
	counts := l.Counts[:]
	for len(counts) > 1 && counts[len(counts)-1] == 0 {
		counts = counts[:len(counts)-1]
	}
	separator := byte(' ')
	for _, n := range counts {
		b, separator = strconv.AppendUint(append(b, separator), n, 10), ','
	}
	sum := crc32.ChecksumIEEE(b[from:])
	return append(appendHex(append(b, " *"...), uint64(sum), 8), '\n')
}

func (l Line) String() string { return string(l.Append(nil)) }

func appendHex(b []byte, n uint64, digits int) []byte {
	for digits--; digits >= 0; digits-- {
		b = append(b, "0123456789abcdef"[n>>(4*digits)&15])
	}
	return b
}

// ErrNewer is returned for an intact line of a format that is not known yet.
var ErrNewer = errors.New("the witness log was written by a newer churn\nupgrade churn to read it")

var errDamaged = errors.New("damaged line")

// parse reads a line that begins with the tag. Anything may follow its checksum.
func parse(text []byte) (l Line, err error) {
	body, rest, _ := bytes.Cut(text, []byte(" *"))
	var sum [8]byte
	if !bytes.HasPrefix(rest, appendHex(sum[:0], uint64(crc32.ChecksumIEEE(body)), 8)) {
		return l, errDamaged
	}
	remaining := string(body[len(tag):])
	field := func(end string) (f string) {
		f, remaining, _ = strings.Cut(remaining, end)
		return f
	}
	number := func(end string, base, bits int) uint64 {
		n, bad := strconv.ParseUint(field(end), base, bits)
		if bad != nil {
			err = errDamaged
		}
		return n
	}
	if number(" ", 10, 16) > Version && err == nil {
		return l, ErrNewer
	}
	l.Verb = Verb(field(" "))
	l.Place, l.Scratch = uint32(number(" ", 16, 32)), number(" ", 16, 64)
	l.Run = Run{number(".", 10, 62), uint32(number(" ", 16, 32))}
	for lane := 0; lane < len(l.Counts) && remaining != ""; lane++ {
		l.Counts[lane] = number(",", 10, 62)
	}
	return l, err
}
