package gpu

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/backend"
)

// The host can end a wait with a plain store, so a blocked GPU polls: at once
// for a moment, then after an eighth of the time that it has been blocked.
const (
	spinFor     = 200 * time.Microsecond
	longestPoll = 20 * time.Millisecond
)

// hostView is what the pump last learnt of the host.
type hostView struct {
	waiting  bool
	silent   bool          // The host will write and submit nothing more.
	settlers int           // So many callers of Settle asked before this round began.
	admitIn  time.Duration // It is positive if entries are being held back.
	// In lockstep the pump asks before each round. still says that it is not its turn, and polled that a poll waits.
	lockstep, still, polled bool
}

// pump is the goroutine that runs the machine.
func (g *GPU) pump() {
	defer close(g.stopped)
	defer func() { g.closeErr = errors.Join(g.closeErr, g.engine.Close()) }()
	g.machine.Lock()
	err := g.work()
	g.closeErr = g.debugger.Close()
	g.host.stop(err)
	g.machine.Unlock()
	if !g.closing.Load() && g.config.OnFault != nil {
		g.config.OnFault(err)
	}
}

// work runs rounds until a fault or Close, and sleeps when a round makes no progress.
func (g *GPU) work() error {
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	var host hostView
	var blockedSince time.Time
	for g.yield() {
		if why := g.stopFor.Load(); why != nil {
			return why
		}
		if host.waiting || host.admitIn > 0 || host.lockstep || g.host.attention.Load() {
			host = g.meetHost()
		}
		if host.still {
			g.sleep(timer, host.admitIn)
			continue
		}
		progress, err := g.round()
		if err != nil {
			return err
		}
		if progress || host.polled {
			blockedSince = time.Time{}
			continue
		}
		// The host was silent before this round began, so the round saw all its writes.
		if host.silent {
			if fault := g.deadlock(); fault != nil {
				return fault
			}
		}
		if host.settlers > 0 {
			g.settled(host.settlers)
			host.settlers = 0
		}
		pause := host.admitIn
		if blocked := g.blocked(); blocked || host.waiting {
			if blockedSince.IsZero() {
				blockedSince = time.Now()
			}
			waited := time.Since(blockedSince)
			pause = min(max(waited, spinFor)/8, longestPoll)
			if host.admitIn > 0 {
				pause = min(pause, host.admitIn)
			}
			if blocked && waited < spinFor {
				pause = -1
			}
		}
		g.sleep(timer, pause)
	}
	return backend.ErrClosed
}

// sleep waits for a kick, but no longer than pause. A pause of 0 sets no limit, and a negative one only yields.
func (g *GPU) sleep(timer *time.Timer, pause time.Duration) {
	g.machine.Unlock()
	defer g.machine.Lock()
	switch {
	case pause < 0:
		runtime.Gosched()
	case pause == 0:
		<-g.host.kick
	default:
		timer.Reset(pause)
		select {
		case <-g.host.kick:
			timer.Stop()
		case <-timer.C:
		}
	}
}

// yield lets in the host goroutines that want the machine, and reports whether to go on.
func (g *GPU) yield() bool {
	g.now.Store(int64(g.engine.Now()))
	if g.knocking.Load() > 0 {
		g.machine.Unlock()
		const patience = 1000 // The limit keeps a stream of knocks from stopping the machine.
		for spins := 0; g.knocking.Load() > 0 && spins < patience; spins++ {
			runtime.Gosched()
		}
		g.machine.Lock()
	}
	return !g.closing.Load()
}

// meetHost takes the entries that are due, and ends the waits that are over.
func (g *GPU) meetHost() hostView {
	h := &g.host
	h.mu.Lock()
	defer h.mu.Unlock()
	h.attention.Store(false)
	view := hostView{lockstep: h.lockstep.on}
	if view.lockstep {
		g.endWaits()
		view.still, view.admitIn = g.outOfTurn()
		view.polled = h.lockstep.turnOver != nil
		if view.still {
			return view
		}
	}
	if len(h.rung) > 0 {
		view.admitIn = max(h.admitIn(), 0)
		if view.admitIn == 0 {
			for _, c := range h.rung {
				c.admit()
			}
			h.rung, h.full = h.rung[:0], false
		}
	}
	if len(h.rung) == 0 {
		view.settlers = len(h.settlers)
	}
	if !view.lockstep { // A wait that ended here would let the host run beside the next round.
		g.endWaits()
	}
	view.waiting = len(h.waiters) > 0
	view.silent = h.finished && len(h.rung) == 0 && (view.waiting || g.config.Polled)
	return view
}

