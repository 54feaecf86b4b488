package jit

import (
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/jit/a64"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// neon is the machine for arm64.
type neon struct {
	*generator
	arm
	rewriting rewriting
	// mode is the host's rounding at this point of the code.
	mode fp.Round
	// inRows marks the masks that are kept as rows of truth values, since they only select.
	inRows []bool
}

func newNEON(g *generator) machine { return &neon{generator: g, arm: arm{buffer: &g.buffer}} }

// The words that enter keeps in its frame.
var (
	// returnSlot is where code returns to, since a call of a routine overwrites the link register.
	returnSlot = inRow(a64.SP, 8)
	// seenSlot is the count of published code when this thread last discarded what it had fetched.
	seenSlot = inRow(a64.SP, 16)
	// publishedSlot points to the present count.
	publishedSlot = inRow(a64.SP, 24)
)

func (n *neon) begin(p *vec.Program) *vec.Program {
	p = fuseForNEON(&n.rewriting, p)
	n.inRows = append(n.inRows[:0], make([]bool, len(p.Ops))...)
	n.chooseMarkers(p)
	return p
}

// chooseMarkers gives the spare registers to the rows of inner calls, and to the frame's busiest parts.
func (n *neon) chooseMarkers(p *vec.Program) {
	var uses [32]int
	for i := range p.Ops {
		op := &p.Ops[i]
		part := (op.Imm + markerSpan/2) / markerSpan
		if (op.Kind == vec.FrameRow || op.Kind == vec.SetRow) && int(part) < len(uses) {
			uses[part]++
		}
	}
	uses[0] = 0 // The frame's own register serves it.
	n.markers = append(n.markers[:0], scratchMarkers[:]...)
	if slices.ContainsFunc(p.Calls, func(c vec.CallSite) bool { return c.Inner }) {
		n.markers = append(n.markers, marker{machineReg, int(scratchRow(vec.InnerOffset).disp) + markerSpan/2})
	}
	for len(n.markers) <= int(xLastMarker-xFirstMarker) {
		best := 0
		for part := range uses {
			if uses[part] > uses[best] {
				best = part
			}
		}
		if best == 0 {
			return
		}
		uses[best] = 0
		n.markers = append(n.markers, marker{frameReg, best * markerSpan})
	}
}

func (a *arm) takeState() {
	a.memory(a64.STRX, a64.LR, returnSlot)
	a.memory(a64.LDRX, xConstants, constantsField)
	a.memory(a64.LDRW, xPending, pendingField)
	a.memory(a64.LDRX, xDecided, decidedField)
	a.add(xFirstMarker, xMachine, scratchMarkers[0].distance)
	for r := xFirstMarker + 1; r < xFirstMarker+a64.Reg(len(scratchMarkers)); r++ {
		a.add(r, r-1, markerSpan)
	}
	a.loadPiece(vLaneBits, vLaneBits+1, a.pattern(func(i int) uint32 { return 1 << i }))
}

func (a *arm) returnState() {
	a.memory(a64.STRW, xPending, pendingField)
	a.memory(a64.STRX, xDecided, decidedField)
	a.memory(a64.LDRX, a64.LR, returnSlot)
	a.put(a64.RET)
}

func (a *arm) findFrame() {
	a.lowestLane(xFrame, xPending)
	a.memory(a64.LDRX, xA, strideField)
	a.memory(a64.LDRX, xB, framesField)
	a.scalar64(a64.MUL, xFrame, xFrame, xA)
	a.scalar64(a64.ADD, xFrame, xFrame, xB)
	for i := len(scratchMarkers); i < len(a.markers); i++ {
		a.add(xFirstMarker+a64.Reg(i), a64.Reg(a.markers[i].base), a.markers[i].distance)
	}
}

func (a *arm) nextWarp(again *label) {
	a.clearLowest(xPending)
	a.jump(a64.CBNZ(xPending), again)
}

func (a *arm) followLink() {
	const link, target, budget, rank = xLowRow, xHighRow, xLanes, xOffset
	chosen, stay := a.newLabel(), a.newLabel()
	a.memory(a64.LDRW, budget, budgetField)
	a.jump(a64.CBZ(budget), stay)
	a.memory(a64.LDRX, link, stageField)
	a.put(a64.UBFX(xA, xDecided, 0, 32))
	a.jump(a64.CBZ(xA), chosen)
	a.add(link, link, int(linkBytes))
	a.put(a64.UBFX(xA, xDecided, 32, 32))
	a.jump(a64.CBNZ(xA), stay)
	a.bind(chosen)
	// Another thread may have just set the link, so all that it leads to is read after it.
	a.add(xA, link, int(linkTo))
	a.put(a64.LDAR(8, target, xA))
	a.jump(a64.CBZ(target), stay)
	a.memory(a64.LDRX, rank, inRow(link, int(linkRank)))
	a.memory(a64.LDRX, xA, boundField)
	a.scalar64(a64.SUBS, a64.ZR, rank, xA)
	a.jumpIf(a64.HS, stay)
	a.memory(a64.LDRW, xA, inRow(target, int(stageCost)))
	a.scalar32(a64.SUBS, budget, budget, xA)
	a.jumpIf(a64.LO, stay)
	a.memory(a64.STRW, budget, budgetField)
	a.memory(a64.LDRX, xA, ranksField)
	a.scalar64(a64.ORR, rank, rank, xA)
	a.memory(a64.STRX, rank, ranksField)
	a.memory(a64.STRX, target, stageField) // The scheduler keeps every stage alive, so no write barrier is needed.
	a.memory(a64.LDRW, xPending, gangField)
	a.set(xDecided, 0)
	a.fetchAnew()
	a.memory(a64.LDRX, xA, inRow(target, int(stageEntry)))
	a.put(a64.BR(xA))
	a.bind(stay)
}

// fetchAnew discards what this thread has fetched, if any thread has published code since it last did.
func (a *arm) fetchAnew() {
	done := a.newLabel()
	a.memory(a64.LDRX, xA, publishedSlot)
	a.memory(a64.LDRX, xA, inRow(xA, 0))
	a.memory(a64.LDRX, xB, seenSlot)
	a.scalar64(a64.SUBS, a64.ZR, xA, xB)
	a.seldom(a64.BranchIf(a64.NE), done, func() {
		a.put(a64.ISB)
		a.memory(a64.STRX, xA, seenSlot)
	})
	a.bind(done)
}

// halves gives the two vector registers of a piece, which are the same one for a uniform value.
func (n *neon) halves(r reg) [2]a64.Reg {
	first := firstHalf(r)
	if n.ops[n.holders[r].id].Uniform {
		return [2]a64.Reg{first, first}
	}
	return [2]a64.Reg{first, first + 1}
}

func (a *arm) move(dst reg, src operand) {
	if src.broadcast {
		a.broadcast(firstHalf(dst), src)
		return
	}
	a.loadPiece(firstHalf(dst), firstHalf(dst)+1, src)
}

func (n *neon) store(dst operand, src reg) {
	from := n.halves(src)
	n.storePiece(from[0], from[1], dst)
}

func (n *neon) storeActive(dst operand, src reg, piece int) {
	const active, truth, merged = v4, v0, v2
	if piece == 0 {
		n.memory(a64.LDRS, active, activeWord)
	}
	n.spreadMask(truth, active, piece)
	n.loadPiece(merged, merged+1, dst)
	for half, from := range n.halves(src) {
		n.do(a64.BIT, merged+a64.Reg(half), from, truth+a64.Reg(half))
	}
	n.storePiece(merged, merged+1, dst)
}

func (a *arm) storeLane0(dst operand, src reg) { a.memory(a64.STRS, firstHalf(src), dst) }

func (a *arm) copyWord(dst, src operand) {
	a.memory(a64.LDRW, xA, src)
	a.memory(a64.STRW, xA, dst)
}

// evictMasks has nothing to do, since the allocator keeps the masks that are rows.
func (*neon) evictMasks() {}

func (n *neon) decide(outcome vec.ID) {
	const lanes, warpBit = xLanes, xOffset
	n.memory(a64.LDRW, lanes, n.mask(outcome))
	n.memory(a64.STRW, lanes, outcomeWord)
	n.scalar32(a64.SUB, warpBit, a64.ZR, xPending)
	n.scalar32(a64.AND, warpBit, warpBit, xPending)
	op := &n.ops[outcome]
	if op.Kind == vec.MaskConst && op.Imm == vec.AllLanes || n.mask(outcome) == activeWord {
		n.scalar64(a64.ORR, xDecided, xDecided, warpBit)
		return
	}
	n.memory(a64.LDRW, xB, activeWord)
	for word, against := range [...]a64.Reg{a64.ZR, xB} {
		n.scalar32(a64.SUBS, a64.ZR, lanes, against)
		n.put(a64.CSEL.If(a64.NE, xA, warpBit, a64.ZR))
		n.put(a64.ORR.Wide().Shifted(xDecided, xDecided, xA, 32*word))
	}
}

// count adds the lanes of a mask to the machine's copy of a counter. Go's heap does not move, so its address is fixed.
func (n *neon) count(_ vec.ID, op *vec.Op) {
	const first, offset, lanes = xA, xB, xLanes
	n.loadAddress(first, uintptr(n.prog.Counters[op.Imm]))
	n.memory(a64.LDRX, offset, counterField)
	mask := &n.ops[op.Args[0]]
	if mask.Kind == vec.MaskConst {
		n.set(lanes, int32(bits.OnesCount32(mask.Imm)))
	} else {
		n.memory(a64.LDRS, v0, n.mask(op.Args[0]))
		n.unary(a64.CNT8B, v0, v0)
		n.unary(a64.ADDV8B, v0, v0)
		n.put(a64.UMOV(4, lanes, v0, 0))
	}
	n.put(a64.LDRX.Plus(xC, first, offset))
	n.scalar64(a64.ADD, xC, xC, lanes)
	n.put(a64.STRX.Plus(xC, first, offset))
}

var armRoundings = [...]uint32{fp.Nearest: 0, fp.Up: 1, fp.Down: 2, fp.Zero: 3}

func (n *neon) setRounding(r fp.Round) {
	if n.mode != r {
		n.mode = r
		n.setFloatMode(armRoundings[r] << armRoundingShift)
	}
}
