package jit

import (
	"math/bits"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// count adds the lanes of a mask to the machine's copy of a counter. Go's heap does not move, so its address is fixed.
// A run of counts shares one address, since in a tight loop that is half their cost.
func (g *x86) count(id vec.ID, op *vec.Op) {
	address := uint64(uintptr(g.prog.Counters[op.Imm]))
	distance := int64(address - g.counted)
	if g.ops[id-1].Kind != vec.Count || distance != int64(int32(distance)) {
		g.counted, distance = address, 0
		g.scalar(load64, rcx, g.constant(uint32(address), uint32(address>>32)))
		g.scalar(add64, rcx, counterField)
	}
	if lanes := &g.ops[op.Args[0]]; lanes.Kind == vec.MaskConst {
		g.set(rax, int32(bits.OnesCount32(lanes.Imm)))
	} else {
		g.scalar(popcnt32, rax, g.mask(op.Args[0]))
	}
	g.scalar(addTo64, rax, at(rcx, int32(distance)))
}
