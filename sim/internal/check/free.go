package check

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/causality"
	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// Freeing says that a thread of the launch is about to free a block from malloc.
// An access of another warp that the free does not follow might as well have come after it.
// The block's history ends here, since malloc orders its next owner after this thread.
func (w *Work) Freeing(at exec.Where, lane int, block hw.Range) {
	v := &w.blocks[at.Block.Slot].visit
	v.start(&at, warp.Global)
	w.c.history().Erase(block, func(r *shadow.Record, granules uint32, line shadow.Place) {
		// A strong access may be the very signal to free, as the drop of a reference count is.
		if r.Tags&strong != 0 || v.degree(r) == causality.Ordered {
			return
		}
		this := w.threadParty(&v.Record, lane)
		this.Action = "free"
		other := w.c.launchOf(r.Block).threadParty(r, lowest(r.LanesAt(granules)))
		w.c.report(race, this, other, line.First(granules).Base, false)
	})
}
