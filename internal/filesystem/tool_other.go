//go:build !linux

package filesystem

import "os/exec"

const imagePath = "/dev/fd/3"

func bind(*exec.Cmd) {}
