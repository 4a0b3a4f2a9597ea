package schedule

// A Permit bounds what an operation in flight may leave in the file that it
// changes, beyond the file as it was and the file as it will be. This is the
// table of docs/findings.md. It grows only with a source that allows the outcome.
type Permit struct {
	MinSize, MaxSize int64
	// Old allows blocks of the former content, anywhere. Blocks of the new
	// content are always allowed, which covers all that op leaves unchanged.
	Old bool
	// Zeros are allowed from ZerosFrom on.
	Zeros     bool
	ZerosFrom int64
	// Bytewise lets old and new meet inside a block.
	Bytewise bool
}

// Permits returns what op may leave at op.Path, given the entry before and
// after it. It returns false for operations that are all or nothing.
func (op *Op) Permits(before, after *Entry) (Permit, bool) {
	switch op.Kind {
	case Rewrite:
		return Permit{MaxSize: after.Size, Zeros: true}, true
	case Append:
		return Permit{MinSize: before.Size, MaxSize: after.Size, Zeros: true, ZerosFrom: before.Size}, true
	case Overwrite:
		// mmap(2) lets the kernel write a shared page back at any moment,
		// including halfway through the program's stores to it.
		return Permit{MinSize: after.Size, MaxSize: after.Size, Old: true, Bytewise: op.Route == Mapped}, true
	case Truncate:
		// The rest of the last block is zeroed before the new size is
		// committed: xfs_setattr_size, ext4_block_truncate_page.
		short, long := min(before.Size, after.Size), max(before.Size, after.Size)
		return Permit{MinSize: short, MaxSize: long, Old: true}, true
	}
	return Permit{}, false
}
