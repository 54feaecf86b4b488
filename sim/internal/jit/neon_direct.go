package jit

import (
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/sim/internal/jit/a64"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// half is the lanes of one of a piece's halves.
func (s stretch) half(i int) stretch {
	s.first += i * halfLanes
	s.end = s.first + halfLanes
	return s
}

func (s stretch) equals(other stretch) bool {
	return s.pointer == other.pointer && slices.Equal(s.offsets(), other.offsets())
}

func (n *neon) read(id vec.ID, op *vec.Op) {
	spread, pointers := &n.prog.Spreads[op.Imm], n.halfPointers(op)
	var (
		done    [2 * maxPieces]stretch
		doneIn  [2 * maxPieces]a64.Reg
		indexes [halfLanes]uint32
	)
	for piece := range n.piecesOf(id) {
		s, dst := n.stretchOf(spread, pointers, piece), firstHalf(n.claim(id, piece))
		if s.Size == 4 && s.Contiguous(s.first, s.end) {
			n.loadPiece(dst, dst+1, s.element(0))
			continue
		}
		for i := range n.halvesOf(id) {
			half, d := s.half(i), dst+a64.Reg(i)
			twin := slices.IndexFunc(done[:], func(other stretch) bool { return other.Spread != nil && half.equals(other) })
			if twin >= 0 {
				n.copyVector(d, doneIn[twin])
				continue
			}
			n.readHalf(d, half, &indexes)
			done[2*piece+i], doneIn[2*piece+i] = half, d
		}
	}
}

// tableBytes is how many bytes one lookup can choose from.
const tableBytes = 4 * halfBytes

// readHalf keeps the indexes of its lookup in v4, since the next half is likely to need the same.
func (a *arm) readHalf(d a64.Reg, s stretch, inV4 *[halfLanes]uint32) {
	size, offsets := int(s.Size), s.offsets()
	least := slices.Min(offsets)
	span := int(slices.Max(offsets)-least) + size
	switch {
	case span == size:
		a.broadcast(d, s.element(0).plus(4*s.Word))
		a.extendHalf(d, 0, size, s.Signed)
	case size == 4 && s.Contiguous(s.first, s.end):
		a.memory(a64.LDRQ, d, s.element(0))
	case span <= tableBytes:
		// The bytes past a narrow value's are outside the table, which makes them zero.
		var indexes [halfLanes]uint32
		for i, offset := range offsets {
			first := uint32(offset-least) + uint32(4*s.Word)
			indexes[i] = (first*eachByte + wordBytes) | ^usedBytes(size)
		}
		if indexes != *inV4 {
			a.memory(a64.LDRQ, v4, a.constant(indexes[:]...))
			*inV4 = indexes
		}
		a.do(a.loadTable(at(s.pointer, least), span), d, v0, v4)
		if s.Signed {
			a.extendHalf(d, 0, size, true)
		}
	default:
		a.memory(a64.LDRS, d, s.element(0).plus(4*s.Word))
		for lane := 1; lane < halfLanes; lane++ {
			a.point(xA, s.element(lane).plus(4*s.Word))
			a.put(a64.LDn.Lane(1, d, lane, xA))
		}
		a.extendHalf(d, 0, size, s.Signed)
	}
}

// loadTable loads some bytes into the vectors from v0 on, and gives the instruction that looks them up.
func (a *arm) loadTable(from operand, bytes int) a64.Vector {
	if bytes <= halfBytes {
		a.memory(a64.LDRQ, v0, from)
		return a64.TBL
	}
	a.loadPiece(v0, v1, from)
	if bytes <= 2*halfBytes {
		return a64.TBL2
	}
	a.loadPiece(v2, v3, from.plus(2*halfBytes))
	return a64.TBL4
}

// gatherElements misses unless the array starts within its window, and no index is negative or past the window's end.
func (n *neon) gatherElements(id vec.ID, op *vec.Op) {
	const highest, origin, first = v0, xB, xC
	r, indices := &n.prog.Reaches[op.Imm], op.Args[1]
	anchor, miss := n.values[op.Args[0]].home, n.missAt(r.Guess)
	shift := bits.TrailingZeros32(uint32(r.Scale))
	n.memory(a64.LDRX, first, anchor.plus(anchorLast))
	n.memory(a64.LDRX, origin, anchor.plus(anchorOrigin))
	n.scalar64(a64.SUBS, first, first, origin)
	n.jumpIf(a64.LO, miss)
	n.splat(highest, 0)
	for piece := range n.piecesOf(indices) {
		for _, half := range n.load(indices, piece) {
			n.do(a64.UMAX, highest, highest, half)
		}
	}
	n.unary(a64.UMAXV, highest, highest)
	n.put(a64.UMOV(4, xA, highest, 0))
	n.put(a64.SUBS.Wide().Shifted(a64.ZR, first, xA, shift))
	n.jumpIf(a64.LO, miss)
	n.memory(a64.LDRX, first, anchor.plus(anchorHost))
	n.scalar64(a64.ADD, first, first, origin)
	n.add(first, first, int(r.Start))
	for piece := range n.pieces() {
		halves := n.load(indices, piece)
		dst := n.claim(id, piece)
		n.gatherPiece(firstHalf(dst), halves, first, shift)
		n.extendAt(dst, 0, int(r.Size), r.Signed)
		n.dropSpent(id, op, piece)
	}
}

// gatherPiece reads a word for each lane, at its shifted index from an address. It uses xA.
func (a *arm) gatherPiece(dst a64.Reg, indices [2]a64.Reg, from a64.Reg, shift int) {
	for half, index := range indices {
		d := dst + a64.Reg(half)
		a.splat(d, 0) // Otherwise the loads would wait for the register's last value.
		for lane := range halfLanes {
			a.put(a64.UMOV(4, xA, index, lane))
			a.put(a64.ADD.Wide().Shifted(xA, from, xA, shift))
			a.put(a64.LDn.Lane(1, d, lane, xA))
		}
	}
}

func (n *neon) write(op *vec.Op) {
	site, pointers := &n.prog.Calls[op.Imm], n.halfPointers(op)
	lanes := &n.ops[op.Args[2]]
	everyLane := lanes.Kind == vec.MaskConst && lanes.Imm == vec.AllLanes
	if !everyLane {
		n.loadLanes(n.mask(op.Args[2]))
	}
	for piece := range n.pieces() {
		s := n.stretchOf(site.Spread, pointers, piece)
		var data [4][2]a64.Reg
		n.pin(piece, site.In...)
		for i, word := range site.In {
			data[i] = n.load(word, piece)
		}
		switch {
		case !everyLane:
			n.writeSome(s, data[0])
		case !s.Contiguous(s.first, s.end):
			n.writeApart(s, data[:len(site.In)])
		case s.Size <= 4:
			n.storeNarrowed(s.element(0), data[0], int(s.Size))
		default:
			n.writeElements(s, data[:len(site.In)])
		}
		n.unpin()
	}
}

// writeSome stores consecutive words for xLanes. NEON has no masked store, and
// writing the other lanes' words back could undo the stores of another thread.
func (a *arm) writeSome(s stretch, data [2]a64.Reg) {
	const lanes, address, value = xA, xC, xB
	done := a.newLabel()
	a.put(a64.UBFX(lanes, xLanes, s.first, a.pieceLanes()))
	a.put(a64.SUBS.Immediate(a64.ZR, lanes, int(a.pieceMask(0))))
	a.seldom(a64.BranchIf(a64.NE), done, func() {
		a.jump(a64.CBZ(lanes), done)
		a.point(address, s.element(0))
		for lane := range a.pieceLanes() {
			a.put(a64.SkipUnlessBit(lanes, lane, 2))
			a.put(a64.UMOV(4, value, data[lane/halfLanes], lane%halfLanes))
			a.put(a64.STRW.At(value, address, 4*lane))
		}
	})
	a.storePiece(data[0], data[1], s.element(0))
	a.bind(done)
}

// writeApart stores for each lane in turn, but for those that a later one overwrites.
func (a *arm) writeApart(s stretch, data [][2]a64.Reg) {
	for lane, offset := range s.offsets() {
		if slices.Contains(s.offsets()[lane+1:], offset) {
			continue
		}
		for word, halves := range data {
			a.put(a64.UMOV(4, xA, halves[lane/halfLanes], lane%halfLanes))
			a.memory(scalarStore(int(s.Size)), xA, s.element(lane).plus(4*word))
		}
	}
}

// writeElements stores consecutive elements of several words.
func (a *arm) writeElements(s stretch, data [][2]a64.Reg) {
	a.point(xA, s.element(0))
	for half := range 2 {
		for word, halves := range data {
			a.copyVector(v0+a64.Reg(word), halves[half])
		}
		a.put(a64.STn.Next(len(data), v0, xA))
	}
}
