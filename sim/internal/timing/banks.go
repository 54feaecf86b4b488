package timing

import (
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// passes counts the trips that an access makes through the 32 banks of shared
// memory or L1, and the least that one of its width could make.
func passes(a *exec.Access, merge bool) (made, least uint64) {
	addrs, _ := a.Rows()
	return bankPasses(addrs, uint32(a.Offset), a.Lanes, a.Size, a.Pattern, merge)
}

// bankPasses serves wide accesses a half or a quarter of the warp at a time,
// or twice that where lanes pair up. Unless merge is set, equal addresses go one after another.
func bankPasses(addrs *vec.Row, offset, lanes uint32, size uint8, pattern warp.Pattern, merge bool) (made, least uint64) {
	words := max(int(size)/4, 1)
	group := vec.Lanes / words
	if words > 1 && merge && (pattern == warp.Broadcast || pattern == warp.Scattered && (paired(addrs, lanes, 1) || paired(addrs, lanes, 2))) {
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
			made += deepestBank(addrs, offset, some, shift, uint32(sharedBanks/words-1), merge)
		}
	}
	return made, least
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
	var first [sharedBanks]uint32
	var used, rest uint32
	for l := range vec.EachLane(lanes) {
		element := (addrs[l] + offset) >> (shift & 31)
		if bank := element & bankMask % sharedBanks; used>>bank&1 == 0 {
			used |= 1 << bank
			first[bank] = element
		} else if first[bank] != element || !merge {
			rest |= 1 << l
		}
	}
	if rest == 0 {
		return 1
	}
	var extra [sharedBanks]uint8
	var deepest uint8
	others := first[:0]
	for l := range vec.EachLane(rest) {
		element := (addrs[l] + offset) >> (shift & 31)
		if merge && slices.Contains(others, element) {
			continue
		}
		others = append(others, element)
		bank := element & bankMask % sharedBanks
		extra[bank]++
		deepest = max(deepest, extra[bank])
	}
	return 1 + uint64(deepest)
}

// coalesce lists the lines that an access touches, in the order of its lanes.
func coalesce(a *exec.Access, lines []request) []request {
	first := bits.TrailingZeros32(a.Lanes)
	if run := a.Lanes >> first; a.Pattern == warp.Broadcast {
		return appendSpan(lines, a.Addr(first), 1)
	} else if a.Pattern == warp.Contiguous && run&(run+1) == 0 {
		return appendSpan(lines, a.Addr(first), uint64(bits.OnesCount32(run))*uint64(a.Size))
	}
	lo, hi := a.Rows()
	// seen spares most new lines a search.
	var seen [4]uint64
	at := -1
	for l := range vec.EachLane(a.Lanes) {
		addr := uint64(hi[l])<<32 + uint64(lo[l]) + uint64(int64(a.Offset))
		number := addr / lineBytes
		if at < 0 || lines[at].number != number {
			at = -1
			h := number * goldenRatio >> 56
			if seen[h/64]>>(h%64)&1 != 0 {
				at = slices.IndexFunc(lines, func(r request) bool { return r.number == number })
			}
			if seen[h/64] |= 1 << (h % 64); at < 0 {
				at, lines = len(lines), append(lines, request{number: number})
			}
		}
		lines[at].sectors |= 1 << sectorOf(addr)
	}
	return lines
}

func sectorOf(addr uint64) uint64 { return addr * sectorsPerLine / lineBytes % sectorsPerLine }

func appendSpan(lines []request, addr, bytes uint64) []request {
	for last := addr + bytes - 1; addr <= last; addr = addr | (lineBytes - 1) + 1 {
		upTo := sectorOf(min(last, addr|(lineBytes-1)))
		lines = append(lines, request{number: addr / lineBytes, sectors: 2<<upTo - 1<<sectorOf(addr)})
	}
	return lines
}
