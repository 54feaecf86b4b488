package jit

import "github.com/doorbell/doorbell/sim/internal/vec"

// updateRow serves a whole warp whose addresses follow one another, when no other thread uses the memory.
func (a accessor) updateRow(fail *label) {
	const old, value = t2, t3
	if a.wide {
		a.scalar(load32, spanReg, aloneField)
		a.testBits(spanReg, 0xff)
		a.jump(zero, fail)
	}
	a.contiguous(fail, func(piece int, memory operand) {
		a.move(old, memory)
		if !a.blind {
			a.store(a.data(0, piece), old)
		}
		a.move(value, a.piece(operandRow(0), piece))
		a.combine(value, old)
		a.store(memory, value)
		if a.wide {
			a.noteDifference(value, old)
		}
	})
}

// combine applies the update to the old values and the operands in x, which gets the result. It uses t0, t1 and t4.
func (a accessor) combine(x, old reg) {
	flushes := a.update == vec.AtomicFlushedAdd
	if flushes {
		a.flush(t4, old)
		a.flush(x, x)
		old = t4
	}
	a.vector(simples[rowUpdates[a.update]].op, x, x, old.op())
	if flushes {
		a.flush(x, x)
	}
	if a.floats() {
		a.canon(x, x)
	}
}

// noteDifference tells the machine that memory has changed, if any lane of x differs from old.
func (a accessor) noteDifference(x, old reg) {
	a.conditionOf(vpcmpeqd, x, old.op())
	a.conditionTo(rcx)
	a.immediate(xorImm, rcx, a.pieceMask(0))
	a.scalar(or64, rcx, changesField)
	a.scalar(store64, rcx, changesField)
}
