package exec

import (
	"bytes"
	"sync/atomic"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// flavour is a kind of code for a segment.
type flavour uint8

const (
	plain flavour = iota
	// watched code reports every load and store.
	watched
	// partlyWatched is the first of the flavours that leave some out: see [Block.Unwatch].
	partlyWatched
	flavours = partlyWatched + 3
)

// fullness says whether all 32 lanes run, in which case the code needs no masks.
type fullness uint8

const (
	whole fullness = iota
	partial
	fullnesses
)

// A segment is a straight run of instructions, of which only the last may redirect a warp.
type segment struct {
	addr   hw.VA
	stages [flavours][fullnesses]atomic.Pointer[stage]
	// general are the stages from before the program was hot.
	general [flavours][fullnesses]*stage
	// before are the segments that lead straight here.
	before []*segment
	// callable says that a function is known to start here.
	callable atomic.Bool
	// pieces is nil until a warp brings undefined values here.
	pieces atomic.Pointer[pieces]

	// The rest is set once, before any code.
	words         []byte
	length        int
	polls, yields bool
	exit          exit
	next, target  *segment
	// instructions are kept where the program is stepped or tracked.
	instructions []*Instruction
}

// last is the address of the last instruction.
func (s *segment) last() hw.VA { return s.addr + hw.VA(len(s.words)-sass.WordSize) }

// segmentAt finds the target of an indirect branch.
func (w *worker) segmentAt(addr hw.VA) *segment {
	cached := &w.targets[addr/sass.WordSize%hw.VA(len(w.targets))]
	if *cached != nil && (*cached).addr == addr {
		return *cached
	}
	if w.knownTargets[addr] == nil {
		w.executor.building.Lock()
		w.knownTargets[addr] = w.grid.program.at(addr)
		w.executor.building.Unlock()
	}
	*cached = w.knownTargets[addr]
	return *cached
}

// decode makes sure that a segment's length, exit and instructions are known.
func (w *worker) decode(s *segment, warps uint32) (err error) {
	kind := fullness(w.block.partial >> firstOf(warps) & 1)
	if s.stages[w.flavour][kind].Load() == nil {
		_, err = w.compile(s, kind, warps, nil)
	}
	return err
}

// compile makes one kind of a segment's code, in the place of a cold stage if there is one.
// An error is blamed on the first of the warps.
func (w *worker) compile(s *segment, kind fullness, warps uint32, cold *stage) (*stage, error) {
	e, p := w.executor, w.grid.program
	e.building.Lock()
	defer e.building.Unlock()
	slot := &s.stages[w.flavour][kind]
	if made := slot.Load(); made != cold {
		return made, nil
	}
	l, err := p.lowerSegment(e.Memory, s, w.flavour, kind)
	if err != nil {
		first := firstOf(warps)
		return nil, w.block.located(err, first, firstOf(w.block.Lanes(first)), s.addr)
	}
	l.Discard(p.deadAfter(s.last(), s.exit.collective))
	if p.ahead {
		l.WatchWholeLoads() // A card serves every lane of a load, whether or not its value is used.
	}
	var made *stage
	switch {
	case p.hot && (w.flavour == plain || p.followsValues):
		made = e.startFitting(s, w.flavour, kind, l.Finish())
	case cold == nil && w.grid.startsCold():
		made = newStage(s, vec.Portable(l.Finish(), kind == whole))
		made.cold = true
		l.Release()
	default:
		made = newStage(s, e.compiler.Compile(l.Finish(), kind == whole))
		l.Release()
	}
	slot.Store(made)
	p.link(s, w.flavour, kind)
	return made, nil
}

// lowerSegment turns a segment into primitives. The first call also finds where the segment ends and leads.
func (p *program) lowerSegment(m Memory, s *segment, f flavour, kind fullness) (*lowering, error) {
	if s.words != nil {
		return p.lower(s.addr, s.words, f, kind, false)
	}
	words, cached := p.fetch(m, s.addr)
	l, err := p.lower(s.addr, words, f, kind, true)
	words = words[:l.length*sass.WordSize]
	if !cached {
		words = bytes.Clone(words)
	}
	if err != nil && l.length > 0 {
		// The bad instruction starts the next segment, since a warp may exit before it gets there.
		l, err = p.lower(s.addr, words, f, kind, false)
	}
	if err != nil {
		return nil, err
	}
	s.words, s.length = words, l.length
	p.reached = append(p.reached, s)
	p.reachedLength += s.length
	s.polls, s.yields = l.Polls || l.yields, l.yields
	s.exit, s.instructions = l.exit, l.instructions
	s.next = p.at(s.addr + hw.VA(len(words)))
	s.next.before = append(s.next.before, s)
	if l.exit.kind == branching {
		s.target = p.at(l.exit.target)
		s.target.before = append(s.target.before, s)
		s.polls = s.polls || s.target == s && s.length == 1
	}
	if !cached {
		p.fetched = append(p.fetched, span{s.addr, words})
	}
	return l, nil
}

// exit is how a segment ends. The segment's code marks the lanes that take the exit, and the others go on to the next.
type exit struct {
	kind exitKind
	// target is where a branch leads, or what a call adds to its pointer.
	target hw.VA
	// call marks a call or a return.
	call bool
	// enters marks a call alone.
	enters bool
	// collective marks the start or the end of a few instructions that ptxas repeats, with the same
	// registers, wherever lanes may meet. All the lanes run one copy, and then each goes back to its own.
	collective bool
	// skippable marks a BSYNC with no condition, which lanes need not run just to be counted.
	skippable bool
	// barrier is a convergence barrier's number.
	barrier uint8
	// quads says that activating wakes each group of four lanes of which the barrier names any.
	quads bool
	// arrival describes a block barrier.
	arrival arrival
	// pendingGroups is how many groups of wgmma a wait leaves in flight.
	pendingGroups uint8
	registers     registerChange
}

type exitKind uint8

const (
	falling   exitKind = iota // the segment is only cut short
	branching                 // to the target
	jumping                   // to each lane's own address
	exiting
	breaking   // out of a convergence barrier
	converging // BSYNC, with lanes still missing
	syncing    // WARPSYNC, likewise
	triggering // PREEXIT
	arriving   // BAR
	committing // a wgmma that closes its group
	awaiting   // the wait for such groups
	resizing   // USETMAXREG
	activating // BMOV to the active lanes
)
