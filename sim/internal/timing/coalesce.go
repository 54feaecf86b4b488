package timing

import (
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A lineMemo holds an instruction's last scattered access of global memory. Like a [bankMemo], it serves the next if
// that has the same shape.
type lineMemo struct {
	addrs  vec.Row
	lanes  uint32
	passes uint64
	// first is the address of its first lane.
	first uint64
	spans []record
	// rows describe it, once it has been seen to move, if it is like a few rows of a tile.
	rows     []row
	examined bool
}

// A row is some consecutive bytes, at a distance from the first lane's.
type row struct{ offset, bytes uint32 }

// findRows describes an access by rows that cannot share a line, if it can.
func (m *lineMemo) findRows(size uint32) {
	m.examined, m.rows = true, m.rows[:0]
	origin := m.addrs[bits.TrailingZeros32(m.lanes)%vec.Lanes]
	last := row{0, size}
	for l := range vec.EachLane(m.lanes) {
		switch offset, end := m.addrs[l]-origin, last.offset+last.bytes; {
		case offset >= last.offset && offset <= end:
			last.bytes = max(last.bytes, offset+size-last.offset)
		case int32(offset-end) >= lineBytes:
			m.rows, last = append(m.rows, last), row{offset, size}
		default:
			m.rows = m.rows[:0]
			return
		}
	}
	m.rows = append(m.rows, last)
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
	alike, aligned := a.Lanes == m.lanes && movedByWords(&m.addrs, addrs), (first-m.first)%lineBytes == 0
	if alike && !aligned && !m.examined {
		m.findRows(uint32(a.Size))
	}
	if alike && !aligned && len(m.rows) > 0 {
		for _, r := range m.rows {
			trace = appendSpans(trace, first+uint64(r.offset), uint64(r.bytes))
		}
		return trace, m.passes
	}
	if !alike {
		m.addrs, m.lanes = *addrs, a.Lanes
		m.examined = false
	}
	if !alike || !aligned {
		m.first = first
		m.spans, m.passes = coalesce(m.spans[:0], a)
	}
	at := len(trace)
	trace = append(trace, m.spans...)
	if moved := spanOf(first/lineBytes-m.first/lineBytes, 0); moved != 0 {
		for i := at; i < len(trace); i++ {
			trace[i] += moved
		}
	}
	return trace, m.passes
}

// coalesce is [lineMemo.digest] for any access.
func coalesce(spans []record, a *exec.Access) (_ []record, passes uint64) {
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
	spans = slices.Grow(spans, vec.Lanes)[:next-1]
	for i := range spans {
		spans[i] = spanOf(numbers[i+1], sectorsOf(words[i+1]))
	}
	if a.Size > 4 {
		passes, _ = bankPasses(lo, &a.Access.Access, a.Lanes, a.Pattern, true)
		return spans, passes
	}
	return spans, mostInOneBank(words[1:next])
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
