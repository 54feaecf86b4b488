package check

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A block is the state of one resident block. Its tick advances at each barrier
// and release, and stamps its warps' accesses.
type block struct {
	launch *Work
	source *exec.Block
	agent  uint32 // of warp 0
	warps  []warpState

	tick      uint32
	floor     uint32     // every warp follows all the block's accesses stamped before it
	published [32]uint32 // what of each warp a fence has made ready for other blocks
	objects   map[uint64]knowledge
	synced    bool   // some warp has more to bring to a barrier than its arrival
	lostTwin  bool   // it has repeated another's write, and left no record
	counter   uint64 // the place in global memory that it last read with an atomic
	barriers  [hw.MaxBarriers]barrier
	stray     *strayArrival

	// Shared memory, whose history ends at each barrier of the whole block.
	lines         []line
	store         store
	interval      uint32
	sharedWritten bool // or for another reason its loads cannot wait in the log
	rows          []addressRow
	log           []loggedLoad
	replayed      access
	pending       []uint32 // for each line, the words that asynchronous copies are writing
	pendingStores int      // cp.async and bulk copies
	bulk          []bulkCopy
	doubts        []doubt
	doubtBits     uint64
}

type warpState struct {
	lanes uint32 // those that exist
	knows knowledge
	// It has fenced since the whole block last met; it has written nothing since it fenced.
	fenced, justFenced bool
	fencedBlock        bool   // its last fence reached only its block
	loadSites          uint64 // a hash of the loads since it was last known to be converged
	lastPC             hw.VA  // of its latest access, and the lanes that were there
	lastPath           uint32
	apart              []loneAccess
	newest             int // in apart
	async              []asyncStore
	asyncGroup         int
}

type barrier struct {
	arrived, waiting uint32 // warps
	threads          uint32
	brought          knowledge // by those that did not wait
	first            party     // the first to arrive
}

// strayArrival is a barrier that two threads reached at different instructions. Specialised
// warps do that, so it is a bug only if one of the two goes on to pass more barriers than the other.
type strayArrival struct{ first, second party }

// BlockStart implements [exec.Observer].
func (w *Work) BlockStart(source *exec.Block) {
	c, slot, index := w.c, source.Slot, source.Index
	b, ok := pop(&c.spareBlocks)
	if !ok {
		b = &block{store: store{twins: 32}}
	}
	if slot >= len(w.blocks) {
		w.blocks = append(w.blocks, make([]*block, slot+1-len(w.blocks))...)
	}
	w.inTurn = w.inTurn && slot == 0
	w.blocks[slot], w.latestBlock = b, max(w.latestBlock, index)
	b.launch, b.source, b.agent = w, source, w.firstAgent+uint32(index%uint64(w.agents>>w.warpBits))<<w.warpBits
	warps, lines := w.shape.Warps(), int(w.shape.SharedBytes+lineBytes-1)/lineBytes
	b.warps = slices.Grow(b.warps[:0], warps)[:warps]
	for i := range b.warps {
		ws := &b.warps[i]
		ws.lanes = span(0, w.shape.Block.Count()-uint64(i)*hw.WarpSize)
		ws.knows, ws.fenced, ws.justFenced, ws.fencedBlock, ws.loadSites = knowledge{}, false, false, false, 0
		ws.apart, ws.async, ws.lastPC = ws.apart[:0], ws.async[:0], 0
	}
	b.lines = slices.Grow(b.lines[:0], lines)[:lines]
	b.pending, b.pendingStores, b.doubts, b.doubtBits = b.pending[:0], 0, b.doubts[:0], 0
	b.tick, b.floor, b.published = c.tick, 0, [32]uint32{}
	b.synced, b.lostTwin, b.stray, b.counter, b.bulk = false, false, nil, 0, b.bulk[:0]
	b.newInterval(c)
}

// BlockEnd implements [exec.Observer].
func (w *Work) BlockEnd(source *exec.Block) {
	b := w.blocks[source.Slot]
	b.dropLog(w.c)
	w.dropRecentLoads()
	w.blocks[source.Slot], w.c.spareBlocks = nil, append(w.c.spareBlocks, b)
}

func (b *block) newInterval(c *Checker) {
	b.dropLog(c)
	b.store.reset()
	b.rows = b.rows[:0]
	b.interval, b.sharedWritten = c.nextSerial(), b.pendingStores > 0 || len(b.doubts) > 0
	if len(b.objects) > 0 {
		clear(b.objects)
	}
}

// forget is the block's part in a new era.
func (b *block) forget(c *Checker) {
	b.tick, b.floor, b.published = c.tick, 0, [32]uint32{}
	for i := range b.warps {
		b.warps[i].knows = knowledge{}
	}
	for i := range b.barriers {
		b.barriers[i].brought = knowledge{}
	}
	b.newInterval(c)
}

// advance starts a new tick, close to those of the blocks that have released lately.
func (b *block) advance(c *Checker) uint32 {
	if b.tick >= maxTick || c.tick >= maxTick {
		c.forget()
	}
	b.tick = max(b.tick+1, c.tick)
	return b.tick
}

func (bar *barrier) reset() { bar.arrived, bar.waiting, bar.brought = 0, 0, knowledge{} }

