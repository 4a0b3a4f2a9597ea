package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/churn-project/churn/internal/campaign"
	"github.com/churn-project/churn/internal/report"
	"github.com/churn-project/churn/internal/sweep"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/urfave/cli/v3"
)

// reportFlags are the flags of a command that can leave reports. It hands its
// result to the app's [reports], and [Main] does the rest.
func reportFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "html", Usage: "write the result to `FILE` as a page that needs no other file", TakesFile: true},
		&cli.StringFlag{Name: "junit", Usage: "write the result to `FILE` as JUnit XML, for CI", TakesFile: true},
	}
}

// A reportFile is what one of [reportFlags] names.
type reportFile struct {
	flag, path string
	render     func(*report.Document, io.Writer) error
	// late is set for a new file in --out, which a command must find empty.
	late bool
}

// reportForms has JUnit last, so that it can tell of a page that was not written.
var reportForms = []reportFile{{flag: "html", render: (*report.Document).HTML}, {flag: "junit", render: (*report.Document).JUnit}}

// reports are the files that a command was asked for. From before its work until
// its exit status is known they say that it did not finish, so that no way of
// ending leaves an earlier run's answer, or a pass that was not earned.
type reports struct {
	claimed  bool
	files    []reportFile
	document func() *report.Document // nil until there is a result
}

func (r *reports) ofSweep(result *sweep.Result) {
	r.document = func() *report.Document { return report.OfSweep(result) }
}

// ofCampaign takes the result of a campaign that has just run. That has the last
// word, since it may hold a fault that could not be saved; the folder adds the cycles.
func (r *reports) ofCampaign(result *campaign.Result) {
	r.document = func() *report.Document {
		whole := *result
		if saved, err := campaign.Load(result.Evidence); err != nil {
			whole.Notes = append(slices.Clone(whole.Notes), "the cycles could not be read back: "+err.Error())
		} else if whole.Cycles = saved.Cycles; maps.Equal(saved.Outcomes, result.Outcomes) {
			whole.Findings = saved.Findings
		}
		return report.OfCampaign(&whole)
	}
}

// wrap makes a command that has [reportFlags] claim its files first.
func (r *reports) wrap(c *cli.Command) {
	if action := c.Action; slices.ContainsFunc(c.Flags, func(f cli.Flag) bool { return f.Names()[0] == "html" }) {
		c.Action = func(ctx context.Context, c *cli.Command) error {
			if err := r.claim(c); err != nil {
				return err
			}
			return action(ctx, c)
		}
	}
}

func (r *reports) claim(c *cli.Command) (refusal error) {
	r.claimed = true
	for _, f := range reportForms {
		if f.path = c.String(f.flag); !c.IsSet(f.flag) {
			continue
		}
		err := f.claim(c.String("out"), r.files)
		if refusal = cmp.Or(refusal, err); err == nil {
			r.files = append(r.files, f)
		}
	}
	return refusal
}

// claim proves that the file can be written, by writing it.
func (f *reportFile) claim(out string, others []reportFile) error {
	path, _ := filepath.Abs(f.path)
	folder, _ := filepath.Abs(out)
	within, _ := filepath.Rel(folder, path)
	_, missing := os.Lstat(f.path)
	f.late = out != "" && filepath.IsLocal(within) && missing != nil
	switch {
	case strings.TrimSpace(f.path) == "" || f.path == "-" || os.IsPathSeparator(f.path[len(f.path)-1]) || out != "" && within == ".":
		return fmt.Errorf("--%s takes the name of a file, not %q", f.flag, f.path)
	case slices.ContainsFunc(others, func(o reportFile) bool { other, _ := filepath.Abs(o.path); return other == path }):
		return errors.New("--html and --junit name the same file")
	case f.late && !namedLikeReport(f.path):
		return fmt.Errorf("--%s %s could take the place of evidence in --out\nend its name in .html or .xml", f.flag, verdict.Name(f.path))
	}
	unfinished := new(report.Document)
	unfinished.Stopped(errors.New("churn is still running, or was killed"))
	made, err := f.write(unfinished)
	if f.late {
		for _, path := range slices.Backward(made) {
			os.Remove(path)
		}
	}
	return err
}

