package exec

import (
	"math/bits"

	"github.com/doorbell/doorbell/sim/internal/warp"
)

// Starting and scheduling a block of short threads would take a third of its time. But where links lead its whole
// gang from the entry to an exit, the scheduler's state never changes, and the next block needs only its position.

// maySprint reports whether a block that has just started needs nothing at its start and end but its position.
func (b *Block) maySprint() bool {
	g, p := b.grid, b.grid.program
	return !g.orderly && !g.Triggers && !p.tracked && !p.resizes && b.cluster == nil && b.partial == 0
}

// sprint runs the blocks of a claim in the place of b, which has just started, until the worker has done so much work
// or one of them needs the scheduler. It counts those that have ended, and leaves b as the last, in its first round.
func (w *worker) sprint(b *Block, c *blockClaim, limit int) (finished uint64, err error) {
	g, warps := b.grid, b.alive
	w.enter(b)
	b.ready = b.ready[:0]
	for {
		w.Held, w.Failed = 0, 0
		w.roundLeft = roundLength
		w.Budget, w.Bound = roundLength, anyRank
		if err := w.runStage(g.program.entry, whole, warps); err != nil {
			return finished, err
		}
		length := g.program.entry.length + int(roundLength-w.Budget)
		exited := w.segment().exit.kind == exiting && w.Failed == 0 && b.disturbed == 0
		if !exited || c.size() == 0 || w.work > limit {
			err = w.sendOn(warps, length)
			b.gaveWay, b.roundLeft = true, w.roundLeft
			return finished, err
		}
		w.count(bits.OnesCount32(warps), length)
		w.cycles = max(w.cycles, b.Cycles)
		finished++
		w.moveOn(b)
		c.first++
	}
}

// moveOn makes the block that the worker has entered the next of the grid.
func (w *worker) moveOn(b *Block) {
	g := b.grid
	b.Index++
	b.id = following(b.id, g.Grid)
	b.sm++
	if int(b.sm) >= g.executor.GPU.SMs {
		b.sm = 0
	}
	b.Cycles = g.sliceStart
	w.showPosition(b)
}

// showPosition tells generated code where a block is.
func (w *worker) showPosition(b *Block) {
	w.Words[warp.BlockXWord] = b.id.X
	w.Words[warp.BlockYWord] = b.id.Y
	w.Words[warp.BlockZWord] = b.id.Z
	w.Words[warp.SMWord] = b.sm
}
