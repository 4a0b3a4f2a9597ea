package qemu

import (
	"bytes"
	"compress/gzip"
	"debug/elf"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/churn-project/churn/internal/verdict"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// ModuleFolder is where [Kernel.Modules] puts its files in the guest.
const ModuleFolder = "/modules"

var (
	moduleFile = regexp.MustCompile(`^(.+)\.ko(\.(gz|xz|zst))?$`)
	depends    = regexp.MustCompile(`(?:^|\x00)depends=([^\x00]+)`)
)

// Modules returns the named modules and those that they depend on,
// decompressed, under names that sort in the order to load them.
//
// A module that has no file is taken to be built in: only the guest can tell.
// Dependencies come from the modules themselves, because an unpacked package
// has no modules.dep.
func (k *Kernel) Modules(names ...string) ([]File, error) {
	paths, err := k.moduleIndex()
	if err != nil {
		return nil, fmt.Errorf("cannot list the kernel's modules: %w", err)
	}
	var files []File
	var add func(names []string) error
	add = func(names []string) error {
		for _, name := range names {
			name = canonical(name)
			path, ok := paths[name]
			if !ok {
				continue
			}
			delete(paths, name)
			data, needs, err := readModule(path)
			if err != nil {
				return fmt.Errorf("cannot read the module %s: %w", verdict.Name(path), err)
			}
			if err := add(needs); err != nil {
				return err
			}
			files = append(files, File{fmt.Sprintf("%s/%03d-%s.ko", ModuleFolder, len(files), name), data})
		}
		return nil
	}
	err = add(names)
	return files, err
}

// canonical spells a module's name as the kernel does.
func canonical(name string) string { return strings.ReplaceAll(name, "-", "_") }

// moduleIndex maps names to files. As with depmod, one in updates/ wins, since
// the walk comes to it after kernel/.
func (k *Kernel) moduleIndex() (map[string]string, error) {
	paths := map[string]string{}
	if k.modules == "" {
		return paths, nil
	}
	return paths, fs.WalkDir(os.DirFS(k.modules), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if m := moduleFile.FindStringSubmatch(entry.Name()); m != nil && !entry.IsDir() {
			paths[canonical(m[1])] = filepath.Join(k.modules, path)
		}
		return nil
	})
}

func readModule(path string) (data []byte, needs []string, err error) {
	if data, err = os.ReadFile(path); err != nil {
		return nil, nil, err
	}
	var r io.Reader = bytes.NewReader(data)
	switch filepath.Ext(path) {
	case ".gz":
		r, err = gzip.NewReader(r)
	case ".xz":
		r, err = xz.NewReader(r)
	case ".zst":
		r, err = zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) // no goroutines, so nothing to close
	}
	if err == nil {
		data, err = io.ReadAll(r)
	}
	if err != nil {
		return nil, nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(data))
	if err != nil {
		return nil, nil, err
	}
	if m := depends.FindSubmatch(section(file, ".modinfo")); m != nil {
		needs = strings.Split(string(m[1]), ",")
	}
	return data, needs, nil
}
