package board

import (
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/churn-project/churn/internal/build"
)

// A scene is one step of a console's script: a wait for a line that holds a
// text, if there is one, then a pause, then what the board says.
type scene struct {
	hears string
	after time.Duration
	says  string
}

// A stage is the near end of a line to a scripted board.
type stage struct {
	io.ReadCloser
	typed chan string
}

func (s stage) Write(b []byte) (int, error) {
	s.typed <- string(b)
	return len(b), nil
}

// perform fails the test if anything is typed that the script does not wait for.
func perform(t *testing.T, script []scene) stage {
	screen, board := io.Pipe()
	s := stage{screen, make(chan string, 1000)}
	go func() {
		for _, scene := range script {
			if scene.hears != "" {
				select {
				case line := <-s.typed:
					if !strings.Contains(line, scene.hears) {
						t.Errorf("%q was typed in place of %q", line, scene.hears)
					}
				case <-t.Context().Done():
					t.Errorf("%q was never typed", scene.hears)
					return
				}
			}
			if time.Sleep(scene.after); len(s.typed) > 0 {
				t.Errorf("%q was typed before %q", <-s.typed, scene.says)
			}
			io.WriteString(board, scene.says)
		}
	}()
	t.Cleanup(func() { screen.Close() })
	return s
}

func TestLoggingInOnAConsole(t *testing.T) {
	greets := scene{hears: "churn cut on-board", says: string(encode(answer, greetingID, reply{Greeting: greeting{Protocol: protocol}}))}
	password := []scene{{hears: "root\r", says: "root\r\nPassword: "}, {hears: "secret\r", after: 3 * time.Second, says: "\r\nLogin incorrect\r\nboard login: "}}
	for _, test := range []struct {
		name    string
		running bool
		script  []scene
		refusal string
	}{
		{"a boot loader is left alone", false, []scene{
			{says: "\x00\xfeU-Boot 2024.01\r\nHit any key to stop autoboot:  3 "},
			{after: 3 * time.Second, says: "\r\nStarting kernel ...\r\n[    0.000000] Linux version 6.1.0 # "},
			{after: time.Millisecond, says: "1 SMP\r\n"},
			{after: 20 * time.Second, says: "\r\nboard login: "},
			password[0],
			{hears: "secret\r", says: "\r\nLast login: "},
			{after: time.Second, says: "Mon Jan  4\r\n\x1b[1;32mroot@board\x1b[0m:~# \x1b[6n"},
			greets,
		}, ""},
		{"BusyBox's askfirst", false, []scene{{says: "Please press Enter to activate this console. "}, {hears: "\r", says: "\r\n/ # "}, greets}, ""},
		{"a kernel message after the prompt", false, []scene{{says: "board login: [   5.123456] eth0: link is up\r\n"}, {hears: "root\r", says: "$ "}, greets}, ""},
		{"a service's message after the prompt", false, []scene{{says: "board login: Started ntpd\r\n"}, {hears: "\r", says: "\r\nboard login: "}, {hears: "root\r", says: "# "}, greets}, ""},
		{"a shell that waits in silence", false, []scene{{after: 29 * time.Second}, {hears: interrupt, says: "# "}, greets}, ""},
		{"a writer left by a killed campaign", true, []scene{{hears: interrupt, says: "^C\r\nchurn-ended:0:armv7l:\r\n# "}, greets}, ""},
		{"the wrong password", false, []scene{{says: "board login: "}, password[0], password[1], password[0], password[1]}, "does not accept the login root"},
		{"no churn", true, []scene{{hears: interrupt, says: "# "}, {hears: "churn", says: "sh: churn: not found\r\nchurn-ended:127:armv6l:\r\n# "}}, "is not on the board\nbuild it with: CGO_ENABLED=0 GOOS=linux GOARCH=arm GOARM=6"},
		{"another prompt", false, []scene{{says: "board> "}}, "neither a login nor a prompt that matches"},
		{"silence", false, nil, "the console is silent"},
	} {
		t.Run(test.name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l, o := &Serial{Baud: 115200, Login: "root", Password: "secret", Prompt: regexp.MustCompile(`[#$] $`)}, &Options{Churn: "churn", BootLimit: time.Minute}
				l.attach(perform(t, test.script), io.Discard)
				ctx, stop := context.WithTimeout(t.Context(), o.BootLimit)
				defer stop()
				_, g, err := l.reach(ctx, o, io.Discard, test.running)
				if test.refusal == "" && (err != nil || g.Protocol != protocol) || test.refusal != "" && (err == nil || !strings.Contains(err.Error(), test.refusal)) {
					t.Errorf("%v, want %q", err, test.refusal)
				}
			})
		})
	}
}

func TestOnlyTheSameFormatsAgree(t *testing.T) {
	for name, change := range map[string]func(*greeting){
		"":         func(g *greeting) { g.Build.Platform, g.Build.Commit = "linux/arm", "another" },
		"protocol": func(g *greeting) { g.Protocol++ },
		"scratch":  func(g *greeting) { g.Build.Scratch++ },
		"witness":  func(g *greeting) { g.Build.Witness++ },
	} {
		g := greeting{protocol, build.This()}
		if change(&g); (g.agrees() == nil) != (name == "") {
			t.Errorf("with another %q: %v", name, g.agrees())
		}
	}
}

func TestWhoIsToBlameWhenSSHEnds(t *testing.T) {
	for text, rig := range map[string]bool{
		"ssh: connect to host board port 22: No route to host":             false,
		"kex_exchange_identification: read: Connection reset by peer":      false,
		"root@board: Permission denied (publickey).":                       true,
		"Host key verification failed.":                                    true,
		"sh: churn: Exec format error\nchurn-ended:126:aarch64:":           true,
		"Unable to negotiate with board port 22: no matching key exchange": true,
	} {
		if waiting, ok := errors.AsType[*notYet](new(SSH).explain(text, "churn", false)); !ok || waiting.rig != rig {
			t.Errorf("%q: %+v", text, waiting)
		}
	}
}
