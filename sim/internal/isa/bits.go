package isa

import (
	"slices"

	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

func logic(l *lowering) {
	l.ignore("LUT")
	d, join := l.Logic(uint8(l.src[3].Imm), l.word(0), l.word(1), l.word(2)), l.MaskOr
	if l.has(mod.PAND) {
		join = l.MaskAnd
	}
	if p := l.predicate(4); l.wants(0) {
		l.flag(0, join(l.NonZero(d), p))
	}
	l.result(d)
}

func predicateLogic(l *lowering) {
	l.ignore("LUT")
	a := l.predicate(0)
	b := l.predicate(1)
	c := l.predicate(2)
	for i := range slices.Backward(l.dst) {
		l.flag(i, l.MaskLogic(uint8(l.src[3+i].Imm), a, b, c))
	}
}

// wrapMask takes the modifier .W, which makes counts wrap at width. It returns the mask to apply to a count.
func (l *lowering) wrapMask(width uint32) uint32 {
	if l.has(mod.W) {
		return width - 1
	}
	return allBits
}

// funnelShift gives one word of the shifted pair high:low. The type only sets the limit on the count, and the fill.
func funnelShift(l *lowering) {
	t := l.intType()
	low := l.word(0)
	high := l.word(2)
	n := l.mask(l.word(1), l.wrapMask(t.bits()))
	right := l.which(mod.L, mod.R) == mod.R
	upper := l.has(mod.HI)
	shiftDown := l.Shr
	if t.Signed {
		shiftDown = l.Sar
	}
	switch {
	case right && upper:
		l.result(shiftDown(high, n))
		return
	case !right && !upper:
		l.result(l.Shl(low, n))
		return
	}
	n = l.MinU(n, l.Const(t.bits()))
	rest, far := l.Sub(l.Const(32), n), l.False()
	if t.Bits == 64 {
		far = l.negative(rest)
	}
	if right {
		l.result(l.Select(far, shiftDown(high, l.Neg(rest)), l.Or(l.Shr(low, n), l.Shl(high, rest))))
	} else {
		l.result(l.Select(far, l.Shl(low, l.Neg(rest)), l.Or(l.Shl(high, n), l.Shr(low, rest))))
	}
}

func bitMask(l *lowering) {
	wrap := l.wrapMask(32)
	ones := l.Not(l.Shl(l.Const(allBits), l.mask(l.word(1), wrap)))
	l.result(l.Shl(ones, l.mask(l.word(0), wrap)))
}

func extendField(l *lowering) {
	a, width := l.word(0), l.mask(l.word(1), l.wrapMask(32))
	if !l.intType().Signed {
		l.result(l.AndNot(a, l.Shl(l.Const(allBits), width)))
		return
	}
	spare := l.Sub(l.Const(32), l.MinU(width, l.Const(32)))
	l.result(l.Sar(l.Shl(a, spare), spare))
}

func reverseBits(l *lowering) {
	x := l.PickBytes(l.word(0), l.Const(0x00010203))
	for i, low := range [...]uint32{0x55555555, 0x33333333, 0x0f0f0f0f} {
		x = l.Or(l.ShlBy(l.mask(x, low), 1<<i), l.mask(l.ShrBy(x, 1<<i), low))
	}
	l.result(x)
}

func countOnes(l *lowering) { l.result(l.OnesCount(l.integer(0))) }

// findLeadingOne gives -1 if there is none. The signed form looks for the first bit unlike the sign.
func findLeadingOne(l *lowering) {
	x := l.integer(0)
	if l.intType().Signed {
		x = l.Xor(x, l.SarBy(x, 31))
	}
	at := l.HighestBit(x)
	if l.has(mod.SH) {
		at = l.Or(l.Xor(at, l.Const(31)), l.SarBy(at, 31))
	}
	l.refuseFlags()
	l.result(at)
}

// permuteModes gives, for each mode of PRMT, the four full selectors among which a two-bit selector chooses.
var permuteModes = map[sass.Mod]uint64{
	mod.F4E: 0x6543_5432_4321_3210, mod.B4E: 0x0123_7012_6701_5670, mod.RC8: 0x3333_2222_1111_0000,
	mod.ECL: 0x3333_3222_3211_3210, mod.ECR: 0x3210_2210_1110_0000, mod.RC16: 0x3232_1010_3232_1010,
}

// permute is PRMT. Each nibble of the selector picks a byte of c:a, or that byte's sign if its top bit is set.
func permute(l *lowering) {
	const eachByte = 0x01010101
	s := l.word(1)
	if mode := choose(l, permuteModes, 0); mode != 0 {
		s = l.Lo(l.Shr64(l.Const64(mode), l.ShlBy(l.mask(s, 3), 4)))
	}
	s = l.PickBytes(s, l.Const(0x80018000))
	s = l.mask(l.Or(s, l.ShlBy(s, 4)), 15*eachByte)
	picks := l.Or(s, l.ShlBy(l.mask(s, 4*eachByte), 5))
	bytes := l.Or(l.PickBytes(l.word(0), picks), l.PickBytes(l.word(2), l.Xor(picks, l.Const(0x80*eachByte))))
	fill := func(lowBits vec.V) vec.V { return l.Sub(l.ShlBy(lowBits, 8), lowBits) }
	signs := l.mask(l.ShrBy(s, 3), eachByte)
	l.result(l.Or(l.AndNot(bytes, fill(signs)), fill(l.And(l.ShrBy(bytes, 7), signs))))
}

var byteShifts = map[sass.Mod]uint32{mod.B1: 8, mod.B2: 16, mod.B3: 24}

// predicateFile reads and writes the predicates that PR or UPR stands for.
func (l *lowering) predicateFile(o *sass.Operand) (func(uint8) vec.M, func(uint8, vec.M)) {
	if o.Kind == sass.AllUPreds {
		return l.UPred, l.SetUPred
	}
	return l.Pred, l.SetPred
}

func packPredicates(l *lowering) {
	read, _ := l.predicateFile(&l.src[0])
	shift := choose(l, byteShifts, 0)
	chosen := l.ShlBy(l.mask(l.word(2), 0xff), shift)
	d := l.AndNot(l.word(1), chosen)
	for n := range uint8(warp.Predicates) {
		d = l.Select(read(n), l.Or(d, l.mask(chosen, 1<<n<<shift)), d)
	}
	l.result(d)
}

func unpackPredicates(l *lowering) {
	read, write := l.predicateFile(&l.dst[0])
	bits, chosen := l.selected(0), l.word(1)
	for n := range uint8(warp.Predicates) {
		write(n, l.MaskSelect(l.NonZero(l.mask(chosen, 1<<n)), l.NonZero(l.mask(bits, 1<<n)), read(n)))
	}
}
