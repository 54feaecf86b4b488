package jit

import (
	"math/bits"
	"sync"
	"unsafe"

	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/jit/a64"
)

// A curvePiece is an [fp.Piece] as one load brings it into four vectors. The sum has 41 bits,
// so the part of C1 below the curve's unit goes into a second sum with the small terms.
type curvePiece struct{ base, wholeSlope, smallSlope, bend int32 }

var curvePieces = sync.OnceValue(func() (tables [fp.Curves][]curvePiece) {
	for c := range fp.Curves {
		f := c.Facts()
		unit := f.Unit()
		for _, p := range f.Pieces {
			tables[c] = append(tables[c], curvePiece{p.C0 << (f.Weight - unit), p.C1 >> unit, p.C1 & (1<<unit - 1), p.C2})
		}
	}
	return tables
})

// interpolate is [vec.Interpolate].
func (n *neon) interpolate(s step) {
	const (
		whole, wholeSlope, smallSlope, bend = v0, v1, v2, v3
		small, offset, offsetMask, bias     = v4, v5, v6, v7
		pieces, squares                     = xLanes, xOffset
	)
	f := fp.Curve(s.Imm).Facts()
	unit := f.Unit()
	if s.first {
		n.loadAddress(pieces, uintptr(unsafe.Pointer(&curvePieces()[s.Imm][0])))
		n.loadAddress(squares, uintptr(unsafe.Pointer(fp.CutSquares())))
		n.splat(offsetMask, 1<<fp.OffsetBits-1)
		n.splat(bias, uint32(f.Bias))
	}
	n.splat(small, 0)
	for lane := range halfLanes {
		const positions, address = xA, xB
		if lane%2 == 0 {
			n.put(a64.UMOV(8, positions, s.a, lane/2))
		}
		at := lane % 2 * 32
		n.put(a64.UBFX(address, positions, at+fp.OffsetBits, bits.Len(uint(len(f.Pieces)-1))))
		n.put(a64.ADD.Wide().Shifted(address, pieces, address, 4))
		n.put(a64.LDn.Lane(4, whole, lane, address))
		n.put(a64.UBFX(address, positions, at+2, fp.OffsetBits-2))
		n.put(a64.ADD.Wide().Shifted(address, squares, address, 1))
		n.put(a64.LoadHalf(small, lane, address))
	}
	n.do(a64.VAND, offset, s.a, offsetMask)
	n.do(a64.VMUL, small, small, bend)
	n.do(a64.MLA, small, smallSlope, offset)
	n.do(a64.VADD, small, small, bias)
	n.do(a64.MLA, whole, wholeSlope, offset)
	n.shift(a64.SSRA, whole, small, unit)
	if s.Args[1] != 0 {
		const negative = v1
		n.shift(a64.SSHR, negative, s.b, 31)
		n.do(a64.VEOR, small, small, negative)
		n.shift(a64.USHR, negative, negative, 32-f.Point+unit)
		n.do(a64.VEOR, whole, whole, negative)
	}
	n.unary(a64.SCVTF, s.d, whole)
	if f.NearsZero {
		n.splat(v1, 1<<unit-1<<f.Dropped)
		n.do(a64.VAND, small, small, v1)
		n.shift(a64.SCVTFBy, small, small, unit)
		n.do(a64.FADD, s.d, s.d, small)
	}
}
