package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/churn-project/churn/internal/scratch"
	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/witness"
	"github.com/urfave/cli/v3"
)

func (a *app) reset() *cli.Command {
	return &cli.Command{
		Name:      "reset",
		UsageText: "churn reset",
		Usage:     "remove what churn made in the folder, and nothing else",
		Metadata:  example("churn reset --dir /mnt/sd"),
		Description: "A scratch that a witness saw and that is gone counts as lost, so reset tells the\n" +
			"logs that the manifest names. If the manifest is lost too, name the log.",
		Flags: []cli.Flag{
			dirFlag(),
			&cli.StringFlag{Name: "witness", Usage: "also note the reset in `LOG`", TakesFile: true},
		},
		Action: func(_ context.Context, c *cli.Command) error {
			if _, _, err := operands(c); err != nil {
				return err
			}
			t, err := openTarget(c, true)
			if err != nil {
				return err
			}
			defer t.Close()
			named := c.String("witness")
			var seen []*witness.History
			if named != "" {
				log, err := readWitness(named)
				if err != nil {
					return err
				}
				seen = log.At(t.info.Place())
			}
			told := named != ""
			removal, err := scratch.Reset(t, func(m *scratch.Manifest) {
				told = true
				for _, log := range m.Witnesses {
					a.noteReset(log, witness.Line{Verb: witness.Reset, Place: t.info.Place(), Scratch: uint64(m.ID), Run: m.Run})
				}
			})
			none := errors.Is(err, scratch.ErrNone)
			if err != nil && !none {
				return err
			}
			for _, h := range seen {
				a.noteReset(named, witness.Line{Verb: witness.Reset, Place: t.info.Place(), Scratch: h.Scratch})
			}
			return a.answer(struct {
				Version int `json:"version"`
				scratch.Removal
			}{verdict.JSONVersion, removal}, func() {
				switch where := verdict.Name(filepath.Join(t.dir, scratch.Name)); {
				case none:
					a.Printf("churn reset: there is no %s, so nothing was removed", where)
				case len(removal.Kept) > 0:
					a.Printf("churn reset: removed churn's files from %s", where)
					a.Printf("churn reset: kept the folder for what is not churn's: %s", verdict.Name(strings.Join(removal.Kept, ", ")))
				default:
					a.Printf("churn reset: removed %s", where)
				}
				if !told {
					a.Printf("churn reset: if a witness log counts a scratch here as lost, clear that with: churn reset%s --witness LOG", t.flag())
				}
			})
		},
	}
}

// noteReset appends a reset line to a log, provided that the log knows the
// scratch: its path may have come from the volume under test. A stream cannot
// be reached, so its line is printed, for a console's capture, and remembered.
func (a *app) noteReset(path string, line witness.Line) {
	if path != "-" {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			if log, err := readWitness(path); err == nil && log.Of(line.Scratch) != nil && appendLine(path, line) == nil {
				return
			}
		}
	}
	io.WriteString(a, line.String())
	state, err := makeStateFolder()
	if err == nil {
		err = appendLine(filepath.Join(state, resetsName), line)
	}
	if err != nil {
		a.Printf("churn reset: add the line above to the witness log, or start a new log: it would count this scratch as lost")
	}
}

func appendLine(path string, line witness.Line) error {
	f, err := witness.OpenFile(path)
	if err != nil {
		return err
	}
	_, err = f.Write(line.Append(nil))
	return errors.Join(err, f.Close())
}
