package writer

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/churn-project/churn/internal/schedule"
	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/stamp"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/pattern"
)

// A Torn file holds one generation up to Offset and another from there on.
type Torn struct {
	File   string `json:"file"`
	First  uint8  `json:"first_generation"`
	Second uint8  `json:"second_generation"`
	Offset int    `json:"offset"`
}

// Tear makes one file of the scratch in parent a durable mix of two
// generations. It spares the files that already show a fault.
func Tear(ctx context.Context, parent volume.Folder) (Torn, error) {
	report, err := verify.Scratch(ctx, parent, verify.Options{})
	if err != nil {
		return Torn{}, err
	}
	folder, err := scratch.Open(parent)
	if err != nil {
		return Torn{}, err
	}
	defer folder.Close()
	rotation := schedule.Params{}.Lane(schedule.Rotation)
	var victim string
	var data []byte
	for _, name := range rotation.Paths[:schedule.Files] {
		if slices.ContainsFunc(report.Findings, func(f verdict.Finding) bool { return f.File == path.Join(scratch.Name, name) }) {
			continue
		}
		content, err := volume.ReadFile(folder, name, int(rotation.Largest))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Torn{}, err
		}
		if victim == "" || len(content) > len(data) {
			victim, data = name, content
		}
	}
	if victim == "" {
		return Torn{}, errors.New("every file already shows a fault, so none is left to tear\nstart afresh with: churn reset")
	}
	// A run that was cut early may have left nothing that spans two blocks.
	data = append(data, make([]byte, max(0, 2*stamp.Size-len(data)))...)
	t := Torn{File: path.Join(scratch.Name, victim), First: pattern.ByteAt(data[0], 0), Offset: stamp.Size}
	t.Second = pattern.ByteAt(t.First, 37)
	pattern.Fill(data, t.First)
	pattern.Fill(data[t.Offset:], pattern.ByteAt(t.Second, uint64(t.Offset)))
	// In place, so that a full volume cannot leave the file empty instead.
	f, err := folder.Open(victim, volume.Create)
	if err != nil {
		return Torn{}, err
	}
	defer f.Close()
	if _, err := f.WriteAt(data, 0); err != nil {
		return Torn{}, err
	}
	if err := volume.Synced(victim, f.Sync()); err != nil {
		return Torn{}, err
	}
	return t, volume.SyncNames(folder, ".")
}
