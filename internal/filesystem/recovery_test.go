package filesystem

import (
	"hash/crc32"
	"path/filepath"
	"strings"
	"testing"

	"github.com/churn-project/churn/internal/testrig"
)

// cut returns a copy of s, taken while a synced file was only in the journal.
func cut(s sample, fs *Type) sample {
	c := blank(s.t, 0)
	s.mounted(fs, "echo data | dd of=mnt/file conv=fsync status=none; cp --sparse=always image "+c.Name())
	return c
}

func wantDirty(t *testing.T, fs *Type, s sample, want bool) {
	t.Helper()
	if got, err := fs.NeedsRecovery(s); got != want || err != nil {
		t.Errorf("%s needs recovery: %v, %v; want %v", fs.Name, got, err, want)
	}
}

func TestRecoveryOnTheRealKernel(t *testing.T) {
	for _, fs := range []*Type{ext4, ext3, ext2, xfs, btrfs} {
		t.Run(fs.Name, func(t *testing.T) {
			t.Parallel()
			s := formatted(t, fs, "")
			c := cut(s, fs)
			wantDirty(t, fs, s, false)
			wantDirty(t, fs, c, true)
			if !fs.Journal {
				return
			}
			if findings, _, err := fs.Check(t.Context(), c.File); err != nil || !(&answer{findings: findings}).has(unrecovered) {
				t.Errorf("before recovery: %v, %v", findings, err)
			}
			for _, want := range []Recovery{Ran, NotSeen} {
				device, log, _ := strings.Cut(c.mounted(fs, "findmnt -no SOURCE mnt; dmesg | tail -n 2000"), "\n")
				// While other tests mount often, the kernel drops some lines of ext and btrfs.
				if got, line := fs.RecoveryIn(log, filepath.Base(device)); got != want && (fs == xfs || fs != btrfs && want == Ran) {
					t.Errorf("the log shows %s, want %s: %s", got, want, line)
				}
			}
			wantDirty(t, fs, c, false)
			if findings, output, err := fs.Check(t.Context(), c.File); err != nil || len(findings) > 0 {
				t.Errorf("after recovery: %v, %v\n%s", findings, err, output)
			}
		})
	}
}

// TestXFSLog holds the search for the head against xfs_logprint, on each part
// of the log's writes that could have landed.
func TestXFSLog(t *testing.T) {
	for name, prepare := range map[string]string{"first lap": "", "later lap": "xfs_db -x -c 'logformat -c 7' image"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testrig.Need(t, "/sbin/xfs_logprint")
			s := formatted(t, xfs, "")
			s.shell(prepare)
			before := blank(t, 0)
			s.shell("cp --sparse=always image " + before.Name())
			for range 2 {
				s.mounted(xfs, "for f in 1 2; do echo data | dd of=mnt/$f conv=fsync status=none; done")
			}
			log := must(openXlog(s))
			head := log.head(log.cycle(0, 1))
			seen := map[bool]int{}
			agree := func(block int64) {
				want := strings.Contains(before.shell("xfs_logprint -t image 2>&1 || true"), "<DIRTY>")
				if got, err := xfs.NeedsRecovery(before); got != want || err != nil {
					t.Errorf("at block %d of %d: got %v, %v", block, head, got, err)
				}
				seen[want]++
			}
			for block := range head {
				at := log.start + block*xlogBlock
				before.put(at, s.get(at, xlogBlock)...)
				agree(block)
				// A later block overtakes its neighbours.
				if ahead := at + 3*xlogBlock; block%3 == 1 {
					was := before.get(ahead, xlogBlock)
					before.put(ahead, s.get(ahead, xlogBlock)...)
					agree(block)
					before.put(ahead, was...)
				}
			}
			if seen[true] == 0 || seen[false] == 0 {
				t.Errorf("answers: %v", seen)
			}
		})
	}
}

