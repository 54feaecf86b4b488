// Package core is the one runtime under plans, streams and graphs. It owns a device's
// memory, modules, queues, findings and printed output. It knows no Go types: packages
// plan and stream add those.
//
// Any goroutine may call anything.
package core

import (
	"context"
	"errors"
	"fmt"
	"os"
	"reflect"
	"runtime"
	"sync"
	"sync/atomic"
	"weak"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/core/gate"
	"github.com/doorbell/doorbell/internal/intent"
	"github.com/doorbell/doorbell/internal/snapshot"
)

// A Runtime is everything that is kept for one device.
type Runtime struct {
	Device    hw.Device
	Inspector hw.Inspector // It is nil for a card.
	GPU       hw.GPU
	Gate      *gate.Gate
	// Console takes what the modules of streams and graphs print.
	Console *Console
	// KernelHeap serves the calls of malloc in those modules.
	KernelHeap *KernelHeap

	simulator intent.Simulator // It is nil for a card.
	listener  intent.Listener  // It is nil unless the simulator checks order.
	lockstep  intent.Lockstep  // It is nil unless KeepInStep has found a timed simulator.

	// unregister ends the registry's hold on the device. A checking simulator leads back to its plans,
	// and so to the runtime, which would keep the two for ever.
	unregister func()

	users      int           // The registry's lock guards this.
	localBytes atomic.Uint32 // The device is known to have this much for each thread.
	// profile and snapshots are nil unless they are being taken.
	profile   atomic.Pointer[Profile]
	snapshots atomic.Pointer[snapshot.Sink]
	findings  findings
	recorders recorders
	owners    owners

	mu       sync.Mutex
	queues   []*Queue // It only grows.
	consoles map[*Console]bool
	textures textures
	berths   []*Berth // These are vacant, and the oldest comes first.
	memory
}

// registry finds the runtime of a device, because plans are compiled on the bare [hw.Device].
// It is weak, so that a plan which is never closed does not keep a closed device for ever.
var registry = struct {
	sync.Mutex
	runtimes map[hw.Device]weak.Pointer[Runtime]
}{runtimes: map[hw.Device]weak.Pointer[Runtime]{}}

// Attach returns the runtime of a device, and starts one if there is none.
// Follow it with [Runtime.Detach] or [Runtime.CloseDevice].
func Attach(device hw.Device) *Runtime {
	registry.Lock()
	defer registry.Unlock()
	if !reflect.ValueOf(device).Comparable() {
		return newRuntime(device)
	}
	if r := registry.runtimes[device].Value(); r != nil && r.users > 0 {
		r.users++
		return r
	}
	r := newRuntime(device)
	entry := weak.Make(r)
	registry.runtimes[device] = entry
	forget := func(device hw.Device) {
		registry.Lock()
		defer registry.Unlock()
		if registry.runtimes[device] == entry {
			delete(registry.runtimes, device)
		}
	}
	cleanup := runtime.AddCleanup(r, forget, device)
	r.unregister = func() {
		cleanup.Stop()
		forget(device)
	}
	return r
}

func newRuntime(device hw.Device) *Runtime {
	r := &Runtime{Device: device, GPU: device.GPU(), Gate: gate.New(device), users: 1, unregister: func() {}}
	r.Inspector, _ = device.(hw.Inspector)
	r.simulator = intent.Of(device)
	if r.simulator != nil {
		r.listener = r.simulator.Listener()
	}
	r.consoles = map[*Console]bool{}
	r.memory = newMemory(device)
	r.Console = r.NewConsole(os.Stdout)
	r.KernelHeap = r.NewKernelHeap(0)
	return r
}

// Detach follows an Attach whose work has ended. The last one gives the device its channels and memory back.
func (r *Runtime) Detach() error {
	registry.Lock()
	r.users--
	last := r.users == 0
	registry.Unlock()
	if !last {
		return nil
	}
	r.unregister()
	for _, q := range r.allQueues() {
		if q.workspace != nil {
			r.drop(q.workspace)
		}
	}
	r.KernelHeap.Close()
	errs := []error{r.freeHeaps(), r.textures.memory.Free()}
	for _, q := range r.allQueues() {
		errs = append(errs, q.timeline.CloseChannels(0), q.memory.Free())
	}
	return errors.Join(append(errs, r.Console.Close())...)
}

// CloseDevice stops all work, finished or not, and frees everything. Calls that are waiting return [hw.ErrClosed].
func (r *Runtime) CloseDevice() error {
	defer r.unregister()
	return r.Gate.Shut(func() error { return errors.Join(r.lastReport(), r.Device.Close()) })
}

// lastReport takes what kernels have found and printed, unless the bare device has been closed first.
func (r *Runtime) lastReport() error {
	holder := hw.HolderOf(r.Device)
	if holder.Hold() != nil {
		return nil
	}
	defer holder.LetGo()
	if p := r.profile.Load(); p != nil {
		p.finishing.Do(p.finish)
	}
	r.collect()
	return r.Console.Print()
}

// Synchronize waits for the work that every stream has been given so far.
func (r *Runtime) Synchronize(ctx context.Context) error {
	const usualQueues = 8
	return r.Gate.Inside(func() error {
		ends := make([]point, 0, usualQueues)
		for _, q := range r.allQueues() {
			if !q.private.Load() {
				ends = append(ends, q.end())
			}
		}
		if r.listener != nil {
			for _, end := range ends {
				defer end.announce()()
			}
		}
		for _, end := range ends {
			if err := end.wait(ctx); err != nil {
				return r.waited(err)
			}
		}
		return r.waited(nil)
	})
}

// waited follows a wait that ended with err. It prints what kernels have
// printed, and returns err or else a finding that no call has returned yet.
func (r *Runtime) waited(err error) error {
	printErr := r.Console.Print()
	r.collect()
	if err != nil {
		return r.Blame(err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.reap()
	if finding := r.findings.takeUnreturned(); finding != nil {
		return finding
	}
	err = errors.Join(r.retireErr, printErr)
	r.retireErr = nil
	return err
}

// Local memory grows in large steps, because each growth waits for the kernels that use it.
const (
	// firstLocalBytes for each thread cover printf, and recursion with CUDA's default stack.
	firstLocalBytes = 2 << 10
	// Memory that no kernel has asked for may take this fraction of the card's.
	spareLocalFraction = 8
)

// EnsureLocalMemory lets later launches use so many bytes of local memory for each thread.
func (r *Runtime) EnsureLocalMemory(ctx context.Context, need uint32) error {
	if need <= r.localBytes.Load() {
		return nil
	}
	size := uint32(firstLocalBytes)
	for size < need {
		size *= 2
	}
	_, total := r.GPU.LocalMemoryBytes(size)
	if total > r.GPU.MemoryBytes/spareLocalFraction || size > hw.MaxStackBytes {
		size = need
	}
	err := r.growLocalMemory(ctx, size)
	if err != nil && size > need && ctx.Err() == nil {
		err = r.growLocalMemory(ctx, need)
	}
	if err != nil {
		return fmt.Errorf("allocating %d bytes of local memory a thread: %w", need, err)
	}
	return nil
}

func (r *Runtime) growLocalMemory(ctx context.Context, size uint32) error {
	err := r.Gate.Do(ctx, func(ctx context.Context) error { return r.Device.EnsureLocalMemory(ctx, size) })
	if err == nil {
		r.localBytes.Store(size) // Losing a race to a smaller figure only costs a call.
	}
	return err
}
