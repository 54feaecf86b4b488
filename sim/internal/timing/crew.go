package timing

import (
	"math/bits"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/doorbell/doorbell/sim/internal/prefetch"
)

// A crew is the workers that run turns. Worker 0 is the driver, which is the goroutine that drives the machine,
// and the others are helpers. Moving an SM to another core's cache costs as much as a turn. So an SM stays with
// its worker, until another that has nothing to do takes it over. Nobody waits for a turn that has not begun.
type crew struct {
	workers []worker
	// engaged says that the helpers have a part in this quantum.
	engaged bool
	// The helpers rest until then, because the host has been too busy to give them cores.
	resting time.Time
	// called is the helper that the driver last woke for a turn of its own.
	called int
	// unfinished has a bit for each place whose turn the driver has posted, and not yet seen to be over.
	unfinished uint32
	_          [hostLineBytes]byte
	// seated has the SM of each place.
	seated [abreast]atomic.Pointer[sm]
	_      [hostLineBytes]byte
}

type worker struct {
	// The low half of mail has the places whose turns wait for this worker. The high half has those that
	// it has finished. So one exchange of a cache line tells of many turns, in both directions.
	mail atomic.Uint32
	_    [hostLineBytes]byte
	// working says that a helper's goroutine is running.
	working atomic.Bool
	// wasted says that the last one found next to nothing to do, as when it shares the driver's core.
	wasted bool
	_      [hostLineBytes]byte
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
)

// muster decides whether the next quantum is worth sharing.
func (c *crew) muster(m *Machine) {
	if c.workers == nil {
		c.workers = make([]worker, min(m.Workers, abreast))
		for i := range m.sms {
			m.sms[i].worker = i % len(c.workers)
		}
	}
	large := m.warps >= manyWarps || m.issued() >= manyInstructions
	c.engaged = len(c.workers) > 1 && large && time.Now().After(c.resting)
}

// rest does without helpers for long enough to make up for some time that they have cost.
func (c *crew) rest(cost time.Duration) {
	const restPerCost = 8
	c.engaged, c.resting = false, time.Now().Add(restPerCost*cost)
}

// post has an SM's next turn run, now or later.
func (c *crew) post(i int, s *sm) {
	if !c.engaged {
		_ = s.takeTurn(0) // Turns are posted only for blocks that run ahead, which cannot fail.
		return
	}
	if c.seated[i].Load() != s {
		c.seated[i].Store(s)
	}
	number := s.worker
	c.unfinished |= 1 << i
	c.collect(number, c.workers[number].mail.Or(1<<i))
	if number == 0 {
		// The driver has had to take turns over, so it calls on the helpers that may have lost all their SMs.
		c.called = c.called%(len(c.workers)-1) + 1
		number = c.called
	}
	c.wake(number)
}

func (c *crew) wake(number int) {
	switch w := &c.workers[number]; {
	case w.working.Load():
	case w.wasted && number == 1:
		w.wasted = false
		c.rest(helperPatience)
	default:
		w.working.Store(true)
		go c.help(number)
	}
}

// collect has the driver note the turns that a worker's mail says are over.
func (c *crew) collect(number int, mail uint32) {
	if over := mail >> abreast; over != 0 {
		c.workers[number].mail.And(^(over << abreast))
		c.unfinished &^= over
	}
}

// take has a worker run a turn that was posted to an owner, and reports whether there was one.
// It takes the first from a place on if it is the owner, and otherwise the one that is needed last.
func (c *crew) take(number, owner int, from *int) bool {
	mail := &c.workers[owner].mail
	posted := bits.RotateLeft16(uint16(mail.Load()), -*from)
	if posted == 0 {
		return false
	}
	i := (*from + bits.Len16(posted) - 1) % abreast
	if number == owner {
		i = (*from + bits.TrailingZeros16(posted)) % abreast
		if rest := posted & (posted - 1); rest != 0 {
			prefetch.Value(&c.seated[(*from+bits.TrailingZeros16(rest))%abreast].Load().handover)
		}
		*from = i
	}
	if mail.And(^(1<<i))>>i&1 == 0 {
		return true
	}
	s := c.seated[i].Load()
	prefetch.Value(&s.handover)
	s.cold = s.cold || number != owner
	s.worker = number
	_ = s.takeTurn(number) // As in post, it cannot fail.
	if number == 0 {
		c.unfinished &^= 1 << i
	} else {
		c.workers[number].mail.Or(1 << (abreast + i))
	}
	return true
}

// isOver reports whether the driver knows a place's turn to be over.
func (c *crew) isOver(i int) bool { return c.unfinished>>i&1 == 0 }

// await returns once a place's turn is over. Meanwhile the driver runs its own turns, and later those of others.
func (c *crew) await(i int) {
	const stealAfter = 2 * time.Microsecond
	var idleSince time.Time
	for !c.isOver(i) {
		if c.workers[0].mail.Load()>>i&1 != 0 && c.take(0, 0, new(i)) {
			continue // It was the driver's own, so no helper's mail had to be fetched.
		}
		for number := 1; number < len(c.workers); number++ {
			c.collect(number, c.workers[number].mail.Load())
		}
		if c.isOver(i) || c.take(0, 0, new(i)) {
			continue
		}
		if idleSince.IsZero() {
			idleSince = time.Now()
		}
		if waited := time.Since(idleSince); waited > stealAfter && !c.steal(i) {
			c.idle(waited)
		}
	}
}

// steal has the driver, which waits for a place, run a helper's turn. It reports whether there was one.
func (c *crew) steal(i int) bool {
	for owner := 1; owner < len(c.workers); owner++ {
		if c.take(0, owner, new(i)) {
			return true
		}
	}
	return false
}

// idle lets other work have the driver's core, once it has waited for a helper for some time.
func (c *crew) idle(waited time.Duration) {
	const spin, nap = 20 * time.Microsecond, 20 * time.Microsecond
	if waited > longestTurn {
		time.Sleep(nap)
		c.rest(min(waited, 100*longestTurn))
	} else if waited > spin {
		runtime.Gosched()
	}
}

// help is the goroutine of a helper.
func (c *crew) help(number int) {
	// Yielding takes a lock of Go's scheduler, and looking at another's turns slows that one down. So both are rare.
	const looks, looksPerVisit = 1 << 12, 1 << 8
	start := time.Now()
	busy := start
	var from, other int
	for ; time.Since(busy) < helperPatience; runtime.Gosched() {
		found := false
		for look := 1; look < looks; look++ {
			owner := number
			if look%looksPerVisit == 0 {
				owner, other = other, (other+1)%len(c.workers)
			}
			if c.take(number, owner, &from) {
				found, look = true, 0
			}
		}
		if found {
			busy = time.Now()
		}
	}
	w := &c.workers[number]
	w.wasted = busy.Sub(start) < helperPatience
	w.working.Store(false)
}
