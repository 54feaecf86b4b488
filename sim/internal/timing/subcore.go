package timing

// A subCore issues at most one instruction a cycle. Every result's time is
// known when its instruction issues, so each warp knows when it will be ready,
// and no cycle is visited in which nothing issues.
type subCore struct {
	// chosen is the slot of the next warp to issue, and at is when it does.
	at     Cycle
	chosen uint64
	// free is the earliest that it can issue.
	free Cycle

	bankFree [2]Cycle
	// reuse holds operands of the warp that issued last, for as long as that stays chosen.
	reuse uint64

	// The first count entries are those of the warps that are not at a barrier.
	count    int
	unitFree [unitRoom]Cycle
	entries  [warpsPerCore]entry
	warps    [warpsPerCore]*warpState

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
	c.reuse = 0
}

// next returns the warp that is chosen, and its entry.
func (c *subCore) next() (*warpState, *entry) {
	return c.warps[c.chosen%warpsPerCore], &c.entries[c.chosen%warpsPerCore]
}

// account charges an instruction that issues at t for the cycles since its warp was ready.
func (c *subCore) account(counts *site, e *entry, t Cycle) {
	free := max(e.ready, c.unitFree[e.unit%unitRoom])
	counts.unitBusy += free - e.ready
	counts.notSelected += t - free
}

// readOperands books the register banks for the chosen warp, and returns by how much that delays the next issue.
func (c *subCore) readOperands(o *operands, t, slack Cycle) Cycle {
	even := max(c.bankFree[0], t) + Cycle(o.reads[0])
	odd := max(c.bankFree[1], t) + Cycle(o.reads[1])
	c.bankFree[0], c.bankFree[1] = even, odd
	return max(even, odd, t+slack) - (t + slack)
}

// reuseOperands is readOperands where the reuse cache is in use.
func (c *subCore) reuseOperands(o *operands, t, slack Cycle) Cycle {
	// Each byte of hits is 1 where the cache holds what is wanted. The product adds up every other one.
	const everyOther = 0x0001000100010001
	hits := (zeroBytes(c.reuse^o.wanted) & o.touched >> 7) * everyOther >> 48
	c.reuse = c.reuse&^o.touched | o.kept
	rest := operands{reads: [2]uint8{o.reads[0] - uint8(hits), o.reads[1] - uint8(hits>>8)}}
	return c.readOperands(&rest, t, slack)
}

// stays reports whether the chosen warp can issue as soon as the sub-core can. The scheduler then stays with it.
func (c *subCore) stays(e *entry) bool { return max(e.ready, c.unitFree[e.unit%unitRoom]) <= c.free }

// pick chooses the warp that can issue soonest.
// Inlined, its result would feed an address, and the compiler would then use branches, which no host predicts.
//
//go:noinline
func (c *subCore) pick() {
	if c.count == 0 {
		c.at = Never
		return
	}
	best, free := Never, c.free
	for i := range c.entries[:c.count] {
		e := &c.entries[i]
		wait := max(e.ready, c.unitFree[e.unit%unitRoom], free) - free
		best = min(best, wait<<orderBits|uint64(e.order))
	}
	chosen := best % warpsPerCore
	c.reuse &= -uint64(b2i(chosen == c.chosen))
	c.at, c.chosen = free+best>>orderBits, chosen
}
