package blockdev

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// LoopControl is the device that hands out loop devices.
const LoopControl = "/dev/loop-control"

// Attach returns an open loop device over a file. The device detaches by itself
// once it is neither open nor mounted.
func Attach(backing *os.File) (*os.File, error) {
	control, err := os.OpenFile(LoopControl, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer control.Close()
	config := unix.LoopConfig{Fd: uint32(backing.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	copy(config.Info.File_name[:], "churn")
	for tries := 1000; ; tries-- {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, fmt.Errorf("no loop device is free: %w", err)
		}
		device, err := os.OpenFile(fmt.Sprintf("/dev/loop%d", number), os.O_RDWR, 0)
		if err != nil {
			return nil, fmt.Errorf("%w\nin a container, pass the host's loop devices in with: -v /dev:/dev", err)
		}
		if err = unix.IoctlLoopConfigure(int(device.Fd()), &config); err == nil {
			return device, nil
		}
		device.Close()
		// A free device is not reserved, so someone else may have been quicker.
		if err != unix.EBUSY || tries == 0 {
			return nil, fmt.Errorf("cannot attach %s, which takes Linux 5.8 or later: %w", device.Name(), err)
		}
	}
}
