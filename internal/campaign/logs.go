package campaign

import (
	"cmp"
	"os"
	"path/filepath"
	"sync"

	"github.com/churn-project/churn/internal/volume"
)

// maxLog is the most of a console that one cycle keeps.
const maxLog = 8 << 20

// logs keeps what a machine says in the folder of the current cycle. They are
// for people: no verdict depends on them, so only those of a fault are synced.
type logs struct {
	mu      sync.Mutex
	dir     string
	console *os.File
	room    int
}

// turn moves on to another cycle's folder.
func (l *logs) turn(dir string) error {
	l.close()
	l.mu.Lock()
	defer l.mu.Unlock()
	err := os.MkdirAll(dir, 0o777)
	if l.dir, l.room = dir, maxLog; err == nil {
		l.console, err = l.open(consoleName)
	}
	return Unsaved(err)
}

// open appends, because a cycle that is resumed boots more than once.
func (l *logs) open(name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(l.dir, name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
}

func (l *logs) Write(b []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.console != nil && l.room > 0 {
		l.console.Write(b[:min(len(b), l.room)])
		if l.room -= len(b); l.room <= 0 {
			l.console.WriteString("\n[churn keeps no more of one cycle's console]\n")
		}
	}
	return len(b), nil
}

func (l *logs) keepKernel(log string) {
	if log == "" {
		return
	}
	if f, err := l.open(kernelName); err == nil {
		f.WriteString(log)
		f.Close()
	}
}

// seal adds the witness's lines to a faulty cycle's logs, and makes all durable.
func (l *logs) seal(witnessed string) error {
	folder, err := volume.Open(l.dir)
	if err != nil {
		return Unsaved(err)
	}
	defer folder.Close()
	for _, name := range []string{consoleName, kernelName} {
		if f, err := folder.Open(name, volume.Flush); err == nil {
			f.Sync()
			f.Close()
		}
	}
	return Unsaved(cmp.Or(volume.WriteFile(folder, witnessName, []byte(witnessed)), volume.SyncNames(folder, "."), makeFolder(l.dir), makeFolder(filepath.Dir(l.dir))))
}

func (l *logs) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.console != nil {
		l.console.Close()
		l.console = nil
	}
}
