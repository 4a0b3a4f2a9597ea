package vm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/churn-project/churn/internal/agent"
	"github.com/churn-project/churn/internal/qemu"
	"golang.org/x/sys/unix"
)

// Init is the whole life of a guest. It returns only with an error.
func Init() error {
	for folder, kind := range map[string]string{"/dev": "devtmpfs", "/proc": "proc", "/sys": "sysfs"} {
		if err := errors.Join(os.MkdirAll(folder, 0o755), unix.Mount(kind, folder, kind, 0, "")); err != nil {
			return fmt.Errorf("cannot mount %s, which the kernel must have built in: %w", kind, err)
		}
	}
	loadModules()
	port, err := await("/dev/vport*p1", "CONFIG_VIRTIO_PCI and CONFIG_VIRTIO_CONSOLE")
	if err != nil {
		return err
	}
	disk, err := await("/dev/"+device, "CONFIG_VIRTIO_BLK")
	if err == nil {
		disk.Close()
		err = supports(os.Getenv(filesystemVariable))
	}
	if err != nil {
		fmt.Fprintln(port, err)
		port.Read(make([]byte, 1)) // until the host cuts the power
		return err
	}
	if _, err := fmt.Fprintln(port); err != nil {
		return err
	}
	return agent.Serve(port, "/dev/"+device)
}

// loadModules only reports a module that the kernel refuses. Whether the guest
// can do without it shows soon enough.
func loadModules() {
	names, _ := filepath.Glob(qemu.ModuleFolder + "/*")
	for _, name := range names {
		f, err := os.Open(name)
		if err == nil {
			err = unix.FinitModule(int(f.Fd()), "", 0)
			f.Close()
		}
		if err != nil && err != unix.EEXIST {
			fmt.Fprintf(os.Stderr, "churn: cannot load %s: %v\n", filepath.Base(name), err)
		}
	}
}

// await opens a device once its driver is ready, which is a little after its
// name appears.
func await(pattern, options string) (*os.File, error) {
	for range 2000 {
		if names, _ := filepath.Glob(pattern); len(names) > 0 {
			if f, err := os.OpenFile(names[0], os.O_RDWR, 0); err == nil {
				return f, nil
			}
		}
		time.Sleep(2 * time.Millisecond)
	}
	return nil, fmt.Errorf("its kernel needs %s, built in or as modules beside it", options)
}

func supports(filesystem string) error {
	known, err := os.ReadFile("/proc/filesystems")
	if err == nil && !strings.Contains(string(known), "\t"+filesystem+"\n") {
		err = fmt.Errorf("its kernel has no %s, built in or as a module; name another with --kernel", filesystem)
	}
	return err
}
