package jit

import (
	"slices"

	"github.com/doorbell/doorbell/sim/internal/jit/a64"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

var neonMaskLogic = [vec.Kinds]a64.Scalar{
	vec.MaskAnd: a64.AND, vec.MaskOr: a64.ORR, vec.MaskXor: a64.EOR, vec.MaskAndNot: a64.BIC,
}

func (n *neon) combineMasks(id vec.ID, op *vec.Op) {
	n.memory(a64.LDRW, xA, n.mask(op.Args[0]))
	n.memory(a64.LDRW, xB, n.mask(op.Args[1]))
	n.scalar32(neonMaskLogic[op.Kind], xA, xA, xB)
	n.memory(a64.STRW, xA, n.result(id))
}

// neonComparisons has the instruction for each comparison of integers, which takes B first.
var neonComparisons = [...]a64.Vector{
	vec.Eq: a64.CMEQ, vec.Ne: a64.CMEQ, vec.LtS: a64.CMGT, vec.LeS: a64.CMGE, vec.LtU: a64.CMHI, vec.LeU: a64.CMHS,
}

// opposed reports whether NEON has only the opposite of a comparison.
func opposed(op *vec.Op) bool {
	if op.Kind == vec.Compare {
		return vec.IntCond(op.Imm) == vec.Ne
	}
	return vec.FloatCond(op.Imm)&vec.Unordered != 0
}

// compare sets the lanes of d in which a comparison holds, or if it is opposed those in which it fails. It uses v3.
func (a *arm) compare(op *vec.Op, d, x, y a64.Reg) {
	if op.Kind == vec.Compare {
		a.do(neonComparisons[op.Imm], d, y, x)
		return
	}
	cond := vec.FloatCond(op.Imm)
	if opposed(op) {
		cond ^= vec.Less | vec.Equal | vec.Greater | vec.Unordered
	}
	test := func(instruction a64.Vector, d, x, y a64.Reg) {
		if op.Kind == vec.DCompare {
			instruction = instruction.Double()
		}
		a.do(instruction, d, x, y)
	}
	above := a64.FCMGT
	if cond&vec.Equal != 0 {
		above = a64.FCMGE
	}
	switch cond &^ vec.Equal {
	case vec.Greater:
		test(above, d, x, y)
	case vec.Less:
		test(above, d, y, x)
	case vec.Less | vec.Greater:
		test(above, d, x, y)
		test(above, v3, y, x)
		a.do(a64.VORR, d, d, v3)
	default:
		if cond == vec.Equal {
			test(a64.FCMEQ, d, x, y)
		} else {
			a.splat(d, 0)
		}
	}
}

// staysInRows reports whether a mask only selects.
func (n *neon) staysInRows(id vec.ID) bool {
	return !slices.ContainsFunc(n.values[id].uses, func(use vec.ID) bool { return n.ops[use].Kind != vec.Select })
}

// truthRow leaves a mask opposed if its comparison is, since a selection need only swap its choices.
func (n *neon) truthRow(s step) {
	n.compare(s.Op, s.d, s.a, s.b)
	if s.Kind == vec.DCompare && opposed(s.Op) {
		n.unary(a64.MVN, s.d, s.d)
	}
}

// compareToMask gathers piece p's truth values in byte p of each lane, keeps two bits of each byte, and adds the lanes.
func (n *neon) compareToMask(id vec.ID, op *vec.Op) {
	const gathered, lower, upper, weights = v4, v0, v1, v2
	for piece := range n.piecesOf(id) {
		n.pin(piece, op.Args[0], op.Args[1])
		x, y := n.load(op.Args[0], piece), n.load(op.Args[1], piece)
		into := lower
		if piece == 0 {
			into = gathered
		}
		n.compare(op, into, x[0], y[0])
		if !op.Uniform {
			n.compare(op, upper, x[1], y[1])
			n.do(a64.BIT, into, upper, vLaneBits+1)
		}
		if piece > 0 {
			n.shift(a64.SLI, gathered, lower, 8*piece)
		}
		n.unpin()
		n.dropSpent(id, op, piece)
	}
	n.memory(a64.LDRQ, weights, n.constant(0x11111111, 0x22222222, 0x44444444, 0x88888888))
	if opposed(op) {
		n.do(a64.VBIC, gathered, weights, gathered)
	} else {
		n.do(a64.VAND, gathered, weights, gathered)
	}
	n.unary(a64.ADDV, gathered, gathered)
	n.memory(a64.STRS, gathered, n.result(id))
}

// choose is [vec.Select].
func (n *neon) choose(id vec.ID, op *vec.Op) {
	on, off := op.Args[0], op.Args[1]
	mask := op.Args[2]
	if n.inRows[mask] {
		n.chooseByRow(id, op)
		return
	}
	n.memory(a64.LDRS, v4, n.mask(mask))
	for piece := range n.piecesOf(id) {
		n.pin(piece, on, off)
		x, y := n.load(on, piece), n.load(off, piece)
		d := firstHalf(n.claim(id, piece))
		n.spreadMask(d, v4, piece)
		for half := range n.halvesOf(id) {
			n.do(a64.BSL, d+a64.Reg(half), x[half], y[half])
		}
		n.unpin()
		n.dropSpent(id, op, piece)
	}
}

// chooseByRow overwrites whichever argument is spent, for each of which NEON has an instruction.
func (n *neon) chooseByRow(id vec.ID, op *vec.Op) {
	on, off := op.Args[0], op.Args[1]
	mask := op.Args[2]
	if opposed(&n.ops[mask]) {
		on, off = off, on
	}
	for piece := range n.piecesOf(id) {
		n.pin(piece, on, off, mask)
		x, y := n.load(on, piece), n.load(off, piece)
		truth := n.load(mask, piece)
		var dst reg
		switch {
		case n.spent(id, mask):
			dst = n.inherit(id, mask, piece)
		case n.spent(id, off):
			dst = n.inherit(id, off, piece)
		case n.spent(id, on):
			dst = n.inherit(id, on, piece)
		default:
			dst = n.claim(id, piece)
		}
		for half := range n.halvesOf(id) {
			n.blend(firstHalf(dst)+a64.Reg(half), truth[half], x[half], y[half])
		}
		n.unpin()
		n.dropSpent(id, op, piece)
	}
}

func (a *arm) blend(d, truth, on, off a64.Reg) {
	switch d {
	case off:
		a.do(a64.BIT, d, on, truth)
	case on:
		a.do(a64.BIF, d, off, truth)
	default:
		a.copyVector(d, truth)
		a.do(a64.BSL, d, on, off)
	}
}
