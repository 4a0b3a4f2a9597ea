// Package campaign cuts a machine's power again and again, and keeps the score.
//
// [Open] an evidence folder, and [Campaign.Run] it on a [Machine]. [Load] reads
// the folder afterwards. The folder is described in docs/relay.md.
package campaign

import (
	"context"
	"io"

	"github.com/churn-project/churn/internal/verdict"
	"github.com/churn-project/churn/internal/verify"
	"github.com/churn-project/churn/internal/witness"
)

// A Machine is something with a volume and a power switch. A campaign calls
//
//	Boot, Prepare, Inspect, and then for each cycle: Write, Cut, Boot, Inspect
//
// with Save, Reset, Boot, Inspect after a fault if it is to keep going, and Leave
// at the end. Only Cut is called while another method, Write, is running.
//
// A method returns a [*Failure] if the thing under test has failed. Any other
// error means that the rig has.
//
// The process may die at any moment, and a new Machine then takes over the same
// [Bench]. Its first Boot must come up with a volume that a cut could have left
// after the last line that Write passed on: never with an older or a half-built one.
type Machine interface {
	// Boot turns the power on, unless it is on, and waits until the machine can
	// be used. The id differs after every loss of power. If the machine decides
	// what the last cut left of its disk, it does that here, from seed, which is
	// the same when an interrupted Boot is repeated.
	Boot(ctx context.Context, seed uint64) (id string, err error)
	// Prepare says what is being tested, or refuses to test it.
	Prepare(ctx context.Context) (Subject, error)
	// Inspect asks the three questions. With a Failure, it also returns what it
	// had learnt until then.
	Inspect(ctx context.Context, seen Summary) (Inspection, error)
	// Write runs the workload and passes on its witness lines, until the writer
	// or the power is gone or ctx ends. Once Cut is called, its error is ignored.
	Write(ctx context.Context, heard func(witness.Line)) error
	// Cut turns the power off.
	Cut(ctx context.Context) error
	// Save copies the volume's evidence into a folder, durably, and Reset leaves
	// a volume without a scratch. Both may be called with the power on or off,
	// and again after an interruption.
	Save(ctx context.Context, folder string) error
	Reset(ctx context.Context) error
	// Leave ends the use of the machine, whatever state it is in.
	Leave() error
}

// A Bench is what a campaign lends to its machine.
type Bench struct {
	// Dir is a folder for the machine's own files, such as a disk image. It is
	// empty until a campaign has begun to write, and is kept from then on.
	Dir string
	// Console goes to the current cycle's console.log. It is safe for
	// concurrent use, and never fails.
	Console io.Writer
}

// A Subject is what a machine knows of the thing under test.
type Subject struct {
	// Tested names the kernel, the filesystem, its options, the drive and so on.
	Tested []verdict.Fact
	// NotChecked has a sentence for each thing that the machine cannot tell.
	NotChecked []string
}

// An Inspection is the state of the volume after a boot.
type Inspection struct {
	// Report is nil if the volume did not mount, or if it has no scratch and
	// the witness saw none.
	Report *verify.Report
	// Structure holds the findings about the volume itself.
	Structure        []verdict.Finding
	StructureChecked bool
	Recovery         Recovery
	KernelLog        string
	// InFlight is what the machine itself saw the cut interrupt, if anything.
	InFlight string
}

// Recovery says whether the kernel had to recover the volume. The zero value
// means that it is not known.
type Recovery string

const (
	Recovered    Recovery = "yes"
	NotRecovered Recovery = "no"
)

// A Failure is the thing under test failing in a way that stops a method.
type Failure struct {
	Outcome Outcome // NoBoot, ReadOnly, Crashed or Faulty
	Finding verdict.Finding
}

func (f *Failure) Error() string { return f.Finding.Detail }

// Fail returns a Failure of the volume as a whole. Output is what the machine
// last said.
func Fail(outcome Outcome, detail, output string) *Failure {
	kind := verdict.Damaged
	if outcome == NoBoot {
		kind = verdict.Unmountable
	}
	return &Failure{outcome, verdict.Finding{Kind: kind, Symptom: string(outcome), Detail: detail, Output: output}}
}
