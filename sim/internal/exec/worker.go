package exec

import (
	"errors"
	"math/bits"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/undefined"
	"github.com/doorbell/doorbell/sim/internal/texunit"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A worker is one host thread's state.
type worker struct {
	*vec.Machine
	executor *Executor
	grid     *Grid
	block    *Block

	// flavour is the kind of code that the worker runs.
	flavour flavour
	// extent is the global memory that was looked up last.
	extent extent
	// opened lists the machine's windows that are set.
	opened  []uint16
	access  Access
	tracer  undefined.Tracer
	use     Use
	locator warp.Locator
	copier  copier
	// targets caches the segments of one program that indirect branches have led to.
	// Those that collide there are still in knownTargets, so that only the first visit takes a lock.
	targets      [127]*segment
	knownTargets map[hw.VA]*segment
	program      *program
	cover        cover

	scribe scribe
	// choices saves most searches for a piece, since warps tend to follow each other's routes.
	choices *[256]choice
	// fence is a word whose atomic update orders the worker's earlier stores before its later loads.
	fence atomic.Uint32

	textures texunit.Unit
	texels   texelReport
	// discard takes the results that nobody wants.
	discard vec.Row

	// roundLeft is what is left of a round, in instructions of one warp. When it
	// runs out, warps that go round a loop wait for the block's other warps.
	roundLeft int
	// spinning says that a loop has polled in this round, and stirred that some lanes have got past a wait.
	spinning, stirred bool

	instructions uint64
	work         int
	cycles       uint64

	// number is the worker's place among the executor's. attachments counts the times that it has been given a grid,
	// and lifetime all the work that has been collected from it.
	number, attachments, lifetime int
}

const (
	roundLength = 1 << 13
	// pollCost ends a round after a few polls, so that the thread that they wait for gets to run.
	pollCost = roundLength / 16
	// contendedRounds is enough for each thread of the largest block to take a lock in turn.
	// A round that changes no global memory is more likely a wait, and counts for more.
	contendedRounds, idleSpinCost = 1 << 10, 16
	// cyclesPerInstruction makes a plausible clock where there is no cycle model.
	cyclesPerInstruction = 4
)

func newWorker(e *Executor) *worker {
	w := &worker{executor: e, knownTargets: map[hw.VA]*segment{}}
	w.Machine = vec.NewMachine(w)
	return w
}

// changed reports whether global memory or the clock has changed. Only watched code notes plain stores.
func (w *worker) changed() bool { return w.Changes != 0 }

func (w *worker) noteChange() { w.Changes = 1 }

// attach readies the worker for a grid, and forgets where memory is.
func (w *worker) attach(g *Grid) {
	w.grid, w.block = g, nil
	w.cycles = 0
	w.attachments++
	w.Alone = !g.parallel && !w.executor.Contended
	if w.program != g.program {
		w.program = g.program
		clear(w.targets[:])
		clear(w.knownTargets)
	}
	w.Constants = unsafe.Pointer(&g.constants[0])
	w.Stride = uintptr(g.layout.frameRows) * vec.RowBytes
	w.Windows[warp.ConstantWindow].Window = vec.NewWindow(0, g.constants[:warp.Banks*warp.BankBytes])
	if g.OnConstantLoad != nil {
		w.Windows[warp.ConstantWindow].Window = vec.Window{}
	}
	w.textures.Attach(w.executor.GPU.Arch, w.executor.Memory, &g.Textures, len(g.accessHooks) > 0 || g.Values != nil)
	words := &w.Words
	words[warp.SharedBytesWord] = g.SharedBytes
	words[warp.TerseWord] = 0
	if g.Terse {
		words[warp.TerseWord] = 1
	}
	words[warp.LocalFloorWord] = g.localFloor()
	words[warp.SharedBaseHiWord] = uint32(g.SharedWindow >> 32)
	words[warp.LocalBaseLoWord], words[warp.LocalBaseHiWord] = uint32(g.LocalWindow), uint32(g.LocalWindow>>32)
	w.closeWindows()
}

// enter readies the worker for a block of its grid.
func (w *worker) enter(b *Block) {
	if b.grid.Limiter != nil && b != w.block {
		w.closeArrayWindows()
	}
	w.block, w.Frames = b, b.Frame(0)
	w.flavour = b.flavour
	w.Windows[warp.SharedWindow].Window = vec.NewWindow(0, b.shared)
	b.values.Enter(w.Machine)
	w.showPosition(b)
	w.Words[warp.RankWord] = uint32(b.rank)
	w.Words[warp.SharedBaseLoWord] = uint32(b.grid.SharedWindow) + warp.InRank(0, b.rank)
}

// turn runs a block until it ends, seems to wait for another, or has done the given amount of work.
func (w *worker) turn(b *Block, work int) error {
	if b.cluster != nil {
		return w.clusterTurn(b, work)
	}
	w.enter(b)
	for limit := w.work + work; ; {
		if err := w.nextRound(b); err != nil {
			return err
		}
		w.countSpin(b)
		if b.Done() || w.work >= limit || w.seemsToWait(b) {
			w.cycles = max(w.cycles, b.Cycles)
			return nil
		}
	}
}

// nextRound runs a new round of the block that has been entered, or the rest of one in which it gave way.
func (w *worker) nextRound(b *Block) error {
	length := roundLength
	if b.gaveWay {
		length = b.roundLeft
		b.gaveWay = false
	}
	w.Changes = 0
	return w.round(b, length)
}

func (w *worker) countSpin(b *Block) {
	if w.spinning && w.changed() {
		b.spins++
	} else if w.spinning {
		b.spins += idleSpinCost
	}
}

// seemsToWait guesses whether a block waits for another. In an orderly grid the first such block gets more time.
// Its own threads may only be contending for a lock, and a wrong guess would start all the other blocks too.
func (w *worker) seemsToWait(b *Block) bool {
	mayContend := b.grid.orderly && !b.grid.blocksWait && b.spins < contendedRounds
	return b.teamGaveWay() || w.spinning && !w.stirred && !mayContend
}

// round runs every warp until it ends, blocks, or goes round a loop after length instructions have been spent.
func (w *worker) round(b *Block, length int) error {
	w.roundLeft = length
	w.spinning, w.stirred = false, false
	for n := len(b.ready); n > 0; n = len(b.ready) {
		next := b.ready[n-1]
		b.ready = b.ready[:n-1]
		if b.grid.random != nil {
			next = b.shuffle(next)
		}
		if err := w.run(next.at, next.warps); err != nil {
			return err
		}
		if b.grid.orderly && len(b.ready) > 0 && b.givesWay(next.at) {
			b.gaveWay, b.roundLeft = true, w.roundLeft
			return nil
		}
	}
	b.ready, b.later = b.later, b.ready
	if len(b.ready) == 0 {
		return b.end()
	}
	return nil
}

// givesWay reports whether a block of an orderly grid ends its turn after a segment. Blocks that
// wait on one flag must each see a change before the first of them makes the next, or
// they would all seem ordered after it. A seed also switches blocks anywhere.
func (b *Block) givesWay(after *segment) bool {
	g := b.grid
	return !g.suspected() && (after.polls && len(g.waiting) > 0 || g.random != nil && g.random.IntN(16) == 0)
}

// end handles a block in which no warp can run: either it is done, or its barriers are deadlocked.
func (b *Block) end() error {
	if f := b.groupDeadlock(); f != nil {
		return f
	}
	if !b.Done() {
		return b.barrierDeadlock()
	}
	for _, h := range b.grid.Hooks {
		h.BlockEnd(b)
	}
	b.leaveCluster()
	b.countTrigger()
	return nil
}

// shuffle puts a gang back among the ready ones, and takes a random part of a random one instead.
func (b *Block) shuffle(taken gang) gang {
	b.ready = append(b.ready, taken)
	i := b.grid.random.IntN(len(b.ready))
	taken = b.ready[i]
	if some := taken.warps & b.grid.random.Uint32(); some != 0 && some != taken.warps {
		b.ready[i].warps &^= some
		return gang{taken.at, some}
	}
	b.ready = slices.Delete(b.ready, i, i+1)
	return taken
}

// run is the executor's unit of work: one segment for a set of warps, which it then sends on.
func (w *worker) run(s *segment, warps uint32) error {
	b := w.block
	w.Held, w.Failed = 0, 0
	w.Budget, w.Ranks = 0, 0
	w.flavour = b.flavour
	if b.grid.program.tracked {
		if err := w.track(s, warps); err != nil {
			return err
		}
	} else if b.grid.program.ahead {
		if err := w.tellFollower(s, warps); err != nil {
			return err
		}
	}
	// Code for partial warps can run whole ones too. Splitting the gang pays only if few of its warps are partial.
	kind, rest := whole, warps
	if some := warps & b.partial; 4*bits.OnesCount32(some) >= bits.OnesCount32(warps) {
		kind = partial
	} else if some != 0 {
		if err := w.runStage(s, partial, some); err != nil {
			return err
		}
		rest &^= some
	}
	if rest == warps {
		w.allowLinks(b, warps)
	}
	budget := w.Budget
	if err := w.runStage(s, kind, rest); err != nil {
		return err
	}
	return w.sendOn(warps, s.length+int(budget-w.Budget))
}

// count notes that some warps of the block have each issued so many instructions.
func (w *worker) count(warps, length int) {
	w.instructions += uint64(warps * length)
	w.work += warps * length
	w.roundLeft -= length
	w.block.Cycles += uint64(length) * w.grid.instructionCycles
}

// sendOn ends a run, in which each of some warps has issued so many instructions.
func (w *worker) sendOn(warps uint32, length int) error {
	w.reportBarriers()
	w.count(bits.OnesCount32(warps), length)
	b, s := w.block, w.segment()
	if s.polls {
		b.polled |= warps
		if s.yields {
			b.yielded |= warps
		}
	}
	return w.leave(s, warps)
}

func (w *worker) runStage(s *segment, kind fullness, warps uint32) (err error) {
	st := s.stages[w.flavour][kind].Load()
	if st == nil || st.cold && w.warmsUp(st, warps) {
		st, err = w.compile(s, kind, warps, st)
		if err != nil {
			return err
		}
	}
	w.Stage = &st.Stage
	if w.grid.Values != nil {
		return w.runNoticing(st, warps)
	}
	err = st.Code.Run(w.Machine, warps)
	if err != nil && errors.Is(err, vec.ErrMiss) {
		return w.recoverMiss()
	}
	return err
}

// pc is the address of the instruction that made a call.
func (w *worker) pc(c *vec.Call) hw.VA {
	start := w.segment().addr
	return start + hw.VA(c.Site.Tag-uint32(start))
}

func (w *worker) where(c *vec.Call) Where {
	return Where{w.block, c.Warp, w.pc(c), c.Lanes, *c.Frame.Word(vec.ActiveSlot)}
}

// whereLane is where, for one of the call's lanes. It is for telling the hooks, so it brings them up to date.
func (w *worker) whereLane(c *vec.Call, lane int) Where {
	w.reportBarriers()
	at := w.where(c)
	at.Lanes = 1 << lane
	return at
}
