package timing

import (
	"math/bits"
	"slices"
	"unsafe"

	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A bankMemo holds an instruction's last scattered access. The next mostly has
// the same shape at another address, which turns the banks round and changes no count.
type bankMemo struct {
	addrs       vec.Row
	lanes       uint32
	made, least uint64
}

// passes counts the trips that an access makes through the 32 banks of shared
// memory or L1, and the least that one of its width could make.
func (m *bankMemo) passes(a *exec.Access, merge bool) (made, least uint64) {
	addrs, _ := a.Rows()
	if a.Pattern != warp.Scattered || a.Kind >= warp.Atomic {
		return bankPasses(addrs, &a.Access.Access, a.Lanes, a.Pattern, merge)
	}
	if a.Lanes != m.lanes || !movedByWords(&m.addrs, addrs) {
		m.addrs, m.lanes = *addrs, a.Lanes
		m.made, m.least = bankPasses(addrs, &a.Access.Access, a.Lanes, a.Pattern, merge)
	}
	return m.made, m.least
}

// movedByWords reports whether every address has moved by the same number of words.
func movedByWords(from, to *vec.Row) bool {
	distance := to[0] - from[0]
	if distance%4 != 0 {
		return false
	}
	// Two lanes are compared at once. An address that wraps round carries, and so seems to have moved differently.
	pairs := func(row *vec.Row) *[vec.Lanes / 2]uint64 { return (*[vec.Lanes / 2]uint64)(unsafe.Pointer(row)) }
	old, now := pairs(from), pairs(to)
	both := uint64(int64(int32(distance))) * (1<<32 + 1)
	var differ uint64
	for i := 0; i < len(old); i += 4 {
		differ |= (now[i] - old[i] ^ both) | (now[i+1] - old[i+1] ^ both)
		differ |= (now[i+2] - old[i+2] ^ both) | (now[i+3] - old[i+3] ^ both)
	}
	return differ == 0
}

// bankPasses serves wide accesses a half or a quarter of the warp at a time,
// or twice that where lanes pair up. Unless merge is set, equal addresses go one after another.
func bankPasses(addrs *vec.Row, a *vec.Access, lanes uint32, pattern warp.Pattern, merge bool) (made, least uint64) {
	words := max(int(a.Size)/4, 1)
	group := vec.Lanes / words
	if words > 1 && merge && pairsUp(addrs, lanes, pattern) {
		group *= 2
	}
	shift := 2 + bits.TrailingZeros(uint(words))
	for mask := uint32(vec.AllLanes) >> (vec.Lanes - group); mask != 0; mask <<= group {
		some := lanes & mask
		if some == 0 {
			continue
		}
		least++
		if pattern != warp.Scattered && merge {
			made++
		} else {
			made += deepestBank(addrs, uint32(a.Offset), some, shift, uint32(sharedBanks/words-1), merge)
		}
	}
	return made, least
}

func pairsUp(addrs *vec.Row, lanes uint32, pattern warp.Pattern) bool {
	return pattern == warp.Broadcast || pattern == warp.Scattered && (paired(addrs, lanes, 1) || paired(addrs, lanes, 2))
}

// paired reports whether each lane has the address of the lane whose number differs by one bit.
func paired(addrs *vec.Row, lanes uint32, bit int) bool {
	for l := range vec.EachLane(lanes) {
		if other := (l ^ bit) % vec.Lanes; lanes>>other&1 != 0 && addrs[l] != addrs[other] {
			return false
		}
	}
	return true
}

// deepestBank is the most elements that some lanes ask of one bank.
func deepestBank(addrs *vec.Row, offset, lanes uint32, shift int, bankMask uint32, merge bool) uint64 {
	var elements vec.Row
	var some [sharedBanks]uint32
	var used uint32
	n := 0
	for l := range vec.EachLane(lanes) {
		element := (addrs[l] + offset) >> (shift & 31)
		bank := element & bankMask % sharedBanks
		elements[n%vec.Lanes], some[bank] = element, element
		used |= 1 << bank
		n++
	}
	if bits.OnesCount32(used) == n {
		return 1
	}
	// With merge, each bank's first pass serves all that want its chosen element. The rest are packed with no branch.
	rest, served := elements[:n], uint64(0)
	if merge {
		n = 0
		for _, element := range rest {
			elements[n%vec.Lanes] = element
			n += b2i(some[element&bankMask%sharedBanks] != element)
		}
		if n <= 1 {
			return 1 + uint64(n)
		}
		rest, served = elements[:n], 1
	}
	var depth [sharedBanks]uint8
	var deepest uint8
	var seen [256]bool // This saves a search for most elements.
	for i, element := range rest {
		h := uint64(element) * goldenRatio >> 56
		if merge && seen[h] && slices.Contains(rest[:i], element) {
			continue
		}
		seen[h] = true
		bank := element & bankMask % sharedBanks
		depth[bank]++
		deepest = max(deepest, depth[bank])
	}
	return served + uint64(deepest)
}

// unmergedPasses counts the trips through the banks that an access makes if lanes with one address take turns.
func unmergedPasses(a *exec.Access) uint64 {
	addrs, _ := a.Rows()
	made, _ := bankPasses(addrs, &a.Access.Access, a.Lanes, a.Pattern, false)
	return made
}

// tagPasses counts the cycles that L1 needs to look up some lines. Its tags are in four banks, and a line's bank is
// the xor of each two bits of its number. That gives the counts of gpu-benches' gpu-strides within 2% on average.
func tagPasses(spans []record) uint64 {
	if len(spans) == 1 {
		return 1
	}
	var depths uint32 // This has a byte for each bank.
	for _, span := range spans {
		n := span.line()
		n ^= n >> 32
		n ^= n >> 16
		n ^= n >> 8
		n ^= n >> 4
		depths += 1 << ((n ^ n>>2) % 4 * 8)
	}
	return uint64(max(uint8(depths), uint8(depths>>8), uint8(depths>>16), uint8(depths>>24)))
}

func sectorOf(addr uint64) uint64 { return addr * sectorsPerLine / lineBytes % sectorsPerLine }

func appendSpans(trace []record, addr, bytes uint64) []record {
	for last := addr + bytes - 1; addr <= last; addr = addr | (lineBytes - 1) + 1 {
		upTo := sectorOf(min(last, addr|(lineBytes-1)))
		trace = append(trace, spanOf(addr/lineBytes, 2<<upTo-1<<sectorOf(addr)))
	}
	return trace
}
