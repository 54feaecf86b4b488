package backend

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doorbell/doorbell/hw"
)

// The channels of a group share one setting of local memory, which must not change
// under a kernel that uses it. So growth waits on the host until no such kernel is
// left, and each ring gets the new setting just ahead of its next use. Where
// submissions come with a [Promise], nothing is queued that could block a channel, and
// so a growth that gives up leaves no trace.

const (
	wholeGate = math.MaxInt32
	// firstHold is how long a growth first keeps new users of local memory out.
	firstHold = 10 * time.Millisecond
	// markerBytes holds a ring's marker: a semaphore, and the commands that release it.
	markerBytes = 64
)

// A Promise is a context for [hw.Channel.Submit]. It says that the channel gets past the entries only
// when their work has ended, and how long that work uses local memory. Without one, only a wait for
// idle shows that it has ended, and a resident kernel on any channel of the group holds that up.
type Promise struct {
	context.Context
	// The use ends when Semaphore reaches Until. A Semaphore of 0 means that there is no use.
	Semaphore hw.VA
	Until     uint64
}

type promiseKey struct{}

// Value implements [context.Context].
func (p *Promise) Value(key any) any {
	if key == (promiseKey{}) {
		return p
	}
	return p.Context.Value(key)
}

// PromiseOf returns the promise that ctx carries, or nil.
func PromiseOf(ctx context.Context) *Promise {
	promise, _ := ctx.Value(promiseKey{}).(*Promise)
	return promise
}

// localMemory is one size of local memory.
type localMemory struct {
	bytesPerThread uint32
	commands       hw.Range
	view           []byte // It holds each ring's marker, and then the commands that install the data.
	// Every group uses the same data, since a group's turn on the GPU never ends in the middle of a block.
	data    hw.Range
	install hw.RingEntry
}

// An arrival is a value that a semaphore will reach.
type arrival struct {
	semaphore hw.VA
	value     uint64
}

// localUse is what a ring's submissions do with the present local memory.
type localUse struct {
	installed *localMemory // The ring's turn guards this.
	unknown   atomic.Bool  // Entries have come with no promise since the latest marker.
	marked    arrival      // The latest marker ends here. Only the one who is growing uses it.

	mu       sync.Mutex
	promised arrival // The latest use that came with a promise ends here.
}

func (u *localUse) promise() arrival {
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.promised
}

func (u *localUse) setPromise(end arrival) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.promised = end
}

func (c *Channels) submitWithLocal(ctx context.Context, r *ring, entries []hw.RingEntry) error {
	promise := PromiseOf(ctx)
	if promise != nil && promise.Semaphore == 0 {
		return r.Submit(ctx, entries)
	}
	if err := acquire(ctx, c.localGate, 1); err != nil {
		return err
	}
	defer c.localGate.Release(1)
	if err := r.turn.Lock(ctx); err != nil {
		return err
	}
	defer r.turn.Unlock()
	if m := c.local.Load(); r.installed != m {
		entries = append([]hw.RingEntry{m.install}, entries...)
	}
	err := r.Submit(ctx, entries)
	if err == nil {
		r.installed = c.local.Load()
	}
	if promise == nil || err != nil {
		r.unknown.Store(true)
	} else {
		r.setPromise(arrival{promise.Semaphore, promise.Until})
	}
	return err
}

// dropPromise stops relying on a semaphore whose owner may now unmap it.
func (c *Channels) dropPromise(r *ring) {
	now, cancel := context.WithCancel(context.Background())
	cancel()
	if c.await(now, r.promise()) != nil {
		r.unknown.Store(true)
	}
	r.setPromise(arrival{})
}

func (c *Channels) await(ctx context.Context, a arrival) error {
	if a.semaphore == 0 {
		return nil
	}
	return c.dev.Wait(ctx, a.semaphore, a.value)
}

// EnsureLocalMemory is [hw.Device.EnsureLocalMemory].
func (c *Channels) EnsureLocalMemory(ctx context.Context, bytesPerThread uint32) error {
	if bytesPerThread <= c.localBytes() {
		return nil
	}
	if most := uint32(hw.MaxStackBytes + hw.ReservedLocalBytes); bytesPerThread > most {
		return fmt.Errorf("%d bytes of local memory exceed the %d that a thread may have", bytesPerThread, most)
	}
	if err := c.growing.Lock(ctx); err != nil {
		return err
	}
	defer c.growing.Unlock()
	if bytesPerThread <= c.localBytes() {
		return nil
	}
	if err := c.grow(ctx, bytesPerThread); err != nil {
		return fmt.Errorf("local memory of %d bytes for each thread: %w", bytesPerThread, err)
	}
	return nil
}

