package draft

import (
	"bytes"
	"math"
	"math/bits"
	"sync/atomic"
	"unsafe"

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

// save is for a store whose lanes agree in the high word of their addresses. The first of them goes to addr.
func (d *Desk) save(a *Access, addr uint64) {
	first, known := lowest(a.Lanes), &d.savedBySite[uint8(a.Site)%savedSites]
	base := addr - uint64(a.Lo[first])
	if a.Pattern != scattered {
		d.saveNear(known, addr, base+uint64(a.Lo[highest(a.Lanes)])+uint64(a.Size))
		return
	}
	// The lanes of a quarter of the warp mostly lie close together, and then differ only in a few low bits.
	const quarter = vec.Lanes / 4
	pairs := (*[vec.Lanes / 2]uint64)(unsafe.Pointer(a.Lo))
	for q := range 4 {
		lanes := a.Lanes & ((1<<quarter - 1) << (q * quarter))
		if lanes == 0 {
			continue
		}
		low := uint64(a.Lo[lowest(lanes)])
		both, four := low<<32|low, pairs[q*quarter/2:][:quarter/2]
		differs := (four[0] ^ both) | (four[1] ^ both) | (four[2] ^ both) | (four[3] ^ both)
		if near := uint32(differs>>32 | differs); near < pageBytes {
			size := uint64(1) << bits.Len32(near)
			start := base + low&^(size-1)
			d.saveNear(known, start, start+size-1+uint64(a.Size))
		} else {
			d.saveLanes(a.Lo, lanes, base)
		}
	}
}

func (d *Desk) saveLanes(lo *vec.Row, lanes uint32, base uint64) {
	for lane := lowest(lanes); lanes>>lane != 0; lane++ {
		if lanes>>lane&1 == 0 {
			continue
		}
		addr := base + uint64(lo[lane&(vec.Lanes-1)])
		ch := d.table.recentChunk(addr)
		if ch == nil || ch.common.saved[pageIndex(addr)].Load()>>(addr/unitBytes%pageUnits)&1 == 0 {
			d.SaveRange(addr, addr+1)
		}
	}
}

func (d *Desk) saveNear(known *stretch, start, end uint64) {
	if start < known.start || end > known.end {
		d.saveAndNote(known, start, end)
	}
}

// saveAndNote saves some bytes, and makes a stretch of saved memory reach their page if all of that is saved.
func (d *Desk) saveAndNote(known *stretch, start, end uint64) {
	base, page := start&^(pageBytes-1), &d.table.chunk(start).common.saved[pageIndex(start)]
	if page.Load() != allBits || end > base+pageBytes {
		d.SaveRange(start, end)
		return
	}
	if base != known.end {
		known.start = base
	}
	known.end = base + pageBytes
}

const allBits = ^uint64(0)

// bitsFrom is a mask of n bits from the first, clipped to 64.
func bitsFrom(first, n uint64) uint64 { return allBits >> ((64 - min(n, 64)) % 64) << (first % 64) }

// SaveRange must come before a store to the bytes from start to before end.
func (d *Desk) SaveRange(start, end uint64) {
	if end > math.MaxInt64 { // The store will fault, and the loop would wrap.
		return
	}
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
	old := d.copyOf(memory)
	won := wanted &^ page.Or(wanted)
	d.backups = append(d.backups, backup{page, won >> first, memory, old})
}

// copyOf shares the latest whole page's copy if it can, as in a buffer that is new or has been filled.
func (d *Desk) copyOf(memory []byte) []byte {
	if bytes.HasPrefix(d.latestPage, memory) {
		return d.latestPage
	}
	old := d.oldBytes.take(len(memory), backupSlab)
	copy(old, memory)
	if len(old) == pageBytes {
		d.latestPage = old
	}
	return old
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
	d.latestPage = nil
}
