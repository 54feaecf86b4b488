package jit

import (
	"github.com/doorbell/doorbell/sim/internal/jit/a64"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A table lookup picks bytes. Word w of the table is picked by w*eachByte*4 + wordBytes.
const (
	eachByte  = 0x01010101
	wordBytes = 0x03020100
)

// shuffle looks each lane up in the pieces in turn. A lookup leaves alone the lanes whose bytes lie outside its table.
func (n *neon) shuffle(id vec.ID, op *vec.Op) {
	const index, laneMask, scale, offsets, stride = v0, v4, v5, v6, v7
	x, lanes := op.Args[0], op.Args[1]
	switch from := &n.ops[lanes]; from.Kind {
	case vec.Const:
		lane := int(from.Imm % vec.Lanes)
		source := n.load(x, lane/n.pieceLanes())[lane/halfLanes%2]
		n.put(a64.DUP(4, firstHalf(n.claim(id, 0)), source, lane%halfLanes))
		return
	case vec.Table:
		n.shuffleKnown(id, x, n.prog.Tables[from.Imm])
		return
	}
	n.splat(laneMask, vec.Lanes-1)
	n.splat(scale, 4*eachByte)
	n.splat(offsets, wordBytes)
	n.splat(stride, uint32(n.pieceBytes())*eachByte)
	for piece := range n.piecesOf(id) {
		tables := n.loadRow(x)
		wanted := n.load(lanes, piece)
		dst := firstHalf(n.claim(id, piece))
		for half := range n.halvesOf(id) {
			d := dst + a64.Reg(half)
			n.do(a64.VAND, index, wanted[half], laneMask)
			n.do(a64.VMUL, index, index, scale)
			n.do(a64.VORR, index, index, offsets)
			n.do(a64.TBL2, d, tables[0], index)
			for _, table := range tables[1:] {
				// A borrow reaches the next byte only where all four are outside the table already.
				n.do(a64.VSUB, index, index, stride)
				n.do(a64.TBX2, d, table, index)
			}
		}
		n.unpin()
	}
}

// loadRow brings all of a value that is not uniform into registers.
func (n *neon) loadRow(id vec.ID) (tables [maxPieces]a64.Reg) {
	for piece := range tables {
		tables[piece] = firstHalf(n.register(id, piece))
	}
	return tables
}

// shuffleKnown looks only in the pieces that the lanes name.
func (n *neon) shuffleKnown(id, x vec.ID, lanes *vec.Row) {
	const outside = 0xff * eachByte
	for piece := range n.piecesOf(id) {
		dst := firstHalf(n.claim(id, piece))
		for half := range n.halvesOf(id) {
			lookUp := a64.TBL2
			for from := range n.pieces() {
				index, named := [halfLanes]uint32{outside, outside, outside, outside}, false
				for i := range index {
					lane := int(lanes[piece*n.pieceLanes()+half*halfLanes+i] % vec.Lanes)
					if lane/n.pieceLanes() == from {
						index[i], named = uint32(lane%n.pieceLanes())*4*eachByte+wordBytes, true
					}
				}
				if named {
					n.memory(a64.LDRQ, v0, n.constant(index[:]...))
					n.do(lookUp, dst+a64.Reg(half), firstHalf(n.register(x, from)), v0)
					lookUp = a64.TBX2
				}
			}
		}
		n.unpin()
	}
}
