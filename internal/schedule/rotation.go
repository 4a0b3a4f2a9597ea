package schedule

import (
	"fmt"

	"github.com/churn-project/churn/pattern"
)

// Files is the number of files in the rotation. They are its first paths.
const Files = 8

// shapes are a part of a block, nearly one block, and two lengths of several.
var shapes = [...]int64{64, 500, 1200, 3000}

// Five iterations make seven operations: the fifth also renames and deletes.
const iterations, operations = 5, 7

// RotationPeriod is the number of operations after which the rotation's files
// look the same again. Only the manifest tells such states apart.
const RotationPeriod = pattern.Period * Files * uint64(len(shapes)) * operations

// shape returns the size that iteration i writes to one of files files. The
// sizes advance once more with each lap, so every file meets every size.
func shape(i, files uint64) int64 {
	return shapes[(i+i/files)%uint64(len(shapes))]
}

func (l *Lane) rotation() {
	for _, suffix := range []string{"bin", "moved"} {
		for file := range Files {
			l.Paths = append(l.Paths, fmt.Sprintf("f%d.%s", file, suffix))
		}
	}
	l.Largest = shapes[len(shapes)-1]
	l.Footprint, l.Quiet, l.round = Files*l.Largest, operations, 2*operations
	l.step = func(k uint64) Op {
		i := k/operations*iterations + min(k%operations, iterations-1)
		file := int(i % Files)
		switch k % operations {
		case iterations:
			return Op{Kind: Rename, Path: file, To: Files + file}
		case iterations + 1:
			return Op{Kind: Delete, Path: Files + file}
		}
		return Op{Kind: Rewrite, Path: file, Size: shape(i, Files), Data: Source{Style: Pattern, Gen: pattern.Generation(i)}}
	}
}

// WritesOf returns the operations of the rotation, at least from and below to,
// that write generation gen.
func WritesOf(gen uint8, from, to uint64) []uint64 {
	var found []uint64
	i := from / operations * iterations
	for i = i - uint64(pattern.Generation(i)) + uint64(gen); ; i += pattern.Period {
		n := i/iterations*operations + i%iterations
		if n >= to {
			return found
		}
		if n >= from {
			found = append(found, n)
		}
	}
}
