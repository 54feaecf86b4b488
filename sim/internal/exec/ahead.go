package exec

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/flow"
	"github.com/doorbell/doorbell/internal/hazard"
	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
)

// What most kernels do does not depend on when their warps issue. The blocks of such a kernel need not be stepped:
// they can run ahead of the cycle model, in gangs, and tell it what they did.

// A Follower is told of the segments that a grid runs ahead.
type Follower interface {
	// Follow says that some warps are about to run some instructions, one warp after another.
	Follow(b *Block, warps uint32, instructions []*Instruction)
}

// A survey is what is known of the instructions that a stepped program can reach.
type survey struct {
	// ahead says that its blocks run ahead.
	ahead bool
	// absent marks the opcodes that it is proved not to have.
	absent [sass.NumOps]bool
}

// surveyCode looks over all the instructions of a program that is proved.
func (p *program) surveyCode(graph *flow.Graph, ops []hazard.Op) {
	for opcode := range p.absent {
		p.absent[opcode] = true
	}
	p.ahead = p.followed && !mayPollShared(graph, ops)
	for i := range ops {
		p.absent[ops[i].Opcode] = false
		p.ahead = p.ahead && !seesTime(p.arch, &ops[i])
	}
}

// waitsForOthers are the instructions, beside those with a telling trait, that wait for something outside the warp.
var waitsForOthers = []sass.Op{
	sass.NANOSLEEP, sass.UCGABARARV, sass.UCGABARWAIT, sass.PREEXIT, sass.ACQBULK, sass.USETMAXREG, sass.WARPGROUP,
}

// seesTime reports whether an instruction can tell when other warps run, in a kernel that has no race.
func seesTime(arch hw.Arch, op *hazard.Op) bool {
	switch op.Effect {
	case trait.Bulk, trait.Mbarrier, trait.AsyncProduct:
		return true
	case trait.Atomic:
		return len(op.Defs()) > 0
	case trait.Load, trait.ReadSpecial, trait.Synchronise:
		var in sass.Inst
		if err := in.Decode(arch, op.Word); err != nil || isStrong(&in) || readsClock(&in) || countsThreads(&in) {
			return true
		}
	}
	return op.Space == trait.Cluster || slices.Contains(waitsForOthers, op.Opcode)
}

// mayPollShared reports whether a kernel may wait for a volatile word of shared memory. That takes an ordinary load,
// so the only sign is the YIELD that ptxas gives the loop. A loop that has one and loads no such word is harmless.
func mayPollShared(graph *flow.Graph, ops []hazard.Op) bool {
	// Going down through the addresses, a loop lasts until the lowest target of the jumps that have been seen.
	start := len(graph.Blocks)
	var yields, loads bool
	for i, block := range slices.Backward(graph.Blocks) {
		if i < start {
			yields, loads = false, false
		}
		for _, target := range block.Targets {
			if block.Transfer == flow.Jump && target <= i {
				start = min(start, target)
			}
		}
		for _, op := range ops[block.Start:block.End] {
			yields = yields || op.Opcode == sass.YIELD
			loads = loads || op.Effect == trait.Call || op.Communal(trait.Load) && op.Space != trait.Global
		}
		if yields && (loads || i < start) {
			return true
		}
	}
	return false
}

func isStrong(in *sass.Inst) bool { return in.Which(mod.STRONG, mod.MMIO) != "" }

func readsClock(in *sass.Inst) bool {
	return slices.ContainsFunc(in.Src(), func(o sass.Operand) bool {
		r := sass.SpecialReg(o.Reg)
		return o.Kind == sass.Special && sass.SRClockLo <= r && r <= sass.SRGlobalTimerHi
	})
}

// countsThreads reports whether in is a barrier that some of the block's warps can complete without the others.
func countsThreads(in *sass.Inst) bool {
	if in.Op != sass.BAR {
		return false
	}
	count := in.Src()[1]
	wholeBlock := count.Kind == sass.None || count.Kind == sass.Imm && count.Imm == 0
	return in.Has(mod.ARV) || !wholeBlock
}

// pollCost is what a lap of a loop that polls takes from a round. Code that runs ahead waits for nobody.
func (p *program) pollCost() int {
	if p.ahead {
		return 0
	}
	return pollCost
}

// RunsAhead reports whether the grid's blocks are run by [Block.Advance], and not by [Block.Step].
func (g *Grid) RunsAhead() bool { return g.program.ahead }

// MayRun reports whether a stepped grid's kernel may have an opcode.
func (g *Grid) MayRun(opcode sass.Op) bool { return !g.program.absent[opcode] }

// tellFollower comes before a gang runs a segment ahead.
func (w *worker) tellFollower(s *segment, warps uint32) error {
	if s.instructions == nil {
		if err := w.decode(s, warps); err != nil {
			return err
		}
	}
	w.grid.Follower.Follow(w.block, warps, s.instructions)
	return nil
}

// Advance runs some warps of a block that runs ahead, with any that they free from a barrier. Each goes on until
// it ends, has to wait at a barrier, or goes round a loop after length instructions have been spent.
// The block is free again once it is done.
func (b *Block) Advance(warps uint32, length int) error {
	w := b.stepper()
	wanted := func(g gang) bool { return g.warps&warps != 0 }
	// A loop that yields ends a round early.
	for left := length; left >= 0 && slices.ContainsFunc(b.ready, wanted); left = w.roundLeft {
		for i, ready := range b.ready {
			b.postpone(ready.at, ready.warps&^warps)
			b.ready[i].warps &= warps
		}
		b.ready = slices.DeleteFunc(b.ready, func(g gang) bool { return g.warps == 0 })
		if err := w.round(b, left); err != nil {
			return err
		}
	}
	w.dropIfDone(b)
	return nil
}

// Circles advances a block lap by lap, and reports whether it repeats a state with no change to global memory.
func (b *Block) Circles() (bool, error) {
	const maxDoublings = 8
	w := b.stepper()
	stuck, err := w.circles(b)
	if err == nil && !stuck {
		b.grid.detector.FalseAlarm(maxDoublings)
		w.dropIfDone(b)
	}
	return stuck, err
}

// dropIfDone keeps the memory of a block that has ended for the next.
func (w *worker) dropIfDone(b *Block) {
	if b.Done() {
		b.grid.retire(b)
		w.block = nil
	}
}
