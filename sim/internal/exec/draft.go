package exec

import (
	"math/rand/v2"
	"sync/atomic"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/hazard"
	"github.com/doorbell/doorbell/sass"
)

// An orderly grid may run its next blocks as a draft: on all workers at once, each with hooks of its own. The draft is
// kept if it has done just what the blocks would have done in turn. Otherwise it is undone, and they run in turn.
//
// Which blocks make up a draft, and whether it is kept, never depend on the workers. So results do not either.

// A Drafter stands for all the hooks of a grid.
type Drafter interface {
	// Limit says how many blocks may make up the next draft. It is 0 if there can be no more.
	// If inOrder, one worker must run them all.
	Limit(g *Grid) (blocks uint64, inOrder bool)
	Begin(blocks uint64, workers int) Draft
}

// A Draft is the hooks' side of one. The workers may call any of its methods at once, but for Merges and End.
type Draft interface {
	// Join gives a worker's copy of the grid its Hooks and Values.
	Join(worker int, copied *Grid)
	// Spoil says that the draft cannot be kept.
	Spoil()
	Spoilt() bool
	// Merge holds one worker's blocks against all the others, once they have ended. Merges says how much work that is.
	Merge(worker int)
	Merges() (pages int)
	// End undoes the draft's stores, unless it keeps them.
	End() Outcome
}

// An Outcome is how a draft ends.
type Outcome uint8

// The outcomes.
const (
	Kept Outcome = iota
	Discarded
	// Again discards a draft, whose blocks may do better in the next.
	Again
)

// These amounts of work are in warp instructions.
const (
	// draftWork takes a worker some tens of milliseconds, and 64 of them about one.
	draftWork = 1 << 24
	// A draft of long blocks may do up to longDraftWork, so as to have enoughBlocks for all the workers.
	longDraftWork = 1 << 26
	enoughBlocks  = 64
	// A draft is discarded past these, since its blocks may be waiting for something.
	maxBlockWork = 1 << 25
	maxDraftWork = 1 << 28
	// helperWork pays for waking a worker.
	helperWork = 1 << 14
	// reductionWork is what it costs to put off one lane's reduction.
	reductionWork = 8
)

const (
	// A grid of manyBlocks can afford to run the first alone, to see how long they are.
	manyBlocks = 256
	// helperMerges pay for waking the workers again.
	helperMerges = 1 << 9
)

// programDrafts is what is known of a kernel's drafts.
type programDrafts struct {
	possible bool
	// blockWork is the mean of the blocks of the latest draft or launch, or 0.
	blockWork uint64
}

// drafting is a grid's state of drafts.
type drafting struct {
	// draft is set in a worker's copy of the grid.
	draft Draft
	// Terse, which [Draft.Join] may set there, leaves out the signal [warp.Converge], and the read before each store.
	// The hooks then hear of a store before its addresses are checked, and cannot ask what it changes.
	Terse bool
	// draftsOver says that the grid's other blocks run in turn.
	draftsOver bool
	// abandoned is the longest block that a draft has given up on, which is the likeliest to hang.
	abandoned abandonment
}

// An abandonment is where a block was when its draft was spoilt, and how much it had done. That is 0 for no block.
type abandonment struct {
	site  hw.Site
	index uint64
	work  int
}

// A scribe is a worker's state in drafts.
type scribe struct {
	grid   *Grid // This is its copy.
	block  *Block
	random rand.PCG
	// reductions are those that it has put off, and claims say which blocks made them.
	reductions []reduction
	claims     []claim
	abandoned  abandonment
}

// A plan is the blocks of one draft, which the workers claim a few at a time.
type plan struct {
	Draft
	workers uint64
	// The blocks from next to before end are unclaimed. No worker claims fewer than least.
	end, least uint64
	next, work atomic.Uint64
}

// suitsDrafts reports false for a kernel that changes what only the executor or the limiter knows.
func (g *Grid) suitsDrafts(ops []hazard.Op) bool {
	var function hw.Code
	for i := range ops {
		op := &ops[i]
		if !function.Contains(op.PC, 1) {
			function, _ = g.executor.Memory.Code(op.PC)
		}
		allocates := function.Layout != nil && function.Layout.Role != 0
		if allocates || op.Opcode == sass.UGETNEXTWORKID {
			return false
		}
	}
	return true
}

// runDrafts is a slice of drafts. It reports false if it has kept none.
func (g *Grid) runDrafts() (state State, drafted bool) {
	if g.Drafter == nil || !g.program.drafts.possible || g.AwaitsPrimary || g.Cluster.Count() > 0 {
		return Running, false
	}
	g.sliceStart = g.executor.cyclesOf(g.executor.Clock()) + 1
	for g.spent = 0; !g.draftsOver && g.spent < orderlySlice && g.finished < g.blocks; {
		blocks, inOrder := g.Drafter.Limit(g)
		outcome := Discarded
		if blocks > 0 {
			outcome = g.runDraft(min(blocks, g.draftBlocks()), inOrder)
		}
		g.draftsOver = g.draftsOver || outcome == Discarded
		drafted = drafted || outcome == Kept
	}
	if drafted && g.finished == g.blocks {
		return Done, true
	}
	return Running, drafted
}

// LikelyWork is how many instructions the grid issues if its blocks are like the kernel's latest. It is 0 at first.
func (g *Grid) LikelyWork() uint64 { return g.program.drafts.blockWork * min(g.blocks, maxDraftWork) }

