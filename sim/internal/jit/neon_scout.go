package jit

import (
	"github.com/doorbell/doorbell/sim/internal/jit/a64"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// The scout routine takes an access's arguments, with a family's least offset, two rows
// to fill, and the bytes that the family reads from one address. It finds one of three things:
//
//   - Each piece reads within 32 bytes. The spans row has the host address of each piece's
//     first byte, and the distances row has each lane's indexes for a table lookup.
//   - The window covers every lane. The spans row starts with zero and has the window's
//     memory at gatherBaseAt. The distances row has each lane's place in that.
//   - Neither, and both addresses are zero.
const (
	xDistances = xFirstData
	xSpans     = xFirstData + 1
	xReach     = xFirstData + 2
)

func (a armRoutine) scoutLanes() {
	apart, outside := a.newLabel(), a.newLabel()
	a.jump(a64.CBZ(xLanes), outside)
	a.check(xReach, outside)
	if !a.apart {
		partial := a.newLabel()
		a.skipUnlessWhole(partial)
		a.scoutPieces(true, apart)
		a.bind(partial)
		a.scoutPieces(false, apart)
	}

	leave := func(base a64.Reg) {
		a.memory(a64.STRX, a64.ZR, inRow(xSpans, 0))
		a.memory(a64.STRX, base, inRow(xSpans, gatherBaseAt))
		a.put(a64.RET)
	}
	a.bind(apart)
	for offset := 0; offset < vec.RowBytes; offset += a.pieceBytes() {
		a.loadPiece(v0, v1, inRow(xPlaces, offset))
		a.storePiece(v0, v1, inRow(xDistances, offset))
	}
	leave(xHost)
	a.bind(outside)
	leave(a64.ZR)
}

// usedBytes has the bits of a word that a value of some size fills.
func usedBytes(size int) uint32 { return 1<<(8*min(size, 4)) - 1 }

// scoutPieces returns from the routine if each piece reads close together.
func (a armRoutine) scoutPieces(whole bool, apart *label) {
	const place, truth, least, scale, bytes, lanes = v0, v2, v4, v5, v6, v7
	// The bytes past a narrow value's are outside the table, which makes them zero.
	used := usedBytes(a.size)
	a.splat(scale, eachByte&used)
	a.splat(bytes, wordBytes|^used)
	if !whole {
		a.put(a64.Spread(4, lanes, xLanes))
	}
	for piece := range a.pieces() {
		a.loadPiece(place, place+1, a.piece(inRow(xPlaces, 0), piece))
		if !whole {
			a.spreadMask(truth, lanes, piece)
			a.do(a64.VORN, place, place, truth)
			a.do(a64.VORN, place+1, place+1, truth+1)
		}
		a.do(a64.UMIN, least, place, place+1)
		a.unary(a64.UMINV, least, least)
		a.put(a64.UMOV(4, xA, least, 0))
		a.put(a64.DUP(4, least, least, 0))
		for half := range a64.Reg(2) {
			a.do(a64.VSUB, place+half, place+half, least)
			if !whole {
				a.do(a64.VAND, place+half, place+half, truth+half)
			}
		}
		if !whole { // An idle piece reads the start of the window.
			a.put(a64.ADDS.Immediate(a64.ZR, xA, 1))
			a.put(a64.CSEL.If(a64.NE, xA, xA, a64.ZR))
		}
		a.do(a64.VORR, least, place, place+1)
		a.shift(a64.USHR, least, least, 5)
		a.skipUnlessZero(least, apart)
		a.scalar64(a64.ADD, xA, xHost, xA)
		a.memory(a64.STRX, xA, inRow(xSpans, 8*piece))
		for half := range a64.Reg(2) {
			a.do(a64.VMUL, place+half, place+half, scale)
			a.do(a64.VADD, place+half, place+half, bytes)
		}
		a.storePiece(place, place+1, a.piece(inRow(xDistances, 0), piece))
	}
	a.put(a64.RET)
}
