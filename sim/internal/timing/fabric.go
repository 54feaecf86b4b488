package timing

import (
	"math"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/model"
)

// fabric is all that the SMs share: L2, DRAM and the link to the host.
type fabric struct {
	*costs
	// Where L2 is split, an SM finds soonest what its own half has seen lately.
	whole  cache
	halves [2]cache
	// l2Ports are for stores, and for loads and atomics.
	l2Ports          [2]calendar
	farPort          calendar
	fromHost, toHost calendar
	dram             dram
	// atomics has a unit for each slice, and atomicScale slows them to the fabric's share.
	atomics     []calendar
	atomicScale float64
	// atomicBytes lie together in one slice, and so take turns at its unit.
	atomicBytes uint64
	// horizon is the start of the quantum.
	horizon Cycle
	// fetchTakes is how long the latest fetch from DRAM did, its queue included, and fetchSlots what it booked.
	fetchTakes Cycle
	fetchSlots uint64
}

// init gives the fabric a share of the card's capacity and bandwidth.
func (f *fabric) init(m *model.Model, c *costs, share float64) {
	t := &m.Timing
	f.costs = c
	capacity := uint64(t.L2KiB.Value * 1024 * share)
	f.whole.resize(capacity)
	f.whole.writesBack = true
	for i := range f.halves {
		f.halves[i].resize(capacity / 2)
	}
	f.l2Ports[0].sector = sectorTicks(t.L2BytesPerCycle.Value * share * t.L2WritePercent.Value / 100)
	f.l2Ports[1].sector = sectorTicks(t.L2BytesPerCycle.Value * share)
	f.farPort.sector = sectorTicks(t.L2FarBytesPerCycle.Value * share)
	f.dram.init(m, share)
	f.fromHost.sector = sectorTicks(bytesPerCycle(m, t.PCIeGBps) * share)
	f.toHost.sector = f.fromHost.sector
	// A slice moves a sector in each cycle. A prime count spreads every stride.
	f.atomics = make([]calendar, nearestPrime(uint64(math.Ceil(t.L2BytesPerCycle.Value/hw.SectorBytes))))
	f.atomicScale, f.atomicBytes = 1/share, cycles(t.AtomicUnitBytes)
}

// A request is for some sectors of one line.
type request struct {
	number  uint64
	sectors sectorSet
	// reads and writes are both set for an atomic. partial marks a store that leaves much of its sectors as it was.
	reads, writes, partial bool
	// spills marks a store to local memory.
	spills bool
	// volatile marks a load that takes turns only with those of its own line.
	volatile bool
	host     bool
	block    uint32
	// turns is how long the lanes of an atomic take that meet on one word.
	turns tick
	// history is set for a load in an estimate.
	history *history
}

// serve returns when a request that leaves an SM at t is answered, less the latency of L1.
func (f *fabric) serve(g *Grid, sm int, r *request, t Cycle) Cycle {
	if r.spills { // Its line is taken to stay in both caches.
		g.counters.L2Hits += sectorsPerLine
		return f.enter(g, r, t) + f.l2
	}
	if r.host {
		n := r.sectors.count()
		link := &f.toHost
		if r.reads {
			link = &f.fromHost
		}
		g.hostSectors[b2i(r.reads)] += n
		return link.move(f.horizon, t, n) + f.l2 + f.pcie
	}
	t = f.enter(g, r, t)
	if r.turns > 0 {
		t = f.update(g, r, t)
	}
	if r.history != nil {
		return f.recall(r.history, g, sm, r, t) + f.l2
	}
	return f.find(g, sm, r, t) + f.l2
}

// enter returns when L2 takes a request in.
func (f *fabric) enter(g *Grid, r *request, t Cycle) Cycle {
	n, way := r.sectors.count(), b2i(r.reads)
	work := n * f.l2Ports[way].sector
	if r.partial {
		work = work * f.partialWrite / ticksPerCycle
	}
	if !r.reads {
		work = max(work, f.leastStore*f.l2Ports[way].sector)
	}
	g.counters.L2Sectors += n
	g.l2Work[way] += work
	return f.l2Ports[way].book(f.horizon, t, work)
}

// update returns when an atomic has its turn in its slice.
func (f *fabric) update(g *Grid, r *request, t Cycle) Cycle {
	if g.atomicWork == nil {
		g.atomicWork = make([]tick, len(f.atomics))
	}
	unit := r.number * lineBytes / f.atomicBytes % uint64(len(f.atomics))
	if r.volatile {
		unit = r.number % uint64(len(f.atomics))
	}
	work := tick(float64(r.turns+(r.sectors.count()-1)*f.atomicSector) * f.atomicScale)
	g.atomicWork[unit] += work
	return f.atomics[unit].book(f.horizon, t, work)
}

