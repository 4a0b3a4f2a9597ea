package report

import (
	"slices"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/verdict"
)

func TestALongListHidesNoLaterFault(t *testing.T) {
	lost := campaign.Finding{Cycle: 2, Finding: verdict.Finding{Kind: verdict.Lost, Detail: "is missing"}}
	dead := campaign.Finding{Cycle: 3, Finding: verdict.Finding{Kind: verdict.Unmountable, Detail: "the board was not up"}}
	r := &campaign.Result{Findings: append(slices.Repeat([]campaign.Finding{lost}, 12), dead)}
	r.Verdict = verdict.Fault
	var out strings.Builder
	Campaign(&out, r)
	if text := out.String(); strings.Count(text, lost.Detail) != 9 || !strings.Contains(text, dead.Detail) || !strings.Contains(text, "and 3 more") {
		t.Error(text)
	}
}
