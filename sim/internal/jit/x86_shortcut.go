package jit

import "github.com/doorbell/doorbell/sim/internal/vec"

// shortcut serves the commonest accesses with one bounds check for the warp,
// and otherwise falls through with the routine's arguments intact.
func (a accessor) shortcut() {
	var general label
	switch {
	case a.kind == atomicRoutine && a.updatesRows():
		a.updateRow(&general)
	case a.kind == loadRoutine && a.size <= 4 && a.avx512():
		a.loadClose(&general)
	case a.kind == loadRoutine:
		a.contiguous(&general, a.loadContiguous)
	case a.kind == storeRoutine && (a.size >= 4 || a.avx512()):
		a.contiguous(&general, a.storeContiguous)
	default:
		return
	}
	a.succeed()
	a.bind(&general)
}

// spanReg is where a shortcut's bytes are in the host.
const spanReg = r14

// origin puts in spanReg the place in the window of one lane's address, whose words
// are at lo and hi. It must be aligned, and adding span to lo must not carry. It uses temp.
func (a accessor) origin(lo, hi operand, span int, temp reg, fail *label) {
	if a.wide {
		a.scalar(load32, spanReg, hi)
		a.scalar(load32, temp, lo)
		a.immediate(cmpImm, temp, -uint32(span))
		a.jump(above, fail)
		a.shiftLeft64(spanReg, 32)
		a.scalar(add64, spanReg, temp.op())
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
func (a accessor) locate(lo, hi operand, span int, temp reg, fail *label) {
	a.origin(lo, hi, span, temp, fail)
	a.scalar(add64, spanReg, a.constant(uint32(span), 0))
	a.jump(carry, fail)
	a.scalar(cmp64, spanReg, at(windowReg, windowSize))
	a.jump(above, fail)
	a.scalar(add64, spanReg, at(windowReg, windowHost))
	a.prefetchSpan(span)
}

// loadClose serves lanes that all read within two vectors from the first of them.
func (a accessor) loadClose(fail *label) {
	const span, firstLo, firstHi, first = vec.RowBytes, t2, t3, firstDataReg + 1
	distances := [...]reg{t4, t5}
	a.scalar(tzcnt32, first, rax.op())
	lo, hi := atIndex(lowRowReg, first, 2, 0), atIndex(highRowReg, first, 2, 0)
	a.vector(vpbroadcastd, firstLo, 0, lo)
	if a.wide {
		a.vector(vpbroadcastd, firstHi, 0, hi)
	}
	a.testRow(func(piece int) reg {
		d, far := distances[piece], a.splat(^uint32(span-a.size))
		a.move(d, a.low(piece))
		a.vector(vpsubd, d, d, firstLo.op())
		a.vector(vpand, t1, d, far)
		if a.wide {
			a.orDifference(t1, firstHi, a.high(piece))
		}
		return t1
	})
	a.jump(nonZero, fail)
	a.locate(lo, hi, span, first, fail)
	from := at(spanReg, -span)
	a.move(t0, from)
	a.move(t1, a.piece(from, 1))
	for piece, d := range distances {
		a.shift(logicalRight, t3, d, 2)
		a.vector(vpermi2d, t3, t0, t1.op())
		a.extend(t3, d, a.size, a.signed)
		a.store(a.data(0, piece), t3)
	}
}

// contiguous serves a whole warp whose addresses follow one another.
func (a accessor) contiguous(fail *label, access func(piece int, memory operand)) {
	const firstLo, firstHi, wrong = t2, t3, t4
	lo, hi := a.low(0), a.high(0)
	span := a.size * vec.Lanes
	a.immediate(cmpImm, rax, vec.AllLanes)
	a.jump(nonZero, fail)
	a.vector(vpbroadcastd, firstLo, 0, lo)
	if a.wide {
		a.vector(vpbroadcastd, firstHi, 0, hi)
	}
	a.vector(vpxor, wrong, wrong, wrong.op())
	for piece := range a.pieces() {
		a.vector(vpaddd, t1, firstLo, a.pattern(func(i int) uint32 { return uint32((piece*a.pieceLanes() + i) * a.size) }))
		a.orDifference(wrong, t1, a.low(piece))
		if a.wide {
			a.orDifference(wrong, firstHi, a.high(piece))
		}
	}
	a.testVector(wrong)
	a.jump(nonZero, fail)
	// The lanes are known, so their register can be borrowed.
	outside := new(label)
	a.locate(lo, hi, span, rax, outside)
	a.cold = append(a.cold, func() {
		a.bind(outside)
		a.set(rax, -1)
		a.jump(always, fail)
	})
	for piece := range a.pieces() {
		access(piece, at(spanReg, int32(piece*a.pieceLanes()*a.size-span)))
	}
}

// loadContiguous reads a piece's data from consecutive elements.
func (a accessor) loadContiguous(piece int, from operand) {
	switch {
	case a.size <= 4:
		a.widen(t1, from, a.size, a.signed)
		a.store(a.data(0, piece), t1)
	case a.avx512():
		a.deinterleave(piece, from)
	default:
		a.transpose(piece, func(lane int) operand { return from.plus(lane % a.pieceLanes() * a.size) })
	}
}

// widen reads a piece from consecutive elements of up to 4 bytes.
func (a *assembler) widen(dst reg, from operand, size int, signed bool) {
	ops := [...]vectorOp{1: vpmovzxbd, 2: vpmovzxwd, 4: vload}
	if signed {
		ops[1], ops[2] = vpmovsxbd, vpmovsxwd
	}
	a.vector(ops[size], dst, 0, from)
}

func (a accessor) deinterleave(piece int, from operand) {
	words := a.words()
	for word := range words {
		a.move(t3, a.pattern(func(i int) uint32 { return uint32(i*words + word) }))
		a.permuteNear(t1, t3, from, a.nearBytes())
		if words > 2 {
			a.permuteNear(t2, t3, a.piece(from, 2), a.nearBytes())
			const halves = 0b11_10_01_00
			a.vector(vshufi32x4, t1, t1, t2.op(), halves)
		}
		a.store(a.data(word, piece), t1)
	}
}
