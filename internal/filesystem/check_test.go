package filesystem

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/verdict"
	"github.com/google/go-cmp/cmp"
)

// A harm is done to a real image, whose real checker must then show exactly
// the symptoms.
type harm struct {
	name string
	do   func(sample)
	want []symptom
}

func shows(symptoms ...symptom) []symptom { return symptoms }

func testHarms(t *testing.T, fs *Type, filled func(*testing.T) sample, harms []harm) {
	t.Parallel()
	for _, h := range append(harms, harm{"nothing", func(sample) {}, nil}) {
		t.Run(h.name, func(t *testing.T) {
			s := filled(t)
			h.do(s)
			before := must(s.Stat()).ModTime()
			findings, output, err := fs.Check(t.Context(), s.File)
			if err != nil {
				t.Fatal(err)
			}
			var got, want []string
			for _, f := range findings {
				got = append(got, string(f.Kind)+": "+f.Symptom)
				if f.Permitted != (f.Kind == verdict.Leak) || f.Output != output || f.Detail == "" {
					t.Errorf("finding %+v", f)
				}
			}
			for _, w := range h.want {
				want = append(want, string(w.kind)+": "+w.words)
			}
			slices.Sort(got)
			slices.Sort(want)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("-want +got:\n%s\n%s", diff, output)
			}
			if !must(s.Stat()).ModTime().Equal(before) {
				t.Error("the checker wrote to the image")
			}
		})
	}
}

func debugfs(commands ...string) func(sample) {
	return func(s sample) {
		s.shell(`a=$(debugfs -R 'bmap a 0' image 2>/dev/null)` + "\ndebugfs -w -f - image <<END\n" + strings.Join(commands, "\n") + "\nEND")
	}
}

func TestCheckExt(t *testing.T) {
	for _, fs := range []*Type{ext4, ext2} {
		t.Run(fs.Name, func(t *testing.T) {
			harms := []harm{
				{"a block bit set", debugfs("setb 8000"), shows(leakedBlocks)},
				{"a leak on a volume with a label", debugfs("ssv volume_name rootfs", "setb 8000"), shows(leakedBlocks)},
				{"a range of bits set", debugfs("setb 8000 5"), shows(leakedBlocks)},
				{"a range of bits cleared", debugfs("freeb $a 3"), shows(freeBlocks)},
				{"bits set and cleared", debugfs("setb 8000", "freeb $a"), shows(freeBlocks, leakedBlocks)},
				{"an inode bit set", debugfs("seti <30>"), shows(leakedInodes)},
				{"an inode bit cleared", debugfs("freei a"), shows(freeInodes)},
				{"a name removed", debugfs("unlink a"), shows(nameless)},
				{"an inode cleared", debugfs("clri a"), shows(badEntry, leakedBlocks, leakedInodes)},
				{"a link count", debugfs("sif a links_count 2"), shows(badCounts)},
				{"a size", debugfs("sif a size 5"), shows(badLength)},
				{"a folder zeroed", debugfs("zap_block -f / 0"), shows(badEntry)},
				{"a group count", debugfs("set_bg 0 free_blocks_count 7", "set_bg 0 checksum calc"), shows(badCounts)},
				{"a leak beside unlisted damage", debugfs("setb 8000", "sif a dtime 20200101"), shows(leakedBlocks, inconsistent)},
				{"the end cut off", func(s sample) { s.Truncate(20 << 20) }, shows(cutShort)},
				{"stale totals", debugfs("ssv free_blocks_count 7", "ssv free_inodes_count 7"), nil},
				{"a clock that ran ahead", debugfs("ssv mtime 20990101"), nil},
			}
			if fs.Journal {
				harms = append(harms, harm{"a journal left pending", debugfs("feature needs_recovery"), shows(unrecovered)},
					harm{"an empty orphan file", func(s sample) {
						s.shell("tune2fs -O orphan_file image")
						debugfs("feature orphan_present")(s)
					}, nil})
			}
			testHarms(t, fs, func(t *testing.T) sample { return formatted(t, fs, "-d "+verdict.Quote(source(t))) }, harms)
		})
	}
}

func xfsDB(commands ...string) func(sample) {
	return func(s sample) { s.shell("xfs_db -x image <<END\n" + strings.Join(commands, "\n") + "\nEND") }
}

