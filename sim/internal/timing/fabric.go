package timing

import (
	"math/bits"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/model"
)

// atomicUnits work side by side, each on its own lines.
const atomicUnits = 32

// fabric is all that the SMs share: L2, DRAM and the link to the host.
type fabric struct {
	*costs
	// Where L2 is split, an SM finds soonest what its own half has seen lately.
	whole                     cache
	halves                    [2]cache
	l2Port, farPort, dramPort calendar
	fromHost, toHost          calendar
	atomics                   [atomicUnits]calendar
	// horizon is the start of the quantum.
	horizon Cycle
	// fetchTakes is how long the latest fetch from DRAM did, its queue included.
	fetchTakes Cycle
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
	perCycle := func(gbps model.Parameter) float64 { return gbps.Value * 1000 / float64(m.ClockMHz) }
	f.l2Port.sector = sectorTicks(t.L2BytesPerCycle.Value * share)
	f.farPort.sector = sectorTicks(t.L2FarBytesPerCycle.Value * share)
	f.dramPort.sector = sectorTicks(perCycle(t.DRAMGBps) * share)
	f.fromHost.sector = sectorTicks(perCycle(t.PCIeGBps) * share)
	f.toHost.sector = f.fromHost.sector
	for i := range f.atomics {
		f.atomics[i].sector = tick(float64(c.atomic) / share)
	}
}

// A request is for some sectors of one line.
type request struct {
	number  uint64
	sectors sectorSet
	// reads and writes are both set for an atomic, of which turns lanes go one after another.
	reads, writes bool
	turns         uint64
	host          bool
	// history is set for a load in an estimate.
	history *history
}

// serve returns when a request that leaves an SM at t is answered, less the latency of L1.
func (f *fabric) serve(g *Grid, sm int, r *request, t Cycle) Cycle {
	n := r.sectors.count()
	if r.host {
		link := &f.toHost
		if r.reads {
			link = &f.fromHost
		}
		g.hostSectors[b2i(r.reads)] += n
		return link.move(f.horizon, t, n) + f.l2 + f.pcie
	}
	g.counters.L2Sectors += n
	t = f.l2Port.move(f.horizon, t, n)
	if r.turns > 0 {
		unit, _ := bits.Mul64(r.number*goldenRatio, atomicUnits)
		g.atomicTurns[unit] += r.turns
		t = f.atomics[unit].move(f.horizon, t, r.turns)
	}
	if r.history != nil {
		return f.recall(r.history, g, sm, r, t) + f.l2
	}
	return f.find(g, sm, r, t) + f.l2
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
		return f.lookUp(g, r, t) + f.far/2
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
		l.expect(t, f.fetch(g, missing.count(), t))
	}
	l.valid |= r.sectors | missing
	return l.at(t)
}

// allocate finds a request's line. A new one waits for the one that it replaces to be written back.
func (f *fabric) allocate(g *Grid, r *request, t Cycle) *line {
	l, evicted := f.whole.touch(r.number)
	if n := evicted.count(); n > 0 {
		g.counters.DRAMWriteSectors += n
		l.expect(t, f.dramPort.move(f.horizon, t, n))
	}
	if r.writes {
		l.dirty |= r.sectors
	}
	return l
}

func (f *fabric) fetch(g *Grid, sectors uint64, t Cycle) Cycle {
	g.counters.DRAMReadSectors += sectors
	f.fetchTakes = f.dramPort.move(f.horizon, t, sectors) + f.dram - t
	return t + f.fetchTakes
}

// A Copy is some work of the copy engine, which goes past L2.
type Copy struct {
	Dst, Src hw.Range // Src is empty in a fill
}

// Copy books a piece of a copy from now on, and returns when it ends.
func (m *Machine) Copy(c Copy) Cycle {
	if m.estimator != nil {
		m.estimator.copied(c)
	}
	f, end := &m.fabric, m.now
	move := func(port *calendar, bytes uint64) {
		if n := ceilDiv(bytes, hw.SectorBytes); n > 0 {
			end = max(end, port.move(m.now, m.now, n)+n*port.sector/ticksPerCycle)
		}
	}
	var video uint64
	for i, r := range [...]hw.Range{c.Src, c.Dst} {
		if m.Memory.HostVisible(r.Base) {
			move([...]*calendar{&f.fromHost, &f.toHost}[i], r.Size)
		} else {
			video += r.Size
		}
	}
	move(&f.dramPort, video)
	return end
}

func b2i(b bool) int {
	if b {
		return 1
	}
	return 0
}
