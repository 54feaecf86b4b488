package timing

import (
	"math/rand/v2"
	"testing"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// On cards these take 8.3, 8.0, 9.2 and 3.1 cycles on average, in gpu-benches' gpu-strides.
func TestTagPasses(t *testing.T) {
	for _, c := range []struct{ first, apart, count, want uint64 }{
		{0, 1, 32, 8}, {0, 2, 32, 8}, {128, 128, 32, 9}, {128, 128, 8, 3},
	} {
		lines := make([]record, c.count)
		for i := range c.count {
			lines[i] = spanOf(c.first+i*c.apart, 1)
		}
		if got := tagPasses(lines); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestCountingBanksByLinesIsCountingThemByLanes(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	var c coalescer
	for range 2000 {
		var addrs vec.Row
		span, stride := uint32(1)<<random.IntN(20), uint32(4)<<random.IntN(6)
		words := map[uint32]uint32{}
		for l := range addrs {
			addrs[l] = random.Uint32N(span) * stride
			words[addrs[l]/lineBytes] |= 1 << (addrs[l] / 4 % sharedBanks)
			if got := sectorsOf(words[addrs[l]/lineBytes]); got>>sectorOf(uint64(addrs[l]))&1 == 0 {
				t.Fatalf("the words %#x are in the sectors %b", words[addrs[l]/lineBytes], got)
			}
		}
		want := deepestBank(&addrs, 0, vec.AllLanes, 2, sharedBanks-1, true)
		var merged []uint32
		for leader := range vec.EachLane(c.merge(c.load(&addrs, &vec.Row{}, 0, vec.AllLanes))) {
			merged = append(merged, c.words[leader])
			if c.words[leader] != words[uint32(c.lines[leader])] {
				t.Fatalf("%v uses the words %#x of line %d", addrs, c.words[leader], c.lines[leader])
			}
		}
		if got := mostInOneBank(merged); got != want || len(merged) != len(words) {
			t.Fatalf("%v takes %d passes, want %d", addrs, got, want)
		}
	}
}
