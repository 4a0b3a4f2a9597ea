package writer

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Cold is a request for cold files: a size, or a share of the free space.
type Cold struct {
	text  string
	bytes int64
	share float64
}

// ParseCold reads "1GiB" or "80%". The empty string requests nothing.
func ParseCold(text string) (Cold, error) {
	c := Cold{text: text}
	if percent, ok := strings.CutSuffix(text, "%"); ok {
		if n, err := strconv.ParseFloat(percent, 64); err == nil && n > 0 && n <= 100 {
			c.share = n / 100
			return c, nil
		}
	} else if strings.Contains(text, ",") { // 1,5GiB would be read as 15
		return c, fmt.Errorf("--cold %s has a comma, which could mean two things\nwrite it as in 1.5GiB or 1500MB", text)
	} else if n, err := humanize.ParseBytes(text); err == nil && n > 0 && n <= math.MaxInt64 || text == "" {
		c.bytes = int64(n)
		return c, nil
	}
	return c, fmt.Errorf("--cold takes a size such as 1GiB or a share of the free space such as 80%%, not %q", text)
}

func (c Cold) of(room int64) int64 { return c.bytes + int64(c.share*float64(room)) }
