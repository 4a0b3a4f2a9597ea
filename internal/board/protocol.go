package board

import (
	"time"

	"github.com/churn-project/churn/internal/build"
	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/volume"
)

// protocol is the version of the messages. The frames and the greeting stay as
// they are, so that any two churns can tell that they differ.
const protocol = 1

// greetingID is that of the reply that [Serve] begins with, unasked.
const greetingID = 0

type greeting struct {
	Protocol int
	Build    build.Info
}

type verb string

const (
	survey  verb = "survey"
	trial   verb = "trial"
	inspect verb = "inspect"
	write   verb = "write"
	list    verb = "list"
	fetch   verb = "fetch"
	reset   verb = "reset"
)

// A request is a verb and those of the fields that it needs. Paths and commands
// are bytes, because JSON would mend what is not UTF-8.
type request struct {
	Verb verb
	Dir  []byte
	// Expect is where Dir must be. Only a survey is answered if it is elsewhere.
	Expect  identity      `json:",omitzero"`
	Wide    bool          `json:",omitempty"`
	Witness string        `json:",omitempty"`
	Check   []byte        `json:",omitempty"`
	Brief   bool          `json:",omitempty"` // if all is well, the boot id or an excerpt of the kernel log will do
	Rate    int           `json:",omitempty"` // the most bytes of witness lines a second
	Limit   time.Duration `json:",omitempty"` // ends a writer that nobody cuts
	File    []byte        `json:",omitempty"`
	Offset  int64         `json:",omitempty"`
}

type reply struct {
	Error   string            `json:",omitempty"`
	Failure *campaign.Failure `json:",omitempty"`

	Greeting   greeting            `json:",omitzero"`
	Site       site                `json:",omitzero"`
	Trial      Trial               `json:",omitzero"`
	Inspection campaign.Inspection `json:",omitzero"`
	Entries    []entry             `json:",omitempty"`
	Data       []byte              `json:",omitempty"`
}

// A site is the board and the folder under test, as they are in this boot.
type site struct {
	Boot, Kernel, Model string
	// Missing is set if there is no such folder. The rest is then about the
	// nearest one above it.
	Missing  bool
	Volume   volume.Info
	Identity identity
}

// An identity tells one folder of one volume on one card from all others.
type identity struct {
	Filesystem string `json:"filesystem"`
	Volume     string `json:"volume"`
	Drive      string `json:"drive"`
	Place      uint32 `json:"place"`
}

// A Trial is what the preflight saw in a scratch of its own.
type Trial struct {
	Torn       string // the file that was torn on purpose, and found
	Seconds    float64
	Operations uint64
	// Bytes went to the drive, or only to files if the kernel does not count them.
	Bytes int64
}

// An entry is a file or a folder in the scratch.
type entry struct {
	Path   []byte
	Folder bool   `json:",omitempty"`
	Error  string `json:",omitempty"`
}
