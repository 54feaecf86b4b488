package check

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/sim/internal/check/causality"
	"github.com/doorbell/doorbell/sim/internal/check/idiom"
	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A block is the state of one resident block, with the scratch space for its accesses.
type block struct {
	launch *Work
	source *exec.Block
	order  causality.Block
	warps  []warpState
	visit  visit

	accesses uint64 // that the executor has reported
	// used says that it has synchronised, or made an access that a draft could not simply log.
	used   bool
	spared bool // The executor leaves some out.
	// waited says that one of its threads has made a decision on a strong read of global memory.
	waited   bool
	barriers [hw.MaxBarriers]openBarrier

	// The history of shared memory mostly ends at each barrier of the whole block.
	shared   shadow.Memory
	deferred []deferredAccess
	copying  bool // The history may have an asynchronous copy.
	clashes  clashes
	groups   groups
	// landings are the parts of the copy in hand that wait to hear of its mbarrier.
	landings []landing
	member   membership
	// triggered says that it has run griddepcontrol.launch_dependents.
	triggered bool
}

type warpState struct {
	justFenced bool // It has written nothing since it fenced.
	locks      heldLocks
	// awaited is the place that it last polled or asked a lock of. Other waiters may thin the record of that away.
	awaited hw.Range
}

// An openBarrier is what the first warp to arrive at a barrier asked for. Its pc is 0 until one has.
type openBarrier struct {
	pc      hw.VA
	threads uint32
}

// A deferredAccess is one of shared memory that is not in the shadow yet. Most stretches between
// barriers have only loads or only atomics, which cannot race, and those never get there.
type deferredAccess struct {
	record    shadow.Record
	addresses shadow.Addresses
	lo        vec.Row
}

const maxDeferred = 1 << 12

// BlockStart implements [exec.Hook].
func (w *Work) BlockStart(source *exec.Block) {
	b := reuse(&w.c.spareBlocks)
	for len(w.blocks) <= source.Slot {
		w.blocks = append(w.blocks, nil)
	}
	w.blocks[source.Slot] = b
	w.inTurn = w.inTurn && source.Slot == 0 && source.Index < uint64(w.blockNumbers)

	b.launch, b.source = w, source
	b.accesses = 0
	number := w.firstBlock + uint32(source.Index%maxLaunchBlocks)
	if w.fork != nil && !b.used && len(b.warps) == source.Warps() {
		b.order.Succeed(number)
	} else {
		b.reset(number)
	}
	b.visit.attach(b)
	if w.fork != nil {
		w.fork.startBlock(b)
	}
	w.spare(b)
}

func (b *block) reset(number uint32) {
	warps := b.source.Warps()
	b.order.Start(number, warps)
	b.warps = slices.Grow(b.warps[:0], warps)[:warps]
	for i := range b.warps {
		b.warps[i] = warpState{locks: heldLocks{addrs: b.warps[i].locks.addrs}}
	}
	b.used, b.waited = false, false
	clear(b.barriers[:])
	b.triggered, b.landings = false, b.landings[:0]
	b.joinCluster()
	b.groups.reset(warps)
	b.forgetShared()
}

// BlockEnd implements [exec.Hook].
func (w *Work) BlockEnd(source *exec.Block) {
	b := w.blocks[source.Slot]
	w.inTurn = w.inTurn && !b.order.Published()
	if w.fork != nil {
		w.fork.endBlock(b)
	} else {
		w.learnFrom(b)
	}
	if b.used || b.inCluster() {
		b.checkResizes()
		b.seeGuestsOff()
	}
	w.blocks[source.Slot] = nil
	w.c.spareBlocks = append(w.c.spareBlocks, b)
}

func (b *block) forgetShared() {
	b.shared.Reset()
	b.deferred, b.copying = b.deferred[:0], false
	b.clashes.reset()
	b.groups.deferred = b.groups.deferred[:0]
}

