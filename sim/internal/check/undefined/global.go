package undefined

import (
	"iter"
	"math/bits"

	"github.com/doorbell/doorbell/hw"
)

const (
	pageBytes  = 4 << 10
	chunkPages = 512
	chunkBytes = chunkPages * pageBytes
)

// A page has the undefined bytes of 4 KiB of global memory. A nil page has none.
type page struct {
	undefined [pageBytes / 64]uint64
	count     int
	// from is the origin of every word, unless origins has one for each.
	from    origin
	origins *[pageBytes / 4]origin
	// Only its owner may change it.
	owner *globalShadow
}

// A chunk is a run of pages. A nil chunk has no undefined byte.
type chunk struct {
	pages [chunkPages]*page
	count int // of the pages that are not nil
	owner *globalShadow
}

// Memory that has never been touched shares these, so that a buffer's size costs next to nothing.
var (
	blankPage = func() *page {
		p := &page{count: pageBytes}
		for i := range p.undefined {
			p.undefined[i] = ^uint64(0)
		}
		return p
	}()
	blankChunk = func() *chunk {
		c := &chunk{count: chunkPages}
		for i := range c.pages {
			c.pages[i] = blankPage
		}
		return c
	}()
)

// globalShadow knows which bytes of global memory are undefined.
type globalShadow struct {
	chunks map[uint64]*chunk
	recent [16]recentChunk
	spare  []*page
	// parent, in a fork, has the chunks that are not among its own. Those that it has emptied are nil.
	parent *globalShadow
}

type recentChunk struct {
	number uint64
	chunk  *chunk
	known  bool
}

func newGlobalShadow() globalShadow { return globalShadow{chunks: map[uint64]*chunk{}} }

func (g *globalShadow) chunk(addr uint64) *chunk {
	number := addr / chunkBytes
	r := &g.recent[number%uint64(len(g.recent))]
	if r.number != number || !r.known {
		*r = recentChunk{number, g.find(number), true}
	}
	return r.chunk
}

func (g *globalShadow) find(number uint64) *chunk {
	c, own := g.chunks[number]
	if !own && g.parent != nil {
		return g.parent.chunks[number]
	}
	return c
}

func (g *globalShadow) setChunk(addr uint64, c *chunk) {
	number := addr / chunkBytes
	g.recent[number%uint64(len(g.recent))].known = false
	if c == nil && g.parent == nil {
		delete(g.chunks, number)
	} else {
		g.chunks[number] = c
	}
}

func (g *globalShadow) page(addr uint64) *page {
	if c := g.chunk(addr); c != nil {
		return c.pages[addr/pageBytes%chunkPages]
	}
	return nil
}

func (g *globalShadow) setPage(addr uint64, p *page) {
	c := g.chunk(addr)
	switch {
	case c == nil:
		c = &chunk{owner: g}
		g.setChunk(addr, c)
	case c.owner != g:
		c = new(*c)
		c.owner = g
		g.setChunk(addr, c)
	}
	place := &c.pages[addr/pageBytes%chunkPages]
	if *place != nil {
		c.count--
	}
	g.retire(*place)
	*place = p
	if p != nil {
		c.count++
	}
	if c.count == 0 {
		g.setChunk(addr, nil)
	}
}

// retire keeps a page that is no longer in use for the next, if it is g's own.
func (g *globalShadow) retire(p *page) {
	const maxSpare = 1024
	if p != nil && p.owner == g && len(g.spare) < maxSpare {
		g.spare = append(g.spare, p)
	}
}

// ownPage returns the page at addr in a form that may be changed.
func (g *globalShadow) ownPage(addr uint64) *page {
	shared := g.page(addr)
	if shared != nil && shared.owner == g {
		return shared
	}
	var p *page
	if n := len(g.spare); n > 0 {
		p, g.spare = g.spare[n-1], g.spare[:n-1]
	} else {
		p = new(page)
	}
	if shared == nil {
		*p = page{}
	} else {
		*p = *shared
	}
	p.owner = g
	g.setPage(addr, p)
	return p
}

// boundary is the next multiple of size after at, or end if that comes first.
func boundary(at, size, end uint64) uint64 { return min(at&^(size-1)+size, end) }

// span has a bit for each byte from at up to end, within the 64 bytes that hold at.
func span(at, end uint64) uint64 { return ^uint64(0) >> (64 - min(end-at, 64)) << (at % 64) }

func (p *page) word(addr uint64) *uint64 { return &p.undefined[addr%pageBytes/64] }

func (g *globalShadow) define(r hw.Range) {
	end := uint64(r.End())
	for at := uint64(r.Base); at < end; {
		next := boundary(at, chunkBytes, end)
		switch {
		case g.chunk(at) == nil:
		case next-at == chunkBytes:
			g.setChunk(at, nil)
		default:
			next = boundary(at, pageBytes, end)
			g.defineInPage(at, next)
		}
		at = next
	}
}

func (g *globalShadow) defineInPage(start, end uint64) {
	p := g.page(start)
	if p == nil {
		return
	}
	if end-start < pageBytes {
		if p.owner != g {
			p = g.ownPage(start)
		}
		for at := start; at < end; at = at&^63 + 64 {
			written := *p.word(at) & span(at, end)
			*p.word(at) &^= written
			p.count -= bits.OnesCount64(written)
		}
	}
	if end-start == pageBytes || p.count == 0 {
		g.setPage(start, nil)
	}
}

