package draft

import "github.com/doorbell/doorbell/sim/internal/vec"

// Where a block's own accesses of global memory meet, the sieve must show them to be in order.
// Each such place gets a slot, which is its room in the sieve.

// maxSlots bounds those of one block.
const maxSlots = 1 << 15

func (d *Desk) giveSlot(p *page, unit uint64) {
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
	for lane, place := range places {
		if e.Lanes>>lane&1 == 0 {
			continue
		}
		addr := base + uint64(place)
		if addr/slotBytes != last {
			last, slot = addr/slotBytes, d.table.chunk(addr).pages[pageIndex(addr)].slots[addr%pageBytes/slotBytes]
		}
		if slot >= d.firstSlot {
			inSieve[lane] = (slot-d.firstSlot)*slotBytes + uint32(addr%slotBytes)
			placed |= 1 << lane
		}
	}
	return placed
}
