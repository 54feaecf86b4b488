package timing

import (
	"runtime"
	"sync/atomic"
	"time"
)

// A claim says who has an SM. It is all that the workers share, and each SM has its own.
type claim struct {
	state atomic.Uint32
	_     [hostLineBytes]byte
}

const (
	// An SM is idle between turns, when the goroutine that drives the machine has it.
	idle = iota
	// A posted SM is ready for its turn, and a taken one is having it.
	posted
	taken
)

// take runs an SM's turn if that is posted, and reports whether it was.
func (s *sm) take(worker int) bool {
	state := &s.claim.state
	if state.Load() != posted || !state.CompareAndSwap(posted, taken) {
		return false
	}
	_ = s.takeTurn(worker) // Turns are posted only for blocks that run ahead, which cannot fail.
	state.Store(idle)
	return true
}

// A crew is the helpers that take turns off the goroutine that drives the machine, which is worker 0.
// Each helper looks after its own SMs. Nobody waits for a turn that no helper has begun.
type crew struct {
	helpers []helper
	sms     []sm
	// engaged says that this quantum's turns are posted, and recent lists those, latest last.
	engaged bool
	recent  []*sm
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
)

// muster decides whether the next quantum is worth sharing.
func (c *crew) muster(m *Machine) {
	if c.helpers == nil {
		c.helpers, c.sms = make([]helper, min(m.Workers-1, len(m.sms))), m.sms
	}
	c.engaged = len(c.helpers) > 0 && (m.warps >= manyWarps || m.issued() >= manyInstructions)
	c.recent = c.recent[:0]
}

// post has an SM's next turn run, now or later.
func (c *crew) post(s *sm) {
	if !c.engaged {
		_ = s.takeTurn(0) // As in take, it cannot fail.
		return
	}
	s.claim.state.Store(posted)
	c.recent = append(c.recent, s)
	number := s.id % len(c.helpers)
	if h := &c.helpers[number]; !h.working.Load() {
		h.working.Store(true)
		go h.work(c.sms, number, len(c.helpers))
	}
}

// await returns once an SM's turn is over. Meanwhile it takes the latest turns, whose state the host's cache holds.
func (c *crew) await(s *sm) {
	const spins, nap = 1000, 20 * time.Microsecond
	for waited := 0; c.engaged && s.claim.state.Load() != idle; {
		switch last := len(c.recent) - 1; {
		case last >= 0:
			c.recent[last].take(0)
			c.recent = c.recent[:last]
		case waited < spins:
			waited++
			runtime.Gosched()
		default:
			time.Sleep(nap) // The host has taken the helper's core away.
		}
	}
}

// work takes the turns of every SM whose place is number more than a multiple of helpers.
func (h *helper) work(sms []sm, number, helpers int) {
	for busy := time.Now(); time.Since(busy) < helperPatience; {
		found := false
		for i := number; i < len(sms); i += helpers {
			found = sms[i].take(number+1) || found
		}
		if found {
			busy = time.Now()
		} else {
			runtime.Gosched()
		}
	}
	h.working.Store(false)
}
