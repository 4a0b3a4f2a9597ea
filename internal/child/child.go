// Package child has what the programs that churn starts have in common.
//
// [Bind] a command to churn's life, reach it through a [SocketPair], and keep
// its last words in a [Tail].
package child

// A Tail keeps the end of what is written to it.
type Tail struct {
	Limit int // in bytes
	kept  []byte
}

func (t *Tail) Write(b []byte) (int, error) {
	if t.kept = append(t.kept, b...); len(t.kept) > 2*t.Limit {
		t.kept = append(t.kept[:0], t.kept[len(t.kept)-t.Limit:]...)
	}
	return len(b), nil
}

func (t *Tail) String() string { return string(t.kept[max(0, len(t.kept)-t.Limit):]) }
