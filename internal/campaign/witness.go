package campaign

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/witness"
)

// A Summary is the few witness lines that a verifier needs: the start and the
// last acknowledgement of the last two runs. Each earlier run was held against
// the one after it, and counts only ever rise.
type Summary []witness.Line

// Log returns the summary as a verifier takes it.
func (s Summary) Log() *witness.Log {
	log := new(witness.Log)
	for _, l := range s {
		log.Add(l)
	}
	return log
}

func (s Summary) String() string {
	var b strings.Builder
	for _, l := range s {
		b.WriteString(l.String())
	}
	return b.String()
}

func sameRun(a, b witness.Line) bool { return a.Scratch == b.Scratch && a.Run == b.Run }

func (s Summary) with(l witness.Line) Summary {
	if i := slices.IndexFunc(s, func(old witness.Line) bool { return sameRun(old, l) && old.Verb == l.Verb }); i >= 0 {
		s[i].Counts.Raise(l.Counts)
		return s
	}
	s = append(s, l)
	for len(slices.CompactFunc(slices.Clone(s), sameRun)) > 2 {
		s = s[1:]
	}
	return s
}

// A hearing is a witness line and the time at which it arrived.
type hearing struct {
	at time.Time
	witness.Line
}

// A listener is the campaign's witness. Its file holds the summary of the
// recorded cycles, and then every line of the open one behind its time.
type listener struct {
	folder *folder

	mu      sync.Mutex
	summary Summary
	heard   []hearing
	file    *os.File
	err     error
}

// load reads the file. Like any witness log, it is only weakened by damage.
func (w *listener) load() error {
	text, err := os.ReadFile(w.folder.path(witnessName))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for line := range bytes.Lines(text) {
		stamp, _, _ := bytes.Cut(line, []byte(" "))
		at, untimed := time.Parse(time.RFC3339Nano, string(stamp))
		if _, err := witness.Scan(bytes.NewReader(line), func(l witness.Line) {
			if w.summary = w.summary.with(l); untimed == nil {
				w.heard = append(w.heard, hearing{at, l})
			}
		}); err != nil {
			return err
		}
	}
	return err
}

// begin starts a cycle. Lines go to the file as they come, where they outlive
// this process.
func (w *listener) begin() (err error) {
	if err = w.compact(); err == nil {
		w.file, err = os.OpenFile(w.folder.path(witnessName), os.O_WRONLY|os.O_APPEND, 0)
		err = Unsaved(err)
	}
	return err
}

func (w *listener) compact() error {
	w.heard = nil
	return Unsaved(volume.ReplaceFile(w.folder.files, witnessName, []byte(w.summary.String())))
}

// forget is for a volume that has been reset.
func (w *listener) forget() error {
	w.summary = nil
	return w.compact()
}

func (w *listener) hear(l witness.Line) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.file == nil || l.Verb == witness.Reset {
		return
	}
	h := hearing{time.Now(), l}
	w.summary, w.heard = w.summary.with(l), append(w.heard, h)
	if w.err == nil {
		_, w.err = w.file.WriteString(h.String())
	}
}

func (h hearing) String() string {
	return fmt.Sprintf("%s %s", h.at.UTC().Format("2006-01-02T15:04:05.000000Z"), h.Line)
}

// end makes the cycle's lines durable.
func (w *listener) end() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := errors.Join(w.err, w.file.Sync(), w.file.Close())
	w.file, w.err = nil, nil
	return Unsaved(err)
}

// last returns when the cycle's last line arrived.
func (w *listener) last() (at time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if n := len(w.heard); n > 0 {
		at = w.heard[n-1].at
	}
	return at
}

// acknowledged returns how many operations the cycle was heard to make.
func (w *listener) acknowledged() uint64 {
	if len(w.heard) == 0 {
		return 0
	}
	return w.heard[len(w.heard)-1].Counts.Beyond(w.heard[0].Counts)
}

// loss dates what a report shows to be lost. A switch can be slow, so the power
// went at the order or at the last line, whichever is later.
func (w *listener) loss(r *verify.Report, ordered time.Time) *Loss {
	if r.Lost == 0 {
		return nil
	}
	// Without a lane to blame, the scratch as a whole is gone or rolled back.
	oldest, blamed := len(w.heard), false
	for _, lane := range r.Lanes {
		if id, known := lane.ID(); known && lane.FirstLost != nil {
			if i := w.first(id, *lane.FirstLost); i >= 0 {
				oldest, blamed = min(oldest, i), true
			}
		}
	}
	if !blamed {
		oldest = 0
	}
	loss := &Loss{Operations: r.Lost, AtLeast: true}
	if len(w.heard) > 0 {
		cut := slices.MaxFunc([]time.Time{ordered, w.last()}, time.Time.Compare)
		loss.Age, loss.AtLeast = seconds(cut.Sub(w.heard[oldest].at)), oldest == 0
	}
	return loss
}

// first returns the index of the first line that acknowledges an operation, or -1.
func (w *listener) first(lane schedule.ID, op uint64) int {
	return slices.IndexFunc(w.heard, func(h hearing) bool { return h.Counts[lane] > op })
}

func seconds(d time.Duration) float64 { return float64(d.Round(time.Millisecond).Milliseconds()) / 1e3 }

// transcript returns a log that verifies the volume as the cycle's did.
func (w *listener) transcript() string {
	var b strings.Builder
	b.WriteString(w.summary.String())
	for _, h := range w.heard {
		b.WriteString(h.String())
	}
	return b.String()
}
