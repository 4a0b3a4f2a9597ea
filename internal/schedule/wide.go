package schedule

import (
	"fmt"
	"strconv"

	"github.com/churn-project/churn/internal/stamp"
)

// Bounds on the parameters.
const (
	MinBlock     = stamp.Size
	MaxBlock     = 128 << 10
	MaxScale     = 16
	MaxFootprint = 64 << 20 // of all lanes but the cold one
	MaxColdFile  = 64 << 20
	MaxColdFiles = 1 << 18
)

// page is the unit of direct and mapped writes: whole blocks and whole pages.
func (p Params) page() int64 { return max(p.Block, 4096) }

// scaled stretches one of the rotation's sizes from 512-byte blocks to the volume's.
func (p Params) scaled(size int64) int64 { return size * p.Block / stamp.Size }

func (l *Lane) shapes(p Params) {
	const files = 4
	first := l.add("s0.bin", "s1.bin", "s2.bin", "s3.bin")
	l.Largest = p.scaled(shapes[len(shapes)-1])
	l.Footprint, l.Quiet, l.round = files*l.Largest, 2, files
	l.step = func(k uint64) Op {
		return Op{Kind: Rewrite, Path: first + int(k%files), Size: p.scaled(shape(k, files))}
	}
}

// extents rewrites files as alternating data and holes. An odd number of
// stripes ends each in data.
func (l *Lane) extents(p Params) {
	first := l.add("e0.bin", "e1.bin")
	stripes := 12*p.Scale + 1
	l.Largest = stripes * 2 * p.Block
	l.Footprint, l.Quiet, l.round = 2*l.Largest, 2, 2
	l.step = func(k uint64) Op {
		stripe := p.Block * int64(1+k%3%2)
		return Op{Kind: Rewrite, Path: first + int(k%2), Size: stripes * stripe, Stripe: stripe, Allocate: k/2%2 == 1}
	}
}

func (l *Lane) replace(p Params) {
	temporary := l.add("new.tmp", "r0.bin", "r1.bin")
	l.Largest = p.scaled(shapes[len(shapes)-1])
	l.Footprint, l.Quiet, l.round = 3*l.Largest, 2, 2
	l.step = func(k uint64) Op {
		return Op{Kind: Replace, Path: temporary, To: temporary + 1 + int(k%2), Size: p.scaled(shapes[k/2%4])}
	}
}

// log appends records that straddle blocks. Records share blocks, so all the
// blocks of one log carry the number of the operation that began it.
func (l *Lane) log(p Params) {
	const records = 12
	current := l.add("current.log", "previous.log")
	var ends [records + 1]int64
	for r := range int64(records) {
		ends[r+1] = ends[r] + 100 + p.Block*(r*r%7)/5 + 37*r
	}
	l.Largest = ends[records]
	l.Footprint, l.Quiet, l.round = 2*l.Largest, records+2, records+1
	l.step = func(k uint64) Op {
		r := k % l.round
		switch r {
		case 0:
			return Op{Kind: Rewrite, Path: current, Size: ends[1]}
		case records:
			return Op{Kind: Rename, Path: current, To: current + 1}
		}
		began := uint64(len(l.setup)) + k - r
		return Op{Kind: Append, Path: current, Offset: ends[r], Size: ends[r+1] - ends[r], Data: l.stamped(current, began)}
	}
}

// pages overwrites a table of two-block pages. The stride shares no factor
// with their number, so one round visits each.
func (l *Lane) pages(p Params, route Route) {
	const stride = 17
	table := l.add("table.db")
	size, count := 2*p.page(), 6*uint64(p.Scale)
	l.Largest = size * int64(count)
	l.Footprint, l.Quiet, l.round = l.Largest, 2, count
	l.setup = append(l.setup, Op{Kind: Rewrite, Path: table, Size: l.Largest})
	l.step = func(k uint64) Op {
		return Op{Kind: Overwrite, Route: route, Path: table, Offset: int64(k%count*stride%count) * size, Size: size}
	}
}

func (l *Lane) names(p Params) {
	a := l.add("a.bin", "kept.bin", "sub", "sub/b.bin")
	kept, sub, b := a+1, a+2, a+3
	l.repeat(4*p.Block, []Op{
		{Kind: Mkdir, Path: sub},
		{Kind: Rewrite, Path: a, Size: 3 * p.Block},
		{Kind: Rewrite, Path: b, Size: p.Block},
		{Kind: Rename, Path: a, To: b},
		{Kind: Truncate, Path: b, Size: p.Block + 200},
		{Kind: Truncate, Path: b, Size: 4 * p.Block},
		{Kind: Rewrite, Path: a, Size: p.Block},
		{Kind: Delete, Path: a},
		{Kind: Rewrite, Path: a, Size: 2 * p.Block},
		{Kind: Rename, Path: b, To: kept},
		{Kind: Rmdir, Path: sub},
		{Kind: Delete, Path: a},
	})
}

