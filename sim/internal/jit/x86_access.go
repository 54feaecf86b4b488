package jit

// An access routine takes the lanes in eax, the address's offset in rcx,
// and pointers in these registers. It returns with the carry flag set, and
// nothing done, unless the window covers every lane at an aligned address.
const (
	lowRowReg    = rsi
	highRowReg   = rdi
	windowReg    = rdx
	firstDataReg = r8
)

// The registers hold these once the addresses are checked.
const (
	hostReg   = rdx // the window's memory
	rebaseReg = r14 // what turns an address into its place in the window
	rebaseVec = t5
	lanesReg  = rdi // the piece's lanes
	laneReg   = rcx
)

// An accessor assembles the routine for one kind of access.
type accessor struct {
	*assembler
	routine
}

func (a accessor) data(word, piece int) operand {
	return a.piece(at(firstDataReg+reg(word), 0), piece)
}

func (a accessor) low(piece int) operand  { return a.piece(at(lowRowReg, 0), piece) }
func (a accessor) high(piece int) operand { return a.piece(at(highRowReg, 0), piece) }

// atLane is a row's word for the lane in laneReg.
func atLane(row operand) operand { return atIndex(row.reg, laneReg, 2, row.disp) }

func (a accessor) assemble() {
	var miss label
	if !a.apart {
		a.shortcut()
	}
	a.check(func() { a.immediate(subImm, rcx, uint32(a.size)) }, &miss)
	switch a.kind {
	case loadRoutine:
		a.load()
	case storeRoutine:
		a.storeRows()
	case probeRoutine:
	default:
		a.atomic()
	}
	a.succeed()
	a.bind(&miss)
	const setCarry = 0xf9
	a.emit(setCarry)
	a.ret()
}

func (a accessor) succeed() {
	const clearCarry = 0xf8
	a.emit(clearCarry)
	a.ret()
}

// offsets gives each lane's place in the window.
func (a accessor) offsets(dst reg, piece int) { a.vector(vpaddd, dst, rebaseVec, a.low(piece)) }

// takeLanes puts some of the access's lanes in lanesReg, and sets the zero flag if there are none.
func (a accessor) takeLanes(mask uint32) {
	a.scalar(load32, lanesReg, rax.op())
	a.immediate(andImm, lanesReg, mask)
}

// testPiece clears the zero flag if x has one of the bits in some lane of the access. It uses t0 and temp.
func (a accessor) testPiece(x reg, bits operand, piece int, temp reg) {
	if a.avx512() {
		a.conditionOf(vptestmd, x, bits)
		a.conditionTo(temp)
	} else {
		a.vector(vpand, t0, x, bits)
		a.conditionOf(vpcmpeqd, t0, a.splat(0))
		a.conditionTo(temp)
		a.immediate(xorImm, temp, a.pieceMask(0))
	}
	a.shiftLeft32(temp, piece*a.pieceLanes())
	a.scalar(test32, temp, rax.op())
}

// testRow clears the zero flag if wrong gives a piece that is not zero in some lane of the access.
// With AVX2 it wants the lanes in lanesField, and uses t0 and t2.
func (a accessor) testRow(wrong func(piece int) reg) {
	if a.avx512() {
		for piece, k := range []reg{k0, k1} {
			x := wrong(piece)
			a.vector(vptestmd, k, x, x.op())
		}
		a.vex(kunpckwd, 1, k0, k1, k0.op())
		a.vex(kmovdIn, 0, k1, 0, rax.op())
		a.vex(ktestd, 0, k0, 0, k1.op())
		return
	}
	a.vector(vpxor, t2, t2, t2.op())
	for piece := range a.pieces() {
		x := wrong(piece)
		a.conditionFrom(lanesField, piece)
		a.shift(arithmeticRight, t0, t0, 31)
		a.vector(vpand, t0, t0, x.op())
		a.vector(vpor, t2, t2, t0.op())
	}
	a.vector(vptest, t2, 0, t2.op())
}

// orDifference sets in dst the bits in which x and y differ. With AVX2 it uses t0.
func (a accessor) orDifference(dst, x reg, y operand) {
	if a.avx512() {
		const orXor = 0xf6
		a.vector(vpternlogd, dst, x, y, orXor)
		return
	}
	a.vector(vpxor, t0, x, y)
	a.vector(vpor, dst, dst, t0.op())
}

// check goes on only if the window covers every lane. lessReach takes from ecx the bytes that a lane needs.
func (a accessor) check(lessReach func(), miss *label) {
	const limitVec, highVec = t4, t3
	a.scalar(store32, rax, lanesField)
	a.scalar(load64, rebaseReg, rcx.op())
	a.scalar(sub64, rebaseReg, at(windowReg, windowBase))
	a.scalar(load32, rcx, at(windowReg, windowSize))
	lessReach()
	a.jump(carry, miss)
	a.spread(rebaseVec, rebaseReg)
	a.spread(limitVec, rcx)
	if a.wide {
		a.scalar(load64, rcx, rebaseReg.op())
		a.shiftRight64(rcx, 32)
		a.spread(highVec, rcx)
	}
	a.testRow(func(piece int) reg {
		// An offset is good if clamping and aligning it change nothing.
		a.offsets(t1, piece)
		a.vector(vpminud, t0, t1, limitVec.op())
		if a.size > 1 {
			a.vector(vpand, t0, t0, a.splat(-uint32(a.size)))
		}
		a.vector(vpxor, t1, t1, t0.op())
		if a.wide {
			// A good offset is below 2^31, so the low words carried if either has its top bit.
			// The high words must then sum to zero.
			a.vector(vpor, t0, rebaseVec, a.low(piece))
			a.shift(logicalRight, t0, t0, 31)
			a.vector(vpaddd, t0, t0, highVec.op())
			a.vector(vpaddd, t0, t0, a.high(piece))
			a.vector(vpor, t1, t1, t0.op())
		}
		return t1
	})
	a.jump(nonZero, miss)
	if a.kind != probeRoutine && !a.apart {
		a.prefetchRows()
	}
	a.scalar(load64, hostReg, at(windowReg, windowHost))
}
