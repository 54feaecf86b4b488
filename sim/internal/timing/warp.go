package timing

import (
	"math/bits"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/prefetch"
)

// A warpState is a warp's place in time. What every issue reads comes first.
type warpState struct {
	block *block
	next  *op
	// From since it sits out a stall count until fixed, and then waits for reason. [sm.hurry] sets those only for await.
	since, fixed Cycle
	reason       hw.Stall
	// left counts the instructions of its step that come after next.
	left uint16
	// These are its places in its block, among the sub-cores, and among the entries of its own.
	index, core, slot uint8
	// lanes counts those that run its step.
	lanes uint8
	// trace is what it has done and not yet issued. It is empty in a block that is stepped.
	trace []record

	boards [counters]fall
	writes
	lastStore lastStore
	// history is nil unless the kernel can wait for a scoreboard to fall to a count.
	history *boardHistory
	age     uint32
	// run counts its instructions since its paths last took turns, and length those of its step.
	run, length uint16
}

// writes are when a warp's stores and its asynchronous copies are complete.
type writes struct{ stored, copied Cycle }

// A fall is when a scoreboard falls to zero, above what to call a wait for that.
type fall uint64

const reasonBits = 4

func fallAt(t Cycle, reason hw.Stall) fall { return fall(t)<<reasonBits | fall(reason) }

func (f fall) at() Cycle { return Cycle(f >> reasonBits) }

func (f fall) reason() hw.Stall { return hw.Stall(f % (1 << reasonBits)) }

// scoreboardHistory is how many increments DEPBAR can look back.
const scoreboardHistory = 8

// A boardHistory has the times at which the latest increments of each scoreboard are undone.
type boardHistory struct {
	raised [counters]uint8
	falls  [counters][scoreboardHistory]Cycle
}

func (w *warpState) raise(board sass.Scoreboard, until Cycle, reason hw.Stall) {
	w.boards[board] = max(w.boards[board], fallAt(until, reason))
	if h := w.history; h != nil {
		h.falls[board][h.raised[board]%scoreboardHistory] = w.boards[board].at()
		h.raised[board]++
	}
}

// raised counts the increments of a scoreboard, if they are remembered.
func (w *warpState) raised(board sass.Scoreboard) uint8 {
	if w.history == nil || board >= sass.NumScoreboards {
		return 0
	}
	return w.history.raised[board]
}

// prolong makes the increment of a scoreboard that followed so many others last until a later time.
func (w *warpState) prolong(board sass.Scoreboard, others uint8, until Cycle, reason hw.Stall) {
	w.boards[board] = max(w.boards[board], fallAt(until, reason))
	if h := w.history; h != nil {
		for back := range min(h.raised[board]-others, scoreboardHistory) {
			t := &h.falls[board][(h.raised[board]-1-back)%scoreboardHistory]
			*t = max(*t, until)
		}
	}
}

// wait returns when the next instruction can issue, from t on, and charges it with the cycles until then.
func (w *warpState) wait(t Cycle) Cycle {
	counts := &w.block.ledger.sites[w.next.number]
	counts.fixed += w.fixed - w.since
	if w.next.waits {
		return w.await(t)
	}
	counts.stalls[w.reason] += t - w.fixed
	return t
}

func (w *warpState) stalls() *hw.Stalls { return &w.block.ledger.sites[w.next.number].stalls }

// await is wait for an instruction that names scoreboards, once the stall count before it has been charged.
func (w *warpState) await(t Cycle) Cycle {
	o := w.next
	var last fall
	for wait := o.wait; wait != 0; wait &= wait - 1 {
		last = max(last, w.boards[bits.TrailingZeros8(wait)])
	}
	if board := o.countBoard; board < counters && o.count < scoreboardHistory {
		h := w.history
		fallen := h.falls[board][(h.raised[board]-1-o.count)%scoreboardHistory]
		last = max(last, fallAt(fallen, w.boards[board].reason()))
	}
	if last.at() > t {
		t, w.reason = last.at(), last.reason()
	}
	w.stalls()[w.reason] += t - w.fixed
	return t
}

// complete returns when a memory instruction is done whose own access is done at a time.
func (w *warpState) complete(o *op, done, l2 Cycle) Cycle {
	switch o.effect {
	case stores:
		w.stored = max(w.stored, done)
	case copiesAsync:
		w.copied = max(w.copied, done)
	case commitsAsync:
		return max(done, w.copied)
	case fences:
		return max(done, w.stored)
	case fencesDevice:
		return max(done, w.stored) + l2
	}
	return done
}

// napCycles pass between two looks at an mbarrier, from a sleep that its phase would end on a card.
const napCycles = 32

// sleep returns when a warp goes on that asks to sleep for some cycles from t.
func (w *warpState) sleep(t, cycles Cycle) (resume Cycle) {
	switch in := w.next.in; {
	case in.Op == sass.UCGABARWAIT:
		w.reason = hw.StallBarrier
		return max(t+cycles, w.block.gathered)
	case in.Has("SYNCS"):
		w.reason = hw.StallBarrier
		return t + min(cycles, napCycles)
	}
	w.reason = hw.StallSleep
	return t + cycles
}

const recordsPerHostLine = 8

// warmTrace prefetches the next records of a warp's trace.
func (w *warpState) warmTrace(records int) {
	if len(w.trace) > 0 {
		prefetch.ToRead(w.trace[:min(records, len(w.trace))])
	}
}

// startStep moves a warp to the step that its trace starts with.
func (w *warpState) startStep() {
	step := w.trace[0]
	w.trace = w.trace[1:]
	w.next, w.left = w.block.ops[step.op()], step.left()
	w.lanes = uint8(step.get(lanesField))
	w.block.ledger.counters.ThreadInstructions += step.get(lanesField) * (uint64(w.left) + 1)
}

// fetch moves a warp to its next step.
func (w *warpState) fetch() error {
	b := w.block
	if !b.stepped {
		w.startStep()
		return nil
	}
	instructions, err := b.Next(int(w.index))
	if err != nil {
		return err
	}
	w.next, w.length = b.grid.chain(instructions)[0], uint16(len(instructions))
	w.left = w.length - 1
	b.ops = b.grid.kernel.ops
	b.ledger = b.grid.ledgerFor(0, len(b.ops))
	lanes := bits.OnesCount32(b.Lanes(int(w.index)))
	w.lanes = uint8(lanes)
	b.ledger.counters.ThreadInstructions += uint64(lanes * len(instructions))
	return nil
}
