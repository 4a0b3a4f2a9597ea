package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/churn-project/churn/internal/blockdev"
	"github.com/churn-project/churn/internal/child"
	"golang.org/x/sys/unix"
)

// Need says what this machine lacks for [Start], if anything.
func Need() error {
	if os.Geteuid() != 0 {
		return errors.New("mounting an image needs root\nrun it with sudo")
	}
	for _, need := range [][2]string{{blockdev.LoopControl, "loop"}, {blockdev.FUSE, "fuse"}} {
		f, err := os.OpenFile(need[0], os.O_RDWR, 0)
		if err != nil {
			return fmt.Errorf("%w\nget it with: sudo modprobe %s; a container needs --privileged", err, need[1])
		}
		f.Close()
	}
	return nil
}

// name is the argument zero by which this program knows that it is an agent.
const name = "churn-agent"

// The files that an agent inherits.
const (
	connFD = 3 + iota
	diskFD
	terminalFD
)

// Start starts an agent whose device is a loop device over drive. Recorded
// commands print to terminal, which may be nil. The program must call [Main].
//
// The agent is the first process of its own namespaces, and exits when this
// process does. However it ends, the kernel then ends its children, unmounts
// its volume and detaches the device.
func Start(ctx context.Context, drive blockdev.Drive, terminal *os.File) (_ *Agent, err error) {
	near, far, err := child.SocketPair("the agent")
	if err != nil {
		return nil, err
	}
	defer far.Close()
	p := &process{File: near}
	a := Attach(p)
	defer func() {
		if err != nil {
			a.Close()
		}
	}()
	mode, disk := "file", (*os.File)(nil)
	if file, ok := drive.(*blockdev.File); ok {
		disk = file.File
	} else {
		fd, err := unix.Open(blockdev.FUSE, unix.O_RDWR|unix.O_CLOEXEC, 0)
		if err != nil {
			return nil, &os.PathError{Op: "open", Path: blockdev.FUSE, Err: err}
		}
		mode, disk = "fuse", os.NewFile(uintptr(fd), blockdev.FUSE)
		defer disk.Close()
	}
	p.cmd = &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{name, mode}, ExtraFiles: []*os.File{far, disk, terminal}, Stderr: &p.lastWords,
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID | unix.CLONE_NEWNS, Setsid: true},
	}
	if err := p.cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start a process in namespaces of its own: %w\na container needs --privileged", errors.Unwrap(err))
	}
	far.Close()
	p.ended = make(chan struct{})
	go func() {
		p.cmd.Wait()
		close(p.ended)
	}()
	if mode == "fuse" {
		defer context.AfterFunc(ctx, func() { a.Close() })()
		if _, err := p.Read(make([]byte, 1)); err != nil { // the connection is mounted
			return nil, err
		}
		server, err := blockdev.Serve(disk, drive)
		if err != nil {
			return nil, err
		}
		a.trouble = server.Err
	}
	return a, a.Ping(ctx)
}

// A process is the connection to an agent on this machine.
type process struct {
	*os.File
	cmd       *exec.Cmd
	lastWords strings.Builder
	ended     chan struct{} // nil until it has started
}

// Read explains the end of the connection.
func (p *process) Read(b []byte) (int, error) {
	n, err := p.File.Read(b)
	if (err == io.EOF || errors.Is(err, unix.ECONNRESET)) && p.wait() {
		err = errors.New(strings.TrimSpace(p.lastWords.String() + " " + p.cmd.ProcessState.String()))
	}
	return n, err
}

func (p *process) Close() error {
	p.File.Close()
	if p.ended == nil {
		return nil
	}
	if p.cmd.Process.Kill(); !p.wait() {
		return fmt.Errorf("process %d is stuck in the kernel, and holds a loop device until it comes free", p.cmd.Process.Pid)
	}
	return nil
}

// wait reports whether the process, and so its mounts, went in good time.
func (p *process) wait() bool {
	select {
	case <-p.ended:
		return true
	case <-time.After(10 * time.Second):
		return false
	}
}

// Main does not return if [Start] started this process.
func Main() {
	if len(os.Args) != 2 || os.Args[0] != name || os.Getpid() != 1 {
		return
	}
	// A command's "kill 0" or "kill -1" is not meant for the agent.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM)
	fmt.Fprint(os.Stderr, local(os.Args[1] == "fuse"))
	os.Exit(2)
}

func local(served bool) error {
	for fd := connFD; fd <= terminalFD; fd++ {
		unix.CloseOnExec(fd)
	}
	unix.SetNonblock(connFD, true)
	conn, disk := os.NewFile(connFD, "churn"), os.NewFile(diskFD, "the disk")
	if err := isolate(); err != nil {
		return err
	}
	if served {
		const path = home + "/disk"
		err := os.WriteFile(path, nil, 0o600)
		if err == nil {
			disk, err = blockdev.OpenServed(disk, path, func() error {
				_, err := conn.Write([]byte{0})
				return err
			})
		}
		if err != nil {
			return err
		}
	}
	device, err := blockdev.Attach(disk)
	if err != nil {
		return err
	}
	if served { // only the device has a cache
		disk.Close()
		disk = device
	}
	return serve(conn, device, disk)
}

// isolate keeps the agent's mounts from the rest of the machine.
func isolate() error {
	if err := os.MkdirAll(home, 0o755); err != nil {
		return err
	}
	for _, m := range []struct {
		path, kind, options string
		flags               uintptr
	}{
		{"/", "", "", unix.MS_REC | unix.MS_SLAVE},
		{"/proc", "proc", "", unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC},
		{home, "tmpfs", "mode=755", unix.MS_NOSUID | unix.MS_NODEV},
	} {
		if err := unix.Mount("churn", m.path, m.kind, m.flags, m.options); err != nil {
			return &os.PathError{Op: "mount", Path: m.path, Err: err}
		}
	}
	return nil
}
