//go:build linux

package bench

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/churn-project/churn/internal/testrig"
)

// BenchmarkScrub reads a tree with churn scrub and with find and cat. The tree
// is on an ext4 of its own, which is mounted afresh for each turn and reads its
// image past the page cache, so nothing is cached.
func BenchmarkScrub(b *testing.B) {
	for _, tree := range []struct {
		name        string
		files, size int
	}{{"large", 8, 128 << 20}, {"small", 100_000, 3000}} {
		b.Run(tree.name, func(b *testing.B) {
			testrig.PrivateMounts(b)
			churn, dir := testrig.Churn(b), b.TempDir()
			image := testrig.Image(b, b.TempDir(), 2<<30, "mkfs.ext4", "-q", "-E", "lazy_itable_init=0,lazy_journal_init=0")
			mounted := func(work func()) {
				device, err := exec.Command("losetup", "--find", "--show", "--direct-io=on", image).Output()
				must(b, err)
				loop := string(device[:len(device)-1])
				defer testrig.Run(b, "losetup", "--detach", loop)
				testrig.Run(b, "mount", "-o", "noatime", loop, dir)
				defer testrig.Run(b, "umount", dir)
				work()
			}
			mounted(func() {
				data := make([]byte, tree.size)
				rand.NewChaCha8([32]byte{}).Read(data)
				for i := range tree.files {
					folder := filepath.Join(dir, fmt.Sprint(i/1000))
					must(b, os.MkdirAll(folder, 0o755))
					must(b, os.WriteFile(filepath.Join(folder, fmt.Sprint(i)), data, 0o644))
				}
			})
			cold := func(command ...string) contender {
				return func() (filesPerSecond float64) {
					mounted(func() {
						filesPerSecond = rate(func() float64 {
							must(b, exec.Command(command[0], command[1:]...).Run())
							return float64(tree.files)
						})
					})
					return filesPerSecond
				}
			}
			rates := race(b, 3, cold(churn, "scrub", dir), cold("find", dir, "-type", "f", "-exec", "cat", "{}", "+"))
			b.ReportMetric(rates[0], "files/s")
			b.ReportMetric(rates[0]*float64(tree.size)/1e6, "MB/s")
			b.ReportMetric(rates[0]/rates[1], "x-find-cat")
		})
	}
}
