package undefined

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/report"
)

// A kernel may copy an undefined value to global memory for a later one to drop, as with the unused part of a tile.
// So such a store becomes a finding only if the host reads the value, or asks for findings before any kernel has.

// A result is a store of undefined values to global memory, as its first thread made it.
type result struct {
	storer report.Party
	addr   hw.VA
	first  origin
	// waiting says that the source is among the checker's results.
	waiting bool
}

// stored gives the origin of a value that has been stored, and may be a result.
func (c *Checker) stored(store globalStore) origin {
	from := store.from
	parent := c.sourceOf(from)
	key := parent.sourceKey
	key.storePC = store.by.PC
	from.source = from.source&computed | c.number(key, func(s *source) {
		s.reader, s.readAt = parent.reader, parent.readAt
		s.storedAt = c.place(store.by)
	})
	s := c.sourceOf(from)
	if s.waiting || s.kind == fromUnknown {
		return from
	}
	s.result = result{storer: store.by, addr: store.Base, first: from, waiting: !store.publishes}
	if s.waiting {
		c.results = append(c.results, s)
	}
	return from
}

// reloaded says that a kernel has read an undefined value, which is therefore no final result.
func (c *Checker) reloaded(from origin) {
	s := c.sourceOf(from)
	if s.waiting && !c.spoils() {
		s.waiting = false
		c.results = slices.DeleteFunc(c.results, func(other *source) bool { return other == s })
	}
}

// readBack reports the results among the undefined stretches of r, which the host is about to read.
// Copies of unwritten global memory are usually padding, so they count only if r holds nothing else.
func (c *Checker) readBack(r hw.Range, stretches []stretch) {
	var undefinedBytes uint64
	for _, s := range stretches {
		undefinedBytes += s.size
	}
	buffer, _, _ := c.space.Buffer(r.Base)
	nothingElse := r == buffer && undefinedBytes == r.Size
	var last *source
	for _, s := range stretches {
		from := c.sourceOf(s.from)
		if from != last && from.storePC != 0 && (from.kind != fromBuffer || s.from.isComputed() || nothingElse) {
			c.reportResult(from)
		}
		last = from
	}
}

// Conclude reports the results that still lie in memory, unread.
func (c *Checker) Conclude() {
	for _, s := range slices.Clone(c.results) {
		for _, from := range c.global.undefinedIn(hw.Range{Base: s.addr, Size: 1}) {
			if c.sourceOf(from) == s && s.kind != fromBuffer {
				c.reportResult(s)
			}
		}
		s.waiting = false
	}
	c.results = nil
}

func (c *Checker) reportResult(s *source) {
	c.reloaded(s.first)
	storedAt := s.storedAt
	s.storedAt = "" // The finding's own site is that store.
	c.report(s.storer, s.first, s.addr)
	s.storedAt = storedAt
}
