package jit

import (
	"math"

	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/jit/a64"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A step is a primitive's work on one half. It may use v0 to v3, and keep what it likes in v4 to v7 for the next step.
type step struct {
	*vec.Op
	d, a, b, c a64.Reg
	// first is set for a primitive's first step, and newB where b holds something else than in the step before.
	first, newB bool
}

// neonInstructions has the primitives that are one instruction on their arguments.
var neonInstructions = [vec.Kinds]a64.Vector{
	vec.Add: a64.VADD, vec.Sub: a64.VSUB, vec.Mul: a64.VMUL, vec.Abs: a64.ABS,
	vec.And: a64.VAND, vec.Or: a64.VORR, vec.Xor: a64.VEOR, vec.AndNot: a64.VBIC,
	vec.MinS: a64.SMIN, vec.MaxS: a64.SMAX, vec.MinU: a64.UMIN, vec.MaxU: a64.UMAX, vec.MaxHalves: a64.UMAX8H,
	vec.FMul: a64.FMUL, vec.IntToFloat: a64.SCVTF,
	vec.ZipLow: a64.ZIP1, vec.ZipHigh: a64.ZIP2, vec.UnzipEven: a64.UZP1, vec.UnzipOdd: a64.UZP2,
	vec.Add64: a64.VADD.Double(), vec.DAdd: a64.FADD.Double(), vec.DMul: a64.FMUL.Double(),
}

// neonChains has those that are several, each on the result of the one before.
var neonChains = [vec.Kinds][]a64.Vector{
	vec.HalfToFloat:   {a64.XTN4H, a64.FCVTL},
	vec.FloatToHalf:   {a64.FCVTN, a64.UXTL4S},
	vec.RoundToHalf:   {a64.FCVTN, a64.FCVTL},
	vec.FloatToDouble: {a64.XTN2S, a64.FCVTL.Double()},
	vec.DoubleToFloat: {a64.FCVTN.Double(), a64.UXTL2D},
	vec.IntToDouble:   {a64.XTN2S, a64.SXTL2D, a64.SCVTF.Double()},
}

// neonSteps has the others that work half by half.
var neonSteps = [vec.Kinds]func(*neon, step){
	vec.Shl: (*neon).shiftWords, vec.Shr: (*neon).shiftWords, vec.Sar: (*neon).shiftWords,
	vec.Shl64: (*neon).shiftElements, vec.Shr64: (*neon).shiftElements,
	vec.MulWideU: (*neon).multiplyWide, vec.MulWideS: (*neon).multiplyWide,
	vec.FAdd: (*neon).addFloats, vec.FFma: (*neon).multiplyAdd, vec.DFma: (*neon).multiplyAdd,
	vec.FWhole: (*neon).roundWhole, vec.DWhole: (*neon).roundWhole,
	vec.FloatToInt: (*neon).floatToInt, vec.DoubleToInt: (*neon).doubleToInt,
	vec.PickBytes: (*neon).pickBytes, vec.Canon: (*neon).canon, vec.Flush: (*neon).flushStep,
	vec.DSign: (*neon).doubleSign, vec.Interpolate: (*neon).interpolate,
	vec.Compare: (*neon).truthRow, vec.FCompare: (*neon).truthRow, vec.DCompare: (*neon).truthRow,
}

func (n *neon) compute(id vec.ID, op *vec.Op) bool {
	switch {
	case op.Kind == 0: // Its reader has taken it in.
	case (op.Kind == vec.MulWideU || op.Kind == vec.MulWideS) && op.Imm == ofElements:
		return false // The builder makes no product that cannot be fused.
	case op.Kind == vec.Ballot:
		n.broadcast(firstHalf(n.claim(id, 0)), n.mask(op.Args[0]))
	case op.Kind == vec.Shuffle:
		n.shuffle(id, op)
	case op.Kind == vec.Select:
		n.choose(id, op)
	case neonMaskLogic[op.Kind] != 0:
		n.combineMasks(id, op)
	case (op.Kind == vec.Compare || op.Kind == vec.FCompare) && !n.staysInRows(id):
		n.compareToMask(id, op)
	case neonInstructions[op.Kind] != 0, neonChains[op.Kind] != nil, neonSteps[op.Kind] != nil:
		n.inRows[id] = op.Kind.IsMask()
		n.computeRow(id, op)
	default:
		return false
	}
	return true
}

// halvesOf is how many halves a piece of a value has.
func (n *neon) halvesOf(id vec.ID) int {
	if n.ops[id].Uniform {
		return 1
	}
	return 2
}

// pin keeps the arguments where they are, so that finding a register for one moves no other.
func (n *neon) pin(piece int, args ...vec.ID) {
	for _, arg := range args {
		if arg != 0 {
			n.peek(arg, piece)
		}
	}
}

func (n *neon) load(id vec.ID, piece int) [2]a64.Reg {
	if id == 0 {
		return [2]a64.Reg{}
	}
	return n.halves(n.register(id, piece))
}

// spent reports whether an operation may overwrite a piece of one of its arguments.
func (n *neon) spent(id, arg vec.ID) bool { return n.prog.LastUse[arg] == id && !n.ops[arg].Uniform }

func (n *neon) computeRow(id vec.ID, op *vec.Op) {
	n.roundFor(op)
	x, y := op.Args[0], op.Args[1]
	z := op.Args[2]
	if n.shiftsByConstant(op) {
		y = 0
	}
	for piece := range n.piecesOf(id) {
		n.pin(piece, x, y, z)
		a, b := n.load(x, piece), n.load(y, piece)
		c := n.load(z, piece)
		var dst reg
		if op.Kind == vec.FFma && n.spent(id, z) && z != x && z != y {
			dst = n.inherit(id, z, piece)
		} else {
			dst = n.claim(id, piece)
		}
		d := n.halves(dst)
		for half := range n.halvesOf(id) {
			first := piece == 0 && half == 0
			n.step(step{op, d[half], a[half], b[half], c[half], first, first || !n.ops[y].Uniform})
		}
		switch op.Kind {
		case vec.DAdd, vec.DMul:
			n.passNaNs(d, a, b)
		case vec.DFma:
			n.passNaNs(d, a, c, b)
		}
		n.unpin()
		n.dropSpent(id, op, piece)
	}
}

func (n *neon) step(s step) {
	switch chain := neonChains[s.Kind]; {
	case neonInstructions[s.Kind] != 0:
		n.do(neonInstructions[s.Kind], s.d, s.a, s.b)
	case chain != nil:
		n.unary(chain[0], s.d, s.a)
		for _, instruction := range chain[1:] {
			n.unary(instruction, s.d, s.d)
		}
	default:
		neonSteps[s.Kind](n, s)
	}
}

// mirrors reports whether an FMA rounds up by rounding its negation down.
// Half arithmetic rounds each sum both ways, and a change of mode may wait for all arithmetic before it.
func mirrors(op *vec.Op) bool { return op.Kind == vec.FFma && op.Round() == fp.Up }

func (n *neon) roundFor(op *vec.Op) {
	r, rounds := rounding(op)
	switch {
	case mirrors(op):
		n.setRounding(fp.Down)
	case op.Kind == vec.FloatToHalf, op.Kind == vec.RoundToHalf:
		n.setRounding(op.Round())
	case rounds:
		n.setRounding(r)
	}
}

func (n *neon) shiftsByConstant(op *vec.Op) bool {
	return (op.Kind == vec.Shl || op.Kind == vec.Shr || op.Kind == vec.Sar) && n.ops[op.Args[1]].Kind == vec.Const
}

// shiftWords clamps a count in a register, of which NEON reads one signed byte.
func (n *neon) shiftWords(s step) {
	const limit, count = v4, v5
	if n.shiftsByConstant(s.Op) {
		n.shiftBy(s, int(min(n.ops[s.Args[1]].Imm, 32)))
		return
	}
	if s.first {
		n.splat(limit, 32)
	}
	if s.newB {
		n.do(a64.UMIN, count, s.b, limit)
		if s.Kind != vec.Shl {
			n.unary(a64.NEG, count, count)
		}
	}
	if s.Kind == vec.Sar {
		n.do(a64.SSHL, s.d, s.a, count)
	} else {
		n.do(a64.USHL, s.d, s.a, count)
	}
}

func (n *neon) shiftBy(s step, count int) {
	switch {
	case count == 0:
		n.copyVector(s.d, s.a)
	case s.Kind == vec.Sar:
		n.shift(a64.SSHR, s.d, s.a, count)
	case s.Kind == vec.Shr, count == 32:
		n.shift(a64.USHR, s.d, s.a, count)
	default:
		n.shift(a64.SHL, s.d, s.a, count)
	}
}

func (n *neon) shiftElements(s step) {
	// A shift that saturates clamps the count to seven bits.
	const count, spareBits = v4, 64 - 7
	if s.newB {
		n.put(a64.UQSHL.By(64, count, s.b, spareBits))
		n.put(a64.USHR.By(64, count, count, spareBits))
		if s.Kind == vec.Shr64 {
			n.unary(a64.NEG.Double(), count, count)
		}
	}
	n.do(a64.USHL.Double(), s.d, s.a, count)
}

func (n *neon) multiplyWide(s step) {
	multiply := a64.UMULL
	if s.Kind == vec.MulWideS {
		multiply = a64.SMULL
	}
	if s.Imm == ofUpperWords {
		multiply = multiply.Upper()
	}
	n.do(multiply, s.d, s.a, s.b)
}

func (n *neon) pickBytes(s step) {
	const starts, index = v4, v5
	if s.first {
		n.memory(a64.LDRQ, starts, n.constant(0, 0x04040404, 0x08080808, 0x0c0c0c0c))
	}
	if s.newB {
		n.do(a64.VORR, index, s.b, starts)
	}
	n.do(a64.TBL, s.d, s.a, index)
}

func (n *neon) addFloats(s step) {
	if s.Imm&negatedAddend != 0 {
		n.do(a64.FSUB, s.d, s.a, s.b)
	} else {
		n.do(a64.FADD, s.d, s.a, s.b)
	}
}

func (n *neon) multiplyAdd(s step) {
	signs, fma := s.Imm, a64.FMLA
	if mirrors(s.Op) {
		signs ^= negatedAddend | negatedProduct
	}
	if signs&negatedProduct != 0 {
		fma = a64.FMLS
	}
	if s.Kind == vec.DFma {
		fma = fma.Double()
	}
	if signs&negatedAddend != 0 {
		n.unary(a64.FNEG, s.d, s.c)
	} else {
		n.copyVector(s.d, s.c)
	}
	n.do(fma, s.d, s.a, s.b)
	if mirrors(s.Op) {
		n.unary(a64.FNEG, s.d, s.d)
	}
}

func (n *neon) roundWhole(s step) {
	round := [...]a64.Vector{fp.Nearest: a64.FRINTN, fp.Down: a64.FRINTM, fp.Up: a64.FRINTP, fp.Zero: a64.FRINTZ}[s.Imm]
	if s.Kind == vec.DWhole {
		round = round.Double()
	}
	n.unary(round, s.d, s.a)
}

// floatToInt replaces what NEON gives where no integer fits, which is the nearest one or zero.
func (n *neon) floatToInt(s step) {
	const limit, misfit = v4, v5
	if s.first {
		n.splat(limit, math.Float32bits(1<<31))
		n.splat(misfit, 1<<31)
	}
	n.do(a64.FCMGT, v0, limit, s.a)
	n.unary(a64.FCVTZS, s.d, s.a)
	n.do(a64.BIF, s.d, misfit, v0)
}

func (n *neon) doubleToInt(s step) {
	const limit, misfit = v4, v5
	if s.first {
		n.splat64(limit, math.Float64bits(1<<31))
		n.splat64(misfit, 1<<31)
	}
	n.do(a64.FACGT.Double(), v0, limit, s.a)
	n.unary(a64.FCVTZS.Double(), s.d, s.a)
	n.do(a64.BIF, s.d, misfit, v0)
	n.unary(a64.XTN2S, s.d, s.d)
	n.unary(a64.UXTL2D, s.d, s.d)
}

// isQuiet reports whether a value is known to hold no signalling NaN.
func (n *neon) isQuiet(id vec.ID) bool {
	switch op := &n.ops[id]; op.Kind {
	case vec.FAdd, vec.FMul, vec.FFma, vec.FWhole, vec.HalfToFloat, vec.RoundToHalf:
		return true
	case vec.Flush:
		return n.isQuiet(op.Args[0])
	}
	return false
}

func (n *neon) canon(s step) {
	const nan = v4
	if s.first {
		n.splat(nan, fp.NaN32)
	}
	if n.isQuiet(s.Args[0]) {
		n.canonQuiet(s.d, s.a, nan)
		return
	}
	n.do(a64.FCMEQ, s.d, s.a, s.a)
	n.do(a64.BSL, s.d, s.a, nan)
}

// canonQuiet is one instruction, since FMAXNM prefers a number to a quiet NaN, and the first of two quiet NaNs.
func (a *arm) canonQuiet(d, x, nan a64.Reg) { a.do(a64.FMAXNM, d, nan, x) }

const leastNormal = 1 << 23

func (n *neon) flushStep(s step) {
	if s.first {
		n.splat(v4, leastNormal)
	}
	n.do(a64.FACGT, v0, v4, s.a)
	n.shift(a64.USHR, v0, v0, 1)
	n.do(a64.VBIC, s.d, s.a, v0)
}

func (n *neon) doubleSign(s step) {
	n.do(a64.VBIC, v0, s.a, s.b)
	n.do(a64.VEOR, v0, v0, s.c)
	n.do(a64.FCMEQ.Double(), s.d, s.a, s.a)
	n.do(a64.BSL, s.d, v0, s.a)
}

// passNaNs gives a piece of doubles the NaNs that a card would. That of the last input comes first.
// NEON prefers a signalling one wherever it stands, and the NaN that it makes has the other sign.
func (a *arm) passNaNs(result [2]a64.Reg, inputs ...[2]a64.Reg) {
	a.passNaNsWith(1<<51, result, inputs...)
}

// passNaNsWith sets the bits of quiet in each NaN that it passes.
func (a *arm) passNaNsWith(quiet uint64, result [2]a64.Reg, inputs ...[2]a64.Reg) {
	const isNumber, nan, quietBit = v0, v1, v2
	a.do(a64.FMAX.Double(), v0, result[0], result[1])
	a.unary(a64.FMAXP.Double(), v0, v0)
	a.do(a64.FCMP.Double(), 0, v0, v0)
	done := a.newLabel()
	a.seldom(a64.BranchIf(a64.VS), done, func() {
		a.splat64(quietBit, quiet)
		for half, d := range result {
			a.splat64(nan, fp.NaN64)
			for _, in := range inputs {
				a.do(a64.FCMEQ.Double(), isNumber, in[half], in[half])
				a.do(a64.BIF, nan, in[half], isNumber)
			}
			a.do(a64.VORR, nan, nan, quietBit)
			a.do(a64.FCMEQ.Double(), isNumber, d, d)
			a.do(a64.BIF, d, nan, isNumber)
		}
	})
	a.bind(done)
}
