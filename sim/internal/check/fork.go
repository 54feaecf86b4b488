package check

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/causality"
	"github.com/doorbell/doorbell/sim/internal/check/draft"
	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A fork is one worker's copy of a launch, with a checker of its own.
type fork struct {
	Work
	checker Checker
	kernel  kernel
	draft   *Draft
	desk    *draft.Desk
	// running is its block, and access the one in hand.
	running *block
	access  draft.Access
	// simple says that the block has had no fence, flag or lock, so that a plain access needs only to be logged.
	simple bool
	// judgesShared says that the full checker has its shared memory, and not the sieve.
	judgesShared bool
	// alone says that the shadow has no records of other launches.
	alone bool
	// told is how much of its log the other workers know of.
	told int
	// ranLast says that it has run the last block of the draft.
	ranLast bool
}

// Access implements [exec.Hook].
func (f *fork) Access(a *exec.Access) {
	if !f.continues(a) && !f.take(a) {
		f.Work.Access(a)
	}
}

// continues is a short cut for the commonest access of all, in which a whole warp goes on where the last one has been.
func (f *fork) continues(a *exec.Access) bool {
	if a.Pattern != warp.Contiguous || a.Lanes != vec.AllLanes || a.Space != warp.Global || !f.simple {
		return false
	}
	b := f.running
	lo, hi := a.Rows()
	addr := uint64(hi[0])<<32 + uint64(lo[0]) + uint64(a.Offset)
	if !f.desk.Continue(f.siteOf(a.PC), uint8(a.Warp), b.order.Now(a.Warp).Tick, addr) {
		return false
	}
	b.accesses++
	return true
}

// take is the start of every other access. It reports whether that is all that the access needs.
func (f *fork) take(a *exec.Access) (done bool) {
	b, in := f.running, &f.access
	in.Lo, in.Hi = a.Rows()
	in.Offset, in.Site = a.Offset, f.siteOf(a.PC)
	in.Lanes, in.Size = a.Lanes, uint32(a.Size)
	in.Pattern, in.Warp = draft.Pattern(a.Pattern), uint8(a.Warp)
	global, stores := a.Space == warp.Global, a.Kind == warp.Store
	plain := a.Scope == warp.Weak && a.Kind <= warp.Store
	if !plain {
		// Any strong access of global memory but a reduction may be how blocks talk to each other.
		f.simple = f.simple && a.Kind == warp.Reduction
		refused := global && (a.Kind != warp.Reduction || a.Scope == warp.BlockScope)
		if refused {
			in.Class = shadow.Write // A store must still be undone.
			f.desk.Add(in)
			f.draft.Spoil()
		}
		return refused
	}
	if !f.simple || a.Async || a.Fetch || stores && a.Pattern == warp.Broadcast || !global && !f.sifts() {
		return false
	}
	b.accesses++
	if !global && b == f.sparing.sample {
		f.sparing.countBytes(a.PC, a.Lanes, in.Size)
	}
	in.Tick, in.Horizon = b.order.Now(a.Warp).Tick, b.order.Horizon(a.Warp)
	in.Agent, in.Manner = causality.Agent(a.Warp), draft.Plain
	in.Class, in.Tags = shadow.Read, 0
	if stores {
		in.Class = shadow.Write
	}
	if !global {
		f.addShared(b)
		return true
	}
	in.Tags = b.pathTags(&a.Where)
	if stores && b.standsInForLoad(a.PC) {
		in.Tags |= shadow.ReplacesRead
	}
	f.log(in)
	return true
}

// log adds an access of global memory to the block's log.
func (f *fork) log(in *draft.Access) {
	if !f.desk.Add(in) {
		f.draft.Spoil()
	}
	f.tellLog()
}

// tellLog bounds the memory of all the workers together, even while their blocks never end.
func (f *fork) tellLog() {
	if untold := f.desk.Logged() - f.told; untold >= logStep {
		f.told += untold
		if f.draft.logged.Add(int64(untold)) > maxLog {
			f.draft.Spoil()
		}
	}
}

