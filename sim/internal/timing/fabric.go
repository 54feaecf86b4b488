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
	// A split L2 has two halves. Each is home to half the lines, and keeps copies of the other's for its own SMs.
	halves           [2]cache
	split            bool
	l2Port, dramPort calendar
	fromHost, toHost calendar
	atomics          [atomicUnits]calendar
	// horizon is the start of the quantum.
	horizon Cycle
}

// init gives the fabric a share of the card's capacity and bandwidth.
func (f *fabric) init(m *model.Model, c *costs, share float64) {
	t := &m.Timing
	f.costs, f.split = c, c.far > 0
	capacity := uint64(t.L2KiB.Value * 1024 * share)
	if f.split {
		capacity /= 2
	}
	for i := range f.halves {
		f.halves[i].resize(capacity)
	}
	perCycle := func(gbps model.Parameter) float64 { return gbps.Value * 1000 / float64(m.ClockMHz) }
	f.l2Port.sector = sectorTicks(t.L2BytesPerCycle.Value * share)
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

func (r *request) hash() uint64 { return r.number * goldenRatio }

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
		unit, _ := bits.Mul64(r.hash(), atomicUnits)
		g.atomicTurns[unit] += r.turns
		t = f.atomics[unit].move(f.horizon, t, r.turns)
	}
	near, home := 0, 0
	if f.split {
		near, home = sm&1, bits.OnesCount64(r.number)&1
	}
	if near == home {
		return f.atHome(g, sm, home, r, t) + f.l2
	}
	if r.writes {
		return f.atHome(g, sm, home, r, t) + f.l2 + f.far
	}
	local := f.touch(g, near, r.number, t)
	if r.sectors&^local.valid == 0 {
		if g.counters.L2Hits += n; local.user != uint16(sm) {
			r.history.record(max(local.ready, t) - t)
		}
	} else {
		local.valid |= r.sectors
		local.ready = max(local.ready, f.atHome(g, sm, home, r, t)+f.far)
	}
	local.user = uint16(sm)
	return max(local.ready, t) + f.l2
}

// touch finds a line in one half, and writes back the one that it replaces.
func (f *fabric) touch(g *Grid, half int, number uint64, t Cycle) *line {
	l, evicted := f.halves[half].touch(number)
	if n := evicted.count(); n > 0 {
		g.counters.DRAMWriteSectors += n
		l.ready = f.dramPort.move(f.horizon, t, n)
	}
	return l
}

// atHome serves a request in the half of L2 that is in front of the line's DRAM. A store needs no fetch.
func (f *fabric) atHome(g *Grid, sm, half int, r *request, t Cycle) Cycle {
	l := f.touch(g, half, r.number, t)
	var missing sectorSet
	if r.reads {
		missing = r.sectors &^ l.valid
	}
	if missing != 0 {
		if wait, found := r.history.draw(); found {
			l.ready, missing = max(l.ready, t+wait), 0
		}
	} else if l.user != uint16(sm) {
		r.history.record(max(l.ready, t) - t)
	}
	g.counters.L2Hits += (r.sectors &^ missing).count()
	if missing != 0 {
		r.history.record(missed)
		// DRAM moves sectors in pairs.
		const even = 0b0101
		missing = (missing | missing>>1) & even * 0b11 &^ l.valid
		g.counters.DRAMReadSectors += missing.count()
		l.ready = max(l.ready, f.dramPort.move(f.horizon, t, missing.count())+f.dram)
	}
	if l.valid, l.user = l.valid|r.sectors|missing, uint16(sm); r.writes {
		l.dirty |= r.sectors
	}
	return max(l.ready, t)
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
