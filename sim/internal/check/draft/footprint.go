package draft

import (
	"math"
	"math/bits"

	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A footprint is the bytes of global memory that have been read, written and reduced. Each block is held against the
// footprint of its worker's earlier blocks, and at the end of a draft each worker's is held against all the others.

// A span is some bytes of a page: all those of some units, but for the ends of the first and the last.
type span struct {
	page *page
	// first and last are the units, and head and tail the bytes in those. One unit has them in both.
	head, tail  uint64
	first, last uint8
	use         use
}

func (s *span) bytes(unit uint8) uint64 {
	switch unit {
	case s.first:
		return s.head
	case s.last:
		return s.tail
	}
	return allBits
}

// A rank says when a span is added to the footprint, and so which others of its block it is held against.
type rank uint8

const (
	ordinary rank = iota
	// A claiming read has repeats that store in some threads. Any other access of its bytes must be sifted.
	claiming
	// A vouched store is such a repeat.
	vouched
	strict
	ranks
)

// Limits on one block, which keep a worker's memory in bounds.
const (
	maxEntries = 1 << 20
	maxSpans   = 1 << 22
	maxSlots   = 1 << 15
	bitmapSlab = 1 << 10
)

// Add logs an access of global memory. It reports false if the block has made more than a draft may.
func (d *Desk) Add(a *Access) bool {
	if a.Pattern != scattered {
		d.global.add(a)
		return d.global.Len() <= maxEntries
	}
	for rest := a.Lanes; rest != 0; rest &^= a.Lanes {
		a.Lanes = agreeing(a.Hi, rest)
		d.global.add(a)
	}
	return d.global.Len() <= maxEntries
}

// AddRange is Add for one lane's access to some bytes.
func (d *Desk) AddRange(a *Access, addr uint64) bool {
	a.Manner, a.Pattern = Bulk, broadcast
	d.global.next(a).base = addr
	return d.global.Len() <= maxEntries
}

// EndBlock takes the accesses that the block of this number has logged. It reports false if some of them may race.
// If alone, no other launch has records in shadow memory.
func (d *Desk) EndBlock(number uint32, alone bool) bool {
	l := &d.global
	if l.Len() == 0 {
		return true
	}
	defer l.reset()
	d.repeats.find(&l.Log)
	if !d.findSpans() || !d.addSpans() {
		return false
	}
	met := d.nextSlot != d.firstSlot
	if met && !d.sift() {
		return false
	}
	d.logged += l.bytes()
	d.write(number, func(i int) bool {
		settled := alone && d.repeats.kin[d.repeats.kin[i].original].settled
		return settled || !met && d.repeats.overwritten(i)
	})
	return true
}

// findSpans reports false if the block meets an earlier one.
func (d *Desk) findSpans() bool {
	for r := range d.spans {
		d.spans[r] = d.spans[r][:0]
	}
	d.conflicts, d.spansSeen = 0, 0
	for i := range d.global.entries {
		e, k := &d.global.entries[i], &d.repeats.kin[i]
		if int(k.original) == i {
			d.traceOriginal(e, k)
		} else if e.Class == shadow.Write && d.repeats.kin[k.original].firstWrite < 0 {
			d.trace(e, writing, vouched)
		}
		if d.conflicts != 0 || d.spansSeen > maxSpans {
			return false
		}
	}
	return true
}

func (d *Desk) traceOriginal(e *entry, k *kinship) {
	u, r := reading, ordinary
	switch {
	case k.firstWrite >= 0:
		u = writing
	case k.written:
		r = claiming
	case e.Class == shadow.StrongWrite:
		u = reducing
	}
	if e.Manner >= Strict {
		r = strict
	}
	before := len(d.spans[r])
	d.trace(e, u, r)
	// A smaller access would change how shadow memory divides its page.
	k.settled = len(d.spans[r]) == before && e.Size >= 4 && e.Manner != Bulk
}

// trace finds the spans of an entry, from the runs of bytes that its first warp uses.
func (d *Desk) trace(e *entry, u use, r rank) {
	runs, warps := d.runsOf(e), e.warps
	if one := &runs[0]; len(runs) == 1 && one.end-one.start == e.offset(1) {
		one.end += e.offset(warps - 1)
		warps = 1
	}
	d.pending.page = nil
	for n := range warps {
		offset := e.offset(n)
		for _, run := range runs {
			d.traceRun(run.start+offset, run.end+offset, u, r)
		}
	}
	d.addSpan(r)
}

func (d *Desk) runsOf(e *entry) []stretch {
	first, size := lowest(e.Lanes), uint64(e.Size)
	places, runs := d.global.places(e), d.runs[:0]
	run := stretch{e.base + uint64(places[first]), e.base + uint64(places[first]) + size}
	switch lanes := e.Lanes >> first; {
	case e.Pattern == broadcast:
	case e.Pattern == contiguous && lanes&(lanes+1) == 0:
		run.end = run.start + size*uint64(bits.Len32(lanes))
	default:
		for lanes = e.Lanes & (e.Lanes - 1); lanes != 0; lanes &= lanes - 1 {
			at := e.base + uint64(places[lowest(lanes)])
			if at != run.end {
				runs = append(runs, run)
				run.start = at
			}
			run.end = at + size
		}
	}
	return append(runs, run)
}

// traceRun lists the pending span, unless the next bytes fit into it, and leaves the last of those pending.
func (d *Desk) traceRun(start, end uint64, u use, r rank) {
	s := &d.pending
	head := bitsFrom(start, end-start)
	// Two lanes that use the same bytes must be in two spans, so that they are seen to meet.
	inUnit := start/unitBytes == d.pendingAt/unitBytes && (end-1)/unitBytes == start/unitBytes
	if s.page != nil && inUnit && s.first == s.last && s.head&head == 0 {
		s.head |= head
		return
	}
	for {
		d.addSpan(r)
		stop := min(end, start&^(pageBytes-1)+pageBytes)
		ch := d.table.chunk(start)
		s.page, s.use = &ch.pages[pageIndex(start)], u
		if s.page.used[u] == nil {
			s.page.used[u] = d.newBitmap()
			d.open = append(d.open, openPage{&s.page.used[u], &ch.common.used[pageIndex(start)], u})
		}
		s.first, s.last = uint8(start/unitBytes%pageUnits), uint8((stop-1)/unitBytes%pageUnits)
		s.head, s.tail = head, allBits>>(-stop%unitBytes)
		d.pendingAt = start
		if stop == end {
			return
		}
		start, head = stop, bitsFrom(0, end-stop)
	}
}

// rivals gives the bytes of a unit that a use conflicts at.
func (p *page) rivals(unit uint8, u use) (bytes uint64) {
	if b := p.used[writing]; b != nil {
		bytes = b[unit%pageUnits]
	}
	if b := p.used[reading]; b != nil && u != reading {
		bytes |= b[unit%pageUnits]
	}
	if b := p.used[reducing]; b != nil && u != reducing {
		bytes |= b[unit%pageUnits]
	}
	return bytes
}

// addSpan holds the pending span against earlier blocks. It lists it, unless they have used all its bytes the same way.
func (d *Desk) addSpan(r rank) {
	s := &d.pending
	if s.page == nil {
		return
	}
	var fresh, conflicts uint64
	own := s.page.used[s.use]
	for unit := s.first; unit <= s.last; unit++ {
		bytes := s.bytes(unit)
		conflicts |= bytes & s.page.rivals(unit, s.use)
		fresh |= bytes &^ own[unit%pageUnits]
	}
	d.conflicts |= conflicts
	d.spansSeen++
	if fresh != 0 || r == claiming {
		listed := grow(&d.spans[r])
		listed.page, listed.use = s.page, s.use
		listed.head, listed.tail = s.head, s.tail
		listed.first, listed.last = s.first, s.last
	}
}

func (d *Desk) newBitmap() *bitmap {
	var b *bitmap
	if n := len(d.spareBitmaps); n > 0 {
		b, d.spareBitmaps = d.spareBitmaps[n-1], d.spareBitmaps[:n-1]
	} else {
		b = &d.bitmaps.take(1, bitmapSlab)[0]
	}
	*b = bitmap{}
	return b
}

// addSpans adds the block to the footprint, and gives a slot to each place where its spans meet.
// It reports false if a strict span meets another.
func (d *Desk) addSpans() bool {
	if d.nextSlot > math.MaxUint32-maxSpans*pageBytes/slotBytes {
		d.forgetSlots()
	}
	d.firstSlot = d.nextSlot
	for r, spans := range &d.spans {
		for i := range spans {
			s := &spans[i]
			own, as := s.page.used[s.use], s.use
			if rank(r) == claiming {
				as = writing
			}
			for unit := s.first; unit <= s.last; unit++ {
				bytes := s.bytes(unit)
				if bytes&s.page.rivals(unit, as) != 0 && rank(r) != vouched {
					if rank(r) == strict {
						return false
					}
					d.giveSlot(s.page, unit)
				}
				own[unit%pageUnits] |= bytes
			}
		}
	}
	return true
}

func (d *Desk) giveSlot(p *page, unit uint8) {
	if slot := &p.slots[unit%pageUnits/(slotBytes/unitBytes)]; *slot < d.firstSlot {
		*slot = d.nextSlot
		d.nextSlot++
	}
}

func (d *Desk) forgetSlots() {
	for _, ch := range d.table.chunks {
		for i := range ch.pages {
			clear(ch.pages[i].slots[:])
		}
	}
	d.nextSlot = 1
}

// sift passes the accesses to the block's slots through the sieve.
func (d *Desk) sift() bool {
	l, slots := &d.global, int(d.nextSlot-d.firstSlot)
	if slots > maxSlots {
		return false
	}
	var sizes uint32
	for i := range l.entries {
		if e := &l.entries[i]; e.Manner < Strict {
			sizes |= e.Size
		}
	}
	d.sieve.start(slots*slotBytes, sizes, 0)
	var places vec.Row
	for i := range l.entries {
		e := &l.entries[i]
		for n := uint8(0); n < e.warps && e.Manner < Strict; n++ {
			lanes := d.placeInSlots(e, n, &places)
			if lanes != 0 && !d.sieve.pass(&e.Head, e.Warp+n, lanes, &places, 0) {
				return false
			}
		}
	}
	return true
}

// placeInSlots gives the lanes of an entry's nth warp that lie in slots, and their places in the sieve.
func (d *Desk) placeInSlots(e *entry, n uint8, inSieve *vec.Row) (placed uint32) {
	base, places := e.base+e.offset(n), d.global.places(e)
	last, slot := allBits, uint32(0)
	for lanes := e.Lanes; lanes != 0; lanes &= lanes - 1 {
		lane := lowest(lanes)
		addr := base + uint64(places[lane])
		if addr/slotBytes != last {
			last, slot = addr/slotBytes, d.table.chunk(addr).pages[pageIndex(addr)].slots[addr%pageBytes/slotBytes]
		}
		if slot >= d.firstSlot {
			inSieve[lane] = (slot-d.firstSlot)*slotBytes + uint32(addr%slotBytes)
			placed |= lanes & -lanes
		}
	}
	return placed
}
