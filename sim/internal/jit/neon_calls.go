package jit

import (
	"slices"

	"github.com/doorbell/doorbell/sim/internal/jit/a64"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

func (a *arm) loadLanes(mask operand)  { a.memory(a64.LDRW, xLanes, mask) }
func (a *arm) skipIfNoLanes(to *label) { a.jump(a64.CBZ(xLanes), to) }

func (a *arm) seldomIfLanes(back *label, body func()) { a.seldom(a64.CBNZ(xLanes), back, body) }

// seldomIfMissed is the same test, since a routine clears the lanes that it has served.
func (a *arm) seldomIfMissed(back *label, body func()) { a.seldomIfLanes(back, body) }

// The routine that leaves takes these beside the lanes.
const xCallout, xResume = xOffset, xWindow

func (a *arm) callGo(index int, lanes operand, keep bool) {
	var resume label
	if keep {
		a.transfer(a64.BL, routine{kind: saveRoutine})
	}
	a.loadLanes(lanes)
	a.set(xCallout, int32(index))
	a.jump(a64.ADR(xResume), &resume)
	a.transfer(a64.B, routine{kind: leaveRoutine})
	a.bind(&resume)
	a.takeState()
	a.findFrame()
	if keep {
		a.transfer(a64.BL, routine{kind: restoreRoutine})
	}
}

// strong reports whether other threads may rely on a load's or store's order, and on its being whole.
// Of the vector transfers, only those of structures keep each word whole wherever it lies.
func strong(a *vec.Access) bool { return a.Ordered && a.Wide && a.Update == vec.NoUpdate && !a.Probe }

// serves leaves to Go an access with a field that this machine does not know, and a strong one of several words.
func (*arm) serves(a *vec.Access) bool {
	known := vec.Access{
		Store: a.Store, Update: a.Update, Ordered: a.Ordered, WithHost: a.WithHost, Probe: a.Probe,
		Wide: a.Wide, Signed: a.Signed, Size: a.Size, Offset: a.Offset, Window: a.Window, Apart: a.Apart,
	}
	return *a == known && a.Update <= vec.AtomicBFloatAdd && (a.Size <= 4 || !strong(a))
}

func (a *arm) groups(access *vec.Access) bool {
	return a.serves(access) && (!strong(access) || access.Size == 4)
}

// follow makes a strong load acquire, since a card's code follows one with no fence.
func (a *arm) follow(access *vec.Access) {
	if strong(access) && !access.Store {
		a.put(a64.AfterLoads)
	}
}

func (a *arm) callAccess(r routine, access *vec.Access, rows []operand) {
	r.strong = strong(access)
	if r.strong && access.Store {
		a.put(a64.AfterAccesses)
	}
	a.passRows(access, rows)
	a.set(xOffset, access.Offset)
	a.transfer(a64.BL, r)
}

// passRows points a routine at the rows, the address first, and at the window.
func (a *arm) passRows(access *vec.Access, rows []operand) {
	for i, row := range rows[:access.AddressWords()] {
		a.point(xLowRow+a64.Reg(i), row)
	}
	a.passData(rows[access.AddressWords():])
	a.point(xWindow, windowOf(access))
}

func (a *arm) passData(rows []operand) {
	for i, row := range rows {
		a.point(xFirstData+a64.Reg(i), row)
	}
}

func (a *arm) scout(m *member, lanes operand, address []operand) {
	a.loadLanes(lanes)
	a.passRows(m.Access, slices.Concat(address, []operand{m.distances, m.spans}))
	a.set(xOffset, m.least)
	a.set(xReach, m.most-m.least+int32(m.Size))
	a.transfer(a64.BL, routine{kind: scoutRoutine, size: int(m.Size), wide: m.Wide, apart: m.Apart})
}

// xSpan is where a piece of a family starts to read.
const xSpan = xA

func (a *arm) seldomIfApart(m *member, back *label, body func()) {
	a.memory(a64.LDRX, xSpan, m.spans)
	a.seldom(a64.CBZ(xSpan), back, body)
}

func (a *arm) seldomIfOutside(m *member, back *label, body func()) {
	a.memory(a64.LDRX, xHost, m.spans.plus(gatherBaseAt))
	a.seldom(a64.CBZ(xHost), back, body)
}

func (a *arm) findNear(m *member, piece int) {
	if piece > 0 {
		a.memory(a64.LDRX, xSpan, m.spans.plus(8*piece))
	}
	a.loadPiece(v4, v5, a.piece(m.distances, piece))
}

func (a *arm) loadNear(m *member, dst reg, word int) {
	from := inRow(xSpan, int(m.Offset-m.least)+4*word)
	if strong(m.Access) {
		a.point(xFar, from)
		a.put(a64.LoadWords(v0, xFar))
	} else {
		a.loadPiece(v0, v1, from)
	}
	a.do(a64.TBL2, firstHalf(dst), v0, v4)
	a.do(a64.TBL2, firstHalf(dst)+1, v0, v5)
	if m.Signed {
		a.extendAt(dst, 0, int(m.Size), true)
	}
}

func (a *arm) gatherRun(m *member, _ operand) {
	a.add(xHost, xHost, int(m.run.start-m.least))
	a.point(xPlaces, m.distances)
	a.passData(m.run.rows)
	a.transfer(a64.BL, routine{kind: gatherRoutine, size: m.run.size()})
}

func (a *arm) extendAt(x reg, distance, size int, signed bool) {
	a.extendHalf(firstHalf(x), distance, size, signed)
	a.extendHalf(firstHalf(x)+1, distance, size, signed)
}

func (a *arm) extendHalf(x a64.Reg, distance, size int, signed bool) {
	if size >= 4 {
		return
	}
	down := a64.USHR
	if signed {
		down = a64.SSHR
	}
	a.shift(a64.SHL, x, x, 8*(4-size-distance%4))
	a.shift(down, x, x, 32-8*size)
}

func (n *neon) assemble(r routine) *buffer {
	a := armRoutine{&arm{buffer: &buffer{level: n.level}, markers: scratchMarkers[:]}, r}
	switch r.kind {
	case leaveRoutine:
		a.memory(a64.STRW, xLanes, lanesField)
		a.memory(a64.STRW, xCallout, calloutField)
		a.memory(a64.STRX, xResume, resumeField)
		a.returnState()
	case saveRoutine, restoreRoutine:
		transfer := a64.STPQ
		if r.kind == restoreRoutine {
			transfer = a64.LDPQ
		}
		a.point(xA, spareRow(0))
		for v := firstHalf(neonFirstValue); v < 32; v += 2 {
			a.put(transfer.At(v, v+1, xA, halfBytes*int(v)))
		}
		a.put(a64.RET)
	case scoutRoutine:
		a.scoutLanes()
	case gatherRoutine:
		a.gather()
		a.put(a64.RET)
	default:
		a.access()
	}
	a.finish()
	return a.buffer
}