func (c *Channels) localBytes() uint32 {
	if m := c.local.Load(); m != nil {
		return m.bytesPerThread
	}
	return 0
}

func (c *Channels) grow(ctx context.Context, bytesPerThread uint32) error {
	old := c.local.Load()
	m, err := c.allocateLocal(bytesPerThread)
	if err != nil {
		return err
	}
	if old == nil {
		c.local.Store(m)
		return nil
	}
	if err := c.replace(ctx, m); err != nil {
		return errors.Join(err, c.freeLocal(m))
	}
	if err := c.freeLocal(old); err != nil {
		return fmt.Errorf("the new local memory serves, but the old could not be freed: %w", err)
	}
	return nil
}

func (c *Channels) allocateLocal(bytesPerThread uint32) (*localMemory, error) {
	const installAt = MaxChannels * markerBytes
	commands, view, err := c.allocate(installAt+markerBytes, hw.CommandZone, hw.HostMemory)
	if err != nil {
		return nil, err
	}
	gpu := c.dev.GPU()
	perTPC, total := gpu.LocalMemoryBytes(bytesPerThread)
	data, _, err := c.allocate(total, hw.DataZone, hw.DeviceMemory)
	if err != nil {
		return nil, errors.Join(err, c.free(commands))
	}
	m := &localMemory{bytesPerThread: bytesPerThread, commands: commands, view: view, data: data}
	m.install, err = writeSegment(commands.Base+installAt, view[installAt:], func(p *hw.Push) {
		p.LocalMemory(data.Base, perTPC)
	})
	if err != nil {
		return nil, errors.Join(err, c.freeLocal(m))
	}
	return m, nil
}

// freeLocal frees memory that no submission can reach any more.
func (c *Channels) freeLocal(m *localMemory) error {
	return errors.Join(c.free(m.commands), c.free(m.data))
}

// replace makes m the local memory once no work uses the present one. Work that
// was submitted earlier is waited for with the gate open, since it may run for
// ever. Later work is kept out, but only for a while, since the same goes for it.
func (c *Channels) replace(ctx context.Context, m *localMemory) error {
	for hold := firstHold; ; hold *= 2 {
		if err := c.drainAll(ctx); err != nil {
			return err
		}
		brief, cancel := context.WithTimeout(ctx, hold)
		err := c.replaceBehindGate(brief, m)
		gaveUp := brief.Err() != nil
		cancel()
		if err == nil || !gaveUp || ctx.Err() != nil {
			return err
		}
	}
}

func (c *Channels) replaceBehindGate(ctx context.Context, m *localMemory) error {
	if err := acquire(ctx, c.localGate, wholeGate); err != nil {
		return err
	}
	defer c.localGate.Release(wholeGate)
	if err := c.drainAll(ctx); err != nil {
		return err
	}
	c.local.Store(m)
	return nil
}

func (c *Channels) drainAll(ctx context.Context) error {
	c.mu.Lock()
	rings := c.rings
	c.mu.Unlock()
	for _, r := range rings {
		if err := c.drain(ctx, r); err != nil {
			return err
		}
	}
	return nil
}

// drain waits until the ring's submissions so far have finished with local memory.
func (c *Channels) drain(ctx context.Context, r *ring) error {
	// If the channel is closed meanwhile, its semaphore may go, and no longer counts.
	end := r.promise()
	if err := c.await(ctx, end); err != nil && r.promise().semaphore == end.semaphore {
		return err
	}
	// An earlier marker must have been read before its commands are written again.
	if err := c.awaitMarker(ctx, r); err != nil || !r.unknown.Load() {
		return err
	}
	if err := c.mark(ctx, r); err != nil {
		return err
	}
	return c.awaitMarker(ctx, r)
}

func (c *Channels) awaitMarker(ctx context.Context, r *ring) error {
	if err := c.await(ctx, r.marked); err != nil {
		return err
	}
	r.marked.semaphore = 0
	return nil
}

// mark follows the ring's entries with a release that waits for idle.
func (c *Channels) mark(ctx context.Context, r *ring) error {
	if err := r.turn.Lock(ctx); err != nil {
		return err
	}
	defer r.turn.Unlock()
	m := c.local.Load()
	at := r.index * markerBytes
	next := arrival{m.commands.Base + hw.VA(at), r.marked.value + 1}
	entry, err := writeSegment(next.semaphore+hw.SemaphoreBytes, m.view[at+hw.SemaphoreBytes:], func(p *hw.Push) {
		p.Release(next.semaphore, next.value)
	})
	if err == nil {
		err = r.Submit(ctx, []hw.RingEntry{entry})
	}
	if err == nil {
		r.marked = next
		r.unknown.Store(false)
	}
	return err
}
