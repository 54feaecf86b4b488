package jit

import (
	"slices"

	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// generator makes one program's code, which is a loop over the pending warps. It is the same for every host.
type generator struct {
	allocator
	prog     *vec.Program
	whole    bool
	calls    []vec.Bound
	families []*member
	// tailor is the machine, if it has the primitives of tailored programs.
	tailor   tailor
	pointers pointers
	// start is where the code goes on once the registers hold the machine's state.
	start int
	// lacking says that the program needs something which the host's machine does not have.
	lacking bool
}

// generate replaces the generator's code with a program's.
func (g *generator) generate(p *vec.Program, whole bool) {
	p = g.host.begin(p)
	g.reset(p)
	g.lacking, g.pointers = false, pointers{}
	g.prog, g.whole = p, whole
	g.calls = make([]vec.Bound, 0, len(p.Calls))
	g.families = findFamilies(p, g.host.groups)
	next := g.newLabel()
	g.host.takeState()
	g.start = len(g.code)
	g.operations(1, p.Loop)
	g.host.setRounding(fp.Nearest)
	g.host.evictMasks()
	g.keepAll()
	g.host.bind(next)
	g.host.findFrame()
	g.operations(p.Loop, vec.ID(len(p.Ops)))
	g.host.setRounding(fp.Nearest)
	g.host.nextWarp(next)
	g.host.followLink()
	g.host.returnState()
	g.finish()
}

func (g *generator) operations(first, end vec.ID) {
	for id := first; id < end; id++ {
		op := &g.ops[id]
		g.operation(id, op)
		g.unpin()
		g.prog.Inputs(op, g.retire)
	}
}

func (g *generator) operation(id vec.ID, op *vec.Op) {
	slot := at(frameReg, int32(op.Imm))
	word := func(o operand) {
		o.broadcast = true
		g.settle(id, o)
	}
	switch op.Kind {
	case vec.Const:
		word(g.constant(op.Imm))
	case vec.FrameWord:
		word(slot)
	case vec.MachineWord:
		word(wordsField.plus(int(op.Imm)))
	case vec.Constant:
		word(at(constantsReg, int32(op.Imm)))
	case vec.ConstantRow:
		g.settle(id, at(constantsReg, int32(op.Imm)))
	case vec.Table:
		g.settle(id, g.constant(g.prog.Tables[op.Imm][:]...))
	case vec.MaskConst:
		g.settle(id, g.constant(op.Imm))
	case vec.FrameRow, vec.FrameMask:
		g.settle(id, slot)
	case 0: // The machine has fused it into another.
	case vec.Result: // Its call has already placed it.
	case vec.SetRow:
		g.setRow(slot, op.Args[0])
	case vec.SetWord:
		g.vacate(slot.disp)
		g.host.storeLane0(slot, g.register(op.Args[0], 0))
	case vec.SetMask:
		g.vacate(slot.disp)
		g.host.copyWord(slot, g.mask(op.Args[0]))
	case vec.Decide:
		g.evictPointers()
		g.host.decide(op.Args[0])
	case vec.Count:
		g.host.count(id, op)
	case vec.Invoke:
		g.host.setRounding(fp.Nearest)
		g.evictPointers()
		g.invoke(id, op)
	case vec.Expect, vec.Anchor, vec.Locate, vec.Gather:
		g.host.setRounding(fp.Nearest) // A miss returns to Go.
		g.tailor.tailored(id, op)
		if op.Kind == vec.Gather && len(g.values[id].uses) == 0 { // It was there only to check its indices.
			g.free(id)
		}
	case vec.Read, vec.Write:
		g.tailor.tailored(id, op)
	default:
		if !g.host.compute(id, op) {
			g.computeInGo(id, op)
		}
	}
}

// mask is a mask's place in memory, from where either kind of register loads it quickly.
func (g *generator) mask(id vec.ID) operand { return g.values[id].home }

func (g *generator) setRow(row operand, id vec.ID) {
	g.vacate(row.disp)
	for piece := range g.pieces() {
		dst, src := g.piece(row, piece), g.register(id, piece)
		if g.whole {
			g.host.store(dst, src)
		} else {
			g.host.storeActive(dst, src, piece)
		}
		g.unpin()
	}
	if g.whole && !g.ops[id].Uniform && g.values[id].home.reg != frameReg {
		g.settle(id, row)
	}
}

// dropSpent frees the registers of the pieces that nothing will read again.
func (g *generator) dropSpent(id vec.ID, op *vec.Op, piece int) {
	for _, arg := range op.Args {
		if arg != 0 && g.prog.LastUse[arg] == id && !g.ops[arg].Uniform {
			g.drop(arg, piece)
		}
	}
}

// spentInRegister reports whether a piece of an argument is in a register that the operation may overwrite.
func (g *generator) spentInRegister(id, arg vec.ID, piece int) bool {
	lastPiece := piece == g.piecesOf(id)-1
	if g.prog.LastUse[arg] != id || g.ops[arg].Uniform && !lastPiece {
		return false
	}
	return g.values[arg].regs[piece%g.piecesOf(arg)] != 0
}

// inherit gives a piece of an operation the register of a spent argument.
func (g *generator) inherit(id, arg vec.ID, piece int) reg {
	r := g.values[arg].regs[piece%g.piecesOf(arg)]
	g.drop(arg, piece%g.piecesOf(arg))
	g.holders[r], g.values[id].regs[piece] = holder{id, piece}, r
	return r
}

// onlySelects reports whether nothing needs a mask in memory.
func (g *generator) onlySelects(id vec.ID) bool {
	return !slices.ContainsFunc(g.values[id].uses, func(use vec.ID) bool {
		kind := g.ops[use].Kind
		return kind != vec.Select && kind != vec.Expect && kind != vec.Write
	})
}

// rounding is the mode that the host's arithmetic must use for an operation, if it matters.
func rounding(op *vec.Op) (r fp.Round, rounds bool) {
	switch op.Kind {
	case vec.FAdd, vec.FMul, vec.FFma, vec.IntToFloat, vec.DAdd, vec.DMul, vec.DFma, vec.DoubleToFloat:
		return op.Round(), true
	case vec.Interpolate:
		return fp.Zero, true
	}
	return fp.Nearest, false
}
