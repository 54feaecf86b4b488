package jit

import (
	"golang.org/x/sys/cpu"

	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/jit/a64"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// The registers of an atomic routine. A float's value is in vValue instead, between its first lane and its last.
const (
	xRest    = xOffset
	xLane    = xA
	xOperand = xB
	xPlace   = xLowRow
	xTarget  = xHighRow
	xOld     = xFirstData + 2
	xValue   = xFirstData + 3

	vValue, vOperand, vNaN = v0, v1, v7
)

// atomic updates memory for one lane after another.
func (a armRoutine) atomic() {
	a.beginFloats()
	done := a.newLabel()
	switch {
	case !a.wide:
		a.updateRuns(false)
	case a.withHost:
		a.updateRuns(true)
	default:
		a.memory(a64.LDRB, xA, aloneField)
		a.seldom(a64.CBZ(xA), done, func() { a.updateRuns(true) })
		a.updateRuns(false)
	}
	a.bind(done)
	a.endFloats()
}

func (a armRoutine) beginFloats() {
	if a.floats() {
		a.splat(vNaN, fp.NaN32)
	}
	if a.update == vec.AtomicFlushedAdd {
		a.setFloatMode(armFlushes)
	}
}

func (a armRoutine) endFloats() {
	if a.update == vec.AtomicFlushedAdd {
		a.setFloatMode(0)
	}
}

// sized is the form of an operation for the routine's size.
func (a armRoutine) sized(op a64.Scalar) a64.Scalar {
	if a.size == 8 {
		return op.Wide()
	}
	return op
}

// updateRuns takes neighbours at one address as one update. If shared, other threads may use the memory, and
// each update acquires and releases as those of Go's atomics do.
func (a armRoutine) updateRuns(shared bool) {
	load, store := a64.LDRW, a64.STRW
	if a.size == 8 {
		load, store = a64.LDRX, a64.STRX
	}
	run, lane := a.newLabel(), a.newLabel()
	end, same := a.newLabel(), a.newLabel()
	a.bind(run)
	a.copyScalar(xRest, xLanes)
	a.lowestLane(xLane, xRest)
	a.put(a64.LDRW.Element(xPlace, xPlaces, xLane))
	a.scalar64(a64.ADD, xTarget, xHost, xPlace)
	if shared {
		a.put(a64.LDAR(a.size, xOld, xTarget))
	} else {
		a.put(load.At(xOld, xTarget, 0))
	}
	if a.floats() {
		a.put(a64.Spread(a.size, vValue, xOld))
	} else {
		a.copyScalar(xValue, xOld)
	}
	a.bind(lane)
	if a.floats() {
		a.stepFloat()
	} else {
		a.stepInteger()
	}
	a.clearLowest(xRest)
	a.jump(a64.CBZ(xRest), end)
	a.lowestLane(xLane, xRest)
	a.put(a64.LDRW.Element(xFar, xPlaces, xLane))
	a.scalar32(a64.SUBS, a64.ZR, xFar, xPlace)
	a.jumpIf(a64.EQ, lane)
	a.bind(end)
	if a.floats() {
		a.put(a64.UMOV(a.size, xValue, vValue, 0))
	}
	if a.wide { // A thread that polls and changes nothing writes nothing, or it could undo the host's store.
		a.scalar64(a64.EOR, xOperand, xOld, xValue)
		a.jump(a64.CBZ(xOperand), same)
	}
	if shared {
		a.compareAndSwap(run)
	} else {
		a.put(store.At(xValue, xTarget, 0))
	}
	if a.wide {
		a.memory(a64.STRX, xOperand, changesField)
	}
	a.bind(same)
	a.copyScalar(xLanes, xRest)
	a.jump(a64.CBNZ(xLanes), run)
}

// compareAndSwap stores the value, or jumps if memory no longer has the old one.
func (a armRoutine) compareAndSwap(changed *label) {
	const found = xFar
	again := a.newLabel()
	a.bind(again)
	if cpu.ARM64.HasATOMICS {
		a.copyScalar(found, xOld)
		a.put(a64.CompareSwap(a.size, found, xValue, xTarget))
	} else {
		a.put(a64.LDAXR(a.size, found, xTarget))
	}
	a.scalar64(a64.SUBS, a64.ZR, found, xOld)
	a.jumpIf(a64.NE, changed)
	if !cpu.ARM64.HasATOMICS {
		a.put(a64.STLXR(a.size, xFar, xValue, xTarget))
		a.jump(a64.CBNZ(xFar), again)
	}
}

// giveResult puts a value in one lane of the data rows. It uses xFar.
func (a armRoutine) giveResult(value, lane a64.Reg) {
	a.put(a64.STRW.Element(value, xFirstData, lane))
	if a.size == 8 {
		a.put(a64.UBFX(xFar, value, 32, 32))
		a.put(a64.STRW.Element(xFar, xFirstData+1, lane))
	}
}

// loadOperand gives xOperand the lane's x or y, whose rows lie near the places. It uses xFar.
func (a armRoutine) loadOperand(n int) {
	word := func(i int) operand { return inRow(xFar, int(operandRow(n*a.words()+i).disp-offsetsRow.disp)) }
	a.put(a64.ADD.Wide().Shifted(xFar, xPlaces, xLane, 2))
	a.memory(a64.LDRW, xOperand, word(0))
	if a.size == 8 {
		a.memory(a64.LDRW, xFar, word(1))
		a.put(a64.ORR.Wide().Shifted(xOperand, xOperand, xFar, 32))
	}
}

var (
	armUpdates = [vec.Updates]a64.Scalar{
		vec.AtomicAdd: a64.ADD, vec.AtomicAnd: a64.AND, vec.AtomicOr: a64.ORR, vec.AtomicXor: a64.EOR,
	}
	// armReplacedIf is the condition under which x replaces the old value.
	armReplacedIf = [vec.Updates]a64.Cond{
		vec.AtomicMinS: a64.GT, vec.AtomicMaxS: a64.LT, vec.AtomicMinU: a64.HI, vec.AtomicMaxU: a64.LO,
		vec.AtomicDec: a64.HI, vec.AtomicCompareSwap: a64.EQ,
	}
)

// stepInteger gives a lane the value so far, and applies its operands.
func (a armRoutine) stepInteger() {
	if !a.blind {
		a.giveResult(xValue, xLane)
	}
	a.loadOperand(0)
	switch {
	case armUpdates[a.update] != 0:
		a.put(a.sized(armUpdates[a.update]).On(xValue, xValue, xOperand))
		return
	case a.update == vec.AtomicExchange:
		a.copyScalar(xValue, xOperand)
		return
	case a.update == vec.AtomicDec:
		a.put(a.sized(a64.SUB).Immediate(xValue, xValue, 1))
	}
	a.put(a.sized(a64.SUBS).On(a64.ZR, xValue, xOperand))
	if a.update == vec.AtomicInc {
		a.put(a.sized(a64.CSINC).If(a64.HS, xValue, a64.ZR, xValue))
		return
	}
	if a.update == vec.AtomicCompareSwap {
		a.loadOperand(1)
	}
	a.put(a.sized(a64.CSEL).If(armReplacedIf[a.update], xValue, xOperand, xValue))
}

// stepFloat is stepInteger for the additions of floats.
func (a armRoutine) stepFloat() {
	if !a.blind {
		a.put(a64.UMOV(a.size, xValue, vValue, 0))
		a.giveResult(xValue, xLane)
	}
	a.loadOperand(0)
	a.put(a64.Spread(a.size, vOperand, xOperand))
	both := func(op a64.Vector) {
		a.unary(op, vValue, vValue)
		a.unary(op, vOperand, vOperand)
	}
	switch {
	case a.size == 8:
		const old, x, sum = v4, v5, v6
		a.copyVector(old, vValue)
		a.copyVector(x, vOperand)
		a.do(a64.FADD.Double(), sum, old, x)
		a.passNaNsWith(0, [2]a64.Reg{sum, sum}, [2]a64.Reg{old, old}, [2]a64.Reg{x, x})
		a.copyVector(vValue, sum)
	case a.update == vec.AtomicHalfAdd:
		both(a64.FCVTL)
		a.addFloats(vValue, vOperand)
		a.unary(a64.FCVTN, vValue, vValue)
	case a.update == vec.AtomicBFloatAdd:
		both(a64.UXTL4S)
		a.shift(a64.SHL, vValue, vValue, 16)
		a.shift(a64.SHL, vOperand, vOperand, 16)
		a.addFloats(vValue, vOperand)
		a.narrowToBFloat(vValue)
	default:
		a.addFloats(vValue, vOperand)
	}
}

func (a armRoutine) addFloats(sum, x a64.Reg) {
	a.do(a64.FADD, sum, sum, x)
	a.canonQuiet(sum, sum, vNaN)
}

// narrowToBFloat rounds to even by adding just under a half and the last bit kept. The NaN must not carry.
func (a armRoutine) narrowToBFloat(x a64.Reg) {
	const increment, other = v2, v3
	a.shift(a64.SHL, increment, x, 15)
	a.shift(a64.USHR, increment, increment, 31)
	a.splat(other, 0x7fff)
	a.do(a64.VADD, increment, increment, other)
	a.do(a64.FCMEQ, other, x, x)
	a.do(a64.VAND, increment, increment, other)
	a.do(a64.VADD, x, x, increment)
	a.shift(a64.USHR, x, x, 16)
	a.unary(a64.XTN4H, x, x)
}

// updateRow serves a whole warp whose addresses follow one another, when no other thread uses the memory.
func (a armRoutine) updateRow() {
	const old, value, changes = v0, v2, v4
	a.beginFloats()
	a.splat(changes, 0)
	a.point(xA, operandRow(0))
	for piece := range a.pieces() {
		a.loadPiece(old, old+1, a.bytesOf(piece))
		if !a.blind {
			a.storePiece(old, old+1, a.piece(dataAt(0, 0), piece))
		}
		a.loadPiece(value, value+1, a.piece(inRow(xA, 0), piece))
		for half := range a64.Reg(2) {
			if a.floats() {
				a.addFloats(value+half, old+half)
			} else {
				a.do(neonInstructions[rowUpdates[a.update]], value+half, value+half, old+half)
			}
			if a.wide {
				a.do(a64.VEOR, old+half, old+half, value+half)
				a.do(a64.VORR, changes, changes, old+half)
			}
		}
		a.storePiece(value, value+1, a.bytesOf(piece))
	}
	a.endFloats()
	if a.wide {
		a.unary(a64.UMAXV, changes, changes)
		a.put(a64.UMOV(4, xA, changes, 0))
		a.memory(a64.LDRX, xB, changesField)
		a.scalar64(a64.ORR, xA, xA, xB)
		a.memory(a64.STRX, xA, changesField)
	}
}
