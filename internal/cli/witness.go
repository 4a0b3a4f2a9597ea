package cli

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/volume"
	"github.com/churn-project/churn/internal/witness"
)

// resetsName is the file, in the state folder, that remembers the resets of
// scratches whose witness was a stream and so could not be told.
const resetsName = "resets.log"

// readWitness reads the log at path, or standard input for "-".
func readWitness(path string) (*witness.Log, error) {
	log := new(witness.Log)
	var in io.Reader = os.Stdin
	if path != "-" {
		f, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read the witness log: %w", err)
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil && info.Mode()&fs.ModeDevice != 0 {
			return nil, fmt.Errorf("%s is a device, and --witness takes a log that was captured from one", verdict.Name(path))
		}
		in = f
	}
	if _, err := log.ReadFrom(in); err != nil {
		return nil, fmt.Errorf("cannot read the witness log: %w", err)
	}
	if state, err := stateFolder(); err == nil {
		if resets, err := os.Open(filepath.Join(state, resetsName)); err == nil {
			defer resets.Close()
			log.ReadFrom(resets)
		}
	}
	return log, nil
}

// A channel is where a run's witness lines go.
type channel struct {
	path    string       // absolute, or "-" for anything that cannot be read back
	earlier *witness.Log // what it already holds, if it is a file
	open    func() (io.Writer, error)
}

// openChannel checks the --witness of a run on the volume v.
func (a *app) openChannel(path string, v volume.Info) (c channel, err error) {
	if path == "-" {
		if a.json {
			return c, errors.New("--json and --witness - both want standard output\ngive --witness a file")
		}
		if there, err := volume.Describe("/dev/stdout"); err == nil && (there.Same(v) || there.SameDrive(v)) {
			a.Printf("churn: WARNING: standard output is on the drive under test, so a cut can take the witness back in time too")
		}
		return channel{path: "-", open: func() (io.Writer, error) { return a.Console, nil }}, nil
	}
	if path, err = filepath.Abs(path); err != nil {
		return c, err
	}
	c = channel{path: "-", open: func() (io.Writer, error) { return witness.OpenFile(path) }}
	existing := path
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		if _, err := os.Lstat(path); err == nil {
			return c, fmt.Errorf("the witness %s is a link to nothing", verdict.Name(path))
		}
		existing = filepath.Dir(path)
	case err != nil:
		return c, err
	case info.Mode()&(fs.ModeCharDevice|fs.ModeNamedPipe) != 0:
		return c, nil
	case !info.Mode().IsRegular():
		return c, fmt.Errorf("the witness %s is not a file, a serial port or a pipe", verdict.Name(path))
	default:
		if c.earlier, err = readWitness(path); err != nil {
			return c, err
		}
	}
	there, err := volume.Describe(existing)
	if err != nil {
		return c, fmt.Errorf("cannot write the witness log: %w", err)
	}
	if there.Same(v) {
		return c, fmt.Errorf("the witness %s is on the volume under test, where a cut would take it too\nput it on another drive, or use --witness - and capture that on another machine", verdict.Name(path))
	}
	if there.SameDrive(v) {
		a.Printf("churn: WARNING: the witness is on another partition of the drive under test, so a cut can take it back in time too")
	}
	if there.Memory {
		a.Printf("churn: WARNING: the witness is in memory, so it outlasts a cut to the drive but not one to this machine")
	}
	c.path = path
	return c, nil
}
