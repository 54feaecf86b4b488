package exec

import (
	"math"
	"sync/atomic"
	"unsafe"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A stage is one kind of a segment's code. Where the scheduler would only send
// a gang straight on, stages are linked, and machine code does that by itself.
type stage struct {
	vec.Stage
	segment *segment
	// A cold stage is in plain Go for now. It counts the warps that have run it.
	cold     bool
	coldRuns atomic.Int32
	// fitting is set in a hot program.
	fitting *fitting
}

func newStage(s *segment, code vec.Code) *stage {
	return &stage{Stage: vec.Stage{Code: code, Entry: code.Entry(), Cost: uint32(s.length)}, segment: s}
}

// stage returns the stage that is running, or that ran last.
func (w *worker) stage() *stage { return (*stage)(unsafe.Pointer(w.Running())) }

// segment returns the segment that is running, or that ran last.
func (w *worker) segment() *segment { return w.stage().segment }

// A link's rank is its target's address, which must be below that of any other gang.
// Links through a block barrier rank above all others, and only a whole block takes them.
const (
	barrierRank = math.MaxUint64 - 1
	anyRank     = math.MaxUint64
)

// link joins a segment's new stage to those before and after it.
func (p *program) link(s *segment, f flavour, kind fullness) {
	if p.stepped || p.tracked || s.stages[f][kind].Load().cold {
		return
	}
	for _, from := range append(s.before[:len(s.before):len(s.before)], s) {
		join := func(outcome int, to *segment, rank uint64) {
			source, target := from.stages[f][kind].Load(), to.stages[f][kind].Load()
			if source != nil && target != nil && !from.polls && !to.polls {
				source.Link(outcome, &target.Stage, rank)
			}
		}
		join(vec.NoLane, from.next, uint64(from.next.addr))
		switch e := &from.exit; {
		case e.kind == branching && !e.call:
			join(vec.EveryLane, from.target, uint64(from.target.addr))
		case e.kind == arriving && e.arrival.plain(p.barriers):
			join(vec.EveryLane, from.next, barrierRank)
		}
	}
}

// allowLinks sets how far a gang may follow links before it returns to the scheduler.
func (w *worker) allowLinks(b *Block, warps uint32) {
	w.Budget, w.Bound = 0, barrierRank
	if w.roundLeft > 0 && b.polled&warps == 0 && b.grid.random == nil {
		w.Budget = uint32(w.roundLeft)
	}
	if n := len(b.ready); n > 0 {
		w.Bound = uint64(b.ready[n-1].at.addr)
	} else if b.passesBarriers(warps) && !b.values.WantsBarrier() {
		w.Bound = anyRank
	}
}
