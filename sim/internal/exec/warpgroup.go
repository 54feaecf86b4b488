package exec

import (
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/hazard"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/internal/warpgroup"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// Each warp computes its share of a wgmma when it gets there. But a wait speaks for the whole warpgroup: NVIDIA's
// pipelines have one thread hand a stage back once its own warp has waited. So a warp that waits for a group of
// products is held until the other three have committed that group too.

// groupState is a warp's part in its warpgroup.
type groupState struct {
	// committed counts the warp's groups of products, and awaited those that all four warps must have committed.
	committed, awaited uint64
	// wait is the segment that ends with the wait, while the warp is held.
	wait *segment
}

// makeRoom fits the program's frames and segments to any setmaxnreg and wgmma among its instructions.
func (p *program) makeRoom(ops []hazard.Op) {
	for i := range ops {
		switch op := &ops[i]; {
		case op.Opcode == sass.USETMAXREG:
			p.resizes, p.frameRegisters = true, mostRegisters
		case op.Effect == trait.AsyncProduct:
			p.opsLimit = productOpsLimit
		}
	}
}

// Tiles implements [warp.Backend].
func (b backend) Tiles(t *warp.Tiles) vec.Func {
	watched := b.program.watches(b.flavour, b.Instruction())
	return func(c *vec.Call) error {
		w := workerOf(c)
		o := w.Locate(t, c)
		if err := w.checkTiles(c, o); err != nil {
			return err
		}
		if watched {
			w.reportBarriers()
			w.grid.accesses.Multiply(w.where(c), o)
		}
		o.Gather(c, w.block.shared)
		return nil
	}
}

// Locate implements [undefined.Host].
func (w *worker) Locate(t *warp.Tiles, c *vec.Call) warp.Operands { return w.locator.Locate(t, c) }

// checkTiles holds the last strip that a product reads against the bounds of shared memory.
func (w *worker) checkTiles(c *vec.Call, o warp.Operands) error {
	last := max(o.Layouts[0].End, o.Layouts[1].End) - warp.StripBytes
	r := request{warp.Shared, "read by wgmma", uint64(last), warp.StripBytes, warp.StripBytes}
	e, err := w.find(c, firstOf(c.Lanes), r)
	if err == nil && w.grid.Limiter != nil {
		w.grid.Limiter.Check(w.bulkUse(c, firstOf(c.Lanes), r, e, vec.Reading))
	}
	return err
}

// endProduct follows the meaning of any instruction. It ends the segment at a product that closes its group.
func (l *lowering) endProduct() {
	if warpgroup.IsProduct(&l.inst) && warpgroup.ProductOf(&l.inst).Commits {
		l.end(committing, l.Guard)
	}
}

// syncGroup is WARPGROUP. A fence orders only registers, which is the verifier's business.
func (l *lowering) syncGroup() error {
	if pending, waits := warpgroup.Wait(&l.inst); waits {
		l.exit.pendingGroups = uint8(pending)
		l.end(awaiting, l.Guard)
	}
	return l.only("ARRIVE", "DEPBAR", "LE")
}

// commit closes a group of products in each of some warps.
func (b *Block) commit(s *segment, warps uint32) {
	for w := range vec.EachLane(warps) {
		b.warps[w].group.committed++
		b.disturbed |= 1 << w
		b.grid.accesses.Signal(b.where(w, s.last(), b.Lanes(w)), warp.Signal{Kind: warp.CommitProducts})
	}
	b.enqueue(s.next, warps)
	b.releaseGroups()
}

// await holds some warps at the wait that ends s.
func (b *Block) await(s *segment, warps uint32) {
	for w := range vec.EachLane(warps) {
		g := &b.warps[w].group
		g.awaited, g.wait = g.committed-min(g.committed, uint64(s.exit.pendingGroups)), s
	}
	b.awaiting |= warps
	b.releaseGroups()
}

// releaseGroups lets go of the warps whose groups are complete.
func (b *Block) releaseGroups() {
	for w := range vec.EachLane(b.awaiting) {
		if _, lags := b.laggard(w); lags {
			continue
		}
		s := b.warps[w].group.wait
		signal := warp.Signal{Kind: warp.WaitProducts, Groups: int(s.exit.pendingGroups)}
		b.grid.accesses.Signal(b.where(w, s.last(), b.Lanes(w)), signal)
		b.awaiting &^= 1 << w
		b.enqueue(s.next, 1<<w)
	}
}

// laggard finds a warp that has yet to commit a group that w waits for. It may be one that the block lacks.
func (b *Block) laggard(w int) (other int, found bool) {
	first, awaited := w-w%warpgroup.Warps, b.warps[w].group.awaited
	for other = first; other < first+warpgroup.Warps && awaited > 0; other++ {
		if other >= len(b.warps) || b.warps[other].group.committed < awaited {
			return other, true
		}
	}
	return 0, false
}

// groupDeadlock explains a deadlock by a warpgroup that is not whole, or returns nil.
func (b *Block) groupDeadlock() *hw.Fault {
	if b.awaiting == 0 {
		return nil
	}
	w := firstOf(b.awaiting)
	other, _ := b.laggard(w)
	why := "never gets there"
	switch {
	case other >= len(b.warps):
		why = "does not exist"
	case b.alive>>other&1 == 0:
		why = "has exited"
	}
	const format = "wgmma needs warps %d to %d together, and warp %d waits for a product of warp %d, which %s"
	first := w - w%warpgroup.Warps
	detail := fmt.Sprintf(format, first, first+warpgroup.Warps-1, w, other, why)
	return b.fault(hw.ErrDeadlock, detail, w, b.warps[w].group.wait.last())
}
