package jit

import (
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// simple is a primitive that is one instruction on its arguments.
type simple struct {
	op       vectorOp
	commutes bool
	// reversed takes B first. Of two NaNs, x86 passes on the first.
	reversed bool
	tail     []byte
}

var simples = [vec.Kinds]simple{
	vec.Add: {op: vpaddd, commutes: true}, vec.Sub: {op: vpsubd}, vec.Mul: {op: vpmulld, commutes: true},
	vec.And: {op: vpand, commutes: true}, vec.Or: {op: vpor, commutes: true}, vec.Xor: {op: vpxor, commutes: true},
	vec.AndNot: {op: vpandn, reversed: true},
	vec.Shl:    {op: vpsllvd}, vec.Shr: {op: vpsrlvd}, vec.Sar: {op: vpsravd},
	vec.MinS: {op: vpminsd, commutes: true}, vec.MaxS: {op: vpmaxsd, commutes: true},
	vec.MinU: {op: vpminud, commutes: true}, vec.MaxU: {op: vpmaxud, commutes: true},
	vec.MaxHalves: {op: vpmaxuw, commutes: true},
	vec.Abs:       {op: vpabsd},

	vec.FAdd: {op: vaddps, commutes: true}, vec.FMul: {op: vmulps, commutes: true},
	vec.IntToFloat: {op: vcvtdq2ps}, vec.FloatToInt: {op: vcvttps2dq},

	vec.ZipLow: {op: vpunpckldq}, vec.ZipHigh: {op: vpunpckhdq},
	vec.UnzipEven: {op: vshufps, tail: []byte{0x88}}, vec.UnzipOdd: {op: vshufps, tail: []byte{0xdd}},
	vec.MulWideU: {op: vpmuludq, commutes: true}, vec.MulWideS: {op: vpmuldq, commutes: true},
	vec.Add64: {op: vpaddq, commutes: true}, vec.Shl64: {op: vpsllvd.w1()}, vec.Shr64: {op: vpsrlvd.w1()},
	vec.DAdd: {op: vaddps.double(), reversed: true}, vec.DMul: {op: vmulps.double(), reversed: true},
}

var immediateShifts = [vec.Kinds]reg{vec.Shl: left, vec.Shr: logicalRight, vec.Sar: arithmeticRight}

// floatPredicates is VCMPPS's quiet predicate for each [vec.FloatCond].
var floatPredicates = [16]byte{
	0x0b, 0x11, 0x00, 0x12, 0x1e, 0x0c, 0x1d, 0x07, 0x03, 0x19, 0x08, 0x1a, 0x16, 0x04, 0x15, 0x0f,
}

const unordered = 0x03

func (g *x86) computeRow(id vec.ID, op *vec.Op) {
	if op.Kind == vec.Ballot {
		g.vector(vpbroadcastd, g.claim(id, 0), 0, g.mask(op.Args[0]))
		return
	}
	if op.Kind == vec.Shuffle {
		g.shuffle(id, op)
		return
	}
	if op.Kind == vec.Interpolate {
		g.interpolate(id, op)
		return
	}
	if r, rounds := rounding(op); g.mirrored(op) {
		g.setRounding(fp.Down)
	} else if rounds {
		g.setRounding(r)
	}
	for piece := range g.piecesOf(id) {
		g.computePiece(id, op, piece)
		g.unpin()
		g.dropSpent(id, op, piece)
	}
}

// source is a piece as the last operand of op, which may be in memory.
func (g *x86) source(op vectorOp, id vec.ID, piece int) operand {
	if o := g.peek(id, piece); !o.broadcast || g.avx512() && op.w == 0 {
		return o
	}
	return g.register(id, piece).op()
}

// pair gives two arguments as a register and an operand, swapped if that saves a load.
func (g *x86) pair(instruction vectorOp, x, y vec.ID, piece int, commutes bool) (reg, operand) {
	if first, second := g.peek(x, piece), g.peek(y, piece); commutes && first.kind != direct &&
		(second.kind == direct || first.broadcast) {
		x, y = y, x
	}
	r := g.register(x, piece)
	return r, g.source(instruction, y, piece)
}

func (g *x86) computePiece(id vec.ID, op *vec.Op, piece int) {
	a, b := op.Args[0], op.Args[1]
	c := op.Args[2]
	// Every argument is pinned first, so that finding one register moves no other.
	for _, arg := range op.Args {
		if arg != 0 && !g.ops[arg].Kind.IsMask() {
			g.peek(arg, piece)
		}
	}
	if g.computeFused(id, op, piece) || op.Kind == vec.FFma && !g.mirrored(op) && g.fuseInPlace(id, op, piece) {
		return
	}
	dst := g.claim(id, piece)
	in := func(arg vec.ID) reg { return g.register(arg, piece) }
	if how := immediateShifts[op.Kind]; how != 0 && g.ops[b].Kind == vec.Const {
		g.shift(how, dst, in(a), g.ops[b].Imm)
		return
	}
	if s := &simples[op.Kind]; s.op.table != 0 {
		if b == 0 {
			g.rounded(op, s.op, dst, 0, g.source(s.op, a, piece))
			return
		}
		if s.reversed {
			a, b = b, a
		}
		x, y := g.pair(s.op, a, b, piece, s.commutes)
		g.rounded(op, s.op, dst, x, y, s.tail...)
		return
	}
	const noInexact = 8
	switch op.Kind {
	case vec.PickBytes:
		g.vector(vpor, t1, in(b), g.pattern(func(i int) uint32 { return uint32(i%4) * 0x04040404 }))
		g.vector(vpshufb, dst, in(a), t1.op())
	case vec.Select:
		off, on := g.pair(vpblendmd, b, a, piece, false)
		g.choose(dst, off, on, c, piece)
	case vec.FFma:
		x, y := g.pair(vfmadd231ps, a, b, piece, true)
		g.move(dst, g.peek(c, piece))
		if g.mirrored(op) {
			g.vector(vfnmsub231ps, dst, x, y)
			g.vector(vpxor, dst, dst, g.splat(1<<31))
			return
		}
		g.rounded(op, withSigns(vfmadd231ps, op), dst, x, y)
	case vec.DFma:
		g.doubleFMA(op, dst, in(a), in(b), in(c))
	case vec.Canon:
		g.canon(dst, in(a))
	case vec.Flush:
		g.flush(dst, in(a))
	case vec.FWhole:
		g.vector(vroundps, dst, 0, in(a).op(), byte(op.Imm)|noInexact)
	case vec.DWhole:
		g.vector(vroundpd, dst, 0, in(a).op(), byte(op.Imm)|noInexact)
	case vec.DSign:
		x := in(a)
		g.vector(vpandn, dst, in(b), x.op())
		g.vector(vpxor, dst, dst, in(c).op())
		g.conditionOf(vcmpps.double(), x, x.op(), unordered)
		g.blend(dst, dst, x.op(), 1)
	case vec.DCompare:
		g.conditionOf(vcmpps.double(), in(a), in(b).op(), floatPredicates[op.Imm])
		if g.avx512() {
			g.vector(vpmovm2q, dst, 0, k1.op())
		} else {
			g.move(dst, t0.op())
		}
	default:
		g.convert(op, dst, in(a))
	}
}

// fuseInPlace lets an FMA overwrite an argument that nothing else will read, and reports whether it had one.
func (g *x86) fuseInPlace(id vec.ID, op *vec.Op, piece int) bool {
	a, b := op.Args[0], op.Args[1]
	c := op.Args[2]
	if g.spentInRegister(id, b, piece) {
		a, b = b, a
	}
	switch {
	case g.spentInRegister(id, c, piece):
		x, y := g.pair(vfmadd231ps, a, b, piece, true)
		g.rounded(op, withSigns(vfmadd231ps, op), g.inherit(id, c, piece), x, y)
	case !g.spentInRegister(id, a, piece):
		return false
	case g.peek(c, piece).kind == direct:
		x, y := g.pair(vfmadd132ps, c, b, piece, false)
		g.rounded(op, withSigns(vfmadd132ps, op), g.inherit(id, a, piece), x, y)
	default:
		x, y := g.pair(vfmadd213ps, b, c, piece, false)
		g.rounded(op, withSigns(vfmadd213ps, op), g.inherit(id, a, piece), x, y)
	}
	return true
}

func (a *assembler) canon(dst, x reg) {
	a.conditionOf(vcmpps, x, x.op(), unordered)
	a.blend(dst, x, a.splat(fp.NaN32), 0)
}

// flush uses t1.
func (a *assembler) flush(dst, x reg) {
	a.vector(vpand, t1, x, a.splat(vec.ExponentBits))
	a.conditionOf(vpcmpeqd, t1, a.splat(0))
	a.vector(vpand, t1, x, a.splat(1<<31))
	a.blend(dst, x, t1.op(), 0)
}

func (g *x86) doubleFMA(op *vec.Op, dst, x, y, z reg) {
	g.move(dst, z.op())
	g.rounded(op, vfmadd231ps.double(), dst, x, y.op())
	g.conditionOf(vcmpps.double(), dst, dst.op(), unordered)
	if g.avx512() {
		g.vex(kortestw, 0, k1, 0, k1.op())
	} else {
		g.conditionTo(rax)
		g.scalar(test32, rax, rax.op())
	}
	done := new(label)
	g.seldom(nonZero, done, func() {
		// A card prefers the NaN of y, then z, then x. Adding a NaN to itself quiets it.
		for _, in := range []reg{x, z, y} {
			g.vector(vaddps.double(), t1, in, in.op())
			g.conditionOf(vcmpps.double(), in, in.op(), unordered)
			g.blend(dst, dst, t1.op(), 1)
		}
	})
	g.bind(done)
}

// convert changes a lane's width. The host packs the narrow side, so it is spread or gathered too.
func (g *x86) convert(op *vec.Op, dst, x reg) {
	switch op.Kind {
	case vec.HalfToFloat:
		if g.avx512() {
			g.vector(vpmovdw, x, 0, t1.op())
		} else {
			g.vector(vpand, t1, x, g.splat(0xffff))
			g.vector(vpackusdw, t1, t1, t1.op())
			g.vector(vpermq, t1, 0, t1.op(), 0b1000)
		}
		g.vector(vcvtph2ps, dst, 0, t1.op())
	case vec.FloatToHalf:
		g.vector(vcvtps2ph, x, 0, t1.op(), byte(op.Imm))
		g.vector(vpmovzxwd, dst, 0, t1.op())
	case vec.RoundToHalf:
		g.vector(vcvtps2ph, x, 0, t1.op(), byte(op.Imm))
		g.vector(vcvtph2ps, dst, 0, t1.op())
	case vec.FloatToDouble, vec.IntToDouble:
		widen := vcvtps2pd
		if op.Kind == vec.IntToDouble {
			widen = vcvtdq2pd
		}
		g.move(t1, g.pattern(func(i int) uint32 { return uint32(2 * i) }))
		g.vector(vpermd, t1, t1, x.op())
		g.vector(widen, dst, 0, t1.op())
	case vec.DoubleToFloat, vec.DoubleToInt:
		narrow := vcvtps2pd.double()
		if op.Kind == vec.DoubleToInt {
			narrow = vcvttpd2dq
		}
		g.rounded(op, narrow, t1, 0, x.op())
		g.vector(vpmovzxdq, dst, 0, t1.op())
	default:
		panic("jit: a primitive with no machine code")
	}
}
