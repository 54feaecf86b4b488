package isa

import (
	"math"
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// widened returns source i as FP32. Its format must be narrower than 64 bits. .FTZ applies to FP32 sources only.
func (l *lowering) widened(i int, f fp.Format, ftz bool) vec.V {
	return l.floatSign(i, l.flushed(l.widen(l.selected(i), f), fp.F32, ftz && f == fp.F32))
}

// widenedToDouble returns source 0, of any format, as FP64. A NaN ignores the sign modifiers.
func (l *lowering) widenedToDouble(f fp.Format, ftz bool) vec.D {
	if f == fp.F64 {
		return l.double(0)
	}
	x := l.flushed(l.widen(l.selected(0), f), fp.F32, ftz && f == fp.F32)
	if f == fp.F16 { // Converting to FP64 keeps a NaN's sign and payload.
		bits := l.selected(0)
		x = l.Select(l.isNaN(x), l.Or(l.SarBy(l.ShlBy(bits, 16), 3), l.Const(vec.ExponentBits)), x)
	}
	return l.DSign(l.FloatToDouble(x), l.src[0].Abs, l.src[0].Neg)
}

func floatToFloat(l *lowering) {
	to := l.format(fp.F32)
	from := l.format(fp.F32)
	r := l.rounding()
	ftz := l.has(mod.FTZ)
	var d vec.V
	switch {
	case to == fp.F64:
		l.doubleResult(l.widenedToDouble(from, ftz))
		return
	case from == fp.F64:
		x := l.double(0)
		single := func(r fp.Round) vec.V { return l.DoubleToFloat(x, r) }
		d = l.rounded(to, r, single)
		if to != fp.F32 { // A NaN keeps its sign and the top of its payload.
			bits := single(fp.Nearest)
			rest := l.mask(l.ShrBy(bits, uint32(fp.F32.Frac()-to.Frac())), 0x7fff)
			d = l.Select(l.isNaN(bits), l.Or(l.mask(l.ShrBy(bits, 16), 0x8000), rest), d)
		}
	default:
		d = l.narrow(l.widened(0, from, ftz), to, r)
	}
	l.result(l.flushed(d, fp.F32, ftz && to == fp.F32))
}

func roundToWhole(l *lowering) {
	f := l.format(fp.F32)
	r := l.rounding()
	ftz := l.has(mod.FTZ)
	if f == fp.F64 {
		l.doubleResult(l.DWhole(l.double(0), r))
	} else {
		l.result(l.narrow(l.FWhole(l.widened(0, f, ftz), r), f, fp.Nearest))
	}
}

// A packing converts one of F2FP's types to or from FP32. Each value takes room bits, so one of 6 bits has a byte.
type packing struct {
	room    uint32
	convert func(vec.V) vec.V
}

func roomFor(f fp.Format) uint32 { return 1 << bits.Len(f.Bits()-1) }

// hasFirst takes a modifier if it is the first type that is left.
func (l *lowering) hasFirst(m sass.Mod) bool {
	isType := func(other sass.Mod) bool { return other == m || floatFormats[other] != fp.Format{} }
	first := slices.IndexFunc(l.mods, isType)
	return first >= 0 && l.mods[first] == m && l.has(m)
}

// packedResult takes the type and the other modifiers of F2FP's result.
func (l *lowering) packedResult() packing {
	r, finite := l.rounding(), l.has(mod.SATFINITE)
	if l.hasFirst(sass.ModE8) {
		return packing{8, func(x vec.V) vec.V { return l.narrowToScale(x, r, finite) }}
	}
	to, relu := l.format(fp.F16), l.has(mod.RELU)
	if to.Bits() <= 8 && (!finite || r != fp.Nearest) {
		l.refuse("a result of 8 bits or fewer that is not .RN.SATFINITE")
	}
	return packing{roomFor(to), func(x vec.V) vec.V {
		if finite {
			x = l.finite(x, to)
		}
		if relu {
			x = l.rectified(l.Canon(x))
		}
		return l.narrow(x, to, r)
	}}
}

func (l *lowering) packedSource() packing {
	if l.has(sass.ModE8) {
		return packing{8, l.widenScale}
	}
	from := l.format(fp.F32)
	return packing{roomFor(from), func(x vec.V) vec.V { return l.widen(x, from) }}
}

// packFloats is F2FP. Of two values, a goes on top; under MERGE_C, the low bits of c go above both.
func packFloats(l *lowering) {
	to := l.packedResult()
	from, convert := l.packedSource(), to.convert
	pair := func(high, low vec.V) vec.V { return l.Or(l.ShlBy(convert(high), to.room), convert(low)) }
	unpacked := func() vec.V {
		x := l.selected(1)
		return pair(from.convert(l.ShrBy(x, from.room)), from.convert(x))
	}
	switch l.which(mod.PACKAB, mod.PACKABMERGEC, mod.PACKB, mod.MERGEC, mod.UNPACKB, "UNPACK_B_MERGE_C") {
	case mod.PACKAB:
		l.result(pair(l.float(0, false), l.float(1, false)))
	case mod.PACKABMERGEC:
		l.result(l.Or(l.ShlBy(l.selected(2), 2*to.room), pair(l.float(0, false), l.float(1, false))))
	case mod.UNPACKB:
		l.result(unpacked())
	case "UNPACK_B_MERGE_C":
		l.result(l.Or(l.ShlBy(l.selected(2), 16), unpacked()))
	case mod.PACKB:
		l.result(l.ShlBy(convert(l.float(1, false)), 13))
	case mod.MERGEC:
		l.result(l.Or(l.ShlBy(l.selected(2), 16), convert(l.float(1, false))))
	}
}

// nanInteger takes .NTZ, and gives the integer that a NaN becomes: zero with it, and else the top bit.
func (l *lowering) nanInteger(t intType) uint64 {
	if l.has(mod.NTZ) {
		return 0
	}
	return 1 << (t.Bits - 1)
}

// limited saturates a converted number. It replaces its words where the source is a NaN or lies outside t's range.
func (l *lowering) limited(words []vec.V, t intType, nan uint64, compare func(vec.FloatCond, float64) vec.M) []vec.V {
	low, high := t.limits()
	past := math.Ldexp(1, int(t.Bits)) + float64(int64(low))
	for i, x := range words {
		word := func(x uint64) vec.V { return l.Const(uint32(x >> (32 * i))) }
		x = l.Select(compare(vec.Less, float64(int64(low))), word(low), x)
		x = l.Select(compare(vec.Greater|vec.Equal, past), word(high), x)
		words[i] = l.Select(compare(vec.Unordered, 0), word(nan), x)
	}
	return words
}

// singleToInteger converts FP32 to at most 32 bits.
func (l *lowering) singleToInteger(x vec.V, t intType, r fp.Round, nan uint64) vec.V {
	if r != fp.Zero {
		x = l.FWhole(x, r)
	}
	compare := func(cond vec.FloatCond, v float64) vec.M { return l.FCompare(cond, x, l.f32(v)) }
	d := l.FloatToInt(x)
	if t == u32 { // From 2^31 on, d holds only the leading one, and the fraction's bits go right below it.
		d = l.Select(compare(vec.Greater, 0x1p31), l.Or(d, l.ShlBy(x, 8)), d)
	}
	return l.limited([]vec.V{d}, t, nan, compare)[0]
}

func floatToInteger(l *lowering) {
	t := l.intType()
	from := l.format(fp.F32)
	r := l.rounding()
	ftz := l.has(mod.FTZ)
	nan := l.nanInteger(t)
	if from != fp.F64 && t.Bits < 64 {
		l.result(l.singleToInteger(l.widened(0, from, ftz), t, r, nan))
		return
	}
	x := l.DWhole(l.widenedToDouble(from, ftz), r)
	// Adding 1.5×2^52 to a double leaves its whole part in the low word.
	word := func(whole vec.D) vec.V { return l.Lo(l.DAdd(whole, l.f64(0x1.8p52), fp.Nearest)) }
	words := []vec.V{word(x)}
	if t.Bits == 64 {
		high := l.DWhole(l.DMul(x, l.f64(0x1p-32), fp.Nearest), fp.Down)
		words = []vec.V{word(l.DFma(high, l.f64(-0x1p32), x, fp.Nearest)), word(high)}
	}
	compare := func(cond vec.FloatCond, v float64) vec.M { return l.DCompare(cond, x, l.f64(v)) }
	l.result(l.limited(words, t, nan, compare)...)
}

func (l *lowering) wordToDouble(x vec.V, signed bool) vec.D {
	if signed {
		return l.IntToDouble(x)
	}
	return l.DAdd(l.Join(x, l.Const(0x43300000)), l.f64(-0x1p52), fp.Nearest)
}

func integerToFloat(l *lowering) {
	to := l.format(fp.F32)
	t := l.intType()
	r := l.rounding()
	if t.Bits == 64 {
		l.pairToFloat(to, t.Signed, r)
		return
	}
	x := l.field(l.selected(0), t, 0)
	switch {
	case to == fp.F64:
		l.doubleResult(l.wordToDouble(x, t != u32))
	case t.Bits < 32:
		l.result(l.narrow(l.IntToFloat(x, fp.Nearest), to, r))
	case t.Signed:
		l.result(l.rounded(to, r, func(r fp.Round) vec.V { return l.IntToFloat(x, r) }))
	default:
		high, low := l.IntToFloat(l.ShrBy(x, 16), fp.Nearest), l.IntToFloat(l.mask(x, 0xffff), fp.Nearest)
		l.result(l.rounded(to, r, func(r fp.Round) vec.V { return l.FFma(high, l.f32(0x1p16), low, r) }))
	}
}

func (l *lowering) pairToFloat(to fp.Format, signed bool, r fp.Round) {
	lo, hi := l.part(0, 0), l.part(0, 1)
	if l.src[0].Kind == sass.Imm { // An immediate holds only the high word, as it does for a double.
		lo, hi = l.Const(0), lo
	}
	join := func(lo vec.V, r fp.Round) vec.D {
		return l.DFma(l.wordToDouble(hi, signed), l.f64(0x1p32), l.wordToDouble(lo, false), r)
	}
	if to == fp.F64 {
		l.doubleResult(join(lo, r))
		return
	}
	// Where a double might not hold the number, its last 11 bits matter only for being zero or not.
	magnitude := hi
	if signed {
		magnitude = l.Abs(hi)
	}
	sticky := l.mask(l.Or(lo, l.plus(l.mask(lo, 0x7ff), 0x7ff)), allBits&^0x7ff)
	exact := join(l.Select(l.Compare(vec.GeU, magnitude, l.Const(1<<20)), sticky, lo), fp.Nearest)
	l.result(l.rounded(to, r, func(r fp.Round) vec.V { return l.DoubleToFloat(exact, r) }))
}

// narrowedType takes the types of an instruction that saturates a signed word.
func (l *lowering) narrowedType() intType {
	t := l.intType()
	if l.intType() != s32 || !l.has(mod.SAT) {
		l.refuse("a conversion other than .S32.SAT")
	}
	return t
}

func narrowInteger(l *lowering) { l.result(l.clamp(l.word(0), l.narrowedType())) }

// shiftIn packs two elements of type t below source 2.
func (l *lowering) shiftIn(t intType, element func(i int) vec.V) {
	d := l.selected(2)
	for i := range 2 {
		d = l.Or(l.ShlBy(d, t.bits()), l.mask(element(i), t.mask()))
	}
	l.result(d)
}

func packIntegers(l *lowering) {
	t := l.narrowedType()
	l.shiftIn(t, func(i int) vec.V { return l.clamp(l.word(i), t) })
}

func packFloatsToBytes(l *lowering) {
	l.ignore(sass.ModF32)
	t := l.intType()
	r := l.rounding()
	relu := l.has(mod.RELU)
	nan := l.nanInteger(t)
	l.shiftIn(t, func(i int) vec.V {
		d := l.singleToInteger(l.float(i, false), t, r, nan)
		if relu {
			return l.MaxS(d, l.Const(0))
		}
		return d
	})
}
