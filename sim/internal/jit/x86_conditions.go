package jit

import (
	"slices"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// conditions keeps the masks that were used last in AVX-512's mask registers, a pair for each.
// A comparison that only selects then never goes through memory.
type conditions struct {
	pairs [maskPairs]maskPair
	clock int
}

type maskPair struct {
	id vec.ID // zero if free
	// unstored says that the value's home does not have it.
	unstored bool
	used     int
}

const (
	maskPairs = 3
	// idleLanes stands for the mask of the lanes that do not run.
	idleLanes vec.ID = -1
)

func (c *conditions) find(id vec.ID) int {
	return slices.IndexFunc(c.pairs[:], func(p maskPair) bool { return p.id == id })
}

func (c *conditions) touch(pair int) reg {
	c.clock++
	c.pairs[pair].used = c.clock
	return firstMaskReg + reg(2*pair)
}

// claimPair gives a mask two registers, and returns the first.
func (g *x86) claimPair(id vec.ID, unstored bool) reg {
	oldest := 0
	for i := range g.pairs {
		p := &g.pairs[i]
		if p.id > 0 && len(g.values[p.id].uses) == 0 {
			*p = maskPair{}
		}
		if p.used < g.pairs[oldest].used {
			oldest = i
		}
	}
	g.evictPair(oldest)
	g.pairs[oldest] = maskPair{id: id, unstored: unstored}
	return g.touch(oldest)
}

func (g *x86) evictPair(pair int) {
	if p := g.pairs[pair]; p.unstored && len(g.values[p.id].uses) > 0 {
		g.storePair(p.id, firstMaskReg+reg(2*pair))
	}
	g.pairs[pair] = maskPair{}
}

func (g *x86) evictMasks() {
	for pair := range g.pairs {
		g.evictPair(pair)
	}
}

func (g *x86) storePair(id vec.ID, first reg) {
	g.vex(kunpckwd, 1, k1, first+reg(g.piecesOf(id)-1), first.op())
	g.vex(kmovdOut, 0, rcx, 0, k1.op()) // a general register's store is forwarded sooner
	g.scalar(store32, rcx, g.result(id))
}

// maskRegister brings a piece of a mask into a mask register.
func (g *x86) maskRegister(id vec.ID, piece int) reg {
	pieces := g.pieces()
	if id != idleLanes {
		pieces = g.piecesOf(id)
	}
	if pair := g.find(id); pair >= 0 {
		return g.touch(pair) + reg(piece%pieces)
	}
	first := g.claimPair(id, false)
	for p := range reg(pieces) {
		if id != idleLanes {
			g.vex(kmovwLoad, 0, first+p, 0, g.mask(id).plus(2*int(p)))
			continue
		}
		g.vex(kmovwLoad, 0, first+p, 0, activeWord.plus(2*int(p)))
		g.vex(knotw, 0, first+p, 0, (first + p).op())
	}
	return first + reg(piece%pieces)
}

// choose selects on in the lanes where a mask holds, and off in the others.
func (g *x86) choose(dst, off reg, on operand, mask vec.ID, piece int) {
	if g.avx512() {
		g.evex(vpblendmd, decoration{mask: g.maskRegister(mask, piece)}, dst, off, on)
		return
	}
	g.conditionFrom(g.mask(mask), piece)
	g.blend(dst, off, on, 0)
}
