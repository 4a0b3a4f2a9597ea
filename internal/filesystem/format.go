package filesystem

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
)

// elsewhere matches the mkfs options that would write to more than the image.
var elsewhere = regexp.MustCompile(`/dev/|(^|,|^-\w)(device|logdev|rtdev|name)=`)

// isVolume reports whether mkfs could take a word for something to format.
func isVolume(word string) bool {
	info, err := os.Stat(word)
	return err == nil && (info.Mode()&os.ModeDevice != 0 || info.Mode().IsRegular() && info.Size() >= 1<<20)
}

// Format makes an empty filesystem that fills image, a file of zeros. The
// options go to mkfs after churn's own, split into words as a shell would.
func (t *Type) Format(ctx context.Context, image *os.File, options string) error {
	user, err := words(options)
	if err != nil {
		return fmt.Errorf("--mkfs-options %w", err)
	}
	for _, word := range user {
		if elsewhere.MatchString(word) || isVolume(word) {
			return fmt.Errorf("the mkfs option %q names another device, and churn formats only its own image\nleave it out of --mkfs-options", word)
		}
	}
	size, err := sizeOf(image)
	if err != nil {
		return err
	}
	if size < t.MinSize {
		return fmt.Errorf("%s does not fit in %d bytes\ngive it room with: --size %dMiB", t.Name, size, t.MinSize>>20)
	}
	r, err := t.mkfs.on(ctx, image, t.mkfsArgs(user, size))
	if err != nil {
		return err
	}
	if r.status != 0 {
		return fmt.Errorf("%s failed (%s)\n%s", t.mkfs.program, r.ending, strings.TrimSpace(r.output()))
	}
	// Options such as -n and -V end well without making anything.
	if _, err = Probe(image); errors.Is(err, ErrUnknown) {
		return fmt.Errorf("%s made no filesystem\ncheck --mkfs-options", t.mkfs.program)
	}
	return err
}

// words splits at spaces, honouring quotes and backslashes. It expands nothing.
func words(line string) (all []string, err error) {
	var word strings.Builder
	var quote byte
	var begun, escaped bool
	for _, r := range []byte(line + " ") {
		switch {
		case escaped:
			escaped = false
			word.WriteByte(r)
		case r == '\\' && quote != '\'':
			begun, escaped = true, true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '\'' || r == '"'):
			begun, quote = true, r
		case quote == 0 && (r == ' ' || r == '\t' || r == '\n'):
			if begun {
				all, begun = append(all, word.String()), false
				word.Reset()
			}
		default:
			begun = true
			word.WriteByte(r)
		}
	}
	if begun {
		return nil, errors.New("ends inside a quote or after a backslash")
	}
	return all, nil
}
