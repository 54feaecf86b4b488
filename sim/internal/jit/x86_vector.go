package jit

import "github.com/doorbell/doorbell/sim/internal/fp"

// vex encodes an instruction of 128 << length bits.
func (a *assembler) vex(op vectorOp, length byte, r, v reg, o operand, tail ...byte) {
	a.emit(0xc4, ^extension(r, o)<<5|op.table, op.w<<7|byte(^v&15)<<3|length<<2|op.prefix, op.code)
	a.modRM(r, o, 1, len(tail))
	a.emit(tail...)
}

// decoration holds the options that only the EVEX encoding has.
type decoration struct {
	mask   reg
	round  fp.Round // other than Nearest, it needs register operands
	narrow bool     // 128 bits
}

func (a *assembler) evex(op vectorOp, d decoration, r, v reg, o operand, tail ...byte) {
	ext, high := extension(r, o), v>>4
	switch o.kind {
	case direct:
		ext |= byte(o.reg>>4) << 1
	case gathered:
		high = o.index >> 4
	}
	const embedded = 1 << 4
	unit, size := int32(64), byte(2<<5)
	switch {
	case d.round != fp.Nearest:
		size = byte(d.round)<<5 | embedded
	case d.narrow:
		size = 0
	case o.broadcast:
		unit, size = 4, size|embedded
	}
	if op.unit != 0 {
		unit = op.unit
	}
	a.emit(0x62, ^ext<<5|byte(^r>>4&1)<<4|op.table, op.w<<7|byte(^v&15)<<3|4|op.prefix,
		size|byte(^high&1)<<3|byte(d.mask), op.code)
	a.modRM(r, o, unit, len(tail))
	a.emit(tail...)
}

func (a *assembler) avx512() bool { return a.level == AVX512 }

// vector encodes an instruction on whole pieces.
func (a *assembler) vector(op vectorOp, r, v reg, o operand, tail ...byte) {
	if a.avx512() {
		a.evex(op, decoration{}, r, v, o, tail...)
	} else {
		a.vex(op, 1, r, v, o, tail...)
	}
}

// move reads a piece, or broadcasts a word.
func (a *assembler) move(dst reg, src operand) {
	op := vload
	if src.broadcast {
		op, src.broadcast = vpbroadcastd, false
	}
	a.vector(op, dst, 0, src)
}

func (a *assembler) store(dst operand, src reg) { a.vector(vstore, src, 0, dst) }

func (a *assembler) storeLane0(dst operand, src reg) {
	if a.avx512() {
		a.evex(vmovdOut, decoration{narrow: true}, src, 0, dst)
	} else {
		a.vex(vmovdOut, 0, src, 0, dst)
	}
}

// spread broadcasts a general register.
func (a *assembler) spread(dst, src reg) {
	if a.avx512() {
		a.vector(vpbroadcastr, dst, 0, src.op())
		return
	}
	a.vex(vmovdIn, 0, dst, 0, src.op())
	a.vector(vpbroadcastd, dst, 0, dst.op())
}

// splat is an operand with x in every lane.
func (a *assembler) splat(x uint32) operand {
	if !a.avx512() {
		return a.pattern(func(int) uint32 { return x })
	}
	o := a.constant(x)
	o.broadcast = true
	return o
}

func (a *assembler) shift(how, dst, src reg, n uint32) {
	a.vector(vpshiftd, how, dst, src.op(), byte(min(n, 32)))
}

// The condition is a truth value for each lane of a piece: k1 with AVX-512,
// and the sign bits of t0 with AVX2.

// conditionFrom loads the condition from a piece of a mask in memory.
func (a *assembler) conditionFrom(mask operand, piece int) {
	if a.avx512() {
		a.vex(kmovwLoad, 0, k1, 0, mask.plus(2*piece))
		return
	}
	a.vector(vpbroadcastd, t0, 0, mask)
	a.bitsToSigns(piece)
}

func (a *assembler) bitsToSigns(piece int) {
	a.vector(vpsllvd, t0, t0, a.pattern(func(i int) uint32 { return uint32(31 - 8*piece - i) }))
}

// conditionOf sets the condition to the outcome of a comparison.
func (a *assembler) conditionOf(compare vectorOp, x reg, y operand, tail ...byte) {
	dst := t0
	if a.avx512() {
		dst = k1
	}
	a.vector(compare, dst, x, y, tail...)
}

// testVector sets the zero flag if all of x is zero.
func (a *assembler) testVector(x reg) {
	if a.avx512() {
		a.conditionOf(vptestmd, x, x.op())
		a.vex(kortestw, 0, k1, 0, k1.op())
	} else {
		a.vector(vptest, x, 0, x.op())
	}
}

// conditionTo copies the condition to the low bits of a general register.
func (a *assembler) conditionTo(r reg) {
	if a.avx512() {
		a.vex(kmovwOut, 0, r, 0, k1.op())
	} else {
		a.vector(vmovmskps, r, 0, t0.op())
	}
}

// blend selects on where the condition holds, and off elsewhere. If w is 1, the lanes have 64 bits.
func (a *assembler) blend(dst, off reg, on operand, w byte) {
	if a.avx512() {
		op := vpblendmd
		op.w = w
		a.evex(op, decoration{mask: k1}, dst, off, on)
	} else {
		a.vector(vblendvps, dst, off, on, byte(t0)<<4)
	}
}
