package check

import (
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/warpgroup"
	"github.com/doorbell/doorbell/sim/internal/check/causality"
	"github.com/doorbell/doorbell/sim/internal/check/report"
	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// groups is what a block's warpgroups have done.
type groups struct {
	each []group
	// deferred are the reads that are not in the shadow yet. They never get there if no store comes before their wait.
	deferred []deferredRead
	// doubted says that the operand in hand has met a write that not every warp with the same knowledge follows.
	doubted bool
}

type deferredRead struct {
	record shadow.Record
	layout *warp.Layout
}

type group struct {
	// products are those that some warp has issued and another has not. issued counts them for each warp.
	products []product
	issued   [warpgroup.Warps]int
	// resized counts each warp's setmaxnreg, and lastResize is the latest of them.
	resized    [warpgroup.Warps]int
	lastResize exec.Where
}

// A product is a wgmma as the first warp of its group issued it.
type product struct {
	at          exec.Where
	descriptors [2]warp.Descriptor
	// vouched says that B's bytes are in order for any warp that has this knowledge, so that it need not look again.
	vouched   bool
	knowledge causality.Knowledge
}

func (g *groups) reset(warps int) {
	count := (warps + warpgroup.Warps - 1) / warpgroup.Warps
	g.each = slices.Grow(g.each[:0], count)[:count]
	for i := range g.each {
		g.each[i] = group{products: g.each[i].products[:0]}
	}
}

// Multiply implements [exec.Hook]. A product's reads go on until a warp of its group has waited for it.
func (w *Work) Multiply(at exec.Where, o warp.Operands) {
	if w.sifts() {
		w.fork.needsJudge()
		return
	}
	b := w.block(at.Block)
	g, member := &b.groups.each[at.Warp/warpgroup.Warps], at.Warp%warpgroup.Warps
	b.accesses += uint64(len(o.Layouts[0].Lines) + len(o.Layouts[1].Lines)/warpgroup.Warps)
	if g.issued[member] == len(g.products) {
		g.products = append(g.products, product{at: at, descriptors: o.Descriptors})
	}
	p := &g.products[g.issued[member]]
	if o.Descriptors != p.descriptors {
		b.reportDescriptors(at, o.Descriptors, p)
	}
	b.readOperand(&at, o.Layouts[0])
	if !p.vouched || !b.order.Knows(at.Warp, p.knowledge) {
		p.vouched, p.knowledge = b.readOperand(&at, o.Layouts[1]), b.order.Knowledge(at.Warp)
	}
	g.issued[member]++
	if slices.Min(g.issued[:]) > 0 {
		g.products = slices.Delete(g.products, 0, 1)
		for i := range g.issued {
			g.issued[i]--
		}
	}
}

// readOperand records the reads of a tile. It reports whether the warp's knowledge alone puts them in order.
func (b *block) readOperand(at *exec.Where, l *warp.Layout) (vouched bool) {
	v, g := &b.visit, &b.groups
	v.start(at, warp.Shared)
	v.SetStamp(b.order.ProductStamp(at.Warp))
	v.Tags |= bulk
	b.copying = true
	for i := 0; len(b.clashes.byWord) > 0 && i < len(l.Strips); i++ {
		v.settleClashesAt(hw.Range{Base: hw.VA(l.Strips[i]), Size: warp.StripBytes})
	}
	onlyLoads := len(b.deferred) == 0 || b.deferred[0].record.Class == shadow.Read
	if b.shared.Empty() && onlyLoads && len(g.deferred) < maxDeferred {
		v.Lanes = v.Active
		g.deferred = append(g.deferred, deferredRead{v.Record, l})
		return true
	}
	b.addDeferred()
	usual := v.Judge
	v.Judge, g.doubted = v.judgeOperand, false
	b.addLines(&v.Access, l)
	v.Judge = usual
	return !g.doubted
}

func (b *block) addLines(a *shadow.Access, l *warp.Layout) {
	for _, line := range l.Lines {
		b.shared.AddWords(a, uint64(line.Addr), line.Words)
	}
}

// addDeferredProducts needs no judge, since the shadow holds nothing but reads.
func (b *block) addDeferredProducts() {
	for _, d := range b.groups.deferred {
		b.addLines(&shadow.Access{Record: d.record, Addresses: shadow.Addresses{Active: d.record.Lanes}}, d.layout)
	}
	b.groups.deferred = b.groups.deferred[:0]
}

// dropAwaitedProducts follows a barrier of the whole block.
func (b *block) dropAwaitedProducts() {
	b.groups.deferred = slices.DeleteFunc(b.groups.deferred, func(d deferredRead) bool {
		return b.follows(0, &d.record) == causality.Ordered
	})
}

// judgeOperand passes a line on to be judged, unless all its writes come before the visit whichever warp made them.
func (v *visit) judgeOperand(line shadow.Overlap) {
	o, doubted := &v.block.order, false
	line.Writes(v.Mask, func(r *shadow.Record) uint32 {
		stamp := r.Stamp()
		follows := o.Follows(v.warp, stamp) == causality.Ordered || o.Follows(v.warp, o.Landed(stamp)) == causality.Ordered
		doubted = doubted || !follows || v.lacksProxyFence(r)
		return 0
	})
	if doubted {
		v.block.groups.doubted = true
		v.judge(line)
	}
}

func (b *block) party(action string, at exec.Where) report.Party {
	w := b.launch
	return report.Thread(action, w.program, at.PC, w.shape, b.source.Index, at.Warp*hw.WarpSize+lowest(at.Lanes))
}

func (b *block) reportDescriptors(at exec.Where, descriptors [2]warp.Descriptor, first *product) {
	this, other := b.party("wgmma", at), b.party("wgmma", first.at)
	b.launch.c.findings.Add(hw.ErrCollective, this, other, 0, func(_, otherText string) string {
		const format = "the warps of a warpgroup give different descriptors: %#x here, and %#x in the %s"
		i := 0
		if descriptors[0] == first.descriptors[0] {
			i = 1
		}
		return fmt.Sprintf(format, uint64(descriptors[i]), uint64(first.descriptors[i]), otherText)
	})
}

// noteResize counts a warp's setmaxnreg.
func (b *block) noteResize(at exec.Where) {
	g := &b.groups.each[at.Warp/warpgroup.Warps]
	g.resized[at.Warp%warpgroup.Warps]++
	g.lastResize = at
}

// checkResizes reports the warpgroups of a block that has ended in which only some warps ran a setmaxnreg.
func (b *block) checkResizes() {
	for i := range b.groups.each {
		g := &b.groups.each[i]
		fewest := slices.Min(g.resized[:])
		if fewest == slices.Max(g.resized[:]) {
			continue
		}
		first, absent := i*warpgroup.Warps, slices.Index(g.resized[:], fewest)
		caller := b.party("call", g.lastResize)
		b.launch.c.findings.Add(hw.ErrCollective, caller, report.Party{}, 0, func(_, _ string) string {
			const format = "setmaxnreg needs warps %d to %d together, and warp %d leaves it out"
			return fmt.Sprintf(format, first, first+warpgroup.Warps-1, first+absent)
		})
	}
}
