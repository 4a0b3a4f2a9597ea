package tree

import (
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/churn-project/churn/internal/verdict"
)

// A Change is what a program did to a folder.
type Change struct {
	before, after Snapshot
	names         []string
}

// Between returns the change from one snapshot to another.
func Between(before, after Snapshot) *Change {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	return &Change{before, after, slices.Compact(names)}
}

// Files returns how many names the change touches.
func (c *Change) Files() (n int) {
	for _, name := range c.names {
		if b, a := c.before[name], c.after[name]; !same(b, a) || b.Mode != a.Mode || b.Inode != a.Inode {
			n++
		}
	}
	return n
}

// Judged reports whether a name exists before or after, as a temporary one does not.
func (c *Change) Judged(name string) bool { return c.before[name] != nil || c.after[name] != nil }

// Incomplete is the symptom of the loss that a torn file also is, once the
// program has exited.
const Incomplete = "incomplete after exit"

// Judge returns a finding for each symptom that a state shows, and the names of
// the temporary files that are in it.
func (c *Change) Judge(state Snapshot, exited bool) (findings []verdict.Finding, temporary []string) {
	var others []int
	found := func(kind verdict.Kind, symptom, name string, v versions) {
		if i := slices.IndexFunc(findings, func(f verdict.Finding) bool { return f.Kind == kind && f.Symptom == symptom }); i >= 0 {
			others[i]++
			return
		}
		f := verdict.Finding{Kind: kind, Symptom: symptom, File: name, Detail: v.detail(kind), Cause: v.cause(kind, symptom), Map: v.spans()}
		findings, others = append(findings, f), append(others, 0)
	}
	for _, name := range c.names {
		switch v := (versions{c.before[name], c.after[name], state[name]}); {
		case same(v.got, v.new):
			if exited && v.got != nil && v.got.Mode != v.new.Mode {
				found(verdict.Lost, "old permissions", name, v)
			}
		case v.got != nil && v.got.Err != "":
			found(verdict.Unreadable, "read error", name, v)
		case same(v.got, v.old):
			if exited {
				found(verdict.Lost, v.symptom(), name, v)
			}
		default:
			if found(verdict.Torn, v.symptom(), name, v); exited {
				found(verdict.Lost, Incomplete, name, v)
			}
		}
	}
	for i, n := range others {
		if n > 0 {
			findings[i].Detail += fmt.Sprintf(" (and likewise %s)", verdict.Count(n, "other file"))
		}
	}
	for name := range state {
		if !c.Judged(name) {
			temporary = append(temporary, name)
		}
	}
	return findings, temporary
}

// Resaved returns a file that looks like a whole version of itself, though
// neither the first nor the last. In a state that a flush left, with nothing
// dropped, that is the program's own doing.
func (c *Change) Resaved(state Snapshot) (name string, found bool) {
	for _, name := range c.names {
		v := versions{c.before[name], c.after[name], state[name]}
		if v.got == nil || v.got.Size == 0 || same(v.got, v.old) || same(v.got, v.new) {
			continue
		}
		spans := v.spans()
		// With the old size, it may be the new data under an inode that lags.
		lagging := v.old != nil && v.got.Size == v.old.Size && (v.new == nil || v.got.Size != v.new.Size || !has(spans, verdict.Foreign))
		if !lagging && !has(spans, verdict.Zeros) {
			return name, true
		}
	}
	return "", false
}

func has(spans []verdict.Span, holds verdict.Holds) bool {
	return slices.ContainsFunc(spans, func(s verdict.Span) bool { return s.Holds == holds })
}

// versions are one name before the run, after it, and in a crash state.
type versions struct{ old, new, got *File }

// The symptoms.
const (
	missing = "missing"
	back    = "a deleted file is back"
	old     = "old content"
	empty   = "empty"
	zeros   = "zeros"
	short   = "short"
	mix     = "a mix"
)

func (v versions) symptom() string {
	switch spans := v.spans(); {
	case v.got == nil:
		return missing
	case same(v.got, v.old) && v.new == nil:
		return back
	case same(v.got, v.old):
		return old
	case v.got.Size == 0 && v.got.Mode.IsRegular():
		return empty
	case has(spans, verdict.Old):
		return mix
	case has(spans, verdict.Zeros):
		return zeros
	case has(spans, verdict.Missing):
		return short
	}
	return mix
}

