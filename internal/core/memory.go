package core

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/btree"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/core/heap"
	"github.com/doorbell/doorbell/internal/intent"
)

const (
	// redZoneBytes follow each buffer on the simulator, so that an overrun hits no other buffer.
	redZoneBytes = 4 << 10
	// With more than backlogBytes freed but still in use, a heap waits up to
	// backlogPatience for them before it grows. The wait is bounded because the
	// work in flight may itself be waiting for the host.
	backlogBytes    = 64 << 20
	backlogPatience = 100 * time.Millisecond
)

// memory is the part of a runtime that hands out buffers. The runtime's mutex guards it.
type memory struct {
	dataHeaps    map[hw.MemoryKind]*heap.Heap
	commandHeaps map[hw.MemoryKind]*heap.Heap
	buffers      *btree.BTreeG[bufferEntry]
	pinned       []*pinnedRun // They are sorted and disjoint.
	deviceBytes  uint64       // The buffers that the user has not freed have so much device memory.
	retiring     uint64       // So many bytes are held by work in flight alone.
	retireErr    error
}

type bufferEntry struct {
	base   hw.VA
	buffer *Allocation
}

func newMemory(device hw.Device) memory {
	const degree = 32
	checksBounds := intent.BoundsOf(device) != nil
	m := memory{
		dataHeaps: map[hw.MemoryKind]*heap.Heap{}, commandHeaps: map[hw.MemoryKind]*heap.Heap{},
		buffers: btree.NewG(degree, func(a, b bufferEntry) bool { return a.base < b.base }),
	}
	for _, kind := range []hw.MemoryKind{hw.DeviceMemory, hw.BARMemory, hw.HostMemory} {
		m.dataHeaps[kind] = heap.New(device, kind, hw.DataZone)
		if checksBounds {
			m.dataHeaps[kind].Quarantine()
		}
		m.commandHeaps[kind] = heap.New(device, kind, hw.CommandZone)
	}
	return m
}

// Allocate returns a buffer that the user must free. Host memory starts zeroed.
func (r *Runtime) Allocate(ctx context.Context, kind hw.MemoryKind, size uint64, name string) (*Allocation, error) {
	if err := r.Gate.Enter(); err != nil {
		return nil, err
	}
	defer r.Gate.Leave()
	a, err := r.allocate(ctx, &Allocation{name: name, usersOwn: true}, kind, size)
	return a, r.Blame(r.nameHang(ctx, err, nil))
}

// allocate makes a a buffer, with one reference for the caller.
func (r *Runtime) allocate(ctx context.Context, a *Allocation, kind hw.MemoryKind, size uint64) (*Allocation, error) {
	if size >= uint64(hw.DataLimit) || kind == hw.DeviceMemory && size > r.GPU.MemoryBytes {
		return nil, fmt.Errorf("%s: %d bytes do not fit: %s has %d", a.name, size, r.GPU.Name, r.GPU.MemoryBytes)
	}
	padded := max(size, 1)
	if r.Inspector != nil {
		padded += redZoneBytes
	}
	if err := r.takeBlock(ctx, a, r.dataHeaps[kind], padded); err != nil {
		return nil, err
	}
	a.window = a.window.Slice(0, size)
	if r.listener != nil {
		r.listener.Recycled(a.window.Range)
	}
	clear(a.window.View)
	r.nameBuffer(a)
	if r.Inspector != nil && kind == hw.HostMemory {
		r.Inspector.HostWrote(a.window.Range)
	}
	return a, nil
}

// NameBuffer makes memory that the caller has mapped a buffer. Call [Runtime.Unname] before unmapping it.
func (r *Runtime) NameBuffer(at hw.Range, name string) {
	a := &Allocation{runtime: r, name: name}
	a.window.Range = at
	r.nameBuffer(a)
}

// Unname follows [Runtime.NameBuffer].
func (r *Runtime) Unname(at hw.Range) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.buffers.Delete(bufferEntry{base: at.Base})
}

