package check

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// Shadow memory tells warps apart, and not lanes: converged lanes run in order.
// What a warp does while it is diverged is kept here until it converges.

const maxLoneAccesses = 8

// A loneAccess was made by some lanes while others were elsewhere.
type loneAccess struct {
	met      uint32 // the lanes that have been together with those since
	lanes    uint32
	site     uint16
	size     uint32
	flags    flags
	shared   bool
	offset   int32
	lo, hi   vec.Row
	from, to uint64 // bound its bytes, once to is not 0
}

func (e *loneAccess) address(lane int) uint64 {
	if e.shared {
		return uint64(e.lo[lane] + uint32(e.offset))
	}
	return wide(e.hi[lane], e.lo[lane]) + uint64(int64(e.offset))
}

func (e *loneAccess) mayOverlap(o *loneAccess) bool {
	for _, a := range [...]*loneAccess{e, o} {
		if a.to != 0 {
			continue
		}
		from, to := ^uint64(0), uint64(0)
		for rest := a.lanes; rest != 0; rest &= rest - 1 {
			addr := a.address(lowest(rest))
			from, to = min(from, addr), max(to, addr)
		}
		a.from, a.to = from, to+uint64(a.size)
	}
	return o.from < e.to && e.from < o.to
}

// converge orders the lanes after whatever any of them came after.
func (ws *warpState) converge(lanes uint32) {
	if lanes == ws.lanes {
		ws.apart = ws.apart[:0]
	}
	for i := range ws.apart {
		if e := &ws.apart[i]; e.met&lanes != 0 {
			e.met |= lanes
		}
	}
}

// strangers reports whether some access is not ordered before the lanes.
func (ws *warpState) strangers(lanes uint32) bool {
	for i := range ws.apart {
		if ws.apart[i].met&lanes == 0 {
			return true
		}
	}
	return false
}

// newLoneAccess makes room for one, in place of the oldest if need be.
func (ws *warpState) newLoneAccess() *loneAccess {
	n := len(ws.apart)
	if n < maxLoneAccesses {
		ws.apart, ws.newest = slices.Grow(ws.apart, 1)[:n+1], n
	} else {
		ws.newest = (ws.newest + 1) % maxLoneAccesses
	}
	return &ws.apart[ws.newest]
}

func (v *visit) checkDiverged() {
	ws, a := v.warp, v.access
	if ws.converge(a.Path); a.Path == ws.lanes || v.flags&strong != 0 || a.Async {
		return
	}
	// Once the others have exited, the access need not be kept.
	e := &v.c.lone
	if a.Path != v.block.live(a.Warp) {
		e = ws.newLoneAccess()
	} else if !ws.strangers(a.Path) {
		ws.apart = ws.apart[:0]
		return
	}
	e.met, e.lanes, e.site, e.size, e.flags, e.shared = a.Path, a.Lanes, v.site, v.size, v.flags, v.shared
	if e.offset, e.lo, e.to = a.Offset, *a.Lo, 0; !v.shared {
		e.hi = *a.Hi
	}
	for i := range ws.apart {
		if o := &ws.apart[i]; o.met&a.Path == 0 && (o.flags|e.flags)&wrote != 0 && o.shared == e.shared && e.mayOverlap(o) {
			v.compareLanes(e, o)
		}
	}
}

func (v *visit) compareLanes(now, before *loneAccess) {
	lanes := now.lanes
	if now.flags&before.flags&wrote != 0 {
		lanes &= v.changed()
	}
	for ; lanes != 0; lanes &= lanes - 1 {
		addr := now.address(lowest(lanes))
		for others := before.lanes; others != 0; others &= others - 1 {
			other := before.address(lowest(others))
			if addr >= other+uint64(before.size) || other >= addr+uint64(now.size) {
				continue
			}
			r := record{agent: v.agent, stamp: uint32(before.flags), site: before.site, shape: packShape(lowest(others), 0, 0)}
			if v.excused(&r, v.launch) {
				for i := range v.warp.apart {
					v.warp.apart[i].met = v.warp.lanes
				}
			} else {
				v.raced(v.party(lowest(lanes)), r.party(v.launch, other), max(addr, other), now.flags&before.flags&wrote != 0)
			}
			return
		}
	}
}

// An asyncStore is the shared half of a cp.async. Until its group is waited
// for, its bytes are nobody's to use, not even its own thread's, whatever barriers pass.
type asyncStore struct {
	group  int
	access access
	lo     vec.Row
}

func (v *visit) beginAsync() {
	b, ws := v.block, v.warp
	if len(b.pending) == 0 {
		b.pending = append(b.pending, make([]uint32, len(b.lines))...)
	}
	ws.async = append(ws.async, asyncStore{group: ws.asyncGroup, access: *v.access, lo: *v.access.Lo})
	b.pendingStores++
	b.markPending(&ws.async[len(ws.async)-1], true)
}

func (s *asyncStore) address(lane int) uint64 { return uint64(s.lo[lane] + uint32(s.access.Offset)) }

func (b *block) markPending(s *asyncStore, pending bool) {
	for lanes := s.access.Lanes; lanes != 0; lanes &= lanes - 1 {
		addr := s.address(lowest(lanes))
		words := span(addr%lineBytes/4, uint64(s.access.Size/4))
		if i := addr / lineBytes; i < uint64(len(b.pending)) {
			if b.pending[i] &^= words; pending {
				b.pending[i] |= words
			}
		}
	}
}

// settleAsync turns all but the latest groups' stores into ordinary ones, made now.
func (b *block) settleAsync(c *Checker, index, groups int) {
	ws, n := &b.warps[index], 0
	for ; n < len(ws.async) && ws.async[n].group < ws.asyncGroup-groups; n++ {
		s := &ws.async[n]
		s.access.Lo, s.access.values = &s.lo, nil
		b.markPending(s, false)
		v := c.visit.start(b.launch, b, &s.access)
		v.settling = true
		v.walk()
	}
	ws.async, b.pendingStores = slices.Delete(ws.async, 0, n), b.pendingStores-n
}

// checkPending holds a piece against the copies in flight.
func (v *visit) checkPending() {
	b, base := v.block, v.addr&^(lineBytes-1)
	pending := b.pending[v.addr/lineBytes]
	if pending == 0 {
		return
	}
	lanes := v.lanes
	if v.access.Kind == warp.Store {
		lanes &= v.changed()
	}
	hit := pending & v.granules(lanes, base, wordShift)
	if hit == 0 {
		return
	}
	addr := base + 4*uint64(lowest(hit))
	for index := range b.warps {
		for i := range b.warps[index].async {
			s := &b.warps[index].async[i]
			for rest := s.access.Lanes; rest != 0; rest &= rest - 1 {
				if addr-s.address(lowest(rest)) < uint64(s.access.Size) {
					v.c.race(v.party(v.laneAt(addr)), party{
						work: v.launch, action: "asynchronous copy, not yet waited for,", thread: true,
						pc: s.access.PC, agent: b.agent + uint32(index), lane: lowest(rest),
					}, hw.VA(addr), true)
					return
				}
			}
		}
	}
}
