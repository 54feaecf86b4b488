package isa

import (
	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// halves is an instruction on pairs of 16-bit floats, which it computes in FP32.
type halves struct {
	*lowering
	format fp.Format
	ftz    bool
}

func (l *lowering) halves() halves {
	l.ignore(mod.MMA) // .MMA only names the pipe that does the work.
	format := fp.F16
	if l.has(sass.ModBF16V2) {
		format = fp.BF16
	}
	return halves{l, format, l.has(mod.FTZ)}
}

// stored returns, in its low bits, the half of source i that feeds half n of the result. No sign is applied yet.
func (h halves) stored(i, n int) vec.V {
	x, swizzle := h.word(i), h.decorated(i).Swizzle
	switch {
	case swizzle == sass.F32:
		h.refuse("an FP32 source")
	case swizzle == sass.H0NH1 && n == 0:
		x = h.ShrBy(h.FNeg(x), 16)
	case swizzle == sass.H1H1, swizzle == sass.Whole && n == 1:
		x = h.ShrBy(x, 16)
	}
	return x
}

func (h halves) value(i, n int) vec.V {
	return h.floatSign(i, h.widen(h.flushed(h.stored(i, n), h.format, h.ftz), h.format))
}

// leastUnflushedHalf is the least result that .FTZ keeps. It would round to a normal half even with a lower exponent.
const leastUnflushedHalf = 0x1p-14 - 0x1p-26

// each calls f for the low and the high half, and rounds and packs the two values into the result.
func (h halves) each(f func(n int) vec.V) {
	saturate := h.has(mod.SAT)
	relu := h.has(mod.RELU)
	d := h.Const(0)
	for n := range 2 {
		x := f(n)
		if saturate {
			x = h.saturated(x)
		} else if relu {
			x = h.rectified(x)
		}
		if h.ftz {
			x = h.Select(h.FCompare(vec.Less, h.FAbs(x), h.f32(leastUnflushedHalf)), h.mask(x, signBit), x)
		}
		d = h.Or(d, h.ShlBy(h.narrow(x, h.format, fp.Nearest), 16*uint32(n)))
	}
	h.result(d)
}

// FP32 has more than twice the precision of either format, so a sum or a product may be rounded through it.

func addHalves(l *lowering) {
	h := l.halves()
	sum := func(n int) vec.V { return l.FAdd(h.value(0, n), h.value(1, n), fp.Nearest) }
	if l.has(sass.ModF32) {
		l.floatResult(sum(0), false)
	} else {
		h.each(sum)
	}
}

func multiplyHalves(l *lowering) {
	h := l.halves()
	h.each(func(n int) vec.V { return l.FMul(h.value(0, n), h.value(1, n), fp.Nearest) })
}

func fuseHalves(l *lowering) {
	h := l.halves()
	if len(l.src) > 3 && !l.decorated(3).IsTrue() {
		l.refuse("a predicate on .RELU")
	}
	h.each(func(n int) vec.V {
		a := h.value(0, n)
		b := h.value(1, n)
		c := h.value(2, n)
		return l.forNarrowing(fp.Nearest, func(r fp.Round) vec.V { return l.FFma(a, b, c, r) })
	})
}

func minMaxHalves(l *lowering) {
	h, extreme := l.halves(), l.floatExtreme()
	h.each(func(n int) vec.V {
		d, signs := h.value(0, n), h.stored(0, n)
		for i := 1; i < len(l.src)-1; i++ {
			signs = l.Xor(signs, h.stored(i, n))
			d = extreme(d, h.value(i, n), l.ShlBy(signs, 16))
		}
		return d
	})
}

// addMixed and fuseMixed add 16-bit values to an FP32 one.

func addMixed(l *lowering) {
	l.floatResult(l.FAdd(l.widened(0, l.format(fp.F16), false), l.float(1, false), l.rounding()), false)
}

func fuseMixed(l *lowering) {
	f := l.format(fp.F16)
	l.floatResult(l.FFma(l.widened(0, f, false), l.widened(1, f, false), l.float(2, false), l.rounding()), false)
}

func (h halves) ordered() (low, high vec.M) {
	cond := h.ordering()
	return h.FCompare(cond, h.value(0, 0), h.value(1, 0)), h.FCompare(cond, h.value(0, 1), h.value(1, 1))
}

func compareHalves(l *lowering) {
	p, q := l.halves().ordered()
	if l.has(mod.HAND) {
		p = l.MaskAnd(p, q)
		q = l.MaskNot(p)
	}
	l.outcomes(p, q)
}

func setHalves(l *lowering) {
	h := l.halves()
	holds := l.combined(h.ordered())
	yes := l.truth(h.format)
	no := l.Const(0)
	l.result(l.Or(l.Select(holds[0], yes, no), l.Select(holds[1], l.ShlBy(yes, 16), no)))
}