// block returns the state of a block that is about to synchronise, which uses up ticks.
func (w *Work) block(source *exec.Block) *block {
	b := w.blocks[source.Slot]
	b.used = true
	if b.order.Exhausted() {
		w.c.forget()
	}
	return b
}

// Arrive implements [exec.Hook].
func (w *Work) Arrive(at exec.Where, barrier int, threads uint32, waits bool) {
	b, arrival := w.block(at.Block), openBarrier{at.PC, threads}
	switch first := &b.barriers[barrier]; {
	case first.pc == 0:
		*first = arrival
	case *first != arrival:
		w.watchShared()
	}
	b.order.Arrive(at.Warp, barrier, waits)
	b.warps[at.Warp].justFenced = false
}

// ArriveApart implements [exec.Hook].
func (w *Work) ArriveApart(_, _ exec.Where) { w.watchShared() }

// BarrierDone implements [exec.Hook].
func (w *Work) BarrierDone(source *exec.Block, barrier int) {
	b := w.blocks[source.Slot]
	counted := b.barriers[barrier].threads != 0
	b.barriers[barrier] = openBarrier{}
	if b.order.Complete(barrier, counted) {
		w.Meet(source)
	}
}

// Meet implements [exec.Hook].
func (w *Work) Meet(source *exec.Block) {
	b := w.block(source)
	b.order.Meet()
	for i := range b.warps {
		b.warps[i].justFenced, b.warps[i].locks.lanes = false, 0
	}
	if b.inCluster() { // The other blocks have no part in the barrier, and may still race with what came before it.
		return
	}
	if w.sifts() {
		w.fork.endPhase(b)
		return
	}
	b.dropAwaitedProducts()
	if b.shared.Empty() && len(b.deferred) == 0 {
		return
	}
	hasBulk := w.c.arch.Has(feature.BulkCopies) && w.kernel.Has(idiom.BulkCopy|idiom.GroupProduct)
	if !hasBulk && !b.copying {
		b.shared.Reset()
		b.deferred = b.deferred[:0]
		return
	}
	// A barrier neither waits for a copy, nor orders an access before a bulk copy.
	b.addDeferred()
	b.shared.Retain(func(r *shadow.Record) bool {
		if r.Agent.IsWarp() {
			return hasBulk && !b.order.ProxyFenced(r.Stamp(), !r.Class.Writes())
		}
		return b.follows(0, r) != causality.Ordered
	})
	b.copying = !b.shared.Empty()
}

// follows says how a warp comes after an access of its launch. It does not tell the warp's own lanes apart.
func (b *block) follows(w int, r *shadow.Record) causality.Degree {
	stamp := r.Stamp()
	if stamp.Block == b.order.ID() {
		landed := b.order.Landed(stamp)
		if landed.Agent == causality.Agent(w) || landed != stamp && b.order.Follows(w, landed) == causality.Ordered {
			return causality.Ordered
		}
	}
	return b.order.Follows(w, stamp)
}

// postpone defers an access of shared memory if it can, and otherwise brings the shadow up to date.
func (b *block) postpone(a *shadow.Access) bool {
	n := len(b.deferred)
	harmless := a.Class == shadow.Read || a.Class == shadow.StrongWrite && len(b.groups.deferred) == 0
	if !harmless || !b.shared.Empty() || n == maxDeferred || n > 0 && b.deferred[0].record.Class != a.Class {
		b.addDeferred()
		return false
	}
	b.deferred = slices.Grow(b.deferred, 1)[:n+1]
	d := &b.deferred[n]
	d.record, d.addresses = a.Record, a.Addresses
	d.lo = *a.Lo
	return true
}

func (b *block) addDeferred() {
	b.addDeferredProducts()
	for i := range b.deferred {
		d := &b.deferred[i]
		d.addresses.Lo = &d.lo
		b.shared.Add(&shadow.Access{Record: d.record, Addresses: d.addresses})
	}
	b.deferred = b.deferred[:0]
}

// live is the lanes of a running warp that have not exited.
func (b *block) live(w int) uint32 { return *b.source.Frame(w).Word(warp.LiveSlot) }
