package jit

import (
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// mirrored reports whether an FMA rounds up by rounding its negation down.
// Half arithmetic rounds each sum both ways, and AVX2 is slow to change modes.
func (g *x86) mirrored(op *vec.Op) bool {
	return !g.avx512() && op.Kind == vec.FFma && op.Round() == fp.Up
}

// setRounding changes the host's mode, where instructions cannot carry their own. Go needs it back at Nearest.
func (g *x86) setRounding(r fp.Round) {
	if g.avx512() || g.mode == r {
		return
	}
	g.mode = r
	g.setFloatMode(uint32(r) << roundingShift)
}

// The fields of MXCSR.
const (
	flushesInputs    = 1 << 6
	exceptionsMasked = 0x3f << 7
	roundingShift    = 13
	flushesResults   = 1 << 15
)

func (a *assembler) setFloatMode(fields uint32) {
	a.vex(vldmxcsr, 0, 2, 0, a.constant(exceptionsMasked|fields))
}

// rounded emits an instruction in the operation's rounding mode.
func (g *x86) rounded(op *vec.Op, instruction vectorOp, dst, x reg, y operand, tail ...byte) {
	r, _ := rounding(op)
	if r == fp.Nearest || !g.avx512() {
		g.vector(instruction, dst, x, y, tail...)
		return
	}
	if y.kind != direct {
		g.move(t5, y)
		y = t5.op()
	}
	g.evex(instruction, decoration{round: r}, dst, x, y)
}
