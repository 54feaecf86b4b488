package jit

import "github.com/doorbell/doorbell/sim/internal/vec"

var maskLogic = [vec.Kinds]scalarOp{vec.MaskAnd: and32, vec.MaskOr: or32, vec.MaskXor: xor32}

func (g *x86) computeMask(id vec.ID, op *vec.Op) {
	switch op.Kind {
	case vec.Compare, vec.FCompare:
		if g.avx512() {
			g.compareWide(id, op)
			return
		}
		g.compareNarrow(id, op)
	case vec.MaskAndNot:
		g.scalar(load32, rax, g.mask(op.Args[1]))
		g.vex(andn, 0, rax, rax, g.mask(op.Args[0]))
	default:
		g.scalar(load32, rax, g.mask(op.Args[0]))
		g.scalar(maskLogic[op.Kind], rax, g.mask(op.Args[1]))
	}
	g.scalar(store32, rax, g.result(id))
}

var intPredicates = [...]struct {
	op        vectorOp
	predicate byte
}{
	vec.Eq: {vpcmpd, 0}, vec.Ne: {vpcmpd, 4}, vec.LtS: {vpcmpd, 1}, vec.LeS: {vpcmpd, 2},
	vec.LtU: {vpcmpud, 1}, vec.LeU: {vpcmpud, 2},
}

func (g *x86) compareWide(id vec.ID, op *vec.Op) {
	compare, predicate := vcmpps, floatPredicates[op.Imm]
	if op.Kind == vec.Compare {
		compare, predicate = intPredicates[op.Imm].op, intPredicates[op.Imm].predicate
	}
	selects := g.onlySelects(id)
	first := g.claimPair(id, selects)
	for piece := range g.piecesOf(id) {
		x, y := g.pair(compare, op.Args[0], op.Args[1], piece, false)
		g.vector(compare, first+reg(piece), x, y, predicate)
		g.unpin()
	}
	if !selects {
		g.storePair(id, first)
	}
}

// compareNarrow leaves the mask in eax. AVX2 compares integers for equal and for signed greater only.
func (g *x86) compareNarrow(id vec.ID, op *vec.Op) {
	cond := vec.IntCond(op.Imm)
	a, b := op.Args[0], op.Args[1]
	integers := op.Kind == vec.Compare
	if integers && (cond == vec.LtS || cond == vec.LtU) {
		a, b = b, a
	}
	for piece := range g.piecesOf(id) {
		switch x, y := g.pair(vcmpps, a, b, piece, false); {
		case !integers:
			g.conditionOf(vcmpps, x, y, floatPredicates[op.Imm])
		case cond == vec.Eq, cond == vec.Ne:
			g.conditionOf(vpcmpeqd, x, y)
		case cond == vec.LtS, cond == vec.LeS:
			g.conditionOf(vpcmpgtd, x, y)
		default:
			g.vector(vpminud, t0, x, y)
			g.conditionOf(vpcmpeqd, t0, x.op())
		}
		g.unpin()
		if piece == 0 {
			g.conditionTo(rax)
			continue
		}
		g.conditionTo(rcx)
		g.shiftLeft32(rcx, piece*g.pieceLanes())
		g.scalar(or32, rax, rcx.op())
	}
	if op.Uniform {
		g.multiply32(rax, rax.op(), 0x01010101)
	}
	if integers && (cond == vec.Ne || cond == vec.LeS || cond == vec.LtU) {
		g.immediate(xorImm, rax, vec.AllLanes)
	}
}
