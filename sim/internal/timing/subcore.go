package timing

import (
	"math/bits"

	"github.com/doorbell/doorbell/hw"
)

// A subCore issues at most one instruction a cycle. Every result's time is
// known when its instruction issues, so each warp knows when it will be ready,
// and no cycle is visited in which nothing issues.
type subCore struct {
	// chosen is the next warp to issue, and at is when it does.
	at     Cycle
	chosen *warpState
	// free is the earliest that it can issue.
	free Cycle

	bankFree [2]Cycle
	// reuse holds operands of the warp that issued last.
	reuse uint64
	last  *warpState

	// The first count entries are those of the warps that are not at a barrier.
	count    int
	unitFree [unitRoom]Cycle
	entries  [warpsPerCore]entry
	warps    [warpsPerCore]*warpState
	// reserved counts the warps of resident blocks.
	reserved int

	addressFree, xuFree, tensorFree Cycle
	queue                           ring
}

type entry struct {
	ready Cycle
	// Of warps that are ready together, the lowest order goes first. It is a rank above the entry's slot.
	order uint32
	unit  unit
}

const slotBits, orderBits = 4, 28

func orderOf(rank uint32, slot uint8) uint32 { return rank<<slotBits%(1<<orderBits) | uint32(slot) }

// add has a warp compete to issue.
func (c *subCore) add(w *warpState, ready Cycle, rank uint32) {
	w.slot = uint8(c.count)
	c.entries[c.count], c.warps[c.count] = entry{ready, orderOf(rank, w.slot), w.next.unit}, w
	c.count++
}

func (c *subCore) remove(w *warpState) {
	c.count--
	e, moved := c.entries[c.count], c.warps[c.count]
	e.order = orderOf(e.order>>slotBits, w.slot)
	c.entries[w.slot], c.warps[w.slot] = e, moved
	moved.slot = w.slot
}

// account charges the cycles that w has waited to the instruction that it issues at t.
func (c *subCore) account(w *warpState, t Cycle) {
	o, l := w.next, w.block.ledger
	l.issued++
	l.counters.ThreadInstructions += uint64(w.lanes)
	ready := c.entries[w.slot%warpsPerCore].ready
	free := max(ready, c.unitFree[o.unit%unitRoom])
	stalls := &l.sites[o.number].stalls
	stalls[hw.StallIssue]++
	stalls[hw.StallFixed] += w.fixed - w.since
	stalls[hw.StallNotSelected] += t - free
	stalls[o.whenBusy] += free - ready
	stalls[w.reason] += ready - w.fixed
	w.since = t + 1
}

// readOperands books the register banks, and returns the cycles by which that holds up the next issue.
func (c *subCore) readOperands(w *warpState, t, slack Cycle) Cycle {
	const evenTops = 0x0080008000800080
	o := &w.next.operands
	reuse := c.reuse & -uint64(b2i(c.last == w))
	// This has the top bit of each byte in which the cache holds what is wanted.
	hits := zeroBytes(reuse^o.wanted) & o.touched
	even := max(c.bankFree[0], t) + Cycle(o.reads[0]) - Cycle(bits.OnesCount64(hits&evenTops))
	odd := max(c.bankFree[1], t) + Cycle(o.reads[1]) - Cycle(bits.OnesCount64(hits&^evenTops))
	c.last, c.reuse = w, reuse&^o.touched|o.kept
	c.bankFree = [2]Cycle{even, odd}
	return max(even, odd, t+slack) - (t + slack)
}

// pick chooses the warp that can issue soonest.
func (c *subCore) pick() {
	if c.count == 0 {
		c.at, c.chosen = Never, nil
		return
	}
	best := c.soonest()
	c.at, c.chosen = c.free+best>>orderBits, c.warps[best%warpsPerCore]
}

// soonest returns the least of the warps' waits, above that warp's order.
// Inlined, its result would feed an address, and the compiler would then use branches, which no host predicts.
//
//go:noinline
func (c *subCore) soonest() uint64 {
	best, free := Never, c.free
	for i := range c.entries[:c.count] {
		e := &c.entries[i]
		wait := max(e.ready, c.unitFree[e.unit%unitRoom], free) - free
		best = min(best, wait<<orderBits|uint64(e.order))
	}
	return best
}
