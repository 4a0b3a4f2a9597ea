//go:build linux && amd64

package bench

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/churn-project/churn/internal/testrig"
)

// emulated runs churn with Debian's cloud kernel, and returns what it counted.
func emulated(b *testing.B, args ...string) (r struct{ Cuts, States, Seconds float64 }) {
	args = append(args, "--json", "--accel", "tcg", "--kernel", testrig.Kernel(b, "cloud"), "--out", filepath.Join(b.TempDir(), "out"))
	out, err := exec.Command(testrig.Churn(b), args...).Output()
	must(b, err)
	must(b, json.Unmarshal(out, &r))
	return r
}

// BenchmarkVMCycle times the cycles of a campaign, without its first boot.
func BenchmarkVMCycle(b *testing.B) {
	for _, filesystem := range []string{"ext4", "xfs", "btrfs"} {
		b.Run(filesystem, func(b *testing.B) {
			rates := race(b, 1, func() float64 {
				r := emulated(b, "cut", "vm", filesystem, "--cuts", "10", "--seed", "1")
				return r.Cuts / r.Seconds
			})
			b.ReportMetric(1/rates[0], "s/cycle")
		})
	}
}

// BenchmarkVMSweep times a whole sweep in a guest, with its boot and its
// recording, beside a campaign, which boots for every state.
func BenchmarkVMSweep(b *testing.B) {
	testrig.Churn(b)
	rates := race(b, 1, func() float64 {
		return rate(func() float64 { return emulated(b, "sweep", "ext4", "--vm", "--states", "500").States })
	}, func() float64 {
		return rate(func() float64 { return emulated(b, "cut", "vm", "ext4", "--cuts", "5").Cuts })
	})
	b.ReportMetric(rates[0], "states/s")
	b.ReportMetric(rates[0]/rates[1], "x-cut-vm")
}
