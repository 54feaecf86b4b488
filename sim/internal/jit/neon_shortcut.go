package jit

import (
	"github.com/doorbell/doorbell/sim/internal/jit/a64"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

func (a armRoutine) hasShortcut() bool {
	if a.kind == atomicRoutine {
		return a.updatesRows()
	}
	return a.kind != probeRoutine && !a.apart && (!a.strong || a.size == 4)
}

// The registers of a shortcut.
const (
	xFirstLow = xA
	// xBytes is where the first lane's bytes are in the host.
	xBytes = xB
)

// shortcut serves a whole warp whose addresses follow one another, or a load's that are all the same,
// with one bounds check. Otherwise it jumps with the routine's arguments intact.
func (a armRoutine) shortcut(fail *label) {
	const stride = xC
	a.skipUnlessWhole(fail)
	if a.kind == atomicRoutine && a.wide {
		a.memory(a64.LDRB, xA, aloneField)
		a.jump(a64.CBZ(xA), fail)
	}
	a.put(a64.LDPW.At(xFirstLow, stride, xLowRow, 0))
	a.scalar32(a64.SUB, stride, stride, xFirstLow)
	if a.kind == loadRoutine {
		same := a.newLabel()
		a.jump(a64.CBZ(stride), same)
		a.cold = append(a.cold, func() {
			a.bind(same)
			a.locate(0, fail)
			a.loadSame()
			a.succeed()
		})
	}
	a.put(a64.SUBS.Immediate(a64.ZR, stride, a.size))
	a.jumpIf(a64.NE, fail)
	a.locate(a.size, fail)
	switch a.kind {
	case loadRoutine:
		a.loadContiguous()
	case storeRoutine:
		a.storeContiguous()
	default:
		a.updateRow()
	}
	a.succeed()
}

// checkStride goes on only if each lane's low word is a stride past the one before, and the high words are equal.
func (a armRoutine) checkStride(stride int, fail *label) {
	const expected, step, firstHigh, wrong, low, high = v0, v1, v2, v3, v4, v6
	// The last lane alone shows most other patterns.
	a.memory(a64.LDRW, xB, inRow(xLowRow, 4*(vec.Lanes-1)))
	a.scalar32(a64.SUB, xB, xB, xFirstLow)
	a.put(a64.SUBS.Immediate(a64.ZR, xB, stride*(vec.Lanes-1)))
	a.jumpIf(a64.NE, fail)
	a.put(a64.Spread(4, expected, xFirstLow))
	a.splat(wrong, 0)
	if stride != 0 {
		s := uint32(stride)
		a.memory(a64.LDRQ, step, a.constant(0, s, 2*s, 3*s))
		a.do(a64.VADD, expected, expected, step)
		a.splat(step, halfLanes*s)
	}
	if a.wide {
		a.put(a64.LoadToAll(1, firstHigh, xHighRow))
	}
	differ := func(x, y a64.Reg) {
		a.do(a64.VEOR, x, x, y)
		a.do(a64.VORR, wrong, wrong, x)
	}
	for piece := range a.pieces() {
		a.loadPiece(low, low+1, a.piece(inRow(xLowRow, 0), piece))
		if a.wide {
			a.loadPiece(high, high+1, a.piece(inRow(xHighRow, 0), piece))
		}
		for half := range a64.Reg(2) {
			if stride != 0 && (piece > 0 || half > 0) {
				a.do(a64.VADD, expected, expected, step)
			}
			differ(low+half, expected)
			if a.wide {
				differ(high+half, firstHigh)
			}
		}
	}
	a.skipUnlessZero(wrong, fail)
}

// locate checks the stride, and that the window has all the lanes' bytes. It then sets xBytes.
func (a armRoutine) locate(stride int, fail *label) {
	const place = xBytes
	span := stride*(vec.Lanes-1) + a.size
	a.checkStride(stride, fail)
	a.memory(a64.LDRX, xC, windowField(windowBase))
	a.scalar64(a64.SUB, xC, xC, xOffset)
	if a.wide {
		a.put(a64.ADDS.Immediate(a64.ZR, xFirstLow, span))
		a.jumpIf(a64.HS, fail)
		a.memory(a64.LDRW, place, inRow(xHighRow, 0))
		a.put(a64.ORR.Wide().Shifted(place, xFirstLow, place, 32))
		a.scalar64(a64.SUB, place, place, xC)
	} else {
		a.scalar32(a64.SUB, place, xFirstLow, xC)
	}
	if a.size > 1 {
		a.put(a64.UBFX(xC, place, 0, a.sizeBits()))
		a.jump(a64.CBNZ(xC), fail)
	}
	a.memory(a64.LDRX, xC, windowField(windowSize))
	a.put(a64.SUBS.Wide().Immediate(xC, xC, span))
	a.jumpIf(a64.LO, fail)
	a.scalar64(a64.SUBS, a64.ZR, place, xC)
	a.jumpIf(a64.HI, fail)
	a.memory(a64.LDRX, xC, windowField(windowHost))
	a.scalar64(a64.ADD, xBytes, xC, place)
	a.prefetchSpan(span)
}

func (a armRoutine) loadSame() {
	if a.size < 4 {
		a.put(a.scalarLoad().At(xA, xBytes, 0))
		a.put(a64.Spread(4, v0, xA))
	} else {
		a.put(a64.LoadToAll(a.words(), v0, xBytes))
	}
	for word := range a.words() {
		for piece := range a.pieces() {
			a.storePiece(v0+a64.Reg(word), v0+a64.Reg(word), a.piece(dataAt(word, 0), piece))
		}
	}
}

// bytesOf is where a piece of contiguous lanes is in the host.
func (a armRoutine) bytesOf(piece int) operand { return inRow(xBytes, piece*a.pieceLanes()*a.size) }

func (a armRoutine) loadContiguous() {
	if a.size > 4 || a.strong {
		for lane := 0; lane < vec.Lanes; lane += halfLanes {
			a.put(a64.LDn.Next(a.words(), v0, xBytes))
			a.transferWords(a64.STRQ, lane)
		}
		return
	}
	for piece := range a.pieces() {
		switch a.size {
		case 1:
			a.memory(a64.LDRD, v1, a.bytesOf(piece))
			a.unary(a64.UXTL8H, v1, v1)
		case 2:
			a.memory(a64.LDRQ, v1, a.bytesOf(piece))
		default:
			a.loadPiece(v0, v1, a.bytesOf(piece))
		}
		if a.size < 4 {
			a.unary(a64.UXTL4S, v0, v1)
			a.unary(a64.UXTL4S.Upper(), v1, v1)
		}
		if a.signed {
			a.extendAt(0, 0, a.size, true)
		}
		a.storePiece(v0, v1, a.piece(dataAt(0, 0), piece))
	}
}

func (a armRoutine) storeContiguous() {
	if a.size > 4 || a.strong {
		for lane := 0; lane < vec.Lanes; lane += halfLanes {
			a.transferWords(a64.LDRQ, lane)
			a.put(a64.STn.Next(a.words(), v0, xBytes))
		}
		return
	}
	for piece := range a.pieces() {
		a.loadPiece(v0, v1, a.piece(dataAt(0, 0), piece))
		a.storeNarrowed(a.bytesOf(piece), [2]a64.Reg{v0, v1}, a.size)
	}
}

// storeNarrowed stores the low 1, 2 or 4 bytes of each lane of a piece, one after another. It uses v0.
func (a *arm) storeNarrowed(to operand, halves [2]a64.Reg, size int) {
	if size == 4 {
		a.storePiece(halves[0], halves[1], to)
		return
	}
	a.do(a64.UZP18H, v0, halves[0], halves[1])
	if size == 2 {
		a.memory(a64.STRQ, v0, to)
		return
	}
	a.unary(a64.XTN8B, v0, v0)
	a.memory(a64.STRD, v0, to)
}

// ifLarge emits a prefetch for global memory that the host's caches do not hold anyway. It uses xA.
func (a armRoutine) ifLarge(body func()) {
	if !a.wide {
		return
	}
	var small label
	a.memory(a64.LDRX, xA, windowField(windowSize))
	a.put(a64.SUBS.Wide().Immediate(a64.ZR, xA, vec.SmallWindow))
	a.jumpIf(a64.LO, &small)
	body()
	a.bind(&small)
}

// leap gives in xOffset how far the low word of an address has moved since the warp was last here. It uses xA.
func (a *arm) leap(address a64.Reg, window operand) {
	last := inRow(xA, int(window.disp+windowLast))
	a.lowestLane(xA, xPending)
	a.put(a64.ADD.Wide().Shifted(xA, a64.Reg(window.reg), xA, 2))
	a.memory(a64.LDRW, xOffset, last)
	a.memory(a64.STRW, address, last)
	a.scalar32(a64.SUB, xOffset, address, xOffset)
	a.put(a64.SignExtend(xOffset, xOffset, 32))
}

func (a armRoutine) prefetchSpan(span int) {
	a.ifLarge(func() {
		a.leap(xBytes, windowField(0))
		a.scalar64(a64.ADD, xA, xBytes, xOffset)
		for line := 0; line < span; line += lineBytes {
			a.put(a64.PRFM.At(0, xA, line))
		}
	})
}

// prefetchRows samples the lanes, enough for a warp that covers four rows of a tile. It uses xB too.
func (a armRoutine) prefetchRows() {
	a.ifLarge(func() {
		a.memory(a64.LDRW, xB, inRow(xLowRow, 0))
		a.leap(xB, windowField(0))
		a.memory(a64.LDRX, xB, windowField(windowHost))
		a.scalar64(a64.ADD, xB, xB, xOffset)
		for lane := 0; lane < vec.Lanes; lane += vec.Lanes / 4 {
			a.memory(a64.LDRW, xA, inRow(xPlaces, 4*lane))
			a.put(a64.PRFM.Plus(0, xB, xA))
		}
	})
}
