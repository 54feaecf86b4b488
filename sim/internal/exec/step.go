package exec

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sass/hazard"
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
func (e *Executor) ForgetMemory() { e.worker(0).closeWindows() }

// Steppable gives the warps that are neither done nor waiting at a barrier.
func (b *Block) Steppable() uint32 { return b.steppable }

func (b *Block) stepper() *worker {
	w := b.grid.executor.worker(0)
	if w.grid != b.grid {
		w.attach(b.grid)
		w.quantum = roundQuantum
	}
	if w.block != b {
		w.enter(b)
	}
	return w
}

// Next is the instruction that a steppable warp issues next.
func (b *Block) Next(w int) (*Instruction, error) {
	s := b.warps[w].at
	if s.first == nil {
		if err := b.stepper().decode(s, 1<<w); err != nil {
			return nil, err
		}
	}
	return s.first, nil
}

// Step issues one instruction of a steppable warp. Its results are there at once.
func (b *Block) Step(w int) error {
	g, worker := b.grid, b.stepper()
	b.steppable &^= 1 << w
	if worker.quantum < 0 && b.warps[w].at.exit.kind == branching {
		defer func() { worker.quantum = roundQuantum }()
	}
	err := worker.run(b.warps[w].at, 1<<w)
	g.instructions++
	if err != nil || b.steppable != 0 {
		return err
	}
	if err := b.end(); err != nil {
		return err
	}
	g.finished++
	g.idle, worker.block = append(g.idle, b), nil
	return nil
}

// Changed reports whether a step has changed global memory or read a clock since
// it was last asked. It sees plain stores only in an observed grid.
func (e *Executor) Changed() bool {
	w := e.worker(0)
	changed := w.changed
	w.changed = false
	return changed
}

// State sums up a stepped block, so that a repeat can be recognised.
func (b *Block) State() uint64 { return b.hash() }
