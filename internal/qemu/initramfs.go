package qemu

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"regexp"

	"github.com/cavaliergopher/cpio"
)

// A File is one file of an initramfs. All are executable.
type File struct {
	Path string // absolute, in the guest
	Data []byte
}

var library = regexp.MustCompile(`(?m)(/.*) \(0x[0-9a-f]+\)$`)

// Program returns the files that it takes to run the host's program at
// hostPath as guestPath: itself, and its interpreter and libraries if it has any.
func Program(guestPath, hostPath string) ([]File, error) {
	data, err := os.ReadFile(hostPath)
	if err != nil {
		return nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", hostPath, err)
	}
	files := []File{{guestPath, data}}
	interpreter := string(bytes.TrimRight(section(file, ".interp"), "\x00"))
	if interpreter == "" {
		return files, nil
	}
	list := exec.Command(interpreter, "--list", hostPath)
	list.Env = []string{} // the guest has no LD_PRELOAD or LD_LIBRARY_PATH either
	out, err := list.CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("cannot list the libraries of %s: %w: %s\nbuild it with CGO_ENABLED=0", hostPath, err, bytes.TrimSpace(out))
	}
	needed := []string{interpreter}
	for _, m := range library.FindAllStringSubmatch(string(out), -1) {
		if m[1] != interpreter {
			needed = append(needed, m[1])
		}
	}
	for _, name := range needed {
		if data, err = os.ReadFile(name); err != nil {
			return nil, err
		}
		files = append(files, File{name, data})
	}
	return files, nil
}

// WriteInitramfs writes files, and the folders above them, as an archive that
// the kernel unpacks at boot. It is not compressed, which boots sooner.
func WriteInitramfs(w io.Writer, files []File) error {
	archive := cpio.NewWriter(w)
	made := map[string]bool{"/": true, ".": true}
	var mkdir func(folder string)
	mkdir = func(folder string) {
		if !made[folder] {
			made[folder] = true
			mkdir(path.Dir(folder))
			archive.WriteHeader(&cpio.Header{Name: folder, Mode: cpio.TypeDir | 0o755})
		}
	}
	for _, f := range files {
		mkdir(path.Dir(f.Path))
		if err := archive.WriteHeader(&cpio.Header{Name: f.Path, Mode: 0o755, Size: int64(len(f.Data))}); err != nil {
			return err // also that of a folder: the archive keeps its first error
		}
		if _, err := archive.Write(f.Data); err != nil {
			return err
		}
	}
	return archive.Close()
}
