package exec

import (
	"cmp"
	"errors"
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A sum of floats depends on its order. So a draft puts off its reductions of global memory,
// and they are made in the order of their blocks once it is kept. The checker sees to it that nothing reads them sooner.

// A reduction is one lane's.
type reduction struct {
	access  *warp.Access
	memory  []byte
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
	x := operandOf(c, a, 0)
	for lane := range vec.EachLane(v.lanes) {
		s.reductions = append(s.reductions, reduction{a, v.bytes(lane), x.at(lane)})
	}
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
			write(r.memory, r.access.NewValue(read(r.memory), r.operand, 0))
		}
		count += len(c.reductions)
	}
	return count
}
