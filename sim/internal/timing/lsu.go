package timing

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A ring holds the times at which the entries of a queue become free, oldest first.
type ring struct {
	times []Cycle
	next  int
}

// free is when there is room for one more.
func (r *ring) free() Cycle { return r.times[r.next] }

func (r *ring) push(t Cycle) {
	r.times[r.next] = t
	r.next++
	if r.next == len(r.times) {
		r.next = 0
	}
}

// A transaction is the memory instruction that an SM is issuing.
type transaction struct {
	sm   *sm
	warp *warpState
	op   *op
	// start is when it has its turn in the SM's pipe, and answered when L2 has replied.
	start, answered Cycle
	// shared and l1 are the cycles for which it keeps shared memory and L1 busy.
	shared, l1 Cycle
	// indices counts those of an indexed access, and spilt the sectors that it stores.
	indices, spilt uint64
	// address is one that it uses in global memory, or 0.
	address hw.VA
	demand  demand
	// firstErrand is the place of its first among the SM's errands.
	firstErrand int
	// barrier is the address of the mbarrier that it uses, plus one.
	barrier uint64
	// peers are the other blocks in which it uses that mbarrier, and ownBarrier says that it does in its own.
	peers      uint32
	ownBarrier bool
	texels     texels
	// A bulk copy leaves the pipe at handedOver, and has the engine from engineStart on for so many requests.
	handedOver, engineStart Cycle
	requests                uint64
	spans                   []record
}

// beginAccess gives a memory instruction its place in the queue, before it runs.
func (s *sm) beginAccess(w *warpState, o *op, t Cycle) {
	x := &s.transaction
	x.warp, x.op = w, o
	x.start, x.answered = max(t, s.pipeFree), 0
	x.shared, x.l1 = 0, 0
	x.indices, x.spilt = 0, 0
	x.barrier, x.address = 0, 0
	x.peers, x.ownBarrier = 0, false
	x.firstErrand = len(s.debts.errands)
	if o.bulk {
		s.beginBulk(x)
	}
}

// endAccess returns when the instruction's sources are free and when its result is there.
func (s *sm) endAccess(c *subCore, t Cycle) (read, done Cycle) {
	x := &s.transaction
	w, o := x.warp, x.op
	if o.spillLines > 0 {
		x.spill()
	}
	var filtered Cycle
	if o.bulk {
		s.endBulk(x)
	} else if o.pass > 0 {
		filtered = s.filter(x)
	}
	if moves := max(x.shared, x.l1); x.start < s.multiplied && moves > 0 {
		x.start = s.betweenProducts(x.start, moves)
	}
	hold := max(x.shared, x.l1, o.hold)
	if o.reports && x.shared+x.l1 == 0 {
		hold = 1 // No lane's predicate held, so there is no data to move.
	}
	s.pipeFree = x.start + hold
	w.block.ledger.busy[o.resource] += hold * subCores
	if o.local {
		x.blame(hw.WasteLocal, hold*subCores)
	}

	addressed := max(t, c.addressFree)
	c.addressFree = addressed + o.interval
	start := max(x.start, addressed)
	c.queue.push(max(start, filtered))
	c.unitFree[memoryUnit] = c.queue.free()

	// The latencies were measured with the pipe held for as short as it can be.
	done = max(start+hold-min(hold, s.lsu), x.answered) + o.latency
	owes := s.owe(x, done)
	if o.effect != noEffect || x.peers != 0 {
		done = w.complete(o, x.tellBlocks(done), s.l2)
	}
	if owes && o.write < sass.NumScoreboards {
		s.limit = min(s.limit, done)
	}
	return start + o.readLatency, done
}

// tellBlocks tells the blocks that it concerns when the access is done. It returns when its instruction is.
func (x *transaction) tellBlocks(done Cycle) Cycle {
	b := x.warp.block
	x.tellPeers(done)
	switch effect := x.op.effect; {
	case effect == copiesAsync && x.ownBarrier:
		b.expect(x.barrier, done)
	case effect == stores, effect == copiesAsync && x.address != 0 && x.demand.has(writing):
		b.written = max(b.written, done)
	case effect == testsBarrier:
		return max(done, b.arrivals[x.barrier])
	}
	return done
}

