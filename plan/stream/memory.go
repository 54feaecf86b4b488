package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/plan/internal/heap"
	"github.com/doorbell/doorbell/plan/internal/lifetime"
	"github.com/doorbell/doorbell/plan/internal/lower"
	"github.com/doorbell/doorbell/plan/internal/mapping"
	"github.com/doorbell/doorbell/plan/internal/timeline"
)

const (
	// redZoneBytes follow each buffer on the simulator, so that an overrun hits no other buffer.
	redZoneBytes = 4 << 10
	// With more than backlogBytes freed but still in use, the heap waits up to
	// backlogPatience for them before it grows. The wait is bounded because the
	// work in flight may itself be waiting for the host.
	backlogBytes    = 64 << 20
	backlogPatience = 100 * time.Millisecond
)

// ErrFreed is the error of a buffer that is used, or freed again, after Free.
var ErrFreed = errors.New("use after Free")

// An allocation is a buffer's or a module's memory. The host's count is the
// user's reference, plus one for each call and each graph that is using it.
type allocation struct {
	context *Context
	name    string
	window  mapping.Window
	block   *heap.Block // of a buffer
	module  *Module     // or else this

	// Under the context's mutex.
	counts lifetime.Counts
	freed  bool
}

func (a *allocation) Name() string    { return a.name }
func (a *allocation) Range() hw.Range { return a.window.Range }

// appendUses adds the allocations that args point into.
func appendUses(uses []*allocation, args []plan.Arg) ([]*allocation, error) {
	for m := range lower.Memories(args) {
		if a, ok := m.(*allocation); ok {
			uses = append(uses, a)
		} else if _, ok := m.(lower.Placed); !ok {
			return nil, fmt.Errorf("buffer %q belongs to a plan, not to this device", m.Name())
		}
	}
	return uses, nil
}

// retain keeps all of uses alive until drop, or fails and keeps none.
func (c *Context) retain(uses []*allocation) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, a := range uses {
		var err error
		switch {
		case a.context != c:
			err = errors.New("it belongs to another device")
		case a.freed && a.module != nil:
			err = plan.ErrClosed
		case a.freed:
			err = ErrFreed
		default:
			a.counts, err = a.counts.Add(lifetime.Host)
		}
		if err != nil {
			for _, taken := range uses[:i] {
				c.release(taken)
			}
			return fmt.Errorf("%s: %w", a.name, err)
		}
	}
	return nil
}

func (c *Context) drop(uses []*allocation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, a := range uses {
		c.release(a)
	}
}

// free drops the user's reference.
func (c *Context) free(a *allocation) error {
	if c.gate.Enter() != nil {
		return nil // Close has freed everything
	}
	defer c.gate.Leave()
	c.mu.Lock()
	defer c.mu.Unlock()
	if a.freed {
		return fmt.Errorf("%s: %w", a.name, ErrFreed)
	}
	a.freed = true
	delete(c.live, a)
	c.release(a)
	return nil
}

// release drops one of the host's references. The last one passes to every
// stream with work in flight, since any kernel may have been left a pointer.
func (c *Context) release(a *allocation) {
	if a.counts.Of(lifetime.Host) == 1 {
		c.retiring += a.window.Size
		for _, l := range c.lanes {
			if f := l.fence(); !f.Done() {
				a.counts += lifetime.Device
				l.retiring.Add(f, a)
			}
		}
	}
	if a.counts -= lifetime.Host; a.counts == 0 {
		c.retire(a)
	}
}

// reap retires what completed work was the last to hold.
func (c *Context) reap() {
	for _, l := range c.lanes {
		for a, ok := l.retiring.Next(); ok; a, ok = l.retiring.Next() {
			if a.counts -= lifetime.Device; a.counts == 0 {
				c.retire(a)
			}
		}
	}
}

func (c *Context) retire(a *allocation) {
	c.retiring -= a.window.Size
	var err error
	if a.module != nil {
		for _, global := range a.module.globals {
			c.release(global)
		}
		err = a.module.program.Free()
	} else {
		if c.inspector != nil {
			c.inspector.ForgetBuffer(a.window.Range)
		}
		err = c.heaps[a.window.Kind].Give(a.block)
	}
	if c.retireErr == nil {
		c.retireErr = err
	}
}

// allocate returns memory with one reference, for the host.
func (c *Context) allocate(ctx context.Context, kind hw.MemoryKind, size uint64, name string) (*allocation, error) {
	if size >= uint64(hw.DataLimit) || kind == hw.DeviceMemory && size > c.gpu.MemoryBytes {
		return nil, fmt.Errorf("%s: %d bytes do not fit: %s has %d", name, size, c.gpu.Name, c.gpu.MemoryBytes)
	}
	padded := max(size, 1)
	if c.inspector != nil {
		padded += redZoneBytes
	}
	block, err := c.takeBlock(ctx, c.heaps[kind], padded)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	a := &allocation{context: c, name: name, window: block.Window().Slice(0, size), block: block, counts: lifetime.Host}
	clear(a.window.View)
	if c.inspector != nil {
		c.inspector.NameBuffer(a.window.Range, name)
		if kind == hw.HostMemory {
			c.inspector.HostWrote(a.window.Range)
		}
	}
	return a, nil
}

func (c *Context) takeBlock(ctx context.Context, h *heap.Heap, size uint64) (*heap.Block, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for patient := true; ; {
		c.reap()
		if block := h.Take(size); block != nil {
			return block, nil
		}
		oldest, inFlight := c.oldestRetiring()
		if inFlight && patient && c.retiring > backlogBytes {
			brief, cancel := context.WithTimeout(ctx, backlogPatience)
			patient = c.waitUnlocked(brief, oldest) == nil
			cancel()
			continue
		}
		err := h.Grow(size)
		if err != nil && inFlight {
			err = c.waitUnlocked(ctx, oldest)
		}
		if err != nil {
			return nil, timeline.Cause(ctx, err)
		}
	}
}

func (c *Context) oldestRetiring() (Fence, bool) {
	for _, l := range c.lanes {
		if f, ok := l.retiring.Oldest(); ok {
			return f, true
		}
	}
	return Fence{}, false
}

func (c *Context) waitUnlocked(ctx context.Context, f Fence) error {
	c.mu.Unlock()
	defer c.mu.Lock()
	return f.lane.queue.Wait(ctx, f.tick)
}

// Leaks names the buffers that have not been freed, each by its type and the line that allocated it.
func (c *Context) Leaks() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var leaks []string
	for a := range c.live {
		leaks = append(leaks, fmt.Sprintf("%s (%d bytes)", a.name, a.window.Size))
	}
	slices.Sort(leaks)
	return leaks
}

// HeapBytes is how much memory the buffers' heaps have taken from the device.
func (c *Context) HeapBytes() (total uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, h := range c.heaps {
		total += h.Mapped()
	}
	return total
}
