package shadow

import (
	"maps"
	"math"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/order"
)

const (
	lineGranules = 32
	wordShift    = 2
	pageBytes    = 4 << 10
	chunkPages   = 512
	chunkBytes   = chunkPages * pageBytes
	allGranules  = math.MaxUint32
)

// A Memory is the history of one address space. The zero value is empty.
type Memory struct {
	chunks map[uint64]*chunk
	recent [64]recentChunk
	used   []*page // the pages that have lines
	spare  [wordShift + 1][][]line
	arena  arena
	// fetched only keeps the compiler from dropping a prefetch.
	fetched uint32
}

type chunk [chunkPages]page

type recentChunk struct {
	number uint64
	chunk  *chunk
}

type page struct {
	lines []line // nil until the page is touched
	shift uint8  // Its granules have 1<<shift bytes.
	// launches have touched the page, and latest was the last of them to enter a line.
	launches order.Set
	latest   *order.Work
}

// page returns the page at addr, with granules no larger than 1<<shift.
func (m *Memory) page(addr uint64, shift uint8) *page {
	if p := m.recentPage(addr); p != nil && p.lines != nil && p.shift <= shift {
		return p
	}
	return m.openPage(addr, shift)
}

// recentPage returns the page at addr if its chunk has been used lately, and otherwise nil.
func (m *Memory) recentPage(addr uint64) *page {
	e := &m.recent[addr/chunkBytes%uint64(len(m.recent))]
	if e.number != addr/chunkBytes || e.chunk == nil {
		return nil
	}
	return &e.chunk[addr/pageBytes%chunkPages]
}

func (p *page) line(addr uint64) *line { return &p.lines[addr%pageBytes/lineGranules>>(p.shift&3)] }

func (m *Memory) openPage(addr uint64, shift uint8) *page {
	number := addr / chunkBytes
	e := &m.recent[number%uint64(len(m.recent))]
	if e.number != number || e.chunk == nil {
		if m.chunks == nil {
			m.chunks = map[uint64]*chunk{}
		}
		if m.chunks[number] == nil {
			m.chunks[number] = new(chunk)
		}
		*e = recentChunk{number, m.chunks[number]}
	}
	p := &e.chunk[addr/pageBytes%chunkPages]
	switch {
	case p.lines == nil:
		*p = page{lines: m.newLines(shift), shift: shift, launches: p.launches[:0]}
		m.used = append(m.used, p)
	case p.shift > shift:
		m.split(p)
	}
	return p
}

func (m *Memory) newLines(shift uint8) []line {
	spare := m.spare[shift]
	if len(spare) == 0 {
		return make([]line, pageBytes/lineGranules>>shift)
	}
	lines := spare[len(spare)-1]
	m.spare[shift] = spare[:len(spare)-1]
	clear(lines)
	return lines
}

func (m *Memory) closePage(p *page) {
	if p.lines != nil {
		m.spare[p.shift] = append(m.spare[p.shift], p.lines)
		p.lines = nil
	}
}

// split turns a page of words into a page of bytes.
func (m *Memory) split(p *page) {
	bytes := m.newLines(0)
	for i := range p.lines {
		old := &p.lines[i]
		records := m.oldestFirst(old)
		quarters := bytes[i<<wordShift:][:1<<wordShift]
		for q := range quarters {
			ln := &quarters[q]
			for _, r := range records {
				if part := r.quarter(q); part.Mask != 0 {
					m.push(ln, &part)
				}
			}
			ln.block, ln.settled = old.block, bytesOfWords(old.settled>>(8*q))
			ln.mixed, ln.lostWrites = old.mixed, old.lostWrites
			for class, words := range old.touched {
				ln.touched[class] = bytesOfWords(words >> (8 * q))
			}
		}
	}
	m.closePage(p)
	p.lines, p.shift = bytes, 0
}

func (m *Memory) oldestFirst(ln *line) []Record {
	var records []Record
	for _, index := range ln.heads {
		for ; index != 0; index = m.arena.at(index).next {
			records = append(records, *m.arena.at(index))
		}
	}
	slices.Reverse(records)
	return records
}

// bytesOfWords widens a mask of 8 words to one of their 32 bytes.
func bytesOfWords(words uint32) uint32 {
	bits := words & 0xff
	bits = (bits | bits<<12) & 0x000f000f
	bits = (bits | bits<<6) & 0x03030303
	bits = (bits | bits<<3) & 0x11111111
	return bits * 0xf
}

