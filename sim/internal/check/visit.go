package check

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/check/idiom"
	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// The tags of an access.
const (
	strong shadow.Tags = 1 << iota // atomic or volatile
	atomic
	blind  // an atomic whose result nothing reads
	narrow // strong only within its block
	bulk   // a bulk copy
	// raisesFlag marks the first store after a fence, if that goes to one place, and an atomic that releases something.
	raisesFlag
	diverged // Some of its warp's lanes were elsewhere.
	waited   // See block.waited.

	// These mark a volatile store.
	rewrites // Its warp has read the place, and compared that with a variable.
	updates  // It stores something computed from what was read.

	// These mark an access made while holding a lock.
	locked
	noBlockAcquire  // No fence has followed the taking of the lock.
	noDeviceAcquire // No device-wide fence has.

	fromPeer // Another block has sent these bytes. The record names the block that they were sent to.
)

// A visit is the access that a block is checking.
type visit struct {
	shadow.Access
	block *block
	// owner is the block whose shared memory it accesses. That is block itself, except in a cluster.
	owner  *block
	launch *Work
	pc     hw.VA
	warp   int
	shared bool
	fetch  bool         // It reads through a texture.
	stored *exec.Access // It has the values of a store, and is nil for any other access.

	// tensorMap is the address of the map that a copy is reading, or 0.
	tensorMap uint64
	// arrives says that it counts arrivals or bytes at an mbarrier.
	arrives bool
	// inOrder says that it is known to follow every record that it meets.
	inOrder bool
	// arrived is the block's latest arrival.
	arrived arrival

	line         shadow.Overlap // the one being judged
	changes      uint32         // the lanes that give memory a new value, once knowsChanges is set
	knowsChanges bool
	reportedSite int32 // that of the record in the line's latest error, if reported is set
	reported     bool
}

func (v *visit) attach(b *block) {
	v.block, v.launch = b, b.launch
	v.Launch = &b.launch.Work
	if v.Judge == nil {
		v.Judge = v.judge
	}
	v.EndedBlocks = 0
	if b.launch.inTurn {
		v.EndedBlocks = uint32(b.source.Index)
	}
}

// start makes v a plain load by some lanes.
func (v *visit) start(at *exec.Where, space warp.Space) {
	v.pc, v.warp = at.PC, at.Warp
	v.shared, v.fetch = space != warp.Global, false
	v.owner, v.tensorMap = v.block, 0
	v.stored, v.knowsChanges = nil, false
	v.SetStamp(v.block.order.Now(at.Warp))
	v.Site, v.Warp = v.launch.siteOf(at.PC), uint8(at.Warp)
	v.Class, v.Tags = shadow.Read, v.block.pathTags(at)
	v.Active = at.Lanes
	v.Plain, v.Essential = false, false
}

func (b *block) pathTags(at *exec.Where) shadow.Tags {
	if at.Path != vec.AllLanes && at.Path != b.live(at.Warp) {
		return diverged
	}
	return 0
}

func (w *Work) siteOf(pc hw.VA) int32 { return int32((pc - w.program) / sass.WordSize) }

func (w *Work) pcOf(r *shadow.Record) hw.VA { return w.program + hw.VA(r.Site)*sass.WordSize }

// Access implements [exec.Hook].
func (w *Work) Access(a *exec.Access) {
	if a.Space == warp.Cluster {
		w.accessPeers(a)
		return
	}
	b := w.blocks[a.Block.Slot]
	w.access(b, b, a)
}

