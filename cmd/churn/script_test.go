//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/churn-project/churn/internal/testrig"
	"github.com/rogpeppe/go-internal/testscript"
)

// TestScripts runs testdata/script. There $OTHER is a folder on another volume
// than $WORK, and these commands are added:
//
//	exits STATUS PROGRAM...  run a program, which must exit so
//	after N SIGNAL ARGS...   run churn, and signal it once its rotation has done N operations
//	json FILE FIELD VALUE    the file is one JSON object, with that value at a path such as findings.0.kind
//	poke FILE OFFSET MASK    flip bits of one byte
func TestScripts(t *testing.T) {
	t.Parallel()
	churn, other := testrig.Churn(t), testrig.MemoryFolder(t)
	testdata, _ := filepath.Abs("testdata")
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script",
		Setup: func(env *testscript.Env) error {
			own := filepath.Join(other, filepath.Base(env.WorkDir))
			env.Setenv("PATH", filepath.Dir(churn)+":"+env.Getenv("PATH"))
			env.Setenv("OTHER", own)
			env.Setenv("XDG_CACHE_HOME", filepath.Join(own, "cache"))
			env.Setenv("TESTDATA", testdata)
			return os.Mkdir(own, 0o777)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": scriptExits, "after": scriptAfter, "json": scriptJSON, "poke": scriptPoke,
		},
	})
}

func scriptExits(ts *testscript.TestScript, _ bool, args []string) {
	status, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	if ts.Check(err); strconv.Itoa(status) != args[0] {
		ts.Fatalf("exit status %d", status)
	}
}

func scriptAfter(ts *testscript.TestScript, _ bool, args []string) {
	operations, err := strconv.ParseUint(args[0], 10, 64)
	ts.Check(err)
	signal := map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP, "KILL": syscall.SIGKILL}[args[1]]
	if !strings.Contains(strings.Join(args, " "), "--witness") {
		args = append(args, "--witness", "-")
	}
	// Under nohup, churn would inherit a SIGHUP that is ignored.
	cmd := exec.Command("env", append([]string{"--default-signal", filepath.Join(filepath.SplitList(ts.Getenv("PATH"))[0], "churn")}, args[2:]...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = ts.MkAbs("."), []string{"XDG_CACHE_HOME=" + ts.Getenv("XDG_CACHE_HOME")}, ts.Stderr()
	out := new(transcript)
	cmd.Stdout = out
	ts.Check(cmd.Start())
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	log := out.Bytes
	if path := args[len(args)-1]; path != "-" {
		log = func() []byte { text, _ := os.ReadFile(path); return text }
	}
	for len(done) == 0 && (!out.has("CUT THE POWER") || lastRunProgress(log()) < operations) {
		time.Sleep(2 * time.Millisecond)
	}
	early := len(done) > 0
	cmd.Process.Signal(signal)
	err = <-done
	ts.Stdout().Write(out.Bytes())
	if early || err != nil && signal != syscall.SIGKILL {
		ts.Fatalf("ended before the signal: %v, error: %v", early, err)
	}
}

func scriptJSON(ts *testscript.TestScript, _ bool, args []string) {
	var value any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile(args[0])), &value))
	for step := range strings.SplitSeq(args[1], ".") {
		switch within := value.(type) {
		case map[string]any:
			value = within[step]
		case []any:
			if i, _ := strconv.Atoi(step); i < len(within) {
				value = within[i]
			}
		}
	}
	if fmt.Sprint(value) != args[2] {
		ts.Fatalf("%s is %v", args[1], value)
	}
}

func scriptPoke(ts *testscript.TestScript, _ bool, args []string) {
	data := []byte(ts.ReadFile(args[0]))
	offset, err := strconv.Atoi(args[1])
	ts.Check(err)
	mask, err := strconv.ParseUint(args[2], 0, 8)
	ts.Check(err)
	data[offset] ^= byte(mask)
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o666))
}
