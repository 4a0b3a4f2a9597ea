package console

import (
	"os"

	"golang.org/x/sys/windows"
)

func foreground(int) bool { return true }

func enableEscapes(out *os.File) {
	var mode uint32
	if handle := windows.Handle(out.Fd()); windows.GetConsoleMode(handle, &mode) == nil {
		windows.SetConsoleMode(handle, mode|windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING)
	}
}
