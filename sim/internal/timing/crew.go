package timing

import (
	"runtime"
	"sync/atomic"
	"time"
)

// A place holds one of the SMs that are abreast. Its state is all that the workers share.
type place struct {
	state atomic.Uint32
	sm    *sm
	_     [hostLineBytes]byte
}

const (
	// A place is idle between turns, when the goroutine that drives the machine has its SM.
	idle = iota
	// A posted one is ready for a turn, and a taken one is having it.
	posted
	taken
)

// take runs a place's turn if that is posted, and reports whether it was.
func (p *place) take(worker int) bool {
	if p.state.Load() != posted || !p.state.CompareAndSwap(posted, taken) {
		return false
	}
	_ = p.sm.takeTurn(worker) // Turns are posted only for blocks that run ahead, which cannot fail.
	p.state.Store(idle)
	return true
}

// A crew is the helpers that take turns off the driver, which is the goroutine that drives the machine, and worker 0.
// Each helper looks after its own places. Nobody waits for a turn that no helper has begun.
type crew struct {
	places  [abreast]place
	helpers []helper
	// engaged says that the helpers have a part in this quantum.
	engaged bool
	// kept marks the places whose turns the driver runs. Moving an SM to another core's cache costs as much as a turn.
	kept [abreast]bool
	// recent lists the places that have been posted in this quantum, latest last.
	recent []uint8
	// The helpers rest until then, because the host has been too busy to give them cores.
	resting time.Time
}

type helper struct {
	working atomic.Bool
	_       [hostLineBytes]byte
}

const (
	// Waking a thread takes as long as a few thousand instructions. So helpers join only once
	// the machine holds manyWarps, or has issued manyInstructions since it was last idle.
	manyWarps        = 512
	manyInstructions = 1 << 14
	// A helper that has found nothing to do for this long ends.
	helperPatience = 300 * time.Microsecond
	// A turn that takes longer than this has lost its core.
	longestTurn = time.Millisecond
	// backlog is how many turns should be waiting for each helper, so that it stays busy while the driver runs one.
	backlog = 3
)

// muster decides whether the next quantum is worth sharing.
func (c *crew) muster(m *Machine) {
	if c.helpers == nil {
		c.helpers = make([]helper, min(m.Workers-1, abreast))
	}
	c.engaged = len(c.helpers) > 0 && (m.warps >= manyWarps || m.issued() >= manyInstructions)
	c.engaged = c.engaged && time.Now().After(c.resting)
	c.recent = c.recent[:0]
}

// seat gives a place to an SM. The driver keeps it if the helpers have enough to do.
func (c *crew) seat(i int, s *sm) {
	c.places[i].sm = s
	early := len(c.recent) - backlog*len(c.helpers)
	c.kept[i] = !c.engaged || early >= 0 && c.places[c.recent[early]].state.Load() == posted
}

// post has a place's next turn run, now or later.
func (c *crew) post(i int) {
	p := &c.places[i]
	if c.kept[i] {
		_ = p.sm.takeTurn(0) // As in take, it cannot fail.
		return
	}
	p.state.Store(posted)
	c.recent = append(c.recent, uint8(i))
	number := i % len(c.helpers)
	if h := &c.helpers[number]; !h.working.Load() {
		h.working.Store(true)
		go h.work(c.places[:], number, len(c.helpers))
	}
}

// await returns once a place's turn is over. Meanwhile the driver takes over the places that were posted last.
func (c *crew) await(i int) {
	state := &c.places[i].state
	for state.Load() != idle && len(c.recent) > 0 {
		latest := c.recent[len(c.recent)-1]
		c.recent = c.recent[:len(c.recent)-1]
		if c.places[latest].take(0) {
			c.kept[latest] = true
		}
	}
	if state.Load() == idle {
		return
	}
	const nap, restPerWait = 20 * time.Microsecond, 8
	for start := time.Now(); state.Load() != idle; {
		if waited := time.Since(start); waited > longestTurn {
			time.Sleep(nap)
			c.resting = time.Now().Add(restPerWait * min(waited, 10*longestTurn))
		} else {
			runtime.Gosched()
		}
	}
}

// work takes the turns of every place whose index is number more than a multiple of helpers.
func (h *helper) work(places []place, number, helpers int) {
	for busy := time.Now(); time.Since(busy) < helperPatience; {
		found := false
		for i := number; i < len(places); i += helpers {
			found = places[i].take(number+1) || found
		}
		if found {
			busy = time.Now()
		} else {
			runtime.Gosched()
		}
	}
	h.working.Store(false)
}
