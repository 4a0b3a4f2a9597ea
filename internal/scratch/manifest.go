// Package scratch looks after churn's folder on the volume under test: what
// is in it, whose it is, and who is using it.
//
// Start with [Lock], then [Open]. The format is in docs/formats.md.
package scratch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"strconv"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/witness"
)

const (
	// Name is the name of the scratch inside the folder under test.
	Name = "churn-scratch"
	// ManifestName is the name of the manifest inside the scratch.
	ManifestName = "churn-manifest.json"
	// Version covers the manifest, the schedule and the stamps.
	Version = 1
	// Checkpoint is the most operations that the rotation runs ahead of the
	// manifest: well under its period, so its files pin down the rest.
	Checkpoint = 8192
)

// A Manifest holds the parameters of the schedule and a floor under its progress.
type Manifest struct {
	Version  int                  `json:"version"`
	ID       ID                   `json:"scratch"`
	Run      witness.Run          `json:"run"`
	Finished bool                 `json:"finished"`
	Lanes    [schedule.Lanes]Lane `json:"lanes"`
	Wide     *schedule.Params     `json:"wide,omitempty"`
	// Cold is the last request for cold files, as it was typed.
	Cold string `json:"cold,omitempty"`
	// VolatileNames is set if the volume cannot make names durable.
	VolatileNames bool `json:"volatile_names,omitempty"`
	// Witnesses are the logs to tell of a reset; "-" stands for any stream.
	Witnesses []string `json:"witnesses,omitempty"`
}

// A Lane is the manifest's record of one lane.
type Lane struct {
	Used  bool   `json:"used,omitempty"`
	Start uint64 `json:"start,omitempty"` // where the last run found it
	Acked uint64 `json:"acked,omitempty"`
	// Settled means that Acked is exact and nothing is in flight.
	Settled bool `json:"settled,omitempty"`
}

// An ID names a scratch from its creation to its reset.
type ID uint64

func (id ID) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "%016x", uint64(id)), nil }

func (id *ID) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(string(text), 16, 64)
	*id = ID(n)
	return err
}

// Params returns the parameters of the scratch's schedule.
func (m *Manifest) Params() (p schedule.Params) {
	if m.Wide != nil {
		p = *m.Wide
	}
	p.Scratch = uint64(m.ID)
	return p
}

// Started returns where the last run found each lane.
func (m *Manifest) Started() (p schedule.Progress) {
	for id, lane := range m.Lanes {
		p[id] = lane.Start
	}
	return p
}

// The checksum is the object's last field, and covers all that precedes it.
const checksumField = `,"crc32":"`

func seal(body []byte) []byte {
	return fmt.Appendf(bytes.Clone(body), "%s%08x\"}\n", checksumField, crc32.ChecksumIEEE(body))
}

// Save replaces the manifest in a scratch, durably.
func (m *Manifest) Save(scratch volume.Folder) error {
	text, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return volume.ReplaceFile(scratch, ManifestName, seal(text[:len(text)-1]))
}

// ErrNewer is returned for a scratch that must not be touched or judged.
var ErrNewer = errors.New("a newer churn made this scratch")

var (
	ErrNoManifest = errors.New("the manifest is missing")
	ErrGarbled    = errors.New("the manifest is garbled")
	ErrEmpty      = errors.New("the manifest is empty or zeroed")
	ErrUnreadable = errors.New("the manifest cannot be read")
)

// Load reads the manifest of a scratch. Damage to it is told by the errors above.
func Load(scratch volume.Folder) (*Manifest, error) { return load(scratch, ManifestName) }

func load(scratch volume.Folder, name string) (*Manifest, error) {
	text, err := volume.ReadFile(scratch, name, 1<<20)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, ErrNoManifest
	case errors.Is(err, volume.ErrIrregular), errors.Is(err, volume.ErrFolder), errors.Is(err, fs.ErrPermission):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrUnreadable, err)
	}
	return decode(text)
}

func decode(text []byte) (*Manifest, error) {
	if len(bytes.Trim(text, "\x00")) == 0 {
		return nil, ErrEmpty
	}
	// A newer format may differ in everything else, the checksum included.
	var m Manifest
	err := json.Unmarshal(text, &m)
	if m.Version > Version {
		return nil, fmt.Errorf("%w: it has format version %d, and this churn knows up to %d\nupgrade churn to use it", ErrNewer, m.Version, Version)
	}
	end := bytes.LastIndex(text, []byte(checksumField))
	if err != nil || end < 0 || !bytes.Equal(text, seal(text[:end])) || !m.valid() {
		return nil, ErrGarbled
	}
	return &m, nil
}

func (m *Manifest) valid() bool {
	for id, lane := range m.Lanes {
		if lane.Acked >= 1<<62 || lane.Used && schedule.ID(id) != schedule.Rotation && m.Wide == nil {
			return false
		}
	}
	return m.Version == Version && m.Lanes[schedule.Rotation].Used && (m.Wide == nil || m.Wide.Valid())
}
