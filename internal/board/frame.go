package board

import (
	"bytes"
	"compress/flate"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"io"
	"regexp"
	"slices"
	"strconv"
	"sync"
)

// A console echoes, limits the length of a line, gives meaning to control
// characters, and lets the kernel speak in mid-word. So a message travels as
// short, plain, checksummed lines, and is sent again until all have arrived:
//
//	#churn:<direction> <message> <index> <count> <base64 of deflated JSON> <crc32>
//
// A shell that gets one by accident takes it for a comment.
type frame struct {
	direction        direction
	id, index, count int // a count of 0 only says that the work goes on
	data             []byte
}

type direction byte

const (
	question direction = 'q'
	answer   direction = 'a'
)

const (
	frameData  = 150 // keeps a line under the 255 bytes that POSIX promises
	maxFrames  = 100_000
	maxMessage = 64 << 20
)

func (f frame) String() string {
	body := fmt.Sprintf("#churn:%c %d %d %d %s", f.direction, f.id, f.index, f.count, base64.StdEncoding.EncodeToString(f.data))
	return fmt.Sprintf("%s %08x\n", body, crc32.ChecksumIEEE([]byte(body)))
}

var frameLine = regexp.MustCompile(`(#churn:([qa]) (\d{1,9}) (\d{1,6}) (\d{1,6}) ([\w+/=]*)) ([0-9a-f]{8})`)

// parseFrame finds an intact frame anywhere in a line.
func parseFrame(line []byte) (f frame, ok bool) {
	m := frameLine.FindSubmatch(line)
	if m == nil || string(m[7]) != fmt.Sprintf("%08x", crc32.ChecksumIEEE(m[1])) {
		return f, false
	}
	number := func(digits []byte) int {
		n, _ := strconv.Atoi(string(digits))
		return n
	}
	f = frame{direction: direction(m[2][0]), id: number(m[3]), index: number(m[4]), count: number(m[5])}
	var err error
	f.data, err = base64.StdEncoding.AppendDecode(nil, m[6])
	return f, err == nil && f.count <= maxFrames && f.index < max(f.count, 1)
}

// packers are a megabyte each, which a small board is slow to provide.
var packers = sync.Pool{New: func() any {
	w, _ := flate.NewWriter(nil, flate.DefaultCompression)
	return w
}}

// encode returns the lines of a message.
func encode[M request | reply](d direction, id int, message M) []byte {
	var packed, lines bytes.Buffer
	w := packers.Get().(*flate.Writer)
	defer packers.Put(w)
	w.Reset(&packed)
	json.NewEncoder(w).Encode(message) // of plain data, into memory
	w.Close()
	parts := slices.Collect(slices.Chunk(packed.Bytes(), frameData))
	for i, part := range parts {
		lines.WriteString(frame{d, id, i, len(parts), part}.String())
	}
	return lines.Bytes()
}

// An inbox puts the latest message together, from any number of damaged copies.
type inbox struct {
	id      int
	parts   [][]byte
	missing int
}

func (in *inbox) add(f frame) {
	if f.count == 0 || len(f.data) == 0 {
		return
	}
	if f.id != in.id || f.count != len(in.parts) {
		*in = inbox{f.id, make([][]byte, f.count), f.count}
	}
	if in.parts[f.index] == nil {
		in.parts[f.index] = f.data
		in.missing--
	}
}

// has reports whether the message with an id is complete.
func (in *inbox) has(id int) bool { return in.id == id && in.parts != nil && in.missing == 0 }

func decode[M request | reply](in *inbox) (message M, err error) {
	packed := flate.NewReader(bytes.NewReader(bytes.Join(in.parts, nil)))
	if err = json.NewDecoder(io.LimitReader(packed, maxMessage)).Decode(&message); err != nil {
		err = fmt.Errorf("cannot read a message between churn and the board: %w", err)
	}
	return message, err
}
