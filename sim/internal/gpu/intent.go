package gpu

import (
	"slices"
	"sync/atomic"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/intent"
	"github.com/doorbell/doorbell/sim/internal/check/order"
	"github.com/doorbell/doorbell/sim/internal/check/pinned"
	"github.com/doorbell/doorbell/sim/internal/mem"
)

// Simulator implements [intent.Carrier].
func (g *GPU) Simulator() intent.Simulator { return g }

// Listener implements [intent.Simulator].
func (g *GPU) Listener() intent.Listener {
	if g.listener == nil {
		return nil
	}
	return g.listener
}

// Running implements [intent.Simulator].
func (g *GPU) Running() (kernels []intent.Kernel) {
	g.lockSoon()
	defer g.machine.Unlock()
	if g.Err() != nil { // A fault may have left a grid half way through an instruction.
		return nil
	}
	for _, grid := range g.grids {
		if grid.done {
			continue
		}
		kernel := intent.Kernel{QMD: grid.Stats.QMD, Site: g.engine.Position(grid)}
		if w := grid.asChecked().Ordered(); w != nil && w.Submission() != nil {
			kernel.Place = w.Place()
		}
		kernels = append(kernels, kernel)
	}
	return kernels
}

// Stop implements [intent.Simulator].
func (g *GPU) Stop(why *hw.Fault) {
	g.stopFor.CompareAndSwap(nil, why)
	g.host.wakePump()
	<-g.stopped
}

// A listener passes what the program does on to the checks. It takes the machine only where pinned memory
// is concerned, since a kernel may keep it for a millisecond.
type listener struct {
	gpu    *GPU
	order  *order.Tracker
	pinned *pinned.Checker
	// recycled drops what the race checker knows of some memory.
	recycled func(hw.Range)
	// watching is set while pinned may have something to judge.
	watching atomic.Bool
}

func (l *listener) Submitting(s intent.Submission) {
	submission := &order.Submission{End: s.End, Source: s.Source, Pinned: s.Pinned, Claim: s.Claim}
	watches := pinned.StartWatches(&s)
	if len(watches) > 0 || slices.ContainsFunc(s.Pinned, func(use intent.Use) bool { return use.Reads }) {
		l.gpu.lock()
		l.pinned.Submitting(submission, watches)
		l.watching.Store(true)
		l.gpu.machine.Unlock()
	}
	l.order.Mailbox.Submitting(submission, s.Entries)
}

func (l *listener) AddStreams(n int32) { l.order.Mailbox.Streams.Add(n) }

func (l *listener) Awaiting(p intent.Point) (stop func()) { return l.order.Mailbox.Awaiting(p) }

func (l *listener) Saw(p intent.Point) {
	if !l.watching.Load() {
		l.order.Mailbox.Saw(p)
		return
	}
	l.gpu.lock()
	defer l.gpu.machine.Unlock()
	l.pinned.Settle(func() { l.order.Mailbox.Saw(p) })
	l.watching.Store(l.pinned.Watching())
}

func (l *listener) Knows(p intent.Point) bool {
	l.gpu.lock()
	defer l.gpu.machine.Unlock()
	return l.order.HostReached(p)
}

func (l *listener) Private(r hw.Range) {
	l.gpu.lock()
	defer l.gpu.machine.Unlock()
	l.order.Private(r)
}

func (l *listener) Recycled(r hw.Range) {
	l.gpu.lock()
	defer l.gpu.machine.Unlock()
	l.pinned.Recycled(r)
	// If the program has waited for the old uses too, the new ones follow them.
	if !l.order.HostKnowsAll() {
		l.recycled(r)
	}
}

// watchedSpace tells the check of pinned memory which buffers the kernels that it does not follow reach.
// The executor looks a buffer up once in each slice, so this costs next to nothing.
type watchedSpace struct {
	*mem.Space
	engine *functional
}

func (s watchedSpace) Lookup(addr hw.VA) (base hw.VA, data []byte, ok bool) {
	// The host may be looking at its own memory, so a draft must not touch that.
	if s.engine.gpu.drafter.running && s.HostVisible(addr) {
		return 0, nil, false
	}
	if grid := s.engine.running; grid != nil && !grid.followsPinned {
		s.engine.gpu.listener.pinned.Reached(grid.checked.Ordered(), addr)
	}
	return s.Space.Lookup(addr)
}
