package draft

import (
	"math/bits"
	"sync/atomic"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A draft stores to global memory in place, so the old contents must be kept. A worker copies a unit, and then sets
// its bit. Nobody stores to a unit before its bit is set, so the worker that sets it has a true copy. None waits.

// A backup is the old contents of some units of a page.
type backup struct {
	page *atomic.Uint64
	// units are those for which this copy counts. Bit 0 is the start of memory and of old.
	units       uint64
	memory, old []byte
}

const (
	// denseUnits of a page are a sign that the rest will be written too.
	denseUnits = 2
	backupSlab = 1 << 20
	savedSites = 32
)

// A stretch is the addresses from start to before end.
type stretch struct{ start, end uint64 }

// Save must come before a store takes effect. Its addresses need not be valid.
func (d *Desk) Save(a *Access) {
	offset := uint64(int64(a.Offset))
	if a.Pattern != scattered {
		first, last := lowest(a.Lanes), (bits.Len32(a.Lanes)-1)&(vec.Lanes-1)
		offset += uint64(a.Hi[first]) << 32
		start, end := offset+uint64(a.Lo[first]), offset+uint64(a.Lo[last])+uint64(a.Size)
		if known := &d.savedBySite[uint8(a.Site)%savedSites]; start < known.start || end > known.end {
			d.SaveRange(start, end)
			d.noteSaved(known, end-1)
		}
		return
	}
	lo, hi := a.Lo, a.Hi
	known := &d.savedBySite[uint8(a.Site)%savedSites]
	for lanes := a.Lanes; lanes != 0; lanes &= lanes - 1 {
		lane := lowest(lanes)
		addr := uint64(hi[lane])<<32 + uint64(lo[lane]) + offset
		if addr-known.start < known.end-known.start {
			continue
		}
		if saved := d.table.chunk(addr).common.saved[pageIndex(addr)].Load(); saved>>(addr/unitBytes%pageUnits)&1 == 0 {
			d.SaveRange(addr, addr+1)
		} else if saved == allBits {
			d.noteSaved(known, addr)
		}
	}
}

// noteSaved makes a stretch of saved memory reach the page at addr, if all of that is saved.
func (d *Desk) noteSaved(known *stretch, addr uint64) {
	if d.table.chunk(addr).common.saved[pageIndex(addr)].Load() != allBits {
		return
	}
	start := addr &^ (pageBytes - 1)
	if start != known.end {
		known.start = start
	}
	known.end = start + pageBytes
}

const allBits = ^uint64(0)

// bitsFrom is a mask of n bits from the first, clipped to 64.
func bitsFrom(first, n uint64) uint64 { return allBits >> ((64 - min(n, 64)) % 64) << (first % 64) }

// SaveRange is Save for the bytes from start to before end.
func (d *Desk) SaveRange(start, end uint64) {
	for start &^= unitBytes - 1; start < end; start = start&^(pageBytes-1) + pageBytes {
		page := &d.table.chunk(start).common.saved[pageIndex(start)]
		wanted := bitsFrom(start/unitBytes, (end-start+unitBytes-1)/unitBytes)
		if saved := page.Load(); wanted&^saved != 0 {
			d.saveUnits(page, start&^(pageBytes-1), wanted, saved)
		}
	}
}

func (d *Desk) saveUnits(page *atomic.Uint64, base, wanted, saved uint64) {
	memory := d.fetch(hw.VA(base))
	if len(memory) < pageBytes { // The store will fault.
		return
	}
	if bits.OnesCount64(saved) >= denseUnits {
		wanted = allBits
	}
	first := bits.TrailingZeros64(wanted)
	memory = memory[first*unitBytes : bits.Len64(wanted)*unitBytes]
	old := d.oldBytes.take(len(memory), backupSlab)
	copy(old, memory)
	won := wanted &^ page.Or(wanted)
	d.backups = append(d.backups, backup{page, won >> first, memory, old})
}

// restore undoes the stores to the units that the desk has saved.
func (d *Desk) restore() {
	for _, b := range d.backups {
		for at := 0; at < len(b.memory); at += unitBytes {
			if b.units>>(at/unitBytes)&1 != 0 {
				copy(b.memory[at:], b.old[at:at+unitBytes])
			}
		}
	}
}

func (d *Desk) dropBackups() {
	for i := range d.backups {
		if page := d.backups[i].page; page.Load() != 0 {
			page.Store(0)
		}
	}
	d.backups = d.backups[:0]
	d.savedBySite = [savedSites]stretch{}
	d.oldBytes.reset()
}
