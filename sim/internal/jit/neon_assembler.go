package jit

import (
	"encoding/binary"

	"github.com/doorbell/doorbell/sim/internal/jit/a64"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// The general registers of arm64. Code never names x18, which is the system's, nor x27 to x29, which are Go's.
const (
	xFrame     = a64.Reg(frameReg)
	xDecided   = a64.Reg(decidedReg)
	xConstants = a64.Reg(constantsReg)
	xPending   = a64.Reg(pendingReg)
	xMachine   = a64.Reg(machineReg)

	// A routine takes these, and may change them.
	xLanes     a64.Reg = 0
	xOffset    a64.Reg = 1
	xWindow    a64.Reg = 2
	xLowRow    a64.Reg = 6
	xHighRow   a64.Reg = 7
	xFirstData a64.Reg = 8

	// These are free within one operation.
	xA, xB, xC a64.Reg = 4, 14, 17
	// xFar is the assembler's, for an address that an instruction cannot hold.
	xFar a64.Reg = 16

	xFirstMarker, xLastMarker a64.Reg = 19, 26
)

// A piece has eight lanes, in two vector registers that one instruction loads or stores. The allocator's
// register r is thus v[2r] and the next. Each of the two is called a half. A uniform value has only the first.
const (
	// These are free within one operation.
	v0, v1, v2, v3, v4, v5, v6, v7 a64.Reg = 0, 1, 2, 3, 4, 5, 6, 7
	// vLaneBits and the next have bit i set in lane i of a piece.
	vLaneBits a64.Reg = 8

	neonFirstValue reg = 5
	halfLanes          = 4
	halfBytes          = 4 * halfLanes
)

func firstHalf(r reg) a64.Reg { return a64.Reg(2 * r) }

// A marker is a register that points so far past another. A pair of registers
// is transferred only within a kilobyte of its base, and rows lie much further apart.
type marker struct {
	base     reg
	distance int
}

// markerSpan is how many bytes one marker serves.
const markerSpan = 2048

var scratchMarkers = [...]marker{
	{machineReg, int(vec.ScratchOffset)},
	{machineReg, int(vec.ScratchOffset) + markerSpan},
	{machineReg, int(vec.ScratchOffset) + 2*markerSpan},
}

// An arm assembler emits arm64 instructions.
type arm struct {
	*buffer
	// markers are in the registers from xFirstMarker on.
	markers []marker
}

func (a *arm) put(i a64.Inst) { a.code = binary.LittleEndian.AppendUint32(a.code, uint32(i)) }

func (a *arm) do(op a64.Vector, d, n, m a64.Reg)        { a.put(op.On(d, n, m)) }
func (a *arm) unary(op a64.Vector, d, n a64.Reg)        { a.put(op.On(d, n, 0)) }
func (a *arm) shift(op a64.Shift, d, n a64.Reg, by int) { a.put(op.By(32, d, n, by)) }

func (a *arm) copyVector(d, n a64.Reg) {
	if d != n {
		a.do(a64.VORR, d, n, n)
	}
}

func (a *arm) scalar32(op a64.Scalar, d, n, m a64.Reg) { a.put(op.On(d, n, m)) }
func (a *arm) scalar64(op a64.Scalar, d, n, m a64.Reg) { a.put(op.Wide().On(d, n, m)) }
func (a *arm) copyScalar(d, n a64.Reg)                 { a.scalar64(a64.ORR, d, a64.ZR, n) }

// set puts x in r, sign-extended.
func (a *arm) set(r a64.Reg, x int32) {
	first, filled := a64.MOVZ(r, uint16(x), 0), int32(0)
	if x < 0 {
		first, filled = a64.MOVN(r, ^uint16(x)), -1
	}
	a.put(first)
	if x>>16 != filled {
		a.put(a64.MOVK(r, uint16(x>>16), 16))
	}
}

// add sets d to n plus a distance. If that is 16 MiB or more, it uses xFar.
func (a *arm) add(d, n a64.Reg, distance int) {
	op := a64.ADD.Wide()
	if max(distance, -distance) >= 1<<24 {
		a.set(xFar, int32(distance))
		a.put(op.On(d, n, xFar))
		return
	}
	if distance < 0 {
		op, distance = a64.SUB.Wide(), -distance
	}
	low := distance & a64.MaxImmediate
	if distance > low {
		a.put(op.Immediate(d, n, distance-low))
		n = d
	}
	if low != 0 || d != n {
		a.put(op.Immediate(d, n, low))
	}
}

// lowestLane gives the number of a mask's lowest bit.
func (a *arm) lowestLane(d, mask a64.Reg) {
	a.scalar32(a64.RBIT, d, mask, 0)
	a.scalar32(a64.CLZ, d, d, 0)
}

// clearLowest clears that bit. It uses xFar.
func (a *arm) clearLowest(mask a64.Reg) {
	a.put(a64.SUB.Immediate(xFar, mask, 1))
	a.scalar32(a64.AND, mask, mask, xFar)
}

func inRow(base a64.Reg, offset int) operand { return at(reg(base), int32(offset)) }

// near finds a register from which an instruction reaches some memory.
func (a *arm) near(o operand, reaches func(offset int) bool) (base a64.Reg, offset int, ok bool) {
	if reaches(int(o.disp)) {
		return a64.Reg(o.reg), int(o.disp), true
	}
	for i, marker := range a.markers {
		offset := int(o.disp) - marker.distance
		if marker.base == o.reg && reaches(offset) {
			return xFirstMarker + a64.Reg(i), offset, true
		}
	}
	return a64.Reg(o.reg), int(o.disp), false
}

// point puts the address of some memory, other than a constant, in a register.
func (a *arm) point(d a64.Reg, o operand) {
	base, offset, _ := a.near(o, func(offset int) bool { return max(offset, -offset) <= a64.MaxImmediate })
	a.add(d, base, offset)
}

// memory loads or stores one register.
func (a *arm) memory(t a64.Transfer, r a64.Reg, o operand) {
	if o.kind == pooled {
		a.put(t.Literal(r).Aimed(int(o.disp) - len(a.code)))
		return
	}
	base, offset, ok := a.near(o, t.Reaches)
	if !ok {
		a.point(xFar, o)
		base, offset = xFar, 0
	}
	a.put(t.At(r, base, offset))
}

func (a *arm) loadPiece(first, second a64.Reg, o operand) {
	a.transferPiece(a64.LDPQ, a64.LDRQ, first, second, o)
}

func (a *arm) storePiece(first, second a64.Reg, o operand) {
	a.transferPiece(a64.STPQ, a64.STRQ, first, second, o)
}

func (a *arm) transferPiece(pair a64.Pair, single a64.Transfer, first, second a64.Reg, o operand) {
	if o.kind != pooled {
		base, offset, ok := a.near(o, pair.Reaches)
		if ok {
			a.put(pair.At(first, second, base, offset))
			return
		}
		_, _, singly := a.near(o, func(offset int) bool { return single.Reaches(offset+halfBytes) && offset >= 0 })
		if !singly {
			a.point(xFar, o)
			a.put(pair.At(first, second, xFar, 0))
			return
		}
	}
	a.memory(single, first, o)
	a.memory(single, second, o.plus(halfBytes))
}

// splat puts x in every lane of a half.
func (a *arm) splat(d a64.Reg, x uint32) {
	inst, ok := a64.MOVI(d, x)
	if ok {
		a.put(inst)
		return
	}
	a.memory(a64.LDRQ, d, a.constant(x, x, x, x))
}

// splat64 is splat for lanes of 64 bits.
func (a *arm) splat64(d a64.Reg, x uint64) {
	low, high := uint32(x), uint32(x>>32)
	a.memory(a64.LDRQ, d, a.constant(low, high, low, high))
}

// broadcast puts a word of memory in every lane of a half.
func (a *arm) broadcast(d a64.Reg, word operand) {
	if word.kind == pooled {
		a.splat(d, binary.BigEndian.Uint32(a.pool[-word.disp-4:])) // The pool is kept backwards.
		return
	}
	a.point(xFar, word)
	a.put(a64.LoadToAll(1, d, xFar))
}

// loadAddress loads the address of something that never moves.
func (a *arm) loadAddress(d a64.Reg, address uintptr) {
	a.memory(a64.LDRX, d, a.constant(uint32(address), uint32(uint64(address)>>32)))
}

// spreadMask turns the bits of one piece, of a mask in the first word of a vector, into two halves of truth values.
func (a *arm) spreadMask(first, mask a64.Reg, piece int) {
	a.put(a64.DUP(1, first+1, mask, piece))
	a.do(a64.CMTST, first, first+1, vLaneBits)
	a.do(a64.CMTST, first+1, first+1, vLaneBits+1)
}

// jump emits a branch to a label, or an ADR of it.
func (a *arm) jump(branch a64.Inst, l *label) {
	if l.bound {
		a.put(branch.Aimed(l.at - len(a.code)))
		return
	}
	l.uses = append(l.uses, len(a.code))
	a.put(branch)
}

func (a *arm) jumpIf(c a64.Cond, l *label) { a.jump(a64.BranchIf(c), l) }

func (a *arm) bind(l *label) {
	l.bound, l.at = true, len(a.code)
	for _, use := range l.uses {
		a.aimAt(use, l.at)
	}
}

func (a *arm) aimAt(use, target int) {
	branch := a64.Inst(binary.LittleEndian.Uint32(a.code[use:]))
	binary.LittleEndian.PutUint32(a.code[use:], uint32(branch.Aimed(target-use)))
}

func (a *arm) aim(ref routineRef, distance int) { a.aimAt(ref.end-4, distance) }

// seldom runs body, out of line, if a branch is taken. The body then goes on at back.
func (a *arm) seldom(branch a64.Inst, back *label, body func()) {
	start := a.newLabel()
	a.jump(branch, start)
	a.cold = append(a.cold, func() {
		a.bind(start)
		body()
		a.jump(a64.B, back)
	})
}

// transfer calls a routine with BL, or jumps to it with B.
func (a *arm) transfer(branch a64.Inst, r routine) {
	a.put(branch)
	a.refs = append(a.refs, routineRef{len(a.code), r})
}

// The fields of FPCR. Go needs them all zero.
const (
	armRoundingShift = 22
	armFlushes       = 1 << 24
)

// setFloatMode uses xFar.
func (a *arm) setFloatMode(fields uint32) {
	if fields == 0 {
		a.put(a64.SetFPCR(a64.ZR))
		return
	}
	a.put(a64.MOVZ(xFar, uint16(fields>>16), 16))
	a.put(a64.SetFPCR(xFar))
}
