package isa

import (
	"slices"

	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

var packedTypes = map[sass.Mod]intType{
	sass.Mod32: u32, sass.ModU32: u32, sass.ModS32: s32,
	"16x2": {16, false}, sass.ModU16x2: {16, false}, sass.ModS16x2: {16, true}, "U8x4": {8, false}, "S8x4": {8, true},
}

// elementwise packs what f makes of each element of the first n sources. A source's sign applies to each element.
func (l *lowering) elementwise(t intType, n int, f func(x []vec.V) vec.V) vec.V {
	d, x := l.Const(0), make([]vec.V, n)
	for at := range 32 / t.bits() {
		for i := range x {
			x[i] = l.signed(i, l.field(l.word(i), t, at))
		}
		d = l.Or(d, l.ShlBy(l.mask(f(x), t.mask()), at*t.bits()))
	}
	return d
}

// clamp saturates a signed word to a narrower type.
func (l *lowering) clamp(x vec.V, t intType) vec.V {
	low, high := t.limits()
	return l.MinS(l.MaxS(x, l.Const(uint32(low))), l.Const(uint32(high)))
}

// overflowed holds where total, the wrapped sum of a and b, is not their signed sum. Only their signs count.
func (l *lowering) overflowed(total, a, b vec.V) vec.M {
	return l.negative(l.AndNot(l.Xor(total, a), l.Xor(a, b)))
}

func (l *lowering) saturatingSum(total, a, b vec.V) vec.V {
	return l.Select(l.overflowed(total, a, b), l.Xor(l.SarBy(a, 31), l.Const(signBit-1)), total)
}

func addPacked(l *lowering) {
	t, saturate := choose(l, packedTypes, u32), l.has("ISAT")
	l.result(l.elementwise(t, 2, func(x []vec.V) vec.V {
		total := l.Add(x[0], x[1])
		switch {
		case !saturate:
			return total
		case t.Bits < 32:
			return l.clamp(total, t)
		case !t.Signed:
			l.refuse("saturation of an unsigned word")
		case l.src[0].Neg:
			x[0] = l.Not(l.word(0))
		case l.src[1].Neg:
			x[1] = l.Not(l.word(1))
		}
		return l.saturatingSum(total, x[0], x[1])
	}))
}

// packedExtreme gives the least or greatest of what candidates makes of each element.
func (l *lowering) packedExtreme(n int, candidates func(t intType, x []vec.V) []vec.V) {
	t := choose(l, packedTypes, s32)
	relu := l.has(mod.RELU)
	least := l.predicate(n)
	if t.Bits != 16 || relu {
		l.refuseFlags()
	}
	var firstWins []vec.M
	l.result(l.elementwise(t, n, func(x []vec.V) vec.V {
		x = candidates(t, x)
		d := x[0]
		for _, other := range x[1:] {
			d = l.extreme(least, t.Signed, d, other)
		}
		firstWins = append(firstWins, l.Compare(vec.Eq, d, x[0]))
		if relu && t.Signed {
			return l.MaxS(d, l.Const(0))
		}
		return d
	}))
	for half, wins := range slices.Backward(firstWins) {
		l.flag(1+half, wins)
	}
}

func minMaxPacked(l *lowering) {
	l.packedExtreme(len(l.src)-1, func(_ intType, x []vec.V) []vec.V { return x })
}

func addMinMaxPacked(l *lowering) {
	l.packedExtreme(3, func(t intType, x []vec.V) []vec.V { return []vec.V{l.field(l.Add(x[0], x[1]), t, 0), x[2]} })
}

// distance is VABSDIFF, for elements of the given bits. It sums whole words, and bytes under .ACC, into c.
func distance(bits uint) func(*lowering) {
	return func(l *lowering) {
		t, total := intType{bits, l.intType().Signed}, l.word(2)
		d := l.elementwise(t, 2, func(x []vec.V) vec.V {
			gap := l.Sub(l.extreme(l.False(), t.Signed, x[0], x[1]), l.extreme(l.True(), t.Signed, x[0], x[1]))
			total = l.Add(total, gap)
			return gap
		})
		if l.has(mod.ACC) || bits == 32 {
			d = total
		}
		l.refuseFlags()
		l.result(d)
	}
}

func dotProduct(l *lowering) {
	l.ignore(mod.Dot2A, mod.Dot4A) // The type of a says the same.
	ta := l.intType()
	tb := l.intType()
	total := l.integer(2)
	first := uint32(0)
	if l.which(mod.LO, mod.HI) == mod.HI {
		first = 2
	}
	for i := range 32 / ta.bits() {
		total = l.Add(total, l.Mul(l.field(l.word(0), ta, i), l.field(l.word(1), tb, first+i)))
	}
	l.result(total)
}
