package jit

import (
	"math/bits"

	"github.com/doorbell/doorbell/sim/internal/jit/a64"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// An access routine takes xLanes, the address's xOffset, and pointers to the window and the rows. It clears
// xLanes, or else does nothing because the window does not cover every lane at an aligned address.
//
// The registers hold these once the addresses are checked.
const (
	xHost = xWindow // the window's memory
	// xPlaces points to a row with each lane's place in the window, which is zero for an idle lane.
	xPlaces = xC
)

// An armRoutine assembles one routine.
type armRoutine struct {
	*arm
	routine
}

func windowField(field int32) operand { return inRow(xWindow, int(field)) }

// dataAt is one of the data rows, from a lane on.
func dataAt(word, lane int) operand { return inRow(xFirstData+a64.Reg(word), 4*lane) }

func (a armRoutine) access() {
	general, miss := a.newLabel(), a.newLabel()
	if a.hasShortcut() {
		a.shortcut(general)
	}
	a.bind(general)
	a.set(xA, int32(a.size))
	a.check(xA, miss)
	switch a.kind {
	case probeRoutine:
	case atomicRoutine:
		a.atomic()
	case loadRoutine:
		a.gather()
	default:
		a.scatter()
	}
	a.succeed()
	a.bind(miss)
	a.put(a64.RET)
}

func (a armRoutine) succeed() {
	a.set(xLanes, 0)
	a.put(a64.RET)
}

// skipUnlessWhole jumps if any lane is idle.
func (a *arm) skipUnlessWhole(to *label) {
	a.put(a64.ADDS.Immediate(a64.ZR, xLanes, 1))
	a.jumpIf(a64.NE, to)
}

// skipUnlessZero jumps if any bit of a vector is set. It uses xFar.
func (a *arm) skipUnlessZero(x a64.Reg, to *label) {
	a.unary(a64.UMAXV, x, x)
	a.put(a64.UMOV(4, xFar, x, 0))
	a.jump(a64.CBNZ(xFar), to)
}

// The vectors of check.
const (
	// vFirstLow and vFirstHigh have the address that has place 0.
	vFirstLow, vFirstHigh = v0, v1
	// vFurthest has the largest places so far, and vAnyPlace all their bits.
	vFurthest, vAnyPlace = v2, v3
)

// check goes on only if the window has, for every lane, as many bytes as a register says. It sets xPlaces and xHost.
func (a armRoutine) check(reach a64.Reg, miss *label) {
	const first, limit = xOffset, xB
	careful, placed := a.newLabel(), a.newLabel()
	a.memory(a64.LDRX, limit, windowField(windowSize))
	a.scalar64(a64.SUBS, limit, limit, reach)
	a.jumpIf(a64.LO, miss)
	a.memory(a64.LDRX, xA, windowField(windowBase))
	a.scalar64(a64.SUB, first, xA, xOffset)
	a.put(a64.Spread(4, vFirstLow, first))
	a.splat(vFurthest, 0)
	a.splat(vAnyPlace, 0)
	a.point(xPlaces, offsetsRow)
	if a.wide {
		a.put(a64.UBFX(xA, first, 32, 32))
		a.put(a64.Spread(4, vFirstHigh, xA))
		a.scalar32(a64.ADDS, a64.ZR, first, limit)
		a.jumpIf(a64.HS, careful)
	}
	a.skipUnlessWhole(careful)
	a.placeWhole()
	a.cold = append(a.cold, func() {
		a.bind(careful)
		a.placeCarefully()
		a.jump(a64.B, placed)
	})
	a.bind(placed)
	if a.size > 1 {
		a.splat(v4, uint32(a.size-1))
		a.do(a64.CMTST, v4, v4, vAnyPlace)
		a.do(a64.VORR, vFurthest, vFurthest, v4)
	}
	a.unary(a64.UMAXV, vFurthest, vFurthest)
	a.put(a64.UMOV(4, xA, vFurthest, 0))
	a.scalar32(a64.SUBS, a64.ZR, xA, limit)
	a.jumpIf(a64.HI, miss)
	if a.kind != probeRoutine && !a.apart {
		a.prefetchRows()
	}
	a.memory(a64.LDRX, xHost, windowField(windowHost))
}

func (a armRoutine) notePlace(place a64.Reg) {
	a.do(a64.UMAX, vFurthest, vFurthest, place)
	if a.size > 1 {
		a.do(a64.VORR, vAnyPlace, vAnyPlace, place)
	}
}

// placeWhole is for a whole warp, and a window in which all addresses have one high word.
// A lane with another gets a place of all ones.
func (a armRoutine) placeWhole() {
	const place, high = v4, v6
	for piece := range a.pieces() {
		a.loadPiece(place, place+1, a.piece(inRow(xLowRow, 0), piece))
		if a.wide {
			a.loadPiece(high, high+1, a.piece(inRow(xHighRow, 0), piece))
		}
		for half := range a64.Reg(2) {
			a.do(a64.VSUB, place+half, place+half, vFirstLow)
			if a.wide {
				a.do(a64.CMEQ, high+half, high+half, vFirstHigh)
				a.do(a64.VORN, place+half, place+half, high+half)
			}
			a.notePlace(place + half)
		}
		a.storePiece(place, place+1, a.piece(inRow(xPlaces, 0), piece))
	}
}

// placeCarefully heeds idle lanes, and low words that have wrapped.
func (a armRoutine) placeCarefully() {
	const place, high, truth, lanes = v4, v5, v6, v7
	a.put(a64.Spread(4, lanes, xLanes))
	for lane := 0; lane < vec.Lanes; lane += halfLanes {
		a.memory(a64.LDRQ, place, inRow(xLowRow, 4*lane))
		if a.wide {
			a.memory(a64.LDRQ, high, inRow(xHighRow, 4*lane))
			a.do(a64.CMHI, truth, vFirstLow, place)
			a.do(a64.VADD, high, high, truth)
			a.do(a64.CMEQ, high, high, vFirstHigh)
		}
		a.do(a64.VSUB, place, place, vFirstLow)
		if a.wide {
			a.do(a64.VORN, place, place, high)
		}
		half := a64.Reg(lane / halfLanes % 2)
		if half == 0 && lane > 0 {
			a.shift(a64.USHR, lanes, lanes, a.pieceLanes())
		}
		a.do(a64.CMTST, truth, lanes, vLaneBits+half)
		a.do(a64.VAND, place, place, truth)
		a.notePlace(place)
		a.memory(a64.STRQ, place, inRow(xPlaces, 4*lane))
	}
}

func (a armRoutine) scalarLoad() a64.Transfer {
	if a.signed {
		return [...]a64.Transfer{1: a64.LDRSB, 2: a64.LDRSH}[a.size]
	}
	return [...]a64.Transfer{1: a64.LDRB, 2: a64.LDRH, 4: a64.LDRW}[min(a.size, 4)]
}

func scalarStore(size int) a64.Transfer {
	return [...]a64.Transfer{1: a64.STRB, 2: a64.STRH, 4: a64.STRW}[min(size, 4)]
}

// gather reads for every lane, since NEON has no such instruction and skipping the idle ones would cost more.
func (a armRoutine) gather() {
	for lane := 0; lane < vec.Lanes; lane += halfLanes {
		if a.size > 4 {
			a.transferElements(a64.LDn, lane)
			a.transferWords(a64.STRQ, lane)
			continue
		}
		for pair := lane; pair < lane+halfLanes; pair += 2 {
			a.put(a64.LDPW.At(xA, xB, xPlaces, 4*pair))
			a.put(a.scalarLoad().Plus(xA, xHost, xA))
			a.put(a.scalarLoad().Plus(xB, xHost, xB))
			a.put(a64.STPW.At(xA, xB, xFirstData, 4*pair))
		}
	}
}

// transferWords moves a half of each data row to or from the vectors from v0 on.
func (a armRoutine) transferWords(t a64.Transfer, lane int) {
	for word := range a.words() {
		a.memory(t, v0+a64.Reg(word), dataAt(word, lane))
	}
}

// transferElements moves those vectors to or from the places of their lanes.
func (a armRoutine) transferElements(s a64.Structure, lane int) {
	for i := range halfLanes {
		address := [...]a64.Reg{xA, xB}[i%2]
		if i%2 == 0 {
			a.put(a64.LDPW.At(xA, xB, xPlaces, 4*(lane+i)))
		}
		a.scalar64(a64.ADD, address, xHost, address)
		a.put(s.Lane(a.words(), v0, i, address))
	}
}

// scatter stores in the order of the lanes: with no test while whole pieces are active, and then in a loop.
func (a armRoutine) scatter() {
	rest, end := a.newLabel(), a.newLabel()
	for piece := range a.pieces() {
		first := piece * a.pieceLanes()
		a.put(a64.UBFX(xOffset, xLanes, first, a.pieceLanes()))
		a.put(a64.SUBS.Immediate(a64.ZR, xOffset, int(a.pieceMask(0))))
		a.jumpIf(a64.NE, rest)
		a.scatterHalf(first)
		a.scatterHalf(first + halfLanes)
		a.put(a64.EOR.Shifted(xLanes, xLanes, xOffset, first))
	}
	a.bind(rest)
	a.jump(a64.CBZ(xLanes), end)
	next := a.newLabel()
	a.bind(next)
	a.scatterLowest()
	a.jump(a64.CBNZ(xLanes), next)
	a.bind(end)
}

// scatterLowest stores for the lowest of the lanes, and clears it.
func (a armRoutine) scatterLowest() {
	const lane, address, value = xA, xB, xOffset
	a.lowestLane(lane, xLanes)
	a.put(a64.LDRW.Element(address, xPlaces, lane))
	a.scalar64(a64.ADD, address, xHost, address)
	for word := range a.words() {
		a.put(a64.LDRW.Element(value, xFirstData+a64.Reg(word), lane))
		a.put(scalarStore(a.size).At(value, address, 4*word))
	}
	a.clearLowest(xLanes)
}

func (a armRoutine) scatterHalf(lane int) {
	if a.size > 4 {
		a.transferWords(a64.LDRQ, lane)
		a.transferElements(a64.STn, lane)
		return
	}
	const value, nextValue = xLowRow, xHighRow
	for pair := lane; pair < lane+halfLanes; pair += 2 {
		a.put(a64.LDPW.At(xA, xB, xPlaces, 4*pair))
		a.put(a64.LDPW.At(value, nextValue, xFirstData, 4*pair))
		a.put(scalarStore(a.size).Plus(value, xHost, xA))
		a.put(scalarStore(a.size).Plus(nextValue, xHost, xB))
	}
}

func (r routine) sizeBits() int { return bits.TrailingZeros(uint(r.size)) }
