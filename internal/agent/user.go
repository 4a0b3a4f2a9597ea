package agent

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
)

// A User is someone to run commands as, and to give files to.
type User struct {
	UID, GID   int
	Groups     []uint32
	Name, Home string
}

// Invoker returns the user who called sudo, or nil if this is not root under it.
func Invoker() *User { return invoker() }

// The system's tools answer, since os/user would link the C library in.
var invoker = sync.OnceValue(func() *User {
	uid, _ := strconv.Atoi(os.Getenv("SUDO_UID"))
	gid, err := strconv.Atoi(os.Getenv("SUDO_GID"))
	if uid <= 0 || err != nil || os.Geteuid() != 0 {
		return nil
	}
	u := &User{UID: uid, GID: gid, Name: os.Getenv("SUDO_USER"), Home: "/"}
	entry, _ := exec.Command("getent", "passwd", strconv.Itoa(uid)).Output()
	if fields := strings.Split(string(entry), ":"); len(fields) > 5 {
		u.Name, u.Home = fields[0], fields[5]
	}
	groups, _ := exec.Command("id", "-G", strconv.Itoa(uid)).Output()
	for word := range strings.FieldsSeq(string(groups)) {
		if group, err := strconv.ParseUint(word, 10, 32); err == nil {
			u.Groups = append(u.Groups, uint32(group))
		}
	}
	return u
})
