package board

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
)

// piece is how much of a file one message carries.
const piece = 256 << 10

// list returns what is in the scratch. A folder precedes its content.
func (j *job) list() (entries []entry) {
	fs.WalkDir(os.DirFS(j.dir), scratch.Name, func(name string, d fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case err != nil:
			entries = append(entries, entry{Path: []byte(name), Error: err.Error()})
		default:
			entries = append(entries, entry{Path: []byte(name), Folder: d.IsDir()})
		}
		return nil
	})
	return entries
}

func (j *job) fetch() ([]byte, error) {
	f, err := j.folder.Open(string(j.File), volume.Read)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := volume.Buffer(piece)
	n, err := f.ReadAt(data, j.Offset)
	if err == io.EOF {
		err = nil
	}
	return data[:n], err
}

// Save copies the scratch, so that "churn verify" can be run on the folder.
// What the board cannot read is named in not-saved.txt.
func (b *Board) Save(ctx context.Context, dir string) error {
	if _, err := b.Boot(ctx, 0); err != nil {
		return err
	}
	listing, err := b.ask(ctx, request{Verb: list})
	if err != nil {
		return err
	}
	folder, err := volume.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	var unread strings.Builder
	folders := []string{"."}
	for _, e := range listing.Entries {
		switch name := string(e.Path); {
		case e.Error != "":
		case !filepath.IsLocal(name) || name != path.Clean(name) || !strings.HasPrefix(name+"/", scratch.Name+"/"):
			e.Error = "has a name that cannot be used here"
		case e.Folder:
			if err = folder.Mkdir(name); errors.Is(err, fs.ErrExist) {
				err = nil
			}
			folders = append(folders, name)
		default:
			e.Error, err = b.copy(ctx, folder, name)
		}
		if err != nil {
			return err
		}
		if e.Error != "" {
			fmt.Fprintf(&unread, "%s: %s\n", verdict.Name(string(e.Path)), verdict.Name(e.Error))
		}
	}
	if unread.Len() > 0 {
		err = volume.WriteFile(folder, "not-saved.txt", []byte(unread.String()))
	}
	for _, name := range slices.Backward(folders) {
		err = cmp.Or(err, volume.SyncNames(folder, name))
	}
	return err
}

// copy fetches a file, or as much of it as the board can read, and says why not more.
func (b *Board) copy(ctx context.Context, to volume.Folder, name string) (unread string, err error) {
	f, err := to.Open(name, volume.Create)
	if err != nil {
		return "", err
	}
	defer f.Close()
	for at := int64(0); ; at += piece {
		r, err := b.ask(ctx, request{Verb: fetch, File: []byte(name), Offset: at})
		if r.Site.Boot == "" && (r.Failure != nil || r.Error != "") { // the right volume, and a file that it cannot give
			unread = err.Error()
		} else if err != nil {
			return "", err
		}
		if _, err := f.WriteAt(r.Data, at); err != nil {
			return "", err
		}
		if len(r.Data) < piece {
			return unread, f.Sync()
		}
	}
}
