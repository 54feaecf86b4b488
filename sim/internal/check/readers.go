package check

import (
	"math"
	"math/bits"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// Most of what a kernel reads, nothing writes. So loads from unwritten pages go to a
// log, and become records only if a write comes. While blocks run in turn and none has
// fenced, the log needs only each byte's first reader, which races with a write by any
// later block, and the running block's loads since its last barrier.
type readers struct {
	launch        *Work
	first, recent loadLog
	slots         []**readBits // those that are set
	spare         []*readBits
}

// readBits are the bytes of a page that have a first reader.
type readBits [pageBytes / 64]uint64

// A block that logs more than this between barriers starts its recent loads afresh.
const maxRecentChunks = 16

func (c *Checker) dropReaders() {
	r := &c.readers
	for _, slot := range r.slots {
		r.spare, *slot = append(r.spare, *slot), nil
	}
	r.slots, r.first.used, r.recent.used = r.slots[:0], 0, 0
}

// dropRecentLoads is for when the block's warps have all met, or ended.
func (w *Work) dropRecentLoads() {
	if r := &w.c.readers; r.launch == w && w.inTurn {
		r.recent.used = 0
	}
}

// readBits returns those of the page at addr, or nil if loads from it cannot be logged.
func (c *Checker) readBits(addr uint64) *readBits {
	if e := &c.memory.recent[addr/chunkBytes%64]; e.number == addr/chunkBytes && e.chunk != nil {
		if read := e.chunk.read[addr/pageBytes%chunkPages]; read != nil {
			return read
		}
	}
	return c.findReadBits(addr)
}

func (c *Checker) findReadBits(addr uint64) *readBits {
	m, r := &c.memory, &c.readers
	ch, i, base := m.chunk(addr), addr/pageBytes%chunkPages, hw.VA(addr&^(pageBytes-1))
	if ch.read[i] != nil {
		return ch.read[i]
	}
	if p := ch.pages[i]; p != nil {
		if p.writtenIn == c.era || p.blankLines != 0 {
			return nil
		}
	} else if n := m.blankAfter(base); n < len(m.blank) && m.blank[n].Base < base+pageBytes {
		return nil
	}
	read, ok := pop(&r.spare)
	if ok {
		*read = readBits{}
	} else {
		read = new(readBits)
	}
	ch.read[i], r.slots = read, append(r.slots, &ch.read[i])
	return read
}

// logGlobalLoad reports whether it has logged all of a plain load.
func (w *Work) logGlobalLoad(b *block, a *exec.Access) bool {
	c, r := w.c, &w.c.readers
	if r.recent.used > maxRecentChunks {
		r.recent.used = 0
	}
	lo, hi := a.Rows()
	size, offset := uint32(a.Size), uint64(int64(a.Offset))
	form := uint32(c.siteOf(w, a.PC)) | size<<16
	agent := b.agent + uint32(a.Warp)
	for rest := a.Lanes; rest != 0; {
		first, lanes, pattern := lowest(rest), rest, a.Pattern
		if pattern == warp.Scattered {
			lanes, pattern = runAt(lo, hi, rest, size)
		}
		addr := wide(hi[first], lo[first]) + offset
		var done, fresh uint32
		switch pattern {
		case warp.Scattered:
			done, fresh = c.markLanes(lo, hi, lanes, size, offset)
		case warp.Broadcast:
			done, fresh = c.markRun(addr, 1, size)
			done, fresh = done&lanes, fresh&lanes
		default:
			done, fresh = c.markRun(addr, lanes>>first, size)
			done, fresh = done&lanes, fresh&lanes
		}
		if fresh != 0 {
			r.first.add(agent, b.tick, form|uint32(pattern)<<24, fresh, wide(hi[first], 0)+offset, lo)
		}
		if done != lanes {
			return false
		}
		if fresh != lanes {
			r.recent.add(agent, b.tick, form|uint32(pattern)<<24, lanes, wide(hi[first], 0)+offset, lo)
		}
		rest &^= lanes
	}
	return true
}

// runAt finds the first lanes if they are many and have a pattern, as a row of a 2D block does. Otherwise it gives them all.
func runAt(lo, hi *vec.Row, lanes, size uint32) (uint32, warp.Pattern) {
	const shortest = 6
	first := lowest(lanes)
	at, high, pattern := lo[first], hi[first], warp.Contiguous
	if lo[(first+1)%hw.WarpSize] == at {
		size, pattern = 0, warp.Broadcast
	}
	end := first
	for ; end+4 <= hw.WarpSize; end, at = end+4, at+4*size {
		l, h := (*[4]uint32)(lo[end:]), (*[4]uint32)(hi[end:])
		if (l[0]^at)|(l[1]^(at+size))|(l[2]^(at+2*size))|(l[3]^(at+3*size))|(h[0]^high)|(h[1]^high)|(h[2]^high)|(h[3]^high) != 0 {
			break
		}
	}
	for ; end < hw.WarpSize && (lo[end]^at)|(hi[end]^high) == 0; end++ {
		at += size
	}
	if end-first < shortest || at < lo[first] {
		return lanes, warp.Scattered
	}
	return lanes & span(0, uint64(end)), pattern
}

// markRun notes the bytes of elements that start at addr. It returns masks that are
// all ones if it could, and if some byte had no reader.
func (c *Checker) markRun(addr uint64, elements, size uint32) (done, fresh uint32) {
	// The usual run has no gaps, and lies in one or two whole words of a page's bits.
	if bytes := uint64(bits.Len32(elements)) * uint64(size); (bytes == 64 || bytes == 128) && addr&(bytes-1) == 0 && elements&(elements+1) == 0 {
		read := c.readBits(addr)
		if read == nil {
			return 0, 0
		}
		first, last := &read[addr%pageBytes/64], &read[(addr+bytes-1)%pageBytes/64]
		if *first&*last == math.MaxUint64 {
			return vec.AllLanes, 0
		}
		*first, *last = math.MaxUint64, math.MaxUint64
		return vec.AllLanes, vec.AllLanes
	}
	last := (addr + uint64(bits.Len32(elements))*uint64(size) - 1) &^ (pageBytes - 1)
	read := c.readBits(addr)
	next := read
	if last > addr {
		next = c.readBits(last)
	}
	if read == nil || next == nil {
		return 0, 0
	}
	var unread uint64
	for rest := uint64(elements); rest != 0; {
		n := bits.TrailingZeros64(^rest) & 63
		for at, end := addr, addr+uint64(n)*uint64(size); at < end; at = at&^63 + 64 {
			if at >= last {
				read = next
			}
			word, mask := &read[at%pageBytes/64], ^uint64(0)>>((64-min(end-at, 64))&63)<<(at%64)
			unread, *word = unread|mask&^*word, *word|mask
		}
		n += bits.TrailingZeros64(rest>>n | 1<<31)
		rest, addr = rest>>(n&63), addr+uint64(n)*uint64(size)
	}
	if unread == 0 {
		return vec.AllLanes, 0
	}
	return vec.AllLanes, vec.AllLanes
}

// markLanes notes the bytes of a scattered load. It returns the lanes that it could note, and those of them that had no reader.
func (c *Checker) markLanes(lo, hi *vec.Row, lanes, size uint32, offset uint64) (done, fresh uint32) {
	// The words are found first, so that the host's cache misses overlap.
	var words [hw.WarpSize]*uint64
	high, rest := hi[lowest(lanes)], lanes
	for base := wide(high, 0) + offset; rest != 0; rest &= rest - 1 {
		lane := lowest(rest)
		addr := base + uint64(lo[lane])
		e := &c.memory.recent[addr/chunkBytes%64]
		var read *readBits
		if e.number == addr/chunkBytes && e.chunk != nil {
			read = e.chunk.read[addr/pageBytes%chunkPages]
		}
		if hi[lane] != high {
			break
		}
		if read == nil {
			if read = c.findReadBits(addr); read == nil {
				break
			}
		}
		words[lane] = &read[addr%pageBytes/64]
	}
	each := uint64(1)<<(size&63) - 1
	for todo := lanes &^ rest; todo != 0; todo &= todo - 1 {
		lane := lowest(todo)
		if word, mask := words[lane], each<<((lo[lane]+uint32(offset))%64); mask&^*word != 0 {
			*word, fresh = *word|mask, fresh|todo&-todo
		}
	}
	return lanes &^ rest, fresh
}

// beforeWrite ends the logging of loads from the page at addr.
func (c *Checker) beforeWrite(p *page, addr uint64) {
	if p.writtenIn = c.era; c.memory.chunk(addr).read[addr/pageBytes%chunkPages] != nil {
		c.recordReaders(addr)
	}
}

// logged reports whether the log reaches r.
func (c *Checker) logged(r hw.Range) (found bool) {
	if len(c.readers.slots) > 0 {
		c.memory.eachSlot(r, func(ch *chunk, i int, _ hw.Range) { found = found || ch.read[i] != nil })
	}
	return found
}

// recordReaders turns the log into records. The instructions that read the page at written are not logged again.
func (c *Checker) recordReaders(written uint64) {
	r, w := &c.readers, c.readers.launch
	// Each load is replayed in a stand-in for its block, which may have ended.
	b, v := &block{launch: w, warps: make([]warpState, 1<<w.warpBits)}, &visit{c: c}
	replay := func(agent, tick uint32, site uint16, a *access) {
		a.PC, a.Warp = w.pcOf(site), int(agent%(1<<w.warpBits))
		b.agent, b.tick, b.floor = agent-uint32(a.Warp), tick, tick
		v.start(w, b, a).walk()
		for lane := range vec.EachLane(a.Lanes) {
			if v.address(lane)/pageBytes == written/pageBytes {
				w.readsWritten |= w.siteBit(a.PC)
			}
		}
	}
	r.first.each(replay)
	r.recent.each(replay)
	c.dropReaders()
}
