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
	fuser x86Fuser
	// mode is the host's rounding at this point of the code.
	mode fp.Round
	// counted is the counter whose address the latest count has loaded.
	counted uint64
}

func newX86(g *generator) machine { return &x86{generator: g, assembler: assembler{&g.buffer}} }

func (g *x86) begin(p *vec.Program) *vec.Program {
	g.conditions = conditions{}
	if g.avx512() {
		return g.fuser.fuse(p)
	}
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
	op := &g.ops[outcome]
	g.copyWord(outcomeWord, g.mask(outcome))
	g.lowestBit(rcx, pendingReg.op())
	if op.Kind == vec.MaskConst && op.Imm == 0 {
		g.shiftLeft64(rcx, 32)
		g.scalar(or64, decidedReg, rcx.op())
		return
	}
	if op.Kind == vec.MaskConst && op.Imm == vec.AllLanes || g.mask(outcome) == activeWord {
		g.scalar(or64, decidedReg, rcx.op())
		return
	}
	note := func(test scalarOp, against operand) {
		g.scalar(load64, rdx, decidedReg.op())
		g.scalar(or64, rdx, rcx.op())
		g.scalar(test, rax, against)
		g.scalar(cmovnz64, decidedReg, rdx.op())
	}
	note(test32, rax.op())
	g.shiftLeft64(rcx, 32)
	note(cmp32, activeWord)
}
