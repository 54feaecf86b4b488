// Package cmdlist turns a whole program into a certified command list: the QMDs,
// arguments and methods of all its queues, encoded once. Plans and graphs both run one.
package cmdlist

import (
	"fmt"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/callsite"
	"github.com/doorbell/doorbell/internal/core/lower"
	"github.com/doorbell/doorbell/internal/texel"
)

// Limits on a program.
const (
	MaxSteps  = 1 << 23
	MaxQueues = 256 // The first queue does not count.
)

// A Program is steps in queues, with no addresses yet. It only grows.
type Program struct {
	Queues   []Queue
	Launches []Launch
	// Issued has an index into Launches for each launch step. A step's place here is its ordinal.
	Issued    []uint32
	Transfers []Transfer
	Marks     []string // These are their names.
	steps     int
}

// A Queue runs its steps in order. Only marks order it against other queues.
type Queue struct {
	Name  string
	Steps []Step
}

// A StepKind says what a step does, and so what its index means.
type StepKind uint8

// The kinds of step.
const (
	LaunchStep   StepKind = iota // Its index is an ordinal.
	TransferStep                 // Its index is into Transfers.
	SignalStep                   // Its index is into Marks.
	WaitStep                     // Its index is into Marks.
)

// A Step is one thing that a queue does.
type Step struct {
	Kind  StepKind
	Index uint32
}

// A Launch is the arguments of a kernel. Several steps of its queue may issue it.
type Launch struct {
	Queue  int
	Args   []lower.Arg
	Origin Origin
}

// A Transfer is a copy, or a fill when Width is not 0.
type Transfer struct {
	Dst, Src Operand
	Pattern  uint64
	Width    int
	// Box is set for a copy to or from an array.
	Box    *texel.Copy
	Origin Origin
}

// An Operand is Size bytes of some memory, from Offset.
type Operand struct {
	Memory       lower.Memory
	Offset, Size uint64
	// Width and Pitch are set if only rows of those bytes are meant, the last of which ends with them.
	Width, Pitch uint64
}

// An Origin is where a step came from: a line of the file that the program was read from, or a Go call, or neither.
type Origin struct {
	Line int
	File string
	Call *callsite.Stack
}

// Locate starts an error with the origin.
func (o Origin) Locate(err error) error {
	if o.File == "" || err == nil {
		return err
	}
	return fmt.Errorf("%s: line %d: %w", o.File, o.Line, err)
}

// Append adds to a list that has an item for each step or buffer, and doubles it when it is full. The built-in
// grows a long list by a quarter, so that its old copies take four times the memory of the list itself.
func Append[T any](list []T, item T) []T {
	if len(list) == cap(list) {
		list = slices.Grow(list, len(list)+1)
	}
	return append(list, item)
}

// Snapshot returns the program as it is now, which later additions do not change.
func (p *Program) Snapshot() *Program {
	snapshot := *p
	snapshot.Queues = slices.Clone(p.Queues)
	return &snapshot
}

// AddQueue returns the index of a new queue, even if that is past the limit.
func (p *Program) AddQueue(name string) (int, error) {
	p.Queues = append(p.Queues, Queue{Name: name})
	index := len(p.Queues) - 1
	if index > MaxQueues {
		return index, fmt.Errorf("queue %q is past the limit of %d queues", name, MaxQueues)
	}
	return index, nil
}

// AddMark returns the index of a new mark.
func (p *Program) AddMark(name string) int {
	p.Marks = Append(p.Marks, name)
	return len(p.Marks) - 1
}

// AddStep appends a step to a queue.
func (p *Program) AddStep(queue int, kind StepKind, index int) error {
	if p.steps == MaxSteps {
		return fmt.Errorf("the program is past the limit of %d steps", MaxSteps)
	}
	p.steps++
	q := &p.Queues[queue]
	q.Steps = Append(q.Steps, Step{kind, uint32(index)})
	return nil
}

// Issue appends a step that runs one of Launches.
func (p *Program) Issue(launch int) error {
	err := p.AddStep(p.Launches[launch].Queue, LaunchStep, len(p.Issued))
	if err == nil {
		p.Issued = Append(p.Issued, uint32(launch))
	}
	return err
}

// AddTransfer appends a copy or a fill to a queue.
func (p *Program) AddTransfer(queue int, t Transfer) error {
	// A loop gives the same few again and again, so those are stored once.
	const remembered = 8
	for i := max(len(p.Transfers)-remembered, 0); i < len(p.Transfers); i++ {
		if old := &p.Transfers[i]; old.Dst.Offset == t.Dst.Offset && *old == t {
			return p.AddStep(queue, TransferStep, i)
		}
	}
	p.Transfers = Append(p.Transfers, t)
	return p.AddStep(queue, TransferStep, len(p.Transfers)-1)
}

// CheckWaits runs the queues on paper, and refuses waits that would never end.
func (p *Program) CheckWaits() error {
	next := make([]int, len(p.Queues)) // Each queue has got as far as this step.
	reached := make([]bool, len(p.Marks))
	waiting := map[uint32][]int{}
	var ready []int
	for q := range p.Queues {
		ready = append(ready, q)
	}
	for len(ready) > 0 {
		q := ready[len(ready)-1]
		ready = ready[:len(ready)-1]
		for _, step := range p.Queues[q].Steps[next[q]:] {
			if step.Kind == WaitStep && !reached[step.Index] {
				waiting[step.Index] = append(waiting[step.Index], q)
				break
			}
			if step.Kind == SignalStep {
				reached[step.Index] = true
				ready = append(ready, waiting[step.Index]...)
				delete(waiting, step.Index)
			}
			next[q]++
		}
	}
	return p.explainWaits(next)
}

// explainWaits says why queues stopped at the given steps, unless all of them ended.
func (p *Program) explainWaits(next []int) error {
	var stuck []string
	for i, q := range p.Queues {
		if next[i] == len(q.Steps) {
			continue
		}
		mark := q.Steps[next[i]].Index
		signals := func(other Queue) bool { return slices.Contains(other.Steps, Step{SignalStep, mark}) }
		if !slices.ContainsFunc(p.Queues, signals) {
			return fmt.Errorf("queue %q waits for %q, which no queue signals", q.Name, p.Marks[mark])
		}
		stuck = append(stuck, fmt.Sprintf("queue %q waits for %q", q.Name, p.Marks[mark]))
	}
	if stuck != nil {
		return fmt.Errorf("the waits form a cycle, and would deadlock: %s", strings.Join(stuck, "; "))
	}
	return nil
}
