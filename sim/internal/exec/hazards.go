package exec

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/flow"
	"github.com/doorbell/doorbell/internal/hazard"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// prove has the program run untracked if no path through it has a hazard.
func (p *program) prove(g *Grid) {
	m := g.executor.Memory
	code := &flow.Memory{Arch: g.executor.GPU.Arch, Fetch: m.Fetch, Banks: g.Banks, MayCall: g.mayCall}
	if function, named := m.Code(g.Program); named {
		const most = 1 << 16 // The name may cover much that the kernel never reaches.
		code.Expected = int(min(function.Size/sass.WordSize, most))
	}
	proved, graph, ops := hazard.Prove(code, g.Program)
	p.makeRoom(ops)
	if p.followsValues {
		p.values = g.Values.NewKernel(g.Program, graph, ops, int(p.frameRegisters))
	}
	p.tracked = !proved
	if p.tracked {
		return
	}
	// The proof holds for these bytes only.
	room := make([]byte, len(ops)*sass.WordSize)
	for _, b := range graph.Blocks {
		n := len(p.fetched)
		if n == 0 || p.fetched[n-1].addr+hw.VA(len(p.fetched[n-1].bytes)) != b.Address {
			p.fetched = append(p.fetched, span{b.Address, room[:0]})
		}
		last, size := &p.fetched[len(p.fetched)-1], (b.End-b.Start)*sass.WordSize
		last.bytes = append(last.bytes, m.Fetch(b.Address)[:size]...)
		room = room[size:]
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
