// Release builds churn's binaries, archives and packages into dist/, which it
// empties first. From the root of a git checkout:
//
//	go run ./internal/release
package main

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sync/errgroup"
)

const dist = "dist"

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run() error {
	documents, err := findDocuments()
	if err != nil {
		return fmt.Errorf("%w\nrun this from the root of the repository", err)
	}
	if err := os.RemoveAll(dist); err != nil {
		return err
	}
	if err := eachTarget(target.compile); err != nil {
		return err
	}
	r := release{documents: documents}
	if r.stamp, err = readStamp(targets[0].binary()); err != nil {
		return err
	}
	if err := eachTarget(r.archive); err != nil {
		return err
	}
	if err := r.packages(); err != nil {
		return err
	}
	return writeChecksums()
}

// A release is what the archives and packages of every target share.
type release struct {
	stamp
	documents []string
}

// findDocuments returns the paths, with slashes, of what ships beside the binary.
func findDocuments() (paths []string, err error) {
	for _, root := range []string{"README.md", "CHANGELOG.md", "docs"} {
		err := fs.WalkDir(os.DirFS("."), root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				paths = append(paths, path)
			}
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return paths, nil
}

func eachTarget(do func(target) error) error {
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, t := range targets {
		group.Go(func() error {
			if err := do(t); err != nil {
				return fmt.Errorf("%s: %w", t, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// writeChecksums lists the archives and packages as sha256sum would.
func writeChecksums() error {
	paths, err := filepath.Glob(filepath.Join(dist, "churn*"))
	if err != nil {
		return err
	}
	var sums []byte
	for _, path := range paths {
		content, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(content), filepath.Base(path))
		fmt.Printf("%9d  %s\n", len(content), path)
	}
	return os.WriteFile(filepath.Join(dist, "SHA256SUMS"), sums, 0o644)
}

// output runs a command and returns what it printed. Its complaints pass through.
func output(cmd *exec.Cmd) (string, error) {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return strings.TrimSpace(string(out)), nil
}
