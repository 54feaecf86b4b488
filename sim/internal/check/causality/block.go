// Package causality works out which of a kernel's accesses come before which, by the rules of the PTX memory model.
//
// Each block has a tick, which stamps its accesses and advances whenever its threads synchronise.
// Each warp has clocks that say which stamps it comes after. Only [Flags] is shared between blocks.
package causality

import (
	"math"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/warpgroup"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A Degree says how firmly one access comes after another.
type Degree uint8

// The degrees, from the weakest.
const (
	Unordered Degree = iota
	// Signalled is through a flag that was raised with no release fence, or with one of too narrow a scope.
	Signalled
	// Released is through a flag that was raised properly, and read with no acquire fence.
	Released
	Ordered
)

// knowledge is what a warp comes after, to each degree.
type knowledge struct{ signalled, released, ordered *clock }

func (k knowledge) with(other knowledge) knowledge {
	return knowledge{join(k.signalled, other.signalled), join(k.released, other.released), join(k.ordered, other.ordered)}
}

// A Block is the order among one block's threads, and what they know of other blocks.
type Block struct {
	id    uint32
	tick  uint32
	floor uint32 // Every warp comes after all that the block's warps stamped before this tick.
	warps []warp
	// uneven says that some warp knows more than another.
	uneven bool
	// published says that another block may come after some of this block's accesses.
	published bool

	arrivals    [hw.MaxBarriers]arrivals
	flags       map[uint64]knowledge // what strong writes have released to the block's own warps, by address
	mbarriers   map[uint64]*mbarrier
	proxyFenced *clock
	global      globalProxies
	products    [maxGroups]productGroups
}

type warp struct {
	knows knowledge
	// forBlock and forDevice are what the warp's fences have made ready for a strong write to release.
	forBlock  knowledge
	forDevice *clock
	lanes     laneOrder
	copies    copyGroups
	arrivedAt uint32 // the tick of its latest arrival at an mbarrier
}

// arrivals are the warps that have reached a barrier in its current phase.
type arrivals struct {
	waiting, passing uint32
	brought          knowledge // by those that passed on without waiting
}

// Start makes b a new block. Its number must differ from that of every block whose accesses are remembered.
func (b *Block) Start(id uint32, warps int) {
	b.id, b.tick = id, 0
	b.warps = slices.Grow(b.warps[:0], warps)[:warps]
	for i := range b.warps {
		g := &b.warps[i].copies
		*g = copyGroups{groupEnds: g.groupEnds[:0], landedAt: g.landedAt[:0]}
	}
	for i := range b.products[:(warps+warpgroup.Warps-1)/warpgroup.Warps] {
		b.products[i] = productGroups{brought: b.products[i].brought[:0]}
	}
	b.Forget()
	clear(b.arrivals[:])
}

// Succeed is Start for a block of the same size as the last, whose threads made accesses and did nothing else.
func (b *Block) Succeed(id uint32) {
	b.id = id
	for i := range b.warps {
		b.warps[i].lanes.accessed = false
	}
}

// Forget drops all that the block knows, for when no earlier access is remembered.
func (b *Block) Forget() {
	b.tick, b.floor = 0, 0
	b.uneven, b.published = false, false
	b.proxyFenced, b.global.fenced = nil, nil
	clear(b.global.maps)
	for i := range b.warps {
		w := &b.warps[i]
		w.knows, w.forBlock = knowledge{}, knowledge{}
		w.forDevice, w.arrivedAt = nil, 0
		w.lanes = laneOrder{meetings: w.lanes.meetings[:0]}
	}
	for i := range b.arrivals {
		b.arrivals[i].brought = knowledge{}
	}
	for i := range b.products {
		clear(b.products[i].brought)
	}
	clear(b.flags)
	clear(b.mbarriers)
}

// ID is the block's number.
func (b *Block) ID() uint32 { return b.id }

// Exhausted reports whether the block is running out of ticks, so that it must soon forget.
func (b *Block) Exhausted() bool { return b.tick > math.MaxUint32/2 }

// Published reports whether another block may come after some of this block's accesses.
func (b *Block) Published() bool { return b.published }

// Now is the stamp of an access that a warp makes now.
func (b *Block) Now(w int) Stamp {
	b.warps[w].lanes.accessed = true
	return Stamp{b.id, b.tick, Agent(w)}
}

func (b *Block) advance() uint32 {
	b.tick++
	return b.tick
}

// BeforeBarrier reports whether a barrier of the whole block has passed since one of its warps made an access.
func (b *Block) BeforeBarrier(s Stamp) bool {
	return s.Block == b.id && s.Agent.IsWarp() && s.Tick < b.floor
}

// Follows says how a warp comes after an access. For the warp's own accesses, see [Block.LanesFollow].
func (b *Block) Follows(w int, s Stamp) Degree {
	k := &b.warps[w].knows
	switch {
	case b.BeforeBarrier(s), k.ordered.covers(s):
		return Ordered
	case !k.released.covers(s):
		if k.signalled.covers(s) {
			return Signalled
		}
		return Unordered
	case s.Block == b.id: // A block's warps share a cache, so they need no acquire fence.
		return Ordered
	}
	return Released
}

func (b *Block) learn(w int, news knowledge) {
	knows := b.warps[w].knows.with(news)
	b.uneven = b.uneven || knows != b.warps[w].knows
	b.warps[w].knows = knows
}

// soFar returns the clock of all that some warps have done, and of what came before the block's last barrier.
func (b *Block) soFar(warps uint32) *clock {
	leaf, now := newLeaf(b.id, len(b.warps)), b.advance()
	for i := range leaf.ticks {
		leaf.ticks[i] = b.floor
		if warps>>i&1 != 0 {
			leaf.ticks[i] = now
		}
	}
	return leaf
}

// past is all that a warp has done or comes after.
func (b *Block) past(w int) knowledge {
	return b.warps[w].knows.with(knowledge{ordered: b.soFar(1 << w)})
}

// Arrive notes that a warp has reached a barrier, where it may wait or pass on.
func (b *Block) Arrive(w, barrier int, waits bool) {
	b.SyncWarp(w)
	a := &b.arrivals[barrier]
	if waits {
		a.waiting |= 1 << w
		return
	}
	a.passing |= 1 << w
	a.brought = a.brought.with(b.past(w))
}

// Complete lets a barrier's warps go. It reports whether that was a barrier of the whole block,
// which the caller must then pass to [Block.Meet]. One with no count includes the warps that have exited.
func (b *Block) Complete(barrier int, counted bool) (whole bool) {
	a := b.arrivals[barrier]
	b.arrivals[barrier] = arrivals{}
	if a.passing == 0 && (!counted || a.waiting == b.allWarps()) {
		return true
	}
	b.share(a.waiting, a.brought.with(knowledge{ordered: b.soFar(a.waiting)}))
	b.uneven = true
	return false
}

func (b *Block) allWarps() uint32 { return vec.AllLanes >> (maxWarps - len(b.warps)) }

// Meet orders all that the block's warps have done before all that they will do.
func (b *Block) Meet() {
	b.floor = b.advance()
	if b.uneven {
		b.share(b.allWarps(), knowledge{})
		for i := range b.warps {
			b.warps[i].forBlock = knowledge{}
		}
		b.uneven = false
	}
	if len(b.flags) > 0 {
		clear(b.flags)
	}
}

// share gives some warps the news, and all that any of them knows. That includes their
// fences, so that one thread can raise a flag for a block whose threads have all fenced.
func (b *Block) share(warps uint32, news knowledge) {
	var forBlock knowledge
	var forDevice *clock
	for i := range vec.EachLane(warps) {
		w := &b.warps[i]
		news = news.with(w.knows)
		forDevice = join(forDevice, w.forDevice)
		if warps != b.allWarps() {
			forBlock = forBlock.with(w.forBlock)
		}
	}
	for i := range vec.EachLane(warps) {
		w := &b.warps[i]
		w.knows, w.forDevice = news, forDevice
		w.forBlock = w.forBlock.with(forBlock)
	}
}
