package isa

import (
	"math"
	"slices"

	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

const (
	signBit = 1 << 31
	allBits = 1<<32 - 1
)

// Source is one word of a register, immediate or constant operand, with no sign or swizzle applied.
func Source(b *warp.Builder, o *sass.Operand, part int) vec.V {
	switch o.Kind {
	case sass.GPR:
		return b.GPR(after(o.Reg, part))
	case sass.UR:
		return b.UR(after(o.Reg, part))
	case sass.Const:
		if o.Reg != sass.Zero || o.UReg != sass.Zero {
			return b.Load(constantRef(b, o, 4*part, 4))[0]
		}
		offset := uint16(o.Imm) + 4*uint16(part)
		return b.ShrBy(b.Bank(o.Bank, offset), uint32(offset%4*8))
	default:
		return b.Const(uint32(o.Imm >> (32 * part)))
	}
}

// after returns the register n places after first. RZ stands for any number of zero words.
func after(first uint8, n int) uint8 { return uint8(min(int(first)+n, sass.Zero)) }

func constantRef(b *warp.Builder, o *sass.Operand, skip int, size uint8) warp.Ref {
	index := b.Add(b.GPR(o.Reg), b.UR(o.UReg))
	return warp.Ref{Space: warp.Constant, Bank: o.Bank, Lo: index, Offset: int32(o.Imm) + int32(skip), Size: size}
}

// part is word n of source i, as it is stored.
func (l *lowering) part(i, n int) vec.V { return Source(l.Builder, &l.src[i], n) }

func (l *lowering) word(i int) vec.V { return l.part(i, 0) }

// words is the first n words of source i.
func (l *lowering) words(i, n int) []vec.V {
	out := make([]vec.V, n)
	for j := range out {
		out[j] = l.part(i, j)
	}
	return out
}

// decorated returns source i to a caller that promises to apply its sign and swizzle.
func (l *lowering) decorated(i int) *sass.Operand {
	l.applied |= 1 << i
	return &l.src[i]
}

// signed applies source i's - or ~ to x.
func (l *lowering) signed(i int, x vec.V) vec.V {
	switch o := l.decorated(i); {
	case o.Neg:
		return l.Neg(x)
	case o.Not:
		return l.Not(x)
	}
	return x
}

func (l *lowering) integer(i int) vec.V { return l.signed(i, l.word(i)) }

// selected moves the half or byte that source i names to the bottom.
func (l *lowering) selected(i int) vec.V {
	switch l.decorated(i).Swizzle {
	case sass.B1:
		return l.ShrBy(l.word(i), 8)
	case sass.B2, sass.H1, sass.H1H1:
		return l.ShrBy(l.word(i), 16)
	case sass.B3:
		return l.ShrBy(l.word(i), 24)
	default:
		return l.word(i)
	}
}

// predicate is source i as a truth value. One that the form lacks is true.
func (l *lowering) predicate(i int) vec.M {
	if i >= len(l.src) {
		return l.True()
	}
	o := l.decorated(i)
	if o.Swizzle == sass.Sign {
		return l.negative(l.word(i))
	}
	return l.Predicate(o)
}

// set writes consecutive words to destination i.
func (l *lowering) set(i int, words ...vec.V) {
	for n, v := range words {
		switch o := &l.dst[i]; o.Kind {
		case sass.GPR:
			l.SetGPR(after(o.Reg, n), v)
		case sass.UR:
			l.SetUR(after(o.Reg, n), v)
		default:
		}
	}
}

// result writes the register destination, wherever it stands among the predicates.
func (l *lowering) result(words ...vec.V) {
	for i, o := range l.dst {
		if o.Kind == sass.GPR || o.Kind == sass.UR {
			l.set(i, words...)
			return
		}
	}
}

// flag writes a predicate to destination i, if the form has one there.
func (l *lowering) flag(i int, m vec.M) {
	if !l.wants(i) {
		return
	}
	if o := &l.dst[i]; o.Kind == sass.UPred {
		l.SetUPred(o.Reg, m)
	} else {
		l.SetPred(o.Reg, m)
	}
}

// wants reports whether destination i is a predicate other than PT, which would discard its value.
func (l *lowering) wants(i int) bool {
	return i < len(l.dst) && (l.dst[i].Kind == sass.Pred || l.dst[i].Kind == sass.UPred) && l.dst[i].Reg != sass.True
}

// refuseFlags refuses predicate results. ptxas never uses those of the instruction, so their meaning is unknown.
func (l *lowering) refuseFlags() {
	for i := range l.dst {
		if l.wants(i) {
			l.refuse("a predicate result")
		}
	}
}

// combined joins each outcome to source 2 with the instruction's .AND, .OR or .XOR.
func (l *lowering) combined(outcomes ...vec.M) []vec.M {
	join, other := l.MaskAnd, l.predicate(2)
	switch l.which(mod.AND, mod.OR, mod.XOR) {
	case mod.OR:
		join = l.MaskOr
	case mod.XOR:
		join = l.MaskXor
	}
	for i, m := range outcomes {
		outcomes[i] = join(m, other)
	}
	return outcomes
}

// outcomes writes a comparison's two predicates. If they are the same register, the first wins.
func (l *lowering) outcomes(p, q vec.M) {
	for i, m := range slices.Backward(l.combined(p, q)) {
		l.flag(i, m)
	}
}

func (l *lowering) mask(x vec.V, bits uint32) vec.V { return l.And(x, l.Const(bits)) }
func (l *lowering) number(n int32) vec.V            { return l.Const(uint32(n)) }
func (l *lowering) plus(x vec.V, n int32) vec.V     { return l.Add(x, l.number(n)) }
func (l *lowering) negative(x vec.V) vec.M          { return l.Compare(vec.LtS, x, l.Const(0)) }
func (l *lowering) is(x vec.V, n uint32) vec.M      { return l.Compare(vec.Eq, x, l.Const(n)) }
func (l *lowering) f32(v float64) vec.V             { return l.Const(math.Float32bits(float32(v))) }
func (l *lowering) f64(v float64) vec.D             { return l.Const64(math.Float64bits(v)) }

// field cuts x into elements of type t, and returns element i extended to 32 bits.
func (l *lowering) field(x vec.V, t intType, i uint32) vec.V {
	if t.Signed {
		return l.SarBy(l.ShlBy(x, 32-t.bits()*(i+1)), 32-t.bits())
	}
	x = l.ShrBy(x, t.bits()*i)
	if t.bits()*(i+1) < 32 {
		return l.mask(x, t.mask())
	}
	return x
}