// undefine makes r undefined. From is the origin of its first byte, and those of the others follow on.
func (g *globalShadow) undefine(r hw.Range, from origin) {
	end := uint64(r.End())
	for at := uint64(r.Base); at < end; {
		next := boundary(at, chunkBytes, end)
		if from.source == 0 && next-at == chunkBytes {
			g.setChunk(at, blankChunk)
		} else {
			next = boundary(at, pageBytes, end)
			g.undefineInPage(at, next, from.plus(at-uint64(r.Base)))
		}
		at = next
	}
}

// plus is the origin of the byte that lies n bytes further on.
func (o origin) plus(n uint64) origin {
	if o.source != 0 {
		o.offset += uint32(n)
	}
	return o
}

func (g *globalShadow) undefineInPage(start, end uint64, from origin) {
	if end-start == pageBytes && from.source == 0 {
		g.setPage(start, blankPage)
		return
	}
	p := g.ownPage(start)
	fromPageStart := from.plus(-(start % pageBytes))
	if p.count == 0 || end-start == pageBytes {
		p.from, p.origins = fromPageStart, nil
	}
	if p.origins == nil && p.from != fromPageStart {
		p.origins = new([pageBytes / 4]origin)
		for i := range p.origins {
			p.origins[i] = p.from.plus(4 * uint64(i))
		}
	}
	for at := start &^ 3; at < end && p.origins != nil; at += 4 {
		p.origins[at%pageBytes/4] = from.plus(at - start)
	}
	for at := start; at < end; at = at&^63 + 64 {
		p.count += bits.OnesCount64(span(at, end) &^ *p.word(at))
		*p.word(at) |= span(at, end)
	}
}

func (p *page) originAt(addr uint64) origin {
	if p.origins != nil {
		return p.origins[addr%pageBytes/4].plus(addr % 4)
	}
	return p.from.plus(addr % pageBytes)
}

// bytesAt has a bit for each undefined byte of an aligned access.
func (g *globalShadow) bytesAt(addr uint64, size uint8) uint32 {
	p := g.page(addr)
	if p == nil {
		return 0
	}
	return uint32(*p.word(addr)>>(addr%64)) & (1<<size - 1)
}

// seek finds the first byte from at up to end, within the page, that is undefined or else defined.
func (p *page) seek(at, end uint64, undefined bool) uint64 {
	for ; at < end; at = at&^63 + 64 {
		found := *p.word(at)
		if !undefined {
			found = ^found
		}
		found &= span(at, end)
		if found != 0 {
			return at&^63 + uint64(bits.TrailingZeros64(found))
		}
	}
	return end
}

// undefinedIn yields the undefined parts of r, each with the origin of its first byte.
func (g *globalShadow) undefinedIn(r hw.Range) iter.Seq2[hw.Range, origin] {
	return func(yield func(hw.Range, origin) bool) {
		end := uint64(r.End())
		for at := g.definedUpTo(uint64(r.Base), end); at < end; {
			p := g.page(at)
			limit := boundary(at, pageBytes, end)
			if p.origins != nil {
				limit = boundary(at, 4, end)
			}
			next := p.seek(at, limit, false)
			if !yield(hw.Range{Base: hw.VA(at), Size: next - at}, p.originAt(at)) {
				return
			}
			at = g.definedUpTo(next, end)
		}
	}
}

// definedUpTo finds the first undefined byte from at on, or else end.
func (g *globalShadow) definedUpTo(at, end uint64) uint64 {
	for at < end {
		if g.chunk(at) == nil {
			at = boundary(at, chunkBytes, end)
			continue
		}
		next := boundary(at, pageBytes, end)
		if p := g.page(at); p != nil {
			if found := p.seek(at, next, true); found < next {
				return found
			}
		}
		at = next
	}
	return end
}

// definedDownTo finds how far down the defined bytes before at reach, but not below start.
func (g *globalShadow) definedDownTo(at, start uint64) uint64 {
	for at > start {
		last := at - 1
		p := g.page(last)
		switch {
		case g.chunk(last) == nil:
			at = last &^ (chunkBytes - 1)
		case p == nil:
			at = last &^ (pageBytes - 1)
		default:
			below := last &^ 63
			if found := *p.word(last) & span(below, at); found != 0 {
				return max(below+uint64(bits.Len64(found)), start)
			}
			at = below
		}
	}
	return start
}

// definedAround is a part of within that is defined and reaches addr.
func (g *globalShadow) definedAround(addr uint64, within hw.Range) hw.Range {
	start, end := uint64(within.Base), uint64(within.End())
	if g.page(addr) != nil { // The page is probably being filled, so a long search would soon be repeated.
		start, end = max(start, addr&^(pageBytes-1)), boundary(addr, pageBytes, end)
	}
	start = g.definedDownTo(addr, start)
	return hw.Range{Base: hw.VA(start), Size: max(g.definedUpTo(addr, end), start) - start}
}
