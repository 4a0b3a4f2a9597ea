package bench

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/churn-project/churn/pattern"
)

func BenchmarkPattern(b *testing.B) {
	for _, size := range []int{3000, 1 << 20} {
		data, twin := make([]byte, size), make([]byte, size)
		pattern.Fill(data, 7)
		pattern.Fill(twin, 7)
		repeat := func(step func() (sound bool)) contender {
			return func() float64 {
				return rate(func() float64 {
					const total = 256 << 20
					for done := 0; done < total; done += size {
						if !step() {
							b.Fatal("the pattern is broken")
						}
					}
					return total
				})
			}
		}
		b.Run(fmt.Sprint("Fill/", size), func(b *testing.B) {
			r := race(b, 15, repeat(func() bool { pattern.Fill(data, 7); return true }), repeat(func() bool { return copy(data, twin) > 0 }))
			b.ReportMetric(r[0]/(1<<30), "GiB/s")
			b.ReportMetric(r[0]/r[1], "x-copy")
		})
		b.Run(fmt.Sprint("FirstDivergence/", size), func(b *testing.B) {
			r := race(b, 15, repeat(func() bool { _, found := pattern.FirstDivergence(data); return !found }), repeat(func() bool { return bytes.Equal(data, twin) }))
			b.ReportMetric(r[0]/(1<<30), "GiB/s")
			b.ReportMetric(r[0]/r[1], "x-bytes.Equal")
		})
	}
}
