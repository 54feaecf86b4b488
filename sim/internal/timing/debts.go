package timing

import (
	"slices"

	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/prefetch"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// Within its turn an SM does not reach the fabric. It takes each request to be answered as soon as any could be,
// and ends its turn before any warp could go on because of that. The fabric then serves the requests,
// and the SM's next turn starts by putting the true times in place.

// debts are the memory instructions of an SM's turn whose times are not yet known.
type debts struct {
	instructions []debt
	errands      []errand
	// sent counts the errands that are requests. The first of them has the place firstMiss among the misses in flight.
	sent, firstMiss int
	// soonest is the earliest at which any of them could be answered.
	soonest Cycle
}

// A debt is one instruction. Its errands are those before end that no earlier debt has.
type debt struct {
	// warp is nil once its block has gone.
	warp       *warpState
	grid       *Grid
	op         *op
	block, end uint32
	demand     demand
	raised     uint8
	// done is when its own access would be done if it had no errands.
	done Cycle
	// before, like raised, is the warp's state before the instruction.
	before writes
}

// An errand is a request for a span. With no sectors it only waits for a line of L1 that an earlier one fetches.
type errand struct {
	span record
	// at is when it is sent, and once it has been served, when it is answered.
	at Cycle
	// kept is the place of its line in L1. Until it is answered, the line's flight is not zero.
	kept uint32
}

const notKept = ^uint32(0)

func (d *debts) add(span record, kept uint32) {
	d.errands = append(d.errands, errand{span: span, kept: kept})
}

// fill notes that an errand's sectors arrive at t, and returns when the whole of its line has.
func (s *sm) fill(kept uint32, t Cycle) Cycle {
	if kept == notKept {
		return t
	}
	l := &s.l1.lines[kept]
	l.ready, l.flight = max(l.ready, t), 0
	return l.ready
}

// owe notes the transaction as a debt, if it has errands or may depend on those of others. It reports whether it did.
func (s *sm) owe(x *transaction, done Cycle) bool {
	d, w := &s.debts, x.warp
	if len(d.errands) == x.firstErrand && (x.op.effect == noEffect || len(d.instructions) == 0) {
		return false
	}
	// Filling the fields one by one is faster than copying a literal, which stalls the host.
	n := len(d.instructions)
	d.instructions = slices.Grow(d.instructions, 1)[:n+1]
	owed := &d.instructions[n]
	owed.warp, owed.grid = w, w.block.grid
	owed.op, owed.demand = x.op, x.demand
	owed.block, owed.end = uint32(w.block.index), uint32(len(d.errands))
	owed.done = done
	owed.before, owed.raised = w.writes, w.raised(x.op.write)
	if x.op.read == x.op.write {
		owed.raised++
	}
	// The next access might have to wait for a place that one of these requests holds.
	if d.sent+vec.Lanes > len(s.misses.times) {
		s.limit = 0
	}
	return true
}

// warmDebts prefetches what [sm.serve] and the retiring of blocks read of the SM.
func (s *sm) warmDebts() {
	prefetch.Slice(s.debts.errands)
	prefetch.ToRead(s.debts.instructions)
	for _, b := range s.ended {
		prefetch.Value(b)
	}
}

// serve has the fabric answer the requests of the SM's turn.
func (s *sm) serve() {
	m, d := s.machine, &s.debts
	var first uint32
	for i := range d.instructions {
		owed := &d.instructions[i]
		errands := d.errands[first:owed.end]
		first = owed.end
		if len(errands) == 0 {
			continue
		}
		r := s.requestFor(owed.grid, uint64(owed.block), owed.op, owed.demand, errands[0].span)
		var answered Cycle
		for j := range errands {
			if e := &errands[j]; e.span.sectors() != 0 {
				r.number, r.sectors = e.span.line(), e.span.sectors()
				e.at = m.fabric.serve(owed.grid, s.id, r, e.at)
				answered = max(answered, e.at)
			}
		}
		if owed.op.effect == stores {
			owed.grid.end = max(owed.grid.end, answered+owed.op.latency)
		}
	}
}

// forgive takes a block's warps out of the debts, before their memory is reused.
func (d *debts) forgive(b *block) {
	for i := range d.instructions {
		if owed := &d.instructions[i]; owed.warp != nil && owed.warp.block == b {
			owed.warp = nil
		}
	}
}

// settle puts the answers that the fabric has given in place.
func (s *sm) settle() {
	d := &s.debts
	d.soonest = Never
	if len(d.instructions) == 0 {
		return
	}
	for i := len(d.instructions) - 1; i >= 0; i-- {
		if owed := &d.instructions[i]; owed.warp != nil {
			owed.warp.writes = owed.before
		}
	}
	if d.sent > 0 {
		s.misses.next = d.firstMiss
	}
	var first uint32
	for i := range d.instructions {
		owed := &d.instructions[i]
		answered := s.settleErrands(d.errands[first:owed.end])
		first = owed.end
		if w, o := owed.warp, owed.op; w != nil {
			done := owed.done
			if !owed.demand.has(spilling) {
				done = max(done, answered+o.latency)
			}
			done = w.complete(o, done, s.l2)
			if o.write < sass.NumScoreboards {
				w.prolong(o.write, owed.raised, done, o.reason)
				s.reconsider(w)
			}
		}
	}
	s.repick()
	d.instructions, d.errands = d.instructions[:0], d.errands[:0]
	d.sent = 0
}

// settleErrands returns when the last of an instruction's errands is answered.
func (s *sm) settleErrands(errands []errand) (answered Cycle) {
	for i := range errands {
		e := &errands[i]
		if e.span.sectors() != 0 {
			s.misses.push(e.at)
		}
		answered = max(answered, s.fill(e.kept, e.at))
	}
	return answered
}

// reconsider delays a warp whose scoreboard now falls later.
func (s *sm) reconsider(w *warpState) {
	if w.block.steppable>>w.index&1 != 0 && w.next.waits {
		e := &s.cores[w.core%subCores].entries[w.slot%warpsPerCore]
		w.stalls()[w.reason] -= e.ready - w.fixed // The whole wait is charged again.
		e.ready = w.await(e.ready)
	}
}

// repick has each sub-core choose again whose choice has been delayed.
func (s *sm) repick() {
	for i := range s.cores {
		if c := &s.cores[i]; c.count > 0 && c.entries[c.chosen%warpsPerCore].ready > c.at {
			c.pick()
		}
	}
}
