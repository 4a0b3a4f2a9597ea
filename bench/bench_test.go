// Package bench measures churn beside what one would otherwise use. Each
// benchmark runs both, and reports churn's speed as a multiple of the baseline's:
//
//	go test ./bench -bench . -benchtime 1x
package bench

import (
	"slices"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/testrig"
)

func TestMain(m *testing.M) { testrig.Main(m) }

// A contender does some work, and returns how much it did a second.
type contender func() float64

// race lets the contenders take turns, so that they meet the same machine, and
// returns the median rate of each.
func race(b *testing.B, turns int, contenders ...contender) []float64 {
	rates := make([][]float64, len(contenders))
	for range turns * b.N {
		for i, c := range contenders {
			rates[i] = append(rates[i], c())
		}
	}
	medians := make([]float64, len(contenders))
	for i, r := range rates {
		slices.Sort(r)
		medians[i] = r[len(r)/2]
	}
	b.ReportMetric(0, "ns/op") // it would be the sum of all contenders
	return medians
}

// rate times work, which returns how much it did.
func rate(work func() float64) float64 {
	began := time.Now()
	return work() / time.Since(began).Seconds()
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}
