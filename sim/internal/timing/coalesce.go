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
func (m *lineMemo) digest(trace []record, a *exec.Access) (_ []record, passes uint64) {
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
	if a.Lanes != m.lanes || a.Offset != m.offset || !movedByWords(&m.addrs, addrs) {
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
	trace, m.passes = coalesce(trace, a)
	kept.start = uint16(len(m.spans))
	for _, span := range trace[at:] {
		m.spans = append(m.spans, span-origin)
	}
	kept.end = uint16(len(m.spans))
	m.known |= 1 << word
	return trace, m.passes
}

// coalesce is [lineMemo.digest] for any access.
func coalesce(trace []record, a *exec.Access) (_ []record, passes uint64) {
	lo, hi := a.Rows()
	// An open hash table gives each line's place, plus one. Whether a lane starts a new line is
	// too random to branch on, so it writes one in any case, and the count moves only if it was new.
	var places [256]uint8
	var numbers [2 * vec.Lanes]uint64
	var words [2 * vec.Lanes]uint32
	next, offset := uint8(1), uint64(int64(a.Offset))
	for lanes := a.Lanes; lanes != 0; lanes &= lanes - 1 {
		l := bits.TrailingZeros32(lanes) % vec.Lanes
		addr := uint64(hi[l])<<32 + uint64(lo[l]) + offset
		number := addr / lineBytes
		numbers[0], numbers[next%(2*vec.Lanes)] = number, number
		h := uint8(number * goldenRatio >> 56)
		for numbers[places[h]%(2*vec.Lanes)] != number {
			h++
		}
		fresh := uint8(b2i(places[h] == 0))
		at := places[h] | next&-fresh
		places[h], next = at, next+fresh
		words[at%(2*vec.Lanes)] |= 1 << (addr / 4 % sharedBanks)
	}
	trace = slices.Grow(trace, int(next-1))[:len(trace)+int(next-1)]
	spans := trace[len(trace)-int(next-1):]
	for i := range spans {
		spans[i] = spanOf(numbers[i+1], sectorsOf(words[i+1]))
	}
	if a.Size > 4 {
		passes, _ = bankPasses(lo, &a.Access.Access, a.Lanes, a.Pattern, true)
		return trace, passes
	}
	return trace, mostInOneBank(words[1:next])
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