// round lets each channel fetch until it blocks, and then runs what they
// started. So unordered work overlaps, and a release that does not wait overtakes it.
func (g *GPU) round() (progress bool, err error) {
	for _, c := range g.channels {
		if c.held && c.awaitsGrids && c.grids > 0 {
			continue
		}
		fetched, err := c.advance()
		if err != nil {
			return false, err
		}
		progress = progress || fetched
	}
	ran, err := g.engine.Run(progress)
	if ran && err == nil {
		err = g.retire()
	}
	if err != nil {
		return false, err
	}
	progress = progress || ran
	for _, c := range g.channels {
		if c.copy.active {
			if err := c.stepCopy(); err != nil {
				return false, c.copy.work.from.fault(c, err)
			}
			progress = true
		}
	}
	return progress, nil
}

func (g *GPU) blocked() bool {
	return len(g.grids) > 0 || slices.ContainsFunc(g.channels, func(c *Channel) bool { return c.held })
}

// deadlock describes every wait after a round in which nothing moved, or
// returns nil if there is none or the host has acted since.
func (g *GPU) deadlock() *hw.Fault {
	h := &g.host
	h.mu.Lock()
	defer h.mu.Unlock()
	g.endWaits()
	if h.attention.Load() || len(h.waiters) == 0 && !g.config.Polled {
		return nil
	}
	if fault := g.stuck(); fault != nil || len(h.waiters) == 0 {
		return fault
	}
	w := h.waiters[0]
	held := word64(g.space.Fetch(w.addr)).Load()
	detail := fmt.Sprintf("the host waits for %d at %v, which holds %d, and every channel is idle", w.value, w.addr, held)
	return &hw.Fault{Kind: hw.ErrDeadlock, Addr: w.addr, Detail: detail}
}

// settled answers the first n callers of Settle.
func (g *GPU) settled(n int) {
	g.host.mu.Lock()
	defer g.host.mu.Unlock()
	for _, settler := range g.host.settlers[:n] {
		settler <- g.stuck()
	}
	g.host.settlers = slices.Delete(g.host.settlers, 0, n)
}

// stuck describes what the grids and channels are waiting for, if any is.
func (g *GPU) stuck() *hw.Fault {
	const gridsShown = 4
	fault := &hw.Fault{Kind: hw.ErrDeadlock}
	var waits []string
	for i, grid := range g.grids {
		stuck := g.engine.Stuck(grid)
		if i == 0 {
			*fault = *stuck
			waits = append(waits, stuck.Detail)
		} else if i < gridsShown {
			waits = append(waits, fmt.Sprintf("%s in %v", stuck.Detail, stuck.Site))
		}
	}
	for _, c := range g.channels {
		if blocker := c.idleBlocker(); blocker != nil {
			waits = append(waits, fmt.Sprintf("%s waits for idle, which it shares with %s", c.position().in(c), blocker.name))
		}
		s, acquiring := c.acquiring()
		if holder := c.turnHolder(); holder != nil && c.held && !acquiring {
			const format = "%s waits for its group's turn, which a kernel on %s keeps; a group has %d channels"
			waits = append(waits, fmt.Sprintf(format, c.position().in(c), holder.name, backend.GroupChannels))
		}
		if acquiring && !c.awaitsOwnGrid(s) {
			seen, _ := g.readSemaphore(s)
			waits = append(waits, fmt.Sprintf("%s waits to %v, which holds %d", c.position().in(c), s, seen))
			if fault.Addr == 0 {
				fault.Addr = s.Addr
			}
		}
	}
	if len(waits) == 0 {
		return nil
	}
	fault.Detail = strings.Join(waits, "; ")
	return fault
}