func TestDirtyFlags(t *testing.T) {
	for _, c := range []struct {
		fs      *Type
		options string
		offset  int64
		flag    byte
	}{{vfat, "", fatState32, 1}, {vfat, "-F 16", fatState16, 1}, {exfat, "", 106, 2}, {ext4, "", extSuper + extLastOrphan, 12}} {
		s := formatted(t, c.fs, c.options)
		wantDirty(t, c.fs, s, false)
		s.put(c.offset, c.flag)
		wantDirty(t, c.fs, s, true)
	}
}

func TestF2FSGoesByTheNewestWholeCheckpoint(t *testing.T) {
	s := formatted(t, f2fs, "")
	first := int64(le.Uint32(s.get(f2fsSuper+f2fsPack, 4))) * 4096
	pack := s.get(first, 4096)
	blocks := int64(le.Uint32(pack[f2fsPackBlocks:]))
	le.PutUint64(pack, le.Uint64(pack)+1)
	pack[f2fsFlags] &^= f2fsUnmounted
	le.PutUint32(pack[4092:], ^crc32.Update(^uint32(f2fsMagic), crc32.IEEETable, pack[:4092]))
	second := first + 2<<20
	s.put(second, s.get(first, int(blocks)*4096)...)
	s.put(second, pack...)
	wantDirty(t, f2fs, s, false)
	s.put(second+(blocks-1)*4096, pack...)
	wantDirty(t, f2fs, s, true)
	if state := s.shell("dump.f2fs image | grep 'checkpoint state'"); !strings.Contains(state, "sudden-power-off") {
		t.Errorf("dump.f2fs disagrees: %s", state)
	}
}

func TestKernelLogText(t *testing.T) {
	const recovery, mount = "[1.0] EXT4-fs (sda1): recovery complete\n", "[1.1] EXT4-fs (sda1): mounted filesystem with ordered data mode.\n"
	const btrfsMount = "BTRFS info (device sda1): first mount of filesystem 5e1c\n"
	for _, c := range []struct {
		fs   *Type
		log  string
		want Recovery
	}{
		{ext4, "", Unknown},
		{ext4, mount, NotSeen},
		{ext4, mount + recovery + mount, Ran},
		{ext4, recovery + mount + "EXT4-fs (sda1): re-mounted. Quota mode: none.\n", Ran},
		{ext4, recovery + mount + mount, NotSeen},
		{ext4, strings.ReplaceAll(recovery+mount, "sda1", "sda12"), Unknown},
		{f2fs, "F2FS-fs (sda1): recover_inode: ino = 4\nF2FS-fs (sda1): Mounted with checkpoint version = 7\n", Ran},
		{vfat, "FAT-fs (sda1): Volume was not properly unmounted. Some data may be corrupt.\r\n", Ran},
		{btrfs, btrfsMount + "BTRFS info (device sda1): start tree-log replay\n", Ran},
		{btrfs, "BTRFS info (device sda1): start tree-log replay\n" + btrfsMount, NotSeen},
		{exfat, "exFAT-fs (sda1): something else\n", Unknown},
	} {
		if got, _ := c.fs.RecoveryIn(c.log, "sda1"); got != c.want {
			t.Errorf("got %s, want %s:\n%s", got, c.want, c.log)
		}
	}
}

func TestBeyondKernel(t *testing.T) {
	for line, want := range map[string]bool{
		"EXT4-fs (loop0): The kernel was not built with CONFIG_QUOTA and CONFIG_QFMT_V2":             true,
		"EXT4-fs (loop0): Filesystem with casefold feature cannot be mounted without CONFIG_UNICODE": true,
		"XFS (loop0): Deprecated V4 format (crc=0) not supported by kernel.":                         true,
		"XFS (loop0): last sector read failed":                                                       false,
		"BTRFS error (device loop0): failed to read chunk tree: -EINVAL":                             false,
	} {
		if got := BeyondKernel("another line\n" + line + "\n"); (got == line) != want {
			t.Errorf("got %q for %q", got, line)
		}
	}
}

func BenchmarkNeedsRecovery(b *testing.B) {
	s := formatted(b, xfs, "")
	s.shell("xfs_db -x -c 'logformat -c 7' image")
	for b.Loop() {
		must(xfs.NeedsRecovery(s))
	}
}
