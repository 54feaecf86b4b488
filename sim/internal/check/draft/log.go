// Package draft checks blocks that run as a draft: ahead of their turn, on any worker, and ready to be undone.
//
// A draft only has to show that its blocks have nothing to do with each other, and that no access of theirs could
// be a finding. That is far cheaper than keeping shadow memory, and needs no order among the workers.
// If it cannot be shown, the draft is discarded and the blocks run again under the full checker.
//
// Each worker has a [Desk]. The desks of a GPU context make up its [Ledger].
package draft

import (
	"math/bits"
	"unsafe"

	"github.com/doorbell/doorbell/sim/internal/check/causality"
	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A Manner says what, besides its class, matters about an access.
type Manner uint8

// The manners.
const (
	// Plain is an ordinary load or store.
	Plain Manner = iota
	// Detached is the load of an asynchronous copy, which is ordered as a plain one is.
	Detached
	// Strict is an access that barriers do not order with the others of its block, such as a texture fetch.
	Strict
	// Bulk is a strict access by one lane, of any size.
	Bulk
)

// A Head is all of an access but its addresses.
type Head struct {
	Site        int32
	Tick        uint32
	Horizon     causality.Horizon
	Lanes, Size uint32
	Tags        shadow.Tags
	Class       shadow.Class
	Manner      Manner
	Pattern     Pattern
	Agent       causality.Agent
	Warp        uint8
}

// A Pattern is a [warp.Pattern] in less room.
type Pattern uint8

const (
	scattered  = Pattern(warp.Scattered)
	contiguous = Pattern(warp.Contiguous)
	broadcast  = Pattern(warp.Broadcast)
)

// An Access is one instruction of one warp.
type Access struct {
	Head
	Lo, Hi *vec.Row // Hi is nil in shared memory.
	Offset int32
}

// An entry is one instruction of some consecutive warps, whose addresses differ only by a pitch.
type entry struct {
	Head
	// base is the address of lane 0, or in a scattered access what is added to each lane's word of the row.
	base uint64
	// start is the address of the first lane.
	start uint64
	row   int32
	pitch int32
	warps uint8
	// open says that a further warp needs no comparison but of its address and its tick.
	open bool
}

// A Log is some accesses of one block. Each warp's are in their order.
type Log struct {
	entries []entry
	rows    []vec.Row
}

// A Writer adds to a log. Most warps make the access that the one before has just made, a little further on.
type Writer struct {
	Log
	// bySite has the latest entry of each instruction, and byWarp that of each warp. They count from 1.
	bySite [256]int32
	byWarp [vec.Lanes]int32
}

func lowest(lanes uint32) int { return bits.TrailingZeros32(lanes) & (vec.Lanes - 1) }

func highest(lanes uint32) int { return (bits.Len32(lanes) - 1) & (vec.Lanes - 1) }

// Len counts the entries.
func (l *Log) Len() int { return len(l.entries) }

func (l *Log) bytes() int {
	return len(l.entries)*int(unsafe.Sizeof(entry{})) + len(l.rows)*vec.RowBytes
}

func (w *Writer) reset() {
	for i := range w.entries {
		w.bySite[uint8(w.entries[i].Site)] = 0
	}
	w.entries, w.rows = w.entries[:0], w.rows[:0]
	w.byWarp = [vec.Lanes]int32{}
}

// add logs an access whose lanes agree in the high word of their addresses. It returns the address of the first lane.
func (w *Writer) add(a *Access) (addr uint64) {
	first := lowest(a.Lanes)
	addr = uint64(a.Lo[first]) + uint64(int64(a.Offset))
	if a.Hi != nil {
		addr += uint64(a.Hi[first]) << 32
	}
	latest, own := &w.bySite[uint8(a.Site)], &w.byWarp[a.Warp%vec.Lanes]
	if *latest > *own && w.extend(&w.entries[*latest-1], a, addr) {
		*own = *latest
		return addr
	}
	e := w.next(a)
	e.start = addr
	switch a.Pattern {
	case scattered:
		e.base, e.row = addr-uint64(a.Lo[first]), int32(len(w.rows))
		*grow(&w.rows) = *a.Lo
	case contiguous:
		e.base = addr - uint64(first)*uint64(a.Size)
	default:
		e.base = addr
	}
	*latest = *own
	return addr
}

// next starts an entry. It copies the fields one by one, as they were written, since wider loads would stall.
func (w *Writer) next(a *Access) *entry {
	e := grow(&w.entries)
	e.Site, e.Tags = a.Site, a.Tags
	e.Tick, e.Class = a.Tick, a.Class
	e.Horizon.Block, e.Horizon.Warp = a.Horizon.Block, a.Horizon.Warp
	e.Lanes, e.Size = a.Lanes, a.Size
	e.Manner, e.Pattern = a.Manner, a.Pattern
	e.Agent, e.Warp = a.Agent, a.Warp
	e.pitch, e.warps = 0, 1
	e.open = false
	w.byWarp[a.Warp%vec.Lanes] = int32(len(w.entries))
	return e
}

// extend makes an access the next warp of an entry, if it can.
func (w *Writer) extend(e *entry, a *Access, addr uint64) bool {
	next := e.Warp+e.warps == a.Warp && e.Site == a.Site && e.Lanes == a.Lanes
	alike := e.Size == a.Size && e.Pattern == a.Pattern && e.Tags == a.Tags && e.Manner == a.Manner && e.Class == a.Class
	if !next || !alike || e.Tick != a.Tick || e.Horizon.Warp != a.Horizon.Warp {
		return false
	}
	distance, pitch := int64(addr-e.start), e.pitch
	if e.warps == 1 {
		pitch = int32(distance)
	}
	if distance != int64(pitch)*int64(e.warps) || e.Pattern == scattered && !parallel(a.Lo, &w.rows[e.row], a.Lanes) {
		return false
	}
	e.pitch = pitch
	e.open = e.Pattern == contiguous && e.Lanes == vec.AllLanes && e.Manner == Plain && e.Tick == e.Horizon.Block
	e.warps++
	return true
}

// parallel reports whether two rows differ by the same amount in each of some lanes.
func parallel(a, b *vec.Row, lanes uint32) bool {
	first, last := lowest(lanes), highest(lanes)
	step := int64(a[first]) - int64(b[first])
	if int64(a[last])-int64(b[last]) != step {
		return false
	}
	// The idle lanes mostly agree too, and then two lanes can be compared at once. A low one that wraps changes its sign.
	const sign, shortStep = 1 << 31, 1 << 30
	x, y := (*[vec.Lanes / 2]uint64)(unsafe.Pointer(a)), (*[vec.Lanes / 2]uint64)(unsafe.Pointer(b))
	steps := uint64(step)<<32 + uint64(step)
	var differs, flips uint64
	for i := 0; i < len(x); i += 2 {
		differs |= (x[i] - y[i] - steps) | (x[i+1] - y[i+1] - steps)
		flips |= (x[i] ^ y[i]) | (x[i+1] ^ y[i+1])
	}
	if differs == 0 && flips&(sign<<32|sign) == 0 && -shortStep < step && step < shortStep {
		return true
	}
	for ; lanes != 0; lanes &= lanes - 1 {
		if lane := lowest(lanes); int64(a[lane])-int64(b[lane]) != step {
			return false
		}
	}
	return true
}

// agreeing gives those of some lanes whose value is that of the first.
func agreeing(row *vec.Row, lanes uint32) uint32 {
	if *(*[vec.Lanes - 1]uint32)(row[1:]) == *(*[vec.Lanes - 1]uint32)(row[:]) {
		return lanes
	}
	first := row[lowest(lanes)]
	for lane := range vec.EachLane(lanes) {
		if row[lane] != first {
			lanes &^= 1 << lane
		}
	}
	return lanes
}

// grow lengthens a list by one item, which may hold anything.
func grow[T any](list *[]T) *T {
	n := len(*list)
	if n == cap(*list) {
		var zero T
		*list = append(*list, zero)
	}
	*list = (*list)[:n+1]
	return &(*list)[n]
}

// offset is how far the addresses of an entry's nth warp lie from those of its first.
func (e *entry) offset(n uint8) uint64 { return uint64(int64(e.pitch) * int64(n)) }

// strides has the offset of each lane in a contiguous access, by the logarithm of its size. The last row is zero.
var strides = func() (rows [8]vec.Row) {
	for shift := range len(rows) - 1 {
		for lane := range vec.Lanes {
			rows[shift][lane] = uint32(lane) << shift
		}
	}
	return rows
}()

// places gives what each lane of an entry adds to its base.
func (l *Log) places(e *entry) *vec.Row {
	switch e.Pattern {
	case scattered:
		return &l.rows[e.row]
	case contiguous:
		return &strides[bits.TrailingZeros32(e.Size)%len(strides)]
	}
	return &strides[len(strides)-1]
}

// crowded reports whether several lanes go to one place.
func (h *Head) crowded() bool { return h.Pattern == broadcast && h.Lanes&(h.Lanes-1) != 0 }

// restore makes a the access of an entry's nth warp. It must have rows to fill.
func (l *Log) restore(e *entry, n uint8, a *shadow.Access) {
	base, places := e.base+e.offset(n), l.places(e)
	for lane := range vec.Lanes {
		addr := base + uint64(places[lane])
		a.Lo[lane], a.Hi[lane] = uint32(addr), uint32(addr>>32)
	}
	a.Active, a.Size = e.Lanes, e.Size
	a.Site, a.Tags = e.Site, e.Tags
	a.Tick, a.Class = e.Tick, e.Class
	a.Agent, a.Warp = e.Agent+causality.Agent(n), e.Warp+n
	a.Pattern, a.Offset = warp.Pattern(e.Pattern), 0
	a.Plain, a.Essential = e.Manner == Plain, false
}
