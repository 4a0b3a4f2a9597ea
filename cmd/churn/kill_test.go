//go:build linux

package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/volume"
	"golang.org/x/sys/unix"
)

var bothWorkloads = map[string][]string{"rotation": nil, "wide": {"wide"}}

func TestKilledRunsGiveNoFalseAlarm(t *testing.T) {
	t.Parallel()
	for name, workload := range bothWorkloads {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o := newOperator(t, t.TempDir())
			var startup time.Duration
			var first, last verify.Report
			for i := range 200 {
				if began := time.Now(); i%3 == 2 { // while it verifies, or takes over from the last run
					s := o.start(append([]string{"600", "--witness", o.log}, workload...)...)
					time.Sleep(rand.N(startup))
					s.kill()
				} else {
					s := o.churning(workload...)
					startup = time.Since(began)
					time.Sleep(rand.N(10 * time.Millisecond))
					s.kill()
				}
				if last = o.mustVerify(); last.LastRun != verify.Interrupted || last.Durability == verify.NotChecked {
					t.Fatalf("kill %d: %+v", i, last)
				}
				if i == 0 {
					first = last
				}
			}
			if last.Acknowledged < first.Acknowledged+100 {
				t.Errorf("the runs went only from %d to %d operations", first.Acknowledged, last.Acknowledged)
			}
		})
	}
}

// forceShutdown stops the filesystem mounted at dir, and drops its journal's
// unwritten part as a cut would.
func forceShutdown(t *testing.T, dir string) {
	const request, noLogFlush = 0x8004587d, 2 // FS_IOC_SHUTDOWN
	var here, above unix.Stat_t
	if unix.Stat(dir, &here) != nil || unix.Stat(filepath.Dir(dir), &above) != nil || here.Dev == above.Dev {
		t.Fatalf("%s is not the test's own mount", dir)
	}
	f, err := os.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if err := unix.IoctlSetPointerInt(int(f.Fd()), request, noLogFlush); err != nil {
		t.Fatal(err)
	}
}

func TestForcedShutdownsGiveNoFalseAlarm(t *testing.T) {
	t.Parallel()
	for _, filesystem := range []string{"ext4", "xfs"} {
		for name, workload := range bothWorkloads {
			t.Run(filesystem+"/"+name, func(t *testing.T) {
				t.Parallel()
				testrig.PrivateMounts(t)
				image := testrig.Image(t, testrig.MemoryFolder(t), 300<<20, "mkfs."+filesystem, "-q")
				o := newOperator(t, testrig.Mount(t, "-o", "loop", image))
				for range 10 {
					s := o.churning(workload...)
					time.Sleep(rand.N(30 * time.Millisecond))
					forceShutdown(t, o.dir)
					s.exits(2).says("was not acknowledged")
					s.until("the unmount", func() bool { return unix.Unmount(o.dir, 0) == nil })
					testrig.Run(t, "mount", "-o", "loop", image, o.dir)
					if r := o.mustVerify(); r.LastRun != verify.Interrupted || r.Durability != verify.Checked {
						t.Fatalf("%+v", r)
					}
				}
			})
		}
	}
}

// XFS lets the sync of a folder succeed after a shutdown has dropped its changes.
func TestNothingIsSyncedAfterAShutdown(t *testing.T) {
	t.Parallel()
	testrig.PrivateMounts(t)
	dir := testrig.Mount(t, "-o", "loop", testrig.Image(t, testrig.MemoryFolder(t), 300<<20, "mkfs.xfs", "-q"))
	folder, err := volume.Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer folder.Close()
	if err := errors.Join(folder.Mkdir("kept"), folder.SyncFolder("."), folder.Mkdir("dropped")); err != nil {
		t.Fatal(err)
	}
	if forceShutdown(t, dir); folder.SyncFolder(".") == nil {
		t.Error("the sync succeeded")
	}
}

// mustStayUnder looks at the most memory that a live session has had resident.
func (s *session) mustStayUnder(mebibytes int) *session {
	s.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Process.Pid))
	peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if peak == nil {
		s.Fatalf("no peak in %q: %v", status, err)
	}
	s.Logf("%s KiB", peak[1])
	if kibibytes, _ := strconv.Atoi(string(peak[1])); kibibytes >= mebibytes<<10 {
		s.Errorf("%q had %d KiB resident", s.Args[1:], kibibytes)
	}
	return s
}

func TestResidentMemory(t *testing.T) {
	t.Parallel()
	o := newOperator(t, t.TempDir())
	o.churning().says("2s elapsed").mustStayUnder(16).terminate().exits(0)
	o.churning("wide", "--cold", "512MiB").mustStayUnder(64).terminate().exits(0)
	o.churning("wide").says("the scratch verifies").mustStayUnder(64).terminate().exits(0)
}
