package vec

import (
	"math/bits"
	"slices"
)

// This file is the part of a tailor that serves loads from an array at indices that follow no rule. Such an index
// often comes from another load, so its check cannot come first. The writes of the frame wait for it instead.

// A gather is such a load, from an anchor.
type gather struct {
	anchor, index ID
	reach         uint32
}

// gather returns the form of a load that needs no call, or nil if it has none.
func (t *tailor) gather(call ID, site *CallSite) *gather {
	guess, usual := t.profile.usuallyApart(call)
	a := site.Access
	if !t.gathers || !usual || t.profile.guesses[guess].refuted || t.fenced || a.Store || a.Size > 4 {
		return nil
	}
	addr := t.general.addresses(site)[0]
	scale, constant := t.usualScale(addr)
	const widestScale = 8
	fits := constant && bits.OnesCount64(uint64(scale)) == 1 && int64(a.Size) <= scale && scale <= widestScale
	// Loads that differ only in their offsets do better together.
	sibling := func(other CallSite) bool { return other.plain() && other.Access != a && other.In[0] == site.In[0] }
	if !fits || addr.high != 0 || a.Offset < 0 || slices.ContainsFunc(t.general.Calls, sibling) {
		return nil
	}
	if !t.allEarly(addr.baseLo, addr.baseHi) {
		return nil
	}
	t.checkScale(addr)
	t.checked[guess], t.lastGather = true, call
	reach := uint32(len(t.prog.Reaches))
	t.prog.Reaches = append(t.prog.Reaches, Reach{
		Window: a.Window, Size: a.Size, Scale: int32(scale), Signed: a.Signed,
		Start: a.Offset, End: a.Offset + int32(a.Size), Guess: guess,
	})
	anchor := t.push(Op{Kind: Anchor, Args: [3]ID{t.copy(addr.baseLo), t.copy(addr.baseHi)}, Imm: reach})
	return &gather{anchor, addr.index, reach}
}

// followGather gives the idle lanes the array's first element.
func (t *tailor) followGather(g *gather, when M, result ID) {
	index := t.Select(when, V{t.copy(g.index)}, t.Const(0))
	value := t.push(Op{Kind: Gather, Args: [3]ID{g.anchor, index.id}, Imm: g.reach})
	if result != 0 {
		t.facts[result].copied = value
	}
}