// Empty reports whether nothing has been added since the last Reset.
func (m *Memory) Empty() bool { return len(m.used) == 0 }

// Reset forgets every access.
func (m *Memory) Reset() {
	for _, p := range slices.Backward(m.used) {
		m.closePage(p)
	}
	m.used = m.used[:0]
	m.arena.used, m.arena.free = 0, 0
}

// Retain forgets every access but those that keep wants.
func (m *Memory) Retain(keep func(*Record) bool) {
	kept := false
	for _, p := range m.used {
		for i := range p.lines {
			ln := &p.lines[i]
			if ln.all() == 0 {
				continue
			}
			var touched [classes]uint32
			visit := func(r *Record) uint32 {
				if !keep(r) {
					return allGranules
				}
				touched[r.Class] |= r.Mask
				kept = true
				return 0
			}
			m.filter(ln, Read, allGranules, visit)
			m.filter(ln, Write, allGranules, visit)
			ln.touched = touched
			ln.repeated &= ln.all()
		}
	}
	if !kept {
		m.Reset()
	}
}

// eachPage visits the touched pages that r reaches, with their addresses.
func (m *Memory) eachPage(r hw.Range, visit func(p *page, base uint64)) {
	for addr := uint64(r.Base) &^ (pageBytes - 1); addr < uint64(r.End()); addr += pageBytes {
		ch := m.chunks[addr/chunkBytes]
		if ch == nil {
			addr |= chunkBytes - pageBytes
		} else if p := &ch[addr/pageBytes%chunkPages]; p.lines != nil {
			visit(p, addr)
		}
	}
}

// Forget drops the history of the pages that r reaches.
func (m *Memory) Forget(r hw.Range) {
	m.eachPage(r, func(p *page, _ uint64) { m.closePage(p) })
	inUse := func(p page) bool { return p.lines != nil }
	maps.DeleteFunc(m.chunks, func(number uint64, ch *chunk) bool {
		extent := hw.Range{Base: hw.VA(number * chunkBytes), Size: chunkBytes}
		return r.Overlaps(extent) && !slices.ContainsFunc(ch[:], inUse)
	})
	clear(m.recent[:])
}

// Erase forgets the accesses to r. First it shows visit each of their records, with its granules that lie in r.
func (m *Memory) Erase(r hw.Range, visit func(r *Record, granules uint32, at Place)) {
	m.eachPage(r, func(p *page, base uint64) {
		size, end := uint64(lineGranules)<<p.shift, min(uint64(r.End()), base+pageBytes)
		for at := max(uint64(r.Base), base); at < end; at = at&^(size-1) + size {
			place := Place{at &^ (size - 1), p.shift}
			first, last := (at-place.base)>>p.shift, min(end-1-place.base, size-1)>>p.shift
			granules := uint32(2<<last - 1<<first)
			m.erase(p.line(at), granules, func(record *Record) { visit(record, record.Mask&granules, place) })
		}
	})
}

func (m *Memory) erase(ln *line, granules uint32, visit func(*Record)) {
	for list := range ln.heads {
		m.filter(ln, Class(list), granules, func(r *Record) uint32 {
			visit(r)
			return granules
		})
	}
	for class := range ln.touched {
		ln.touched[class] &^= granules
	}
	ln.repeated &^= granules
	ln.settled &^= granules
}

// Each visits the records of the lines that r reaches. It skips a page if skip says so of the launches that touched it.
func (m *Memory) Each(r hw.Range, skip func(order.Set) bool, visit func(*Record, Place)) {
	m.eachPage(r, func(p *page, base uint64) {
		if skip(p.launches) {
			return
		}
		size := uint64(lineGranules) << p.shift
		for i := range p.lines {
			place := Place{base + uint64(i)*size, p.shift}
			if !r.Overlaps(hw.Range{Base: hw.VA(place.base), Size: size}) {
				continue
			}
			for list := range p.lines[i].heads {
				m.filter(&p.lines[i], Class(list), allGranules, func(r *Record) uint32 {
					visit(r, place)
					return 0
				})
			}
		}
	})
}

// A Place is where a line lies.
type Place struct {
	base  uint64
	shift uint8
}

// First gives the bytes of the lowest granule of a mask.
func (p Place) First(mask uint32) hw.Range {
	return hw.Range{Base: hw.VA(p.base + uint64(lowest(mask))<<p.shift), Size: 1 << p.shift}
}
