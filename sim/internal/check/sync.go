package check

import (
	"math/bits"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/causality"
	"github.com/doorbell/doorbell/sim/internal/check/idiom"
	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

const (
	wordBytes     = 4
	mbarrierBytes = 8
)

func lowest(lanes uint32) int { return bits.TrailingZeros32(lanes) % vec.Lanes }

// Signal implements [exec.Hook].
func (w *Work) Signal(at exec.Where, s warp.Signal) {
	b := w.block(at.Block)
	ws := &b.warps[at.Warp]
	switch s.Kind {
	case warp.Fence:
		if !w.kernel.At(at.PC).Has(idiom.ExitFence) {
			b.order.Fence(at.Warp, s.Scope > warp.BlockScope)
			ws.justFenced = true
			w.complicate()
			ws.locks.unfenced &^= at.Path
		}
	case warp.Invalidate:
		b.order.AcquireFence(at.Warp)
		ws.locks.unfenced &^= at.Path
		ws.locks.stale &^= at.Path
	case warp.ProxyFence:
		b.order.ProxyFence(at.Warp)
	case warp.GlobalProxyFence:
		b.order.GlobalProxyFence(at.Warp)
	case warp.ClusterArrive:
		b.arriveInCluster(at.Warp, s.Parity)
	case warp.ClusterWait:
		b.order.Await(at.Warp, causality.ClusterBarrier(s.Parity))
	case warp.Trigger:
		b.triggered = true
	case warp.AwaitPrimary:
		b.awaitPrimary(at.Warp)
	case warp.CommitAsync:
		b.order.Commit(at.Warp)
	case warp.WaitAsync:
		b.order.WaitCopies(at.Warp, s.Groups)
	case warp.CommitProducts:
		b.order.CommitProducts(at.Warp)
	case warp.WaitProducts:
		b.order.WaitProducts(at.Warp, s.Groups)
	case warp.SetRegisters:
		b.noteResize(at)
	case warp.SyncWarp:
		b.lanesMeet(at.Warp, at.Path, causality.SyncWarp)
		ws.locks.unfenced &^= at.Path
	case warp.Converge:
		b.lanesMeet(at.Warp, at.Path, causality.Collective)
	}
}

// Converge implements [exec.Hook]. Lanes that merely come to the end of a branch promise each other nothing.
func (w *Work) Converge(at exec.Where) {
	b := w.block(at.Block)
	if b.order.Unsynced(at.Warp) && w.kernel.At(at.PC).Has(idiom.SyncWarp) {
		b.lanesMeet(at.Warp, at.Lanes, causality.SyncWarp)
	}
}

func (b *block) lanesMeet(w int, lanes uint32, kind causality.Meeting) {
	if b.order.Unsynced(w) {
		b.order.LanesMeet(w, lanes|^b.live(w), kind)
	}
}

// eachWord visits the first word of each place that the access reaches. Of a pair
// it visits the second too, since barrier objects are polled by their high word.
func (v *visit) eachWord(visit func(addr uint64)) {
	lanes := v.Active
	if v.Single() {
		lanes &= -lanes
	}
	var window uint64
	if v.shared {
		window = uint64(warp.InRank(0, v.owner.source.Rank()))
	}
	for lane := range vec.EachLane(lanes) {
		addr := window + v.Addr(lane)&^(wordBytes-1)
		visit(addr)
		if v.Size == 2*wordBytes {
			visit(addr + wordBytes)
		}
	}
}

// farFlags are those through which the access reaches other blocks, or nil if it cannot.
func (v *visit) farFlags() causality.Flags {
	switch {
	case v.shared:
		return v.block.member.flags
	case v.Tags&narrow != 0:
		return nil
	}
	return v.launch.c.flags
}

// tellOrder passes on a strong access through which a kernel may talk to the host, or wait for a semaphore.
func (v *visit) tellOrder(kind warp.AccessKind) {
	if v.shared {
		return
	}
	c, work := v.launch.c, &v.launch.Work
	addr := hw.VA(v.Addr(lowest(v.Active)))
	if c.space.HostVisible(addr) {
		if kind != warp.Load {
			c.Order.ToldHost(work, addr)
		}
		if kind == warp.Load || kind == warp.Atomic {
			c.Order.PolledHost(work, addr)
		}
	}
	if kind == warp.Load && v.Single() {
		c.Order.Polled(work, addr)
	}
}

// acquire learns what has been released at the places that a strong access reads.
func (v *visit) acquire(idioms idiom.Set) {
	b, c := v.block, v.launch.c
	far := v.farFlags()
	tested := idioms.Has(idiom.Tested)
	if v.shared {
		v.acquireShared()
	} else if tested || v.Tags&atomic != 0 && v.Single() {
		b.waited = true
	}
	if idioms.Has(idiom.Poll | idiom.Lock) {
		b.warps[v.warp].awaited = hw.Range{Base: hw.VA(v.Addr(lowest(v.Active))), Size: uint64(v.Size)}
	}
	if idioms.Has(idiom.Lock) {
		b.warps[v.warp].locks.take(v)
	}
	if v.shared || len(far) == 0 && !b.order.HasFlags() {
		return
	}
	v.eachWord(func(addr uint64) {
		by, raised := b.order.Acquire(v.warp, addr, far, tested)
		if raised && !v.launch.hasBlock(by) {
			v.launch.HeardFrom(&c.launchOf(by).Work)
		}
	})
	// NVIDIA's guide and samples have no acquire fence after the ticket.
	if idioms.Has(idiom.Ticket) {
		b.order.AcquireFence(v.warp)
	}
}

// acquireShared is acquire for shared memory, where any load may be a volatile one.
// Before sm_90, the wait for an mbarrier is such a load.
func (v *visit) acquireShared() {
	o, far := &v.block.order, v.block.member.flags
	hasFlags := o.HasFlags() || len(far) > 0
	if !hasFlags && !o.HasMbarriers() {
		return
	}
	first := v.Addr(lowest(v.Active))
	switch {
	case far == nil && o.IsMbarrier(first&^(mbarrierBytes-1)) && v.Tags&atomic == 0:
		v.eachWord(func(addr uint64) { o.Await(v.warp, causality.Mbarrier{Addr: addr &^ (mbarrierBytes - 1)}) })
	case hasFlags && (v.Single() || v.Tags&strong != 0):
		v.eachWord(func(addr uint64) { o.Acquire(v.warp, addr, far, true) })
	}
}

// release passes on what the warp has done, through the places that a strong write or a flag's store changes.
func (v *visit) release(idioms idiom.Set) {
	o, far := &v.block.order, v.farFlags()
	if idioms.Has(idiom.Arrival | idiom.CopyArrival) {
		v.eachWord(func(addr uint64) {
			if addr%mbarrierBytes == 0 {
				v.arrive(causality.Mbarrier{Addr: addr}, idioms)
			}
		})
		return
	}
	if v.Tags&raisesFlag != 0 {
		v.eachWord(func(addr uint64) { o.Release(v.warp, addr, far) })
	}
	isFlag := v.Tags&(strong|atomic) == strong && v.Single()
	unlocksShared := v.shared && (idioms.Has(idiom.Exchange) || idioms.Has(idiom.Swap) && v.Tags&blind != 0)
	if isFlag || unlocksShared {
		v.eachWord(func(addr uint64) { o.Signal(v.warp, addr, far) })
	}
}

func (v *visit) arrive(at causality.Mbarrier, idioms idiom.Set) {
	switch o := &v.block.order; {
	case v.owner != v.block:
		o.ArriveAtPeer(v.warp, &v.owner.order, at)
	case idioms.Has(idiom.CopyArrival):
		o.ArriveAfterCopies(v.warp, at)
	default:
		o.ArriveAt(v.warp, at)
	}
}

// heldLocks are the locks that a warp's lanes hold or are waiting for.
type heldLocks struct {
	lanes uint32
	// These lanes have had no fence since they asked for their lock, and no device-wide one.
	unfenced, stale uint32
	addrs           *[vec.Lanes]uint64
}

func (h *heldLocks) take(v *visit) {
	if h.addrs == nil {
		h.addrs = new([vec.Lanes]uint64)
	}
	for lane := range vec.EachLane(v.Active) {
		h.addrs[lane] = v.Addr(lane)
	}
	h.lanes |= v.Active
	h.unfenced |= v.Active
	h.stale |= v.Active
}

// tags describes an access by lanes that hold locks. An access to a lock itself gets none, and a write there frees it.
func (h *heldLocks) tags(v *visit) (tags shadow.Tags) {
	holders := h.lanes & v.Active
	if lane := lowest(holders); h.addrs[lane] == v.Addr(lane) {
		if v.Class.Writes() && !v.launch.kernel.At(v.pc).Has(idiom.Lock) {
			h.lanes &^= holders
		}
		return 0
	}
	if holders&h.unfenced != 0 {
		tags |= noBlockAcquire
	}
	if holders&h.stale != 0 {
		tags |= noDeviceAcquire
	}
	return tags | locked
}
