package inspect

import (
	"sync/atomic"

	"github.com/churn-project/churn/internal/scrub"
)

// Progress may be read while a check or a scrub runs.
type Progress struct {
	scrub.Progress
	step atomic.Pointer[string]
}

// Step says what is being done, or returns "" while files are being read.
func (p *Progress) Step() string {
	if step := p.step.Load(); step != nil {
		return *step
	}
	return "looking for the filesystem"
}

func (p *Progress) begin(step string) { p.step.Store(&step) }
