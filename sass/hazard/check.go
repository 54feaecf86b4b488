package hazard

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/sass/flow"
)

// A snapshot is a state at the top of a block, joined over every way in. Its lists are sorted by key.
type snapshot struct {
	reached bool
	pending []pending
	recent  []recent
	cached  []cached
}

func flag(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

// Accesses with equal keys merge into the worst of them.

func (p pending) key() uint64 {
	return uint64(p.slot)<<40 | uint64(p.order)<<32 | uint64(p.boards)<<24 | uint64(p.fresh)<<16 | uint64(p.guard)<<8 | flag(p.write)<<1 | flag(p.inherited)
}

func (r recent) key() uint64 {
	return uint64(r.slot)<<24 | uint64(r.class)<<16 | uint64(r.guard)<<8 | flag(r.write)<<1 | flag(r.inherited)
}

func (c cached) key() uint64 { return uint64(c.slot)<<8 | uint64(c.port)<<1 | flag(c.stale != 0) }

func (p pending) worst(q pending) pending {
	for shift := 0; shift < 64 && p.counts != q.counts; shift += 8 {
		if have, other := p.counts>>shift&0xff, q.counts>>shift&0xff; other < have {
			p.counts -= (have - other) << shift
		}
	}
	return p
}

func (r recent) worst(q recent) recent {
	if q.issued > r.issued {
		return q
	}
	return r
}

func (c cached) worst(cached) cached { return c }

type mergeable[T any] interface {
	comparable
	key() uint64
	worst(T) T
}

// join merges from into the sorted list, and reports whether that changed it.
func join[T mergeable[T]](list *[]T, from []T) (changed bool) {
	if *list == nil && len(from) > 0 {
		*list = make([]T, 0, len(from))
	}
	for _, x := range from {
		i, found := slices.BinarySearchFunc(*list, x.key(), func(y T, key uint64) int { return cmp.Compare(y.key(), key) })
		if !found {
			*list, changed = slices.Insert(*list, i, x), true
		} else if worst := (*list)[i].worst(x); worst != (*list)[i] {
			(*list)[i], changed = worst, true
		}
	}
	return changed
}

// A summary is what every path from a block to a return does.
type summary struct {
	returns bool
	waits   uint8
	cycles  int32
}

// summaryCycles is longer than any fixed latency.
const summaryCycles = 255

func (s summary) then(t summary) summary {
	return summary{s.returns && t.returns, s.waits | t.waits, min(s.cycles+t.cycles, summaryCycles)}
}

func (s summary) or(t summary) summary {
	if !s.returns {
		return t
	} else if !t.returns {
		return s
	}
	return summary{true, s.waits & t.waits, min(s.cycles, t.cycles)}
}

type checker struct {
	*flow.Graph
	ops       []Op
	tops      []snapshot
	dirty     []uint64
	findings  [][]Finding
	summaries []summary
	returnsTo map[int][]int
	state, to state
}

// Check returns the dependences that are not covered on some path from an entry
// of g, in the order of their addresses. ops describes g's instructions. A call
// that g cannot follow is taken to return with nothing in flight, as the ABI has it.
func Check(g *flow.Graph, ops []Op) []Finding {
	c := &checker{Graph: g, ops: ops, tops: make([]snapshot, len(g.Blocks)), dirty: make([]uint64, len(g.Blocks)/64+1),
		findings: make([][]Finding, len(g.Blocks))}
	c.summarise()
	for _, entry := range g.Entries {
		c.flow(entry, &state{})
	}
	current := 0
	c.state.report = func(f Finding) { c.findings[current] = append(c.findings[current], f) }
	// Sweeping by address settles forward edges at once, and a loop in a sweep or two.
	for again := true; again; {
		again = false
		for w := range c.dirty {
			for done := uint64(0); c.dirty[w]&^done != 0; again = true {
				bit := bits.TrailingZeros64(c.dirty[w] &^ done)
				c.dirty[w], done = c.dirty[w]&^(1<<bit), 2<<bit-1
				current = 64*w + bit
				c.findings[current] = c.findings[current][:0]
				c.visit(current)
			}
		}
	}
	return slices.Concat(c.findings...)
}

func (s *state) load(pendings []pending, recents []recent, cacheds []cached) {
	*s = state{pending: append(s.pending[:0], pendings...), recent: append(s.recent[:0], recents...),
		cached: append(s.cached[:0], cacheds...), report: s.report}
	for i := range s.pending {
		p := &s.pending[i]
		s.index(p)
		s.guards |= 1 << p.guard
		s.fresh = s.fresh || p.fresh != 0
	}
	for i := range s.recent {
		s.guards |= 1 << s.recent[i].guard
	}
	s.prune()
}

func (c *checker) flow(block int, s *state) {
	if block == flow.None {
		return
	}
	top := &c.tops[block]
	if flag(join(&top.pending, s.pending))|flag(join(&top.recent, s.recent))|flag(join(&top.cached, s.cached)) != 0 || !top.reached {
		top.reached = true
		c.dirty[block/64] |= 1 << (block % 64)
	}
}

func (c *checker) visit(i int) {
	block, s, top := &c.Blocks[i], &c.state, &c.tops[i]
	s.load(top.pending, top.recent, top.cached)
	for j := block.Start; j < block.End; j++ {
		s.step(&c.ops[j], allLanes, allLanes, c.ops[j].guard)
	}
	s.prune()
	if block.Transfer == flow.FallThrough {
		c.flow(block.Next, s)
		return
	}
	guard := c.ops[block.End-1].guard
	if block.Conditional {
		c.flow(block.Next, s)
	}
	s.cached = s.cached[:0]
	s.assume(guard)
	switch block.Transfer {
	case flow.Jump:
		for _, target := range block.Targets {
			c.flow(target, s)
		}
	case flow.Call:
		c.call(block)
	case flow.Return:
		s.pending = slices.DeleteFunc(s.pending, func(p pending) bool { return p.inherited })
		s.recent = slices.DeleteFunc(s.recent, func(r recent) bool { return r.inherited })
		for _, site := range c.returnsTo[i] {
			c.flow(site, s)
		}
	}
}

// assume drops what only lanes that fail the guard have in flight.
func (s *state) assume(guard condition) {
	s.pending = slices.DeleteFunc(s.pending, func(p pending) bool { return p.guard.excludes(guard) })
	s.recent = slices.DeleteFunc(s.recent, func(r recent) bool { return r.guard.excludes(guard) })
}

func (c *checker) call(block *flow.Block) {
	s, to := &c.state, &c.to
	if callee := c.callee(block); callee.returns {
		to.load(s.pending, s.recent, nil)
		to.retire(callee.waits)
		to.now = callee.cycles
		to.prune()
		for guard := condition(2); to.guards>>guard != 0; guard += 2 {
			to.forgetGuard(guard)
		}
		c.flow(block.Next, to)
	}
	for i := range s.pending {
		s.pending[i].inherited = true
	}
	for i := range s.recent {
		s.recent[i].inherited = true
	}
	for _, target := range block.Targets {
		c.flow(target, s)
	}
}

// callee summarises whatever the call that ends block may reach.
func (c *checker) callee(block *flow.Block) (s summary) {
	if len(block.Targets) == 0 {
		return summary{true, 0xff, summaryCycles}
	}
	for _, target := range block.Targets {
		s = s.or(c.summaries[target])
	}
	return s
}

// summarise works out, if there are calls, where each return goes and what happens on the way to it.
func (c *checker) summarise() {
	sites := map[int][]int{}
	for _, block := range c.Blocks {
		if block.Transfer == flow.Call {
			for _, target := range block.Targets {
				sites[target] = append(sites[target], block.Next)
			}
		}
	}
	if len(sites) == 0 {
		return
	}
	c.returnsTo = map[int][]int{}
	for entry, next := range sites {
		for _, r := range c.Returns(entry) {
			c.returnsTo[r] = append(c.returnsTo[r], next...)
		}
	}
	own := make([]summary, len(c.Blocks))
	for i, block := range c.Blocks {
		own[i].returns = true
		for j := block.Start; j < block.End; j++ {
			own[i] = own[i].then(summary{true, c.ops[j].Control.Wait, c.ops[j].gap()})
		}
	}
	c.summaries = make([]summary, len(c.Blocks))
	for changed := true; changed; {
		changed = false
		for i := len(c.Blocks) - 1; i >= 0; i-- {
			block := &c.Blocks[i]
			var next, rest summary
			if block.Next != flow.None {
				next = c.summaries[block.Next]
			}
			switch block.Transfer {
			case flow.FallThrough:
				rest = next
			case flow.Jump:
				for _, target := range block.Targets {
					rest = rest.or(c.summaries[target])
				}
			case flow.Call:
				rest = c.callee(block).then(next)
			case flow.Return:
				rest.returns = true
			}
			if block.Conditional {
				rest = rest.or(next)
			}
			if s := own[i].then(rest); s.returns && s != c.summaries[i] {
				c.summaries[i], changed = s, true
			}
		}
	}
}
