package isa

import (
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// floatProduct is HMMA and QMMA. The device's generation picks the adder, whatever the code's target.
// Vector code serves while every term is finite and of moderate size, and [fp.Tensor.Dot] otherwise.
func floatProduct(l *lowering) {
	acc, a := l.format(fp.F32), l.format(fp.F16)
	t := fp.NewTensor(int(l.Arch), a, l.format(a), acc)
	p := l.product(elementBits(a), acc.Bits())
	multiply(l, p, t, func(inputs int) vec.Func {
		program := func(outputs func(tensorCore) []vec.V) *routine {
			return newRoutine(inputs, func(l *lowering, in []vec.V) []vec.V {
				core := tensorCore{l.fragments(p, in), t}
				return core.packed(outputs(core))
			})
		}
		quick, exact := program(tensorCore.quickly), program(tensorCore.exactly)
		return func(c *vec.Call) error {
			if ok, err := quick.try(c); ok {
				return err
			}
			return exact.run(c)
		}
	})
}

// elementBits is the room that a format takes in a fragment.
func elementBits(f fp.Format) uint {
	if f == fp.TF32 {
		return 32
	}
	return f.Bits()
}

type tensorCore struct {
	fragments
	fp.Tensor
}

// code unpacks an element's bits. A TF32's are the top of its word; the rest are ignored.
func (t tensorCore) code(f fp.Format) unpacker {
	return func(w []vec.V, position int) vec.V {
		room := uint32(elementBits(f))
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

// Stand-ins for the exponents of zero and of what is not finite, which no sum with another exponent can disguise.
const (
	noExponent      = -1000
	endlessExponent = 4000
)

// moderate bounds the exponents at which products and their sums are normal FP32 numbers.
const moderate = 100

// exponent is that of x, an FP32 value that came from format f.
func (t tensorCore) exponent(x vec.V, f fp.Format) vec.V {
	l := t.l
	size := l.FAbs(x)
	e := l.MaxS(l.plus(l.ShrBy(size, 23), -127), l.number(int32(1-f.Bias())))
	e = l.Select(l.Compare(vec.GeS, size, l.Const(exponentBits)), l.Const(endlessExponent), e)
	return l.Select(l.is(size, 0), l.number(noExponent), e)
}

// quickly decides in the lanes that it cannot serve.
func (t tensorCore) quickly() []vec.V {
	l, d, trouble := t.l, make([]vec.V, t.outputs()), t.l.False()
	for i := range d {
		d[i] = t.accumulator(i)
	}
	for first := 0; first < t.k; first += t.Chunk {
		end := min(first+t.Chunk, t.k)
		tops := t.largestExponents(d, first, end)
		for i, top := range tops {
			tops[i] = l.MaxS(top, l.number(int32(max(t.Floor, -moderate))))
			tiny := l.MaskAnd(l.Compare(vec.GtS, top, l.number(noExponent/2)), l.Compare(vec.LtS, top, l.number(-moderate)))
			trouble = l.MaskOr(trouble, l.MaskOr(tiny, l.Compare(vec.GtS, top, l.Const(moderate))))
		}
		sums, overflow := t.alignedSums(d, tops, first, end)
		trouble = l.MaskOr(trouble, overflow)
		for i := range d {
			d[i] = t.round(sums[i], tops[i])
		}
	}
	l.Decide(trouble)
	return d
}

func (t tensorCore) value(f fp.Format) unpacker {
	return func(w []vec.V, position int) vec.V { return t.l.widen(t.code(f)(w, position), f) }
}

func (t tensorCore) largestExponents(c []vec.V, first, end int) []vec.V {
	l, tops := t.l, make([]vec.V, len(c))
	of := func(f fp.Format) unpacker {
		return func(w []vec.V, position int) vec.V { return t.exponent(t.value(f)(w, position), f) }
	}
	for i := range tops {
		tops[i] = t.exponent(l.widen(c[i], t.Acc), t.Acc)
	}
	for k := first; k < end; k++ {
		for i := range tops {
			tops[i] = l.MaxS(tops[i], l.Add(t.left(i, k, of(t.A)), t.right(i, k, of(t.B))))
		}
	}
	return tops
}

// power is 2^(e+n) as FP32.
func (l *lowering) power(e vec.V, n int) vec.V { return l.ShlBy(l.plus(e, int32(n+127)), 23) }

// alignedSums adds each output's terms in units of 2^(top-Kept). A term is below 2^(Kept+2), so eight
// of them and the accumulator fit a word; more might not, and so go into the total eight at a time.
func (t tensorCore) alignedSums(c, tops []vec.V, first, end int) (sums []vec.V, overflow vec.M) {
	l, overflow := t.l, t.l.False()
	aligned := func(i int, term vec.V) vec.V { return l.FloatToInt(l.times(term, l.power(l.Neg(tops[i]), t.Kept))) }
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
	scaled := func(r fp.Round) vec.V { return l.times(l.IntToFloat(sum, r), l.power(top, -t.Kept)) }
	d := scaled(fp.Zero)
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