func (r *Runtime) nameBuffer(a *Allocation) {
	if r.Inspector != nil {
		r.Inspector.NameBuffer(a.window.Range, a.name)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.index(a)
}

// index lets a be found by its address.
func (r *Runtime) index(a *Allocation) {
	a.named = true
	r.deviceBytes += a.usersDeviceBytes()
	r.buffers.ReplaceOrInsert(bufferEntry{a.window.Base, a})
}

// unname ends a buffer's life as far as its address and the simulator's checks go.
func (r *Runtime) unname(a *Allocation) {
	if !a.named {
		return
	}
	a.named = false
	r.buffers.Delete(bufferEntry{base: a.window.Base})
	if r.Inspector != nil {
		r.Inspector.ForgetBuffer(a.window.Range)
	}
}

// overlapping lists the buffers that share a byte with at, from the last to the first.
func (r *Runtime) overlapping(at hw.Range) (found []*Allocation) {
	r.buffers.DescendLessOrEqual(bufferEntry{base: at.End() - 1}, func(e bufferEntry) bool {
		if e.buffer.window.Overlaps(at) {
			found = append(found, e.buffer)
		}
		return e.base > at.Base
	})
	return found
}

// Nearest finds a buffer by address: the one that holds addr, or else the last one before it, or else nil.
func (r *Runtime) Nearest(addr hw.VA) (found *Allocation) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.buffers.DescendLessOrEqual(bufferEntry{base: addr}, func(e bufferEntry) bool {
		found = e.buffer
		return false
	})
	return found
}

// Holder returns the buffer that holds addr and has not been freed, or nil.
func (r *Runtime) Holder(addr hw.VA) *Allocation {
	a := r.Nearest(addr)
	r.mu.Lock()
	defer r.mu.Unlock()
	if a == nil || a.freed || !a.window.Contains(addr, 1) {
		return nil
	}
	return a
}

// takeBlock gives a at least size bytes of a heap, and one reference for the caller.
func (r *Runtime) takeBlock(ctx context.Context, a *Allocation, h *heap.Heap, size uint64) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	patient := true
	for {
		r.reap()
		if block := h.Take(size); block != nil {
			a.start(r, block.Window())
			a.heap, a.block = h, block
			return nil
		}
		oldest, inFlight := r.oldestRetiring()
		if inFlight && patient && r.retiring > backlogBytes {
			brief, cancel := context.WithTimeout(ctx, backlogPatience)
			patient = r.waitUnlocked(brief, oldest) == nil
			cancel()
			continue
		}
		err := h.Grow(size)
		if err != nil && inFlight {
			err = r.waitUnlocked(ctx, oldest)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", a.name, err)
		}
	}
}

func (r *Runtime) oldestRetiring() (point, bool) {
	for _, q := range r.queues {
		if p, ok := q.retiring.Oldest(); ok {
			return p, true
		}
	}
	return point{}, false
}

func (r *Runtime) waitUnlocked(ctx context.Context, p point) error {
	r.mu.Unlock()
	defer r.mu.Lock()
	// Once Close has begun no point is done, and a caller that tried again would do so for ever.
	return r.Gate.Inside(func() error { return p.queue.timeline.Wait(ctx, p.tick) })
}

// giveBack frees an allocation that nothing holds any more.
func (r *Runtime) giveBack(a *Allocation) error {
	r.unname(a)
	if a.retire != nil {
		return a.retire()
	}
	if a.module == nil {
		return a.heap.Give(a.block)
	}
	for _, global := range a.module.globals {
		r.release(global)
	}
	return a.module.program.Free()
}

// freeHeaps unmaps the parts of the heaps that hold nothing, and releases the vacant berths.
func (r *Runtime) freeHeaps() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reap()
	errs := []error{r.trimBerths(0)}
	for kind := range r.dataHeaps {
		errs = append(errs, r.dataHeaps[kind].Trim(0), r.commandHeaps[kind].Trim(0))
	}
	return errors.Join(errs...)
}

// HeapBytes is how much memory the buffers' heaps have taken from the device.
func (r *Runtime) HeapBytes() (total uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, h := range r.dataHeaps {
		total += h.Mapped()
	}
	return total
}

// DeviceBytes is how much device memory the buffers have that the user has not freed.
func (r *Runtime) DeviceBytes() uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.deviceBytes
}

func (a *Allocation) usersDeviceBytes() uint64 {
	if a.usersOwn && a.window.Kind == hw.DeviceMemory {
		return a.window.Size
	}
	return 0
}

// ErrFreed is the error of a buffer that is used, or freed again, after Free.
var ErrFreed = errors.New("use after Free")
