package timing

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

func TestCacheReplacesTheLeastRecentlyUsed(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	c := cache{writesBack: true}
	c.resize(3 * ways * lineBytes)
	recent := map[uint64][]uint64{}
	for i := range 20000 {
		if i%1000 == 999 {
			c.invalidate()
			clear(recent)
		}
		// Numbers 128 turns apart share a mark.
		number := random.Uint64N(4*c.count) + random.Uint64N(4)*128*c.count
		held := recent[number%c.count]
		at := slices.Index(held, number)
		l, evicted := c.touch(number)
		hit, shouldEvict := l.dirty != 0, at < 0 && len(held) == ways
		if hit != (at >= 0) || hit && l.ready != number || (evicted != 0) != shouldEvict {
			t.Fatalf("access %d, of %d in a set of %v, gives %+v and evicts %b", i, number, held, *l, evicted)
		}
		l.dirty, l.ready = 1, number
		if at >= 0 {
			held = slices.Delete(held, at, at+1)
		}
		recent[number%c.count] = slices.Insert(held[:min(len(held), ways-1)], 0, number)
	}
}

func TestMovingByWordsChangesNoCountOfPasses(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 5000 {
		var from, to vec.Row
		size, lanes := uint8(1)<<random.IntN(5), random.Uint32()|random.Uint32()|1
		span, distance := uint32(1)<<random.IntN(10), random.Uint32N(64)*uint32(size)
		for l := range from {
			from[l] = random.Uint32N(span) * uint32(size)
			to[l] = from[l] + distance
		}
		made, least := bankPasses(&from, &vec.Access{Size: size}, lanes, warp.Scattered, true)
		madeThere, leastThere := bankPasses(&to, &vec.Access{Size: size}, lanes, warp.Scattered, true)
		moved := movedByWords(&from, &to)
		if moved != (distance%4 == 0) || moved && (made != madeThere || least != leastThere) {
			t.Fatalf("%v of size %d takes %d passes, and %d bytes on %d; moved is %t",
				from, size, made, distance, madeThere, moved)
		}
		to[1+random.IntN(vec.Lanes-1)] += 16
		if movedByWords(&from, &to) {
			t.Fatalf("%v passes for %v, moved", to, from)
		}
	}
}

func TestDeepestBankCountsTheElementsOfEachBank(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for range 5000 {
		var addrs vec.Row
		span, stride := uint32(1)<<random.IntN(12), uint32(4)<<random.IntN(6)
		lanes, merge := random.Uint32()|random.Uint32()|1, random.IntN(2) == 0
		var banks [sharedBanks][]uint32
		want := 0
		for l := range vec.EachLane(lanes) {
			addrs[l] = random.Uint32N(span) * stride
			if bank := &banks[addrs[l]/4%sharedBanks]; !merge || !slices.Contains(*bank, addrs[l]) {
				*bank = append(*bank, addrs[l])
				want = max(want, len(*bank))
			}
		}
		if got := deepestBank(&addrs, 0, lanes, 2, sharedBanks-1, merge); got != uint64(want) {
			t.Fatalf("lanes %#x of %v, merging %t: %d passes, want %d", lanes, addrs, merge, got, want)
		}
	}
}

func TestACacheHoldsNothingOfAReleasedOne(t *testing.T) {
	// The sizes have sets whose counts are of one bit length.
	for _, bytes := range []uint64{100 << 10, 70 << 10, 100 << 10, 120 << 10} {
		c := cache{writesBack: true}
		c.resize(bytes)
		for number := range c.bytes() / lineBytes {
			l, evicted := c.touch(number)
			if l.valid != 0 || evicted != 0 {
				t.Fatalf("a new cache of %d bytes has line %d as %+v, and evicts %#x for it", bytes, number, *l, evicted)
			}
			l.valid, l.dirty = allSectors, allSectors
		}
		c.release()
	}
}
