package jit

import (
	"math"
	"math/bits"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// pointerRegs are the general registers that keep pointers between calls.
var pointerRegs = [pointerCount]reg{r8, r8 + 1, r8 + 2, r8 + 3, r14, rdi, rdx}

func (*x86) pointerReg(i int) reg { return pointerRegs[i] }

func (a *assembler) loadPointer(dst reg, home operand)  { a.scalar(load64, dst, home) }
func (a *assembler) storePointer(home operand, src reg) { a.scalar(store64, src, home) }

func (a *assembler) leaveFor(index int) {
	a.set(rcx, int32(index))
	a.jumpRoutine(routine{kind: leaveRoutine})
}

func (g *x86) tailored(id vec.ID, op *vec.Op) {
	switch op.Kind {
	case vec.Expect:
		g.expect(op)
	case vec.Anchor:
		g.anchor(id, op)
	case vec.Locate:
		g.locate(id, op)
	case vec.Gather:
		g.gather(id, op)
	case vec.Read:
		g.read(id, op)
	default:
		g.write(op)
	}
}

func (g *x86) expect(op *vec.Op) {
	mask, lanes := op.Args[0], g.ops[op.Args[1]].Imm
	miss := g.missAt(op.Imm)
	if g.find(mask) < 0 {
		g.scalar(scalarOp{code: 0x83}, reg(cmpImm), g.mask(mask), byte(lanes)) // The byte's sign is extended.
		g.jump(nonZero, miss)
		return
	}
	first, second := g.maskRegister(mask, 0), g.maskRegister(mask, 1)
	if lanes == 0 {
		g.vex(kortestw, 0, first, 0, second.op())
		g.jump(nonZero, miss)
		return
	}
	g.vex(kandw, 1, k1, first, second.op())
	g.vex(kortestw, 0, k1, 0, k1.op())
	g.jump(noCarry, miss)
}

// firstWord reads the first lane of a piece into a general register.
func (g *x86) firstWord(dst reg, id vec.ID, piece int) {
	if o := g.peek(id, piece); o.kind == direct {
		g.storeLane0(dst.op(), o.reg)
	} else {
		g.scalar(load32, dst, o)
	}
}

// anchor does the part of a bounds check that needs no index.
func (g *x86) anchor(id vec.ID, op *vec.Op) {
	r := &g.prog.Reaches[op.Imm]
	row, miss := g.result(id), g.missAt(r.Guess)
	window := windowOf(&vec.Access{Window: r.Window})
	g.set(rax, r.Start)
	if lo, hi := op.Args[0], op.Args[1]; lo != 0 {
		g.firstWord(rcx, lo, 0)
		g.scalar(add64, rax, rcx.op())
		g.addHighWord(rax, hi)
	}
	g.scalar(sub64, rax, window.plus(int(windowBase)))
	g.scalar(store64, rax, row.plus(anchorOrigin))
	if r.Scale%int32(r.Size) == 0 {
		g.missIfMisaligned(rax, r, miss)
	}
	g.scalar(load64, rax, window.plus(int(windowSize)))
	g.immediate(subImm, rax, uint32(r.End-r.Start))
	g.jump(carry, miss)
	g.scalar(store64, rax, row.plus(anchorLast))
	g.set(rax, -r.Start)
	g.scalar(add64, rax, window.plus(int(windowHost)))
	g.scalar(store64, rax, row.plus(anchorHost))
}

// addHighWord adds a uniform value times 2^32. It uses rcx.
func (g *x86) addHighWord(dst reg, id vec.ID) {
	g.firstWord(rcx, id, 0)
	g.shiftLeft64(rcx, 32)
	g.scalar(add64, dst, rcx.op())
}

func (g *x86) missIfMisaligned(place reg, r *vec.Reach, miss *label) {
	if r.Size > 1 {
		g.testBits(place, uint32(r.Size-1))
		g.jump(nonZero, miss)
	}
}

func (g *x86) locate(id vec.ID, op *vec.Op) {
	r, half := &g.prog.Reaches[op.Imm/2], int(op.Imm%2)
	anchor, miss := g.values[op.Args[0]].home, g.missAt(r.Guess)
	p := g.claimPointer(id, 0)
	g.firstWord(p, op.Args[1], half*g.pieces()/2)
	if r.Wide {
		g.missIfWrapping(p, r, miss)
	}
	if r.Signed {
		g.scalar(signExtend64, p, p.op())
	}
	if scale := uint32(r.Scale); bits.OnesCount32(scale) != 1 {
		g.scalar(scalarOp{code: 0x69, wide: true}, p, p.op(), le32(scale)...)
	} else if scale > 1 {
		g.shiftLeft64(p, bits.TrailingZeros32(scale))
	}
	if high := op.Args[2]; high != 0 {
		g.addHighWord(p, high)
	}
	g.scalar(add64, p, anchor.plus(anchorOrigin))
	g.scalar(cmp64, p, anchor.plus(anchorLast))
	g.jump(above, miss)
	if r.Scale%int32(r.Size) != 0 {
		g.missIfMisaligned(p, r, miss)
	}
	g.scalar(add64, p, anchor.plus(anchorHost))
	g.prefetchLines(p, r, half)
}

// missIfWrapping checks that no lane's index lies beyond the end of its range from the first lane's.
func (g *x86) missIfWrapping(index reg, r *vec.Reach, miss *label) {
	least, most := int64(0), int64(math.MaxUint32)
	under, over := carry, above
	if r.Signed {
		least, most = math.MinInt32, math.MaxInt32
		under, over = less, greater
	}
	if r.LeastStep < 0 {
		g.immediate(cmpImm, index, uint32(least-int64(r.LeastStep)))
		g.jump(under, miss)
	}
	if r.MostStep > 0 {
		g.immediate(cmpImm, index, uint32(most-int64(r.MostStep)))
		g.jump(over, miss)
	}
}

// prefetchLines expects the warp to leap as it did last. The second half finds the leap where the first left it.
func (g *x86) prefetchLines(pointer reg, r *vec.Reach, half int) {
	const leap = rsi
	if len(r.Lines) > 0 && half == 0 {
		window := windowOf(&vec.Access{Window: r.Window})
		g.scalar(load32, leap, pointer.op())
		g.leap(leap, window)
	}
	for _, line := range r.Lines {
		g.prefetch(atIndex(pointer, leap, 0, line))
	}
}
