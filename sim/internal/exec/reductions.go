package exec

import (
	"cmp"
	"errors"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A sum of floats depends on its order. So a draft puts off its reductions of global memory, and makes them
// in the order of their blocks once it is kept. The checker sees to it that nothing reads them sooner.

// A reduction is one lane's.
type reduction struct {
	access  *warp.Access
	memory  *byte
	operand uint64
}

// A claim is some consecutive blocks that one worker has run.
type claim struct {
	first      uint64
	reductions []reduction
}

var errNeedsTurn = errors.New("a draft cannot make this atomic")

// putOff stands in for a global atomic of a draft.
func (w *worker) putOff(c *vec.Call, a *warp.Access, v *cover) error {
	s := &w.scribe
	if a.Kind != warp.Reduction || a.Update.Operands() > 1 {
		return errNeedsTurn
	}
	x, list := operandOf(c, a, 0), slices.Grow(s.reductions, vec.Lanes)
	for lane, offset := range &v.offsets {
		if v.lanes>>lane&1 != 0 {
			list = list[:len(list)+1]
			r := &list[len(list)-1]
			r.access, r.memory = a, &v.data[offset]
			r.operand = x.at(lane)
		}
	}
	s.reductions = list
	w.work += bits.OnesCount32(v.lanes) * reductionWork
	return nil
}

// reduce makes the reductions that some workers have put off, and counts them.
func reduce(crew []*worker) (count int) {
	var claims []claim
	for _, w := range crew {
		if len(w.scribe.reductions) > 0 {
			claims = append(claims, w.scribe.claims...)
		}
	}
	slices.SortFunc(claims, func(a, b claim) int { return cmp.Compare(a.first, b.first) })
	for _, c := range claims {
		for _, r := range c.reductions {
			b := unsafe.Slice(r.memory, r.access.Size)
			write(b, r.access.NewValue(read(b), r.operand, 0))
		}
		count += len(c.reductions)
	}
	return count
}
