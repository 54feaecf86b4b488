package jit

import (
	"math"
	"unsafe"

	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// curveTerms are the registers of one piece of a row. The base's becomes the result.
type curveTerms struct{ position, base, slope, square reg }

// interpolate is [vec.Interpolate].
func (g *x86) interpolate(id vec.ID, op *vec.Op) {
	t := curveTables()[op.Imm]
	if g.avx512() {
		g.interpolateRow(id, op, t)
		return
	}
	g.setRounding(fp.Zero)
	for piece := range g.piecesOf(id) {
		x := g.register(op.Args[0], piece)
		terms := curveTerms{position: x, base: g.claim(id, piece), slope: t0, square: t4}
		g.shift(logicalRight, t1, x, fp.OffsetBits)
		g.vector(vpand, t1, t1, g.splat(uint32(len(t.Pieces)-1)))
		g.gatherFrom(terms.base, unsafe.Pointer(&t.bases[0]), t1, 2)
		g.gatherFrom(terms.slope, unsafe.Pointer(&t.slopes[0]), t1, 2)
		g.shift(left, t1, x, 32-fp.OffsetBits)
		g.shift(logicalRight, t1, t1, 32-fp.OffsetBits+2)
		g.gatherFrom(terms.square, unsafe.Pointer(fp.CutSquares()), t1, 1)
		g.quadratic(op, t, terms, piece)
		g.unpin()
	}
}

// gatherFrom reads words from a table that lasts for ever, at 2^scale bytes for each index. It uses t3.
func (a *assembler) gatherFrom(dst reg, table unsafe.Pointer, index reg, scale uint8) {
	address := uint64(uintptr(table))
	a.scalar(load64, rax, a.constant(uint32(address), uint32(address>>32)))
	a.vector(vpcmpeqd, t3, t3, t3.op())
	a.vector(vpxor, dst, dst, dst.op()) // Otherwise the gather would wait for the register's last value.
	a.vector(vpgatherdd, dst, t3, operand{kind: gathered, reg: rax, index: index, scale: scale})
}

// interpolateRow finds the terms for all 32 lanes at once, as the 16-bit elements of one vector.
// A table of 64 pieces then takes one instruction, which is many times faster than a gather.
func (g *x86) interpolateRow(id vec.ID, op *vec.Op, t *curveTable) {
	x := [2]reg{g.register(op.Args[0], 0), g.register(op.Args[0], 1)}
	results := [2]reg{g.claim(id, 0), t1}
	if g.piecesOf(id) == 2 {
		results[1] = g.claim(id, 1)
	}
	const number, squares = t4, t5
	g.pickHalves(t0, x, 0)
	g.pickHalves(t1, x, 1)
	g.shiftHalves(logicalRight, number, t1, fp.OffsetBits-16)
	g.cutSquares(squares, t0, t1)
	if len(t.Pieces) > 64 {
		g.evex(vptestmw, decoration{}, k1, number, g.halves(func(int) uint32 { return 64 }))
	}
	g.lookUp(results, t.bases, number)
	slopes := [2]reg{t2, t0}
	g.lookUp(slopes, t.slopes, number)
	for piece := range g.piecesOf(id) {
		// The high half of a square is ignored, so any will do.
		g.vector([]vectorOp{vpunpcklwd, vpunpckhwd}[piece], t4, squares, squares.op())
		g.quadratic(op, t, curveTerms{x[piece], results[piece], slopes[piece], t4}, piece)
	}
}

// halves is a constant vector of 32 elements of 16 bits.
func (a *assembler) halves(element func(i int) uint32) operand {
	return a.pattern(func(i int) uint32 { return element(2*i)&0xffff | element(2*i+1)<<16 })
}

func (a *assembler) shiftHalves(how, dst, src reg, n byte) { a.vector(vpshiftw, how, dst, src.op(), n) }

// pickHalves takes the low or high half of each lane of a row, in the order that unpacking undoes.
func (a *assembler) pickHalves(dst reg, row [2]reg, half int) {
	a.move(dst, a.halves(func(i int) uint32 {
		lane := i/4%2*16 + i/8*4 + i%4
		return uint32(2*lane + half)
	}))
	a.vector(vpermi2w, dst, row[0], row[1].op())
}

// lookUpHalves reads a table of 64 elements by the low six bits of each index.
func (a *assembler) lookUpHalves(dst, index reg, element func(i int) uint32) {
	a.move(dst, a.halves(element))
	a.vector(vpermt2w, dst, index, a.halves(func(i int) uint32 { return element(32 + i) }))
}

// lookUp reads a row of words. With 128 entries, k1 must mark the indexes past 63. It uses t0, t1 and t3.
func (a *assembler) lookUp(dst [2]reg, table []uint32, index reg) {
	for half, into := range []reg{t0, t1} {
		a.lookUpHalves(into, index, func(i int) uint32 { return table[i] >> (16 * half) })
		if len(table) > 64 {
			a.lookUpHalves(t3, index, func(i int) uint32 { return table[64+i] >> (16 * half) })
			a.evex(vpblendmw, decoration{mask: k1}, into, into, t3.op())
		}
	}
	a.vector(vpunpcklwd, dst[0], t0, t1.op())
	a.vector(vpunpckhwd, dst[1], t0, t1.op())
}

// squareEstimate is the product of an offset's bits from 10 up with its bits from 5 up, which has nearly the partial
// products of [fp.CutSquare]. What it lacks depends on bits 2 to 4 and 14 to 16, and what it has too much of on
// bits 5 to 7 and 10 to 12.
func squareEstimate(x uint32) uint32 { return x >> 10 * (x>>5 - x>>10<<4) / 8 }

// cutSquares computes [fp.CutSquare] from the halves of positions, which it destroys. It uses t2 and t3.
func (a *assembler) cutSquares(dst, low, high reg) {
	each := func(x uint32) operand { return a.halves(func(int) uint32 { return x }) }
	top := high // It has bits 1 to 16 of the offset.
	a.shiftHalves(left, top, high, 15)
	a.shiftHalves(logicalRight, low, low, 1)
	a.vector(vpor, top, top, low.op())

	a.vector(vpand, t2, top, each(0xfe00))
	a.vector(vpand, dst, top, each(0xfff0))
	a.shiftHalves(logicalRight, t3, t2, 1)
	a.vector(vpsubw, dst, dst, t3.op())
	a.vector(vpmulhuw, dst, dst, t2.op())

	for _, first := range [][2]byte{{2, 14}, {5, 10}} {
		const firstOperandWhereThird = 0xe4
		a.shiftHalves(logicalRight, t2, top, first[0]-1)
		a.shiftHalves(logicalRight, t3, top, first[1]-1-3)
		a.vector(vpternlogd, t2, t3, each(7), firstOperandWhereThird)
		a.lookUpHalves(t3, t2, func(i int) uint32 {
			x := uint32(i%8<<first[0] | i/8<<first[1])
			return fp.CutSquare(x) - squareEstimate(x)
		})
		a.vector(vpaddw, dst, dst, t3.op())
	}
}

// quadratic finishes one piece of a row. The sum has 41 bits, so the part of C1 below the
// curve's unit goes into a second sum with the small terms. It uses t1, t3 and the terms' registers.
func (g *x86) quadratic(op *vec.Op, t *curveTable, terms curveTerms, piece int) {
	const offset = t3
	unit := uint32(t.Unit())
	whole, small := terms.base, terms.square
	g.vector(vpand, t1, terms.slope, g.splat(1<<t.bendBits-1))
	g.vector(vpmaddwd, small, small, t1.op())
	g.vector(vpand, offset, terms.position, g.splat(1<<fp.OffsetBits-1))
	g.shift(logicalRight, t1, terms.slope, t.bendBits)
	g.vector(vpand, t1, t1, g.splat(1<<unit-1))
	g.vector(vpmulld, t1, t1, offset.op())
	if t.Bias != 0 {
		g.vector(vpaddd, t1, t1, g.splat(uint32(t.Bias)))
	}
	if t.Pieces[0].C2 < 0 { // Every piece of a curve bends the same way.
		g.vector(vpsubd, small, t1, small.op())
	} else {
		g.vector(vpaddd, small, t1, small.op())
	}
	g.shift(arithmeticRight, t1, terms.slope, t.bendBits+unit)
	g.vector(vpmulld, t1, t1, offset.op())
	g.vector(vpaddd, whole, whole, t1.op())
	g.shift(arithmeticRight, t1, small, unit)
	g.vector(vpaddd, whole, whole, t1.op())

	if exponent := op.Args[1]; exponent != 0 {
		g.shift(arithmeticRight, t1, g.register(exponent, piece), 31)
		g.vector(vpxor, small, small, t1.op())
		g.shift(logicalRight, t1, t1, 32-uint32(t.Point)+unit)
		g.vector(vpxor, whole, whole, t1.op())
	}
	g.rounded(op, vcvtdq2ps, whole, 0, whole.op())
	if t.NearsZero {
		g.vector(vpand, small, small, g.splat(1<<unit-1<<t.Dropped))
		g.vector(vcvtdq2ps, small, 0, small.op())
		g.move(t1, g.splat(math.Float32bits(1/float32(int(1)<<unit))))
		g.rounded(op, vfmadd231ps, whole, small, t1.op())
	}
}
