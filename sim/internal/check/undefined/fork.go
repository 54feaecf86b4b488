package undefined

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/report"
)

// Each worker of a draft has a fork of the checker. A fork reads its parent, and keeps its changes to itself until the
// draft is kept. It can define global memory and meet new sources. Any other change spoils the draft.

// forked is what only a fork has.
type forked struct {
	draft report.Draft
	// block is the index of the one that is running.
	block uint64
	// added are its new sources, and lastReads has the last place in a buffer that each source has read.
	added     []addedSource
	lastReads map[sourceKey]lastRead
}

type addedSource struct {
	*source
	block uint64
}

type lastRead struct {
	addr  hw.VA
	block uint64
}

// Fork makes f a fork of c for one draft, during which c must not change. The zero Checker will do for f.
func (c *Checker) Fork(f *Checker, draft report.Draft) {
	if f.fork == nil {
		f.fork = &forked{lastReads: map[sourceKey]lastRead{}}
		f.global, f.numbers = newGlobalShadow(), map[sourceKey]uint32{}
	}
	f.space, f.log = c.space, c.log
	f.keepsGlobal, f.shown = c.keepsGlobal, c.shown
	f.list, f.inherited = slices.Clip(c.list), c.numbers
	clear(f.numbers)
	f.global.inherit(&c.global)
	f.fork.draft, f.fork.added = draft, f.fork.added[:0]
	clear(f.fork.lastReads)
}

// spoils is for a change that a fork cannot make. It reports whether c is one.
func (c *Checker) spoils() bool {
	if c.fork != nil {
		c.fork.draft.Spoil()
	}
	return c.fork != nil
}

// Adopt takes over the changes of some forks, as if their blocks had run in order.
func (c *Checker) Adopt(forks []*Checker) {
	var added []addedSource
	for _, f := range forks {
		c.global.adopt(&f.global)
		added = append(added, f.fork.added...)
	}
	slices.SortStableFunc(added, func(a, b addedSource) int { return cmp.Compare(a.block, b.block) })
	for _, a := range added {
		c.number(a.sourceKey, func(s *source) { *s = *a.source })
	}
	for i, f := range forks {
		for key, read := range f.fork.lastReads {
			later := func(other *Checker) bool { return other.fork.lastReads[key].block > read.block }
			if !slices.ContainsFunc(forks[:i], later) && c.numbers[key] != 0 {
				c.list[c.numbers[key]].buffer = read.addr
			}
		}
	}
}

// inherit makes g the same as a parent, whose pages it shares until it changes them.
func (g *globalShadow) inherit(parent *globalShadow) {
	for _, c := range g.chunks {
		for i := 0; c != nil && i < len(c.pages); i++ {
			g.retire(c.pages[i])
		}
	}
	g.parent = parent
	clear(g.chunks)
	clear(g.recent[:])
}

// adopt defines all that a fork has.
func (g *globalShadow) adopt(fork *globalShadow) {
	for number, c := range fork.chunks {
		base := number * chunkBytes
		if c == nil {
			g.setChunk(base, nil)
			continue
		}
		for i, theirs := range &c.pages {
			switch addr := base + uint64(i)*pageBytes; {
			case theirs != nil && theirs.owner != fork, g.page(addr) == nil:
			case theirs == nil:
				g.setPage(addr, nil)
			default:
				g.keepUndefined(addr, theirs)
			}
		}
	}
}

// keepUndefined defines the bytes of the page at addr that another version of it has defined.
func (g *globalShadow) keepUndefined(addr uint64, other *page) {
	p := g.ownPage(addr)
	p.count = 0
	for i := range p.undefined {
		p.undefined[i] &= other.undefined[i]
		p.count += bits.OnesCount64(p.undefined[i])
	}
	if p.count == 0 {
		g.setPage(addr, nil)
	}
}
