package qemu

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
)

// A Crash is the end of a guest whose kernel panicked, reset the machine or hung.
type Crash struct {
	Detail  string
	Console string // its last words
}

func (c *Crash) Error() string { return strings.TrimSpace(c.Detail + "\n" + c.Console) }

// lastWords is enough of a console for an oops with its call trace.
const lastWords = 16 << 10

// A console keeps the end of what is written to it.
type console struct {
	mu   sync.Mutex
	text []byte
}

func (c *console) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.text = append(c.text, p...)
	c.text = c.text[max(0, len(c.text)-lastWords):]
	return len(p), nil
}

func (c *console) String() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.TrimSpace(strings.ReplaceAll(string(c.text), "\r", ""))
}

var (
	// An oops comes before the panic that it causes, and says more.
	oops = regexp.MustCompile(`(kernel BUG at|BUG: (?:kernel|unable)|general protection fault|Kernel panic - not syncing:).*`)
	// These are churn's own failures, and those of the host.
	notTheKernel = regexp.MustCompile(`Attempted to kill init|System is deadlocked on memory|terminating on signal`)
)

// explain says why QEMU ended. Killed is the reason for killing it, if it was.
// A panic that had begun by then still counts.
func (c *console) explain(state *os.ProcessState, killed error) error {
	text := c.String()
	switch cause := oops.FindString(text); {
	case cause != "" && !notTheKernel.MatchString(cause):
		return &Crash{"the guest's kernel panicked: " + cause, text}
	case killed != nil:
		return killed
	case !state.Success():
		return fmt.Errorf("%s ended (%s)\n%s", Command, state, text)
	case notTheKernel.MatchString(text):
		return fmt.Errorf("the guest was stopped, and not by a fault of its kernel\n%s", text)
	}
	return &Crash{"the guest's kernel reset the machine", text}
}
