//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/trace"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// deaf is a filesystem that accepts every write, and makes none.
type deaf struct{ fuse.RawFileSystem }

func (deaf) Write(_ <-chan struct{}, _ *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	return uint32(len(data)), fuse.OK
}

// A --mount command that shows the same sound files in every state would pass
// them all, but for the planted tear.
func TestASweepThatCannotSeeATearGivesNoVerdict(t *testing.T) {
	t.Parallel()
	testrig.PrivateMounts(t)
	l := newLab(t)
	r := l.result(0, "sweep", "ext4", "--states", "2", "--operations", "30", "--out", "evidence")
	l.run(0, "replay", "evidence", fmt.Sprint(r.Sweeps[0].Writes), "--image", "sound.img")
	l.sh("mkdir sound deaf; debugfs -R 'rdump churn-scratch sound' sound.img")
	root, err := fs.NewLoopbackRoot(l.path("sound"))
	if err != nil {
		t.Fatal(err)
	}
	server, err := fuse.NewServer(deaf{fs.NewNodeFS(root, &fs.Options{})}, l.path("deaf"), &fuse.MountOptions{DirectMountStrict: true, DisabledCapabilities: fuse.CAP_PASSTHROUGH})
	if err != nil {
		t.Fatal(err)
	}
	go server.Serve()
	defer server.Unmount()
	l.run(2, "sweep", "--log", "evidence/writes.log", "--base", "evidence/base.img", "--states", "2", "--mount", `mount --bind deaf "$CHURN_MOUNT"`).says("a planted tear was not caught")
}

// Between two writes of its superblock, this volume has its journal elsewhere.
func TestAStateThatNamesAnotherDeviceIsNotMounted(t *testing.T) {
	t.Parallel()
	l := newLab(t)
	l.sh("mkfs.ext4 -q -b 4096 base.img 16M; cp base.img spread.img; debugfs -w -R 'ssv journal_inum 0' spread.img")
	file, err := os.Create(l.path("log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	log := trace.NewWriter(file)
	for _, name := range []string{"spread.img", "base.img"} {
		image, unread := os.ReadFile(l.path(name))
		err = errors.Join(err, unread, log.Add(trace.Entry{Flags: trace.FUA, Extent: trace.Extent{To: 4096}}, image[:4096]))
	}
	if err := errors.Join(err, log.Close()); err != nil {
		t.Fatal(err)
	}
	r := l.result(1, "sweep", "--log", "log", "--base", "base.img", "--out", "evidence")
	if len(r.Findings) != 1 || r.Findings[0].Kind != verdict.Unmountable || r.Findings[0].State != "1" || !strings.Contains(r.Findings[0].Detail, "names other devices") {
		t.Errorf("got %+v", r.Findings)
	}
}
