package stream

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/plan/internal/lifetime"
	"github.com/doorbell/doorbell/plan/internal/lower"
	"github.com/doorbell/doorbell/plan/internal/mapping"
	"github.com/doorbell/doorbell/plan/internal/timeline"
)

const (
	ringBytes = 2 << 20
	// A lane's page of semaphores has one for its queue, and the rest for events.
	semaphorePageBytes = 4 << 10
	eventSlots         = semaphorePageBytes/hw.SemaphoreBytes - 1
	// maxAbandonedLanes may be working for streams that have been closed.
	maxAbandonedLanes = 32
)

// A Queue is where work goes: a [Stream], or a [Context] or a device, which stand for their default stream.
type Queue interface{ stream() *Stream }

// Of is the stream that q stands for.
func Of(q Queue) *Stream { return q.stream() }

// A Stream runs its work in order. Only events order it against other streams.
type Stream struct {
	context   *Context
	lane      *lane      // nil while recording
	recording *recording // nil otherwise
	closed    atomic.Bool
}

// A lane is a channel with its memory. It outlives the streams that use it,
// because other channels may still be waiting on its semaphore.
type lane struct {
	context *Context
	queue   *timeline.Queue
	slots   mapping.Window
	// lastPrint is the tick of the latest kernel that may print.
	lastPrint atomic.Uint64

	// Under the context's mutex.
	inUse    bool
	retiring lifetime.Pending[Fence, *allocation]

	lock      timeline.Lock // guards submitting, and the fields below
	stager    *timeline.Stager
	workspace hw.VA
	launches  uint64
	template  lower.Template // of the latest launch
	qmd       lower.Record
	events    [eventSlots]*Event
	nextEvent int
}

func (s *Stream) stream() *Stream { return s }

// Context is the context that the stream belongs to.
func (s *Stream) Context() *Context { return s.context }

// Recording reports whether the stream is one that [Context.Record] made.
func (s *Stream) Recording() bool { return s.recording != nil }

// NewStream returns a stream that runs alongside the others.
func (c *Context) NewStream() (*Stream, error) {
	if err := c.gate.Enter(); err != nil {
		return nil, err
	}
	defer c.gate.Leave()
	c.mu.Lock()
	defer c.mu.Unlock()
	if l := c.spareLane(); l != nil {
		l.inUse = true
		return &Stream{context: c, lane: l}, nil
	}
	memory := mapping.Set{Device: c.device}
	l, err := c.newLane(&memory)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("opening a stream: %w", err), memory.Free())
	}
	c.lanes = append(c.lanes, l)
	return &Stream{context: c, lane: l}, nil
}

// spareLane returns the lane of a closed stream. Channels are few, so with many
// such lanes still busy, the new stream's work has to follow an old one's.
func (c *Context) spareLane() *lane {
	var latest *lane
	busy := 0
	for _, l := range c.lanes {
		if l.inUse {
			continue
		}
		if l.fence().Done() {
			return l
		}
		latest, busy = l, busy+1
	}
	if busy < maxAbandonedLanes {
		return nil
	}
	return latest
}

func (c *Context) newLane(memory *mapping.Set) (*lane, error) {
	semaphores, err := memory.New(semaphorePageBytes, hw.HostMemory, hw.CommandZone)
	if err != nil {
		return nil, err
	}
	ring, err := memory.New(ringBytes, hw.BARMemory, hw.CommandZone)
	if err != nil {
		return nil, err
	}
	channel, err := c.device.OpenChannel(hw.ComputeChannel)
	if err != nil {
		return nil, err
	}
	queue := timeline.NewQueue(c.device, channel, semaphores.Slice(0, hw.SemaphoreBytes), ring)
	queue.Gate = c.gate
	slots := semaphores.Slice(hw.SemaphoreBytes, eventSlots*hw.SemaphoreBytes)
	return &lane{context: c, queue: queue, slots: slots, inUse: true, lock: timeline.NewLock()}, nil
}

// Close lets a later stream reuse this one's channel. Work already queued still runs.
func (s *Stream) Close() error {
	if s.lane == nil || s == s.context.Stream {
		return errors.New("only a stream from NewStream can be closed")
	}
	if !s.closed.Swap(true) {
		s.context.mu.Lock()
		defer s.context.mu.Unlock()
		s.lane.inUse = false
	}
	return nil
}

var errRecording = errors.New("only launches, copies and fills can be recorded")

