package shadow

import (
	"math/bits"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/order"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// An Access is one instruction of one warp, on its way into a [Memory].
type Access struct {
	// Record describes the piece in hand. The caller sets all its exported fields but Mask and Lanes.
	Record
	Addresses
	// Launch is the one that makes the access. It may be nil in shared memory.
	Launch *order.Work
	// EndedBlocks counts the blocks just before this one that have ended with nothing ordered after them.
	EndedBlocks uint32
	// Plain says that it is an ordinary load or store, which is sure to follow its own threads' accesses.
	Plain bool
	// Essential says that the access needs a record even where such a block has a like one.
	Essential bool
	// Judge is called for each piece that may conflict with a record, or with itself. It may change the piece's Tags.
	Judge func(Overlap)
}

// Addresses say where each lane of an access goes.
type Addresses struct {
	Lo, Hi  *vec.Row // Hi is nil in shared memory.
	Offset  int32
	Active  uint32 // the lanes
	Size    uint32
	Pattern warp.Pattern
}

// Addr is a lane's address.
func (a *Addresses) Addr(lane int) uint64 {
	if a.Hi == nil {
		return uint64(a.Lo[lane&31] + uint32(a.Offset))
	}
	return (uint64(a.Hi[lane&31])<<32 | uint64(a.Lo[lane&31])) + uint64(int64(a.Offset))
}

// Single reports whether all the lanes go to one place.
func (a *Addresses) Single() bool { return a.Pattern == warp.Broadcast || a.Active&(a.Active-1) == 0 }

// An Overlap is a line in which a piece of an access may conflict with earlier ones.
type Overlap struct {
	Place
	memory *Memory
	line   *line
}

// Reads visits the records of the reads that have some of the granules, newest first.
// Each record loses the granules that visit returns.
func (o Overlap) Reads(mask uint32, visit func(*Record) (drop uint32)) {
	o.memory.filter(o.line, Read, mask, visit)
}

// Writes is like Reads, for writes.
func (o Overlap) Writes(mask uint32, visit func(*Record) (drop uint32)) {
	o.memory.filter(o.line, Write, mask, visit)
}

// OnlySettledWrites reports whether the granules have had only plain writes, some by a block that has ended unordered.
func (o Overlap) OnlySettledWrites(mask uint32) bool { return o.line.onlySettled(mask, Write) }

// LostWrites reports whether the line has had more unordered writes than it remembers.
func (o Overlap) LostWrites() bool { return o.line.lostWrites }

// WasRead gives the granules that have been read, even if no record of that is left.
func (o Overlap) WasRead() uint32 { return o.line.touched[Read] | o.line.touched[StrongRead] }

// Add records an access, and has it judged wherever it may conflict.
func (m *Memory) Add(a *Access) {
	coarsest := uint8(wordShift)
	if a.Size < 1<<wordShift {
		coarsest = 0
	}
	if a.isFarFlung() {
		m.fetched += m.prefetch(a)
	}
	for rest := a.Active; rest != 0; rest &^= a.Lanes {
		first := lowest(rest)
		addr := a.Addr(first)
		p := m.page(addr, coarsest)
		shift := p.shift & 3
		start, each := uint32(addr>>shift)%lineGranules, a.Size>>shift
		switch run := rest >> first; {
		case a.Pattern == warp.Broadcast || run == 1:
			a.Lanes, a.starts = rest, 0
			a.Mask = span(start, each)
		case a.Pattern == warp.Contiguous && each == 1:
			a.Mask = run << start
			a.Lanes, a.starts = a.Mask>>start<<first, a.Mask
		case a.Pattern == warp.Contiguous && run&(run+1) == 0:
			a.Mask = span(start, each*uint32(bits.Len32(run)))
			a.starts = a.Mask & everyNth[each%lineGranules]
			a.Lanes = span(uint32(first), uint32(bits.OnesCount32(a.starts)))
		default:
			a.gather(rest, start, shift)
		}
		m.addPiece(a, p, addr)
	}
}

// isFarFlung reports whether the first two lanes of an access go to different pages of global memory.
func (a *Access) isFarFlung() bool {
	rest := a.Active & (a.Active - 1)
	if a.Pattern != warp.Scattered || a.Hi == nil || rest == 0 {
		return false
	}
	return a.Lo[lowest(a.Active)]^a.Lo[lowest(rest)] >= pageBytes
}

// prefetch reads the lines of an access. With no store between them, the cache misses overlap.
func (m *Memory) prefetch(a *Access) (sum uint32) {
	for lane := range vec.Lanes { // Searching for the next active lane would make each miss wait for the last.
		addr := a.Addr(lane)
		if p := m.recentPage(addr); p != nil && p.lines != nil {
			ln := p.line(addr)
			sum += ln.touched[Read] + ln.heads[Write] // A line may lie in two of the host's.
		}
	}
	return sum
}

// everyNth has a bit for each element of a line, by the granules that an element has.
var everyNth = [lineGranules]uint32{2: 0x55555555, 4: 0x11111111, 8: 0x01010101, 16: 0x00010001}

// gather makes a piece of the first of some lanes, and of the next that share its place or rise through its line.
func (a *Access) gather(lanes, start uint32, shift uint8) {
	// A tile that is stored transposed spreads neighbouring lanes over a few lines of shared memory.
	const sharedPatience = 4
	patience, hi := 1, a.Hi
	if hi == nil {
		patience, hi = sharedPatience, &noHighWords
	}
	first := lowest(lanes)
	lo, high := a.Lo, hi[first]
	origin := lo[first] - start<<shift // the low word of a lane at the start of the line
	taken, starts := uint32(1)<<first, uint32(1)<<start
	last := start
	same, misses := false, 0
	for lane := first + 1; lane < vec.Lanes && misses < patience; lane++ {
		if lanes>>lane&1 == 0 {
			continue
		}
		granule := (lo[lane] - origin) >> shift
		switch {
		case granule >= lineGranules || hi[lane] != high:
			misses++
			continue
		case granule > last && !same:
			starts |= 1 << granule
			last = granule
		case granule == start && last == start:
			same = true
		default:
			misses++
			continue
		}
		taken |= 1 << lane
		misses = 0
	}
	a.Lanes, a.starts = taken, starts
	a.Mask = starts * span(0, a.Size>>shift)
	if last == start {
		a.starts = 0
	}
}

var noHighWords vec.Row

// AddRange is like Add, for a range of bytes that one lane accesses.
func (m *Memory) AddRange(a *Access, r hw.Range) {
	shift := uint8(wordShift)
	if (uint64(r.Base)|r.Size)%(1<<wordShift) != 0 {
		shift = 0
	}
	a.Lanes, a.starts = a.Active, 0
	for addr, end := uint64(r.Base), uint64(r.End()); addr < end; {
		p := m.page(addr, shift)
		next := min(end, addr|(lineGranules<<p.shift-1)+1)
		a.Mask = span(uint32(addr>>p.shift)%lineGranules, uint32(next-addr)>>p.shift)
		m.addPiece(a, p, addr)
		addr = next
	}
}

func (m *Memory) addPiece(a *Access, p *page, addr uint64) {
	ln := p.line(addr)
	again := ln.block == a.Block
	if !again {
		ln.enter(a)
		if p.latest != a.Launch && a.Launch != nil {
			p.latest = a.Launch
			p.launches.Include(a.Launch)
		}
	}
	switch {
	case a.Mask&ln.rivals(a.Class) != 0 || a.Class == Write && a.Broadcast():
		tags := a.Tags
		if !m.isPrivate(ln, a) {
			a.Judge(Overlap{Place{addr &^ (lineGranules<<p.shift - 1), p.shift}, m, ln})
		} else if a.Class == Write {
			m.replace(ln, a)
		}
		m.push(ln, &a.Record)
		a.Tags = tags
	case ln.onlySettled(a.Mask, a.Class) && !a.Essential:
	case !again || !m.extend(ln, &a.Record):
		m.push(ln, &a.Record)
	}
}

// isPrivate reports whether a plain piece meets nothing but its own threads' plain accesses, which it follows.
// That is what most pieces that meet anything do.
func (m *Memory) isPrivate(ln *line, a *Access) bool {
	if !a.Plain || a.Mask&ln.settled != 0 || a.Class == Write && a.Broadcast() {
		return false
	}
	for list := Write &^ a.Class; list <= Write; list++ {
		unseen := a.Mask & (ln.touched[list] | ln.touched[list|StrongRead])
		for index := ln.heads[list]; index != 0 && unseen != 0; {
			r := m.arena.at(index)
			if r.Mask&unseen != 0 {
				if r.Block != a.Block || r.Agent != a.Agent || !a.SameLanes(r) {
					return false
				}
				unseen &^= r.Mask &^ ln.repeated
			}
			index = r.next
		}
	}
	return true
}

// replace drops the records that a private write makes needless.
func (m *Memory) replace(ln *line, a *Access) {
	var written uint32
	m.filter(ln, Write, a.Mask, func(r *Record) uint32 {
		written |= r.Mask
		a.Tags |= r.Tags & ReplacesRead
		return a.Mask
	})
	m.filter(ln, Read, a.Mask, func(r *Record) uint32 {
		if r.Mask&a.Mask&^written != 0 && r.Tick == a.Tick {
			a.Tags |= ReplacesRead
		}
		return a.Mask
	})
}

// extend adds a record's granules to the newest of its list, if it can.
// A thread that walks along a line then needs only one.
func (m *Memory) extend(ln *line, r *Record) bool {
	list := r.Class & Write
	if ln.heads[list] == 0 {
		return false
	}
	newest := m.arena.at(ln.heads[list])
	if !r.continues(newest) {
		return false
	}
	ln.repeated |= r.Mask &^ newest.Mask & (ln.touched[list] | ln.touched[list|StrongRead])
	ln.touched[r.Class%classes] |= r.Mask
	newest.Mask |= r.Mask
	return true
}
