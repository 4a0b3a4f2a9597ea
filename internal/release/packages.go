package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"

	"github.com/churn-project/churn/internal/cli"
)

const description = `test whether data survives a power cut
churn writes to a drive without pause and, after a cut, says whether a file is
torn, an acknowledged write is lost or the volume is damaged. It also judges
the states that a cut could leave of a recorded filesystem or program.`

// suggested are the Debian packages that only some commands call.
var suggested = []string{"e2fsprogs", "xfsprogs", "btrfs-progs", "f2fs-tools", "dosfstools", "exfatprogs", "qemu-system-x86", "openssh-client"}

// An object is a part of nfpm's configuration: YAML, and so also JSON.
type object = map[string]any

// packages makes the .deb and the .rpm of each target that has them.
func (r release) packages() error {
	nfpm, err := output(exec.Command("go", "tool", "-modfile=tools/go.mod", "-n", "nfpm"))
	if err != nil {
		return err
	}
	generated, err := os.MkdirTemp("", "churn-release-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(generated)
	if err := r.generate(generated); err != nil {
		return err
	}
	return eachTarget(func(t target) error {
		if t.packageArch == "" {
			return nil
		}
		config, err := json.Marshal(r.config(t, generated))
		if err != nil {
			return err
		}
		for _, format := range []string{"deb", "rpm"} {
			pack := exec.Command(nfpm, "package", "--config", "-", "--packager", format, "--target", dist)
			pack.Stdin = bytes.NewReader(config)
			if _, err := output(pack); err != nil {
				return err
			}
		}
		return nil
	})
}

// generate writes the man page, and a completion script named for each shell, into dir.
func (r release) generate(dir string) error {
	for _, shell := range []string{"bash", "zsh", "fish"} {
		script, err := completion(cli.Definition(), shell)
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(dir, shell), script, 0o644); err != nil {
			return err
		}
	}
	var page bytes.Buffer
	compressed, _ := gzip.NewWriterLevel(&page, gzip.BestCompression)
	if err := errors.Join(writeManual(compressed, cli.Definition(), r.stamp), compressed.Close()); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, "man"), page.Bytes(), 0o644)
}

func (r release) config(t target, generated string) object {
	readable := object{"mode": 0o644}
	contents := []object{
		{"src": t.binary(), "dst": "/usr/bin/churn", "file_info": object{"mode": 0o755}},
		{"src": filepath.Join(generated, "man"), "dst": "/usr/share/man/man1/churn.1.gz", "file_info": readable},
		{"src": filepath.Join(generated, "bash"), "dst": "/usr/share/bash-completion/completions/churn", "file_info": readable},
		{"src": filepath.Join(generated, "fish"), "dst": "/usr/share/fish/vendor_completions.d/churn.fish", "file_info": readable},
		{"src": filepath.Join(generated, "zsh"), "dst": "/usr/share/zsh/vendor-completions/_churn", "file_info": readable, "packager": "deb"},
		{"src": filepath.Join(generated, "zsh"), "dst": "/usr/share/zsh/site-functions/_churn", "file_info": readable, "packager": "rpm"},
	}
	var folders []string // rpm removes only those that the package lists
	for _, document := range r.documents {
		installed := path.Join("/usr/share/doc/churn", document)
		if folder := path.Dir(installed); !slices.Contains(folders, folder) {
			folders = append(folders, folder)
			contents = append(contents, object{"dst": folder, "type": "dir"})
		}
		contents = append(contents, object{"src": document, "dst": installed, "file_info": readable})
	}
	return object{
		"name":             "churn",
		"version":          r.packageVersion(),
		"version_schema":   "none",
		"arch":             t.packageArch,
		"section":          "utils",
		"maintainer":       "The churn authors",
		"description":      description,
		"mtime":            r.time,
		"disable_globbing": true,
		"contents":         contents,
		"overrides":        object{"deb": object{"suggests": suggested}},
		"rpm":              object{"buildhost": "localhost"},
	}
}
