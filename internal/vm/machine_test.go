//go:build linux

package vm

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/agent"
	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/filesystem"
	"github.com/churn-project/churn/internal/qemu"
	"github.com/churn-project/churn/internal/testrig"
)

// mute boots a stand-in for QEMU, whose guest says that it is ready and no more.
func mute(t *testing.T) *Machine {
	testrig.Need(t, "mkfs.fat")
	script := filepath.Join(t.TempDir(), qemu.Command)
	if err := os.WriteFile(script, []byte("#!/bin/sh\necho task blocked\necho >&5\nexec sleep 600\n"), 0o755); err != nil {
		t.Fatal(err)
	}
	t.Setenv("PATH", filepath.Dir(script)+":"+os.Getenv("PATH"))
	fs, _ := filesystem.Named("vfat")
	m, err := NewMachine(&Launcher{kernel: &qemu.Kernel{Image: script}, accel: qemu.TCG},
		Options{Filesystem: fs, Model: crash.Model{Drive: crash.Honest, Tear: block}}, campaign.Bench{Dir: t.TempDir(), Console: io.Discard})
	if err == nil {
		t.Cleanup(func() { m.Leave() })
		_, err = m.Boot(t.Context(), 0)
	}
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestAHungGuestIsAFinding(t *testing.T) {
	m := mute(t)
	m.hung = time.Second
	_, err := m.Inspect(t.Context(), nil)
	if f, ok := errors.AsType[*campaign.Failure](err); !ok || f.Outcome != campaign.Crashed || !strings.Contains(f.Finding.Output, "task blocked") {
		t.Errorf("got %#v", err)
	}
}

func TestOnlyTheFilesystemsOwnErrorsAreFindings(t *testing.T) {
	m := mute(t)
	for errno, want := range map[syscall.Errno]campaign.Outcome{
		syscall.EROFS: campaign.ReadOnly, syscall.EIO: campaign.Faulty, syscall.EUCLEAN: campaign.Faulty, syscall.ENOSPC: "", syscall.ENOMEM: "",
	} {
		var got campaign.Outcome
		if f, ok := errors.AsType[*campaign.Failure](m.blame(&agent.Error{Text: errno.Error(), Errno: errno})); ok {
			got = f.Outcome
		}
		if got != want {
			t.Errorf("%v is %q, want %q", errno, got, want)
		}
	}
}
