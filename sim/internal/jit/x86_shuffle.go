package jit

import (
	"slices"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

func (g *x86) shuffle(id vec.ID, op *vec.Op) {
	x, lanes := op.Args[0], op.Args[1]
	if g.broadcastFirsts(id, op) || g.shuffleInQuads(id, op) {
		return
	}
	if lane := &g.ops[lanes]; lane.Kind == vec.Const {
		row, borrowed := g.row(x)
		g.vector(vpbroadcastd, g.claim(id, 0), 0, row.plus(int(lane.Imm%vec.Lanes*4)))
		if borrowed {
			g.giveRows(row)
		}
		return
	}
	if g.avx512() {
		for piece := range g.piecesOf(id) {
			low, high := g.register(x, 0), g.register(x, 1)
			g.peek(lanes, piece)
			dst := g.claim(id, piece)
			g.move(dst, g.peek(lanes, piece))
			g.vector(vpermi2d, dst, low, high.op())
			g.unpin()
		}
		return
	}
	row, borrowed := g.row(x)
	for piece := range g.piecesOf(id) {
		index := g.register(lanes, piece)
		if table := &g.ops[lanes]; table.Kind == vec.Table {
			g.shuffleKnown(g.claim(id, piece), index, row, g.prog.Tables[table.Imm][8*piece:][:8])
			g.unpin()
			continue
		}
		for from, t := range []reg{t1, t2, t3, t4} {
			g.vector(vpermd, t, index, g.piece(row, from))
		}
		g.shift(left, t0, index, 31-3)
		g.blend(t1, t1, t2.op(), 0)
		g.blend(t3, t3, t4.op(), 0)
		g.shift(left, t0, index, 31-4)
		g.blend(g.claim(id, piece), t1, t3.op(), 0)
		g.unpin()
	}
	if borrowed {
		g.giveRows(row)
	}
}

// broadcastFirsts serves a shuffle in which each piece takes some piece's first lane, and reports whether it was one.
func (g *x86) broadcastFirsts(id vec.ID, op *vec.Op) bool {
	var sources [maxPieces]int
	for piece := range g.piecesOf(id) {
		lanes := &g.ops[op.Args[1]]
		lane := lanes.Imm
		if lanes.Kind == vec.Table {
			named := g.prog.Tables[lanes.Imm][piece*g.pieceLanes():][:g.pieceLanes()]
			lane = named[0]
			if slices.Min(named) != slices.Max(named) {
				return false
			}
		} else if lanes.Kind != vec.Const {
			return false
		}
		if int(lane)%g.pieceLanes() != 0 {
			return false
		}
		sources[piece] = int(lane%vec.Lanes) / g.pieceLanes()
	}
	for piece := range g.piecesOf(id) {
		from := g.peek(op.Args[0], sources[piece])
		from.broadcast = false
		g.vector(vpbroadcastd, g.claim(id, piece), 0, from)
		g.unpin()
	}
	return true
}

// shuffleInQuads serves a shuffle that moves the lanes of each group of four alike, and reports whether it was one.
func (g *x86) shuffleInQuads(id vec.ID, op *vec.Op) bool {
	lanes := &g.ops[op.Args[1]]
	if lanes.Kind != vec.Table || op.Uniform {
		return false
	}
	table, order := g.prog.Tables[lanes.Imm], byte(0)
	for l, from := range table {
		if from != uint32(l&^3)+table[l%4]%4 {
			return false
		}
		order |= byte(from % 4 << (l % 4 * 2))
	}
	for piece := range g.pieces() {
		from := g.source(vpshufd, op.Args[0], piece)
		g.vector(vpshufd, g.claim(id, piece), 0, from, order)
		g.unpin()
	}
	return true
}

// shuffleKnown reads only the pieces of the row that the lanes name.
func (g *x86) shuffleKnown(dst, index reg, row operand, lanes []uint32) {
	var takers [maxPieces]byte
	for i, lane := range lanes {
		takers[lane%vec.Lanes/8] |= 1 << i
	}
	into := dst
	for from, mask := range takers {
		if mask == 0 {
			continue
		}
		g.vector(vpermd, into, index, g.piece(row, from))
		if into != dst {
			g.vector(vpblendd, dst, dst, t1.op(), mask)
		}
		into = t1
	}
}
