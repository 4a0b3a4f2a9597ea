//go:build linux

package campaign

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verdict"
)

// TestMain lets the test binary be the program that a sweep runs, and its verifier.
func TestMain(m *testing.M) {
	role := map[string]func() error{"campaign-run": sweptRun, "campaign-verify": sweptVerify}[os.Args[len(os.Args)-1]]
	if role == nil {
		testrig.Main(m)
	} else if err := role(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func sweptCampaign(m *fake, onCycle func(Cycle)) error {
	o := options("evidence", 3)
	o.KeepGoing, o.MaxDelay, o.OffTime, o.OnCycle = true, beat, 0, onCycle
	c, err := Open(o)
	if err != nil {
		return err
	}
	defer c.Close()
	m.bench = c.Bench()
	return c.Run(context.Background(), m)
}

// sweptRun acknowledges each cycle at the moment that a user is told of it.
func sweptRun() error {
	return sweptCampaign(&fake{loses: map[int]uint64{2: 1}}, func(c Cycle) { fmt.Println(c.Outcome) })
}

// sweptVerify wants every cycle that was told of, each fault's logs, and a
// campaign that can be finished.
func sweptVerify() error {
	acked, err := os.ReadFile(os.Getenv("CHURN_ACKED"))
	if err != nil {
		return err
	}
	told := strings.Fields(string(acked))
	r, err := Load("evidence")
	if errors.Is(err, ErrNone) {
		r = new(Result)
	} else if err != nil {
		return err
	}
	for i, outcome := range told {
		if i >= len(r.Cycles) || r.Cycles[i].Outcome != Outcome(outcome) {
			return fmt.Errorf("after %q it has %s", told, outcomes(r))
		}
	}
	for _, f := range r.Findings {
		for _, name := range []string{witnessName, consoleName, kernelName} {
			if text, _ := os.ReadFile(filepath.Join("evidence", CycleFolder(f.Cycle), name)); !strings.HasSuffix(string(text), "\n") {
				return fmt.Errorf("the fault's %s holds %q", name, text)
			}
		}
	}
	// The machine is a new one, so a cycle that was open may be in vain.
	if err = sweptCampaign(&fake{boots: 100}, nil); err != nil && strings.Contains(err.Error(), "tells nothing") {
		err = sweptCampaign(new(fake), nil)
	}
	return err
}

func TestTheEvidenceFolderSurvivesAPowerCut(t *testing.T) {
	testrig.NeedMounts(t, "mkfs.ext4", "e2fsck", "mkfs.xfs", "xfs_repair")
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		args []string
		want verdict.Verdict
	}{
		{[]string{"ext4", "--states", "150"}, verdict.Pass},
		{[]string{"xfs", "--states", "40"}, verdict.Pass},
		{[]string{"ext4", "--states", "20", "--drive", "ignores-flush"}, verdict.Fault},
	} {
		cmd := exec.Command(testrig.Churn(t), append([]string{"sweep", "--json", "--run", verdict.Quote(self, "campaign-run"), "--verify", verdict.Quote(self, "campaign-verify")}, test.args...)...)
		cmd.Dir = t.TempDir()
		out, err := cmd.Output()
		var r struct {
			Verdict verdict.Verdict
			States  int
		}
		if json.Unmarshal(out, &r); r.Verdict != test.want || r.States < 10 {
			t.Errorf("%q: %v: %s", test.args, err, out)
		}
	}
}