func TestCheckXFS(t *testing.T) {
	testHarms(t, xfs, func(t *testing.T) sample {
		dir := source(t)
		proto := fmt.Sprintf("boot\n0 0\nd--755 0 0\na ---644 0 0 %[1]s/a\nb ---644 0 0 %[1]s/b\n$\n", dir)
		os.WriteFile(filepath.Join(dir, "proto"), []byte(proto), 0o644)
		return formatted(t, xfs, "-p "+verdict.Quote(dir+"/proto"))
	}, []harm{
		{"an extent in free space", xfsDB("path /a", "write u3.bmx[0].startblock 5000"), shows(freeBlocks)},
		{"a link count", xfsDB("path /a", "write core.nlinkv2 3"), shows(badCounts)},
		{"a checksum", xfsDB("path /a", "write -c core.size 3"), shows(badChecksum)},
		{"an inode cleared", xfsDB("path /a", "write core.mode 0"), shows(badEntry)},
		{"an impossible format", xfsDB("path /a", "write -d core.nblocks 99"), shows(inconsistent)},
	})
}

// btrfsItem edits the items with a key of the given type and offset, in every
// copy of every leaf.
func btrfsItem(kind byte, offset uint64, edit func(key, body []byte)) func(sample) {
	const node, header, item = 16 << 10, 101, 25
	return func(s sample) {
		for _, at := range s.find(string(s.get(btrfsSuper+32, 16))) { // the volume's id
			if at -= 32; at%node != 0 || at == btrfsSuper {
				continue
			}
			leaf := s.get(at, node)
			for i := range int(le.Uint32(leaf[96:])) {
				if key := leaf[header+i*item:]; leaf[100] == 0 && key[8] == kind && le.Uint64(key[9:]) == offset {
					edit(key, leaf[header+le.Uint32(key[17:]):])
				}
			}
			le.PutUint32(leaf, crc32.Checksum(leaf[32:], crc32.MakeTable(crc32.Castagnoli)))
			s.put(at, leaf...)
		}
	}
}

func TestCheckBtrfs(t *testing.T) {
	const inodeItem, extentData = 1, 108
	testHarms(t, btrfs, func(t *testing.T) sample { return formatted(t, btrfs, "-m single -r "+verdict.Quote(source(t))) }, []harm{
		{"an extent in free space", btrfsItem(extentData, 0, func(_, body []byte) { le.PutUint64(body[21:], le.Uint64(body[21:])+1<<20) }), shows(freeBlocks, inconsistent)},
		{"link counts", btrfsItem(inodeItem, 0, func(key, body []byte) {
			if le.Uint64(key) > 256 && le.Uint64(key) < 1<<40 {
				body[40]++
			}
		}), shows(inconsistent)},
		{"a checksum", func(s sample) {
			for _, at := range s.find("\x01\x00\x01a") { // a's entry
				s.put(at+3, 'z')
			}
		}, shows(badChecksum)},
	})
}

func TestCheckF2FS(t *testing.T) {
	// inode returns where a's inode is.
	inode := func(s sample) int64 { return s.find("\x01\x00\x00\x00a\x00\x00\x00")[0] - 88 }
	const links, addresses = 12, 360
	testHarms(t, f2fs, func(t *testing.T) sample {
		s := blank(t, f2fs.MinSize)
		s.format(f2fs, "")
		s.shell("sload.f2fs -f " + verdict.Quote(source(t)) + " image || test $? = 1")
		return s
	}, []harm{
		{"a link count", func(s sample) { s.put(inode(s)+links, 3) }, shows(inconsistent)},
		{"a block in free space", func(s sample) { s.put(inode(s)+addresses, 100) }, shows(freeBlocks, inconsistent)},
	})
}

// fatLink sets a cluster's successor in both copies of a FAT32.
func fatLink(cluster int64, next uint32) func(sample) {
	return func(s sample) {
		boot := s.get(0, 512)
		for table := range int64(2) {
			s.put((int64(le.Uint16(boot[fatReserved:]))+table*int64(le.Uint32(boot[36:])))*512+cluster*4, le.AppendUint32(nil, next)...)
		}
	}
}

func TestCheckVFAT(t *testing.T) {
	const end = 0x0fffffff
	testHarms(t, vfat, func(t *testing.T) sample {
		s := formatted(t, vfat, "")
		boot := s.get(0, 512)
		root := (int64(le.Uint16(boot[fatReserved:])) + 2*int64(le.Uint32(boot[36:]))) * 512
		for i, name := range []string{"A", "B"} { // in the clusters 3 and 4, and 5 and 6
			entry := fmt.Appendf(nil, "%-11s%s", name, make([]byte, 21))
			first := int64(3 + 2*i)
			entry[26], entry[29] = byte(first), 1024>>8
			s.put(root+int64(32*i), entry...)
			fatLink(first, uint32(first+1))(s)
			fatLink(first+1, end)(s)
		}
		return s
	}, []harm{
		{"the dirty bit", func(s sample) { s.put(fatState32, 1) }, nil},
		{"a chain without a file", fatLink(50, end), shows(leakedBlocks)},
		{"a chain into free space", fatLink(4, 0), shows(freeBlocks, badLength)},
		{"a short chain", fatLink(3, end), shows(badLength, leakedBlocks)},
		{"crossed chains", fatLink(5, 4), shows(sharedBlocks, badLength, leakedBlocks)},
		{"a chain out of range", fatLink(3, 0x0f000000), shows(badLength, leakedBlocks)},
		{"one copy ahead of the other", func(s sample) { s.put(int64(le.Uint16(s.get(fatReserved, 2)))*512+50*4, 0xff, 0xff, 0xff, 0x0f) }, shows(leakedBlocks, fatsDiffer)},
	})
}