func namedLikeReport(path string) bool {
	return slices.Contains([]string{".html", ".htm", ".xml"}, strings.ToLower(filepath.Ext(path)))
}

// head returns the first bytes of a plain file.
func head(path string) []byte {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, 128))
	return text
}

// write replaces the file, whole or not at all, and returns what it made.
func (f reportFile) write(d *report.Document) (made []string, err error) {
	// A slip of the hand must not cost an image, a log or a device's node.
	if info, err := os.Lstat(f.path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("--%s %s is not a plain file\nname a file to make or replace", f.flag, verdict.Name(f.path))
	} else if err == nil && info.Size() > 0 && !namedLikeReport(f.path) && !report.IsOurs(head(f.path)) {
		return nil, fmt.Errorf("--%s %s exists and is no report, so it is left alone\nname a new file, or one that ends in .html or .xml", f.flag, verdict.Name(f.path))
	}
	var text bytes.Buffer
	if err = f.render(d, &text); err == nil && f.late {
		made, err = makeFolders(filepath.Dir(f.path))
	}
	if err == nil {
		err = replace(f.path, text.Bytes())
	}
	if err != nil {
		if old := head(f.path); report.IsOurs(old) && os.Remove(f.path) != nil {
			os.Truncate(f.path, 0) // in a folder that takes no changes
		}
		return made, fmt.Errorf("cannot write --%s %s: %w\nname a file in a folder that exists, is yours to write and has room", f.flag, verdict.Name(f.path), cmp.Or(errors.Unwrap(err), err))
	}
	return append(made, f.path), nil
}

// makeFolders is [os.MkdirAll] that returns what it made, the outermost first.
func makeFolders(dir string) (made []string, err error) {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || dir == filepath.Dir(dir) {
		return nil, err
	}
	if made, err = makeFolders(filepath.Dir(dir)); err == nil {
		err = os.Mkdir(dir, 0o777)
	}
	if err != nil {
		return made, err
	}
	sweep.Give(dir)
	return append(made, dir), nil
}

func replace(path string, text []byte) error {
	folder, _ := filepath.Split(path)
	draft := folder + ".churn-report-" + rand.Text()
	file, err := os.OpenFile(draft, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	sweep.Give(draft)
	_, err = file.Write(text)
	if err = cmp.Or(err, file.Sync(), file.Close()); err == nil {
		err = os.Rename(draft, path)
	}
	if err != nil {
		os.Remove(draft)
	}
	return err
}

// finish writes the reports of a command that has ended with err, and returns
// what it ends with now.
func (r *reports) finish(w io.Writer, args []string, err error) error {
	if !r.claimed && err != nil {
		r.files = staleReports(args)
	}
	if len(r.files) == 0 {
		return err
	}
	d := new(report.Document)
	if r.document != nil {
		d = r.document()
	}
	if err != nil && err != errFault {
		d.Stopped(err)
	}
	_, faulty := errors.AsType[faultError](err)
	faulty = faulty || err == errFault
	for _, f := range r.files {
		if f.late && r.document == nil {
			continue // or the next try would find --out in use
		}
		_, unwritten := f.write(d)
		if unwritten == nil {
			if r.document != nil {
				fmt.Fprintf(w, "churn: wrote %s\n", verdict.Name(f.path))
			}
			continue
		}
		if d.Stopped(unwritten); err == errFault {
			err = nil
		}
		if err = errors.Join(err, unwritten); faulty {
			err = faultError{err}
		}
	}
	return err
}

// staleReports returns the earlier reports that a command line names, for when
// it could not be parsed.
func staleReports(args []string) (files []reportFile) {
	for i, arg := range args {
		name, path, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) {
			path = args[i+1]
		}
		for _, f := range reportForms {
			if f.path = path; (name == "--"+f.flag || name == "-"+f.flag) && report.IsOurs(head(path)) {
				files = append(files, f)
			}
		}
	}
	return files
}
