package timing

import (
	"math"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/model"
)

// A Cycle is a time, or a duration, on the SMs' clock. It stands still while a rival context runs.
type Cycle = uint64

// Never is later than any event.
const Never Cycle = math.MaxUint64

// A tick is a fraction of a cycle, for resources that serve several requests in one.
type tick = uint64

const ticksPerCycle tick = 1 << 16

// goldenRatio is the multiplier of Fibonacci hashing.
const goldenRatio = 0x9e3779b97f4a7c15

// These sizes are the same on every chip that is modelled.
const (
	subCores       = 4
	warpsPerCore   = 16
	lineBytes      = 128
	sectorsPerLine = lineBytes / hw.SectorBytes
	sharedBanks    = 32
	// wordCycles move a word of each lane between a sub-core and memory, over 512 wires.
	wordCycles = 2
)

// costs are the parameters that the hot paths need, as whole cycles.
type costs struct {
	youngestFirst                           bool
	registerReads, branch, barrier          Cycle
	block, blockGap, lsu, queue, sharedSwap Cycle
	constantPass, divergence                Cycle
	l1Bytes                                 uint64
	// peer and bulk are the latencies that another SM and the engine add. A sector takes peerSector to leave for a peer.
	peer, bulk Cycle
	peerSector tick
	// l2 is the latency that L2 adds to L1's. The others add to L2's.
	l2, far, pcie Cycle
	// link is how long a sector takes on an SM's link to L2.
	link tick
	// storeLink is the same for a store, which takes as long as leastStore sectors at the least.
	storeLink    tick
	leastStore   uint64
	atomicSector tick
	// partialWrite is a factor, in which ticksPerCycle stands for 1.
	partialWrite tick
}

func newCosts(m *model.Model) costs {
	t := &m.Timing
	l2 := cycles(t.L2Latency)
	return costs{
		peer: cycles(t.PeerCycles), bulk: cycles(t.BulkCycles),
		peerSector:    sectorTicks(t.PeerBytesPerCycle.Value),
		youngestFirst: t.YoungestFirst.Value != 0,
		registerReads: cycles(t.RegisterReadSlack), branch: cycles(t.BranchCycles), barrier: cycles(t.BarrierCycles),
		block: cycles(t.BlockCycles), lsu: cycles(t.LSUCycles), queue: cycles(t.MemoryQueue),
		l1Bytes: cycles(t.L1BytesPerCycle), l2: l2 - cycles(t.L1Latency), far: cycles(t.L2FarCycles),
		blockGap: Nanoseconds(m, t.BlockGapNS), sharedSwap: cycles(t.SharedSwapCycles),
		constantPass: cycles(t.ConstantCycles), divergence: cycles(t.DivergenceCycles),
		storeLink: sectorTicks(t.LinkWriteBytesPerCycle.Value), leastStore: cycles(t.LeastStoreBytes) / hw.SectorBytes,
		pcie: Nanoseconds(m, t.PCIeLatencyNS),
		link: sectorTicks(t.LinkBytesPerCycle.Value), atomicSector: ticks(t.AtomicSectorCycles),
		partialWrite: ticks(t.PartialWriteCost),
	}
}

func cycles(p model.Parameter) Cycle { return Cycle(math.Round(p.Value)) }

func ticks(p model.Parameter) tick { return tick(p.Value * float64(ticksPerCycle)) }

func bytesPerCycle(m *model.Model, gbps model.Parameter) float64 {
	return gbps.Value * 1000 / float64(m.ClockMHz)
}

// Nanoseconds converts a parameter to cycles.
func Nanoseconds(m *model.Model, p model.Parameter) Cycle {
	return Cycle(math.Round(p.Value * float64(m.ClockMHz) / 1000))
}

func sectorTicks(bytesPerCycle float64) tick {
	return max(tick(math.Round(hw.SectorBytes*float64(ticksPerCycle)/bytesPerCycle)), 1)
}

// interval is how long a unit takes over some work, at a rate for each cycle.
func interval(work int, rate float64) Cycle { return max(Cycle(math.Round(float64(work)/rate)), 1) }

func ceilDiv(n, d uint64) uint64 { return (n + d - 1) / d }