// describe fills in what the full checker has worked out about the access in hand.
func (f *fork) describe(v *visit, manner draft.Manner) *draft.Access {
	in := &f.access
	in.Site, in.Lanes = v.Site, v.Active
	in.Tick, in.Horizon = v.Tick, v.block.order.Horizon(v.warp)
	in.Agent, in.Warp = v.Agent, v.Warp
	in.Class, in.Tags = v.Class, v.Tags
	in.Manner = manner
	return in
}

// collides reports whether the lanes of a store go to one place, and the full checker may find fault with that.
func (v *visit) collides() bool {
	if v.stored == nil || v.Pattern != warp.Broadcast || v.Active&(v.Active-1) == 0 {
		return false
	}
	v.contend()
	for lane := range vec.EachLane(v.Active) {
		if v.storesDiffer(lowest(v.Active), lane) {
			return true
		}
	}
	return v.block.standsInForLoad(v.pc)
}

// addGlobal logs an access of global memory.
func (f *fork) addGlobal(v *visit) {
	manner := draft.Plain
	switch {
	case v.Tags&raisesFlag != 0, v.Class == shadow.StrongRead, v.collides():
		f.draft.Spoil()
		v.Tags &^= raisesFlag
	case v.fetch || v.Tags&atomic != 0:
		manner = draft.Strict
	case !v.Plain:
		manner = draft.Detached
	}
	f.log(f.describe(v, manner))
}

// addRange logs the global memory of a bulk copy.
func (f *fork) addRange(v *visit, bytes hw.Range) {
	if v.Class.Writes() {
		f.desk.SaveRange(uint64(bytes.Base), uint64(bytes.End()))
	}
	in := f.describe(v, draft.Bulk)
	in.Size = uint32(bytes.Size)
	if v.Tags&strong != 0 || in.Size > 0 && !f.desk.AddRange(in, uint64(bytes.Base)) {
		f.draft.Spoil()
	}
	f.tellLog()
}

// sifts reports whether the launch is a fork whose shared memory is left to the sieve.
func (w *Work) sifts() bool { return w.fork != nil && !w.fork.judgesShared }

// visitShared gives a visit to shared memory to the sieve, if that can take it.
func (f *fork) visitShared(v *visit) {
	if !v.Agent.IsWarp() || v.collides() {
		f.needsJudge()
		return
	}
	f.describe(v, draft.Plain)
	f.addShared(v.block)
}

// samplesEarly reports whether b is a sample that the other blocks of the draft do not wait for.
func (f *fork) samplesEarly(b *block) bool {
	w := f.draft.launch
	return !f.draft.inOrder && w.sparing.samplesLeft > 0 && b.source.Index == w.drafting.next
}

func (f *fork) startBlock(b *block) {
	f.running = b
	if f.samplesEarly(b) {
		f.sparing.copyFrom(&f.draft.launch.sparing)
	}
	f.simple = len(f.rivals) == 0 && len(f.kernel.guesses) == 0
}

// complicate says that later accesses of the running block may need the full checker's attention.
func (w *Work) complicate() {
	if w.fork != nil {
		w.fork.simple = false
	}
}

func (f *fork) addShared(b *block) {
	if !f.desk.Shared.Add(&f.access, len(b.source.Shared())) {
		f.needsJudge()
	}
}

// needsJudge has the draft run again, with the full checker for shared memory.
func (f *fork) needsJudge() {
	f.draft.tooCoarse.Store(true)
	f.draft.Spoil()
}

func (f *fork) endPhase(b *block) {
	if !f.desk.Shared.End(len(b.source.Shared())) {
		f.needsJudge()
	}
}

func (f *fork) endBlock(b *block) {
	d := f.draft
	f.endPhase(b)
	f.learnFrom(b)
	if f.samplesEarly(b) && (f.sparing.samplesLeft > 0 || !slices.Equal(f.sparing.spared, d.hoped.spared)) {
		d.InOrder()
	}
	f.ranLast = b.source.Index+1 == d.launch.drafting.next+d.blocks
	if !f.desk.EndBlock(b.order.ID(), f.alone) {
		d.Spoil()
	}
}