// links never writes to a file while it has two names, so the writer can
// refuse every file that has. One name always holds data, or the lane could
// not show how far it got.
func (l *Lane) links(p Params) {
	a := l.add("a.bin", "sub", "sub/b.bin")
	sub, b := a+1, a+2
	write := Op{Kind: Rewrite, Path: a, Size: 2 * p.Block}
	l.setup = append(l.setup, Op{Kind: Mkdir, Path: sub}, write)
	l.repeat(write.Size, []Op{
		{Kind: Link, Path: a, To: b},
		{Kind: Delete, Path: a},
		write,
		{Kind: Delete, Path: b},
	})
}

func (l *Lane) repeat(largest int64, ops []Op) {
	l.Largest, l.Footprint, l.round = largest, 3*largest, uint64(len(ops))
	l.Quiet = l.round
	l.step = func(k uint64) Op { return ops[k%l.round] }
}

// perFolder keeps the cold lane's folders small enough for FAT.
const perFolder = 1000

// ColdFilesIn returns how many cold files there can be, given the names in the
// cold lane's folder.
func ColdFilesIn(names []string) (files int) {
	for _, name := range names {
		if n, err := strconv.Atoi(name); err == nil && len(name) == 3 {
			files = max(files, min((n+1)*perFolder, MaxColdFiles))
		}
	}
	return files
}

// cold writes each file once.
func (l *Lane) cold(p Params) {
	files := 0
	for _, batch := range p.Cold {
		for range batch.Files {
			folder := fmt.Sprintf("%03d", files/perFolder)
			if files%perFolder == 0 {
				l.setup = append(l.setup, Op{Kind: Mkdir, Path: l.add(folder)})
			}
			path := l.add(fmt.Sprintf("%s/c%03d.bin", folder, files%perFolder))
			l.setup = append(l.setup, Op{Kind: Rewrite, Path: path, Size: batch.Size})
			l.Largest, l.Footprint = max(l.Largest, batch.Size), l.Footprint+batch.Size
			files++
		}
	}
	l.Length, l.Quiet = uint64(len(l.setup)), 3
}

// Footprint returns the most bytes that the lanes but the cold one can hold.
func (p Params) Footprint() (total int64) {
	for id := range Cold {
		total += p.Lane(id).Footprint
	}
	return total
}

// Fit returns the parameters for a volume with the given block size and free
// space, or false if it has too little. The lanes get a small share, so that
// a filesystem that copies on write has room to do it.
func Fit(block, free int64) (Params, bool) {
	p := Params{Block: MinBlock, Scale: MaxScale}
	for p.Block < min(block, MaxBlock) {
		p.Block *= 2
	}
	for p.Scale > 1 && p.Footprint() > min(free/512, MaxFootprint/2) {
		p.Scale--
	}
	p.Cold = []Batch{{Files: 4, Size: p.Scale * 4 * p.page()}}
	return p, 2*(p.Footprint()+p.ColdBytes()) <= free
}

// ColdBytes returns the size of all cold files together.
func (p Params) ColdBytes() (total int64) {
	for _, batch := range p.Cold {
		total += int64(batch.Files) * batch.Size
	}
	return total
}

// GrowCold adds cold files until they hold total bytes.
func (p *Params) GrowCold(total int64) {
	more := (total - p.ColdBytes()) / p.page() * p.page()
	for _, batch := range []Batch{{int(more / MaxColdFile), MaxColdFile}, {1, more % MaxColdFile}} {
		if batch.Files > 0 && batch.Size > 0 {
			p.Cold = append(p.Cold, batch)
		}
	}
}

// Valid reports whether p is within the bounds. Stored parameters are checked
// before use, since they decide how much is allocated and read.
func (p Params) Valid() bool {
	files := 0
	for _, b := range p.Cold {
		if files += b.Files; b.Files < 1 || b.Files > MaxColdFiles || files > MaxColdFiles || b.Size < 1 || b.Size > MaxColdFile {
			return false
		}
	}
	return p.Block >= MinBlock && p.Block <= MaxBlock && p.Block%MinBlock == 0 && p.Scale >= 1 && p.Scale <= MaxScale
}
