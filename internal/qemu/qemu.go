// Package qemu boots a Linux kernel in QEMU without a guest image.
//
// [FindKernel] finds the kernel. [Kernel.Modules], [Program] and
// [WriteInitramfs] make its root filesystem, and [Boot] starts it.
package qemu

import "strings"

// Command is the program that runs a guest.
const Command = "qemu-system-x86_64"

// An Accel is the way that QEMU runs the guest's code.
type Accel string

const (
	Auto Accel = "auto" // KVM if that boots, else TCG
	KVM  Accel = "kvm"
	TCG  Accel = "tcg" // emulation
)

// kernelLine makes any oops a panic and any panic the end of QEMU, and leaves
// out the checks that are slow, or that misfire, on an emulated processor.
const kernelLine = "console=ttyS0 quiet oops=panic panic=-1 reboot=t cryptomgr.notests no_timer_check tsc=reliable"

// Arguments returns those for a machine with no disk, network, display or
// console yet. The words are added to the kernel's command line.
func Arguments(accel Accel, kernel, initramfs string, words ...string) []string {
	return []string{
		"-accel", string(accel), "-machine", "q35,sata=off,smbus=off,usb=off,i8042=off", "-m", "512",
		"-nodefaults", "-no-user-config", "-nic", "none", "-display", "none", "-no-reboot",
		"-kernel", kernel, "-initrd", initramfs, "-append", strings.Join(append([]string{kernelLine}, words...), " "),
	}
}
