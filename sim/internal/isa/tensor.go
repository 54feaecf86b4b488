package isa

import (
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// floatProduct is HMMA and QMMA. The device's generation picks the adder, whatever the code's target.
// Vector code serves while every term is a NaN or of moderate size, and [fp.Tensor.Dot] otherwise.
func floatProduct(l *lowering) {
	acc, a := l.format(fp.F32), l.format(fp.F16)
	t := fp.NewTensor(int(l.Arch), a, l.format(a), acc)
	p := l.product(elementBits(a), acc.Bits())
	multiply(l, p, t, func(inputs int) vec.Func {
		tries := []*routine{
			floatRoutine(p, t, inputs, tensorCore.quickly), floatRoutine(p, t, inputs, tensorCore.aroundNaNs),
		}
		exact := floatRoutine(p, t, inputs, tensorCore.exactly)
		return func(c *vec.Call) error {
			for _, r := range tries {
				if ok, err := r.try(c); ok {
					return err
				}
			}
			return exact.run(c)
		}
	})
}

// floatRoutine is one way to compute a product of floats.
func floatRoutine(p product, t fp.Tensor, inputs int, outputs func(tensorCore) []vec.V) *routine {
	return newRoutine(inputs, func(l *lowering, in []vec.V) []vec.V {
		core := tensorCore{l.fragments(p, in), t}
		return core.packed(outputs(core))
	})
}

// elementBits is the room that a format takes in a fragment.
func elementBits(f fp.Format) uint {
	if f == fp.TF32 {
		return 32
	}
	return max(f.Bits(), 8)
}

type tensorCore struct {
	fragments
	fp.Tensor
}

// code returns an unpacker of an element's bits. A TF32 lies at the top of its word, and the rest is ignored.
// An element of 6 or 4 bits has its sign in bit 5 of its byte.
func (t tensorCore) code(f fp.Format) unpacker {
	return func(w []vec.V, position int) vec.V {
		room := uint32(elementBits(f))
		if f.Saturates() {
			return t.l.mask(t.l.ShrBy(w[0], 8*uint32(position)+6-uint32(f.Bits())), 1<<f.Bits()-1)
		}
		return t.l.ShrBy(t.l.field(w[0], intType{Bits: uint(room)}, uint32(position)), room-uint32(f.Bits()))
	}
}

func (t tensorCore) accumulator(i int) vec.V {
	perWord := 32 / t.accBits
	return t.code(t.Acc)(t.c[i/perWord:], i%perWord)
}

func (t tensorCore) packed(d []vec.V) []vec.V {
	if t.accBits == 32 {
		return d
	}
	return []vec.V{t.l.Or(d[0], t.l.ShlBy(d[1], 16)), t.l.Or(d[2], t.l.ShlBy(d[3], 16))}
}

func (t tensorCore) exactly() (d []vec.V) {
	for i := range t.outputs() {
		in := []vec.V{t.accumulator(i)}
		for k := range t.k {
			in = append(in, t.left(i, k, t.code(t.A)), t.right(i, k, t.code(t.B)))
		}
		d = append(d, t.l.Call(t.l.True(), eachLane(func(c *vec.Call, lane int) error {
			var a, b [32]uint32
			for k := range t.k {
				a[k], b[k] = c.In(1 + 2*k)[lane], c.In(2 + 2*k)[lane]
			}
			c.Out(0)[lane] = t.Dot(a[:t.k], b[:t.k], c.In(0)[lane])
			return nil
		}), 1, in...)...)
	}
	return d
}

// moderate bounds the exponents at which products and their sums are normal FP32 numbers.
const moderate = 100

// An element's key is its exponent field, plus nonZeroKey unless the element is zero. So the largest
// sum of two keys gives the largest exponent of a product, or else one far below noExponent.
const (
	nonZeroKey = 1 << 12
	noExponent = -1000
)

// quickly computes a product in vector code. It raises the routine's decision in the lanes that it cannot serve.
func (t tensorCore) quickly() []vec.V {
	l, d := t.l, make([]vec.V, t.outputs())
	for i := range d {
		d[i] = t.accumulator(i)
	}
	trouble := l.MaskOr(t.notFinite(t.a, t.A), t.notFinite(t.b, t.B))
	// Both ends of the range are tested once. Taken from -moderate, a tiny exponent is a small unsigned number.
	highest, tiniest := l.Const(0), l.Const(allBits)
	for first := 0; first < t.k; first += t.Chunk {
		end := min(first+t.Chunk, t.k)
		tops := t.largestExponents(d, first, end)
		for i, top := range tops {
			highest, tiniest = l.MaxS(highest, top), l.MinU(tiniest, l.Sub(l.number(-moderate), top))
			tops[i] = l.MaxS(top, l.number(int32(max(t.Floor, -moderate))))
		}
		sums, overflow := t.alignedSums(d, tops, first, end)
		trouble = l.MaskOr(trouble, overflow)
		for i := range d {
			d[i] = t.round(sums[i], tops[i])
		}
	}
	tooLarge := l.Compare(vec.GtS, highest, l.Const(moderate))
	extreme := l.MaskOr(tooLarge, l.Compare(vec.LtU, tiniest, l.Const(-noExponent-moderate)))
	l.Decide(l.MaskOr(trouble, extreme))
	return d
}

// notFinite holds where some element of the words is an infinity or a NaN: its magnitude then carries into its sign.
func (t tensorCore) notFinite(words []vec.V, f fp.Format) vec.M {
	if f.Saturates() {
		return t.l.False()
	}
	each := elementStarts(f)
	l, carries := t.l, t.l.Const(0)
	for _, w := range words {
		carries = l.Or(carries, l.Add(l.mask(w, each*uint32(f.NaN())), l.Const(each*uint32(f.Sign()-f.Inf()))))
	}
	return l.NonZero(l.mask(carries, each*uint32(f.Sign())))
}

func (t tensorCore) value(f fp.Format) unpacker {
	return func(w []vec.V, position int) vec.V { return t.l.Bare(t.l.widen(t.code(f)(w, position), f)) }
}

// keys unpacks an element's key, or if paired those of both halves of its word.
func (t tensorCore) keys(f fp.Format, paired bool) unpacker {
	return func(w []vec.V, position int) vec.V {
		l := t.l
		x := w[0]
		each := uint32(0x10001)
		if !paired {
			x, each = t.code(f)(w, position), 1
		}
		magnitude := l.mask(x, each*uint32(f.NaN()))
		nonZero := l.Add(magnitude, l.Const(each*uint32(f.NaN()))) // The answer lands in the sign bit.
		nonZero = l.ShrBy(l.ShlBy(nonZero, 13-min(uint32(f.Bits()), 13)), max(uint32(f.Bits()), 13)-13)
		field := l.mask(l.ShrBy(magnitude, uint32(f.Frac())), each*uint32(f.NaN()>>f.Frac()))
		return l.Or(l.MaxHalves(field, l.Const(each)), l.mask(nonZero, each*nonZeroKey))
	}
}

func (t tensorCore) largestExponents(c []vec.V, first, end int) []vec.V {
	l, tops := t.l, make([]vec.V, len(c))
	paired, step := t.bits == 16 && !t.sparse, 1
	if paired {
		step = 2
	}
	for k := first; k < end; k += step {
		for i := range tops {
			sum := l.Add(t.left(i, k, t.keys(t.A, paired)), t.right(i, k, t.keys(t.B, paired)))
			if k > first {
				sum = l.MaxHalves(tops[i], sum)
			}
			tops[i] = sum
		}
	}
	for i, keys := range tops {
		top := l.plus(l.ShrBy(l.MaxHalves(keys, l.ShlBy(keys, 16)), 16), int32(-2*nonZeroKey-t.A.Bias()-t.B.Bias()))
		size := l.FAbs(l.widen(c[i], t.Acc))
		own := l.plus(l.ShrBy(size, 23), -127)
		if t.Acc != fp.F32 { // An FP32 subnormal is tiny either way.
			own = l.MaxS(own, l.number(int32(1-t.Acc.Bias())))
		}
		tops[i] = l.Select(l.NonZero(size), l.MaxS(top, own), top)
	}
	return tops
}

// alignedSums adds each output's terms in units of 2^(top-Kept). A term is below 2^(Kept+2), so eight
// of them and the accumulator fit a word; more might not, and so go into the total eight at a time.
func (t tensorCore) alignedSums(c, tops []vec.V, first, end int) (sums []vec.V, overflow vec.M) {
	l, overflow := t.l, t.l.False()
	aligned := func(i int, term vec.V) vec.V {
		return l.FloatToInt(l.times(term, l.ShlBy(l.Sub(l.number(int32(t.Kept+127)), tops[i]), 23)))
	}
	for i := range c {
		sums = append(sums, aligned(i, l.widen(c[i], t.Acc)))
	}
	for group := first; group < end; group += 8 {
		before := append([]vec.V(nil), sums...)
		for k := group; k < min(group+8, end); k++ {
			for i := range sums {
				sums[i] = l.Add(sums[i], aligned(i, l.times(t.left(i, k, t.value(t.A)), t.right(i, k, t.value(t.B)))))
			}
		}
		for i := 0; group > first && i < len(sums); i++ {
			added := l.Sub(sums[i], before[i])
			overflow = l.MaskOr(overflow, l.overflowed(sums[i], before[i], added))
		}
	}
	return sums, overflow
}

func (t tensorCore) round(sum, top vec.V) vec.V {
	l := t.l
	scaled := func(r fp.Round) vec.V {
		return l.times(l.IntToFloat(sum, r), l.ShlBy(l.plus(top, int32(127-t.Kept)), 23))
	}
	d := l.Bare(scaled(fp.Zero))
	if t.Coarse {
		d = l.mask(d, uint32(allBits)<<(23-t.Kept))
	} else if t.Acc == fp.F16 {
		d = l.forNarrowing(fp.Nearest, scaled)
	}
	if t.Acc == fp.F16 {
		d = l.FloatToHalf(d, fp.Nearest)
		return l.Select(l.is(d, 0x8000), l.Const(0), d)
	}
	return d
}
