//go:build !race

package writer

import (
	"testing"

	"github.com/churn-project/churn/internal/schedule"
)

func TestOperationsAllocateNothing(t *testing.T) {
	r, _ := startOnDisk(t, "")
	defer r.Finish()
	for _, l := range r.lanes {
		if l.ID == schedule.Cold {
			continue
		}
		// AllocsPerRun rounds down, so each of its runs has every kind of operation.
		allocations := testing.AllocsPerRun(3, func() {
			for range 14 {
				if err := r.attempt(ctx, l); err != nil {
					t.Fatal(err)
				}
			}
		})
		if allocations > 0 || l.acked.Load() != 4*14 {
			t.Errorf("%s: %v allocations in 14 operations, and %d done", l.ID, allocations, l.acked.Load())
		}
	}
}
