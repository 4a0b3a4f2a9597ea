//go:build linux

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/qemu"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/creack/pty"
	"golang.org/x/term"
)

// cardFolder is the folder under test on a board.
const cardFolder = `/mnt/sd/Bob's "card" $(reboot) 试`

const boardPassword = "open sesame"

// boardInit is all the system that the board has, besides BusyBox.
var boardInit = `#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys /tmp /mnt/sd /var/run /root
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
for module in /modules/*; do insmod $module; done
mount /dev/vda /mnt/sd && mkdir -p ` + verdict.Quote(cardFolder) + `
if [ -e /bin/dropbear ]; then
	ip address add 10.0.2.15/24 dev eth0; ip link set eth0 up
	dropbear -s -r /etc/hostkey
fi
echo "the board has started"
while :; do setsid getty -L 115200 ttyS0; done
`

// A relayRig is a QEMU guest that plays a board, and the relay that powers it.
type relayRig struct {
	testing.TB
	dir   string
	qemu  []string
	reach []string // the flags that lead churn to the board
	port  int      // of ssh, if that is the way
	line  *os.File // the board's end of the serial line, if that is

	mu       sync.Mutex
	state    relayState
	guest    *exec.Cmd
	keyboard io.Writer
	up       bool
	early    []byte // typed at the board while it booted
	events   []relayEvent
}

// A relayState is what is wrong with the rig.
type relayState struct {
	welded    bool // the relay takes orders, and does nothing
	unplugged bool // it fails to turn on
	dead      bool // the board does not start
	forgetful bool // from its next boot, its card caches every write for ever
}

type relayEvent struct {
	what string // "on", "up" or "off"
	at   time.Time
}

func (r *relayRig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *relayRig) output(program string, args ...string) []byte {
	r.Helper()
	out, err := exec.Command(program, args...).Output()
	r.check(err)
	return out
}

func (r *relayRig) path(name string) string { return filepath.Join(r.dir, name) }

// newRelayRig returns a board without power, to be reached by "ssh" or "serial".
func newRelayRig(t testing.TB, link string) *relayRig {
	testrig.Need(t, "busybox", "mkfs.ext4")
	kernel, err := qemu.FindKernel(testrig.Kernel(t, "cloud"))
	if err != nil {
		t.Fatal(err)
	}
	r := &relayRig{TB: t, dir: testrig.MemoryFolder(t)}
	password := bytes.TrimSpace(r.output("busybox", "mkpasswd", "-m", "md5", boardPassword))
	files := []qemu.File{
		{Path: "/init", Data: []byte(boardInit)},
		{Path: "/etc/passwd", Data: fmt.Appendf(nil, "root:%s:0:0::/root:/bin/sh\n", password)},
		{Path: "/etc/group", Data: []byte("root:x:0:\n")},
	}
	programs, modules := []string{"busybox", testrig.Churn(t)}, []string{"virtio_pci", "virtio_blk", "crc32c_generic", "ext4"}
	if link == "ssh" {
		files, programs, modules = append(files, r.makeKeys()...), append(programs, "dropbear"), append(modules, "virtio_net", "virtio_rng")
		r.qemu = []string{"-netdev", "user,id=net,restrict=on", "-device", "virtio-net-pci,netdev=net,romfile=", "-device", "virtio-rng-pci"}
	} else {
		r.layCable()
	}
	for _, name := range programs {
		path, err := exec.LookPath(name)
		r.check(err)
		program, err := qemu.Program("/bin/"+filepath.Base(name), path)
		r.check(err)
		files = append(files, program...)
	}
	drivers, err := kernel.Modules(modules...)
	r.check(err)
	var initramfs bytes.Buffer
	r.check(qemu.WriteInitramfs(&initramfs, append(files, drivers...)))
	r.check(os.WriteFile(r.path("initramfs"), initramfs.Bytes(), 0o600))
	r.output("mkfs.ext4", "-q", "-b", "4096", r.path("card"), "32M")
	r.qemu = slices.Concat(qemu.Arguments(qemu.TCG, kernel.Unpacked(t.Context()), r.path("initramfs")), r.qemu,
		[]string{"-serial", "mon:stdio", "-device", "virtio-blk-pci,drive=card,serial=card-0042"})
	r.wireRelay()
	return r
}

// makeKeys makes a key for each end, and returns the board's files.
func (r *relayRig) makeKeys() []qemu.File {
	testrig.Need(r, "ssh", "ssh-keygen", "dropbear", "dropbearkey")
	free, err := net.Listen("tcp", "127.0.0.1:0")
	r.check(err)
	r.port = free.Addr().(*net.TCPAddr).Port
	free.Close()
	r.output("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", r.path("key"))
	public := regexp.MustCompile(`ssh-ed25519 \S+`).Find(r.output("dropbearkey", "-t", "ed25519", "-f", r.path("hostkey")))
	r.check(os.WriteFile(r.path("known_hosts"), fmt.Appendf(nil, "[127.0.0.1]:%d %s\n", r.port, public), 0o600))
	r.reach = []string{"--ssh", "root@127.0.0.1"}
	for _, option := range []string{
		fmt.Sprint("Port=", r.port), "ProxyCommand=none", "IdentityFile=" + r.path("key"), "IdentitiesOnly=yes", "IdentityAgent=none",
		"StrictHostKeyChecking=yes", "UserKnownHostsFile=" + r.path("known_hosts"), "KexAlgorithms=curve25519-sha256",
	} {
		r.reach = append(r.reach, "--ssh-option", option)
	}
	return []qemu.File{{Path: "/etc/hostkey", Data: r.output("cat", r.path("hostkey"))}, {Path: "/root/.ssh/authorized_keys", Data: r.output("cat", r.path("key.pub"))}}
}

