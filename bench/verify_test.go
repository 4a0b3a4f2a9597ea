//go:build linux

package bench

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/writer"
)

const gibibyte = 1 << 30

// fio works on 1 GiB in dir, in blocks of 1 MiB. It returns the GiB a second that
// fio itself reports, which leave out its start and its laying out of the file.
func fio(b *testing.B, dir, direction string, args ...string) float64 {
	testrig.Need(b, "fio")
	out, err := exec.Command("fio", append([]string{"--output-format=json", "--name=fio", "--directory=" + dir, "--size=1g", "--bs=1m",
		"--rw=" + direction, "--fallocate=none", "--verify_state_save=0"}, args...)...).Output()
	must(b, err)
	type transfer struct {
		Rate float64 `json:"bw_bytes"`
	}
	var result struct {
		Jobs []struct{ Read, Write transfer }
	}
	must(b, json.Unmarshal(out, &result))
	return (result.Jobs[0].Read.Rate + result.Jobs[0].Write.Rate) / gibibyte
}

func fioWrite(b *testing.B, dir string) float64 {
	return fio(b, dir, "write", "--verify=crc32c", "--do_verify=0", "--end_fsync=1")
}

// coldFill makes a scratch with 1 GiB of cold files, and returns GiB a second.
func coldFill(b *testing.B, dir string) float64 {
	cold, err := writer.ParseCold("1GiB")
	must(b, err)
	r := startRun(b, dir, writer.Options{Wide: true, Cold: cold})
	defer func() { must(b, r.Finish()) }()
	return rate(func() float64 {
		must(b, r.Fill(b.Context()))
		return float64(r.Counts().Bytes) / gibibyte
	})
}

// BenchmarkColdFill has two baselines: fio writing what it can later verify,
// and fio writing one buffer over and over.
func BenchmarkColdFill(b *testing.B) {
	dir := testrig.MemoryFolder(b)
	afresh := func(write func() float64) contender {
		return func() float64 {
			defer os.RemoveAll(filepath.Join(dir, scratch.Name))
			defer os.Remove(filepath.Join(dir, "fio.0.0"))
			return write()
		}
	}
	r := race(b, 5,
		afresh(func() float64 { return coldFill(b, dir) }),
		afresh(func() float64 { return fioWrite(b, dir) }),
		afresh(func() float64 { return fio(b, dir, "write", "--end_fsync=1") }))
	b.ReportMetric(r[0], "GiB/s")
	b.ReportMetric(r[0]/r[1], "x-fio-crc32c")
	b.ReportMetric(r[0]/r[2], "x-fio-plain")
}

// BenchmarkVerify times the whole command, from its start to its exit.
func BenchmarkVerify(b *testing.B) {
	dir, churn := testrig.MemoryFolder(b), testrig.Churn(b)
	coldFill(b, dir)
	fioWrite(b, dir)
	ours := func() float64 {
		out, err := exec.Command(churn, "verify", "--json", "--dir", dir).Output()
		must(b, err)
		var report verify.Report
		must(b, json.Unmarshal(out, &report))
		return float64(report.Bytes) / gibibyte
	}
	r := race(b, 9, func() float64 { return rate(ours) }, func() float64 { return fio(b, dir, "read", "--verify=crc32c") })
	b.ReportMetric(r[0], "GiB/s")
	b.ReportMetric(r[1], "fio-GiB/s")
	b.ReportMetric(r[0]/r[1], "x-fio")
}
