package isa

import (
	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

func (l *lowering) double(i int) vec.D {
	o := l.decorated(i)
	return l.DSign(l.Join(l.part(i, 0), l.part(i, 1)), o.Abs, o.Neg)
}

func (l *lowering) doubleResult(d vec.D) { l.result(l.Lo(d), l.Hi(d)) }

func addDoubles(l *lowering)      { l.doubleResult(l.DAdd(l.double(0), l.double(1), l.rounding())) }
func multiplyDoubles(l *lowering) { l.doubleResult(l.DMul(l.double(0), l.double(1), l.rounding())) }

func fuseDoubles(l *lowering) {
	l.doubleResult(l.DFma(l.double(0), l.double(1), l.double(2), l.rounding()))
}

// compareDoubles is DSETP. Under .MIN or .MAX, its results say whether a is the answer and whether both are NaN.
func compareDoubles(l *lowering) {
	a, b := l.double(0), l.double(1)
	mode := l.which(mod.MIN, mod.MAX)
	if mode == "" {
		holds := l.DCompare(l.ordering(), a, b)
		l.outcomes(holds, l.MaskNot(holds))
		return
	}
	// Of two that are the same, a is the least and b the greatest. -0 is below +0.
	better, winsTie := vec.Less, l.MaskNot(l.negative(l.AndNot(l.Hi(b), l.Hi(a))))
	if mode == mod.MAX {
		better, winsTie = vec.Greater, l.MaskNot(winsTie)
	}
	aNaN, bNaN := l.DCompare(vec.Unordered, a, a), l.DCompare(vec.Unordered, b, b)
	wins := l.MaskOr(l.DCompare(better, a, b), l.MaskAnd(l.DCompare(vec.Equal, a, b), winsTie))
	l.outcomes(l.MaskOr(wins, l.MaskAndNot(bNaN, aNaN)), l.MaskAnd(aNaN, bNaN))
}
