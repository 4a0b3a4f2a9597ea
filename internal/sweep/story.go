package sweep

import (
	"bytes"
	"sort"
	"strconv"
	"strings"

	"github.com/churn-project/churn/internal/crash"
	"github.com/churn-project/churn/internal/trace"
	"github.com/churn-project/churn/internal/witness"
)

// The marks that churn puts in a log, besides witness lines. With them, a
// recording can be judged with nothing else at hand.
const (
	markRun     = "churn:run"     // a program starts, in the folder workDir
	markPrinted = "churn:out"     // and then some of its output, quoted
	markResaved = "churn:resaved" // and then a name that it saved more than once, quoted
	markExit    = "churn:exit"
	// After markAgain the log puts the base back, and holds a second run, in which
	// the volume was synced at each markStep.
	markAgain, markStep = "churn:again", "churn:step"

	workDir = "work"
	// markBytes is the most text that fits a mark once it is quoted.
	markBytes = (trace.MaxMark - len(markResaved) - 3) / 4
)

// A story is what the marks of a log say. Its methods take the number of marks
// before a cut.
type story struct {
	program bool
	steps   []int // the writes before each step
	resaved []string
	exit    int // the place of that mark, or -1
	again   int // the marks that belong to an earlier run
	text    []byte
	textEnd []int // for each number of marks, where the last whole line ends
	lines   []sighting
	// acks has, for each mark that acknowledges something, the writes before it.
	acks []int
}

type sighting struct {
	mark int
	witness.Line
}

func newStory(marks []crash.Mark) *story {
	s := &story{exit: -1, textEnd: make([]int, 1, len(marks)+1)}
	for i, m := range marks {
		end, seen := s.textEnd[i], len(s.lines)
		if strings.Contains(m.Text, "churn/") {
			witness.Scan(strings.NewReader(m.Text), func(l witness.Line) { s.lines = append(s.lines, sighting{i, l}) })
		}
		var text string
		switch verb, quoted, _ := strings.Cut(m.Text, " "); verb {
		case markPrinted:
			text, _ = strconv.Unquote(quoted)
		case markResaved:
			name, _ := strconv.Unquote(quoted)
			s.resaved = append(s.resaved, name)
		case markRun:
			s.program = true
		case markAgain:
			s.text, s.exit, s.again, end = nil, -1, i+1, 0
		case markStep:
			s.steps = append(s.steps, m.Writes)
		case markExit:
			if s.exit = i; end < len(s.text) {
				text = "\n"
			}
		default:
			text = m.Text + "\n"
		}
		if last := strings.LastIndexByte(text, '\n'); last >= 0 {
			end = len(s.text) + last + 1
		}
		if end > s.textEnd[i] || len(s.lines) > seen || s.exit == i {
			s.acks = append(s.acks, m.Writes)
		}
		s.text, s.textEnd = append(s.text, text...), append(s.textEnd, end)
	}
	return s
}

// dir returns the folder on the volume in which commands run.
func (s *story) dir() string {
	if s.program {
		return workDir
	}
	return "."
}

func (s *story) exited(marks int) bool { return s.exit >= 0 && s.exit < marks }

// printed returns the whole lines that a program had printed, or the marks of a
// log from elsewhere.
func (s *story) printed(marks int) []byte { return s.text[:s.textEnd[max(marks, s.again)]] }

// lastPrinted returns how many lines that is, and the last of them.
func (s *story) lastPrinted(marks int) (int, string) {
	text := s.printed(marks)
	lines := bytes.Count(text, []byte("\n"))
	text = bytes.TrimSuffix(text, []byte("\n"))
	return lines, string(text[bytes.LastIndexByte(text, '\n')+1:])
}

// witnessed returns the latest witness line, if there is one yet. Its counts are
// absolute, so it stands for all before it. Last is set if no other of its run follows.
func (s *story) witnessed(marks int) (lines []witness.Line, last bool) {
	n := sort.Search(len(s.lines), func(i int) bool { return s.lines[i].mark >= marks })
	if n == 0 {
		return nil, false
	}
	return []witness.Line{s.lines[n-1].Line}, n == len(s.lines) || s.lines[n].Run != s.lines[n-1].Run
}
