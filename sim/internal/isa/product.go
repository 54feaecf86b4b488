package isa

import (
	"sync"

	"github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A product is D = A×B + C, with A of m rows and k columns, and B of 8 columns.
type product struct {
	m, k int
	// bits and accBits are the widths of the elements of A and B, and of C and D.
	bits, accBits int
	// A sparse A leaves out half its columns, and k counts the others. Metadata
	// says which they are; the selector picks the lanes of each quad that hold it.
	sparse   bool
	selector int
}

var productShapes = map[sass.Mod]product{
	mod.Shape884: {m: 8, k: 4}, "8x8x4": {m: 8, k: 4},
	mod.Shape8816: {m: 8, k: 16}, mod.Shape8832: {m: 8, k: 32}, "88128": {m: 8, k: 128},
	mod.Shape1684: {m: 16, k: 4}, "16x8x4": {m: 16, k: 4}, mod.Shape1688: {m: 16, k: 8}, "16x8x8": {m: 16, k: 8},
	mod.Shape16816: {m: 16, k: 16}, "16x8x16": {m: 16, k: 16},
	mod.Shape16832: {m: 16, k: 32}, mod.Shape16864: {m: 16, k: 64},
	"168128": {m: 16, k: 128}, "168256": {m: 16, k: 256},
}

func (l *lowering) product(bits, accBits uint) product {
	p := choose(l, productShapes, product{})
	p.bits, p.accBits = int(bits), int(accBits)
	p.sparse = l.has(mod.SP)
	if p.sparse {
		l.decorated(4) // Its swizzle is only a reuse flag.
		p.k /= 2
		p.selector = int(l.src[len(l.src)-1].Imm)
		if (p.selector+1)*p.metadataLanes() > 4 {
			l.refuse("sparsity selector %d", p.selector)
		}
	}
	if rowBits := p.k * p.bits; rowBits == 0 || rowBits%128 != 0 || rowBits > 256 && bits < 64 {
		l.refuse("this shape and type")
	}
	return p
}

// words counts the registers of A, of B, and of C or D.
func (p product) words() (a, b, c int) {
	const warpBits = 32 * vec.Lanes
	a = p.m * p.k * p.bits / warpBits
	b = 8 * p.k * p.bits / warpBits
	c = p.m * 8 * p.accBits / warpBits
	if p.sparse {
		b *= 2
	}
	return a, b, c
}

// slot numbers the two bits of a row's metadata that place its kth element.
// The same two bits serve a pair of nibbles, or half of a TF32.
func (p product) slot(k int) int { return k * p.bits / min(max(p.bits, 8), 16) }

func (p product) metadataLanes() int { return p.slot(p.k) / 8 }

// outputs is how many elements of D each lane has. Element i lies in row quad+i/2*8, and column lane%4*2+i%2.
func (p product) outputs() int { return p.m / 4 }

// fragments is a product's registers, of one word each or for doubles of two.
type fragments struct {
	product
	l       *lowering
	a, b, c []vec.V // the metadata follows c
}

func (l *lowering) fragments(p product, in []vec.V) fragments {
	a, b, _ := p.words()
	return fragments{p, l, in[:a], in[a : a+b], in[a+b:]}
}

// An unpacker takes the element at some position in a register's words, in the form that a product needs.
type unpacker func(words []vec.V, position int) vec.V

// locate finds element k of a row of A, or of a column of B. It returns the element's
// register among those of the row, its lane in the quad, and its position in the register.
func (f fragments) locate(k int) (register int, lane uint32, position int) {
	perLane := max(32/f.bits, 1)
	return k / (4 * perLane), uint32(k / perLane % 4), k % perLane
}

// left is the kth element of the row of A that output i needs.
func (f fragments) left(i, k int, unpack unpacker) vec.V {
	register, holder, position := f.locate(k)
	words := f.a[(register*f.m/8+i/2)*max(f.bits/32, 1):]
	return f.l.Shuffle(unpack(words, position), f.l.perLane(func(lane uint32) uint32 { return lane&^3 + holder }))
}

// right is the kth element of the column of B that output i needs.
func (f fragments) right(i, k int, unpack unpacker) vec.V {
	if !f.sparse {
		return f.column(i, k, unpack)
	}
	l, slot := f.l, f.slot(k)
	holder, shift := slot/8, slot%8*2+i/2*16
	if f.bits <= 8 {
		holder, shift = slot/16*2+i/2, slot%16*2
	}
	holder += f.selector * f.metadataLanes()
	index := l.Shuffle(f.c[len(f.c)-1], l.perLane(func(lane uint32) uint32 { return lane&^3 + uint32(holder) }))
	candidate := func(n int) vec.V { // This is one of the four slots of its group.
		return f.column(i, (slot/2*4+n)*min(max(f.bits, 8), 16)/f.bits+k%max(8/f.bits, 1), unpack)
	}
	odd, far := l.NonZero(l.mask(index, 1<<shift)), l.NonZero(l.mask(index, 2<<shift))
	return l.Select(far, l.Select(odd, candidate(3), candidate(2)), l.Select(odd, candidate(1), candidate(0)))
}

func (f fragments) column(i, k int, unpack unpacker) vec.V {
	register, holder, position := f.locate(k)
	words := f.b[register*max(f.bits/32, 1):]
	shuffle := f.l.ShuffleQuad
	if f.bits == 64 {
		shuffle = f.l.Shuffle
	}
	elements := unpack(words, position)
	return shuffle(elements, f.l.perLane(func(lane uint32) uint32 { return (lane%4*2+uint32(i%2))*4 + holder }))
}

// factor returns the words of source i, with its sign applied to each element. Only floats have a sign.
func (l *lowering) factor(i, count, bits int) []vec.V {
	o, words := l.decorated(i), make([]vec.V, count)
	for n := range words {
		words[n] = l.wholeWord(i, n)
		if bits == 64 && n%2 == 1 {
			words[n] = l.Hi(l.DSign(l.Join(words[n-1], words[n]), o.Abs, o.Neg))
		} else if bits < 64 && o.Neg {
			words[n] = l.negateElements(words[n], bits)
		}
	}
	return words
}

// negateElements flips the sign of each float in a word.
func (l *lowering) negateElements(word vec.V, bits int) vec.V {
	return l.Xor(word, l.Const(uint32(allBits/(uint64(1)<<bits-1))<<(bits-1)))
}

// products holds the call for each kind of product, by a key that says all that its code depends on.
var products sync.Map

// multiply runs a product. build makes its call the first time that the key is seen.
// The call's inputs are A, B and C, then any scales, and last any metadata.
func multiply[K comparable](l *lowering, p product, key K, build func(inputs int) vec.Func, scales ...vec.V) {
	type fullKey struct {
		product
		key K
	}
	a, b, c := p.words()
	var in []vec.V
	for i, count := range [...]int{a, b, c} {
		in = append(in, l.factor(i, count, p.bits)...)
	}
	accumulates := l.predicate(3) // Where it fails, the sums start from zero.
	for i := a + b; i < len(in); i++ {
		in[i] = l.Select(accumulates, in[i], l.Const(0))
	}
	in = append(in, scales...)
	if p.sparse {
		in = append(in, l.wholeWord(4, 0))
	}
	if l.refused != "" || len(l.mods) > 0 {
		return
	}
	call, known := products.Load(fullKey{p, key})
	if !known {
		call, _ = products.LoadOrStore(fullKey{p, key}, build(len(in)))
	}
	f, _ := call.(vec.Func)
	l.result(l.InnerProduct(f, c, in...)...)
}

// accumulate is multiply for a product in which each output is a function of its own.
func accumulate[K comparable](l *lowering, p product, key K, output func(f fragments, i int) []vec.V) {
	multiply(l, p, key, func(inputs int) vec.Func {
		return newRoutine(inputs, func(l *lowering, in []vec.V) []vec.V {
			return eachOutput(output)(l.fragments(p, in))
		}).run
	})
}

func eachOutput(output func(f fragments, i int) []vec.V) func(fragments) []vec.V {
	return func(f fragments) (d []vec.V) {
		for i := range f.outputs() {
			d = append(d, output(f, i)...)
		}
		return d
	}
}

// doubleProduct is a chain of fused multiply-adds in the order of k.
func doubleProduct(l *lowering) {
	r := l.rounding()
	accumulate(l, l.product(64, 64), r, func(f fragments, i int) []vec.V {
		l := f.l
		lo, hi := func(w []vec.V, _ int) vec.V { return w[0] }, func(w []vec.V, _ int) vec.V { return w[1] }
		sum := l.Join(f.c[2*i], f.c[2*i+1])
		for k := range f.k {
			sum = l.DFma(l.Join(f.left(i, k, lo), f.left(i, k, hi)), l.Join(f.right(i, k, lo), f.right(i, k, hi)), sum, r)
		}
		return []vec.V{l.Lo(sum), l.Hi(sum)}
	})
}

// integerTypes are those of a product's factors.
type integerTypes struct {
	a, b     intType
	saturate bool
	stepBits int // So many bits of a stored row of A are summed exactly.
}

func (l *lowering) integerTypes() integerTypes {
	t := integerTypes{l.intType(), l.intType(), l.has(mod.SAT), 128}
	if l.Arch.Has(feature.WholeIntegerProducts) {
		t.stepBits = 256
	}
	if t.a.Bits != t.b.Bits {
		l.refuse("types of two widths")
	}
	return t
}

func integerProduct(l *lowering) {
	t := l.integerTypes()
	accumulate(l, l.product(t.a.Bits, 32), t, t.sum)
}

// sum wraps, or under .SAT clamps after each step along a row.
func (t integerTypes) sum(f fragments, i int) []vec.V {
	l := f.l
	as := func(t intType) unpacker {
		return func(w []vec.V, position int) vec.V { return l.field(w[0], t, uint32(position)) }
	}
	total, part := f.c[i], l.Const(0)
	for k := range f.k {
		part = l.Add(part, l.Mul(f.left(i, k, as(t.a)), f.right(i, k, as(t.b))))
		if (k+1)*f.bits%t.stepBits != 0 && k+1 < f.k {
			continue
		}
		before := total
		total = l.Add(before, part)
		if t.saturate {
			total = l.saturatingSum(total, before, part)
		}
		part = l.Const(0)
	}
	return []vec.V{total}
}

func bitProduct(l *lowering) {
	l.ignore(mod.POPC)
	op := l.which(mod.AND, mod.XOR)
	accumulate(l, l.product(1, 32), op, countedBits(op))
}

func countedBits(op sass.Mod) func(f fragments, i int) []vec.V {
	return func(f fragments, i int) []vec.V {
		total := f.c[i]
		join := f.l.And
		whole := func(w []vec.V, _ int) vec.V { return w[0] }
		if op == mod.XOR {
			join = f.l.Xor
		}
		for k := 0; k < f.k; k += 32 {
			total = f.l.Add(total, f.l.OnesCount(join(f.left(i, k, whole), f.right(i, k, whole))))
		}
		return []vec.V{total}
	}
}
