package blockdev

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"os"
	"sync/atomic"

	"github.com/churn-project/churn/internal/trace"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

// FUSE is the device whose every opening is a new connection to the kernel.
const FUSE = "/dev/fuse"

// OpenServed mounts a connection on the file at path, calls mounted, which must
// cause [Serve] to be called, and returns the served file. It closes connection
// and leaves no visible mount.
//
// It must not run in the process that serves: one that waits for its own server
// can never be killed.
func OpenServed(connection *os.File, path string, mounted func() error) (*os.File, error) {
	options := fmt.Sprintf("fd=%d,rootmode=%o,user_id=0,group_id=0,max_read=%d", connection.Fd(), unix.S_IFREG, maxRequest)
	err := unix.Mount("churn", path, "fuse", unix.MS_NODEV|unix.MS_NOSUID, options)
	if connection.Close(); err != nil {
		return nil, fmt.Errorf("cannot mount FUSE: %w", err)
	}
	defer unix.Unmount(path, unix.MNT_DETACH)
	if err := mounted(); err != nil {
		return nil, err
	}
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0) // os.Open would poll it
	if err != nil {
		return nil, fmt.Errorf("cannot open the FUSE file: %w", err)
	}
	return os.NewFile(uintptr(fd), path), nil
}

const maxRequest = 1 << 20

// A Server presents a drive as the one file of a FUSE connection.
type Server struct {
	fuse.RawFileSystem
	drive Drive
	err   atomic.Pointer[error]
}

// Serve answers a mounted connection until the file's last user is gone. The
// caller may close connection.
func Serve(connection *os.File, drive Drive) (*Server, error) {
	fd, err := unix.FcntlInt(connection.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("dup", err)
	}
	s := &Server{RawFileSystem: fuse.NewDefaultRawFileSystem(), drive: drive}
	server, err := fuse.NewServer(s, fmt.Sprintf("/dev/fd/%d", fd), &fuse.MountOptions{
		MaxWrite: maxRequest, DisableSplice: true, DisableXAttrs: true, Logger: log.New(io.Discard, "", 0),
		PanicHandler: func(cause any) fuse.Status { return s.status(fmt.Errorf("panic: %v", cause)) },
	})
	if err != nil {
		return nil, fmt.Errorf("cannot serve FUSE: %w", err)
	}
	go server.Serve()
	return s, nil
}

// Err returns the drive's first error. The kernel saw it as EIO, for which the
// filesystem on the drive is not to blame.
func (s *Server) Err() error {
	if err := s.err.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Server) status(err error) fuse.Status {
	if err == nil {
		return fuse.OK
	}
	if err != ErrMedium {
		s.err.CompareAndSwap(nil, &err)
	}
	return fuse.EIO
}

func (s *Server) GetAttr(_ <-chan struct{}, _ *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	out.Attr = fuse.Attr{Ino: 1, Size: uint64(s.drive.Size()), Mode: unix.S_IFREG | 0o600, Nlink: 1}
	out.AttrValid = 1 << 30
	return fuse.OK
}

// StatFs gives the loop device its unit of discard.
func (s *Server) StatFs(_ <-chan struct{}, _ *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	out.Bsize = page
	return fuse.OK
}

func (s *Server) Open(_ <-chan struct{}, _ *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	out.OpenFlags = fuse.FOPEN_DIRECT_IO
	return fuse.OK
}

func (s *Server) Read(_ <-chan struct{}, in *fuse.ReadIn, p []byte) (fuse.ReadResult, fuse.Status) {
	p = p[:max(0, min(int64(in.Size), s.drive.Size()-int64(in.Offset)))]
	if err := fill(s.drive, p, int64(in.Offset)); err != nil {
		return nil, s.status(err) // beside a result, go-fuse would drop the status
	}
	return fuse.ReadResultData(p), fuse.OK
}

func (s *Server) Write(_ <-chan struct{}, in *fuse.WriteIn, p []byte) (uint32, fuse.Status) {
	n, err := s.drive.WriteAt(p, int64(in.Offset))
	if n < len(p) { // a loop device would take that for success
		err = cmp.Or(err, io.ErrShortWrite)
	}
	return uint32(n), s.status(err)
}

// Fsync is how a flush arrives. FUSE's own Flush only means close.
func (s *Server) Fsync(<-chan struct{}, *fuse.FsyncIn) fuse.Status { return s.status(s.drive.Flush()) }

// Fallocate is how a discard and a request to write zeros arrive.
func (s *Server) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	if in.Mode&(unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_ZERO_RANGE) == 0 {
		return fuse.ENOTSUP
	}
	return s.status(s.drive.Zero(trace.Extent{From: int64(in.Offset), To: int64(in.Offset + in.Length)}))
}
