// Package stream runs work as it comes, on any [hw.Device]: buffers, modules,
// launches, streams and events. It links no backend; package doorbell opens one.
//
// Any goroutine may call anything. Launches, copies and uploads return once they
// are queued, and a fault is the error of a later call that waits.
package stream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan/internal/console"
	"github.com/doorbell/doorbell/plan/internal/gate"
	"github.com/doorbell/doorbell/plan/internal/heap"
	"github.com/doorbell/doorbell/plan/internal/mapping"
	"github.com/doorbell/doorbell/plan/internal/timeline"
)

// A Context is one device's memory, modules and streams. It serves as its own default stream.
type Context struct {
	*Stream

	device    hw.Device
	inspector hw.Inspector // or nil
	gpu       hw.GPU
	output    io.Writer

	gate *gate.Gate

	localBytes atomic.Uint32 // a thread, that the device is known to have
	embedded   sync.Map      // *Embedded to *loadOnce

	collecting sync.Mutex // keeps reports in order

	mu         sync.Mutex
	lanes      []*lane // only grows
	heaps      map[hw.MemoryKind]*heap.Heap
	live       map[*allocation]struct{} // that the user has yet to free
	retiring   uint64                   // bytes that only the device still holds
	retireErr  error
	findings   []*hw.Fault // as of the latest collect
	unreturned *hw.Fault   // the first since a call last returned one, warnings aside

	logMu    sync.Mutex
	log      *console.Log // nil until a module needs it
	logAddr  hw.VA
	printing sync.RWMutex // shared by whoever is starting a kernel that may print
}

// New takes device over: [Context.Close] closes it. What kernels print goes to
// output whenever a call has waited for them; nil means standard output.
func New(device hw.Device, output io.Writer) (*Context, error) {
	if output == nil {
		output = os.Stdout
	}
	c := &Context{
		device: device, gate: gate.Own(device), gpu: device.GPU(), output: output, live: map[*allocation]struct{}{},
		heaps: map[hw.MemoryKind]*heap.Heap{
			hw.DeviceMemory: heap.New(device, hw.DeviceMemory), hw.HostMemory: heap.New(device, hw.HostMemory),
		},
	}
	c.inspector, _ = device.(hw.Inspector)
	var err error
	if c.Stream, err = c.NewStream(); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Device is the device underneath, on which plans can be compiled too.
func (c *Context) Device() hw.Device { return c.device }

// Close stops all work, finished or not, and frees everything. Calls that are
// waiting return plan.ErrClosed, those of plans on the device too. Slices of pinned memory become invalid.
func (c *Context) Close() error {
	return c.gate.Shut(func() error {
		c.collect()
		return errors.Join(c.print(), c.device.Close())
	})
}

func (c *Context) allLanes() []*lane {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lanes
}

// Synchronize waits for the work that every stream has been given so far.
func (c *Context) Synchronize(ctx context.Context) error {
	if err := c.gate.Enter(); err != nil {
		return err
	}
	defer c.gate.Leave()
	for _, l := range c.allLanes() {
		if err := l.queue.Drain(ctx); err != nil {
			return c.waited(err)
		}
	}
	return c.waited(nil)
}

// waited follows a wait that ended with err. It prints what kernels have
// printed, and returns err or else a finding that no call has returned yet.
func (c *Context) waited(err error) error {
	printErr := c.print()
	c.collect()
	if err != nil {
		return c.explain(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reap()
	if f := c.unreturned; f != nil {
		c.unreturned = nil
		return f
	}
	err, c.retireErr = c.retireErr, nil
	return errors.Join(err, printErr)
}

// collect takes the simulator's findings.
func (c *Context) collect() {
	if c.inspector == nil {
		return
	}
	c.collecting.Lock()
	defer c.collecting.Unlock()
	report := c.inspector.Report()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range report.Since(len(c.findings)) {
		if c.unreturned == nil && !f.Kind.Warning() {
			c.unreturned = f
		}
	}
	c.findings = report.History
}

// Findings lists what the simulator has found without stopping, in plans too: races,
// and warnings such as reads of unwritten memory. A card finds nothing.
func (c *Context) Findings() []*hw.Fault {
	if c.gate.Enter() == nil {
		c.collect()
		c.gate.Leave()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.findings)
}

// openLog returns the address of the log that all modules print to.
func (c *Context) openLog() (hw.VA, error) {
	c.logMu.Lock()
	defer c.logMu.Unlock()
	if c.log == nil {
		memory := mapping.Set{Device: c.device}
		w, err := memory.New(console.LogBytes, hw.HostMemory, hw.DataZone)
		if err != nil {
			return 0, errors.Join(err, memory.Free())
		}
		c.log, c.logAddr = console.NewLog(w.View), w.Base
	}
	return c.logAddr, nil
}

func (c *Context) print() error {
	c.logMu.Lock()
	defer c.logMu.Unlock()
	if c.log == nil {
		return nil
	}
	quiet := c.printing.TryLock()
	if quiet {
		defer c.printing.Unlock()
		quiet = !slices.ContainsFunc(c.allLanes(), func(l *lane) bool { return !l.queue.Done(timeline.Tick(l.lastPrint.Load())) })
	}
	err := c.log.Drain(c.output)
	if quiet {
		c.log.Rewind()
	}
	return err
}

// explain names the assertion behind a trap.
func (c *Context) explain(err error) error {
	if err == nil {
		return nil
	}
	c.logMu.Lock()
	defer c.logMu.Unlock()
	if c.log == nil {
		return err
	}
	return c.log.Explain(err)
}

// ensureLocal grows the device's local memory, which is safe while other kernels run.
func (c *Context) ensureLocal(ctx context.Context, bytesPerThread uint32) error {
	if bytesPerThread <= c.localBytes.Load() {
		return nil
	}
	ctx, release := c.gate.Bound(ctx)
	defer release()
	if err := c.device.EnsureLocalMemory(ctx, bytesPerThread); err != nil {
		return fmt.Errorf("allocating %d bytes of local memory a thread: %w", bytesPerThread, timeline.Cause(ctx, err))
	}
	c.localBytes.Store(bytesPerThread) // losing a race to a smaller figure only costs a call
	return nil
}
