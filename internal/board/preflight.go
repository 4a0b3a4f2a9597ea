package board

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
)

// A Preflight is what a new campaign finds before it cuts.
type Preflight struct {
	Volume volume.Info
	Trial
}

// Prepare runs the preflight, unless the campaign has had it.
func (b *Board) Prepare(ctx context.Context) (campaign.Subject, error) {
	if b.record == nil {
		if err := b.preflight(ctx); err != nil {
			return campaign.Subject{}, err
		}
	}
	b.prepared = true
	v := b.record.Volume
	s := campaign.Subject{Tested: []verdict.Fact{
		{Name: "board", Value: cmp.Or(b.site.Model, "unknown")},
		{Name: "kernel", Value: b.site.Kernel},
		{Name: "churn on the board", Value: b.greeting.Build.String()},
		{Name: "filesystem", Value: fmt.Sprintf("%s on %s", v.Filesystem, v.Device)},
		{Name: "mount options", Value: v.Options},
		{Name: "drive", Value: cmp.Or(v.Drive, "unknown")},
		{Name: "write cache", Value: cmp.Or(v.WriteCache, "unknown")},
	}}
	if now := b.site.Volume; b.site.Identity == b.record.Identity && !now.ReadOnly && now.Options != v.Options {
		s.Tested = append(s.Tested, verdict.Fact{Name: "mount options", Value: now.Options})
	}
	if b.Check == "" {
		s.NotChecked = []string{"structure, because no --check command was given"}
	}
	return s, nil
}

func (b *Board) preflight(ctx context.Context) error {
	switch dir, v := verdict.Name(b.Dir), b.site.Volume; {
	case b.site.Missing:
		return fmt.Errorf("there is no folder %s on the board\nmount the volume, or name another folder with --dir", dir)
	case v.Memory:
		return fmt.Errorf("%s on the board is in memory (%s), so a cut erases it and tests no drive\nmount the volume, or name a folder on it with --dir", dir, v.Filesystem)
	case v.ReadOnly:
		return fmt.Errorf("%s on the board is on a read-only volume\nif it should not be, look in the kernel log for the reason", dir)
	}
	r, err := b.ask(ctx, request{Verb: trial, Wide: b.Wide, Expect: b.site.Identity})
	if err != nil {
		return fmt.Errorf("the preflight failed: %v", err) // not a Failure, because nothing was cut
	}
	b.OnPreflight(Preflight{b.site.Volume, r.Trial})
	b.record = &record{Version: recordVersion, Identity: b.site.Identity, Volume: b.site.Volume}
	return b.record.save(b.bench.Dir)
}

func describe(v volume.Info) string {
	s := fmt.Sprintf("%s (%s %s, mounted at %s", v.Device, v.Filesystem, v.ID, v.Mount)
	if v.Drive != "" {
		s += ", " + v.Drive
	}
	return verdict.Name(s + ")")
}

// A record is what a campaign remembers of its board.
type record struct {
	Version  int         `json:"version"`
	Identity identity    `json:"identity"`
	Volume   volume.Info `json:"volume"`
	// Returned is set once the board has come back from a cut with its volume.
	Returned bool `json:"returned"`
}

const recordName, recordVersion = "board.json", 1

// loadRecord returns nil if there is none.
func loadRecord(dir string) (*record, error) {
	path := filepath.Join(dir, recordName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r := new(record)
	if json.Unmarshal(text, r) != nil || r.Version != recordVersion {
		return nil, fmt.Errorf("%s is damaged, or from a newer churn\nkeep the folder, and start a new campaign with another --out", verdict.Name(path))
	}
	return r, nil
}

func (r *record) save(dir string) error {
	folder, err := volume.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	text, _ := json.MarshalIndent(r, "", "\t")
	return campaign.Unsaved(volume.ReplaceFile(folder, recordName, append(text, '\n')))
}
