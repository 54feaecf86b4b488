package exec

import (
	"slices"

	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
)

// A blockClaim is the blocks from first to before end, which one worker has undertaken to start.
// The grid's lock is taken once for each claim, so the claims of many workers must be large.
type blockClaim struct{ first, end uint64 }

func (c blockClaim) size() uint64 { return c.end - c.first }

const (
	// claimWork is the least that a worker takes at once, if so many blocks may be resident.
	claimWork = 1 << 15
	maxClaim  = 128
)

// room is how many more blocks could start now.
func (g *Grid) room() int {
	resident := min(g.started-g.finished, uint64(g.Resident))
	return int(min(g.blocks-g.started, uint64(g.Resident)-resident))
}

// claimsFreely reports whether claims may pass what a card holds at once. That would let a block wait for one
// that a card would not have started, so the kernel must have no way to wait.
func (g *Grid) claimsFreely() bool { return g.parallel && g.program.independent && !g.blocksWait }

// takeClaim gives a worker some blocks that have not started, or none if there is no room.
// A claim counts as resident, which keeps blocks starting in order.
func (g *Grid) takeClaim() blockClaim {
	size := g.claimSize()
	if len(g.returned) > 0 {
		rest := &g.returned[0]
		c := blockClaim{rest.first, rest.first + min(size, rest.size())}
		rest.first = c.end
		if rest.size() == 0 {
			g.returned = slices.Delete(g.returned, 0, 1)
		}
		g.started += c.size()
		return c
	}
	first := g.started
	if first >= g.firstWave {
		first += g.cancelled
	} else if !g.claimsFreely() {
		size = min(size, g.firstWave-first)
	}
	g.started += size
	return blockClaim{first, first + size}
}

func (g *Grid) claimSize() uint64 {
	room, parts := g.room(), 2*g.executor.Workers
	if g.orderly { // Its order must not depend on the workers.
		parts = 2
	}
	switch {
	case g.blockWork == 0 || g.admit:
		return uint64(min(room, 1))
	case !g.claimsFreely():
		return uint64(min(claimWork/g.blockWork+1, maxClaim, (room+parts-1)/parts))
	}
	// Claims shrink towards the end of the slice and of the grid, so that the workers finish together.
	left := g.blocks - g.started
	ofSlice := max((g.slice-g.spent)/parts, claimWork)/g.blockWork + 1
	ofGrid := max(left/uint64(parts), uint64(min(claimWork/g.blockWork, maxClaim)), 1)
	return min(uint64(ofSlice), ofGrid, left)
}

// giveBack returns the part of a claim that has not started. Such claims are taken again before any later block.
func (g *Grid) giveBack(c blockClaim) {
	if c.size() > 0 {
		g.started -= c.size()
		g.returned = append(g.returned, c)
	}
}

// findIndependence looks through a program's code for a way to wait for another block, unless it has done so.
func (p *program) findIndependence() {
	if p.lookedForWaits || p.tracked {
		return
	}
	p.lookedForWaits = true
	var in sass.Inst
	for _, s := range p.fetched[:p.proved] {
		for word := range slices.Chunk(s.bytes, sass.WordSize) {
			if err := in.Decode(p.arch, sass.ReadWord(word)); err != nil || mayAwaitBlocks(&in) {
				return
			}
		}
	}
	p.independent = true
}

func mayAwaitBlocks(in *sass.Inst) bool {
	switch in.Op {
	case sass.ATOM, sass.ATOMG, sass.UGETNEXTWORKID, sass.PREEXIT, sass.ACQBULK:
		return true
	}
	return in.Traits().Effect == trait.Load && in.Traits().Space != trait.Shared && isStrong(in)
}
