package jit

// The scout routine takes an access's arguments, with a family's least offset, two rows
// to fill, and the bytes that the family reads from one address. It finds one of three things:
//
//   - Each piece reads close together. The spans row has the host address of each piece's first
//     lane, and the distances row how far on each lane is: in words, or for narrower loads in bytes.
//   - The window covers every lane. The spans row starts with zero and has the window's
//     memory at gatherBaseAt. The distances row has each lane's place in that.
//   - Neither, and both addresses are zero.
const (
	distancesReg = firstDataReg
	spansReg     = firstDataReg + 1
	reachReg     = firstDataReg + 2
	pieceReg     = firstDataReg + 3
)

// spanBytes is how far from its first lane a piece of a family may read.
func (a *assembler) spanBytes(size int) int {
	if size > 4 {
		return a.nearBytes()
	}
	return a.pieceBytes()
}

func (a accessor) scout() {
	var outside label
	leave := func(base reg) {
		a.set(rax, 0)
		a.scalar(store64, rax, at(spansReg, 0))
		a.scalar(store64, base, at(spansReg, gatherBaseAt))
		a.ret()
	}
	a.scalar(test32, rax, rax.op())
	a.jump(zero, &outside)
	if !a.apart {
		a.scoutNear()
	}
	a.check(func() { a.scalar(sub32, rcx, reachReg.op()) }, &outside)
	for piece := range a.pieces() {
		a.offsets(t1, piece)
		a.store(a.piece(at(distancesReg, 0), piece), t1)
	}
	leave(hostReg)
	a.bind(&outside)
	leave(rax)
}

// scoutNear returns if each piece reads close together, and otherwise falls through.
func (a accessor) scoutNear() {
	var apart label
	for piece := range a.pieces() {
		a.scoutPiece(piece, &apart)
	}
	a.scalar(load64, rebaseReg, rcx.op())
	a.scalar(sub64, rebaseReg, at(windowReg, windowBase))
	a.prefetchRows()
	a.ret()
	a.bind(&apart)
}

func (a accessor) scoutPiece(piece int, fail *label) {
	const firstLo, distance, wrong, furthest = t2, t3, t4, t5
	span := a.spanBytes(a.size)
	// An idle piece borrows the first lane of another.
	a.scalar(load32, pieceReg, rax.op())
	a.immediate(andImm, pieceReg, a.pieceMask(piece))
	a.scalar(cmovz32, pieceReg, rax.op())
	a.scalar(tzcnt32, pieceReg, pieceReg.op())
	lo, hi := atIndex(lowRowReg, pieceReg, 2, 0), atIndex(highRowReg, pieceReg, 2, 0)
	a.vector(vpbroadcastd, firstLo, 0, lo)
	a.move(distance, a.low(piece))
	a.vector(vpsubd, distance, distance, firstLo.op())
	a.vector(vpand, wrong, distance, a.splat(^uint32(span-a.size)))
	if a.wide {
		a.vector(vpbroadcastd, t1, 0, hi)
		a.orDifference(wrong, t1, a.high(piece))
	}
	a.origin(lo, hi, span, pieceReg, fail)
	// No lane may be further on than the room that the window has left.
	a.scalar(load64, pieceReg, at(windowReg, windowSize))
	a.scalar(sub64, pieceReg, spanReg.op())
	a.jump(carry, fail)
	a.scalar(sub64, pieceReg, reachReg.op())
	a.jump(carry, fail)
	a.spread(furthest, pieceReg)
	a.vector(vpminud, furthest, furthest, distance.op())
	a.orDifference(wrong, furthest, distance.op())
	a.testPiece(wrong, wrong.op(), piece, pieceReg)
	a.jump(nonZero, fail)
	a.scalar(add64, spanReg, at(windowReg, windowHost))
	a.scalar(store64, spanReg, at(spansReg, int32(8*piece)))
	if a.size >= 4 {
		a.shift(logicalRight, distance, distance, 2)
	}
	a.store(a.piece(at(distancesReg, 0), piece), distance)
}

// gatherRun fills the data rows from hostReg, at the places in the low row.
func (a accessor) gatherRun() {
	a.scalar(store32, rax, lanesField)
	a.set(rebaseReg, 0)
	a.load()
	a.ret()
}
