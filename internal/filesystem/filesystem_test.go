package filesystem

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/testrig"
	"github.com/churn-project/churn/internal/verdict"
)

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func TestFreshImages(t *testing.T) {
	for _, fs := range types {
		for _, size := range []int64{fs.MinSize, fs.Size} {
			t.Run(fs.Name, func(t *testing.T) {
				s := blank(t, size)
				os.Remove(s.Name())
				s.format(fs, "")
				if got, err := Probe(s); got != fs {
					t.Errorf("probed as %v, %v", got, err)
				}
				if dirty, err := fs.NeedsRecovery(s); dirty || err != nil {
					t.Errorf("needs recovery: %v, %v", dirty, err)
				}
				if findings, output, err := fs.Check(t.Context(), s.File); len(findings) > 0 || err != nil || output == "" {
					t.Errorf("findings %v, error %v, output:\n%s", findings, err, output)
				}
			})
		}
	}
}

func TestDefaultSizeHoldsTheWideWorkload(t *testing.T) {
	for _, fs := range []*Type{ext4, xfs, btrfs} {
		var block, free int64
		fmt.Sscan(formatted(t, fs, "").mounted(fs, "stat -f -c '%S %a' mnt"), &block, &free)
		if _, fits := schedule.Fit(block, free*block); !fits {
			t.Errorf("%s has only %d blocks of %d bytes", fs.Name, free, block)
		}
	}
}

func TestFormatOptions(t *testing.T) {
	header := formatted(t, ext4, `-L 'my disk' -O fast_commit -b 1024 -E stride=8`).shell("dumpe2fs image | tr -s ' '")
	for _, want := range []string{"name: my disk", "fast_commit", "Block size: 1024", "stride: 8", "ITABLE_ZEROED"} {
		if !strings.Contains(header, want) {
			t.Errorf("no %q in\n%s", want, header)
		}
	}
	if fs, _ := Probe(formatted(t, ext4, "-O ^has_journal")); fs.Name != "ext4" || fs.Journal {
		t.Errorf("an ext4 without a journal is probed as %+v", fs)
	}
	other := blank(t, btrfs.Size)
	for options, want := range map[string]string{
		"--nonsense":                "mkfs.btrfs failed",
		"-V":                        "made no filesystem",
		"-L 'open":                  "inside a quote",
		"-J device=" + other.Name(): "another device",
		verdict.Quote(other.Name()): "another device",
	} {
		wantError(t, btrfs.Format(t.Context(), blank(t, btrfs.Size).File, options), want)
	}
	if _, err := Probe(other); err != ErrUnknown {
		t.Errorf("a file named in the options was formatted: %v", err)
	}
	wantError(t, xfs.Format(t.Context(), other.File, ""), "--size 300MiB")
}

func TestMountOptions(t *testing.T) {
	for _, c := range []struct {
		fs         *Type
		user, want string
	}{
		{ext4, "", "errors=remount-ro,noinit_itable"},
		{ext4, "data=journal, nobarrier,", "errors=remount-ro,noinit_itable,data=journal,nobarrier"},
		{ext2, "errors=continue", "errors=continue"},
		{xfs, "nouuid,wsync", "nouuid,wsync"},
		{btrfs, "", ""},
	} {
		if got, err := c.fs.MountOptions(c.user); got != c.want || err != nil {
			t.Errorf("%s with %q: got %q, %v", c.fs.Name, c.user, got, err)
		}
	}
	for _, option := range []string{"errors=panic", "fatal_errors=panic", "ro", "noload", "journal_path=x", "logdev=x", "device=x"} {
		_, err := ext4.MountOptions("noatime," + option)
		wantError(t, err, option)
	}
}

func TestUnknownNamesAndMissingTools(t *testing.T) {
	_, err := Named("zfs")
	wantError(t, err, "ext4, xfs, btrfs")
	wantError(t, tool{"fsck.absent", "absent-tools"}.need(), "apt install absent-tools")
	testrig.Need(t, "/sbin/e2fsck")
	t.Setenv("PATH", t.TempDir())
	if err := ext4.NeedChecker(); err != nil {
		t.Errorf("sbin was not searched: %v", err)
	}
}

func TestProbeRefusals(t *testing.T) {
	for script, want := range map[string]string{
		"mkfs.btrfs -q image other":                                     "several devices",
		"mkfs.f2fs -q -c other image":                                   "several devices",
		"mkfs.xfs -q -l logdev=other,size=64m image":                    "an external log",
		"mkfs.xfs -q -m reflink=0 -r rtdev=other image":                 "a realtime device",
		"mke2fs -q -O journal_dev -b 4096 image 1024":                   "only the journal",
		"mke2fs -q -j image 8M; debugfs -wR 'ssv journal_inum 0' image": "an external journal",
		"echo some words > image":                                       "it is text",
		"echo words > other; tar cf image other":                        "a tar archive",
	} {
		testrig.Need(t, "/sbin/"+strings.Replace(strings.Fields(script)[0], "echo", "mke2fs", 1))
		s := blank(t, 300<<20)
		s.shell("truncate -s 300M other; " + script)
		_, err := Probe(s)
		wantError(t, err, want)
	}
	disk := blank(t, 1<<20)
	disk.put(446+4, 0x83, 0, 0, 0, 0, 8, 0, 0, 0, 8)
	disk.put(510, 0x55, 0xaa)
	_, err := Probe(disk)
	wantError(t, err, "a partition table")
	var packed bytes.Buffer
	gzip.NewWriter(&packed).Close()
	_, err = Probe(bytes.NewReader(packed.Bytes()))
	wantError(t, err, "gzip")
}

func TestRemains(t *testing.T) {
	for _, fs := range types {
		s := formatted(t, fs, "")
		wiped := map[*Type]int{btrfs: 1 << 20, vfat: 4096}[fs]
		s.put(0, make([]byte, max(wiped, 4096))...)
		if _, err := Probe(s); err != ErrUnknown {
			t.Errorf("%s: %v", fs.Name, err)
		}
		if what, _, err := Remains(t.Context(), s); what == "" || err != nil {
			t.Errorf("nothing remains of %s: %v", fs.Name, err)
		}
	}
	noise := must(io.ReadAll(io.LimitReader(rand.NewChaCha8([32]byte{}), 8<<20)))
	for _, image := range []io.ReaderAt{blank(t, 0), blank(t, 8<<20+1), bytes.NewReader(noise)} {
		_, probed := Probe(image)
		if what, _, err := Remains(t.Context(), image); probed != ErrUnknown || what != "" || err != nil {
			t.Errorf("got %v, then %q, %v", probed, what, err)
		}
	}
}
