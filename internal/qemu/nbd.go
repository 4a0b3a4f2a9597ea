package qemu

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/trace"
)

// The part of the Network Block Device protocol that QEMU needs, from
// https://github.com/NetworkBlockDevice/nbd/blob/master/doc/proto.md.
const (
	nbdGreeting   = "NBDMAGICIHAVEOPT\x00\x02" // plain newstyle, without padding
	nbdExportName = 1
	nbdAbilities  = 1<<0 | 1<<2 | 1<<5 | 1<<6 // these flags, flush, trim, write zeroes

	nbdRequestMagic, nbdReplyMagic = 0x25609513, 0x67446698
	nbdMaxPayload                  = 32 << 20

	nbdRead, nbdWrite, nbdDisconnect, nbdFlush, nbdTrim, nbdZero = 0, 1, 2, 3, 4, 6
)

type nbdRequest struct {
	Magic          uint32
	Flags, Command uint16
	Cookie, Offset uint64
	Length         uint32
}

var be = binary.BigEndian

// serveDisk answers a client until it goes away, which is no error. It takes one
// request at a time, so the disk sees them in the order that they complete. One
// that the disk fails gets no answer: the guest would blame its drive for
// trouble that is the host's.
func serveDisk(conn io.ReadWriter, disk blockdev.Drive) error {
	in := bufio.NewReaderSize(conn, 64<<10)
	var hello struct {
		Flags          uint32
		Magic          uint64
		Option, Length uint32
	}
	if _, err := io.WriteString(conn, nbdGreeting); err != nil || binary.Read(in, be, &hello) != nil {
		return nil
	}
	if hello.Option != nbdExportName || hello.Length != 0 || hello.Flags&2 == 0 {
		return errors.New("the disk was asked for in an unknown way")
	}
	reply := be.AppendUint16(be.AppendUint64(nil, uint64(disk.Size())), nbdAbilities)
	for {
		var r nbdRequest
		if _, err := conn.Write(reply); err != nil || binary.Read(in, be, &r) != nil {
			return nil
		}
		offset, length := int64(r.Offset), int64(r.Length)
		hasPayload := r.Command == nbdRead || r.Command == nbdWrite
		if r.Magic != nbdRequestMagic || offset < 0 || length > disk.Size()-offset || hasPayload && length > nbdMaxPayload {
			return fmt.Errorf("the disk got a malformed request: %+v", r)
		}
		reply = be.AppendUint64(be.AppendUint32(be.AppendUint32(reply[:0], nbdReplyMagic), 0), r.Cookie)
		var payload []byte
		if hasPayload {
			reply = slices.Grow(reply, int(length))
			payload = reply[len(reply):][:length]
		}
		var err error
		switch r.Command {
		case nbdRead:
			if n, short := disk.ReadAt(payload, offset); n < len(payload) {
				err = short
			}
			reply = reply[:len(reply)+len(payload)]
		case nbdWrite:
			if _, err := io.ReadFull(in, payload); err != nil {
				return nil
			}
			_, err = disk.WriteAt(payload, offset)
		case nbdFlush:
			err = disk.Flush()
		case nbdTrim, nbdZero:
			err = disk.Zero(trace.Extent{From: offset, To: offset + length})
		case nbdDisconnect:
			return nil
		default:
			err = fmt.Errorf("the disk got the unknown command %d", r.Command)
		}
		if err != nil {
			return err
		}
	}
}