// Arrive implements [exec.Observer].
func (w *Work) Arrive(at exec.Where, id int, threads uint32, waits bool) {
	b := w.blocks[at.Block.Slot]
	bar, bit := &b.barriers[id%hw.MaxBarriers], uint32(1)<<(at.Warp&31)
	if bar.arrived == 0 {
		bar.threads, bar.first = threads, b.arriving(at)
	} else if threads != bar.threads || at.PC != bar.first.pc {
		b.checkArrival(bar, b.arriving(at), id, threads)
	}
	bar.arrived |= bit
	ws := &b.warps[at.Warp]
	ws.apart, ws.loadSites = ws.apart[:0], 0
	if waits {
		bar.waiting |= bit
		return
	}
	b.replayLoads(w.c)
	tick := b.advance(w.c)
	bar.brought = w.c.merge(bar.brought, ws.knows.withWarps(bit, tick))
}

func (b *block) arriving(at exec.Where) party {
	return party{work: b.launch, action: "arrival", thread: true, pc: at.PC, agent: b.agent + uint32(at.Warp), lane: lowest(at.Lanes)}
}

// checkArrival looks at one that differs from the barrier's first.
func (b *block) checkArrival(bar *barrier, this party, id int, threads uint32) {
	all := uint32(len(b.warps)) * hw.WarpSize
	if cmp.Or(threads, all) != cmp.Or(bar.threads, all) {
		b.launch.c.report(hw.ErrBarrier, this, bar.first, 0, func(_, second string) string {
			return fmt.Sprintf("barrier %d is given a count of %s, and of %s in the %s", id, count(threads), count(bar.threads), second)
		})
	} else if threads == 0 && b.stray == nil {
		b.stray = &strayArrival{first: this, second: bar.first}
	}
}

// ArriveApart implements [exec.Observer].
func (w *Work) ArriveApart(some, others exec.Where) {
	b := w.blocks[some.Block.Slot]
	if w.c.idiomAt(some.PC).aligned() && w.c.idiomAt(others.PC).aligned() {
		w.c.report(hw.ErrBarrier, b.arriving(some), b.arriving(others), 0, func(_, second string) string {
			return "only some of a warp's lanes reach this __syncthreads, so that it pairs with the " + second
		})
	} else if b.stray == nil {
		b.stray = &strayArrival{first: b.arriving(some), second: b.arriving(others)}
	}
}

func count(threads uint32) string {
	if threads == 0 {
		return "the whole block"
	}
	return fmt.Sprintf("%d threads", threads)
}

// checkStray looks, as a barrier of the whole block completes, for one of the stray threads without the other.
func (b *block) checkStray(arrived uint32) {
	s := b.stray
	came := func(p party) bool {
		index := int(p.agent - b.agent)
		return arrived>>index&1 != 0 && b.live(index)>>p.lane&1 != 0
	}
	if came(s.first) != came(s.second) {
		b.stray = nil
		b.launch.c.report(hw.ErrBarrier, s.first, s.second, 0, func(_, second string) string {
			return fmt.Sprintf("only some of the block's threads reach a barrier, so that this one pairs with the %s", second)
		})
	}
}

// checkSkipped looks, as a barrier of the whole block completes, for threads that went round it. Those
// that return early are within their rights, but these ran the code that follows it.
func (b *block) checkSkipped(first party, arrived uint32) {
	c := b.launch.c
	for i := range b.warps {
		ws := &b.warps[i]
		if ws.lastPC <= first.pc || arrived>>i&1 != 0 && ws.lastPath&b.live(i) != 0 || c.idiomAt(first.pc) != optionalBarrier {
			continue
		}
		if _, exit := c.tail(first.pc); ws.lastPC < exit {
			skipper := party{work: b.launch, action: "access", thread: true, pc: ws.lastPC, agent: b.agent + uint32(i), lane: lowest(ws.lastPath)}
			c.report(hw.ErrBarrier, first, skipper, 0, func(_, second string) string {
				return "only some of the block's threads reach a barrier; others go round it, to the " + second
			})
			return
		}
	}
}

// BarrierDone implements [exec.Observer].
func (w *Work) BarrierDone(source *exec.Block, id int) {
	c, b := w.c, w.blocks[source.Slot]
	bar := &b.barriers[id%hw.MaxBarriers]
	defer bar.reset()
	if b.stray != nil && bar.threads == 0 {
		b.checkStray(bar.arrived)
	}
	if bar.threads == 0 && bar.waiting != 0 {
		b.checkSkipped(bar.first, bar.arrived)
	}
	// Warps that have exited count as having arrived.
	whole := bar.arrived == bar.waiting && (bar.threads == 0 || bits.OnesCount32(bar.waiting) == len(b.warps))
	if !whole {
		b.replayLoads(c)
	}
	tick := b.advance(c)
	if whole {
		b.floor = tick
		w.dropRecentLoads()
		b.newInterval(c)
		if !b.synced {
			return
		}
	}
	met, fenced := bar.brought, false
	for i := range b.warps {
		if ws := &b.warps[i]; whole || bar.waiting>>i&1 != 0 {
			met, fenced = c.merge(met, ws.knows), fenced || ws.fenced
		}
	}
	if whole {
		met.local = nil
	} else {
		met = met.withWarps(bar.waiting, tick)
		b.store.generation++
	}
	for rest := bar.waiting; rest != 0; rest &= rest - 1 {
		ws := &b.warps[lowest(rest)]
		ws.knows, ws.fenced, ws.justFenced = met, fenced && !whole, false
	}
	b.synced = !whole || met != knowledge{}
}

// live is the lanes of a running warp that have not exited.
func (b *block) live(index int) uint32 { return *b.source.Frame(index).Word(warp.LiveSlot) }
