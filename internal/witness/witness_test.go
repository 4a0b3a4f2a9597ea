package witness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf16"

	"github.com/churn-project/churn/internal/schedule"
	"pgregory.net/rapid"
)

func ack(n uint64) Line {
	return Line{Ack, 0xabc, 0x1234, Run{2, 0xfeed}, schedule.Progress{n, 0, 7}}
}

func acked(t rapid.TB, capture string) uint64 {
	var log Log
	if _, err := log.ReadFrom(strings.NewReader(capture)); err != nil {
		t.Fatal(err)
	}
	if h := log.Of(0x1234); h != nil {
		return h.Acked()[0]
	}
	return 0
}

// Stored logs depend on this exact text.
func TestFormatIsStable(t *testing.T) {
	const want = "churn/1 ack 00000abc 0000000000001234 2.0000feed 41,0,7 *cdc71a80\n"
	if got := ack(41).String(); got != want {
		t.Errorf("got %q", got)
	}
}

func utf16Bytes(s string, high, low int) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune("\ufeff" + s)) {
		b = append(b, byte(unit>>high), byte(unit>>low))
	}
	return string(b)
}

func TestCaptures(t *testing.T) {
	clean := ack(40).String() + ack(41).String()
	half := ack(99).String()[:50]
	for name, capture := range map[string]string{
		"clean":              clean,
		"CRLF":               strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                 strings.ReplaceAll(clean, "\n", "\r"),
		"BOM":                "\ufeff" + ack(41).String(),
		"no last newline":    strings.TrimSpace(clean),
		"timestamps":         strings.ReplaceAll(clean, "churn/", "[2027-01-02 10:11:12.345] * churn/"),
		"colours":            strings.ReplaceAll(clean, "ack", "\x1b[1;32mack\x1b(B\x1b[m"),
		"kernel after":       strings.ReplaceAll(clean, "\n", "[ 12.3] mmc0: timeout\n\n"),
		"kernel inside":      clean + half + "[ 12.3] mmc0: timeout\n" + ack(99).String()[50:],
		"half a line":        clean + half + "\x00\xff\xfe~~U-Boot 2024.01",
		"half, then whole":   half + ack(41).String(),
		"out of order":       ack(41).String() + ack(40).String(),
		"UTF-16LE":           utf16Bytes(strings.ReplaceAll(clean, "\n", "\r\n"), 0, 8),
		"UTF-16BE":           utf16Bytes(clean, 8, 0),
		"UTF-16 appended":    ack(40).String() + utf16Bytes(ack(41).String(), 0, 8),
		"across a long line": strings.Repeat("x", 64<<10-20) + ack(41).String(),
	} {
		if got := acked(t, capture); got != 41 {
			t.Errorf("%s: got %d", name, got)
		}
	}
}

func TestDamageOnlyWeakens(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := []byte(ack(40).String() + ack(41).String())
		for range rapid.IntRange(1, 5).Draw(t, "edits") {
			at := rapid.IntRange(0, len(text)-1).Draw(t, "at")
			cut := rapid.IntRange(0, 1).Draw(t, "cut")
			text = bytes.Join([][]byte{text[:at], text[at+cut:]}, []byte(rapid.StringMatching(`[0-9 ,*]{0,3}`).Draw(t, "insert")))
		}
		if got := acked(t, string(text)); got != 0 && got != 40 && got != 41 {
			t.Fatalf("%q read as %d", text, got)
		}
	})
}

func TestNewerFormatIsRefused(t *testing.T) {
	line := fmt.Sprintf("churn/2 whatever *%08x", crc32.ChecksumIEEE([]byte("churn/2 whatever")))
	if _, err := new(Log).ReadFrom(strings.NewReader(line)); !errors.Is(err, ErrNewer) {
		t.Error(err)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(b []byte) (int, error) { return f(b) }

func TestStreamKeepsUpOrSkips(t *testing.T) {
	for _, channel := range []time.Duration{0, 200 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			var done, seen, lines atomic.Uint64
			ctx, stop := context.WithCancel(t.Context())
			go Stream(ctx, writerFunc(func(b []byte) (int, error) {
				time.Sleep(channel)
				seen.Store(acked(t, string(b)))
				lines.Add(1)
				return len(b), nil
			}), ack(0), func() schedule.Progress { return ack(done.Load()).Counts })
			for range 1000 {
				time.Sleep(time.Millisecond)
				if behind := done.Add(1) - seen.Load(); channel == 0 && behind > 10 {
					t.Fatalf("%d ms behind", behind)
				}
			}
			stop()
			time.Sleep(time.Second)
			if seen.Load() != 1000 || channel > 0 && lines.Load() > 8 {
				t.Errorf("ended at %d after %d lines", seen.Load(), lines.Load())
			}
		})
	}
}

func FuzzScan(f *testing.F) {
	f.Add([]byte(ack(41).String()))
	f.Add([]byte("\x1b[0m" + ack(1<<40).String() + "churn/"))
	f.Fuzz(func(t *testing.T, capture []byte) {
		Scan(bytes.NewReader(capture), func(l Line) {
			if again, err := parse(l.Append(nil)); err != nil || again != l {
				t.Errorf("%+v came back as %+v, %v", l, again, err)
			}
		})
	})
}
