//go:build linux

package qemu

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cavaliergopher/cpio"
	"github.com/churn-project/churn/internal/testrig"
)

func put(t *testing.T, path string, data []byte) string {
	t.Helper()
	os.MkdirAll(filepath.Dir(path), 0o755)
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// bzImage returns the header of a kernel, and nothing more.
func bzImage(version string) []byte {
	image := make([]byte, 2048)
	copy(image[0x202:], "HdrS")
	image[0x20f] = 4
	copy(image[0x600:], version+" (builder@host) #1 SMP")
	return image
}

func TestTheNewestKernelIsFound(t *testing.T) {
	root := filepath.Join(t.TempDir(), "a [kernel], unpacked")
	for _, version := range []string{"6.1.0-9-amd64", "6.1.0-10-amd64", "5.19.0-99-amd64"} {
		put(t, filepath.Join(root, "boot/vmlinuz-"+version), bzImage(version))
		put(t, filepath.Join(root, "usr/lib/modules", version, "modules.builtin"), nil)
	}
	put(t, filepath.Join(root, "boot/vmlinuz-9.9"), []byte("no kernel"))
	for path, want := range map[string]string{root: "6.1.0-10-amd64", root + "/boot": "6.1.0-10-amd64", root + "/boot/vmlinuz-6.1.0-9-amd64": "6.1.0-9-amd64"} {
		if k, err := FindKernel(path); err != nil || k.Version != want || k.modules != filepath.Join(root, "usr/lib/modules", want) {
			t.Errorf("%s: got %+v, %v", path, k, err)
		}
	}
	tree := filepath.Dir(put(t, filepath.Join(t.TempDir(), "modules.order"), nil))
	put(t, filepath.Join(tree, "arch/x86/boot/bzImage"), bzImage("6.9.0-rc1+"))
	if k, err := FindKernel(tree); err != nil || k.Version != "6.9.0-rc1+" || k.modules != tree {
		t.Errorf("a build tree: got %+v, %v", k, err)
	}
}

func TestWhatIsNoKernelIsRefused(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]string{
		dir:                            "apt-get download",
		dir + "/absent":                "no such file",
		put(t, dir+"/empty", nil):      "is not a Linux kernel",
		put(t, dir+"/text", []byte{1}): "is not a Linux kernel",
		"/bin/sh":                      "is not a Linux kernel",
		os.DevNull:                     "nor a file at all",
	} {
		if _, err := FindKernel(path); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", path, err, want)
		}
	}
}

func cloud(t *testing.T) *Kernel {
	k, err := FindKernel(testrig.Kernel(t, "cloud"))
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func TestModulesComeInOrderHoweverCompressed(t *testing.T) {
	testrig.Need(t, "gzip", "xz", "zstd")
	want, err := cloud(t).Modules("virtio-blk", "ext4", "virtio_blk")
	if err != nil || len(want) != 3 || want[2].Path != "/modules/002-virtio_blk.ko" {
		t.Fatalf("got %d modules, %v", len(want), err)
	}
	k := &Kernel{modules: t.TempDir()}
	for i, program := range []string{"gzip", "xz", "zstd"} {
		_, name, _ := strings.Cut(want[i].Path, "-")
		path := put(t, filepath.Join(k.modules, name), want[i].Data)
		if err := exec.Command(program, path).Run(); err != nil {
			t.Fatal(err)
		}
		os.Remove(path)
	}
	got, err := k.Modules("virtio_blk")
	if err != nil || !slices.EqualFunc(got, want, func(a, b File) bool { return a.Path == b.Path && bytes.Equal(a.Data, b.Data) }) {
		t.Errorf("got %d other modules, %v", len(got), err)
	}
	put(t, filepath.Join(k.modules, "xfs.ko.xz"), []byte("truncated"))
	if _, err := k.Modules("xfs"); err == nil || !strings.Contains(err.Error(), "xfs.ko.xz") {
		t.Errorf("got %v", err)
	}
}

func TestAKernelIsUnpackedIfItCanBe(t *testing.T) {
	testrig.Need(t, "lz4")
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	k := cloud(t)
	path := k.Unpacked(t.Context())
	if plain, err := FindKernel(path); err != nil || path == k.Image || plain.Version != k.Version {
		t.Errorf("%s is %+v, %v", path, plain, err)
	}
	t.Setenv("XDG_CACHE_HOME", os.DevNull)
	if path := k.Unpacked(t.Context()); path != k.Image {
		t.Errorf("without a cache, got %s", path)
	}
}

func TestAProgramBringsItsLibraries(t *testing.T) {
	files, err := Program("/init", "/bin/sh")
	var archive bytes.Buffer
	if err != nil || WriteInitramfs(&archive, files) != nil {
		t.Fatal(err)
	}
	seen := []string{"/"}
	for r := cpio.NewReader(&archive); ; {
		h, err := r.Next()
		if err != nil {
			break
		}
		if seen = append(seen, h.Name); !slices.Contains(seen, filepath.Dir(h.Name)) {
			t.Errorf("%s comes before its folder", h.Name)
		}
	}
	for _, want := range []string{"/init", "/ld-", "/libc."} {
		if !strings.Contains(strings.Join(seen, " "), want) {
			t.Errorf("no %s in %q", want, seen)
		}
	}
}
