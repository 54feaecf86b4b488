package exec

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass/flow"
	"github.com/doorbell/doorbell/sass/hazard"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// prove reports whether no path through the program has a hazard, so that it can run untracked.
func (p *program) prove(g *Grid) bool {
	e := g.executor
	proved, _, _ := hazard.Prove(&flow.Memory{Arch: e.GPU.Arch, Fetch: e.Memory.Fetch, Banks: g.Banks}, g.Program)
	return proved
}

func (b *Block) resetTrackers() {
	for w := range b.warps {
		if b.warps[w].tracker == nil {
			b.warps[w].tracker = new(hazard.Tracker)
		}
		b.warps[w].tracker.Reset()
	}
}

// track stops a warp that is about to issue an instruction too soon. Each segment of tracked code is one instruction.
func (w *worker) track(s *segment, warps uint32) error {
	if err := w.decode(s, warps); err != nil {
		return err
	}
	b, in := w.block, s.first
	for i := range vec.EachLane(warps) {
		if f := b.warps[i].tracker.Issue(in.Hazard, b.Lanes(i), in.Passing(b, i)); f != nil {
			return b.fault(hw.ErrHazard, f.Describe(b.grid.Program), i, firstOf(b.Lanes(i)), s.addr)
		}
	}
	return nil
}