// acquire gives the caller the lane until release.
func (s *Stream) acquire(ctx context.Context) error {
	switch {
	case s.lane == nil:
		return errRecording
	case s.closed.Load():
		return fmt.Errorf("stream: %w", plan.ErrClosed)
	}
	if err := s.context.gate.Enter(); err != nil {
		return err
	}
	err := s.lane.lock.Acquire(ctx)
	if err != nil {
		s.context.gate.Leave()
	}
	return err
}

func (s *Stream) release() {
	s.lane.lock.Release()
	s.context.gate.Leave()
}

// do runs submit alone on the stream, with the given memory kept alive.
func (s *Stream) do(ctx context.Context, submit func(*lane) error, uses ...*allocation) error {
	if err := s.acquire(ctx); err != nil {
		return err
	}
	defer s.release()
	if err := s.context.retain(uses); err != nil {
		return err
	}
	defer s.context.drop(uses)
	return s.context.explain(submit(s.lane))
}

// Launch queues a kernel, after checking the shape and arguments against it.
// It waits only when the stream is hundreds of launches ahead of the GPU.
func (s *Stream) Launch(ctx context.Context, k *Kernel, shape plan.Shape, args ...plan.Arg) error {
	if k == nil {
		return errors.New("launch of a nil kernel")
	}
	launch, err := lower.Check(&s.context.gpu, k.loaded, lower.Shape(shape), args)
	if err != nil {
		return err
	}
	var room [16]*allocation
	uses, err := appendUses(append(room[:0], k.module.memory), args)
	if err != nil {
		return fmt.Errorf("kernel %s: %w", k.Name(), err)
	}
	if s.recording != nil {
		return s.recording.launch(k, shape, args, uses)
	}
	return s.do(ctx, func(l *lane) error { return l.launch(ctx, &launch, args) }, uses...)
}

// placedOnly resolves the memory of arguments that appendUses has accepted.
type placedOnly struct{}

func (placedOnly) Resolve(m lower.Memory) (hw.VA, error) { return m.(lower.Placed).Range().Base, nil }

func (l *lane) launch(ctx context.Context, launch *lower.Launch, args []plan.Arg) error {
	c := l.context
	if err := c.ensureLocal(ctx, launch.LocalBytes()); err != nil {
		return err
	}
	if l.workspace == 0 {
		if err := l.openWorkspace(ctx); err != nil {
			return err
		}
	}
	stride, bankBytes := c.gpu.ComputeClass.QMDVersion().Stride(), launch.BankBytes(&c.gpu)
	push, payload, err := l.queue.Begin(ctx, stride+bankBytes)
	if err != nil {
		return err
	}
	l.launches++
	bank := payload.Slice(stride, bankBytes)
	if err := launch.EncodeBank(bank.View, &c.gpu, lower.Site{Bank: bank.Base, Workspace: l.workspace, GridID: l.launches}, args, placedOnly{}); err != nil {
		return err
	}
	if l.template.Launch != *launch {
		if err := l.template.Encode(&c.gpu, launch); err != nil {
			return err
		}
	}
	qmd, err := l.template.QMD(&l.qmd, lower.Links{Bank: bank.Base})
	if err != nil {
		return err
	}
	copy(payload.View, qmd)
	lower.Start(push, payload.Base)
	if launch.Kernel.Logs {
		c.printing.RLock()
		defer c.printing.RUnlock()
	}
	tick, err := l.queue.Commit(ctx)
	if launch.Kernel.Logs && err == nil {
		l.lastPrint.Store(uint64(tick))
	}
	return err
}

func (l *lane) openWorkspace(ctx context.Context) error {
	a, err := l.context.allocate(ctx, hw.DeviceMemory, lower.WorkspaceBytes, lower.WorkspaceName)
	if err != nil {
		return err
	}
	if err := l.queue.Fill(ctx, a.window.Range, 0, 4); err != nil {
		l.context.drop([]*allocation{a})
		return err
	}
	l.workspace = a.window.Base
	return nil
}

// staging maps the lane's staging window when it is first needed.
func (l *lane) staging() (*timeline.Stager, error) {
	if l.stager == nil {
		memory := mapping.Set{Device: l.context.device}
		w, err := memory.New(timeline.StagingBytes, hw.HostMemory, hw.DataZone)
		if err != nil {
			return nil, errors.Join(err, memory.Free())
		}
		l.stager = timeline.NewStager(l.queue, w)
	}
	return l.stager, nil
}

// Synchronize waits for the work queued so far. Its error is the fault that
// stopped the device, or else a new finding of the simulator that is no warning.
func (s *Stream) Synchronize(ctx context.Context) error {
	if s.lane == nil {
		return errRecording
	}
	return s.Fence().Wait(ctx)
}
