package pattern_test

import (
	"fmt"

	"github.com/churn-project/churn/pattern"
)

func ExampleFill() {
	buf := make([]byte, 5)
	pattern.Fill(buf, 248)
	fmt.Println(buf)
	// Output: [248 249 250 0 1]
}

func ExampleFirstDivergence() {
	file := make([]byte, 1200)
	pattern.Fill(file, 12)
	fmt.Println(pattern.FirstDivergence(file))

	// The power fails, and everything after the first block is another write's.
	pattern.Fill(file[512:], pattern.ByteAt(49, 512))
	fmt.Println(pattern.FirstDivergence(file))
	// Output:
	// 0 false
	// 512 true
}

func ExampleByteAt() {
	fmt.Println(pattern.ByteAt(200, 100))
	// Output: 49
}

func ExampleGeneration() {
	fmt.Println(pattern.Generation(250), pattern.Generation(251))
	// Output: 250 0
}
