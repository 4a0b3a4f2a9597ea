package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// layers lists packages from the top down. One that is not listed may sit
// anywhere, but cannot carry an import upwards: indirect imports count too.
var layers = [][]string{
	{"cli"},
	{"report"},
	{"sweep", "inspect", "vm", "board", "campaign"},
	{"qemu", "agent"},
	{"blockdev", "scrub", "filesystem", "tree", "crash", "writer"},
	{"verify", "trace", "console", "background"},
	{"scratch"},
	{"witness"},
	{"schedule", "volume"},
	{"child", "stamp", "verdict", "pattern"},
}

func TestImportsPointDown(t *testing.T) {
	const module = "github.com/churn-project/churn/"
	out, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Deps " "}}`, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	depth := func(path string) int {
		return slices.IndexFunc(layers, func(layer []string) bool {
			return slices.ContainsFunc(layer, func(name string) bool { return path == module+"internal/"+name || path == module+name })
		})
	}
	checked := 0
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		if paths[0] == module+"internal/testrig" || paths[0] == "net/http" {
			t.Errorf("the binary holds %s", paths[0])
		}
		for _, imported := range paths[1:] {
			if from, to := depth(paths[0]), depth(imported); from >= 0 && to >= 0 {
				if checked++; to < from {
					t.Errorf("%s imports %s, which is above it", paths[0], imported)
				}
			}
		}
	}
	if checked == 0 {
		t.Errorf("no import was recognised in:\n%s", out)
	}
}
