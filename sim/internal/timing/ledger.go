package timing

import (
	"github.com/doorbell/doorbell/hw"
)

// A ledger is what one worker has counted of one grid. Sums do not depend on which worker ran which SM.
type ledger struct {
	// sites are by the number of the instruction.
	sites []site
	// opened says that it may have counted something since it was last gathered.
	opened   bool
	issued   uint64
	counters hw.Counters
	// busy and wastes have only what does not follow from how often each instruction issued.
	busy   [hw.NumResources]Cycle
	wastes wastes
	_      [hostLineBytes]byte
}

// hostLineBytes keep apart the memory that different workers write.
const hostLineBytes = 128

// A site has the counts of one instruction.
type site struct {
	// issued counts the issues that [sm.issue] has made, and hurried those of [sm.hurry].
	issued, hurried uint64
	// fixed is the stall counts before it, except those of hurried instructions.
	fixed Cycle
	// A warp was ready to issue it for unitBusy and notSelected cycles. lost are those of register conflicts.
	unitBusy, notSelected, lost Cycle
	sectors, conflicts          uint64
	// stalls has the other waits. The host would be slow to update one counter by both a fixed and a varying index.
	stalls hw.Stalls
}

// ledgerFor returns a worker's ledger of a grid, with room for so many instructions.
func (g *Grid) ledgerFor(worker, instructions int) *ledger {
	l := g.ledgers[worker]
	if l == nil {
		l = new(ledger)
		g.ledgers[worker] = l
	}
	l.opened = true
	if lack := instructions - len(l.sites); lack > 0 {
		l.sites = append(l.sites, make([]site, lack)...)
	}
	return l
}

// issued counts the grid's warp instructions so far. No worker may be running its blocks.
func (g *Grid) issued() uint64 {
	n := g.stalls[hw.StallIssue]
	for _, l := range g.ledgers {
		if l != nil {
			n += l.issued
		}
	}
	return n
}

// gather moves the workers' counts to the grid and to its kernel. No worker may be running its blocks.
func (g *Grid) gather() {
	for _, l := range g.ledgers {
		if l == nil || !l.opened {
			continue
		}
		for number := range l.sites {
			if s := &l.sites[number]; *s != (site{}) {
				g.gatherSite(g.kernel.ops[number], s)
				*s = site{}
			}
		}
		totals := eachCounter(&g.counters)
		for i, n := range eachCounter(&l.counters) {
			*totals[i] += *n
		}
		for r, cycles := range l.busy {
			g.busy[r] += cycles
		}
		g.wastes.addAll(&l.wastes)
		*l = ledger{sites: l.sites}
	}
}

// closeLedgers gathers the counts of a grid that is done, and keeps its ledgers for another.
func (g *Grid) closeLedgers() {
	g.gather()
	for _, l := range g.ledgers {
		if l != nil {
			l.sites = l.sites[:0]
		}
	}
	m := g.machine
	m.spareLedgers, g.ledgers = append(m.spareLedgers, g.ledgers), nil
}

// newLedgers returns a ledger's place for each worker.
func (m *Machine) newLedgers() []*ledger {
	last := len(m.spareLedgers) - 1
	if last < 0 {
		return make([]*ledger, m.Workers)
	}
	ledgers := m.spareLedgers[last]
	m.spareLedgers = m.spareLedgers[:last]
	return ledgers
}

func (g *Grid) gatherSite(o *op, s *site) {
	s.stalls[hw.StallIssue] = s.issued + s.hurried
	s.stalls[hw.StallFixed] += s.fixed
	s.stalls[hw.StallNotSelected] += s.notSelected
	s.stalls[hw.StallPipe+hw.Stall(b2i(o.unit == memoryUnit))] += s.unitBusy
	total := &g.kernel.sites[o.number]
	for reason, cycles := range &s.stalls {
		total.Stalls[reason] += cycles
		g.stalls[reason] += cycles
	}
	if s.hurried > 0 {
		fixed := s.hurried * (o.gap - 1)
		g.kernel.sites[o.next.number].Stalls[hw.StallFixed] += fixed
		g.stalls[hw.StallFixed] += fixed
	}
	g.counters.RegisterConflicts += s.lost
	total.Sectors += s.sectors
	total.BankConflicts += s.conflicts
	g.counters.Sectors += s.sectors
	g.counters.BankConflicts += s.conflicts
	if o.unit == memoryUnit {
		return
	}
	held := s.stalls[hw.StallIssue] * o.interval
	g.busy[o.resource] += held
	if o.convertsDouble && (o.effect == queues || o.effect == sharesFP64) {
		g.wastes.add(hw.WasteConversions, int(o.number), held)
	}
}

func eachCounter(c *hw.Counters) [12]*uint64 {
	return [...]*uint64{&c.ThreadInstructions, &c.GlobalRequests, &c.Sectors, &c.L1Sectors, &c.L1Hits, &c.L2Sectors,
		&c.L2Hits, &c.DRAMReadSectors, &c.DRAMWriteSectors, &c.SharedRequests, &c.BankConflicts, &c.RegisterConflicts}
}
