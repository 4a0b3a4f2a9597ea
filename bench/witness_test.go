//go:build linux

package bench

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/witness"
	"github.com/churn-project/churn/internal/writer"
)

// A stopwatch is a witness that notes, for each line, how long its oldest
// acknowledgement has waited.
type stopwatch struct {
	waiting atomic.Pointer[time.Time]
	sampled *time.Time
	lags    []time.Duration
}

func (s *stopwatch) Write(line []byte) (int, error) {
	if s.sampled != nil {
		s.lags = append(s.lags, time.Since(*s.sampled))
	}
	return len(line), nil
}

func BenchmarkWitnessLag(b *testing.B) {
	for name, wide := range map[string]bool{"rotation": false, "wide": true} {
		b.Run(name, func(b *testing.B) {
			var s stopwatch
			r := startRun(b, b.TempDir(), writer.Options{Wide: wide, OnAck: func(*writer.Run) { s.waiting.CompareAndSwap(nil, new(time.Now())) }})
			ctx, stop := context.WithTimeout(b.Context(), 5*time.Second)
			defer stop()
			streamed := make(chan error)
			go func() {
				streamed <- witness.Stream(ctx, &s, r.Began(), func() schedule.Progress {
					s.sampled = s.waiting.Swap(nil)
					return r.Acked()
				})
			}()
			must(b, errors.Join(r.Churn(ctx), <-streamed, r.Finish()))
			slices.Sort(s.lags)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(s.lags[len(s.lags)*99/100].Seconds()*1000, "p99-ms")
			b.ReportMetric(s.lags[len(s.lags)-1].Seconds()*1000, "worst-ms")
		})
	}
}