// spans maps the file block by block.
func (v versions) spans() (spans []verdict.Span) {
	var at, size int64
	if v.got != nil {
		size = v.got.Size
	}
	extend := func(to int64, holds verdict.Holds) {
		if to = min(to, size); to > at {
			spans, at = verdict.Extend(spans, at, to, holds), to
		}
	}
	// Zeros are as they should be wherever the new file has them too.
	zerosTo := func(to int64) {
		for _, b := range v.new.between(at, to) {
			extend(b.N*block, verdict.New)
			extend((b.N+1)*block, verdict.Zeros)
		}
		if v.new != nil {
			extend(min(to, v.new.Size), verdict.New)
		}
		extend(to, verdict.Zeros)
	}
	for _, b := range v.got.between(0, size) {
		zerosTo(b.N * block)
		holds := verdict.Foreign
		switch cutShort := v.new != nil && size < v.new.Size && (b.N+1)*block > size; {
		case v.new.holds(b):
			holds = verdict.New
		case v.old.holds(b):
			holds = verdict.Old
		case cutShort && strings.HasPrefix(v.new.Head, v.got.Head): // its checksum cannot tell
			holds = verdict.New
		}
		extend((b.N+1)*block, holds)
	}
	if zerosTo(size); v.new != nil {
		spans = verdict.Extend(spans, size, v.new.Size, verdict.Missing)
	}
	return spans
}

// between returns the blocks that begin in a range of bytes.
func (f *File) between(from, to int64) []Block {
	if f == nil || from >= to {
		return nil
	}
	first := func(offset int64) int {
		i, _ := slices.BinarySearchFunc(f.Blocks, offset, func(b Block, offset int64) int { return int(max(-1, min(1, b.N*block-offset))) })
		return i
	}
	return f.Blocks[first(from):first(to)]
}

func (v versions) detail(kind verdict.Kind) string {
	switch {
	case kind == verdict.Unreadable:
		return "cannot be read: " + v.got.Err
	case same(v.got, v.new):
		return fmt.Sprintf("has the mode %v after the program exited, instead of %v", v.got.Mode, v.new.Mode)
	}
	what := map[string]string{
		missing: "is missing", back: "is back", empty: "is empty", old: "has its old content, " + v.got.String() + ",",
		zeros: "has zeros in place of data, " + v.got.String() + ",", short: "is short, " + v.got.String() + ",", mix: "is a mix, " + v.got.String() + ",",
	}[v.symptom()]
	if kind == verdict.Lost {
		return fmt.Sprintf("%s after the program exited; it should be %v", what, v.new)
	}
	return fmt.Sprintf("%s; it should be %v as before the run, or %v as after it", strings.TrimSuffix(what, ","), v.old, v.new)
}

func (f *File) String() string {
	switch {
	case f == nil:
		return "absent"
	case f.Mode.IsDir():
		return "a folder"
	case f.Mode.Type() == fs.ModeSymlink:
		return fmt.Sprintf("a link to %q", f.Head)
	case !f.Mode.IsRegular():
		return "a special file"
	case f.Size > head:
		return fmt.Sprintf("%d bytes beginning %q", f.Size, f.Head[:min(len(f.Head), head/2)])
	}
	return fmt.Sprintf("%q", f.Head)
}

func (v versions) cause(kind verdict.Kind, symptom string) string {
	inPlace := v.old != nil && v.new != nil && v.old.Inode == v.new.Inode
	switch {
	case kind == verdict.Unreadable:
		return ""
	case same(v.old, v.new) && inPlace && symptom != "old permissions":
		return "the file was rewritten in place with the same content, or the filesystem damaged a file that nobody touched"
	case symptom == "old permissions", symptom == old && inPlace:
		return "the file was not synced after the change: fsync it before exiting"
	case symptom == old:
		return "the folder was not synced after the rename: fsync it before exiting"
	case symptom == back:
		return "the folder was not synced after the delete: fsync it before exiting"
	case v.got == nil && v.old == nil:
		return "the folder was not synced after the file got its name: fsync the file, then the folder"
	case v.got == nil:
		return "the old file was removed before the new one had its name: rename the new one over it"
	case inPlace:
		return "the file was rewritten in place: write a temporary file, fsync it, and rename it over the old one"
	case v.old == nil:
		return "the file had its name before its data was synced: write a temporary file, fsync it, then rename it"
	}
	return "the data was not synced before the rename: fsync the temporary file first"
}
