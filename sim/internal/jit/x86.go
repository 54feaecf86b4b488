package jit

import (
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// x86 is the machine for AVX2 and AVX-512.
type x86 struct {
	*generator
	assembler
	conditions
	// mode is the host's rounding at this point of the code.
	mode fp.Round
	// counted is the counter whose address the latest count has loaded.
	counted uint64
}

func newX86(g *generator) machine { return &x86{generator: g, assembler: assembler{&g.buffer}} }

func (g *x86) begin(p *vec.Program) *vec.Program {
	g.conditions = conditions{}
	return p
}

// takeState fills the registers that hold the machine's state while code runs.
func (a *assembler) takeState() {
	a.scalar(load64, constantsReg, constantsField)
	a.scalar(load32, pendingReg, pendingField)
	a.scalar(load64, decidedReg, decidedField)
}

// returnState stores the machine's state from those registers, and returns to Go.
func (a *assembler) returnState() {
	a.scalar(store32, pendingReg, pendingField)
	a.scalar(store64, decidedReg, decidedField)
	a.ret()
}

// findFrame points at the frame of the lowest pending warp.
func (a *assembler) findFrame() {
	a.scalar(tzcnt32, frameReg, pendingReg.op())
	a.scalar(imul64, frameReg, strideField)
	a.scalar(add64, frameReg, framesField)
}

func (a *assembler) nextWarp(again *label) {
	a.clearLowest(pendingReg, pendingReg.op())
	a.jump(nonZero, again)
}

func (a *assembler) copyWord(dst, src operand) {
	a.scalar(load32, rax, src)
	a.scalar(store32, rax, dst)
}

func (g *x86) compute(id vec.ID, op *vec.Op) bool {
	if op.Kind.IsMask() {
		g.computeMask(id, op)
	} else {
		g.computeRow(id, op)
	}
	return true
}

// storeActive blends, since the host cannot forward a masked store to the next load.
func (g *x86) storeActive(dst operand, src reg, piece int) {
	if g.avx512() {
		g.choose(t1, src, dst, idleLanes, piece)
	} else {
		g.conditionFrom(activeWord, piece)
		g.move(t1, dst)
		g.blend(t1, t1, src.op(), 0)
	}
	g.store(dst, t1)
}

func (g *x86) decide(outcome vec.ID) {
	g.scalar(load32, rax, g.mask(outcome))
	g.scalar(store32, rax, outcomeWord)
	g.lowestBit(rcx, pendingReg.op())
	if op := &g.ops[outcome]; op.Kind == vec.MaskConst && op.Imm == vec.AllLanes || g.mask(outcome) == activeWord {
		g.scalar(or64, decidedReg, rcx.op())
		return
	}
	g.scalar(xor32, rsi, rsi.op())
	g.scalar(load32, rdx, rcx.op())
	g.shiftLeft64(rdx, 32)
	note := func(bit reg, test scalarOp, against operand) {
		g.scalar(test, rax, against)
		g.scalar(cmovz64, bit, rsi.op())
		g.scalar(or64, decidedReg, bit.op())
	}
	note(rcx, test32, rax.op())
	note(rdx, cmp32, activeWord)
}
