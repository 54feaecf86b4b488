// Package plan turns a whole GPU program into the bytes that a card consumes.
//
// A [Builder] collects buffers, launches, copies and fills. [Builder.Compile]
// places them on a device, encodes every command once, and has an independent
// checker certify the result. [Plan.Run] then only rings the doorbell, as often
// as you like. For work that is not known ahead, see package stream.
package plan

import (
	"errors"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/internal/callsite"
	"github.com/doorbell/doorbell/internal/core/cmdlist"
	"github.com/doorbell/doorbell/internal/core/loader"
	"github.com/doorbell/doorbell/internal/core/lower"
)

// Limits on a plan.
const (
	// MaxSteps counts launches, copies, fills, signals and waits together.
	MaxSteps = cmdlist.MaxSteps
	// MaxQueues may be added to the default queue.
	MaxQueues = cmdlist.MaxQueues
	// MaxSemaphoreBase keeps [Options.SemaphoreBase] where the hardware's circular comparison is the plain one.
	MaxSemaphoreBase = 1 << 62
)

// A Builder collects a program, with no device. Its first error waits for
// [Builder.Compile]. It is for one goroutine at a time.
type Builder struct {
	*Queue // This is the default queue.

	program  cmdlist.Program
	launches []*Launch // These match the program's.
	modules  []*Module
	symbols  *loader.Symbols // It indexes modules, once a global has been looked for.
	storage  []*storage
	objects  []*object
	origin   cmdlist.Origin
	err      error
}

// A Queue runs its steps in order. Only marks order it against other queues.
type Queue struct {
	builder *Builder
	index   int
	name    string
}

// A Launch is a kernel with its shape and arguments. See [Plan.SetArg] and [Queue.Relaunch].
type Launch struct {
	queue *Queue
	index int
	name  string
	shape Shape
}

var errNilLaunch = errors.New("the launch is nil")

// A Mark is a point in one queue that others can wait for.
type Mark struct {
	builder   *Builder
	index     int
	name      string
	signalled bool
}

// New starts a program whose kernels come from the given modules.
func New(modules ...*Module) *Builder {
	b := &Builder{}
	b.Queue = b.NewQueue("default")
	if slices.Contains(modules, nil) {
		b.err = errors.New("a module of the plan is nil")
	} else {
		b.modules = slices.Clone(modules)
	}
	return b
}

// At names where the steps and buffers that follow come from. Their errors start with it.
func (b *Builder) At(file string, line int) { b.origin = cmdlist.Origin{File: file, Line: line} }

// stepOrigin is where the step that is being added comes from. The device is not known yet, so calls are
// kept for findings whether or not it will check. Only the first steps get one, which keeps that cheap.
func (b *Builder) stepOrigin() cmdlist.Origin {
	const mostCalls = 256
	if b.origin.File != "" || len(b.program.Launches)+len(b.program.Transfers) >= mostCalls {
		return b.origin
	}
	return cmdlist.Origin{Call: callsite.Here()}
}

// Err is the first error so far. Those that depend on the device come only from Compile.
func (b *Builder) Err() error { return b.err }

// fail keeps err if it is the first. A nil err changes nothing.
func (b *Builder) fail(err error) {
	if b.err == nil {
		b.err = b.origin.Locate(err)
	}
}

// NewQueue adds a queue, which runs alongside the others.
func (b *Builder) NewQueue(name string) *Queue {
	index, err := b.program.AddQueue(name)
	b.fail(err)
	return &Queue{builder: b, index: index, name: name}
}

// NewMark makes a mark for one [Queue.Signal] and any number of [Queue.Wait]s, given in any order.
func (b *Builder) NewMark(name string) *Mark {
	return &Mark{builder: b, index: b.program.AddMark(name), name: name}
}

// Launch runs the kernel with that symbol or plain C++ name.
func (q *Queue) Launch(kernel string, shape Shape, args ...Arg) *Launch {
	b := q.builder
	l := &Launch{queue: q, index: len(b.launches), name: kernel, shape: shape}
	if b.err == nil {
		b.launches = cmdlist.Append(b.launches, l)
		step := cmdlist.Launch{Queue: q.index, Args: slices.Clone(args), Origin: b.stepOrigin()}
		b.program.Launches = cmdlist.Append(b.program.Launches, step)
		q.Relaunch(l)
	}
	return l
}

// Relaunch runs an earlier launch of this queue again. The two share their
// arguments, so a loop costs one QMD a turn and [Plan.SetArg] changes every turn.
func (q *Queue) Relaunch(l *Launch) {
	b := q.builder
	switch {
	case l == nil:
		b.fail(errNilLaunch)
	case l.queue.builder != b:
		b.fail(fmt.Errorf("the launch of %s belongs to another builder", l.name))
	case l.queue != q:
		b.fail(fmt.Errorf("the launch of %s belongs to queue %q, not to queue %q", l.name, l.queue.name, q.name))
	case b.err == nil:
		b.fail(b.program.Issue(l.index))
	}
}

// Copy copies src to dst. They must have the same size, and not overlap.
func (q *Queue) Copy(dst, src Buffer) {
	err := errors.Join(dst.err(), src.err())
	if err == nil && dst.size != src.size {
		err = fmt.Errorf("cannot copy %d bytes of %q to %d bytes of %q: the sizes differ",
			src.size, src.memory.Name(), dst.size, dst.memory.Name())
	}
	q.transfer(cmdlist.Transfer{Dst: dst.operand(), Src: src.operand()}, err)
}

// Fill repeats a value of 1, 2, 4 or 8 bytes over dst.
func (q *Queue) Fill(dst Buffer, value Arg) {
	pattern, width, err := lower.Pattern(value, dst.size)
	q.transfer(cmdlist.Transfer{Dst: dst.operand(), Pattern: pattern, Width: width}, errors.Join(dst.err(), err))
}

func (q *Queue) transfer(t cmdlist.Transfer, err error) {
	b := q.builder
	b.fail(err)
	if b.err == nil {
		t.Origin = b.stepOrigin()
		b.fail(b.program.AddTransfer(q.index, t))
	}
}

// Signal puts m after the queue's steps so far.
func (q *Queue) Signal(m *Mark) {
	if !q.addMark(cmdlist.SignalStep, m) {
		return
	}
	if m.signalled {
		q.builder.fail(fmt.Errorf("mark %q is signalled twice", m.name))
	}
	m.signalled = true
}

// Wait holds the queue's later steps until the steps before m are complete.
func (q *Queue) Wait(m *Mark) { q.addMark(cmdlist.WaitStep, m) }

// addMark reports whether the step was taken.
func (q *Queue) addMark(kind cmdlist.StepKind, m *Mark) bool {
	b := q.builder
	switch {
	case m == nil:
		b.fail(errors.New("the mark is nil"))
	case m.builder != b:
		b.fail(fmt.Errorf("mark %q belongs to another builder", m.name))
	case b.err == nil:
		b.fail(b.program.AddStep(q.index, kind, m.index))
	}
	return b.err == nil
}
