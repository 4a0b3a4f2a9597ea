package qemu

import (
	"bytes"
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// unpackers are the programs that read a kernel's payload, by its first bytes.
// The Go libraries know neither lz4 nor the x86 filter that Linux gives xz.
var unpackers = map[string]string{"\x1f\x8b": "gzip", "\xfd7": "xz", "\x02\x21": "lz4", "\x28\xb5": "zstd"}

// Unpacked returns the image that boots soonest. An emulated processor takes
// seconds to decompress a kernel, so that is done once, into the user's cache.
// Where it cannot be done, the image as it is boots all the same.
func (k *Kernel) Unpacked(ctx context.Context) string {
	image, err := os.ReadFile(k.Image)
	h, compressed := readBzHeader(bytes.NewReader(image))
	cache, homeless := os.UserCacheDir()
	if err != nil || !compressed || homeless != nil {
		return k.Image
	}
	cached := filepath.Join(cache, "churn", fmt.Sprintf("vmlinux-%x", sha256.Sum256(image)))
	if _, err := os.Stat(cached); err == nil {
		return cached
	}
	start := 512*(int64(h.SetupSectors)+1) + int64(h.PayloadAt)
	payload, _ := io.ReadAll(io.NewSectionReader(bytes.NewReader(image), start, int64(h.PayloadLength)))
	if unpack(ctx, payload, cached) != nil {
		return k.Image
	}
	return cached
}

func unpack(ctx context.Context, payload []byte, to string) error {
	if len(payload) < 8 || unpackers[string(payload[:2])] == "" {
		return errors.ErrUnsupported
	}
	program := unpackers[string(payload[:2])]
	if program != "gzip" {
		payload = payload[:len(payload)-4] // Linux appends the size, which only gzip expects
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(to), "unpacking-")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	defer f.Close()
	cmd := exec.CommandContext(ctx, program, "-dc")
	cmd.Stdin, cmd.Stdout = bytes.NewReader(payload), f
	if err := cmd.Run(); err != nil {
		return err
	}
	if file, err := elf.NewFile(f); err != nil || !hasPVH(file) {
		return errors.ErrUnsupported
	}
	if err := f.Sync(); err != nil {
		return err
	}
	return os.Rename(f.Name(), to)
}
