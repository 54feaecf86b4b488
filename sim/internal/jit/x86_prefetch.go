package jit

import "github.com/doorbell/doorbell/sim/internal/vec"

// A block's warps read a short stretch and then leap, by a grid's stride or to their next
// tile, which the host's own prefetcher cannot follow. So each global access expects a warp's
// next leap to be its last one again. A gang's other warps run while the memory arrives.

const lineBytes = 64

// leap replaces the low word of an address, in r, by how far it has moved since the warp was last here. It uses rcx.
func (a *assembler) leap(r reg, window operand) {
	last := atIndex(window.reg, rcx, 2, window.disp+windowLast)
	a.scalar(tzcnt32, rcx, pendingReg.op())
	a.scalar(sub32, r, last)
	a.scalar(addTo32, r, last)
	a.scalar(signExtend64, r, r.op())
}

func (a accessor) ifLarge(body func()) {
	if !a.wide {
		return
	}
	var small label
	a.scalar(load32, rcx, at(windowReg, windowSize))
	a.immediate(cmpImm, rcx, vec.SmallWindow)
	a.jump(carry, &small)
	body()
	a.bind(&small)
}

// prefetchSpan prefetches for a shortcut, whose bytes end at spanReg. It uses rcx and rdi.
func (a accessor) prefetchSpan(span int) {
	a.ifLarge(func() {
		a.scalar(load32, rdi, spanReg.op())
		a.leap(rdi, at(windowReg, 0))
		for line := -span; line < 0; line += lineBytes {
			a.prefetch(atIndex(spanReg, rdi, 0, int32(line)))
		}
	})
}

// prefetchRows samples the lanes, enough for a warp that covers four rows of a tile. It uses rcx and rdi.
func (a accessor) prefetchRows() {
	a.ifLarge(func() {
		a.scalar(load32, rdi, a.low(0))
		a.leap(rdi, at(windowReg, 0))
		a.scalar(add64, rdi, at(windowReg, windowHost))
		for lane := 0; lane < vec.Lanes; lane += vec.Lanes / 4 {
			a.scalar(load32, rcx, a.low(0).plus(4*lane))
			a.scalar(add32, rcx, rebaseReg.op())
			a.prefetch(atIndex(rdi, rcx, 0, 0))
		}
	})
}
