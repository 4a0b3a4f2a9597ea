package blockdev

import (
	"io"
	"sort"

	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/trace"
)

// maxResident is the most data of one disk that is kept in memory.
const maxResident = 64 << 20

type resident struct {
	size    int64
	extents trace.Extents
	data    [][]byte // of each extent
}

// Resident returns a copy of a disk that can be read without a system call, or
// the disk itself if it holds too much for that.
func Resident(disk crash.Disk) (crash.Disk, error) {
	extents, err := disk.Data()
	if err != nil || extents.Len() > maxResident {
		return disk, err
	}
	r := &resident{size: disk.Size(), extents: extents}
	for i, e := range extents {
		r.data = append(r.data, make([]byte, e.Len()))
		if err := fill(disk, r.data[i], e.From); err != nil {
			return nil, err
		}
	}
	return r, nil
}

func (r *resident) Size() int64                  { return r.size }
func (r *resident) Data() (trace.Extents, error) { return r.extents, nil }

func (r *resident) ReadAt(p []byte, offset int64) (int, error) {
	all, done := extent(p, offset).Within(trace.Extent{To: r.size}), 0
	first := sort.Search(len(r.extents), func(i int) bool { return r.extents[i].To > offset })
	for i := first; i < len(r.extents) && r.extents[i].From < all.To; i++ {
		e := r.extents[i].Within(all)
		clear(p[done : e.From-offset])
		done = int(e.From-offset) + copy(p[e.From-offset:], r.data[i][e.From-r.extents[i].From:])
	}
	if clear(p[done:]); all.Len() < int64(len(p)) {
		return int(all.Len()), io.EOF
	}
	return len(p), nil
}
