package exec

import (
	"bytes"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/flow"
	"github.com/doorbell/doorbell/internal/hazard"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// prove has the program run untracked if no path through it has a hazard.
func (p *program) prove(g *Grid) {
	m := g.executor.Memory
	proved, graph, ops := hazard.Prove(&flow.Memory{Arch: g.executor.GPU.Arch, Fetch: m.Fetch, Banks: g.Banks}, g.Program)
	p.makeRoom(ops)
	if p.followsValues {
		p.values = g.Values.NewKernel(g.Program, graph, ops, int(p.frameRegisters))
	}
	p.tracked = !proved
	if p.tracked {
		return
	}
	// The proof holds for these bytes only.
	for _, b := range graph.Blocks {
		code := m.Fetch(b.Address)[:(b.End-b.Start)*sass.WordSize]
		if n := len(p.fetched) - 1; n >= 0 && p.fetched[n].addr+hw.VA(len(p.fetched[n].bytes)) == b.Address {
			p.fetched[n].bytes = append(p.fetched[n].bytes, code...)
		} else {
			p.fetched = append(p.fetched, span{b.Address, bytes.Clone(code)})
		}
	}
	p.proved, p.traits = len(p.fetched), traitsOf(ops)
	if p.stepped {
		p.surveyCode(graph, ops)
	}
	p.drafts.possible = g.Drafter != nil && g.suitsDrafts(ops)
	if !p.singly() {
		p.live = newLiveness(graph, ops)
	}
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
	b, in := w.block, s.instructions[0]
	for i := range vec.EachLane(warps) {
		if f := b.warps[i].tracker.Issue(in.Hazard, b.Lanes(i), in.Passing(b, i)); f != nil {
			return b.fault(hw.ErrHazard, f.Describe(b.grid.Program), i, s.addr)
		}
	}
	return nil
}
