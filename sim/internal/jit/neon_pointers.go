package jit

import (
	"math/bits"

	"github.com/doorbell/doorbell/sim/internal/jit/a64"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// neonPointerRegs are the general registers that keep pointers between calls.
var neonPointerRegs = [pointerCount]reg{2, 6, 7, 8, 9, 10, 11}

func (*arm) pointerReg(i int) reg { return neonPointerRegs[i] }

func (a *arm) loadPointer(dst reg, home operand)  { a.memory(a64.LDRX, a64.Reg(dst), home) }
func (a *arm) storePointer(home operand, src reg) { a.memory(a64.STRX, a64.Reg(src), home) }

func (a *arm) leaveFor(index int) {
	a.set(xCallout, int32(index))
	a.transfer(a64.B, routine{kind: leaveRoutine})
}

func (n *neon) tailored(id vec.ID, op *vec.Op) {
	switch op.Kind {
	case vec.Expect:
		n.expect(op)
	case vec.Anchor:
		n.anchor(id, op)
	case vec.Locate:
		n.locate(id, op)
	case vec.Gather:
		n.gatherElements(id, op)
	case vec.Read:
		n.read(id, op)
	case vec.Write:
		n.write(op)
	default:
		n.giveUp(id)
	}
}

func (n *neon) expect(op *vec.Op) {
	miss := n.missAt(op.Imm)
	n.loadLanes(n.mask(op.Args[0]))
	if n.ops[op.Args[1]].Imm == 0 {
		n.jump(a64.CBNZ(xLanes), miss)
	} else {
		n.skipUnlessWhole(miss)
	}
}

// firstWord reads the first lane of a piece into a general register.
func (n *neon) firstWord(dst a64.Reg, id vec.ID, piece int) {
	o := n.peek(id, piece)
	if o.kind == direct {
		n.put(a64.UMOV(4, dst, firstHalf(o.reg), 0))
	} else {
		n.memory(a64.LDRW, dst, o)
	}
}

// addWord adds a uniform value, shifted. It uses xB.
func (n *neon) addWord(dst a64.Reg, id vec.ID, shift int) {
	if id != 0 {
		n.firstWord(xB, id, 0)
		n.put(a64.ADD.Wide().Shifted(dst, dst, xB, shift))
	}
}

// anchor does the part of a bounds check that needs no index.
func (n *neon) anchor(id vec.ID, op *vec.Op) {
	const start, place = xC, xA
	r := &n.prog.Reaches[op.Imm]
	row, miss := n.result(id), n.missAt(r.Guess)
	window := windowOf(&vec.Access{Window: r.Window})
	n.set(start, r.Start)
	n.memory(a64.LDRX, place, window.plus(int(windowBase)))
	n.scalar64(a64.SUB, place, start, place)
	n.addWord(place, op.Args[0], 0)
	n.addWord(place, op.Args[1], 32)
	n.memory(a64.STRX, place, row.plus(anchorOrigin))
	if r.Scale%int32(r.Size) == 0 {
		n.missIfMisaligned(place, r, miss)
	}
	n.memory(a64.LDRX, place, window.plus(int(windowSize)))
	n.set(xB, r.End-r.Start)
	n.scalar64(a64.SUBS, place, place, xB)
	n.jumpIf(a64.LO, miss)
	n.memory(a64.STRX, place, row.plus(anchorLast))
	n.memory(a64.LDRX, place, window.plus(int(windowHost)))
	n.scalar64(a64.SUB, place, place, start)
	n.memory(a64.STRX, place, row.plus(anchorHost))
}

func (a *arm) missIfMisaligned(place a64.Reg, r *vec.Reach, miss *label) {
	if r.Size > 1 {
		a.put(a64.UBFX(xB, place, 0, bits.TrailingZeros8(r.Size)))
		a.jump(a64.CBNZ(xB), miss)
	}
}

func (n *neon) locate(id vec.ID, op *vec.Op) {
	r, half := &n.prog.Reaches[op.Imm/2], int(op.Imm%2)
	anchor, miss := n.values[op.Args[0]].home, n.missAt(r.Guess)
	p := a64.Reg(n.claimPointer(id, 0))
	n.firstWord(p, op.Args[1], half*n.pieces()/2)
	if r.Wide {
		n.missIfWrapping(p, r, miss)
	}
	if r.Signed {
		n.put(a64.SignExtend(p, p, 32))
	}
	shift := bits.TrailingZeros32(uint32(r.Scale))
	if bits.OnesCount32(uint32(r.Scale)) != 1 {
		n.set(xA, r.Scale)
		n.scalar64(a64.MUL, p, p, xA)
		shift = 0
	}
	n.memory(a64.LDRX, xA, anchor.plus(anchorOrigin))
	n.put(a64.ADD.Wide().Shifted(p, xA, p, shift))
	n.addWord(p, op.Args[2], 32)
	n.memory(a64.LDRX, xA, anchor.plus(anchorLast))
	n.scalar64(a64.SUBS, a64.ZR, p, xA)
	n.jumpIf(a64.HI, miss)
	if r.Scale%int32(r.Size) != 0 {
		n.missIfMisaligned(p, r, miss)
	}
	n.memory(a64.LDRX, xA, anchor.plus(anchorHost))
	n.scalar64(a64.ADD, p, p, xA)
	n.prefetchLines(p, r, half)
}

// missIfWrapping checks that no lane's index lies beyond the end of its range from the first lane's.
func (a *arm) missIfWrapping(index a64.Reg, r *vec.Reach, miss *label) {
	overflows := [...]a64.Cond{a64.LO, a64.HS}
	if r.Signed {
		overflows = [...]a64.Cond{a64.VS, a64.VS}
	}
	for i, step := range [...]int32{-r.LeastStep, r.MostStep} {
		if step <= 0 {
			continue
		}
		op := [...]a64.Scalar{a64.SUBS, a64.ADDS}[i]
		if step <= a64.MaxImmediate {
			a.put(op.Immediate(a64.ZR, index, int(step)))
		} else {
			a.set(xA, step)
			a.scalar32(op, a64.ZR, index, xA)
		}
		a.jumpIf(overflows[i], miss)
	}
}

// prefetchLines expects the warp to leap as it did last. The second half finds the leap where the first left it.
func (a *arm) prefetchLines(pointer a64.Reg, r *vec.Reach, half int) {
	if len(r.Lines) == 0 {
		return
	}
	if half == 0 {
		a.leap(pointer, windowOf(&vec.Access{Window: r.Window}))
	}
	a.scalar64(a64.ADD, xA, pointer, xOffset)
	for _, line := range r.Lines {
		a.memory(a64.PRFM, 0, inRow(xA, int(line&^7)))
	}
}
