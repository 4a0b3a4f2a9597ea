package qemu

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/churn-project/churn/internal/verdict"
)

// A Kernel is a Linux kernel for x86-64.
type Kernel struct {
	Image   string // a bzImage, or an ELF file with a PVH entry point
	Version string // as uname -r gives it
	modules string // their folder, or "" if all must be built in
}

const getKernel = "on Debian, without root:\n" +
	"  apt-get download $(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ {print $2}')\n" +
	"  dpkg -x linux-image-*.deb kernel\n" +
	"then add: --kernel kernel"

// FindKernel returns the kernel at path: an image, or the folder of an
// unpacked package. For "" it is the newest readable one that is installed.
func FindKernel(path string) (*Kernel, error) {
	root, err := filepath.Abs(cmp.Or(path, "/"))
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(root); err != nil {
		return nil, fmt.Errorf("cannot read the kernel: %w\n--kernel takes a kernel image, or the folder of an unpacked kernel package", err)
	} else if !info.IsDir() {
		return openKernel(root)
	}
	var found []*Kernel
	var refused error
	for _, pattern := range []string{"vmlinu[xz]*", "boot/vmlinu[xz]*", "lib/modules/*/vmlinuz", "usr/lib/modules/*/vmlinuz", "arch/x86/boot/bzImage"} {
		for _, image := range glob(root, pattern) {
			if k, err := openKernel(image); err != nil {
				refused = err
			} else {
				found = append(found, k)
			}
		}
	}
	if len(found) > 0 {
		return slices.MaxFunc(found, func(a, b *Kernel) int { return compareVersions(a.Version, b.Version) }), nil
	}
	problem := "no kernel is installed"
	if path != "" {
		problem = "there is no kernel in " + verdict.Name(path)
	}
	if refused != nil {
		problem, _, _ = strings.Cut(refused.Error(), "\n")
	}
	return nil, fmt.Errorf("%s\nget one; %s", problem, getKernel)
}

// glob is filepath.Glob below a root whose own name is no pattern.
func glob(root, pattern string) []string {
	names, _ := fs.Glob(os.DirFS(root), pattern)
	for i, name := range names {
		names[i] = filepath.Join(root, name)
	}
	return names
}

var digits = regexp.MustCompile(`\d+`)

// compareVersions puts 6.1.0-9 before 6.1.0-10.
func compareVersions(a, b string) int {
	pad := func(number string) string { return fmt.Sprintf("%020s", number) }
	return cmp.Compare(digits.ReplaceAllStringFunc(a, pad), digits.ReplaceAllStringFunc(b, pad))
}

// A bzHeader is the start of a bzImage, as far as churn reads it.
// See https://docs.kernel.org/arch/x86/boot.html.
type bzHeader struct {
	_             [0x1f1]byte
	SetupSectors  uint8
	_             [0x202 - 0x1f2]byte
	Magic         [4]byte
	_             [0x20e - 0x206]byte
	VersionAt     uint16
	_             [0x248 - 0x210]byte
	PayloadAt     uint32
	PayloadLength uint32
}

func readBzHeader(r io.ReaderAt) (h bzHeader, ok bool) {
	err := binary.Read(io.NewSectionReader(r, 0, 1024), binary.LittleEndian, &h)
	return h, err == nil && string(h.Magic[:]) == "HdrS"
}

var (
	release = regexp.MustCompile(`^\d+\.\d+[\w.+~-]*`)
	banner  = regexp.MustCompile(`Linux version (\d+\.\d+[\w.+~-]*)`)
)

func openKernel(image string) (*Kernel, error) {
	if info, err := os.Stat(image); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a kernel image, nor a file at all", verdict.Name(image))
	}
	f, err := os.Open(image)
	if err != nil {
		return nil, fmt.Errorf("cannot read the kernel: %w\nget one that you can read; %s", err, getKernel)
	}
	defer f.Close()
	k := &Kernel{Image: image}
	if h, ok := readBzHeader(f); ok {
		text := make([]byte, 128)
		f.ReadAt(text, 0x200+int64(h.VersionAt))
		k.Version = string(release.Find(text))
	} else if k.Version, err = elfVersion(f); err != nil {
		return nil, fmt.Errorf("%s %w", verdict.Name(image), err)
	}
	if k.Version == "" {
		return nil, fmt.Errorf("%s is not a Linux kernel for x86-64\n--kernel takes a vmlinuz, bzImage or vmlinux, or the folder of an unpacked kernel package", verdict.Name(image))
	}
	k.modules = findModules(k)
	return k, nil
}

// elfVersion returns the version of an uncompressed kernel, or "" for any other file.
func elfVersion(r io.ReaderAt) (string, error) {
	file, err := elf.NewFile(r)
	if err != nil || file.Machine != elf.EM_X86_64 {
		return "", nil
	}
	m := banner.FindSubmatch(section(file, ".rodata"))
	if m == nil {
		return "", nil
	}
	if !hasPVH(file) {
		return "", errors.New("has no PVH entry point, which QEMU needs in a vmlinux\nbuild it with CONFIG_PVH=y, or give the bzImage")
	}
	return string(m[1]), nil
}

// section returns the bytes of an ELF section, or none if it cannot.
func section(file *elf.File, name string) []byte {
	s := file.Section(name)
	if s == nil {
		return nil
	}
	data, _ := s.Data()
	return data
}

// hasPVH looks for the type and the owner of the note XEN_ELFNOTE_PHYS32_ENTRY.
func hasPVH(file *elf.File) bool {
	return bytes.Contains(section(file, ".notes"), []byte("\x12\x00\x00\x00Xen\x00"))
}

// findModules looks beside the image first, because a developer's own build
// may have the same version as an installed kernel.
func findModules(k *Kernel) string {
	beside := filepath.Dir(k.Image)
	for _, tree := range []string{beside, strings.TrimSuffix(beside, "/arch/x86/boot")} {
		if _, err := os.Stat(filepath.Join(tree, "modules.order")); err == nil {
			return tree
		}
	}
	for _, root := range []string{beside, filepath.Dir(beside), "/"} {
		for _, lib := range []string{"lib", "usr/lib"} {
			if folder, err := filepath.EvalSymlinks(filepath.Join(root, lib, "modules", k.Version)); err == nil {
				return folder
			}
		}
	}
	return ""
}
