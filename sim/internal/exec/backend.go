package exec

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// backend implements [warp.Backend]: it supplies the Go functions that a segment's code calls.
type backend struct{ *lowering }

func workerOf(c *vec.Call) *worker { return c.Host.(*worker) }

func (b backend) Access(a *warp.Access) vec.Func {
	switch {
	case a.Space == warp.Global:
		a.Window.Index = b.program.globalWindow(b.addr, a.Kind >= warp.Atomic)
		a.Window.Group = b.program.windowGroup(b.addr, a.Kind)
	case a.Space == warp.Shared && b.program.limiter != nil:
		a.Window.Index = b.sharedWindow(a)
	}
	return func(c *vec.Call) error { return workerOf(c).perform(c, a) }
}

// globalWindow gives the instruction at pc a window. Large kernels have to share them.
func (p *program) globalWindow(pc hw.VA, atomic bool) uint16 {
	if p.limiter != nil {
		return p.limitedWindows.index(pc, atomic, p.limiter)
	}
	if p.windows[pc] == 0 {
		p.windows[pc] = uint16(warp.FirstGlobalWindow + len(p.windows)%(vec.WindowCount-warp.FirstGlobalWindow))
	}
	return p.windows[pc]
}

func (b backend) Watch(a *warp.Access) vec.Func {
	if !b.program.watches(b.flavour, b.Instruction()) || b.inAllocator() {
		return nil
	}
	private := a.Space == warp.Local || a.Space == warp.Constant
	if private && (!b.program.reportsIndices || !IsIndexed(&b.inst)) {
		return nil
	}
	return func(c *vec.Call) error {
		w := workerOf(c)
		// Filling the fields one by one is faster than copying a literal, which stalls the host.
		seen := &w.access
		seen.Block, seen.Warp = w.block, c.Warp
		seen.PC = w.pc(c)
		seen.Lanes, seen.Path = c.Lanes, *c.Frame.Word(vec.ActiveSlot)
		seen.Access, seen.call = a, c
		seen.Pattern = warp.Pattern(c.In(len(c.Site.In) - 1)[0])
		w.reportBarriers()
		w.grid.accesses.Access(seen)
		if w.flavour != w.block.flavour {
			w.Bound = 0 // A hook has called Unwatch, and no link leads to the new flavour.
		}
		if a.Store && a.Space == warp.Global && !w.changed() && w.grid.draft == nil {
			w.Changes = uint64(seen.Changes())
		}
		return nil
	}
}

func (b backend) Signal(s warp.Signal) vec.Func {
	acrossBlocks := s.Kind == warp.Fence && s.Scope > warp.BlockScope
	if b.flavour == plain && !acrossBlocks || b.inAllocator() {
		return nil
	}
	return func(c *vec.Call) error {
		w := workerOf(c)
		if acrossBlocks {
			w.fence.Add(1)
			w.fence.Load() // On an arm64 without single atomic instructions, later accesses could pass the update alone.
		}
		w.reportBarriers()
		w.grid.accesses.Signal(w.where(c), s)
		return nil
	}
}

// reportIssue is called at the start of each segment, if a hook wants [Issues].
func reportIssue(c *vec.Call) error {
	w := workerOf(c)
	for _, h := range w.grid.issueHooks {
		h.Issue(w.where(c), w.segment().length)
	}
	return nil
}

// reportBarriers tells the hooks of the barriers that generated code has passed by itself, through links.
// It runs before most calls of a hook, so it must be inlined, and it is small enough only if meet is not.
func (w *worker) reportBarriers() {
	if w.Ranks >= barrierRank {
		w.meet()
	}
}

// meet tells the hooks that the whole block has passed a barrier together.
//
//go:noinline
func (w *worker) meet() {
	w.Ranks = 0
	for _, h := range w.grid.Hooks {
		h.Meet(w.block)
	}
}

// Unwatch is for a hook that wants [Accesses], but not those of some instructions, from the block's next segment on.
// Their addresses are sorted, and include no global store. It is only a hint: all accesses are still
// reported if another hook wants them, or if the kernel already has too many such lists.
func (b *Block) Unwatch(pcs []hw.VA) {
	b.flavour = b.grid.flavour
	if len(pcs) == 0 || len(b.grid.accessHooks) != 1 {
		return
	}
	last := &b.grid.lastUnwatched
	if !slices.Equal(last.pcs, pcs) {
		last.pcs, last.flavour = append(last.pcs[:0], pcs...), b.grid.flavourWithout(pcs)
	}
	b.flavour = last.flavour
}

// unwatching is a list for [Block.Unwatch], and the flavour that it has.
type unwatching struct {
	pcs     []hw.VA
	flavour flavour
}

func (g *Grid) flavourWithout(pcs []hw.VA) flavour {
	g.executor.building.Lock()
	defer g.executor.building.Unlock()
	for i := range g.program.unwatched {
		list := &g.program.unwatched[i]
		if *list == nil {
			*list = slices.Clone(pcs)
		}
		if slices.Equal(*list, pcs) {
			return partlyWatched + flavour(i)
		}
	}
	return g.flavour
}

// watches reports whether a flavour of code reports the accesses of the instruction at pc.
func (p *program) watches(f flavour, pc hw.VA) bool {
	if f < partlyWatched {
		return f == watched
	}
	_, unwatched := slices.BinarySearch(p.unwatched[f-partlyWatched], pc)
	return !unwatched
}
