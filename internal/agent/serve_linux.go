package agent

import (
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/scrub"
	"github.com/churn-project/churn/internal/tree"
	"golang.org/x/sys/unix"
)

// Serve is the agent of the block device at a path. It returns when conn ends,
// even in the middle of a call, and the process must then end too.
func Serve(conn io.ReadWriter, device string) error {
	f, err := os.OpenFile(device, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return serve(conn, f, f)
}

type server struct {
	device   *os.File
	disk     *os.File // the quickest way to read the device
	out      *gob.Encoder
	requests chan request
	log      kernelLog
	mounted  Mount
	daemons  []int // the processes that a mount command left
}

func serve(conn io.ReadWriter, device, disk *os.File) error {
	if err := os.MkdirAll(Volume, 0o755); err != nil {
		return err
	}
	s := &server{device: device, disk: disk, out: gob.NewEncoder(conn), requests: make(chan request, 1), log: openKernelLog()}
	go func() {
		for q := range s.requests {
			r := new(reply)
			if err := s.answer(q, r); err != nil {
				r.MountError, _ = errors.AsType[*MountError](err)
				r.Err = &Error{Text: err.Error()}
				r.Err.Errno, _ = errors.AsType[syscall.Errno](err)
			}
			s.out.Encode(r)
		}
	}()
	for in := gob.NewDecoder(conn); ; {
		var q request
		if err := in.Decode(&q); err != nil {
			return err
		}
		s.requests <- q
	}
}

func (s *server) answer(q request, r *reply) (err error) {
	dir := filepath.Join(Volume, q.Dir)
	switch {
	case q.Mount != nil:
		return s.mount(*q.Mount, r)
	case q.Write != nil:
		return s.write(*q.Write, r)
	case q.Verify != nil:
		return verifyScratch(dir, q.Verify.Lines, r)
	case q.Run != nil:
		return s.run(*q.Run, r)
	case q.Check != "":
		return s.check(q.Check, r)
	}
	switch q.Simple {
	case "ping":
		return nil
	case "pin":
		pin(q.Number)
		return nil
	case "kernel":
		var name unix.Utsname
		err := unix.Uname(&name)
		r.Texts = []string{unix.ByteSliceToString(name.Release[:])}
		return err
	case "unmount":
		return s.unmount()
	case "settle":
		return settle()
	case "tear":
		return tear(dir)
	case "find":
		r.Texts = []string{findScratch()}
		return nil
	case "scrub":
		return s.scrub(r)
	case "snapshot":
		r.Snapshot = tree.Take(dir)
		return nil
	}
	return fmt.Errorf("the agent does not know the call %q", q.Simple)
}

func (s *server) check(name string, r *reply) error {
	t, err := filesystem.Named(name)
	if err != nil {
		return err
	}
	r.Texts = []string{""}
	r.Findings, r.Texts[0], err = t.Check(context.Background(), s.disk)
	return err
}

func (s *server) scrub(r *reply) error {
	var p scrub.Progress
	stop := every(100*time.Millisecond, func() {
		s.out.Encode(reply{More: true, Progress: [3]int64{p.Files.Load(), p.Bytes.Load(), p.Total.Load()}})
	})
	report, err := scrub.Folder(context.Background(), Volume, &p)
	if stop(); err == nil {
		r.JSON, err = json.Marshal(report)
	}
	return err
}

// pin does its best: it only makes things quicker.
func pin(n int) {
	var allowed, one unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil {
		return
	}
	for cpu, skip := 0, n%allowed.Count(); one.Count() == 0; cpu++ {
		if allowed.IsSet(cpu) {
			if skip--; skip < 0 {
				one.Set(cpu)
			}
		}
	}
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		unix.SchedSetaffinity(id, &one)
		if policy, err := unix.SchedGetAttr(id, 0); err == nil && policy.Policy == unix.SCHED_NORMAL {
			policy.Policy = unix.SCHED_BATCH // a thread that wakes waits its turn
			unix.SchedSetAttr(id, policy, 0)
		}
		// Otherwise Go's monitor thread wakes every 20 µs during each system call.
		os.WriteFile("/proc/"+thread.Name()+"/timerslack_ns", []byte("2000000"), 0)
	}
}

// every calls f at intervals. Once stop has returned, f is not running.
func every(interval time.Duration, f func()) (stop func()) {
	done := make(chan struct{})
	go func() {
		for tick := time.Tick(interval); ; {
			select {
			case <-tick:
				f()
			case <-done:
				return
			}
		}
	}()
	return func() { done <- struct{}{} }
}