// layCable makes the serial line, which stays when the power goes.
func (r *relayRig) layCable() {
	line, port, err := pty.Open()
	r.check(err)
	r.Cleanup(func() { line.Close(); port.Close() })
	_, err = term.MakeRaw(int(port.Fd()))
	r.check(err)
	r.line, r.reach = line, []string{"--serial", port.Name(), "--password", boardPassword}
	go atBaudRate(line, func(typed []byte) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.up {
			r.keyboard.Write(typed)
		} else if r.guest != nil {
			r.early = append(r.early, typed...)
		}
	})
}

// atBaudRate passes on what arrives, no faster than 115200 baud would.
func atBaudRate(from io.Reader, to func([]byte)) {
	for buf, due := make([]byte, 128), time.Now(); ; {
		n, err := from.Read(buf)
		if err != nil {
			return
		}
		if time.Since(due) > 5*time.Millisecond { // the line was idle
			due = time.Now()
		}
		due = due.Add(time.Duration(n) * time.Second / 11520)
		time.Sleep(time.Until(due))
		to(buf[:n])
	}
}

// wireRelay takes the power commands' orders through a pair of named pipes.
func (r *relayRig) wireRelay() {
	var pipes [2]*os.File
	for i, name := range []string{"orders", "done"} {
		r.check(syscall.Mkfifo(r.path(name), 0o600))
		var err error
		pipes[i], err = os.OpenFile(r.path(name), os.O_RDWR, 0)
		r.check(err)
	}
	var obeying sync.WaitGroup
	obeying.Go(func() {
		// A guest dies with the thread that started it, and a test with mounts of
		// its own ends whichever thread it gets.
		runtime.LockOSThread()
		for orders := bufio.NewScanner(pipes[0]); orders.Scan(); {
			fmt.Fprintln(pipes[1], r.obey(orders.Text()))
		}
	})
	r.Cleanup(func() {
		pipes[0].Close()
		obeying.Wait()
		pipes[1].Close()
		r.set(relayState{})
		r.obey("off")
	})
}

func (r *relayRig) set(s relayState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state = s
}

func (r *relayRig) powered() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.guest != nil
}

// obey returns the power command's exit status.
func (r *relayRig) obey(order string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = append(r.events, relayEvent{order, time.Now()})
	switch {
	case r.state.welded:
	case order == "off" && r.guest != nil:
		r.guest.Process.Kill()
		r.guest.Wait()
		r.guest, r.up = nil, false
	case order == "on" && r.state.unplugged:
		return 1
	case order == "on" && r.guest == nil && !r.state.dead:
		card := "if=none,id=card,format=raw,file=" + r.path("card")
		if r.state.forgetful {
			card += ",snapshot=on"
		}
		guest := exec.Command(qemu.Command, append(r.qemu, "-drive", card)...)
		guest.Env, guest.Stderr, guest.SysProcAttr = append(os.Environ(), "TMPDIR="+r.dir), os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
		keyboard, _ := guest.StdinPipe()
		screen, _ := guest.StdoutPipe()
		if err := guest.Start(); err != nil {
			r.Error(err)
			return 1
		}
		r.guest, r.keyboard = guest, keyboard
		go r.watch(guest, screen)
	}
	return 0
}

// watch carries one boot's console.
func (r *relayRig) watch(guest *exec.Cmd, screen io.Reader) {
	var booting strings.Builder
	atBaudRate(screen, func(text []byte) {
		r.mu.Lock()
		alive := r.guest == guest
		if alive && !r.up {
			booting.Write(text)
			if r.up = strings.Contains(booting.String(), "login: "); r.up {
				r.events = append(r.events, relayEvent{"up", time.Now()})
				if r.port != 0 { // any sooner, QEMU would accept connections for a guest that cannot
					fmt.Fprintf(r.keyboard, "\x01chostfwd_add tcp:127.0.0.1:%d-:22\n\x01c", r.port)
				}
			}
		}
		r.mu.Unlock()
		if alive && r.line != nil {
			r.line.Write(text)
		}
	})
}

// command returns the arguments of a campaign, whose evidence goes to r.path(out).
func (r *relayRig) command(out string, more ...string) []string {
	power := func(order string) string {
		return fmt.Sprintf("cd %s && echo %s >orders && read status <done && exit $status", verdict.Quote(r.dir), order)
	}
	return slices.Concat([]string{"cut", "board"}, r.reach, []string{
		"--power-off", power("off"), "--power-on", power("on"), "--dir", cardFolder, "--off-time", "500ms", "--max-delay", "300ms", "--out", r.path(out),
	}, more)
}
