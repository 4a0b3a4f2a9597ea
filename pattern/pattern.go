// Package pattern makes a torn file detectable from its content alone.
//
// Write a file with [Fill], and read it back through [FirstDivergence]. A file
// written in generation gen holds
//
//	byte[k] = (gen + k) mod 251
//
// so its first byte predicts all the others. 251 is prime and divides no block
// size, so a block that is repeated or shifted does not continue the pattern.
//
// Writers and checkers must agree exactly, or a checker goes quietly blind.
// This package is therefore the only home of the arithmetic, and
// testdata/vectors.txt lets a port to another language prove that it agrees.
package pattern

import "bytes"

// Period is the number of generations, and the distance at which the pattern
// repeats within a file.
const Period = 251

// span is how many bytes are copied or compared at a time: a whole number of
// periods and of cache lines.
const span = Period * 64

// ramp holds span bytes of every generation, each starting at its own index.
var ramp = func() (r [span + Period]byte) {
	for k := range r {
		r[k] = ByteAt(0, uint64(k))
	}
	return r
}()

// ByteAt returns the byte at offset k of a file written in generation gen.
func ByteAt(gen uint8, k uint64) byte {
	return byte((uint64(gen) + k%Period) % Period)
}

// Generation returns the generation of the ith write of a run, counted from 0.
func Generation(i uint64) uint8 {
	return ByteAt(0, i)
}

// Fill overwrites buf with the start of a file written in generation gen. To
// continue at offset k, pass ByteAt(gen, k) as the generation.
func Fill(buf []byte, gen uint8) {
	from := ramp[ByteAt(gen, 0):][:span]
	for len(buf) > 0 {
		buf = buf[copy(buf, from):]
	}
}

// FirstDivergence returns the first offset at which data departs from the
// generation that its first byte names. No generation produces a byte above
// 250, so such a first byte diverges at 0. Empty data does not diverge.
func FirstDivergence(data []byte) (offset int, found bool) {
	if len(data) == 0 {
		return 0, false
	}
	want := ramp[ByteAt(data[0], 0):][:span]
	for ; offset < len(data); offset += span {
		got := data[offset:min(offset+span, len(data))]
		if bytes.Equal(got, want[:len(got)]) {
			continue
		}
		for k, b := range got {
			if b != want[k] {
				return offset + k, true
			}
		}
	}
	return 0, false
}
