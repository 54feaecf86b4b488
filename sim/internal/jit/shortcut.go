package jit

import "github.com/doorbell/doorbell/sim/internal/vec"

// shortcut serves the commonest accesses with one bounds check for the warp,
// and otherwise falls through with the routine's arguments intact.
func (a accessor) shortcut() {
	var general label
	switch {
	case a.kind == loadRoutine && a.size == 4 && a.avx512():
		a.loadNear(&general)
	case a.size >= 4 && (a.kind == storeRoutine || a.size == 4 || a.avx512()):
		a.contiguous(&general)
	default:
		return
	}
	a.succeed()
	a.bind(&general)
}

// spanReg is where a shortcut's bytes are in the host.
const spanReg = r14

// origin puts in spanReg the place in the window of one lane's address, whose
// words are at lo and hi. It must be aligned, and adding span to lo must not carry.
func (a accessor) origin(lo, hi operand, span int, fail *label) {
	if a.wide {
		// The high word goes through a vector, as there is no general register to spare.
		a.vex(vmovdIn, 0, t0, 0, lo)
		a.vex(vpinsrd, 0, t0, t0, hi, 1)
		a.vex(vmovdOut.w1(), 0, t0, 0, spanReg.op())
		a.immediate(cmpImm, spanReg, -uint32(span))
		a.jump(above, fail)
		a.scalar(add64, spanReg, rcx.op())
		a.scalar(sub64, spanReg, at(windowReg, windowBase))
	} else {
		a.scalar(load32, spanReg, lo)
		a.scalar(add32, spanReg, rcx.op())
		a.scalar(sub32, spanReg, at(windowReg, windowBase))
	}
	a.testBits(spanReg, uint32(a.size-1))
	a.jump(nonZero, fail)
}

// locate checks that the window has span bytes from one lane's address, and points spanReg past them.
func (a accessor) locate(lo, hi operand, span int, fail *label) {
	a.origin(lo, hi, span, fail)
	a.scalar(add64, spanReg, a.constant(uint32(span), 0))
	a.jump(carry, fail)
	a.scalar(cmp64, spanReg, at(windowReg, windowSize))
	a.jump(above, fail)
	a.scalar(add64, spanReg, at(windowReg, windowHost))
}

// loadNear is for lanes that all read within two vectors from the first of them.
func (a accessor) loadNear(fail *label) {
	const span, firstLo, firstHi = vec.RowBytes, t2, t3
	distances := [...]reg{t4, t5}
	a.scalar(tzcnt32, spanReg, rax.op())
	lo, hi := atIndex(lowRowReg, spanReg, 2, 0), atIndex(highRowReg, spanReg, 2, 0)
	a.vector(vpbroadcastd, firstLo, 0, lo)
	if a.wide {
		a.vector(vpbroadcastd, firstHi, 0, hi)
	}
	for piece, d := range distances {
		a.move(d, a.piece(at(lowRowReg, 0), piece))
		a.vector(vpsubd, d, d, firstLo.op())
		if !a.wide {
			a.vector(vptestmd, k1+reg(piece), d, a.splat(^uint32(span-4)))
			continue
		}
		const andOr = 0xf8 // t1 | d & the constant
		a.vector(vpxor, t1, firstHi, a.piece(at(highRowReg, 0), piece))
		a.vector(vpternlogd, t1, d, a.splat(^uint32(span-4)), andOr)
		a.vector(vptestmd, k1+reg(piece), t1, t1.op())
	}
	a.vex(kunpckwd, 1, k1, k2, k1.op())
	a.vex(kmovdIn, 0, k2, 0, rax.op())
	a.vex(ktestd, 0, k1, 0, k2.op())
	a.jump(nonZero, fail)
	a.locate(lo, hi, span, fail)
	from := at(spanReg, -span)
	a.move(t1, from)
	a.move(t2, a.piece(from, 1))
	for piece, d := range distances {
		a.shift(logicalRight, d, d, 2)
		a.vector(vpermi2d, d, t1, t2.op())
		a.store(a.data(0, piece), d)
	}
}

// contiguous is for a whole warp whose lanes follow one another.
func (a accessor) contiguous(fail *label) {
	const firstLo, firstHi, wrong = t2, t3, t4
	lo, hi, span := at(lowRowReg, 0), at(highRowReg, 0), a.size*vec.Lanes
	a.immediate(cmpImm, rax, vec.AllLanes)
	a.jump(nonZero, fail)
	a.vector(vpbroadcastd, firstLo, 0, lo)
	if a.wide {
		a.vector(vpbroadcastd, firstHi, 0, hi)
	}
	for piece := range a.pieces() {
		a.vector(vpaddd, t1, firstLo, a.pattern(func(i int) uint32 { return uint32((piece*a.pieceLanes() + i) * a.size) }))
		if piece == 0 {
			a.vector(vpxor, wrong, t1, lo)
		} else {
			a.vector(vpxor, t1, t1, a.piece(lo, piece))
			a.vector(vpor, wrong, wrong, t1.op())
		}
		if a.wide {
			a.vector(vpxor, t1, firstHi, a.piece(hi, piece))
			a.vector(vpor, wrong, wrong, t1.op())
		}
	}
	if a.avx512() {
		a.conditionOf(vptestmd, wrong, wrong.op())
		a.vex(kortestw, 0, k1, 0, k1.op())
	} else {
		a.vector(vptest, wrong, 0, wrong.op())
	}
	a.jump(nonZero, fail)
	a.locate(lo, hi, span, fail)
	for piece := range a.pieces() {
		memory := a.piece(at(spanReg, -int32(span)), piece*a.words())
		if a.kind == loadRoutine {
			a.deinterleave(piece, memory)
			continue
		}
		for part := range a.words() {
			a.interleave(piece, part)
			a.store(a.piece(memory, part), t1)
		}
	}
}

// deinterleave reads a piece's data from consecutive elements. More than one word needs AVX-512.
func (a accessor) deinterleave(piece int, from operand) {
	words := a.words()
	for word := range words {
		if a.move(t1, from); words > 1 {
			a.move(t3, a.pattern(func(i int) uint32 { return uint32(i*words + word) }))
			a.vector(vpermt2d, t1, t3, a.piece(from, 1))
		}
		if words > 2 {
			a.move(t2, a.piece(from, 2))
			a.vector(vpermt2d, t2, t3, a.piece(from, 3))
			const halves = 0b11_10_01_00
			a.vector(vshufi32x4, t1, t1, t2.op(), halves)
		}
		a.store(a.data(word, piece), t1)
	}
}
