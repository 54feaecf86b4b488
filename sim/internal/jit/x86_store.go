package jit

import (
	"math/bits"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// storeRows stores whole vectors where a piece's lanes write one after another, and the rest lane by lane.
func (a accessor) storeRows() {
	if a.apart || a.size < 4 && !a.avx512() {
		a.scatter(0)
		return
	}
	end := new(label)
	for piece := range a.pieces() {
		done, scattered := new(label), new(label)
		a.takeLanes(a.pieceMask(piece))
		a.jump(zero, done)
		a.storePiece(piece, scattered, done)
		a.bind(done)
		a.cold = append(a.cold, func() {
			a.bind(scattered)
			a.scatter(piece)
			a.jump(always, end)
		})
	}
	a.bind(end)
}

func (a accessor) storePiece(piece int, scattered, done *label) {
	// start is the place that the piece's lane 0 would have, which may be negative.
	const start = laneReg
	a.firstOfLanes(start, t2)
	a.scalar(tzcnt32, lanesReg, lanesReg.op())
	a.immediate(subImm, lanesReg, uint32(piece*a.pieceLanes()))
	a.shiftLeft32(lanesReg, bits.TrailingZeros(uint(a.size)))
	a.scalar(sub64, start, lanesReg.op())
	a.offsets(t1, piece)
	a.spread(t2, start)
	a.vector(vpaddd, t2, t2, a.pattern(func(i int) uint32 { return uint32(i * a.size) }))
	a.vector(vpxor, t1, t1, t2.op())
	a.testPiece(t1, t1.op(), piece, lanesReg)
	a.jump(nonZero, scattered)

	to := atIndex(hostReg, start, 0, 0)
	a.takeLanes(a.pieceMask(piece))
	a.immediate(cmpImm, lanesReg, a.pieceMask(piece))
	if a.size <= 4 && a.avx512() {
		// A later load cannot be forwarded from a masked store, so it is only for where it is needed.
		a.seldom(nonZero, done, func() {
			a.conditionFrom(lanesField, piece)
			a.storeNarrowed(piece, to, k1)
		})
	} else {
		a.jump(nonZero, scattered)
	}
	a.storeContiguous(piece, to)
}

// storeContiguous writes all of a piece's data to consecutive elements. Bytes and halves need AVX-512.
func (a accessor) storeContiguous(piece int, to operand) {
	if a.size < 4 {
		a.storeNarrowed(piece, to, k0)
		return
	}
	for part := range a.words() {
		a.interleave(a.words(), part, func(word int) operand { return a.data(word, piece) })
		a.store(a.piece(to, part), t1)
	}
}

func (a accessor) storeNarrowed(piece int, to operand, mask reg) {
	a.move(t1, a.data(0, piece))
	a.narrow(to, t1, a.size, mask)
}

// narrow writes a piece to consecutive elements of up to 4 bytes. Narrower ones, and a mask, need AVX-512.
func (a *assembler) narrow(to operand, src reg, size int, mask reg) {
	if !a.avx512() {
		a.store(to, src)
		return
	}
	a.evex([...]vectorOp{1: vpmovdb, 2: vpmovdw, 4: vstore}[size], decoration{mask: mask}, src, 0, to)
}

// interleave builds in t1 one vector of a piece's data, in the order that memory wants it.
func (a *assembler) interleave(words, part int, data func(word int) operand) {
	if words == 1 {
		a.move(t1, data(0))
		return
	}
	a.move(t3, a.pattern(func(i int) uint32 { return uint32((part*a.pieceLanes() + i) / words) }))
	a.vector(vpermd, t1, t3, data(0))
	for word := 1; word < words; word++ {
		places := uint32(0xffff/(1<<words-1)) << word
		if a.avx512() {
			a.conditionFrom(a.constant(places), 0)
			a.evex(vpermd, decoration{mask: k1}, t1, t3, data(word))
		} else {
			a.vector(vpermd, t2, t3, data(word))
			a.vector(vpblendd, t1, t1, t2.op(), byte(places))
		}
	}
}

// scatter stores lane by lane, starting at a piece that has active lanes.
func (a accessor) scatter(firstPiece int) {
	const place, value = rax, rebaseReg
	for piece := firstPiece; piece < a.pieces(); piece++ {
		a.offsets(t1, piece)
		a.store(a.piece(offsetsRow, piece), t1)
	}
	a.takeLanes(^uint32(0) << (firstPiece * a.pieceLanes()))
	store := [...]scalarOp{1: store8, 2: store16, 4: store32}[min(a.size, 4)]
	storeLane := func(wordIn func(row operand) operand) {
		a.scalar(load32, place, wordIn(offsetsRow))
		for word := range a.words() {
			a.scalar(load32, value, wordIn(a.data(word, 0)))
			a.scalar(store, value, atIndex(hostReg, place, 0, int32(4*word)))
		}
	}
	var next, done label
	if firstPiece == 0 { // A loop's end is seldom predicted, so a whole warp has straight code.
		a.immediate(cmpImm, lanesReg, vec.AllLanes)
		a.jump(nonZero, &next)
		for lane := range vec.Lanes {
			storeLane(func(row operand) operand { return row.plus(4 * lane) })
		}
		a.jump(always, &done)
	}
	a.bind(&next)
	a.scalar(tzcnt32, laneReg, lanesReg.op())
	storeLane(atLane)
	a.clearLowest(lanesReg, lanesReg.op())
	a.jump(nonZero, &next)
	a.bind(&done)
}
