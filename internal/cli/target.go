package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
	"github.com/urfave/cli/v3"
)

func dirFlag() cli.Flag {
	return &cli.StringFlag{Name: "dir", Usage: "the `FOLDER` on the volume under test", Value: ".", Sources: cli.EnvVars("CHURN_DIR"), Local: true, TakesFile: true}
}

// A target is the folder under test, locked.
type target struct {
	volume.Folder
	dir  string
	info volume.Info
	lock io.Closer
}

// folderOf returns the real path of the folder that the command is about.
func folderOf(c *cli.Command) (string, error) {
	given := c.String("dir")
	if given == "" {
		return "", errors.New("--dir is empty\nname a folder on the volume under test")
	}
	dir, err := filepath.Abs(given)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("the folder %s does not exist\nmount the volume, or name another folder with --dir", verdict.Name(given))
	}
	if errors.Is(err, syscall.EIO) {
		return "", shutDown(given)
	}
	return dir, err
}

// shutDown is the error for a dead mount, whose failures say nothing about what
// is on the drive.
func shutDown(dir string) error {
	return fmt.Errorf("the filesystem under %s has shut down, as it does when its drive is pulled\nunmount it and mount it again; if that does not help, look in the kernel log", verdict.Name(dir))
}

func openTarget(c *cli.Command, writes bool) (*target, error) {
	dir, err := folderOf(c)
	if err != nil {
		return nil, err
	}
	t := &target{dir: dir}
	if t.Folder, err = volume.Open(dir); err != nil {
		return nil, err
	}
	switch t.info, err = volume.Describe(dir); {
	case err != nil:
	case t.info.ShutDown:
		err = shutDown(dir)
	case writes && t.info.ReadOnly:
		err = fmt.Errorf("%s is on a read-only volume\nif it should not be, look in the kernel log for the reason", verdict.Name(dir))
	default:
		t.lock, err = scratch.Lock(dir, !writes)
	}
	if err != nil {
		t.Folder.Close()
		return nil, err
	}
	return t, nil
}

func (t *target) Close() error { return errors.Join(t.Folder.Close(), t.lock.Close()) }

// flag returns what a follow-up command needs to find the same folder.
func (t *target) flag() string {
	if here, _ := os.Getwd(); here == t.dir && os.Getenv("CHURN_DIR") == "" {
		return ""
	}
	return " --dir " + verdict.Pasteable(t.dir)
}

// explain adds the folder and a way forward to the errors that need them.
func (t *target) explain(err error) error {
	if errors.Is(err, scratch.ErrNone) {
		return fmt.Errorf("there is no scratch in %s, so nothing was checked\nmake one with: churn 60%s", verdict.Name(t.dir), t.flag())
	}
	// Typed as it stands, that would reset some other folder.
	if strings.HasSuffix(err.Error(), ": churn reset") {
		return fmt.Errorf("%w%s", err, t.flag())
	}
	return err
}

// stateFolder returns where churn keeps its few notes for this user.
func stateFolder() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("%w\nset HOME to a folder that churn may write to", err)
	}
	return filepath.Join(cache, "churn"), nil
}

// makeStateFolder is stateFolder for those who will write there.
func makeStateFolder() (string, error) {
	state, err := stateFolder()
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(state, 0o700); err != nil {
		return "", fmt.Errorf("%w\nset HOME to a folder that churn may write to", err)
	}
	return state, nil
}
