package plan

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/core"
	"github.com/doorbell/doorbell/internal/core/certify"
	"github.com/doorbell/doorbell/internal/core/lower"
	"github.com/doorbell/doorbell/internal/core/mapping"
	"github.com/doorbell/doorbell/internal/core/timeline"
)

// ErrClosed is the error of a plan, or of anything else, that is used after its Close.
var ErrClosed = hw.ErrClosed

// A Plan is a program laid out on a device. Buffers keep their contents from
// run to run. Any goroutine may call any method; runs and transfers take turns.
type Plan struct {
	builder   *Builder
	runtime   *core.Runtime
	queue     *core.Queue
	heap      *core.KernelHeap
	berth     *core.Berth // It is nil if compiling failed early.
	job       core.Job
	stager    *timeline.Stager
	exclusive bool

	memory      mapping.Set
	regions     []certify.Region
	certificate Certificate
	buffers     []mapping.Window // by storage index
	handles     []core.Handle

	blocks       float64       // A run has so many.
	blocksBefore atomic.Uint64 // The device had finished so many when the latest run began.

	mapped sync.RWMutex // Calls that cannot wait for the queue share it, and Close takes it.
	closed bool
	freed  atomic.Bool
}

// resolver keeps Resolve out of Plan's API.
type resolver Plan

func (r *resolver) Resolve(m lower.Memory) (hw.VA, error) {
	w, err := (*Plan)(r).locate(Buffer{memory: m})
	return w.Base, err
}

func (p *Plan) locate(b Buffer) (mapping.Window, error) {
	switch m := b.memory.(type) {
	case *storage:
		if m.builder != p.builder || m.index >= len(p.buffers) {
			return mapping.Window{}, fmt.Errorf("buffer %q is not part of this plan", m.name)
		}
		return p.buffers[m.index].Slice(b.offset, b.size), nil
	case lower.Placed:
		return mapping.Window{Range: m.Range()}.Slice(b.offset, b.size), nil
	}
	return mapping.Window{}, b.err()
}

// Address is where b lies on the GPU, or 0 if it is not a buffer of this plan.
func (p *Plan) Address(b Buffer) hw.VA {
	w, _ := p.locate(b)
	return w.Base
}

// Host is the memory of a [Builder.HostBuffer], valid until the plan or its device is closed.
// It is nil after that, and for any other buffer.
func (p *Plan) Host(b Buffer) (view []byte) {
	w, _ := p.locate(b)
	p.ifMapped(func() { view = w.View })
	return view
}

// ifMapped runs f, without waiting for a run, unless the plan or its device has been closed.
func (p *Plan) ifMapped(f func()) (ran bool) {
	p.mapped.RLock()
	defer p.mapped.RUnlock()
	if p.closed || p.runtime.Gate.Enter() != nil {
		return false
	}
	defer p.runtime.Gate.Leave()
	f()
	return true
}

func (p *Plan) checkOpen() error {
	p.mapped.RLock()
	defer p.mapped.RUnlock()
	if p.closed {
		return fmt.Errorf("plan: %w", ErrClosed)
	}
	return nil
}

// do runs f alone, once the device has finished with the plan.
func (p *Plan) do(ctx context.Context, f func() error) error {
	if err := p.checkOpen(); err != nil { // The turn may be long in coming.
		return err
	}
	return p.queue.DoAndWait(ctx, func() error {
		err := p.checkOpen()
		if err == nil {
			err = p.queue.Timeline().Err(ctx)
		}
		if err == nil {
			err = p.queue.Drain(ctx)
		}
		if err != nil {
			return p.runtime.Blame(err)
		}
		return f()
	})
}

// Wait returns once a run that was cancelled has ended on the GPU, even after Close.
// Every other call waits for that by itself.
func (p *Plan) Wait(ctx context.Context) error {
	// Until the plan is freed, all the work on its queue is its own.
	end := p.queue.Timeline().Submitted()
	if p.freed.Load() {
		return nil
	}
	return p.runtime.Blame(p.runtime.Gate.Inside(func() error { return p.queue.Wait(ctx, end) }))
}

// SetArg changes argument i of l for later runs. It waits for a run in flight.
func (p *Plan) SetArg(ctx context.Context, l *Launch, i int, arg Arg) error {
	if l == nil {
		return errNilLaunch
	}
	if l.queue.builder != p.builder || l.index >= len(p.job.Launches) {
		return fmt.Errorf("the launch of %s is not part of this plan", l.name)
	}
	return p.do(ctx, func() error { return p.job.SetArg(l.index, i, arg) })
}

// Close frees the plan's memory and channels once the calls under way have ended,
// and the work that a cancelled call left on the GPU. It does not wait for either.
func (p *Plan) Close() error {
	p.mapped.Lock()
	closed := p.closed
	p.closed = true
	p.mapped.Unlock()
	if closed {
		return nil
	}
	noWait, cancel := context.WithCancel(context.Background())
	cancel()
	err := p.free(noWait)
	if errors.Is(err, context.Canceled) {
		go p.free(context.Background()) //nolint:errcheck // What cannot be freed goes with the device.
		return nil
	}
	return err
}

// free gives everything back, unless ctx ends while the plan is in use.
func (p *Plan) free(ctx context.Context) error {
	err := p.runtime.Gate.Inside(func() error {
		// After a fault the GPU touches nothing, so only a wait that was given up counts.
		err := p.queue.Do(ctx, func() error { return p.queue.Drain(ctx) })
		if errors.Is(err, context.Canceled) || errors.Is(err, ErrClosed) {
			return err
		}
		p.freed.Store(true)
		for _, r := range p.regions {
			p.runtime.Unname(r.Range)
		}
		p.heap.Close()
		p.queue.GiveBack()
		return errors.Join(p.freeObjects(), p.job.Console.Close(), p.memory.Free(), p.berth.Leave(), p.runtime.Detach())
	})
	if errors.Is(err, ErrClosed) {
		return nil // The device's Close frees everything.
	}
	return err
}
