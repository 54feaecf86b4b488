package jit

import (
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

func (g *x86) read(id vec.ID, op *vec.Op) {
	spread, pointers := &g.prog.Spreads[op.Imm], g.halfPointers(op)
	for piece := range g.piecesOf(id) {
		s, dst := g.stretchOf(spread, pointers, piece), g.claim(id, piece)
		twin := piece - g.pieces()/2
		shared := twin >= 0 && pointers[0] == pointers[1]
		if shared && slices.Equal(s.offsets(), g.stretchOf(spread, pointers, twin).offsets()) {
			g.move(dst, g.peek(id, twin))
		} else {
			g.readPiece(dst, s)
		}
	}
}

func (g *x86) readPiece(dst reg, s stretch) {
	size, offsets := int(s.Size), s.offsets()
	stride, constant := s.Stride(s.first, s.end)
	switch {
	case constant && stride == 0:
		g.vector(vpbroadcastd, dst, 0, s.element(0).plus(4*s.Word))
		g.extendAt(dst, 0, size, s.Signed)
	case stride == int32(size) && size <= 4:
		g.widen(dst, s.element(0), size, s.Signed)
	case slices.Max(offsets)-slices.Min(offsets) < vec.NearBytes:
		g.readNear(dst, s)
	default:
		g.readEach(dst, func(i int) operand { return s.element(i).plus(4 * s.Word) })
		g.extendAt(dst, 0, size, s.Signed)
	}
}

// readNear permutes each vector of memory that holds some of the lanes.
func (g *x86) readNear(dst reg, s stretch) {
	offsets, bytes := s.offsets(), int32(g.pieceBytes())
	least := slices.Min(offsets)
	var takers [vec.NearBytes / 32]uint32
	for i, offset := range offsets {
		takers[(offset-least)/bytes] |= 1 << i
	}
	vector := func(n int) operand { return g.piece(at(s.pointer, least), n) }
	g.move(t0, g.pattern(func(i int) uint32 { return uint32(offsets[i]-least)/4 + uint32(s.Word) }))
	next := 1
	if g.avx512() && takers[1] != 0 {
		next++
	}
	g.permuteNear(dst, t0, vector(0), next*g.pieceBytes())
	for n := next; n < len(takers); n++ {
		switch {
		case takers[n] == 0:
		case g.avx512():
			g.conditionFrom(g.constant(takers[n]), 0)
			g.evex(vpermd, decoration{mask: k1}, dst, t0, vector(n))
		default:
			g.vector(vpermd, t1, t0, vector(n))
			g.vector(vpblendd, dst, dst, t1.op(), byte(takers[n]))
		}
	}
	if size := int32(s.Size); size < 4 {
		toTop := func(i int) uint32 { return uint32(8 * (4 - size - (offsets[i]-least)%4)) }
		g.vector(vpsllvd, dst, dst, g.pattern(toTop))
		g.lower(dst, int(size), s.Signed)
	}
}

// gather misses unless the array starts within its window, and no index is negative or past the window's end.
func (g *x86) gather(id vec.ID, op *vec.Op) {
	const last, highest = t0, t1
	r := &g.prog.Reaches[op.Imm]
	anchor, miss := g.values[op.Args[0]].home, g.missAt(r.Guess)
	shift := bits.TrailingZeros32(uint32(r.Scale))
	g.scalar(load64, rax, anchor.plus(anchorLast))
	g.scalar(sub64, rax, anchor.plus(anchorOrigin))
	g.jump(carry, miss)
	g.shiftRight64(rax, shift)
	g.spread(last, rax)
	before := last
	for piece := range g.pieces() {
		indices := g.register(op.Args[1], piece)
		g.store(g.piece(offsetsRow, piece), indices)
		g.vector(vpmaxud, highest, before, indices.op())
		before = highest
		g.unpin()
		g.dropSpent(id, op, piece)
	}
	g.vector(vpxor, highest, highest, last.op())
	g.testVector(highest)
	g.jump(nonZero, miss)
	g.scalar(load64, rax, anchor.plus(anchorHost))
	g.scalar(add64, rax, anchor.plus(anchorOrigin))
	for piece := range g.pieces() {
		dst := g.claim(id, piece)
		g.readEach(dst, func(i int) operand {
			g.scalar(load32, rcx, g.piece(offsetsRow, piece).plus(4*i))
			return atIndex(rax, rcx, uint8(shift), r.Start)
		})
		g.extendAt(dst, 0, int(r.Size), r.Signed)
	}
}

func (g *x86) write(op *vec.Op) {
	site, pointers := &g.prog.Calls[op.Imm], g.halfPointers(op)
	lanes, size := op.Args[2], int(site.Spread.Size)
	for piece := range g.pieces() {
		s := g.stretchOf(site.Spread, pointers, piece)
		word := func(i int) operand { return g.register(site.In[i], piece).op() }
		switch everyLane := g.ops[lanes].Kind == vec.MaskConst && g.ops[lanes].Imm == vec.AllLanes; {
		case !everyLane && g.avx512():
			g.evex(vstore, decoration{mask: g.maskRegister(lanes, piece)}, word(0).reg, 0, s.element(0))
		case !everyLane:
			g.conditionFrom(g.mask(lanes), piece)
			g.vector(vpmaskmovd, word(0).reg, t0, s.element(0))
		case !s.Contiguous(s.first, s.end) || size < 4 && !g.avx512():
			g.writeApart(s, word)
		case size <= 4:
			g.narrow(s.element(0), word(0).reg, size, k0)
		default:
			for part := range len(site.In) {
				g.interleave(len(site.In), part, word)
				g.store(g.piece(s.element(0), part), t1)
			}
		}
		g.unpin()
	}
}

// writeApart stores for each lane in turn, but for those that a later one overwrites.
func (g *x86) writeApart(s stretch, word func(int) operand) {
	store := [...]scalarOp{1: store8, 2: store16, 4: store32}[min(s.Size, 4)]
	for w := range vec.Words(s.Size) {
		g.store(offsetsRow, word(w).reg)
		for i, offset := range s.offsets() {
			if !slices.Contains(s.offsets()[i+1:], offset) {
				g.scalar(load32, rax, offsetsRow.plus(4*i))
				g.scalar(store, rax, s.element(i).plus(4*w))
			}
		}
	}
}
