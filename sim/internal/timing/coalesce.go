package timing

import (
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A lineMemo holds the shape of an instruction's last scattered access of global memory, as a [bankMemo] does.
// The spans of that shape depend on the word of a line at which it starts, so it keeps them for each such word.
type lineMemo struct {
	addrs  vec.Row
	lanes  uint32
	passes uint64
	// offset is the access's own. Only a texture instruction has several.
	offset int32
	// known has a bit for each word whose spans are kept. Their lines count from that of the first lane.
	known uint32
	kept  [sharedBanks]struct{ start, end uint16 }
	spans []record
}

// digest appends the spans that an access of global memory touches, in the order of its lanes.
// It also counts the access's trips through the banks of L1.
func (m *lineMemo) digest(trace []record, a *exec.Access, c *coalescer) (_ []record, passes uint64) {
	lane := bits.TrailingZeros32(a.Lanes)
	first, run := a.Addr(lane), a.Lanes>>lane
	addrs, _ := a.Rows()
	if a.Pattern == warp.Broadcast || a.Pattern == warp.Contiguous && run&(run+1) == 0 {
		bytes := uint64(a.Size)
		if a.Pattern == warp.Contiguous {
			bytes *= uint64(bits.OnesCount32(run))
		}
		passes, _ = bankPasses(addrs, &a.Access.Access, a.Lanes, a.Pattern, true)
		return appendSpans(trace, first, bytes), passes
	}
	alike := a.Lanes == m.lanes && a.Offset == m.offset && movedByWords(&m.addrs, addrs)
	if !alike {
		m.addrs, m.lanes = *addrs, a.Lanes
		m.offset = a.Offset
		m.known, m.spans = 0, m.spans[:0]
	}
	word, origin := first/4%sharedBanks, spanOf(first/lineBytes, 0)
	kept, at := &m.kept[word], len(trace)
	if m.known>>word&1 != 0 {
		spans := m.spans[kept.start:kept.end]
		trace = slices.Grow(trace, len(spans))[:at+len(spans)]
		for i, span := range spans {
			trace[at+i] = span + origin
		}
		return trace, m.passes
	}
	trace, m.passes = c.coalesce(trace, a)
	if !alike {
		return trace, m.passes // Most shapes that come once never come again.
	}
	kept.start = uint16(len(m.spans))
	for _, span := range trace[at:] {
		m.spans = append(m.spans, span-origin)
	}
	kept.end = uint16(len(m.spans))
	m.known |= 1 << word
	return trace, m.passes
}

// A coalescer finds the lanes of an access that share a line. The host is slow to load what it may just have
// stored, so this works in passes, each of which only stores to its table or only loads from it.
type coalescer struct {
	// These have the line of each active lane, and its word as a bit.
	lines [vec.Lanes]uint64
	words [vec.Lanes]uint32
	// firsts has the first of the lanes with each hash. Only what an access has written is read.
	firsts [1 << lineHashBits]uint8
}

const lineHashBits = 12

func hashLine(line uint64) uint64 { return line * goldenRatio >> (64 - lineHashBits) }

// coalesce is [lineMemo.digest] for any access.
func (c *coalescer) coalesce(trace []record, a *exec.Access) (_ []record, passes uint64) {
	lo, hi := a.Rows()
	leaders := c.merge(c.load(lo, hi, uint64(int64(a.Offset)), a.Lanes))
	at, count := len(trace), bits.OnesCount32(leaders)
	trace = slices.Grow(trace, count)[:at+count]
	spans := trace[at:]
	for i := range spans {
		leader := bits.TrailingZeros32(leaders) % vec.Lanes
		leaders &= leaders - 1
		spans[i] = spanOf(c.lines[leader], sectorsOf(c.words[leader]))
		c.words[i%vec.Lanes] = c.words[leader]
	}
	if a.Size > 4 {
		passes, _ = bankPasses(lo, &a.Access.Access, a.Lanes, a.Pattern, true)
		return trace, passes
	}
	return trace, mostInOneBank(c.words[:count])
}

// load packs the addresses of some lanes, and counts them.
func (c *coalescer) load(lo, hi *vec.Row, offset uint64, lanes uint32) (n uint) {
	for ; lanes != 0; lanes &= lanes - 1 {
		l := bits.TrailingZeros32(lanes) % vec.Lanes
		addr := uint64(hi[l])<<32 + uint64(lo[l]) + offset
		c.lines[n%vec.Lanes], c.words[n%vec.Lanes] = addr/lineBytes, 1<<(addr/4%sharedBanks)
		n++
	}
	return n
}

// merge gives the first lane of each line the words of all, and returns those lanes.
func (c *coalescer) merge(n uint) (leaders uint32) {
	lines := c.lines[:n]
	for i, line := range slices.Backward(lines) {
		c.firsts[hashLine(line)] = uint8(i)
	}
	for i, line := range lines {
		leaders |= uint32(b2i(c.firsts[hashLine(line)] == uint8(i))) << (i % vec.Lanes)
	}
	for rest := uint32(1<<n-1) &^ leaders; rest != 0; rest &= rest - 1 {
		i := bits.TrailingZeros32(rest) % vec.Lanes
		first := int(c.firsts[hashLine(c.lines[i])] % vec.Lanes)
		if c.lines[first] != c.lines[i] { // Only the hash is the same.
			first = slices.Index(lines, c.lines[i])
			leaders |= 1 << first
		}
		c.words[first] |= c.words[i]
	}
	return leaders
}

// sectorsOf gives the sectors of a line that hold some of its words.
func sectorsOf(words uint32) sectorSet {
	const low7, gather = 0x7f7f7f7f, 1 + 1<<7 + 1<<14 + 1<<21
	tops := (words&low7 + low7 | words) &^ low7
	return sectorSet(tops * gather >> 28)
}

// mostInOneBank is how many of some lines use the busiest bank, given the words of each that are used.
func mostInOneBank(lines []uint32) (most uint64) {
	// Each of these has one binary digit of every bank's count.
	var ones, twos, fours, eights, sixteens, all uint32
	for _, carry := range lines {
		ones, carry = ones^carry, ones&carry
		twos, carry = twos^carry, twos&carry
		fours, carry = fours^carry, fours&carry
		eights, carry = eights^carry, eights&carry
		sixteens, carry = sixteens^carry, sixteens&carry
		all |= carry
	}
	leaders := uint32(vec.AllLanes)
	for _, digit := range [...]uint32{all, sixteens, eights, fours, twos, ones} {
		set := uint32(b2i(leaders&digit != 0))
		leaders &= digit | (set - 1)
		most = 2*most + uint64(set)
	}
	return most
}
