package check

import (
	"github.com/doorbell/doorbell/sim/internal/check/causality"
	"github.com/doorbell/doorbell/sim/internal/check/idiom"
	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// judge holds a piece of the visit against the records of its line, and drops those that it makes needless.
//
// A plain store that changes a place drops all its records. So the plain writes on record for a place all
// gave it the value that it has now, and nobody can tell which came first. Those do not race with each
// other, and a read needs to follow only one of them.
func (v *visit) judge(line shadow.Overlap) {
	v.line, v.reported = line, false
	if v.fetch {
		v.judgeFetch()
	}
	if !v.Class.Writes() {
		v.judgeRead()
		return
	}
	if v.isPlainStore() && line.OnlySettledWrites(v.Mask) && v.changed()&v.Lanes == 0 && !v.Broadcast() {
		return
	}
	v.judgeWrite()
}

func (v *visit) isPlainStore() bool { return v.Class.Writes() && v.Tags&strong == 0 }

func isPlainWrite(r *shadow.Record) bool { return r.Tags&strong == 0 && r.Agent.IsWarp() }

// surveyWrites gives the granules where the visit follows a plain write,
// and those where there is a write that it does not.
func (v *visit) surveyWrites() (followed, suspect uint32) {
	v.line.Writes(v.Mask, func(r *shadow.Record) uint32 {
		unordered := v.unordered(r)
		suspect |= unordered
		if isPlainWrite(r) {
			followed |= r.Mask & v.Mask &^ unordered
		}
		return 0
	})
	return followed, suspect
}

func (v *visit) judgeRead() {
	followed, suspect := v.surveyWrites()
	if v.line.LostWrites() {
		followed = v.Mask
	}
	v.line.Writes(suspect, func(r *shadow.Record) uint32 {
		granules := v.unordered(r)
		if isPlainWrite(r) {
			granules &^= followed
		}
		v.resolve(r, granules)
		return 0
	})
}

func (v *visit) judgeWrite() {
	if v.Tags&(strong|atomic) == strong {
		v.noteRewrite()
	}
	followed, suspect := v.surveyWrites()
	// At the repeated granules, the visit writes what a write on record has written.
	var repeated uint32
	if suspect != 0 {
		repeated = suspect &^ v.granulesOf(v.changed())
	}
	var twins uint32
	v.line.Writes(suspect, func(r *shadow.Record) uint32 {
		granules := v.unordered(r)
		if r.Tags&(atomic|shadow.ReplacesRead) == 0 {
			twins |= granules & repeated
			granules = v.differing(r, granules, repeated)
		}
		v.resolve(r, granules)
		return 0
	})
	lostUpdate := v.Tags&updates != 0 || v.block.standsInForLoad(v.pc)
	v.line.Reads(v.Mask, func(r *shadow.Record) uint32 {
		v.resolve(r, v.unordered(r)&^twins)
		if !v.isPlainStore() {
			return 0
		}
		lostUpdate = lostUpdate || v.stored != nil && v.Broadcast() && v.justRead(r)
		if r.Mask&v.Mask&^(repeated|followed) != 0 && r.Stamp() == v.Stamp() {
			v.Tags |= shadow.ReplacesRead
		}
		return v.Mask &^ repeated
	})
	v.line.Writes(v.Mask, func(r *shadow.Record) uint32 { return v.replaces(r, suspect, repeated) })
	if v.Broadcast() && v.stored != nil {
		v.checkCollision(lostUpdate)
	}
}

// replaces gives the granules at which a write on record is needless once the visit has one.
func (v *visit) replaces(r *shadow.Record, suspect, repeated uint32) uint32 {
	if v.arrives && r.Tags&atomic != 0 && r.Block == v.Block && r.Agent == v.Agent {
		return v.Mask // Otherwise a pipeline's mbarriers would gather a record for each lane of each phase.
	}
	if v.Tags&atomic != 0 || v.Tags&strong != 0 && (r.Class != v.Class || r.Tags&(strong|atomic) != strong) {
		return 0
	}
	granules := v.Mask
	switch {
	case r.Mask&suspect == 0:
	case v.Tags&strong != 0, v.sameStore(r):
		granules &^= v.unordered(r)
	default:
		granules &^= v.unordered(r) & repeated
	}
	if r.Mask&granules&^suspect != 0 {
		v.Tags |= r.Tags & shadow.ReplacesRead
	}
	return granules
}

// granulesOf gives the piece's granules that any of some lanes access.
func (v *visit) granulesOf(lanes uint32) (granules uint32) {
	switch lanes & v.Lanes {
	case 0:
		return 0
	case v.Lanes:
		return v.Mask
	}
	for rest := v.Mask; rest != 0; rest &= rest - 1 {
		if v.LanesAt(rest)&lanes != 0 {
			granules |= rest & -rest
		}
	}
	return granules
}

// differing gives those of some granules at which the visit and a write on record store different values.
// If the record is of other lanes of the same store, memory does not show its value yet.
func (v *visit) differing(r *shadow.Record, granules, repeated uint32) uint32 {
	v.contend()
	if !v.sameStore(r) {
		return granules &^ repeated
	}
	for rest := granules; rest != 0; rest &= rest - 1 {
		granule := rest & -rest
		mine, theirs := lowest(v.LanesAt(granule)), lowest(r.LanesAt(granule))
		switch {
		case v.Addr(mine) != v.Addr(theirs):
			granules &^= granule & repeated
		case !v.storesDiffer(mine, theirs) && (r.Tags&updates == 0 || repeated&granule != 0):
			granules &^= granule
		}
	}
	return granules
}

// sameStore reports whether a record may be of other lanes of the store in hand.
func (v *visit) sameStore(r *shadow.Record) bool {
	return v.stored != nil && r.Site == v.Site && r.Stamp() == v.Stamp() && r.Lanes&^v.Active == 0
}

// justRead reports whether several of the piece's lanes made a read, and have not synchronised since.
func (v *visit) justRead(r *shadow.Record) bool {
	both := r.Lanes & v.Lanes
	return r.Block == v.Block && r.Agent == v.Agent && r.Broadcast() && both&(both-1) != 0 &&
		!v.block.order.Synced(v.warp, r.Tick) && v.lanesFollow(r, v.Lanes&-v.Lanes, both, r.Tick) == causality.NoMeeting
}

// checkCollision looks at lanes of one store that all write one place. They race if their values
// differ. If each has read the place and changes it, as in x += 1, all their updates but one are lost.
func (v *visit) checkCollision(lostUpdate bool) {
	v.contend()
	first := lowest(v.Lanes)
	for lane := range vec.EachLane(v.Lanes &^ (1 << first)) {
		verdict := race
		switch {
		case lostUpdate && v.stored.Changes()>>first&1 != 0:
			verdict = updateLost
		case v.Tags&strong != 0 || !v.storesDiffer(first, lane):
			continue
		}
		this, other := v.Record, v.Record
		this.Lanes, other.Lanes = 1<<lane, 1<<first
		v.raced(verdict, &this, &other, v.Mask&-v.Mask)
		return
	}
}

// noteRewrite tags a volatile store to a place that its thread has read, unless it was waiting there.
func (v *visit) noteRewrite() {
	k := v.launch.kernel
	if !k.At(v.pc).Has(idiom.Volatile) {
		return
	}
	v.line.Reads(v.Mask, func(r *shadow.Record) uint32 {
		pc := v.launch.pcOf(r)
		if r.Block != v.Block || r.Agent != v.Agent || k.At(pc).Has(idiom.Poll|idiom.Guess) {
			return 0
		}
		if k.At(pc).Has(idiom.Compared) {
			v.Tags |= rewrites
		}
		if k.Updates(pc, v.pc) {
			v.Tags |= updates
		}
		return 0
	})
}

// unordered gives the granules that the piece shares with a record, and at which it is not properly ordered after it.
func (v *visit) unordered(r *shadow.Record) uint32 {
	if v.inOrder {
		return 0
	}
	granules, o := r.Mask&v.Mask, &v.block.order
	if v.degree(r) != causality.Ordered || v.lacksProxyFence(r) || v.lacksLockFence(r) {
		return granules
	}
	tick, own := v.ownTick(r)
	if !own || o.Synced(v.warp, tick) || v.SameLanes(r) {
		return 0
	}
	for rest := granules; rest != 0; rest &= rest - 1 {
		if v.meetingAt(r, rest&-rest) == causality.SyncWarp {
			granules &^= rest & -rest
		}
	}
	return granules
}

// degree says how the visit's warp comes after a record.
func (v *visit) degree(r *shadow.Record) causality.Degree {
	if !v.launch.hasBlock(r.Block) && v.launch.Follows(&v.launch.c.launchOf(r.Block).Work) && !v.overtakes(r) {
		return causality.Ordered
	}
	switch degree := v.block.follows(v.warp, r); {
	case degree == causality.Ordered:
		return degree
	case v.shared && v.block.inCluster():
		return v.degreeInCluster(r, degree)
	case v.Tags&bulk != 0:
		return raiseReleased(degree)
	default:
		return degree
	}
}

// ownTick reports whether a record counts as an access by lanes of the visit's own warp, and at which tick.
func (v *visit) ownTick(r *shadow.Record) (tick uint32, own bool) {
	if r.Block != v.block.order.ID() || (v.Tags|r.Tags)&bulk != 0 {
		return 0, false
	}
	stamp := v.block.order.Landed(r.Stamp())
	return stamp.Tick, stamp.Agent == causality.Agent(v.warp)
}

// meetingAt gives what orders the piece's lanes at a granule after those of a record of the same warp.
func (v *visit) meetingAt(r *shadow.Record, granule uint32) causality.Meeting {
	mine, theirs := v.LanesAt(granule), r.LanesAt(granule)
	tick, _ := v.ownTick(r)
	if mine == theirs || v.block.order.Synced(v.warp, tick) {
		return causality.SyncWarp
	}
	meeting := v.lanesFollow(r, mine, theirs, tick)
	// A collective waits for the values that its lanes have loaded, so no later store can change those.
	if meeting == causality.Collective && !r.Class.Writes() {
		return causality.SyncWarp
	}
	return meeting
}

// lanesFollow gives what orders some lanes after a record's. A read need follow only one of the lanes that wrote.
func (v *visit) lanesFollow(r *shadow.Record, mine, theirs, tick uint32) causality.Meeting {
	o := &v.block.order
	if r.Class.Writes() && !v.Class.Writes() {
		return o.LanesFollow(v.warp, mine, theirs, tick)
	}
	weakest := causality.SyncWarp
	for lane := range vec.EachLane(theirs) {
		weakest = min(weakest, o.LanesFollow(v.warp, mine, 1<<lane, tick))
	}
	return weakest
}

// lacksProxyFence reports whether the visit is a bulk copy that no proxy fence orders after a thread's access.
func (v *visit) lacksProxyFence(r *shadow.Record) bool {
	if v.Tags&bulk == 0 || !r.Agent.IsWarp() {
		return false
	}
	stamp, o := r.Stamp(), &v.block.order
	switch {
	case v.shared:
		return !v.owner.order.ProxyFenced(stamp, !r.Class.Writes()) && !o.ProxyFenced(stamp, false)
	case !r.Class.Writes() || !v.launch.hasBlock(r.Block):
		return false
	case v.tensorMap != 0:
		return !o.MapAcquired(v.tensorMap, stamp) || v.lacksMapRelease(r)
	}
	return r.Block == o.ID() && !o.GloballyFenced(stamp)
}

// lacksMapRelease reports whether the block's own write to a tensor map may not have left its SM.
// tensormap.cp_fenceproxy needs no fence, and writes with atomics.
func (v *visit) lacksMapRelease(r *shadow.Record) bool {
	o := &v.block.order
	return v.tensorMap != 0 && r.Block == o.ID() && r.Tags&atomic == 0 && !o.GloballyFenced(r.Stamp())
}

// lacksLockFence reports whether two accesses were made under locks, one of which was taken with no acquire fence.
// Such a lock fails if its holder comes second, so it is a bug even in a run in which that holder came first.
func (v *visit) lacksLockFence(r *shadow.Record) bool {
	switch {
	case v.Tags&r.Tags&locked == 0 || !v.launch.hasBlock(r.Block):
		return false
	case r.Block != v.Block:
		return (v.Tags|r.Tags)&noDeviceAcquire != 0
	}
	return (v.Tags|r.Tags)&noBlockAcquire != 0 && r.Warp != v.Warp && !v.block.order.BeforeBarrier(r.Stamp())
}

// contend notes that accesses of shared memory have met, so that those of another block may race even if these do not.
func (v *visit) contend() {
	if v.shared {
		v.launch.sparing.contended = true
	}
}
