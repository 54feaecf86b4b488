package exec

import (
	"cmp"
	"slices"
	"unsafe"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/hazard"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// warpState is the part of a warp that its code never sees. As on a card, one
// path of a warp runs until it blocks, yields or exits: compiled code relies on
// that, since the paths share the uniform registers.
type warpState struct {
	// parked are the other paths, latest last.
	parked []path
	// waited measures how long the running path has spun with no lane leaving it.
	waited int
	// impatient says that the warp's lanes have already had to stop waiting for a spinning path.
	impatient bool
	// awaited is the offset of the mbarrier whose test it last failed, or 0.
	awaited uint32
	// at is the next segment, in a stepped grid.
	at      *segment
	tracker *hazard.Tracker
	group   groupState
	request registerRequest
}

// A path is some lanes of a warp at one place.
type path struct {
	at *segment
	// from is the segment whose last instruction made it wait.
	from *segment
	// uniforms are kept for a path that was stopped where a card might not have stopped it.
	uniforms *uniforms
	lanes    uint32
	// mask is the lanes that WARPSYNC wants, or the votes for a block barrier.
	mask  uint32
	calls uint32
	wait  waitKind
	// barrier is the number of a convergence barrier or a block barrier, and threads is the latter's count.
	barrier uint8
	threads uint16
}

type waitKind uint8

const (
	forNothing     waitKind = iota
	forConvergence          // BSYNC
	forLanes                // WARPSYNC
	forWarp                 // BAR, which counts whole warps
)

type uniforms [(warp.UniformEnd - warp.UniformSlots) / 4]uint32

func (b *Block) uniforms(w int) *uniforms {
	return (*uniforms)(unsafe.Pointer(b.Frame(w).Word(warp.UniformSlots)))
}

// split takes lanes off a warp's running path, to go on from another place.
func (b *Block) split(w int, at *segment, lanes uint32) {
	b.setLanes(w, b.Lanes(w)&^lanes)
	s := &b.warps[w]
	s.waited = 0
	b.diverged |= 1 << w
	// Lanes that leave a loop one after another become one path.
	if n := len(s.parked); n > 0 {
		last := &s.parked[n-1]
		if last.at == at && last.wait == forNothing && last.calls == b.calls && last.uniforms == nil {
			last.lanes |= lanes
			return
		}
	}
	// Filling the fields one by one is faster than copying a literal, which stalls the host.
	s.parked = append(s.parked, path{})
	p := &s.parked[len(s.parked)-1]
	p.at, p.lanes = at, lanes
	p.calls = b.calls
}

// park sets aside a path that waits. Those at one convergence barrier become one.
func (b *Block) park(w int, p *path) {
	s := &b.warps[w]
	b.diverged |= 1 << w
	b.disturbed |= 1 << w
	for i := len(s.parked) - 1; i >= 0 && p.wait == forConvergence; i-- {
		if other := &s.parked[i]; other.at == p.at && b.alike(w, other, p) {
			other.lanes |= p.lanes
			return
		}
	}
	s.parked = append(s.parked, *p)
}

// parkByMask parks the running lanes at a WARPSYNC, as one path for each mask that they name.
func (b *Block) parkByMask(w int, s *segment) {
	masks := b.Frame(w).Row(warp.TargetSlots)
	for lanes := b.Lanes(w); lanes != 0; {
		same := agreeing(masks, lanes)
		b.park(w, &path{from: s, at: s.next, lanes: same, wait: forLanes, mask: masks[firstOf(lanes)]})
		lanes &^= same
	}
}

// wanted is the lanes that a path waits for, its own among them.
func (b *Block) wanted(w int, p *path) uint32 {
	switch p.wait {
	case forConvergence:
		return b.Frame(w).Row(warp.BarrierSlot(p.barrier))[firstOf(p.lanes)] & b.live(w)
	case forLanes:
		return p.mask & b.live(w)
	}
	return b.live(w)
}

// alike reports whether two paths wait for the same thing. Masks tell apart the WARPSYNCs
// of nested groups, and the depths of a recursion that one convergence barrier serves at once.
func (b *Block) alike(w int, p, q *path) bool {
	return p.wait == q.wait && (p.wait != forConvergence || p.barrier == q.barrier) && b.wanted(w, p) == b.wanted(w, q)
}

// resume finds the next path of a warp whose running one has blocked or exited.
func (b *Block) resume(w int) error {
	s := &b.warps[w]
	for i := len(s.parked) - 1; i >= 0; i-- {
		p := &s.parked[i]
		if p.wait == forNothing {
			continue
		}
		wanted := b.wanted(w, p)
		if wanted&^b.waitingLike(w, p) != 0 || wanted&p.lanes == 0 {
			continue
		}
		if p.wait == forWarp {
			return b.arriveTogether(w, *p)
		}
		b.release(w, *p, wanted)
		i = len(s.parked) // the list has changed
	}
	if s.runnable() < 0 && !b.breakStandstill(w) {
		p := &s.parked[len(s.parked)-1]
		const detail = "lanes of one warp wait for each other at different barriers"
		return &hw.Fault{Kind: hw.ErrDeadlock, Detail: detail, Site: b.site(w, firstOf(p.lanes), p.from.last())}
	}
	b.enqueue(b.takeParked(w), 1<<w)
	return nil
}

// breakStandstill releases a path of a warp whose paths all wait, and reports whether it could.
func (b *Block) breakStandstill(w int) bool {
	var syncing uint32
	for _, p := range slices.Backward(b.warps[w].parked) {
		// Lanes that wait only to reconverge may be the ones that a WARPSYNC or a BAR waits for.
		if p.wait == forConvergence {
			b.letGo(w, p)
			return true
		}
		if p.wait == forLanes {
			syncing |= p.lanes
		}
	}
	for _, p := range slices.Backward(b.warps[w].parked) {
		// A WARPSYNC ends if all its lanes wait at one, even with masks that disagree, which PTX leaves undefined.
		if wanted := b.wanted(w, &p); p.wait == forLanes && wanted&^syncing == 0 {
			b.release(w, p, wanted)
			return true
		}
	}
	return false
}

// release makes runnable those of the lanes that wait as p does. Lanes bound for the same place become one path.
func (b *Block) release(w int, p path, lanes uint32) {
	s := &b.warps[w]
	n, kept := len(s.parked), 0
	var collective *segment
	for i := range n {
		q := s.parked[i]
		if freed := q.lanes & lanes; freed != 0 && q.wait == p.wait && q.barrier == p.barrier {
			q.lanes &^= freed
			to := q.at
			if q.from.exit.collective {
				to = cmp.Or(collective, to)
				collective = to
			}
			if j := slices.IndexFunc(s.parked[n:], func(r path) bool { return r.at == to }); j >= 0 {
				s.parked[n+j].lanes |= freed
			} else {
				s.parked = append(s.parked, path{at: to, lanes: freed, calls: b.calls - 1, uniforms: q.uniforms})
			}
		}
		if q.lanes != 0 {
			s.parked[kept] = q
			kept++
		}
	}
	s.parked = append(s.parked[:kept], s.parked[n:]...)
	for _, h := range b.grid.Hooks {
		h.Converge(b.where(w, p.from.last(), lanes))
	}
	if p.wait == forLanes {
		for _, h := range b.grid.teamworkHooks {
			h.Release(b.where(w, p.from.last(), lanes))
		}
	}
}

// letGo releases the lanes that wait with p at a convergence barrier that is not complete.
func (b *Block) letGo(w int, p path) {
	lanes := p.lanes | b.wanted(w, &p)&b.waitingLike(w, &p)
	b.dismiss(w, p.barrier, lanes)
	b.release(w, p, lanes)
}

// dismiss takes lanes out of a convergence barrier, for all who share it with them.
func (b *Block) dismiss(w int, barrier uint8, lanes uint32) {
	masks := b.Frame(w).Row(warp.BarrierSlot(barrier))
	var members uint32
	for l := range vec.EachLane(lanes) {
		members |= masks[l]
	}
	for l := range vec.EachLane(members) {
		masks[l] &^= lanes
	}
}

// runnable is the place of the latest parked path that waits for nothing, or -1.
func (s *warpState) runnable() int {
	i := len(s.parked) - 1
	for i >= 0 && s.parked[i].wait != forNothing {
		i--
	}
	return i
}

// takeParked makes the latest runnable path the warp's running one, and returns where it is.
func (b *Block) takeParked(w int) *segment { return b.take(w, b.warps[w].runnable()) }

func (b *Block) take(w, i int) *segment {
	s := &b.warps[w]
	p := &s.parked[i]
	at, lanes := p.at, p.lanes
	if p.uniforms != nil {
		*b.uniforms(w) = *p.uniforms
	}
	for last := len(s.parked) - 1; i < last; i++ { // There are too few for a call of copy to pay.
		s.parked[i] = s.parked[i+1]
	}
	s.parked = s.parked[:len(s.parked)-1]
	b.activate(w, lanes)
	return at
}

// activate makes some lanes, which are no longer parked, the warp's running path.
func (b *Block) activate(w int, lanes uint32) {
	s, bit := &b.warps[w], uint32(1)<<(w%maxWarps)
	s.waited = 0
	if len(s.parked) == 0 {
		b.diverged &^= bit
	}
	b.setLanes(w, lanes)
	b.polled &^= bit
	b.yielded &^= bit
}

// waitingLike is the lanes that wait for the same thing as p.
func (b *Block) waitingLike(w int, p *path) (lanes uint32) {
	for i := range b.warps[w].parked {
		if q := &b.warps[w].parked[i]; b.alike(w, p, q) {
			lanes |= q.lanes
		}
	}
	return lanes
}
