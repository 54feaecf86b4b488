// Package gpu is the simulated card itself: an address space, channels that
// fetch and obey pushbuffers, and the engines behind them. It has no notion of
// reservations or set-up; package sim and the simulated kernel driver add those.
package gpu

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/backend"
	"github.com/doorbell/doorbell/internal/intent"
	"github.com/doorbell/doorbell/sim/internal/check/bounds"
	"github.com/doorbell/doorbell/sim/internal/check/undefined"
	"github.com/doorbell/doorbell/sim/internal/debug"
	"github.com/doorbell/doorbell/sim/internal/mem"
	"github.com/doorbell/doorbell/sim/internal/model"
)

// maxWorkers can be asked for on a host that has fewer cores.
const maxWorkers = 64

// Config describes a GPU to simulate.
type Config struct {
	Model model.Model
	// GPU, if set, replaces the description that follows from Model.
	GPU  *hw.GPU
	Mode Mode
	// Workers, Seed, Suppress, Rivals, Estimate and Debug are described in package sim's Options.
	Workers  int
	Seed     uint64
	Suppress []string
	Rivals   int
	Estimate bool
	// Suppressed, if set, is given each entry of Suppress that hides a finding.
	Suppressed func(entry string)
	Debug      debug.Options
	// Hooks are told what the GPU does, after those of its mode.
	Hooks []Hook

	// Contended says that other contexts of the card may map the same memory.
	Contended bool
	// Polled says that the host watches memory itself and never calls Wait.
	// Work then starts at once, and HostFinished alone makes a deadlock.
	Polled bool
	// OnInterrupt is called for each NON_STALL_INTERRUPT, OnTimestamp before the
	// host can see a release's time, and OnFault for the error that stops the GPU.
	// None may block, or call any method but Now.
	OnInterrupt func()
	OnTimestamp func()
	OnFault     func(error)
}

// A GPU is one context on a simulated card. Any goroutine may call any method.
// It implements [hw.Inspector] and [hw.Batcher].
type GPU struct {
	config   Config
	desc     hw.GPU
	engine   engine
	hooks    []Hook
	debugger *debug.Debugger
	listener *listener          // It is nil unless the mode is Checked.
	values   *undefined.Checker // So is this.
	bounds   *bounds.Checker    // And this.
	drafter  drafter

	// machine guards what follows. The pump holds it while it works, and lets
	// go between slices when a host goroutine is knocking.
	machine     sync.Mutex
	knocking    atomic.Int32
	space       mem.Space // Its mappings change only under host.mu as well.
	channels    []*Channel
	grids       []*Grid
	spare       []*Grid
	launches    uint64 // So many have started.
	constants   constantCache
	descriptors descriptorCaches
	qmds        hw.QMDReader
	followers   []*follower
	activity    func(intent.Activity)
	history     []*hw.Fault
	kept        map[bool]int // It counts the findings so far, by whether they are warnings.

	host     hostSide
	closing  atomic.Bool
	stopFor  atomic.Pointer[hw.Fault] // Stop sets it.
	stopped  chan struct{}
	closeErr error // It is set before stopped is closed.
	// draftDeadline is set while a caller that has missed its own deadline waits for the machine.
	draftDeadline atomic.Pointer[time.Time]

	now                        atomic.Int64
	blocksDone, blocksLaunched atomic.Uint64
}

// New starts a GPU with nothing mapped and no channels.
func New(config Config) (*GPU, error) {
	desc, err := config.Model.GPU()
	if err != nil {
		return nil, err
	}
	if config.GPU != nil {
		desc = *config.GPU
		if err := desc.Check(); err != nil {
			return nil, err
		}
	}
	if config.Workers < 0 {
		return nil, fmt.Errorf("the number of workers cannot be %d", config.Workers)
	}
	cores := runtime.GOMAXPROCS(0)
	config.Workers = min(cmp.Or(config.Workers, cores), max(cores, maxWorkers))
	config.Mode = cmp.Or(config.Mode, DefaultMode)
	g := &GPU{config: config, desc: desc, kept: map[bool]int{}, stopped: make(chan struct{})}
	g.host.kick = make(chan struct{}, 1)
	g.host.eager = config.Polled || config.Mode == Fast
	g.hooks, err = g.newHooks()
	if err != nil {
		return nil, err
	}
	g.debugger, err = debug.New(config.Debug, desc.Arch, &g.space, config.Workers)
	if err != nil {
		return nil, err
	}
	g.engine, err = g.newEngine()
	if err != nil {
		return nil, err
	}
	g.now.Store(int64(g.engine.Now()))
	go g.pump()
	return g, nil
}

// GPU describes the card.
func (g *GPU) GPU() hw.GPU { return g.desc }

// Mode is the mode that the GPU runs in.
func (g *GPU) Mode() Mode { return g.config.Mode }

// Now reads the virtual clock, which advances only with work.
func (g *GPU) Now() time.Duration { return time.Duration(g.now.Load()) }

// lock takes the machine from the pump, which notices within one slice.
func (g *GPU) lock() {
	g.knocking.Add(1)
	g.machine.Lock()
	g.knocking.Add(-1)
}

// Map puts data, which the caller owns, at r. [mem.Slack] readable bytes must
// follow it, as they do a [mem.Object].
func (g *GPU) Map(r hw.Range, data []byte, hostVisible bool) error {
	g.lock()
	defer g.machine.Unlock()
	g.host.mu.Lock()
	defer g.host.mu.Unlock()
	if g.closing.Load() {
		return backend.ErrClosed
	}
	return g.space.Map(r, data, hostVisible)
}

// Unmap removes the mappings that overlap r. Their memory is not touched again.
func (g *GPU) Unmap(r hw.Range) {
	g.lock()
	defer g.machine.Unlock()
	g.host.mu.Lock()
	defer g.host.mu.Unlock()
	g.debugger.Unmapped(r)
	g.space.Unmap(r)
	for _, h := range g.hooks {
		h.Unmapped(r)
	}
	g.host.wakePump()
}

// Reveal says that the host has gained a view of the mappings that overlap r.
func (g *GPU) Reveal(r hw.Range) {
	g.lock()
	defer g.machine.Unlock()
	g.host.mu.Lock()
	defer g.host.mu.Unlock()
	g.space.Reveal(r)
}

// Close stops all work. No memory is touched once it returns.
func (g *GPU) Close() error {
	g.closing.Store(true)
	g.host.stop(backend.ErrClosed)
	<-g.stopped
	return g.closeErr
}
