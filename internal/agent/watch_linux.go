package agent

import (
	"encoding/binary"
	"io/fs"
	"math"
	"math/bits"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A watcher counts the saves of each file below a folder. It can miss those in
// a folder that is only a moment old, and never counts one that did not happen.
type watcher struct {
	top      string
	fd       int
	tap      *tap
	folders  map[int32]string
	modified map[string]bool
	saves    map[string]int
	// streak counts the writes to last with no other change between them.
	last   string
	streak uint
	news   atomic.Bool
}

func watch(top string) (*watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("inotify", err)
	}
	w := &watcher{top: top, fd: fd, folders: map[int32]string{}, modified: map[string]bool{}, saves: map[string]int{}}
	w.add(".")
	w.tap = newTap(fd, w.events)
	return w, nil
}

func (w *watcher) add(dir string) {
	const changes = unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_MOVE | unix.IN_CREATE | unix.IN_DELETE | unix.IN_ATTRIB
	filepath.WalkDir(filepath.Join(w.top, dir), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			if id, err := unix.InotifyAddWatch(w.fd, path, changes|unix.IN_DONT_FOLLOW); err == nil {
				w.folders[int32(id)], _ = filepath.Rel(w.top, path)
			}
		}
		return nil
	})
}

func (w *watcher) events(b []byte) {
	for len(b) > 0 {
		id, mask, end := int32(binary.NativeEndian.Uint32(b)), binary.NativeEndian.Uint32(b[4:]), unix.SizeofInotifyEvent+binary.NativeEndian.Uint32(b[12:])
		name := filepath.Join(w.folders[id], strings.TrimRight(string(b[unix.SizeofInotifyEvent:end]), "\x00"))
		if b = b[end:]; mask != unix.IN_CLOSE_WRITE {
			w.note(name, mask)
		}
		switch {
		case mask&unix.IN_ISDIR != 0:
			if mask&(unix.IN_CREATE|unix.IN_MOVED_TO) != 0 {
				w.add(name)
			}
		case mask&unix.IN_MODIFY != 0:
			w.modified[name] = true
		case mask&unix.IN_MOVED_TO != 0, mask&unix.IN_CLOSE_WRITE != 0 && w.modified[name]:
			w.saves[name]++
			delete(w.modified, name)
		}
	}
}

// note makes a change news, unless it is one more write in a long row.
func (w *watcher) note(name string, mask uint32) {
	if w.streak++; name != w.last || mask != unix.IN_MODIFY {
		w.last, w.streak = name, 0
	}
	if w.saves[name] += 0; w.streak < 16 || bits.OnesCount(w.streak) == 1 {
		w.news.Store(true)
	}
}

// changed reports whether there is news since the last call.
func (w *watcher) changed() bool {
	w.tap.drain(backlog)
	return w.news.Swap(false)
}

func (w *watcher) stop() map[string]int {
	w.tap.drain(math.MaxInt)
	w.tap.Close()
	return w.saves
}