// exfatFile makes the nth file of the root folder, of one cluster.
func exfatFile(s sample, n int64, cluster uint32, marked bool) (entries int64) {
	boot := s.get(0, 512)
	heap := int64(le.Uint32(boot[88:])) * 512
	name, set := uint16('A'+n), make([]byte, 96)
	sum := func(sum uint16, b byte) uint16 { return sum<<15 + sum>>1 + uint16(b) }
	set[0], set[1], set[32], set[33], set[35], set[64] = 0x85, 2, 0xc0, 3, 1, 0xc1
	le.PutUint16(set[36:], sum(sum(0, byte(name)), 0))
	le.PutUint64(set[40:], 4096)
	le.PutUint32(set[52:], cluster)
	le.PutUint64(set[56:], 4096)
	le.PutUint16(set[66:], name)
	var all uint16
	for _, b := range slices.Concat(set[:2], set[4:]) {
		all = sum(all, b)
	}
	le.PutUint16(set[2:], all)
	root := heap + int64(le.Uint32(boot[96:])-2)*4096
	for entries = root; s.get(entries, 1)[0] != 0; {
		entries += 32
	}
	s.put(entries, set...)
	if at := heap + int64(cluster-2)/8; marked {
		s.put(at, s.get(at, 1)[0]|1<<((cluster-2)%8))
	}
	return entries
}

func TestCheckExFAT(t *testing.T) {
	testHarms(t, exfat, func(t *testing.T) sample {
		s := formatted(t, exfat, "")
		exfatFile(s, 0, 20, true)
		return s
	}, []harm{
		{"the dirty flag", func(s sample) { s.put(106, 2) }, nil},
		{"a file in free space", func(s sample) { exfatFile(s, 1, 30, false) }, shows(freeBlocks)},
		{"two files in one cluster", func(s sample) { exfatFile(s, 1, 20, true) }, shows(sharedBlocks)},
		{"a checksum", func(s sample) { s.put(exfatFile(s, 1, 30, true)+8, 1) }, shows(badChecksum)},
	})
}

func TestStrangeCheckers(t *testing.T) {
	const banner, summary = "echo e2fsck 1.47.0; ", "echo '/proc/self/fd/3: 11/2048 files (0.0% non-contiguous), 1/8192 blocks'; "
	for _, c := range []struct {
		script string
		want   symptom
		err    string
	}{
		{script: banner + summary},
		{script: "exit 0", err: "does not recognise"},
		{script: "echo all is well", err: "does not recognise"},
		{script: "echo what; exit 4", err: "does not recognise"},
		{script: banner, err: "does not recognise"},
		{script: banner + "echo a new remark; " + summary, err: "a new remark"},
		{script: banner + summary + "exit 4", err: "does not recognise"},
		{script: banner + "echo Block bitmap differences: -5; exit 8", err: "does not recognise"},
		{script: banner + "echo 'volume has unsupported feature(s): FEATURE_C12'; exit 12", err: "could not check"},
		{script: banner + "kill -KILL $$", err: "stopped from outside"},
		{script: banner + "echo a new complaint; " + summary + "exit 4", want: inconsistent},
		{script: "ulimit -c 0; kill -SEGV $$", want: crashed},
		{script: banner + "head -c 17000000 /dev/zero; " + summary, want: inconsistent},
	} {
		impostor(t, "e2fsck", c.script)
		findings, output, err := ext4.Check(t.Context(), blank(t, 1).File)
		var got symptom
		if len(findings) > 0 {
			got = symptom{findings[0].Kind, findings[0].Symptom}
		}
		if got != c.want || (err == nil) != (c.err == "") || !strings.Contains(fmt.Sprint(err), c.err) || len(output) > maxOutput+100 {
			t.Errorf("%s: got %v, error %v, %d bytes of output", c.script, got, err, len(output))
		}
	}
}

func TestHungChecker(t *testing.T) {
	impostor(t, "e2fsck", "sleep 600")
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, _, err := ext4.Check(ctx, blank(t, 1).File); !errors.Is(err, context.DeadlineExceeded) {
		t.Error(err)
	}
}

func BenchmarkCheck(b *testing.B) {
	for _, fs := range []*Type{ext4, xfs, btrfs} {
		b.Run(fs.Name, func(b *testing.B) {
			s := formatted(b, fs, "")
			for b.Loop() {
				if _, _, err := fs.Check(b.Context(), s.File); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