// replay makes the access that a trace starts with, and returns the rest of the trace.
func (x *transaction) replay(trace []record) []record {
	access, rest := trace[0], trace[1:]
	switch access.kind() {
	case globalRecord:
		spans := access.get(spansField)
		x.warp.warmTrace(2*int(spans) + 2*recordsPerHostLine)
		x.global(access, rest[:spans])
		return rest[spans:]
	case invalidateRecord:
		x.sm.l1.invalidate()
		return rest
	case indexedRecord:
		x.index(access)
		return rest
	case peerRecord:
		x.reachPeer(access.bytes())
	}
	l, o := x.warp.block.ledger, x.op
	made, conflicts := access.get(passesField), access.get(conflictsField)
	l.counters.SharedRequests++
	if o.spins {
		made *= x.sm.sharedSwap
	} else if access.access() >= warp.Atomic {
		made *= x.sm.lsu // Each pass of an atomic takes as long as an access of its own.
	}
	x.shared += made
	if conflicts > 0 || access.access() >= warp.Atomic {
		l.sites[o.number].conflicts += conflicts
		x.blameShared(access, made)
	}
	return rest
}

func (x *transaction) global(access record, spans []record) {
	o := x.op
	if o.pass > 0 {
		x.texels.add(access)
	}
	x.l1 += max(access.get(passesField), ceilDiv(access.bytes(), x.sm.l1Bytes), tagPasses(spans))
	kind, far := access.access(), access&farFlag != 0
	sectors := countSectors(spans)
	x.demand = demandOf(access, sectors)
	x.address = hw.VA(spans[0].address())
	if x.joinsLastStore(spans) {
		x.countRequest(sectors)
	} else {
		x.transfer(spans, sectors, kind == warp.Load && !far && !o.bypass)
	}
	x.blameGlobal(access, sectors)
}

func (x *transaction) countRequest(sectors uint64) {
	l := x.warp.block.ledger
	l.counters.GlobalRequests++
	l.sites[x.op.number].sectors += sectors
}

// transfer sends what L1 lacks on to L2. L1 writes through, and keeps what is stored.
func (x *transaction) transfer(spans []record, sectors uint64, cached bool) {
	s, b := x.sm, x.warp.block
	l, d := b.ledger, &s.debts
	x.countRequest(sectors)
	s.lookUps += uint64(len(spans))
	first := len(d.errands)
	if cached {
		l.counters.L1Sectors += sectors
		l.counters.L1Hits += sectors - x.lookUp(spans)
		x.send(first)
		return
	}
	for _, span := range spans {
		d.add(span, notKept)
		if !x.demand.has(reading) {
			stored, _ := s.l1.touch(span.line())
			stored.valid |= span.sectors()
		}
	}
	x.send(first)
}

// lookUp makes an errand of each span that L1 lacks or awaits, and counts the sectors that it lacks.
func (x *transaction) lookUp(spans []record) (missed uint64) {
	l1, d := &x.sm.l1, &x.sm.debts
	answered := x.answered
	for _, span := range spans {
		place, _ := l1.find(span.line())
		kept := &l1.lines[place]
		answered = max(answered, kept.ready)
		missing := span.sectors() &^ kept.valid
		if missing == 0 && kept.flight == 0 {
			continue
		}
		kept.valid |= missing
		kept.flight = 1
		missed += missing.count()
		d.add(spanOf(span.line(), missing), uint32(place))
	}
	x.answered = answered
	return missed
}

// send makes the requests of the errands from first on. With too many misses in flight the whole pipe waits.
func (x *transaction) send(first int) {
	s := x.sm
	d, link := &s.debts, &s.links[b2i(x.demand.has(reading))]
	if d.sent == 0 {
		d.firstMiss = s.misses.next
	}
	errands := d.errands[first:]
	var r *request
	if s.direct && len(errands) > 0 {
		r = s.requestFor(x.warp.block.grid, x.warp.block.index, x.op, x.demand, errands[0].span)
	}
	for i := range errands {
		e := &errands[i]
		if e.span.sectors() == 0 {
			x.answered = max(x.answered, d.soonest)
			continue
		}
		x.start = max(x.start, s.misses.free())
		sent := max(x.start*ticksPerCycle, *link)
		*link = sent + s.linkTicks(x.demand, e.span.sectors().count())
		e.at = sent / ticksPerCycle
		answered := e.at + s.l2
		if s.direct {
			r.number, r.sectors = e.span.line(), e.span.sectors()
			answered = x.serve(r, e.at)
			s.fill(e.kept, answered)
		} else {
			d.sent++
			d.soonest = min(d.soonest, answered)
		}
		s.misses.push(answered)
		x.answered = max(x.answered, answered)
	}
	if s.direct {
		d.errands = d.errands[:first]
	}
}

// spill writes a store to local memory through to L2. Nothing waits for that.
func (x *transaction) spill() {
	d := &x.sm.debts
	x.demand = writing | spilling
	for range max(uint64(x.op.spillLines), x.spilt/sectorsPerLine) {
		d.add(spanOf(0, allSectors), notKept)
	}
	x.send(x.firstErrand)
	x.answered = 0
}
