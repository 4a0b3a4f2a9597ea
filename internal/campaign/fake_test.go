//go:build linux

package campaign

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/witness"
)

// beat is how long each of a fake's operations takes.
const beat = 10 * time.Millisecond

// A fake is a machine whose volume is a counter. It outlives its campaigns.
type fake struct {
	// meddle, if set, runs before each method. An error is the method's.
	meddle func(ctx context.Context, method string) error
	// loses says how many acknowledged operations each cut takes, from cut 1.
	loses map[int]uint64
	// amend, if set, changes what Inspect has found.
	amend    func(*Inspection)
	bootTime time.Duration
	warmUp   time.Duration // before the writer's first operation
	lag      time.Duration // from the order to cut to the loss of power
	// onlyLink makes the switch cut the connection and not the power.
	onlyLink bool

	bench Bench
	mu    sync.Mutex
	calls []call
	seeds []uint64

	off         bool
	dies        time.Time // when the power goes, once that is ordered
	boots, cuts int
	scratch     uint64 // 0 if there is none
	run, done   uint64
}

type call struct {
	method string
	at     time.Time
}

func (m *fake) enter(ctx context.Context, method string) error {
	m.note(method)
	if m.meddle != nil {
		return m.meddle(ctx, method)
	}
	return nil
}

func (m *fake) note(what string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.calls = append(m.calls, call{what, time.Now()})
}

// times returns when each call of a method came.
func (m *fake) times(method string) (at []time.Time) {
	for _, c := range m.calls {
		if c.method == method {
			at = append(at, c.at)
		}
	}
	return at
}

func (m *fake) Boot(ctx context.Context, seed uint64) (string, error) {
	if err := m.enter(ctx, "Boot"); err != nil {
		return "", err
	}
	if m.seeds = append(m.seeds, seed); m.off {
		time.Sleep(m.bootTime)
		m.off, m.boots = false, m.boots+1
		m.done -= min(m.done, m.loses[m.cuts])
		fmt.Fprintf(m.bench.Console, "boot %d\n", m.boots)
	}
	m.dies = time.Time{}
	return strconv.Itoa(m.boots), nil
}

func (m *fake) Prepare(ctx context.Context) (Subject, error) {
	return Subject{Tested: []verdict.Fact{{Name: "drive", Value: "a counter"}}, NotChecked: []string{"structure"}}, m.enter(ctx, "Prepare")
}

func (m *fake) Inspect(ctx context.Context, seen Summary) (found Inspection, err error) {
	if err := m.enter(ctx, "Inspect"); err != nil {
		return found, err
	}
	found.KernelLog = fmt.Sprintf("kernel %d\n", m.boots)
	if m.scratch != 0 {
		r := &verify.Report{LastRun: verify.Interrupted, Durability: verify.NotChecked}
		lane := verify.Lane{Name: schedule.Rotation.String(), Reached: m.done}
		if h := seen.Log().Of(m.scratch); h != nil {
			r.Durability, lane.Acknowledged = verify.Checked, h.Acked()[schedule.Rotation]
		}
		if lane.Acknowledged > m.done {
			r.Lost, lane.FirstLost = lane.Acknowledged-m.done, new(m.done)
			r.Findings = []verdict.Finding{{Kind: verdict.Lost, Detail: "is rolled back"}}
		}
		r.Lanes, found.Report = []verify.Lane{lane}, r
	}
	if m.amend != nil {
		m.amend(&found)
	}
	return found, nil
}

func (m *fake) Write(ctx context.Context, heard func(witness.Line)) error {
	if err := m.enter(ctx, "Write"); err != nil {
		return err
	}
	if m.run++; m.scratch == 0 {
		m.scratch = m.run
	}
	line := witness.Line{Verb: witness.Start, Scratch: m.scratch, Run: witness.Run{Number: m.run}}
	line.Counts[schedule.Rotation] = m.done
	heard(line)
	for wait := m.warmUp + beat; ; wait = beat {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return ctx.Err()
		}
		m.mu.Lock()
		dead := !m.dies.IsZero() && !time.Now().Before(m.dies)
		m.mu.Unlock()
		if dead {
			<-ctx.Done()
			return ctx.Err()
		}
		if line.Verb == witness.Start {
			m.note("first ack")
		}
		m.done++
		line.Verb, line.Counts[schedule.Rotation] = witness.Ack, m.done
		heard(line)
	}
}

func (m *fake) Cut(ctx context.Context) error {
	if err := m.enter(ctx, "Cut"); err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dies, m.off, m.cuts = time.Now().Add(m.lag), !m.onlyLink && m.lag < time.Hour, m.cuts+1
	return nil
}

func (m *fake) Save(ctx context.Context, folder string) error {
	if err := m.enter(ctx, "Save"); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(folder, "volume"), fmt.Append(nil, m.done), 0o666)
}

func (m *fake) Reset(ctx context.Context) error {
	err := m.enter(ctx, "Reset")
	if err == nil {
		m.scratch, m.done = 0, 0
	}
	return err
}

func (m *fake) Leave() error { return m.enter(context.Background(), "Leave") }

// failing makes the nth call of a method fail.
func failing(method string, n int, err error) func(context.Context, string) error {
	var mu sync.Mutex
	return func(_ context.Context, called string) error {
		mu.Lock()
		defer mu.Unlock()
		if called == method {
			if n--; n == 0 {
				return err
			}
		}
		return nil
	}
}

func options(dir string, cuts int) Options {
	return Options{
		Machine: "board", Workload: "rotation", Settings: []verdict.Fact{{Name: "--dir", Value: "/mnt"}}, Command: "churn cut board",
		Dir: dir, Cuts: cuts, Seed: 7, MaxDelay: 200 * time.Millisecond, OffTime: 3 * time.Second, Patience: time.Minute,
	}
}

// conduct runs a campaign as the command does, and returns what its folder then holds.
func conduct(ctx context.Context, t testing.TB, o Options, m *fake) (*Result, error) {
	t.Helper()
	c, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if m.bench = c.Bench(); !c.Over() {
		err = c.Run(ctx, m)
	}
	r, unreadable := Load(c.Result().Evidence)
	if unreadable != nil {
		t.Fatal(unreadable)
	}
	return r, err
}

// complete is conduct for a campaign that nothing is to stop.
func complete(t testing.TB, o Options, m *fake) *Result {
	t.Helper()
	r, err := conduct(t.Context(), t, o, m)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func outcomes(r *Result) string {
	var all []Outcome
	for _, c := range r.Cycles {
		all = append(all, c.Outcome)
	}
	return fmt.Sprint(all)
}
