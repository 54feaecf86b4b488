package draft

import (
	"math"
	"slices"

	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A footprint is the bytes of global memory that have been read, written and reduced. Each block is held against the
// footprint of its worker's earlier blocks, and at the end of a draft each worker's is held against all the others.

// A rank says when an entry is added to the footprint, and so which others of its block it is held against.
type rank uint8

const (
	ordinary rank = iota
	// A claiming read has repeats that store in some threads. Any other access of its bytes must be sifted.
	claiming
	// A vouched store is such a repeat.
	vouched
	strict
	// A needless entry is any other repeat.
	needless
)

// A change is what a word of a bitmap held before the block in hand set some bits there.
type change struct {
	word *uint64
	old  uint64
}

const (
	// These limits on one block keep a worker's memory in bounds.
	maxEntries = 1 << 20
	maxSpans   = 1 << 22
	bitmapSlab = 1 << 10
	// manyRereads make it worth finding those that the ledger can do without.
	manyRereads = 8
)

// Add logs an access of global memory, and saves what a store is about to overwrite. The addresses need not be valid.
// It reports false if the block has made more accesses than a draft may.
func (d *Desk) Add(a *Access) bool {
	for rest := a.Lanes; rest != 0; rest &^= a.Lanes {
		if a.Pattern == scattered {
			a.Lanes = agreeing(a.Hi, rest)
		}
		addr := d.global.add(a)
		if a.Class == shadow.Write {
			d.save(a, addr)
		}
	}
	return d.global.Len() <= maxEntries
}

// Continue is Add for all the lanes of a warp, which go to the bytes from addr on. It reports false, and does nothing,
// unless earlier warps have set a pitch for the same plain access, which this one keeps to.
func (d *Desk) Continue(site int32, warp uint8, tick uint32, addr uint64) bool {
	w := &d.global
	latest, own := w.bySite[uint8(site)], &w.byWarp[warp%vec.Lanes]
	if latest <= *own {
		return false
	}
	e := &w.entries[latest-1]
	if !e.open || e.Site != site || e.Warp+e.warps != warp || e.Tick != tick || e.start+e.offset(e.warps) != addr {
		return false
	}
	e.warps++
	*own = latest
	if e.Class == shadow.Write {
		d.saveNear(&d.savedBySite[uint8(site)%savedSites], addr, addr+vec.Lanes*uint64(e.Size))
	}
	return true
}

// AddRange is Add for one lane's access to some bytes.
func (d *Desk) AddRange(a *Access, addr uint64) bool {
	a.Manner, a.Pattern = Bulk, broadcast
	e := d.global.next(a)
	e.base, e.start = addr, addr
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
	if !d.addBlock() {
		return false
	}
	met := d.nextSlot != d.firstSlot
	if (met || alone && d.rereads >= manyRereads) && !d.followsEarlierBlocks(alone) || met && !d.sift() {
		return false
	}
	d.logged += l.bytes()
	d.write(number, func(i int) bool {
		return d.repeats.kin[d.repeats.kin[i].original].settled || !met && d.repeats.overwritten(i)
	})
	return true
}

// role says how an entry counts in the footprint.
func (d *Desk) role(i int) (use, rank) {
	e, k := &d.global.entries[i], &d.repeats.kin[i]
	u, r := reading, ordinary
	switch repeat := int(k.original) != i; {
	case repeat && e.Class == shadow.Write && d.repeats.kin[k.original].firstWrite < 0:
		return writing, vouched
	case repeat:
		return reading, needless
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
	return u, r
}

// addBlock adds the block to the footprint, and gives a slot to each place where it meets anything.
// It reports false if that is already too much.
func (d *Desk) addBlock() bool {
	if d.nextSlot > math.MaxUint32-2*maxSpans {
		d.forgetSlots()
	}
	d.firstSlot, d.rereads = d.nextSlot, 0
	d.changes = d.changes[:0]
	spans, present := 0, 1<<ordinary
	for turn := range needless {
		for i := 0; i < d.global.Len() && present>>turn&1 != 0; i++ {
			u, r := d.role(i)
			present |= 1 << r
			if r != turn {
				continue
			}
			list := d.spansOf(&d.global.entries[i])
			spans += len(list)
			if d.addSpans(list, u, r) && r == strict || spans > maxSpans {
				return false
			}
		}
	}
	return true
}

// rivals gives the bytes of a unit at which a use conflicts.
func (p *page) rivals(unit uint64, u use) (bytes uint64) {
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

// addSpans reports whether any of them meets something.
func (d *Desk) addSpans(spans []span, u use, r rank) (met bool) {
	as := u
	if r == claiming {
		as = writing
	}
	if len(spans) > 2 && spans[0].unit/pageUnits != spans[2].unit/pageUnits {
		d.fetched += d.prefetch(spans, u)
	}
	before := len(d.changes)
	for len(spans) > 0 {
		spans = d.addUsual(spans, u, as, r != vouched)
		if len(spans) == 0 {
			break
		}
		s := spans[0]
		p := &d.table.chunk(s.unit * unitBytes).pages[s.unit/pageUnits%chunkPages]
		if p.used[u] == nil {
			d.openBitmap(p, s.unit*unitBytes, u)
		}
		if s.bytes&p.rivals(s.unit, as) != 0 && r != vouched {
			d.giveSlot(p, s.unit)
			met = true
		}
		word := &p.used[u][s.unit%pageUnits]
		d.changes = append(d.changes, change{word, *word})
		*word |= s.bytes
		spans = spans[1:]
	}
	if len(d.changes) == before {
		d.rereads++
	}
	return met
}

// addUsual adds spans up to the first that meets something or needs a new bitmap, and returns the rest.
// Its loop makes no call, so that its variables stay in registers.
func (d *Desk) addUsual(spans []span, u, as use, mayMeet bool) (rest []span) {
	n := len(d.changes)
	changes := slices.Grow(d.changes, len(spans))[:n+len(spans)]
	for ; len(spans) > 0; spans = spans[1:] {
		unit, bytes := spans[0].unit, spans[0].bytes
		ch := d.table.recentChunk(unit * unitBytes)
		if ch == nil {
			break
		}
		p := &ch.pages[unit/pageUnits%chunkPages]
		own := p.used[u]
		if own == nil || mayMeet && bytes&p.rivals(unit, as) != 0 {
			break
		}
		if word := &own[unit%pageUnits]; bytes&^*word != 0 {
			changes[n] = change{word, *word}
			*word |= bytes
			n++
		}
	}
	d.changes = changes[:n]
	return spans
}

// prefetch reads the words that some scattered spans will change. With no store between them, the cache misses overlap.
func (d *Desk) prefetch(spans []span, u use) (sum uint64) {
	for _, s := range spans {
		if ch := d.table.recentChunk(s.unit * unitBytes); ch != nil {
			if b := ch.pages[s.unit/pageUnits%chunkPages].used[u]; b != nil {
				sum += b[s.unit%pageUnits]
			}
		}
	}
	return sum
}

func (d *Desk) openBitmap(p *page, addr uint64, u use) {
	if n := len(d.spareBitmaps); n > 0 {
		p.used[u], d.spareBitmaps = d.spareBitmaps[n-1], d.spareBitmaps[:n-1]
	} else {
		p.used[u] = &d.bitmaps.take(1, bitmapSlab)[0].bitmap
	}
	*p.used[u] = bitmap{}
	d.open = append(d.open, openPage{p, &d.table.chunk(addr).common.used[pageIndex(addr)], u})
}

func (c *change) swap() { *c.word, c.old = c.old, *c.word }

// followsEarlierBlocks holds the block against the footprint as it was before. If alone, it also finds what is settled.
func (d *Desk) followsEarlierBlocks(alone bool) bool {
	for i := len(d.changes) - 1; i >= 0; i-- {
		d.changes[i].swap()
	}
	var conflicts uint64
	for i := range d.global.entries {
		e := &d.global.entries[i]
		u, r := d.role(i)
		if r == needless {
			continue
		}
		var fresh uint64
		for _, s := range d.spansOf(e) {
			p, unit := &d.table.chunk(s.unit * unitBytes).pages[s.unit/pageUnits%chunkPages], s.unit%pageUnits
			conflicts |= s.bytes & p.rivals(unit, u)
			fresh |= s.bytes &^ p.used[u][unit]
		}
		// A smaller access would change how shadow memory divides its page.
		d.repeats.kin[i].settled = alone && fresh == 0 && r != claiming && e.Size >= 4 && e.Manner != Bulk
	}
	for i := range d.changes {
		d.changes[i].swap()
	}
	return conflicts == 0
}
