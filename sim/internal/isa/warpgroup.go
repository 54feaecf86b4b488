package isa

import (
	"slices"

	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/internal/warpgroup"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A warp's share of wgmma is a row of ordinary products, one for each 8 columns of B, and its fragments lie in
// the registers as theirs do. It is computed when it issues. The verifier and the checker find who relies on that.

// A groupProduct is all that the code for a kind of wgmma depends on, whatever its number of columns.
type groupProduct struct {
	product
	a, b warpgroup.Factor
	// Floats have an adder, and integers of 8 bits have types.
	adder    fp.Tensor
	integers integerTypes
}

// multiplyInGroup is HGMMA, QGMMA, IGMMA and BGMMA. The executor closes their groups.
func multiplyInGroup(l *lowering) {
	operands := warpgroup.ProductOf(l.inst)
	g := l.groupProduct(&operands)
	accumulates := l.predicate(operands.Accumulates)
	if l.refused != "" || operands.Columns == 0 {
		return
	}
	in := l.groupFactors(&g, &operands)
	sums := int(l.dst[0].Count)
	for n := range sums {
		in = append(in, l.Select(accumulates, l.wholeWord(operands.C, n), l.Const(0)))
	}
	if g.sparse {
		in = append(in, l.wholeWord(operands.Metadata, 0))
	}
	l.result(l.Product(g.multiplier().run, sums, in...)...)
}

func (l *lowering) groupProduct(operands *warpgroup.Product) groupProduct {
	const rowBits = 256 // of A as it is stored, in every shape
	g := groupProduct{product: product{m: 16, accBits: 32, sparse: l.has(mod.SP)}}
	l.mods = l.mods[1:] // The shape says nothing that the operands do not.
	l.decorated(0)
	g.a, g.b = warpgroup.Factors(l.inst)
	switch l.inst.Op {
	case sass.BGMMA:
		l.ignore(mod.AND, mod.POPC)
		g.bits = 1
	case sass.IGMMA:
		g.bits, g.integers = 8, l.integerTypes()
	default:
		acc, a := l.format(fp.F32), l.format(fp.F16)
		g.adder = fp.NewGroupTensor(a, l.format(a), acc)
		g.bits, g.accBits = int(elementBits(a)), int(acc.Bits())
	}
	g.k = rowBits / g.bits
	if operands.Selector != warpgroup.Absent {
		g.selector = int(l.src[operands.Selector].Imm)
	}
	switch {
	case g.sparse && (g.selector+1)*g.metadataLanes() > 4:
		l.refuse("sparsity selector %d", g.selector)
	case (g.a.Transposed || g.b.Transposed) && g.bits != 16:
		l.refuse("transposed elements of %d bits", g.bits)
	}
	return g
}

// groupFactors gives the words of A, and then those of B for each 8 columns.
func (l *lowering) groupFactors(g *groupProduct, operands *warpgroup.Product) []vec.V {
	wordsOfA, wordsOfB, _ := g.words()
	pair := func(first int) []vec.V {
		return []vec.V{l.part(operands.Descriptors, first), l.part(operands.Descriptors, first+1)}
	}
	tiles := new(warp.Tiles)
	tiles.B = warp.Tile{Across: uint32(operands.Columns / 8), Deep: uint32(wordsOfB), Transposed: g.b.Transposed}
	if operands.A == warpgroup.Absent {
		tiles.A = warp.Tile{Across: 2, Deep: 2, Transposed: g.a.Transposed}
		words := l.LoadTiles(tiles, slices.Concat(pair(warpgroup.DescriptorOfA), pair(warpgroup.DescriptorOfB)))
		words[1], words[2] = words[2], words[1] // In a fragment, M varies faster than K.
		return words
	}
	words := make([]vec.V, wordsOfA)
	for n := range words {
		words[n] = l.wholeWord(operands.A, n)
	}
	none := []vec.V{l.Const(0), l.Const(0)}
	return append(words, l.LoadTiles(tiles, slices.Concat(none, pair(warpgroup.DescriptorOfB)))...)
}
