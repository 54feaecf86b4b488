package exec

import (
	"errors"
	"sync"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/check/undefined"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// This file runs a segment for one warp that holds undefined values, a piece at a time.

// A piece is a part of a segment, up to before end. It has either a trace or a stage.
type piece struct {
	end   hw.VA
	trace *undefined.Trace
	stage *stage
	// dead tells the slots that nothing reads after it.
	dead func(vec.Slot) bool
	// speculates says that it loads words which it then discards, and of which the hooks do not hear.
	speculates bool
}

// A pieceStart is where and how a warp enters a piece. If issued, the hooks already know that it runs the segment.
type pieceStart struct {
	addr    hw.VA
	flavour flavour
	kind    fullness
	issued  bool
}

// A piecePlan asks for a piece that goes no further than limit. A clean one names no tainted register.
type piecePlan struct {
	pieceStart
	limit hw.VA
	clean bool
	// divided says that the tainted registers have chosen its bounds, so the hooks' view must not depend on those.
	divided bool
}

// A route is what the choice of the next piece depends on.
type route struct {
	pieceStart
	tainted undefined.Registers
	// undivided asks for the longest trace.
	undivided bool
}

// pieces are those that have been made of one segment.
type pieces struct {
	outline undefined.Outline
	// mu guards the maps. A worker needs it only for a route that it has not taken lately.
	mu     sync.Mutex
	made   map[piecePlan]*piece
	chosen map[route]*piece
}

// A choice is the piece that a route of a segment has led to.
type choice struct {
	segment *segment
	route
	piece *piece
}

// maxRoutes bounds the code for a segment whose tainted registers keep changing. Further routes trace all of it.
const maxRoutes = 256

// carry runs a segment for a warp that holds undefined values.
func (w *worker) carry(s *segment, i int) error {
	values := &w.block.values
	for at := w.startPieces(s.addr, i); at.addr <= s.last(); at.issued = true {
		next, err := w.choosePiece(s, at, i)
		if err != nil {
			return err
		}
		if next.trace != nil {
			err = w.tracer.Run(next.trace, w.Machine, values, i)
		} else {
			err = w.runClean(next, i)
		}
		if err != nil && errors.Is(err, undefined.ErrNoticed) {
			return w.restart(s, i)
		}
		if err != nil {
			return err
		}
		at.addr = next.end
	}
	return nil
}

// restart traces the rest of a segment for a warp that has just abandoned generated code.
func (w *worker) restart(s *segment, i int) error {
	values := &w.block.values
	at := w.startPieces(values.Restart, i)
	for at.issued = true; at.addr <= s.last(); {
		next, err := w.follow(s, route{pieceStart: at, undivided: true})
		if err == nil {
			err = w.tracer.Run(next.trace, w.Machine, values, i)
		}
		if err != nil {
			return err
		}
		at.addr = next.end
	}
	return nil
}

func (w *worker) startPieces(addr hw.VA, i int) pieceStart {
	w.Bound = 0 // The other warps of the gang must not follow a link without this one.
	return pieceStart{addr: addr, flavour: w.flavour, kind: fullness(w.block.partial >> i & 1)}
}

// runClean runs a piece's stage in the place of its segment's.
func (w *worker) runClean(clean *piece, i int) error {
	segmentStage := w.Stage
	w.Stage = &clean.stage.Stage
	err := clean.stage.Code.Run(w.Machine, 1<<i)
	w.Stage = segmentStage
	if err == nil {
		w.block.values.Tidy(i, clean.dead)
	}
	return err
}

// choosePiece finds or makes the piece that suits a warp's tainted registers.
func (w *worker) choosePiece(s *segment, at pieceStart, i int) (*piece, error) {
	all := w.grid.program.piecesOf(s)
	tainted, mayDivide := w.block.values.TaintedIn(&all.outline, i)
	if !mayDivide {
		return w.follow(s, route{pieceStart: at, undivided: true})
	}
	return w.follow(s, route{pieceStart: at, tainted: tainted})
}

// follow gives the piece that a route leads to.
func (w *worker) follow(s *segment, r route) (*piece, error) {
	const golden = 0x9e3779b97f4a7c15
	hash := uint64(r.addr) + uint64(r.kind)
	for _, word := range &r.tainted {
		hash = (hash ^ word) * golden
	}
	if w.choices == nil {
		w.choices = new([256]choice)
	}
	recent := &w.choices[hash>>32%uint64(len(w.choices))]
	if recent.segment == s && recent.route == r {
		return recent.piece, nil
	}
	chosen, err := w.choose(s, r)
	if err == nil {
		*recent = choice{s, r, chosen}
	}
	return chosen, err
}

func (w *worker) choose(s *segment, r route) (*piece, error) {
	all := w.grid.program.piecesOf(s)
	all.mu.Lock()
	defer all.mu.Unlock()
	if chosen := all.chosen[r]; chosen != nil {
		return chosen, nil
	}
	if r.undivided || len(all.chosen) == maxRoutes {
		return w.traceRest(s, r.pieceStart)
	}
	made, err := w.pieceFor(s, r)
	if err == nil {
		all.chosen[r] = made
	}
	return made, err
}

// pieceFor divides the segment where a route's tainted registers suggest.
func (w *worker) pieceFor(s *segment, r route) (*piece, error) {
	end, clean := w.grid.program.piecesOf(s).outline.Next(int(r.addr-s.addr)/sass.WordSize, r.tainted)
	plan := piecePlan{pieceStart: r.pieceStart, limit: s.addr + hw.VA(end*sass.WordSize), clean: clean}
	plan.divided = plan.addr != s.addr || plan.limit != s.next.addr
	// A load is seen to be speculative only if it stays in one piece with the select that discards it.
	for at := (pieceStart{addr: s.addr, flavour: r.flavour, kind: r.kind}); plan.divided && at.addr <= s.last(); {
		undivided, err := w.traceRest(s, at)
		if err != nil {
			return nil, err
		}
		if undivided.speculates {
			return w.traceRest(s, r.pieceStart)
		}
		at.addr, at.issued = undivided.end, true
	}
	return w.piece(s, plan)
}

// traceRest gives the longest trace from some instruction on.
func (w *worker) traceRest(s *segment, at pieceStart) (*piece, error) {
	return w.piece(s, piecePlan{pieceStart: at, limit: s.next.addr})
}

func (p *program) piecesOf(s *segment) *pieces {
	if all := s.pieces.Load(); all != nil {
		return all
	}
	all := &pieces{made: map[piecePlan]*piece{}, chosen: map[route]*piece{}}
	var in sass.Inst
	for offset := 0; offset < len(s.words); offset += sass.WordSize {
		_ = in.Decode(p.arch, sass.ReadWord(s.words[offset:])) // A segment holds only words that have been decoded.
		all.outline.Add(&in)
	}
	s.pieces.CompareAndSwap(nil, all)
	return s.pieces.Load()
}

// piece finds or makes a piece.
func (w *worker) piece(s *segment, plan piecePlan) (*piece, error) {
	p := w.grid.program
	all := p.piecesOf(s)
	if known := all.made[plan]; known != nil {
		return known, nil
	}
	w.executor.building.Lock()
	defer w.executor.building.Unlock()
	l, err := p.lowerPiece(s, plan)
	if err != nil {
		return nil, err
	}
	made := &piece{end: l.addr + sass.WordSize, dead: p.deadAfter(l.addr, s.exit.collective)}
	if plan.divided {
		l.WatchWholeLoads()
	}
	if plan.clean {
		l.Discard(made.dead)
		code := w.executor.compiler.Compile(l.Finish(), plan.kind == whole)
		l.Release()
		made.stage = &stage{Stage: vec.Stage{Code: code}, segment: s}
	} else {
		made.trace = l.values.Trace(made.dead)
		made.speculates = l.Narrowed()
	}
	all.made[plan] = made
	return made, nil
}

func (p *program) lowerPiece(s *segment, plan piecePlan) (*lowering, error) {
	l := p.newLowering(plan.flavour, plan.kind)
	if plan.clean {
		l.values = p.values.Notice(l.Builder, plan.addr)
	} else {
		l.values = p.values.Follow(l.Builder, plan.addr)
	}
	if plan.issued {
		l.length = 1 // Only a lowering's first instruction reports the issue.
	}
	for l.addr = plan.addr; ; l.addr += sass.WordSize {
		if err := l.instruction(s.words[l.addr-s.addr:]); err != nil {
			return nil, err
		}
		l.length++
		next := l.addr + sass.WordSize
		if next == plan.limit || l.Len() >= p.opsLimit || !plan.clean && p.values.StartsBlock(next) {
			l.settle()
			return l, nil
		}
	}
}