// find returns when the SM's side of L2 has what a request wants.
func (f *fabric) find(g *Grid, sm int, r *request, t Cycle) Cycle {
	if f.far == 0 {
		return f.lookUp(g, r, t)
	}
	near, _ := f.halves[sm&1].touch(r.number)
	missing := r.sectors &^ near.valid
	near.valid |= r.sectors
	switch {
	case r.writes: // half the lines have their home on this side
		return max(f.mirror(g, r.number, t), f.lookUp(g, r, t)) + f.far/2
	case missing == 0:
		g.counters.L2Hits += r.sectors.count()
	default:
		fetched := g.counters.DRAMReadSectors
		there := f.lookUp(g, r, t)
		if g.counters.DRAMReadSectors == fetched {
			there = max(there, f.farPort.move(f.horizon, t, missing.count())+f.far)
		}
		near.expect(t, there)
	}
	return near.at(t)
}

// lookUp serves a request from L2 as a whole, or else from DRAM. A store needs no fetch.
func (f *fabric) lookUp(g *Grid, r *request, t Cycle) Cycle {
	l := f.allocate(g, r, t)
	var missing sectorSet
	if r.reads {
		missing = r.sectors &^ l.valid
	}
	g.counters.L2Hits += (r.sectors &^ missing).count()
	if missing != 0 {
		// DRAM moves sectors in pairs.
		const even = 0b0101
		missing = (missing | missing>>1) & even * 0b11 &^ l.valid
		n := missing.count()
		l.expect(t, f.fetch(g, r, t, n, f.dram.slots(g, r, t, n)))
	}
	l.valid |= r.sectors | missing
	return l.at(t)
}

// allocate finds a request's line. A new one waits for the one that it replaces to be written back.
func (f *fabric) allocate(g *Grid, r *request, t Cycle) *line {
	l, evicted := f.whole.touch(r.number)
	if n := evicted.count(); n > 0 {
		l.expect(t, f.dram.write(g, f.horizon, t, n))
	}
	if r.writes {
		l.dirty |= r.sectors
	}
	return l
}

// fetch reads some sectors from DRAM, in the time that slots of them would take.
func (f *fabric) fetch(g *Grid, r *request, t Cycle, sectors, slots uint64) Cycle {
	g.counters.DRAMReadSectors += sectors
	f.fetchTakes = f.dram.read(g, f.horizon, t, r.number, slots) - t
	f.fetchSlots = slots
	return t + f.fetchTakes
}

// A Copy is some work of the copy engine.
type Copy struct {
	Dst, Src hw.Range // Src is empty in a fill
	// Rest is how many bytes the engine writes after these.
	Rest uint64
}

// Copy books a piece of a copy from now on, and returns when it ends.
func (m *Machine) Copy(c Copy) Cycle {
	if m.estimator != nil {
		m.estimator.copied(c)
	}
	f, end := &m.fabric, m.now
	book := func(port *calendar, work tick) {
		if work > 0 {
			end = max(end, port.book(m.now, m.now, work)+work/ticksPerCycle)
		}
	}
	var video [2]uint64
	for i, r := range [...]hw.Range{c.Src, c.Dst} {
		sectors := ceilDiv(r.Size, hw.SectorBytes)
		if link := [...]*calendar{&f.fromHost, &f.toHost}[i]; m.Memory.HostVisible(r.Base) {
			book(link, sectors*link.sector)
		} else {
			video[i] = sectors
		}
	}
	read, written := video[0], video[1]
	if written > 0 && c.Rest < f.whole.bytes() {
		f.receive(c.Dst)
	}
	book(&f.dram.port, read*f.dram.port.sector+written*f.dram.writeTicks(float64(read), float64(written)))
	return end
}

// receive leaves in L2 what a copy has written. Where L2 is split, a line is then only in its home half.
func (f *fabric) receive(r hw.Range) {
	for number := uint64(r.Base) / lineBytes; number*lineBytes < uint64(r.Base)+r.Size; number++ {
		l, _ := f.whole.touch(number)
		l.valid = allSectors
		if f.far > 0 {
			home := scramble(number) >> 63
			near, _ := f.halves[home].touch(number)
			near.valid = allSectors
			f.halves[1-home].forget(number)
		}
	}
}

func b2i(b bool) int {
	if b {
		return 1
	}
	return 0
}
