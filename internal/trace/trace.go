// Package trace is the dm-log-writes format, in which the kernel, QEMU and
// churn record what a disk was asked to do.
//
// Call [Read] for the entries of a log, and [NewWriter] to make one.
package trace

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/bits"
)

const (
	magic   = 0x6a736677736872
	version = 1
	// entrySize is the four numbers that begin each entry's sector.
	entrySize = 32

	// MaxEntries is the length of the longest log that is read.
	MaxEntries = 1 << 24
)

// Flags say what an entry is. One without flags is a plain write.
type Flags uint64

const (
	Flush   Flags = 1 << iota // earlier writes are durable before this entry's own
	FUA                       // this write is durable when it completes
	Discard                   // the range reads as zeros from now on
	Mark                      // a note, and no request to the disk
	metadata
)

// An Entry is one request to the disk, or a mark.
type Entry struct {
	Flags Flags
	Extent
	At   int64  // where in the log the data of a write begins
	Text string // of a mark
}

// End returns where in the log the next entry begins.
func (e Entry) End() int64 {
	if e.Flags&Discard != 0 {
		return e.At
	}
	return e.At + e.Len()
}

var (
	ErrForeign   = errors.New("is not in the dm-log-writes format")
	ErrTruncated = errors.New("is truncated")
)

var le = binary.LittleEndian

// Read returns the entries of a log of size bytes, made on a disk of so many
// bytes. It leaves the data where it is. Its errors complete "the log ...".
func Read(ctx context.Context, log io.ReaderAt, size, disk int64) ([]Entry, error) {
	var header [28]byte
	if _, err := log.ReadAt(header[:], 0); err != nil && err != io.EOF {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	count, sector := le.Uint64(header[16:]), le.Uint32(header[24:])
	switch {
	case le.Uint64(header[:]) != magic:
		return nil, ErrForeign
	case size < int64(len(header)):
		return nil, ErrTruncated
	case le.Uint64(header[8:]) != version:
		return nil, fmt.Errorf("has format version %d, and only %d is known", le.Uint64(header[8:]), version)
	case sector < 512 || sector > 1<<16 || bits.OnesCount32(sector) != 1:
		return nil, fmt.Errorf("gives %d as its sector size, which no disk has", sector)
	case count > MaxEntries:
		return nil, fmt.Errorf("has %d entries, over the limit of %d", count, MaxEntries)
	}
	r := reader{log: log, size: size, disk: disk, at: int64(sector), sector: make([]byte, sector)}
	var entries []Entry
	// QEMU's count lags when it is killed, so its logs are read to their end.
	// Only other writers log marks and FUA, and past their count lie the
	// remains of whatever used the log device before.
	exact := false
	for n := uint64(0); n < count || !exact && n < MaxEntries; n++ {
		e, err := r.next()
		if n >= count && (err != nil || e.Flags&(Mark|FUA) != 0 || e.Flags == 0 && e.Len() == 0) {
			break
		}
		if err != nil {
			return nil, fmt.Errorf("%w at entry %d of %d", err, n+1, count)
		}
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		entries, exact = append(entries, e), exact || e.Flags&(Mark|FUA) != 0
	}
	return entries, nil
}

type reader struct {
	log            io.ReaderAt
	size, disk, at int64
	sector         []byte
}

func (r *reader) next() (e Entry, err error) {
	unit := int64(len(r.sector))
	if r.at+unit > r.size {
		return e, ErrTruncated
	}
	if n, err := r.log.ReadAt(r.sector, r.at); n < len(r.sector) {
		return e, fmt.Errorf("cannot be read (%w)", err)
	}
	r.at += unit
	first, count, last := le.Uint64(r.sector), le.Uint64(r.sector[8:]), uint64(r.disk/unit)
	e = Entry{Flags: Flags(le.Uint64(r.sector[16:])), At: r.at}
	switch {
	case e.Flags >= metadata<<1:
		return e, fmt.Errorf("has the unknown flags %#x", uint64(e.Flags))
	case e.Flags&Mark != 0:
		text, _, _ := bytes.Cut(r.sector[entrySize:], []byte{0})
		return Entry{Flags: Mark, At: r.at, Text: string(text)}, nil
	case count == 0:
		return e, nil
	case first > last || count > last-first:
		return e, fmt.Errorf("reaches past the end of a disk of %d bytes", r.disk)
	}
	e.Extent = Extent{int64(first) * unit, int64(first+count) * unit}
	if e.Flags&Discard == 0 {
		r.at += e.Len()
	}
	if r.at > r.size {
		return e, ErrTruncated
	}
	return e, nil
}

// Sector is the unit of the logs that a [Writer] makes, and MaxMark the most
// text that one of their marks holds.
const (
	Sector  = 512
	MaxMark = Sector - entrySize - 1
)

// A Writer makes a log. Its first error sticks, and Close returns it.
type Writer struct {
	file  io.WriterAt
	out   *bufio.Writer
	count uint64
	err   error
}

// NewWriter begins a log at the start of file.
func NewWriter(file io.WriterAt) *Writer {
	return &Writer{file: file, out: bufio.NewWriterSize(io.NewOffsetWriter(file, Sector), 256<<10)}
}

// Add appends an entry, and the data if it is a write.
func (w *Writer) Add(e Entry, data []byte) error {
	switch {
	case w.err != nil:
	case e.From%Sector != 0 || e.To%Sector != 0:
		w.err = fmt.Errorf("the write of bytes %d to %d is not of whole sectors", e.From, e.To)
	case len(e.Text) > MaxMark:
		w.err = fmt.Errorf("a mark of %d bytes is over the limit of %d", len(e.Text), MaxMark)
	case w.count == MaxEntries:
		w.err = fmt.Errorf("the log is at its limit of %d entries", MaxEntries)
	default:
		sector := numbers(w.out.AvailableBuffer(), uint64(e.From/Sector), uint64(e.Len()/Sector), uint64(e.Flags), uint64(len(e.Text)))
		w.out.Write(append(append(sector, e.Text...), make([]byte, Sector-entrySize-len(e.Text))...))
		_, w.err = w.out.Write(data)
		w.count++
	}
	return w.err
}

// Close completes the log. It neither syncs nor closes the file.
func (w *Writer) Close() error {
	if w.err == nil {
		w.err = w.out.Flush()
	}
	if w.err == nil {
		_, w.err = w.file.WriteAt(numbers(make([]byte, 0, Sector), magic, version, w.count, Sector)[:Sector], 0)
	}
	return w.err
}

func numbers(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = le.AppendUint64(b, v)
	}
	return b
}
