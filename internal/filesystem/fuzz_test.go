package filesystem

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/verdict"
	"github.com/google/go-cmp/cmp"
)

func FuzzJudge(f *testing.F) {
	f.Add("e2fsck 1\nBlock bitmap differences:  -5 +(7--9)\nFix? no\n", 4)
	f.Add("found 1 bytes used, no error found", 0)
	f.Fuzz(func(t *testing.T, text string, status int) {
		for _, fs := range types {
			a := &answer{}
			findings, err := fs.judge(run{status: status, text: text}, a)
			if err == nil && verdict.Of(findings) == verdict.Pass && (!a.finished || a.doubt || status < 0) {
				t.Errorf("%s passed", fs.Name)
			}
		}
	})
}

func FuzzWords(f *testing.F) {
	f.Add("a b", `it's "so" \`)
	f.Add("", "\xff\n")
	f.Fuzz(func(t *testing.T, a, b string) {
		words(a)
		if got, err := words(verdict.Quote(a, b)); err != nil || !cmp.Equal(got, []string{a, b}) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}

// FuzzImage edits the start of real images.
func FuzzImage(f *testing.F) {
	var images []sample
	for _, fs := range types {
		images = append(images, formatted(f, fs, ""))
	}
	f.Add(uint32(xfsGroupLog), []byte{0xff})
	f.Add(uint32(xfsLogBlocks), []byte{0, 0, 0, 1})
	f.Add(uint32(f2fsSuper+f2fsPack), []byte{0xff, 0xff, 0xff, 0xff})
	f.Fuzz(func(t *testing.T, offset uint32, patch []byte) {
		for i, fs := range types {
			s, at := images[i], int64(offset%4096)
			was := s.get(at, len(patch))
			s.put(at, patch...)
			Probe(s)
			if _, err := fs.NeedsRecovery(s); err != nil && !errors.Is(err, ErrMalformed) {
				t.Errorf("%s: %v", fs.Name, err)
			}
			s.put(at, was...)
		}
	})
}

// FuzzProbe takes any bytes for a whole image.
func FuzzProbe(f *testing.F) {
	for _, fs := range types {
		f.Add(formatted(f, fs, "").get(0, 4096))
	}
	f.Add([]byte("QFI\xfb"))
	f.Fuzz(func(t *testing.T, data []byte) {
		image := bytes.NewReader(data)
		if fs, err := Probe(image); (fs == nil) == (err == nil) {
			t.Errorf("probed as %v, %v", fs, err)
		}
		if _, at, err := Remains(t.Context(), image); err != nil || at > int64(len(data)) {
			t.Errorf("remains at %d, %v", at, err)
		}
		for _, fs := range types {
			if _, err := fs.NeedsRecovery(image); err != nil && !errors.Is(err, ErrMalformed) {
				t.Errorf("%s: %v", fs.Name, err)
			}
		}
	})
}

// FuzzXFSLog takes any bytes for the log, which is dirty unless it is blank or
// holds a record.
func FuzzXFSLog(f *testing.F) {
	s := formatted(f, xfs, "")
	f.Add(s.get(must(openXlog(s)).start, 4*xlogBlock))
	f.Fuzz(func(t *testing.T, log []byte) {
		image := slices.Concat(make([]byte, xlogBlock), log, make([]byte, xlogBlock))
		be.PutUint32(image[xfsBlockSize:], xlogBlock)
		be.PutUint64(image[xfsLogStart:], 1)
		be.PutUint32(image[xfsLogBlocks:], uint32(len(log)/xlogBlock+1))
		image[xfsGroupLog] = 16
		dirty, err := xfs.NeedsRecovery(bytes.NewReader(image))
		blank, record := be.Uint32(image[xlogBlock:]) == 0, bytes.Contains(image, be.AppendUint32(nil, xlogMagic))
		if err != nil || !dirty && !blank && !record {
			t.Errorf("got %v, %v", dirty, err)
		}
	})
}

// FuzzCheckpoint edits an F2FS checkpoint, which its checksum must then give away.
func FuzzCheckpoint(f *testing.F) {
	s := formatted(f, f2fs, "")
	whole := s.get(int64(le.Uint32(s.get(f2fsSuper+f2fsPack, 4)))*4096, 4096)
	f.Add(uint16(f2fsChecksumAt), uint32(0xfffff000))
	f.Add(uint16(0), uint32(0))
	f.Fuzz(func(t *testing.T, offset uint16, flips uint32) {
		block := bytes.Clone(whole)
		word := block[offset%4093:]
		le.PutUint32(word, le.Uint32(word)^flips)
		if sealed := f2fsSealed(block); sealed != (flips == 0) {
			t.Errorf("sealed: %v", sealed)
		}
	})
}

func FuzzKernelLog(f *testing.F) {
	f.Add("EXT4-fs (sda1): recovery complete\r\nXFS (sda1): Mounting V5 Filesystem", "sda1")
	f.Add("BTRFS info (device (: start tree-log replay", "(\xff")
	f.Fuzz(func(t *testing.T, log, device string) {
		BeyondKernel(log)
		for _, fs := range types {
			if state, line := fs.RecoveryIn(log, device); (state == Unknown) != (line == "") || !strings.Contains(log, line) {
				t.Errorf("%s: %s, by %q", fs.Name, state, line)
			}
		}
	})
}

func FuzzMountOptions(f *testing.F) {
	f.Add("noatime, errors=continue,,errors=panic ")
	f.Add("errors,data=journal")
	f.Fuzz(func(t *testing.T, user string) {
		got, err := ext4.MountOptions(user)
		options := strings.Split(got, ",")
		if err == nil && (slices.Contains(options, "errors=panic") || !slices.ContainsFunc(options, func(o string) bool { return strings.HasPrefix(o, "errors") })) {
			t.Errorf("got %q", got)
		}
	})
}
