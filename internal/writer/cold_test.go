package writer

import "testing"

func TestParseCold(t *testing.T) {
	for text, want := range map[string]int64{"": 0, "1GiB": 1 << 30, "1.5 gib": 3 << 29, "2MB": 2e6, "4096": 4096, "80%": 800, "12.5%": 125, "100%": 1000} {
		if c, err := ParseCold(text); err != nil || c.of(1000) != want {
			t.Errorf("%q: %d, %v", text, c.of(1000), err)
		}
	}
	for _, text := range []string{"0", "-1GiB", "lots", "GiB", "1,5GiB", "9EiB", "%", "0%", "101%", "NaN%", "1GiB%"} {
		if c, err := ParseCold(text); err == nil {
			t.Errorf("%q was read as %+v", text, c)
		}
	}
}

func FuzzParseCold(f *testing.F) {
	f.Add("1GiB")
	f.Add("80%")
	f.Fuzz(func(t *testing.T, text string) {
		const room = 1 << 40
		c, err := ParseCold(text)
		if err == nil && (c.of(room) < 0 || c.share > 0 && c.of(room) > room || text != "" && c.bytes == 0 && c.share == 0) {
			t.Errorf("%q was read as %+v", text, c)
		}
	})
}
