package jit

import (
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// The registers of an atomic routine. A float's value is in valueVec instead, between its first lane and its last.
const (
	oldReg     = rax // as CMPXCHG wants it
	valueReg   = firstDataReg + 2
	restReg    = firstDataReg + 3
	operandReg = r13
	spareReg   = rbp
	placeReg   = rbx
	targetReg  = r12
	nowhereReg = rsi
	changesReg = r14
	valueVec   = t1
)

// atomic updates memory for one lane after another.
func (a accessor) atomic() {
	for piece := range a.pieces() {
		a.offsets(t1, piece)
		a.store(a.piece(offsetsRow, piece), t1)
	}
	saved := [...]reg{operandReg, spareReg, placeReg, targetReg}
	for _, r := range saved {
		a.push(r)
	}
	a.scalar(load32, lanesReg, rax.op())
	a.scalar(xor32, changesReg, changesReg.op())
	a.scalar(lea64, nowhereReg, spareRow(nowhereSpare))
	if a.update == vec.AtomicFlushedAdd {
		a.setFloatMode(flushesInputs | flushesResults)
	}
	done := new(label)
	switch {
	case !a.wide:
		a.updateUnlocked(func(*label) { a.scalar(a.sized(store32), valueReg, at(targetReg, 0)) })
	case a.withHost:
		a.updateRuns(a.commitLocked)
	default:
		a.scalar(load32, rcx, aloneField)
		a.testBits(rcx, 0xff)
		a.seldom(zero, done, func() { a.updateRuns(a.commitLocked) })
		a.updateUnlocked(a.commitAlone)
	}
	a.bind(done)
	if a.update == vec.AtomicFlushedAdd {
		a.setFloatMode(0)
	}
	if a.wide {
		a.scalar(or64, changesReg, changesField)
		a.scalar(store64, changesReg, changesField)
	}
	for i := range saved {
		a.pop(saved[len(saved)-1-i])
	}
}

// sized is the form of a 32-bit instruction for the routine's size.
func (a accessor) sized(op scalarOp) scalarOp {
	op.wide = a.size == 8
	return op
}

// updateUnlocked takes integers lane by lane, as the host forwards them from store to load at little cost.
func (a accessor) updateUnlocked(commit func(retry *label)) {
	if a.floats() {
		a.updateRuns(commit)
		return
	}
	var lane label
	a.bind(&lane)
	a.scalar(tzcnt32, laneReg, lanesReg.op())
	a.readOld()
	a.stepInteger()
	commit(nil)
	a.clearLowest(lanesReg, lanesReg.op())
	a.jump(nonZero, &lane)
}

// readOld starts on the memory of the lane in laneReg.
func (a accessor) readOld() {
	a.scalar(load32, placeReg, atLane(offsetsRow))
	a.scalar(lea64, targetReg, atIndex(hostReg, placeReg, 0, 0))
	a.scalar(a.sized(load32), oldReg, at(targetReg, 0))
	if a.floats() {
		a.vex(a.sizedVector(vmovdIn), 0, valueVec, 0, oldReg.op())
	} else {
		a.scalar(load64, valueReg, oldReg.op())
	}
}

// updateRuns takes neighbours at one address as one update, which saves most of the host's locked instructions.
func (a accessor) updateRuns(commit func(retry *label)) {
	var run, lane, end label
	a.bind(&run)
	a.scalar(load32, restReg, lanesReg.op())
	a.scalar(tzcnt32, laneReg, restReg.op())
	a.readOld()
	a.bind(&lane)
	if a.floats() {
		a.stepFloat()
	} else {
		a.stepInteger()
	}
	a.clearLowest(restReg, restReg.op())
	a.jump(zero, &end)
	a.scalar(tzcnt32, laneReg, restReg.op())
	a.scalar(cmp32, placeReg, atLane(offsetsRow))
	a.jump(zero, &lane)
	a.bind(&end)
	if a.floats() {
		a.vex(a.sizedVector(vmovdOut), 0, valueVec, 0, valueReg.op())
	}
	commit(&run)
	a.scalar(load32, lanesReg, restReg.op())
	a.scalar(test32, lanesReg, lanesReg.op())
	a.jump(nonZero, &run)
}

// commitAlone writes nothing if a thread that may be polling changed nothing, or it could undo the host's store.
func (a accessor) commitAlone(*label) {
	a.scalar(xor64, oldReg, valueReg.op())
	if !a.blind {
		a.scalar(cmovz64, targetReg, nowhereReg.op())
	}
	a.scalar(or64, changesReg, oldReg.op())
	a.scalar(a.sized(store32), valueReg, at(targetReg, 0))
}

func (a accessor) commitLocked(retry *label) {
	var same label
	a.scalar(cmp64, oldReg, valueReg.op())
	a.jump(zero, &same)
	a.scalar(a.sized(lockedCmpxchg), valueReg, at(targetReg, 0))
	a.jump(nonZero, retry)
	a.set(changesReg, 1)
	a.bind(&same)
}

// addDouble adds x to the value. The host would quiet a NaN, so that is done again where one comes out.
func (a accessor) addDouble(x, temp reg) {
	do := func(op vectorOp, r, v reg, o operand, tail ...byte) { a.vex(op, 0, r, v, o, tail...) }
	done := new(label)
	do(vaddps.double(), temp, x, valueVec.op())
	do(vucomiss.double(), temp, 0, temp.op())
	a.seldom(parity, done, func() {
		do(vcmpps.double(), temp, x, x.op(), unordered)
		do(vblendvps, valueVec, valueVec, x.op(), byte(temp)<<4)
		do(vaddps.double(), x, x, valueVec.op())
		do(vcmpps.double(), temp, valueVec, valueVec.op(), unordered)
		do(vblendvps, temp, x, valueVec.op(), byte(temp)<<4)
	})
	a.bind(done)
	do(vpand, valueVec, temp, temp.op())
}

// operand gives the lane's x or y.
func (a accessor) operand(n int) operand {
	if a.size == 4 {
		return atLane(operandRow(n))
	}
	a.scalar(load32, operandReg, atLane(operandRow(2*n+1)))
	a.shiftLeft64(operandReg, 32)
	a.scalar(load32, spareReg, atLane(operandRow(2*n)))
	a.scalar(or64, operandReg, spareReg.op())
	return operandReg.op()
}

var (
	integerUpdates = [vec.Updates]scalarOp{
		vec.AtomicAdd: add32, vec.AtomicAnd: and32, vec.AtomicOr: or32, vec.AtomicXor: xor32, vec.AtomicExchange: load32,
	}
	// replacedIf is the condition under which x replaces the old value.
	replacedIf = [vec.Updates]condition{
		vec.AtomicMinS: greater, vec.AtomicMaxS: less, vec.AtomicMinU: above, vec.AtomicMaxU: carry, vec.AtomicDec: above,
	}
)

// stepInteger gives a lane the value so far, and applies its operands.
func (a accessor) stepInteger() {
	if !a.blind {
		a.scalar(store32, valueReg, atLane(a.data(0, 0)))
	}
	if !a.blind && a.size == 8 {
		a.scalar(load64, spareReg, valueReg.op())
		a.shiftRight64(spareReg, 32)
		a.scalar(store32, spareReg, atLane(a.data(1, 0)))
	}
	apply := func(op scalarOp, o operand) { a.scalar(a.sized(op), valueReg, o) }
	x := a.operand(0)
	switch a.update {
	case vec.AtomicInc:
		a.set(spareReg, 0)
		apply(cmp32, x)
		apply(lea32, at(valueReg, 1))
		apply(moveIf(noCarry), spareReg.op())
	case vec.AtomicCompareSwap:
		// Fetching y changes the flags, so the difference waits in a vector.
		if x.kind != direct {
			a.scalar(load32, operandReg, x)
		}
		a.scalar(xor64, operandReg, valueReg.op())
		a.vex(vmovdIn.w1(), 0, t1, 0, operandReg.op())
		y := a.operand(1)
		a.vex(vptest, 0, t1, 0, t1.op())
		apply(moveIf(zero), y)
	case vec.AtomicDec:
		apply(lea32, at(valueReg, -1))
		fallthrough
	case vec.AtomicMinS, vec.AtomicMaxS, vec.AtomicMinU, vec.AtomicMaxU:
		apply(cmp32, x)
		apply(moveIf(replacedIf[a.update]), x)
	default:
		apply(integerUpdates[a.update], x)
	}
}

func (a accessor) sizedVector(op vectorOp) vectorOp {
	if a.size == 8 {
		return op.w1()
	}
	return op
}

// stepFloat is stepInteger for the additions of floats, on the low elements of 128-bit vectors.
func (a accessor) stepFloat() {
	const x, temp = t2, t3
	do := func(op vectorOp, r, v reg, o operand, tail ...byte) { a.vex(op, 0, r, v, o, tail...) }
	all := func(word uint32) operand { return a.constant(word, word, word, word) }
	// add leaves the cards' NaN, which is all ones but the sign.
	add := func() {
		do(vaddps, valueVec, valueVec, x.op())
		do(vcmpps, temp, valueVec, valueVec.op(), unordered)
		do(vblendvps, valueVec, valueVec, all(fp.NaN32), byte(temp)<<4)
	}
	for word := 0; word < a.words() && !a.blind; word++ {
		do(vpextrd, valueVec, 0, atLane(a.data(word, 0)), byte(word))
	}
	do(vmovdIn, x, 0, atLane(operandRow(0)))
	switch {
	case a.size == 8:
		do(vpinsrd, x, x, atLane(operandRow(1)), 1)
		a.addDouble(x, temp)
	case a.update == vec.AtomicHalfAdd:
		do(vcvtph2ps, x, 0, x.op())
		do(vcvtph2ps, valueVec, 0, valueVec.op())
		add()
		do(vcvtps2ph, valueVec, 0, valueVec.op(), byte(fp.Nearest))
	case a.update == vec.AtomicBFloatAdd:
		const none = 0x8080
		widen, narrow := a.constant(0x0100<<16|none, 0x0302<<16|none, none<<16|none, none<<16|none), all(0x07060302)
		do(vpshufb, x, x, widen)
		do(vpshufb, valueVec, valueVec, widen)
		add()
		// Round to even by adding just under a half and the last bit kept. The NaN must not carry.
		do(vpshiftd, logicalRight, x, valueVec.op(), 16)
		do(vpand, x, x, all(1))
		do(vpaddd, x, x, all(0x7fff))
		do(vpandn, x, temp, x.op())
		do(vpaddd, valueVec, valueVec, x.op())
		do(vpshufb, valueVec, valueVec, narrow)
	default:
		// A branch keeps the test for a NaN off the chain of additions.
		done := new(label)
		do(vaddps, valueVec, valueVec, x.op())
		do(vucomiss, valueVec, 0, valueVec.op())
		a.seldom(parity, done, func() { do(vmovdIn, valueVec, 0, a.constant(fp.NaN32)) })
		a.bind(done)
	}
}
