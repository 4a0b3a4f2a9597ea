package volume

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/windows"
)

// FlushFileBuffers, which Sync calls, needs a handle that may write.
var openFlags = [...]int{
	Read:   os.O_RDONLY | windows.O_FILE_FLAG_NO_BUFFERING,
	Flush:  os.O_WRONLY,
	Write:  os.O_WRONLY,
	Create: os.O_WRONLY | os.O_CREATE,
	Direct: os.O_WRONLY | windows.O_FILE_FLAG_NO_BUFFERING,
}

func openFile(path string, mode Mode) (*os.File, error) {
	return os.OpenFile(path, openFlags[mode], 0o666)
}

func (f file) Stat() (size int64, names uint64, err error) {
	var info windows.ByHandleFileInformation
	err = windows.GetFileInformationByHandle(windows.Handle(f.Fd()), &info)
	return int64(info.FileSizeHigh)<<32 | int64(info.FileSizeLow), uint64(info.NumberOfLinks), err
}

func syncFolder(path string) error {
	f, err := os.OpenFile(path, os.O_RDWR|windows.O_FILE_FLAG_BACKUP_SEMANTICS, 0)
	if err == nil {
		defer f.Close()
		err = f.Sync()
	}
	for _, refusal := range []error{windows.ERROR_ACCESS_DENIED, windows.ERROR_INVALID_FUNCTION, windows.ERROR_INVALID_HANDLE, syscall.EISDIR} {
		if errors.Is(err, refusal) {
			return errors.ErrUnsupported
		}
	}
	return err
}