// draftBlocks is how many blocks the next draft should have.
func (g *Grid) draftBlocks() uint64 {
	left, each := g.blocks-g.finished, g.program.drafts.blockWork
	if each == 0 || g.finished == 0 && left >= manyBlocks {
		return 1
	}
	blocks := max(draftWork/each, min(enoughBlocks, longDraftWork/each), 1)
	// Equal drafts leave no short one for the end.
	drafts := (left + blocks - 1) / blocks
	return (left + drafts - 1) / drafts
}

func (g *Grid) runDraft(blocks uint64, inOrder bool) Outcome {
	e, each := g.executor, max(g.program.drafts.blockWork, 1)
	if left := g.workUntilHot(); left >= 0 && uint64(left) <= blocks*each {
		g.program.heatUp()
	}
	workers := int(min(uint64(e.Workers), blocks, 1+blocks*each/helperWork))
	if inOrder {
		workers = 1
	}
	p := &plan{Draft: g.Drafter.Begin(blocks, workers), workers: uint64(workers), end: g.finished + blocks}
	p.least = helperWork/8/each + 1
	p.next.Store(g.finished)
	g.each(workers, func(i int, w *worker) { w.runPlan(g, p, i) })
	switch {
	case p.Spoilt():
	case p.Merges() >= helperMerges:
		g.each(workers, func(i int, _ *worker) { p.Merge(i) })
	default:
		for i := range workers {
			p.Merge(i)
		}
	}
	outcome := p.End()
	if outcome == Kept {
		g.keep(p, blocks)
	}
	for _, w := range e.workers[:workers] {
		w.grid, w.instructions = nil, 0
		if w.scribe.abandoned.work > g.abandoned.work {
			g.abandoned = w.scribe.abandoned
		}
	}
	return outcome
}

func (g *Grid) each(workers int, job func(int, *worker)) {
	if workers == 1 {
		job(0, g.executor.worker(0))
	} else {
		g.together(workers, job)
	}
}

// keep counts the blocks of a draft as done.
func (g *Grid) keep(p *plan, blocks uint64) {
	crew, work := g.executor.workers[:p.workers], p.work.Load()
	for _, w := range crew {
		g.collect(w, nil)
	}
	g.started += blocks
	g.finished += blocks
	g.spent += int(work)
	g.program.work += int(work)
	g.program.drafts.blockWork = work/blocks + 1
	// Reductions are made by one worker, and far more slowly than generated code makes them.
	g.draftsOver = 2*uint64(reduce(crew))*reductionWork > work
}

// claim takes some blocks. Claims shrink towards the end, so that the workers finish together.
func (p *plan) claim() (first, end uint64) {
	left := p.end - min(p.next.Load(), p.end)
	blocks := max(left/(2*p.workers), p.least)
	end = p.next.Add(blocks)
	return end - blocks, min(end, p.end)
}

// runPlan is one worker's share of a draft.
func (w *worker) runPlan(g *Grid, p *plan, number int) {
	w.scribe.copyGrid(g, p, number)
	w.attach(w.scribe.grid)
	for first, end := p.claim(); first < end && !p.Spoilt(); first, end = p.claim() {
		s, reductions := &w.scribe, len(w.scribe.reductions)
		for index := first; index < end && !p.Spoilt(); index++ {
			w.draftBlock(p, index)
		}
		s.claims = append(s.claims, claim{first, s.reductions[reductions:]})
	}
	w.tellWork(p)
}

func (w *worker) tellWork(p *plan) {
	if p.work.Add(uint64(w.work)) > maxDraftWork {
		p.Spoil()
	}
	w.lifetime += w.work
	w.work = 0
}

// copyGrid gives the scribe a grid of its own, which is like g but for its hooks.
func (s *scribe) copyGrid(g *Grid, p *plan, number int) {
	if s.grid == nil {
		s.grid = new(Grid)
	}
	own, hooks := s.grid, s.grid.Hooks[:0]
	own.Launch, own.Hooks = g.Launch, hooks
	own.executor, own.program = g.executor, g.program
	own.layout, own.values = g.layout, g.values
	own.style, own.bankMemory = g.style, g.bankMemory
	own.sliceStart, own.draft = g.sliceStart, p.Draft
	if g.random != nil {
		own.random = rand.New(&s.random)
	}
	p.Join(number, own)
	own.values.Checker = own.Values
	own.sortHooks()
	s.reductions, s.claims = s.reductions[:0], s.claims[:0]
	s.abandoned = abandonment{}
}

// draftBlock runs a block to its end, unless the draft is spoilt. A seed varies only the order of its own warps.
func (w *worker) draftBlock(p *plan, index uint64) {
	s := &w.scribe
	if s.block == nil {
		s.block = &Block{grid: s.grid}
	}
	b := s.block
	s.random.Seed(w.executor.Seed, index)
	b.start(index, s.grid.inTurn(index))
	for work := 0; !b.Done(); {
		before := w.work
		err := w.turn(b, claimWork)
		work += w.work - before
		if w.work > longestTurn {
			w.tellWork(p)
		}
		if err != nil || work > maxBlockWork {
			p.Spoil()
		}
		if err != nil || !b.Done() && p.Spoilt() {
			if err == nil {
				s.abandoned = abandonment{b.Position(), index, work}
			}
			s.block = nil // Only a block that has ended can start again.
			return
		}
	}
}
