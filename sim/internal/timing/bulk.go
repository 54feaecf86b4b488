package timing

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// An SM hands its bulk and tensor copies to an engine, which makes their requests in order, at most one in a cycle.
// The memory pipe is free meanwhile.

// beginBulk makes the engine's time that of the transaction.
func (s *sm) beginBulk(x *transaction) {
	x.handedOver, x.requests = x.start, 0
	x.start = max(x.start, s.engineFree)
	x.engineStart = x.start
}

// endBulk books the engine, and gives the transaction back the pipe's time.
func (s *sm) endBulk(x *transaction) {
	s.engineFree = max(x.start, x.engineStart+max(x.requests, x.shared))
	x.answered = max(x.answered, s.engineFree) + s.bulk
	x.start, x.shared = x.handedOver, 0
}

// bulk adds the bytes that one lane's bulk copy or barrier object uses.
func (x *transaction) bulk(space warp.Space, addr uint64, size uint32, use vec.Use) {
	switch {
	case space == warp.Cluster:
		if x.address == 0 { // A multicast comes from L2, and not by way of this SM.
			x.reachPeer(uint64(size))
		}
		if use == vec.Synchronising {
			x.barrier = addr%warp.WindowBytes + 1
			x.peers |= 1 << warp.RankOf(uint32(addr))
		}
	case use == vec.Synchronising:
		x.barrier, x.ownBarrier = addr+1, true
	case space == warp.Shared:
		x.shared += ceilDiv(uint64(size), lineBytes)
	case size > 0 && x.address != hw.VA(addr): // A multicast tells of its source once for each block.
		x.address = hw.VA(addr)
		x.demand = writing
		if use == vec.Reading {
			x.demand = reading
		}
		x.spans = appendSpans(x.spans[:0], addr, uint64(size))
		x.requests += uint64(len(x.spans))
		x.transfer(x.spans, countSectors(x.spans), false)
	}
}

// A merger joins the bulk reads of one line that several SMs have in flight at once, so that L2 serves only one.
// It stands for what Nsight Compute's manual calls the L2 request coalescer. Each half of L2 is taken to have one.
type merger struct{ flights [2][]flight }

// A flight is a read on its way to L2 and back.
type flight struct {
	number  uint64
	sectors sectorSet
	sent    Cycle
	takes   Cycle
}

const flightBits = 15

// merges counts a grid's bulk reads of lines, and those of them that joined another.
type merges struct{ reads, joined uint64 }

// serve sends a request of the transaction to L2 at t, and returns when it is answered.
func (x *transaction) serve(r *request, t Cycle) Cycle {
	f, g := &x.sm.machine.fabric, x.warp.block.grid
	if !x.op.bulk || r.writes || r.host {
		return f.serve(g, x.sm.id, r, t)
	}
	g.merges.reads++
	if s := g.sampling; s != nil && s.population > 0 {
		// A sample lacks the SMs to join, so it joins as often as the whole card did.
		if (g.merges.joined+1)*s.merges.reads > g.merges.reads*s.merges.joined || s.merges.joined == 0 {
			return f.serve(g, x.sm.id, r, t)
		}
		g.merges.joined++
		return t + f.l2
	}
	earlier := x.sm.machine.merger.slot(x.sm.id, r.number)
	// SMs are simulated one after another, so the other read may lie a little in the future.
	overlaps := t < earlier.sent+earlier.takes && earlier.sent < t+earlier.takes
	if earlier.number == r.number && r.sectors&^earlier.sectors == 0 && overlaps {
		g.merges.joined++
		return max(min(t, earlier.sent)+earlier.takes, t+f.l2)
	}
	answered := f.serve(g, x.sm.id, r, t)
	*earlier = flight{r.number, r.sectors, t, answered - t}
	return answered
}

func (m *merger) slot(sm int, line uint64) *flight {
	half := &m.flights[sm&1]
	if *half == nil {
		*half = make([]flight, 1<<flightBits)
	}
	return &(*half)[line*goldenRatio>>(64-flightBits)]
}
