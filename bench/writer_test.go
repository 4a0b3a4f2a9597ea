//go:build linux

package bench

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/witness"
	"github.com/churn-project/churn/internal/writer"
	"golang.org/x/sys/unix"
)

func startRun(b *testing.B, dir string, o writer.Options) *writer.Run {
	parent, err := volume.Open(dir)
	must(b, err)
	defer parent.Close()
	o.Volume, err = volume.Describe(dir)
	must(b, err)
	r, err := writer.Start(b.Context(), parent, o)
	must(b, err)
	return r
}

const rotationTurn = 50 * time.Millisecond

// BenchmarkRotation has the witness on. In memory a sync is free, so that is
// where churn's own work shows most.
func BenchmarkRotation(b *testing.B) {
	for _, where := range []struct {
		name   string
		folder func(testing.TB) string
	}{{"disk", testing.TB.TempDir}, {"memory", testrig.MemoryFolder}} {
		b.Run(where.name, func(b *testing.B) {
			r := race(b, 61, witnessedRotation(b, where.folder(b)), bareRotation(b, where.folder(b)))
			b.ReportMetric(r[0], "operations/s")
			b.ReportMetric(r[0]/r[1], "x-bare-loop")
		})
	}
}

func witnessedRotation(b *testing.B, dir string) contender {
	r := startRun(b, dir, writer.Options{})
	log, err := witness.OpenFile(filepath.Join(testrig.MemoryFolder(b), "log"))
	must(b, err)
	b.Cleanup(func() { must(b, errors.Join(r.Finish(), log.Close())) })
	return func() float64 {
		ctx, stop := context.WithTimeout(b.Context(), rotationTurn)
		defer stop()
		streamed := make(chan error)
		go func() { streamed <- witness.Stream(ctx, log, r.Began(), r.Acked) }()
		defer func() { must(b, <-streamed) }()
		return rate(func() float64 {
			before := r.Acked()[schedule.Rotation]
			must(b, r.Churn(ctx))
			return float64(r.Acked()[schedule.Rotation] - before)
		})
	}
}

// bareRotation makes the rotation's system calls, and does nothing else.
func bareRotation(b *testing.B, path string) contender {
	dir, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	must(b, err)
	b.Cleanup(func() { unix.Close(dir) })
	var names, moved [8]string
	for i := range names {
		names[i], moved[i] = fmt.Sprintf("f%d.bin", i), fmt.Sprintf("f%d.moved", i)
	}
	data, sizes := make([]byte, 3000), [...]int{64, 500, 1200, 3000}
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	sync := func(fd int) {
		check(unix.Fsync(fd))
		unix.Fgetxattr(fd, "user.churn", nil)
	}
	rewrite := func(name string, size int) {
		const flags = unix.O_WRONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
		fd, err := unix.Openat(dir, name, flags, 0)
		created := err == unix.ENOENT
		if created {
			fd, err = unix.Openat(dir, name, flags|unix.O_CREAT, 0o666)
		}
		check(err)
		var st unix.Stat_t
		if check(unix.Fstat(fd, &st)); !created {
			check(unix.Ftruncate(fd, 0))
		}
		_, err = unix.Pwrite(fd, data[:size], 0)
		check(err)
		sync(fd)
		if unix.Close(fd); created {
			sync(dir)
		}
	}
	i := 0
	return func() float64 {
		return rate(func() (operations float64) {
			for began := time.Now(); time.Since(began) < rotationTurn; operations += 7 {
				for range 5 {
					rewrite(names[i%8], sizes[(i+i/8)%4])
					i++
				}
				check(unix.Renameat(dir, names[(i-1)%8], dir, moved[(i-1)%8]))
				sync(dir)
				check(unix.Unlinkat(dir, moved[(i-1)%8], 0))
				sync(dir)
			}
			return operations
		})
	}
}
