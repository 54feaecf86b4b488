package isa

import (
	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// intType is an integer type, or the element type of a packed word.
type intType fp.Int

var (
	s32 = intType{32, true}
	u32 = intType{32, false}

	intTypes = map[sass.Mod]intType{
		"U2": {2, false}, "S2": {2, true}, sass.ModU4: {4, false}, sass.ModS4: {4, true},
		sass.ModU8: {8, false}, sass.ModS8: {8, true}, sass.ModU16: {16, false}, sass.ModS16: {16, true},
		sass.ModU32: u32, sass.ModS32: s32, sass.ModU64: {64, false}, sass.ModS64: {64, true},
	}
)

func (t intType) bits() uint32 { return uint32(t.Bits) }
func (t intType) mask() uint32 { return 1<<t.Bits - 1 }

// limits returns the least and the greatest value of the type, extended to 64 bits.
func (t intType) limits() (low, high uint64) {
	if t.Signed {
		return -(1 << (t.Bits - 1)), 1<<(t.Bits-1) - 1
	}
	return 0, 1<<t.Bits - 1
}

func (l *lowering) intType() intType { return choose(l, intTypes, s32) }

// width returns the number of words that an operation works on.
func (l *lowering) width() int {
	if l.has(sass.Mod64) {
		return 2
	}
	return 1
}

// An adder sums words and counts the carries out of them: once holds from the
// first, twice from the second. Those are IADD3's two predicates.
type adder struct {
	l           *lowering
	total       vec.V
	once, twice vec.M
	counting    bool
}

func (l *lowering) adder(start vec.V, counting bool) *adder {
	return &adder{l, start, l.False(), l.False(), counting}
}

func (s *adder) carry(m vec.M) {
	s.twice = s.l.MaskOr(s.twice, s.l.MaskAnd(s.once, m))
	s.once = s.l.MaskOr(s.once, m)
}

func (s *adder) add(x vec.V) {
	before := s.total
	s.total = s.l.Add(before, x)
	if s.counting && s.total != x {
		s.carry(s.l.Compare(vec.LtU, s.total, before))
	}
}

// term adds x with the sign of source i. The hardware adds -x as ~x+1, so subtracting 0 gives a carry.
func (s *adder) term(i int, x vec.V) {
	if !s.l.decorated(i).Neg {
		s.add(s.l.signed(i, x))
		return
	}
	if s.counting {
		s.carry(s.l.Compare(vec.GeU, s.total, x))
	}
	s.total = s.l.Sub(s.total, x)
}

// carriesIn adds the predicates from source i on, if the instruction has .X.
func (s *adder) carriesIn(i int) {
	for extended := s.l.has(mod.X); i < len(s.l.src); i++ {
		if p := s.l.predicate(i); extended {
			s.add(s.l.Bit(p))
		}
	}
}

// addPairs adds to lo and hi the 64-bit sources from first up to end, and then the carries that follow them.
func (l *lowering) addPairs(lo, hi vec.V, first, end int) (low, high *adder) {
	low, high = l.adder(lo, true), l.adder(hi, l.wants(1))
	for i := first; i < end; i++ {
		low.term(i, l.word(i))
		if o := &l.src[i]; o.Neg || o.Not {
			high.add(l.Not(l.part(i, 1)))
		} else {
			high.add(l.part(i, 1))
		}
	}
	low.carriesIn(end)
	high.add(l.Bit(low.once))
	high.add(l.Bit(low.twice))
	return low, high
}

func add2(l *lowering) { l.sum(2) }
func add3(l *lowering) { l.sum(3) }

func (l *lowering) sum(terms int) {
	var s *adder
	if l.width() == 2 {
		low, high := l.addPairs(l.Const(0), l.Const(0), 0, terms)
		l.result(low.total, high.total)
		s = high
	} else {
		s = l.adder(l.Const(0), l.wants(1) || l.wants(2))
		for i := range terms {
			s.term(i, l.word(i))
		}
		s.carriesIn(terms)
		l.result(s.total)
	}
	l.flag(2, s.twice)
	l.flag(1, s.once)
}

func multiplyAdd(l *lowering) {
	a := l.integer(0)
	b := l.integer(1)
	multiply := l.MulWideU
	if l.intType().Signed {
		multiply = l.MulWideS
	}
	mode := l.which(mod.HI, mod.WIDE)
	if mode == "" {
		s := l.adder(l.Mul(a, b), false)
		s.term(2, l.word(2))
		s.carriesIn(3)
		l.result(s.total)
		return
	}
	// .HI too adds a whole pair, and .X's carry enters at bit 0.
	product := multiply(a, b)
	var lo, hi vec.V
	if c := &l.src[2]; l.wants(1) || c.Neg || c.Not || l.carriesIn(3) {
		low, high := l.addPairs(l.Lo(product), l.Hi(product), 2, 3)
		lo, hi = low.total, high.total
		l.flag(1, high.once)
	} else {
		sum := l.Add64(product, l.Join(l.part(2, 0), l.part(2, 1)))
		lo, hi = l.Lo(sum), l.Hi(sum)
	}
	if mode == mod.HI {
		l.result(hi)
	} else {
		l.result(lo, hi)
	}
}

// carriesIn reports whether source i is a carry that can be set.
func (l *lowering) carriesIn(i int) bool {
	if i < len(l.src) && !l.decorated(i).IsFalse() {
		return true
	}
	l.ignore(mod.X)
	return false
}

// shiftAdd is LEA. The sign on a applies after the shift.
func shiftAdd(l *lowering) {
	a := l.word(0)
	high := l.word(2)
	n := l.word(3)
	if l.has(mod.SX32) {
		high = l.SarBy(a, 31)
	}
	shifted := l.Shl(a, n)
	if l.has(mod.HI) {
		shifted = l.Or(l.Shl(high, n), l.Shr(a, l.Sub(l.Const(32), n)))
	}
	s := l.adder(l.Const(0), l.wants(1))
	s.term(0, shifted)
	s.term(1, l.word(1))
	s.carriesIn(4)
	l.result(s.total)
	l.flag(1, s.once)
}

func absolute(l *lowering) { l.result(l.Abs(l.word(0))) }

func move(l *lowering) {
	l.ignore("SPILL") // It marks a uniform register that ptxas keeps in a vector one for want of room.
	if len(l.src) > 1 && l.src[1].Kind == sass.Imm {
		l.Guard = l.MaskAnd(l.Guard, l.MaskConst(uint32(l.src[1].Imm)*0x11111111))
	}
	l.result(l.words(0, l.width())...)
}

func selectBits(l *lowering) {
	n, p := l.width(), l.predicate(2)
	a, b := l.words(0, n), l.words(1, n)
	for i := range a {
		a[i] = l.Select(p, a[i], b[i])
	}
	l.result(a...)
}

// orderings are the comparisons of integers and of floats alike.
var orderings = map[sass.Mod]vec.FloatCond{
	mod.F: 0, mod.LT: 1, mod.EQ: 2, mod.LE: 3, mod.GT: 4, mod.NE: 5, mod.GE: 6, mod.NUM: 7,
	mod.NAN: 8, mod.LTU: 9, mod.EQU: 10, mod.LEU: 11, mod.GTU: 12, mod.NEU: 13, mod.GEU: 14, mod.T: 15,
}

func (l *lowering) ordering() vec.FloatCond { return choose(l, orderings, 0) }

// ordered compares two words.
func (l *lowering) ordered(cond vec.FloatCond, signed bool, a, b vec.V) vec.M {
	conds := [...]vec.IntCond{1: vec.LtU, vec.Eq, vec.LeU, vec.GtU, vec.Ne, vec.GeU}
	if signed {
		conds = [...]vec.IntCond{1: vec.LtS, vec.Eq, vec.LeS, vec.GtS, vec.Ne, vec.GeS}
	}
	cond &^= vec.Unordered
	switch cond {
	case 0:
		return l.False()
	case vec.Less | vec.Equal | vec.Greater:
		return l.True()
	default:
		return l.Compare(conds[cond], a, b)
	}
}

// orderedAbove compares the high words of two numbers, given the outcome for the words below them.
func (l *lowering) orderedAbove(cond vec.FloatCond, signed bool, a, b vec.V, below vec.M) vec.M {
	return l.MaskOr(l.ordered(cond&^vec.Equal, signed, a, b), l.MaskAnd(l.Compare(vec.Eq, a, b), below))
}

// orderedSources compares the first two sources as numbers of type t.
func (l *lowering) orderedSources(cond vec.FloatCond, t intType) vec.M {
	if t.Bits < 64 {
		return l.ordered(cond, t.Signed, l.word(0), l.word(1))
	}
	return l.orderedAbove(cond, t.Signed, l.part(0, 1), l.part(1, 1), l.ordered(cond, false, l.word(0), l.word(1)))
}

func compareIntegers(l *lowering) {
	cond := l.ordering()
	t := l.intType()
	below := l.predicate(3)
	var holds vec.M
	if t.Bits < 64 && l.has(mod.EX) {
		holds = l.orderedAbove(cond, t.Signed, l.word(0), l.word(1), below)
	} else {
		holds = l.orderedSources(cond, t)
	}
	l.outcomes(holds, l.MaskNot(holds))
}

// extreme returns the minimum in the lanes where least holds, and the maximum in the others.
func (l *lowering) extreme(least vec.M, signed bool, a, b vec.V) vec.V {
	if signed {
		return l.Select(least, l.MinS(a, b), l.MaxS(a, b))
	}
	return l.Select(least, l.MinU(a, b), l.MaxU(a, b))
}

func minMaxIntegers(l *lowering) {
	t, least := l.intType(), l.predicate(2)
	l.refuseFlags()
	if l.carriesIn(3) {
		l.refuse("a second predicate")
	}
	if t.Bits < 64 {
		l.result(l.extreme(least, t.Signed, l.word(0), l.word(1)))
		return
	}
	second := l.MaskXor(l.orderedSources(vec.Less, t), least)
	l.result(l.Select(second, l.word(1), l.word(0)), l.Select(second, l.part(1, 1), l.part(0, 1)))
}
