package check

import (
	"math/bits"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A phase is what a block has done to shared memory since its last barrier. Loads alone cannot
// race, nor can atomics alone, so until the phase is mixed they are only logged.
type phase uint8

const (
	untouched phase = iota
	onlyLoads
	onlyAtomics
	mixed
)

func (b *block) enterPhase(c *Checker, kind warp.AccessKind) {
	next := onlyAtomics
	switch kind {
	case warp.Load:
		next = onlyLoads
	case warp.Store:
		next = mixed
	}
	if b.phase != next && b.phase != untouched {
		b.replayLog(c)
		next = mixed
	}
	b.phase = next
}

// A loggedAccess is one of shared memory that has not been checked yet.
type loggedAccess struct {
	pc         hw.VA
	lanes      uint32
	offset     int32
	warp, size uint8
	pattern    uint8
	lo         vec.Row
}

const maxLoggedAccesses = 1 << 11

func (b *block) logShared(c *Checker, a *exec.Access) bool {
	// Those that may synchronise cannot wait.
	if a.Kind == warp.Load && a.Scope != warp.Weak ||
		a.Kind != warp.Load && (b.synced || len(b.objects) > 0 || c.idiomAt(a.PC) != noIdiom) {
		return false
	}
	n := len(b.log)
	if n == cap(b.log) {
		if n >= maxLoggedAccesses {
			b.replayLog(c)
			return false
		}
		if n == 0 {
			b.log, _ = pop(&c.spareLogs)
		}
		b.log = append(b.log, loggedAccess{})
	}
	b.log = b.log[:n+1]
	e := &b.log[n]
	lo, _ := a.Rows()
	e.pc, e.lanes, e.offset, e.warp, e.size, e.pattern = a.PC, a.Lanes, a.Offset, uint8(a.Warp), a.Size, uint8(a.Pattern)
	if a.Pattern == warp.Scattered {
		e.lo = *lo
	} else {
		e.lo[0] = lo[lowest(a.Lanes)]
	}
	return true
}

// replayLog checks the logged accesses, before another kind or a change of order that they must precede.
func (b *block) replayLog(c *Checker) {
	a, kind := &b.replayed, warp.Load
	if b.phase == onlyAtomics {
		kind = warp.Reduction
	}
	for i := range b.log {
		e := &b.log[i]
		b.launch.replayed |= b.launch.siteBit(e.pc)
		*a = access{
			Warp: int(e.warp), PC: e.pc, Space: warp.Shared, Kind: kind, Size: e.size,
			Lanes: e.lanes, Offset: e.offset, Pattern: warp.Pattern(e.pattern), Lo: &e.lo,
		}
		if a.Pattern != warp.Scattered {
			first, addr, stride := lowest(e.lanes), e.lo[0], uint32(e.size)
			if a.Pattern == warp.Broadcast {
				stride = 0
			}
			for lane := first; lane < bits.Len32(e.lanes); lane, addr = lane+1, addr+stride {
				e.lo[lane&31] = addr
			}
		}
		c.visit.start(b.launch, b, a).walk()
	}
	b.dropLog(c)
}

func (b *block) dropLog(c *Checker) {
	if b.log != nil {
		c.spareLogs, b.log = append(c.spareLogs, b.log[:0]), nil
	}
}
