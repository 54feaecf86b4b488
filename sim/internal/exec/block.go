package exec

import (
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/warpgroup"
	"github.com/doorbell/doorbell/sim/internal/check/undefined"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

const maxWarps = 32

// firstOf is the lowest lane or warp of a mask that is not empty.
func firstOf(mask uint32) int { return bits.TrailingZeros32(mask) & (vec.Lanes - 1) }

// A layout gives the sizes of a block's memory. Blocks with equal layouts can reuse each other's.
type layout struct {
	threads                 hw.Dim3
	frameRows               int
	sharedBytes, localBytes uint32
}

// A Block is a resident block of threads. Sets of its warps are masks, as sets of lanes are.
type Block struct {
	// Index counts blocks in the grid, x fastest.
	Index uint64
	// Slot is a small number that no other resident block of the grid has.
	Slot int
	// Cycles is the block's clock. Whoever steps a block sets it.
	Cycles uint64

	grid   *Grid
	layout layout
	id     hw.Dim3
	sm     uint32

	frames        []vec.Row
	shared, local []byte
	warps         []warpState
	// lastLanes are the threads of the last warp.
	lastLanes uint32

	// flavour is the kind of code that the block runs.
	flavour flavour

	alive uint32
	// exits are the instructions at which threads have exited.
	exits []hw.VA
	// partial warps run with some lanes idle, and diverged ones have paths parked.
	partial, diverged uint32
	// disturbed warps must be reset before the next block starts. The others never split, and never waited.
	disturbed uint32
	// The warps that have polled, or yielded, since they last went round a loop.
	polled, yielded uint32

	// ready gangs are sorted, lowest address last. Those in later wait for the next round.
	ready, later []gang
	// Short lists lie within the block, since small allocations would share cache lines with other workers'.
	gangRoom [2][4]gang
	exitRoom [4]hw.VA
	// gaveWay says that the block stopped in the middle of a round, of which roundLeft remains.
	gaveWay   bool
	roundLeft int
	// spins counts the rounds in which a loop has polled.
	spins int
	// steppable are the warps that can issue, in a stepped grid, which has no gangs.
	steppable uint32
	barriers  [warp.Barriers]barrier
	// busyBarriers have had an arrival in their current phase.
	busyBarriers uint32
	// awaiting are the warps that wait for the products of their warpgroup.
	awaiting uint32
	// spareRegisters are those that setmaxnreg has given up, for each thread of each place in a warpgroup.
	spareRegisters [warpgroup.Warps]uint32
	// calls counts calls and returns, to tell apart paths at one address but different depths.
	calls uint32

	values undefined.Block

	// cluster is nil in a launch that has none, and alone is then the room for the block's team.
	cluster *cluster
	rank    int
	alone   [1]*Block
	// triggered says that the block no longer holds back a dependent launch.
	triggered bool
}

// A gang is the warps of a block that are about to run the same segment.
type gang struct {
	at    *segment
	warps uint32
}

// Done reports whether every thread has exited.
func (b *Block) Done() bool { return b.alive == 0 }

// Warps counts the block's warps.
func (b *Block) Warps() int { return len(b.warps) }

// Shared is the block's shared memory.
func (b *Block) Shared() []byte { return b.shared }

// Banks are the constant banks that the block sees.
func (b *Block) Banks() [][]byte { return b.grid.Banks[:] }

// ExitedAt reports whether some of the block's threads have exited at an instruction.
func (b *Block) ExitedAt(pc hw.VA) bool { return slices.Contains(b.exits, pc) }

// Frame is a warp's registers, laid out as package warp says.
func (b *Block) Frame(w int) vec.Frame { return vec.FrameAt(b.frames[w*b.layout.frameRows:]) }

// Lanes are the lanes of the path that a warp is on.
func (b *Block) Lanes(w int) uint32 { return *b.Frame(w).Word(vec.ActiveSlot) }

func (b *Block) live(w int) uint32 { return *b.Frame(w).Word(warp.LiveSlot) }

func (b *Block) setLanes(w int, lanes uint32) {
	*b.Frame(w).Word(vec.ActiveSlot) = lanes
	b.disturbed |= 1 << w
	b.partial |= 1 << w
	if lanes == vec.AllLanes {
		b.partial &^= 1 << w
	}
}

func (b *Block) localOf(w int) []byte {
	size := int(b.layout.localBytes) * vec.Lanes
	return b.local[w*size:][:size]
}

// resized reuses a buffer if it can. What registers and memory hold at the start is undefined on a card too.
func resized[T byte | vec.Row | warpState](s []T, n, slack int) []T {
	if cap(s) < n+slack {
		return make([]T, n, n+slack)
	}
	return s[:n]
}

// reshape sets up what is the same for every block of a grid.
func (b *Block) reshape(s layout) {
	threads := int(s.threads.Count())
	warps := (threads + vec.Lanes - 1) / vec.Lanes
	b.layout, b.lastLanes = s, vec.AllLanes>>(warps*vec.Lanes-threads)
	b.frames = resized(b.frames, warps*s.frameRows, 0)
	b.shared = resized(b.shared, int(s.sharedBytes), Slack)
	b.local = resized(b.local, warps*vec.Lanes*int(s.localBytes), Slack)
	b.warps = resized(b.warps, warps, 0)
	b.disturbed = vec.AllLanes >> (maxWarps - warps)
	if b.ready == nil {
		b.ready, b.later = b.gangRoom[0][:0], b.gangRoom[1][:0]
		b.exits = b.exitRoom[:0]
	}
	var id hw.Dim3
	for w := range warps {
		f := b.Frame(w)
		*f.Word(warp.IndexSlot) = uint32(w)
		*f.Window(warp.LocalWindowSlot) = vec.NewWindow(0, b.localOf(w))
		for l := range vec.Lanes {
			f.Row(warp.ThreadSlots)[l] = id.X
			f.Row(warp.ThreadSlots + vec.RowBytes)[l] = id.Y
			f.Row(warp.ThreadSlots + 2*vec.RowBytes)[l] = id.Z
			id = following(id, s.threads)
		}
	}
}

// following is the position after id in a shape. It is several times faster than position, which divides.
func following(id, shape hw.Dim3) hw.Dim3 {
	switch {
	case id.X+1 < shape.X:
		return hw.Dim3{X: id.X + 1, Y: id.Y, Z: id.Z}
	case id.Y+1 < shape.Y:
		return hw.Dim3{Y: id.Y + 1, Z: id.Z}
	}
	return hw.Dim3{Z: id.Z + 1}
}

// position turns an index into coordinates within a shape. X varies fastest.
func position(index uint64, shape hw.Dim3) hw.Dim3 {
	if index < uint64(shape.X) {
		return hw.Dim3{X: uint32(index)}
	}
	row := index / uint64(shape.X)
	if row < uint64(shape.Y) {
		return hw.Dim3{X: uint32(index % uint64(shape.X)), Y: uint32(row)}
	}
	return hw.Dim3{X: uint32(index % uint64(shape.X)), Y: uint32(row % uint64(shape.Y)), Z: uint32(row / uint64(shape.Y))}
}

// start puts all warps at the kernel's entry. A block that has ended has no paths, gangs or arrivals left.
func (b *Block) start(index uint64, sm uint32) {
	g := b.grid
	if b.layout != g.layout {
		b.reshape(g.layout)
	}
	b.Index, b.id = index, position(index, g.Grid)
	b.sm = sm
	b.Cycles = g.sliceStart
	b.flavour = g.flavour
	b.alive, b.partial = vec.AllLanes>>(maxWarps-len(b.warps)), 0
	b.polled, b.yielded = 0, 0
	b.exits, b.spins = b.exits[:0], 0
	b.triggered = false
	for w := range vec.EachLane(b.disturbed) {
		f := b.Frame(w)
		*f.Word(vec.ActiveSlot), *f.Word(warp.LiveSlot) = vec.AllLanes, vec.AllLanes
		b.warps[w].waited, b.warps[w].impatient = 0, false
		b.warps[w].group.committed = 0
		b.warps[w].awaited = 0
	}
	b.disturbed = 0
	if g.program.resizes {
		b.startRegisters()
	}
	if last := len(b.warps) - 1; b.lastLanes != vec.AllLanes {
		*b.Frame(last).Word(warp.LiveSlot) = b.lastLanes
		b.setLanes(last, b.lastLanes)
	}
	if g.program.tracked {
		b.resetTrackers()
	}
	if g.Values != nil {
		b.values.Start(&g.values, index, b.shared, b.Frame)
	}
	if g.program.limiterRows > 0 {
		b.clearLimiterRows()
	}
	b.enqueue(g.program.entry, b.alive)
	for _, h := range g.Hooks {
		h.BlockStart(b)
	}
}

// enqueue has warps run a segment next.
func (b *Block) enqueue(at *segment, warps uint32) {
	if warps == 0 {
		return
	}
	if b.grid.Stepped {
		b.steppable |= warps
		for w := range vec.EachLane(warps) {
			b.warps[w].at = at
		}
		return
	}
	b.ready = joined(b.ready, at, warps)
}

// postpone has warps run a segment in the next round. A stepped grid has no rounds.
func (b *Block) postpone(at *segment, warps uint32) {
	if warps == 0 || b.grid.Stepped {
		b.enqueue(at, warps)
	} else {
		b.later = joined(b.later, at, warps)
	}
}

// joined adds warps to a sorted list. Running the lowest address first lets warps that fell behind catch up.
func joined(gangs []gang, at *segment, warps uint32) []gang {
	i := len(gangs)
	for i > 0 && gangs[i-1].at.addr < at.addr {
		i--
	}
	if i > 0 && gangs[i-1].at == at {
		gangs[i-1].warps |= warps
		return gangs
	}
	gangs = append(gangs, gang{})
	for j := len(gangs) - 1; j > i; j-- {
		gangs[j] = gangs[j-1]
	}
	gangs[i] = gang{at, warps}
	return gangs
}
