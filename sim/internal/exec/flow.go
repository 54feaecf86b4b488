package exec

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// leave sends warps on from the segment that they have just run. Those whose
// lanes all agree move as a gang; only the others are looked at one by one.
func (w *worker) leave(s *segment, warps uint32) error {
	b, held := w.block, w.Held
	if held == 0 {
		b.enqueue(s.next, warps)
		return nil
	}
	if s.exit.call {
		b.calls++
	}
	split := held & w.Failed
	switch s.exit.kind {
	case branching:
		w.branch(s, warps, held, split)
		return nil
	case breaking:
		for i := range vec.EachLane(held) {
			b.dismiss(i, s.exit.barrier, b.outcome(i))
		}
		b.enqueue(s.next, warps)
		return nil
	case activating:
		for i := range vec.EachLane(held) {
			b.runLanesOf(i, &s.exit)
		}
		b.enqueue(s.next, warps)
		return nil
	case exiting:
		if !b.ExitedAt(s.last()) {
			b.exits = append(b.exits, s.last())
		}
		// Where there is no other path to run, the lanes that stay just go on.
		for i := range vec.EachLane(split &^ b.diverged) {
			b.exitLanes(i, b.outcome(i))
		}
		held &^= split &^ b.diverged
	}
	b.enqueue(s.next, warps&^held)
	for i := range vec.EachLane(split & held) {
		b.split(i, s.next, b.Lanes(i)&^b.outcome(i))
	}
	switch s.exit.kind {
	case exiting:
		return b.exit(held)
	case arriving:
		if held == b.alive && b.values.WantsBarrier() {
			b.values.Barrier(w.Machine)
		}
		return w.arriveAll(s, held)
	case converging:
		return w.converge(s, held)
	case triggering:
		w.trigger(s, held)
		return nil
	case committing:
		b.commit(s, held)
		return nil
	case awaiting:
		b.await(s, held)
		return nil
	case resizing:
		return b.resize(s, held)
	}
	for i := range vec.EachLane(held) {
		if s.exit.kind == jumping {
			if err := w.jump(s, i); err != nil {
				return err
			}
			continue
		}
		b.parkByMask(i, s)
		if err := b.resume(i); err != nil {
			return err
		}
	}
	return nil
}

// branch runs the lower address first, so that the other path is still there to be joined.
func (w *worker) branch(s *segment, warps, held, split uint32) {
	b := w.block
	forward := s.target.addr > s.last() && !s.exit.call
	for i := range vec.EachLane(split) {
		if taken := b.outcome(i); forward {
			b.split(i, s.target, taken)
		} else {
			b.split(i, s.next, b.Lanes(i)&^taken)
		}
	}
	if forward {
		held &^= split
	}
	b.enqueue(s.next, warps&^held)
	w.goTo(s, s.target, held)
}

func (b *Block) outcome(w int) uint32 { return *b.Frame(w).Word(vec.OutcomeSlot) }

// jump sends each lane of a warp to its own address.
func (w *worker) jump(s *segment, i int) error {
	b := w.block
	f, lanes := b.Frame(i), b.Lanes(i)
	lo, hi := f.Row(warp.TargetSlots), f.Row(warp.TargetSlots+vec.RowBytes)
	target := func(lanes uint32) *segment {
		l := firstOf(lanes)
		return w.segmentAt(hw.VA(hi[l])<<32 | hw.VA(lo[l]))
	}
	first := target(lanes)
	if s.exit.enters && !w.isFunction(first) {
		return b.badCall(s, first, i, lanes)
	}
	for others := lanes &^ *f.Word(firstOperand); others != 0; {
		same, to := agreeing(lo, others)&agreeing(hi, others), target(others)
		if s.exit.enters && !w.isFunction(to) {
			return b.badCall(s, to, i, same)
		}
		b.split(i, to, same)
		others &^= same
	}
	w.goTo(s, first, 1<<i)
	return nil
}

// agreeing gives the lanes whose value is that of the first of them.
func agreeing(row *vec.Row, lanes uint32) (same uint32) {
	first := row[firstOf(lanes)]
	for l := range vec.EachLane(lanes) {
		if row[l] == first {
			same |= 1 << l
		}
	}
	return same
}

// goTo takes a branch. Every endless run goes backwards somewhere, so that is where warps and paths take turns.
func (w *worker) goTo(from, to *segment, warps uint32) {
	b := w.block
	if to.addr > from.last() || warps == 0 {
		b.enqueue(to, warps)
		return
	}
	polled := warps & b.polled
	if polled != 0 {
		w.spinning = true
		w.roundLeft -= b.grid.program.pollCost()
		w.work += pollCost
	}
	spent := w.roundLeft < 0
	restless := polled
	if spent {
		restless = warps
	}
	for i := range vec.EachLane(restless & b.diverged) {
		if w.letOthersRun(i, to, spent) {
			warps &^= 1 << i
		}
	}
	b.polled &^= polled
	b.yielded &^= polled
	// A warp that polls may be waiting for one further on in the code.
	if spent || polled != 0 && len(b.ready) > 0 {
		b.postpone(to, warps)
	} else {
		b.enqueue(to, warps)
	}
}

// exit ends the running lanes of some warps.
func (b *Block) exit(warps uint32) error {
	b.alive &^= warps &^ b.diverged
	for i := range vec.EachLane(warps & b.diverged) {
		*b.Frame(i).Word(warp.LiveSlot) &^= b.Lanes(i)
		if err := b.resume(i); err != nil {
			return err
		}
	}
	// A barrier does not wait for warps that have exited.
	for id := range vec.EachLane(b.busyBarriers) {
		b.releaseBarrier(id)
	}
	return nil
}

// exitLanes ends some of the lanes of a warp's only path.
func (b *Block) exitLanes(w int, lanes uint32) {
	b.warps[w].waited = 0
	*b.Frame(w).Word(warp.LiveSlot) &^= lanes
	b.setLanes(w, b.Lanes(w)&^lanes)
}