// access checks one of b's accesses, to global memory or to the shared memory of owner.
func (w *Work) access(b, owner *block, a *exec.Access) {
	v, ws := &b.visit, &b.warps[a.Warp]
	b.accesses++
	b.used = true
	if a.Fetch && w.sparing.sparesFetch(hw.VA(a.Addr(lowest(a.Lanes)))) {
		return
	}
	v.start(&a.Where, a.Space)
	v.Lo, v.Hi = a.Rows()
	v.Offset, v.Size = a.Offset, uint32(a.Size)
	v.Pattern, v.fetch = a.Pattern, a.Fetch
	if owner != b {
		v.owner = owner
		v.Offset -= int32(warp.InRank(0, owner.source.Rank()))
	}

	var idioms idiom.Set
	switch {
	case a.Scope != warp.Weak || a.Kind > warp.Store:
		idioms = v.startStrong(a)
	case a.Kind == warp.Store:
		v.startStore(a)
	case len(w.kernel.guesses) > 0 && slices.Contains(w.kernel.guesses, a.PC):
		v.Class = shadow.StrongRead
	case v.shared:
		v.acquireShared()
	}
	if ws.locks.lanes&a.Lanes != 0 {
		v.Tags |= ws.locks.tags(v)
	}
	if b.waited {
		v.Tags |= waited
	}
	v.Plain = v.Tags&strong == 0 && !a.Async && !a.Fetch
	if v.shared {
		v.addShared()
	} else {
		v.addGlobal()
	}
	if v.Tags&(strong|raisesFlag) != 0 && a.Kind != warp.Load {
		v.release(idioms)
	}
}

// startStore makes v a plain store.
func (v *visit) startStore(a *exec.Access) {
	b := v.block
	v.Class, v.stored = shadow.Write, a
	switch ws := &b.warps[v.warp]; {
	case a.Async:
		v.SetStamp(b.order.CopyStamp(v.warp))
		b.copying = true
	case ws.justFenced:
		ws.justFenced = false
		if v.Single() {
			v.Tags |= raisesFlag
		}
	}
	if b.standsInForLoad(v.pc) {
		v.Tags |= shadow.ReplacesRead
	}
}

// startStrong makes v an atomic or volatile access, and acquires what it reads. It returns the instruction's idioms.
func (v *visit) startStrong(a *exec.Access) idiom.Set {
	b, idioms := v.block, v.launch.kernel.At(v.pc)
	v.Tags |= strong
	v.Class = shadow.StrongWrite
	switch a.Kind {
	case warp.Load:
		v.Class = shadow.StrongRead
	case warp.Store:
		v.stored = a
	case warp.Reduction:
		v.Tags |= atomic | blind
	case warp.Atomic:
		v.Tags |= atomic
	}
	if a.Scope == warp.BlockScope && !v.shared {
		v.Tags |= narrow
	}
	// Such accesses can race with other strong ones, so they must meet them as plain ones do.
	if v.Tags&narrow != 0 || idioms.Has(idiom.Volatile) && !idioms.Has(idiom.Tested) {
		v.Class &= shadow.Write
	}
	if a.Kind != warp.Load {
		b.warps[v.warp].justFenced = false
		if b.order.Fenced(v.warp) {
			v.Tags |= raisesFlag
		}
	}
	// A thread may act on what it reads here, so its own record must show that it did.
	v.Essential = a.Kind != warp.Reduction
	v.tellOrder(a.Kind)
	if a.Kind == warp.Load || a.Kind == warp.Atomic {
		v.acquire(idioms)
	}
	return idioms
}

func (v *visit) addShared() {
	b := v.owner
	if b == v.launch.sparing.sample {
		v.launch.sparing.countBytes(v.pc, v.Active, v.Size)
	}
	if v.launch.sifts() {
		v.launch.fork.visitShared(v)
		return
	}
	if len(b.clashes.byWord) > 0 {
		v.settleClashes()
	}
	if !b.postpone(&v.Access) {
		b.shared.Add(&v.Access)
	}
}

func (v *visit) addGlobal() {
	if len(v.launch.rivals) > 0 {
		v.checkRivals()
	}
	if f := v.launch.fork; f != nil {
		f.addGlobal(v)
	} else {
		v.launch.c.history().Add(&v.Access)
	}
}

// changed gives the lanes that put a new value in memory. All but stores are taken to.
func (v *visit) changed() uint32 {
	if v.stored == nil || v.block.standsInForLoad(v.pc) {
		return v.Active
	}
	if !v.knowsChanges {
		v.changes, v.knowsChanges = v.stored.Changes(), true
	}
	return v.changes
}

// storesDiffer reports whether two lanes of a store write different bytes.
func (v *visit) storesDiffer(i, j int) bool {
	significant := ^uint32(0) >> max(0, 32-8*int(v.Size))
	for word := range v.stored.Words() {
		if row := v.stored.Stored(word); (row[i]^row[j])&significant != 0 {
			return true
		}
	}
	return false
}
