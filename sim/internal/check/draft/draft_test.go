package draft

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/causality"
	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// The memory of these tests spans the end of a chunk, which is also where the high word of an address changes.
const (
	memoryBytes = 16 * pageBytes
	memoryBase  = 1<<32 - memoryBytes/2
)

// A touch is one thread's access to a byte. Barriers divide its block into phases.
type touch struct {
	block, thread, phase uint32
	writes               bool
}

func (t touch) races(earlier touch) bool {
	ordered := t.block == earlier.block && (t.thread == earlier.thread || t.phase != earlier.phase)
	return (t.writes || earlier.writes) && !ordered
}

// A world runs accesses through a ledger, and beside that keeps every touch.
type world struct {
	*rand.Rand
	memory  []byte
	touches map[uint64][]touch
	racy    bool
}

// An instruction is a rule for the addresses of some warps.
type instruction struct {
	start, stride, pitch uint64
	size, lanes          uint32
}

func pick[T any](w *world, choices ...T) T { return choices[w.IntN(len(choices))] }

func (w *world) instruction() instruction {
	size := pick[uint64](w, 1, 2, 4, 4, 4, 16)
	stride := size * pick[uint64](w, 1, 1, 1, 2, 3)
	in := instruction{stride: stride, pitch: vec.Lanes*stride + size*pick[uint64](w, 0, 0, 1, 64), size: uint32(size)}
	in.start = memoryBase + w.Uint64N(memoryBytes-4*in.pitch)&^(size-1)
	in.lanes = pick(w, vec.AllLanes, vec.AllLanes, 0xffff, w.Uint32()|1)
	return in
}

func (w *world) run(d *Desk, in instruction, site int32, by touch) {
	for warp := range uint8(3) {
		a := Access{Lo: new(vec.Row), Hi: new(vec.Row)}
		a.Head = Head{Site: site, Tick: by.phase, Lanes: in.lanes, Size: in.size, Warp: warp, Agent: causality.Agent(warp)}
		a.Horizon = causality.Horizon{Block: by.phase, Warp: by.phase}
		start := in.start + uint64(warp)*in.pitch
		for lane := range uint64(vec.Lanes) {
			addr := start + lane*in.stride
			a.Lo[lane], a.Hi[lane] = uint32(addr), uint32(addr>>32)
		}
		if in.stride == uint64(in.size) && a.Hi[0] == a.Hi[vec.Lanes-1] {
			a.Pattern = contiguous
		}
		if by.writes {
			a.Class = shadow.Write
		}
		d.Add(&a)
		for lane := range vec.EachLane(in.lanes) {
			by.thread = uint32(warp)*vec.Lanes + uint32(lane)
			w.touch(start+uint64(lane)*in.stride, in.size, by)
		}
	}
}

func (w *world) touch(start uint64, size uint32, by touch) {
	for addr := start; addr < start+uint64(size); addr++ {
		w.racy = w.racy || slices.ContainsFunc(w.touches[addr], by.races)
		w.touches[addr] = append(w.touches[addr], by)
		if by.writes {
			w.memory[addr-memoryBase]++
		}
	}
}

// block makes a few accesses, of which many are near the one before, or repeat it.
func (w *world) block(d *Desk, number uint32) bool {
	by, in := touch{block: number}, w.instruction()
	for site := range int32(1 + w.IntN(4)) {
		switch w.IntN(5) {
		case 0:
			in = w.instruction()
		case 1:
			in.start += uint64(in.size)
		case 2:
			in.lanes &= w.Uint32() | 1
		}
		by.writes = w.IntN(2) == 0
		by.phase += uint32(w.IntN(2))
		w.run(d, in, site, by)
	}
	return d.EndBlock(number, true)
}

// A draft is kept just if no two of its touches race, whichever desks its blocks have had. It can always be undone.
func TestDesksFindEveryRace(t *testing.T) {
	const rounds = 300
	w := &world{Rand: rand.New(rand.NewPCG(1, 2)), memory: make([]byte, memoryBytes+pageBytes)}
	// The upper pages are zero but for a few bytes, so that some share a backup and others nearly do.
	for i := range w.memory {
		if i < memoryBytes/2 || w.IntN(2*pageBytes) == 0 {
			w.memory[i] = byte(w.Uint32())
		}
	}
	ledger := NewLedger(func(addr hw.VA) []byte { return w.memory[addr-memoryBase:] })
	before, races := bytes.Clone(w.memory), 0
	for round := range rounds {
		w.touches, w.racy = map[uint64][]touch{}, false
		ledger.StartLaunch()
		kept := true
		for number := range uint32(3) {
			kept = kept && w.block(ledger.Desk(w.IntN(2)), number)
		}
		kept = kept && ledger.Desk(0).Merge() && ledger.Desk(1).Merge()
		ledger.Discard()
		if kept == w.racy || !bytes.Equal(w.memory, before) {
			t.Fatalf("round %d: racy %v, kept %v, undone %v", round, w.racy, kept, bytes.Equal(w.memory, before))
		}
		if w.racy {
			races++
		}
	}
	if min(races, rounds-races) < rounds/5 {
		t.Errorf("%d of %d rounds had a race", races, rounds)
	}
}
