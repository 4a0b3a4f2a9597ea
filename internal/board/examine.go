package board

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/child"
	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/verdict"
)

// examine completes an inspection whose verification ended with trouble, or
// none. The folder is closed by now, so that the user's command can unmount it.
func (j *job) examine(ctx context.Context, found *campaign.Inspection, trouble error) error {
	device, log := deviceName(j.dir, j.info), kernelLog()
	if t, err := filesystem.Named(j.info.Filesystem); err == nil {
		seen, _ := t.RecoveryIn(log, device)
		found.Recovery = map[filesystem.Recovery]campaign.Recovery{filesystem.Ran: campaign.Recovered, filesystem.NotSeen: campaign.NotRecovered}[seen]
	}
	if j.info.ReadOnly {
		trouble = cmp.Or(trouble, error(campaign.Fail(campaign.ReadOnly, "the volume is mounted read-only", excerpt(log, device))))
	}
	if trouble == nil && len(j.Check) > 0 {
		found.Structure, trouble = check(ctx, string(j.Check))
		found.StructureChecked, log = trouble == nil, kernelLog()
	}
	sound := trouble == nil && verdict.Of(found.Structure) == verdict.Pass && (found.Report == nil || found.Report.Verdict == verdict.Pass)
	if found.KernelLog = log; sound && j.Brief && log != "" {
		found.KernelLog = "[only the errors, and the lines about the volume's device]\n" + excerpt(log, device)
	}
	return trouble
}

var (
	partition = regexp.MustCompile(`(\d)p\d+$|^([hsv]d[a-z]+)\d+$`)
	errorLine = regexp.MustCompile(`^<[0-3]>`)
)

// excerpt returns the errors in a kernel log, and its lines about a device's disk.
func excerpt(log, device string) string {
	disk := partition.ReplaceAllString(device, "$1$2")
	var b strings.Builder
	for line := range strings.Lines(log) {
		if errorLine.MatchString(line) || strings.Contains(line, disk) {
			b.WriteString(line)
		}
	}
	return tail(b.String(), 30)
}

// maxOutput is how much of the end of a command's output is kept.
const maxOutput = 512 << 10

// check asks the structure question with the user's command. Its exit status
// is the answer; the JSON of "churn check" or "churn scrub" adds the kinds.
func check(ctx context.Context, command string) ([]verdict.Finding, error) {
	stdout, stderr := child.Tail{Limit: maxOutput}, child.Tail{Limit: maxOutput}
	cmd := shell(ctx, command)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	err := cmd.Run()
	if cmd.ProcessState == nil {
		return nil, err
	}
	status, output := cmd.ProcessState.ExitCode(), tail(stdout.String(), 50)+tail(stderr.String(), 50)
	var told verdict.Result
	if json.NewDecoder(strings.NewReader(stdout.String())).Decode(&told) != nil || told.Version != verdict.JSONVersion {
		told.Findings = nil
	}
	switch {
	case verdict.Of(told.Findings) == verdict.Fault, status == 0:
		return told.Findings, nil
	case status == 2, status >= 126, status < 0:
		return nil, fmt.Errorf("the --check command gave no answer (%v)\n%s", cmd.ProcessState, tail(output, 10))
	}
	return []verdict.Finding{{Kind: verdict.Damaged, Symptom: "the check command failed", Detail: fmt.Sprintf("the --check command exited with status %d", status), Output: output}}, nil
}
