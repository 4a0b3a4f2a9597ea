package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// A target is a system and processor that churn is built for.
type target struct {
	goos, goarch string
	level        string // the oldest processor, whatever the builder's environment says
	packageArch  string // nfpm's name for it, if it gets a .deb and an .rpm
	sizeLimit    int64  // in bytes, if there is one
}

var targets = []target{
	{goos: "linux", goarch: "amd64", level: "GOAMD64=v1", packageArch: "amd64"},
	{goos: "linux", goarch: "arm64", level: "GOARM64=v8.0", packageArch: "arm64"},
	// This one is copied to boards with little room.
	{goos: "linux", goarch: "arm", level: "GOARM=7", packageArch: "arm7", sizeLimit: 8_000_000},
	{goos: "linux", goarch: "riscv64", level: "GORISCV64=rva20u64", packageArch: "riscv64"},
	{goos: "darwin", goarch: "amd64", level: "GOAMD64=v1"},
	{goos: "darwin", goarch: "arm64", level: "GOARM64=v8.0"},
	{goos: "windows", goarch: "amd64", level: "GOAMD64=v1"},
}

func (t target) String() string {
	if t.goarch == "arm" {
		return t.goos + "_armv7"
	}
	return t.goos + "_" + t.goarch
}

// binary returns where compile puts the program.
func (t target) binary() string {
	if t.goos == "windows" {
		return filepath.Join(dist, t.String(), "churn.exe")
	}
	return filepath.Join(dist, t.String(), "churn")
}

func (t target) compile() error {
	// Without text/template, the linker can drop unused methods.
	build := exec.Command("go", "build", "-tags=urfave_cli_no_template", "-trimpath", "-buildvcs=true", "-ldflags=-s -w", "-o", t.binary(), "./cmd/churn")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+t.goos, "GOARCH="+t.goarch, t.level)
	if _, err := output(build); err != nil {
		return err
	}
	info, err := os.Stat(t.binary())
	if err != nil {
		return err
	}
	if t.sizeLimit > 0 && info.Size() >= t.sizeLimit {
		return fmt.Errorf("the binary has %d bytes, and must stay under %d", info.Size(), t.sizeLimit)
	}
	fmt.Printf("%9d  %s\n", info.Size(), t.binary())
	return nil
}
