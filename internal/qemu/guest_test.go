//go:build linux

package qemu

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// What a stand-in for QEMU can do. File 5 is the guest's port.
const (
	boots   = "echo >&5; exec sleep 600"
	silent  = "exec sleep 600"
	refuses = "echo Could not access KVM kernel module >&2; exit 1"
)

// standIn puts a script in QEMU's place, and boots it. When the test ends, no
// process that it started may be left.
func standIn(t *testing.T, accel Accel, patience time.Duration, kvm, tcg string) (*Guest, error) {
	dir := t.TempDir()
	script := fmt.Sprintf("#!/bin/sh\necho $$ >>\"${0%%/*}/pids\"\ncase $2 in\nkvm) %s;;\ntcg) %s;;\nesac\n", kvm, tcg)
	if err := os.WriteFile(filepath.Join(dir, Command), []byte(script), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
	g, err := Boot(t.Context(), Config{Accel: accel, Initramfs: os.Stdin, Disk: make(memory, 512), Patience: patience})
	t.Cleanup(func() {
		if g != nil {
			g.Close()
		}
		pids, _ := os.ReadFile(filepath.Join(dir, "pids"))
		for word := range strings.FieldsSeq(string(pids)) {
			if pid, _ := strconv.Atoi(word); syscall.Kill(pid, 0) != syscall.ESRCH {
				t.Errorf("process %d is left", pid)
			}
		}
	})
	return g, err
}

func TestAccelerationIsWhatBoots(t *testing.T) {
	for name, c := range map[string]struct {
		ask, want Accel
		kvm, tcg  string
	}{
		"KVM works":                  {Auto, KVM, boots, silent},
		"there is no KVM":            {Auto, TCG, refuses, "sleep 0.1; " + boots},
		"KVM opens and runs nothing": {Auto, TCG, silent, boots},
		"KVM is forced":              {KVM, KVM, "sleep 0.1; " + boots, boots},
		"emulation is forced":        {TCG, TCG, boots, "sleep 0.1; " + boots},
	} {
		t.Run(name, func(t *testing.T) {
			g, err := standIn(t, c.ask, time.Hour, c.kvm, c.tcg)
			if err != nil || g.Accel != c.want {
				t.Fatalf("got %+v, %v", g, err)
			}
			if err := g.Kill(ErrOff); err != ErrOff {
				t.Errorf("the winner had ended: %v", err)
			}
		})
	}
	t.Run("a tie", func(t *testing.T) {
		g, err := standIn(t, Auto, time.Hour, boots, boots)
		if err != nil || g.Kill(ErrOff) != ErrOff {
			t.Fatal(err)
		}
	})
}

func TestAFailedBootIsNoCrash(t *testing.T) {
	for want, c := range map[string]struct {
		accel    Accel
		patience time.Duration
		kvm, tcg string
	}{
		"Could not access KVM": {KVM, time.Hour, refuses, boots},
		"not ready after":      {KVM, 50 * time.Millisecond, silent, boots},
		"has no f2fs":          {Auto, time.Hour, refuses, "echo its kernel has no f2fs >&5; " + silent},
		"No working init":      {TCG, time.Hour, boots, "echo Kernel panic - not syncing: No working init"},
	} {
		t.Run(want, func(t *testing.T) {
			_, err := standIn(t, c.accel, c.patience, c.kvm, c.tcg)
			if _, crashed := errors.AsType[*Crash](err); err == nil || crashed || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestOnlyTheKernelsFaultIsACrash(t *testing.T) {
	for _, c := range []struct {
		script, want string
		crash        bool
	}{
		{"echo '[ 2.1] kernel BUG at fs/ext4/inode.c:1914!'; echo '[ 2.2] Kernel panic - not syncing: Fatal exception'", "panicked: kernel BUG at fs/ext4/inode.c:1914!\n", true},
		{"seq 20000; printf 'Kernel panic - not syncing: EXT4-fs panic forced\\r\\n'", "panic forced\n", true},
		{"true", "reset the machine", true},
		{"echo 'Kernel panic - not syncing: Attempted to kill init! exitcode=0x00000200'", "not by a fault of its kernel", false},
		{"echo 'qemu-system-x86_64: terminating on signal 15 from pid 7' >&2", "not by a fault of its kernel", false},
		{"kill -KILL $$", "signal: killed", false},
	} {
		t.Run(c.want, func(t *testing.T) {
			g, err := standIn(t, TCG, time.Hour, refuses, "printf '\\nsaid' >&5; "+c.script)
			if err != nil {
				t.Fatal(err)
			}
			said, err := io.ReadAll(g)
			if _, crash := errors.AsType[*Crash](err); string(said) != "said" || crash != c.crash || !strings.Contains(fmt.Sprint(err), c.want) {
				t.Errorf("read %q, then %v", said, err)
			}
		})
	}
}

func TestACutDoesNotHideAPanic(t *testing.T) {
	g, err := standIn(t, TCG, time.Hour, refuses, "echo 'BUG: kernel NULL pointer dereference'; "+boots)
	if err != nil {
		t.Fatal(err)
	}
	if _, crashed := errors.AsType[*Crash](g.Kill(ErrOff)); !crashed {
		t.Errorf("got %v", g.Wait())
	}
}
