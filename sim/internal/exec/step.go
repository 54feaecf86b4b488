package exec

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/hazard"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// An Instruction is one that a warp can be stepped through. All grids of a kernel share it.
type Instruction struct {
	sass.Inst
	Addr hw.VA
	// Hazard describes its registers and latency.
	Hazard *hazard.Op
	// Number counts the kernel's instructions in the order that they were first reached.
	Number int
}

// Passing gives the running lanes of a warp for which the instruction's guard holds.
func (in *Instruction) Passing(b *Block, w int) uint32 {
	lanes := uint32(vec.AllLanes)
	if in.Guard.Reg != sass.True {
		slot := warp.PredSlot(in.Guard.Reg)
		if in.Guard.Kind == sass.UPred {
			slot = warp.UPredSlot(in.Guard.Reg)
		}
		lanes = *b.Frame(w).Word(slot)
	}
	if in.Guard.Not {
		lanes = ^lanes
	}
	return lanes & b.Lanes(w)
}

// StartBlock makes a block of a stepped grid resident on an SM. It is free again once it is done.
func (g *Grid) StartBlock(index uint64, sm int) *Block {
	b := g.newBlock()
	g.started++
	b.start(index, uint32(sm))
	return b
}

// ForgetMemory must be called between steps whenever memory may have been mapped, unmapped or renamed.
func (e *Executor) ForgetMemory() {
	e.worker(0).closeWindows()
	e.worker(0).textures.Forget()
}

// Steppable gives the warps that are neither done nor waiting at a barrier.
func (b *Block) Steppable() uint32 { return b.steppable }

// stepper returns the worker that steps blocks, ready for this one.
func (b *Block) stepper() *worker {
	w := b.grid.executor.worker(0)
	if w.grid != b.grid {
		w.attach(b.grid)
	}
	if w.block != b {
		w.enter(b)
	}
	return w
}

// Next is what a steppable warp's next step issues: one instruction, unless the grid is [Launch.Batched].
func (b *Block) Next(w int) ([]*Instruction, error) {
	s := b.warps[w].at
	if s.instructions == nil {
		if err := b.stepper().decode(s, 1<<w); err != nil {
			return nil, err
		}
	}
	return s.instructions, nil
}

// Step issues what [Block.Next] gives for a steppable warp. The results are there at once.
// With giveWay, a path that goes round a loop lets the warp's other paths run.
func (b *Block) Step(w int, giveWay bool) error {
	g, worker := b.grid, b.stepper()
	b.steppable &^= 1 << w
	worker.roundLeft = roundLength
	if giveWay {
		worker.roundLeft = -1
	}
	s := b.warps[w].at
	err := worker.run(s, 1<<w)
	g.instructions += uint64(s.length)
	if err != nil || b.steppable != 0 {
		return err
	}
	if err := b.end(); err != nil {
		return err
	}
	worker.dropIfDone(b)
	return nil
}

// Changed reports whether a step has changed global memory or read a clock since
// it was last asked. It sees plain stores only if a hook wants [Accesses].
func (e *Executor) Changed() bool {
	w := e.worker(0)
	changed := w.changed()
	w.Changes = 0
	return changed
}

// Alive gives the warps that have not exited.
func (b *Block) Alive() uint32 { return b.alive }

// RunBlock runs one block, with its cluster, of a grid that is not stepped.
// It reports whether the block ended within a budget of work.
func (g *Grid) RunBlock(index uint64, work int) (done bool, err error) {
	w, b := g.executor.worker(0), g.newTeam()
	g.firstWave = g.blocks // A block that runs by itself must not take over the others.
	w.attach(g)
	w.instructions, w.work = 0, 0
	b.startTeam(index/g.teamBlocks, g.inTurn)
	for err == nil && !b.ended() && w.work < work {
		err = w.turn(b, work-w.work)
	}
	g.collect(w, err)
	if err != nil || !b.ended() {
		return false, err
	}
	g.retire(b)
	return true, nil
}
