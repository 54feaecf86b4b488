package jit

import "github.com/doorbell/doorbell/sim/internal/vec"

// This file has what the machines share for tailored programs.

// pointerCount is how many general registers keep pointers between calls.
const pointerCount = 7

// pointers says which pointer each of the machine's registers for them holds, or zero.
type pointers [pointerCount]vec.ID

// An anchor's row has three 64-bit words.
const (
	// anchorOrigin is the place in the window at which the reach starts, for an index of zero.
	anchorOrigin = 8 * iota
	// anchorLast is the last place at which it may start, and anchorHost turns such a place into a pointer.
	anchorLast
	anchorHost
)

// missAt returns the place to jump to if a guess is wrong.
func (g *generator) missAt(guess uint32) *label {
	miss, index := new(label), len(g.calls)
	g.calls = append(g.calls, vec.Miss(guess))
	g.cold = append(g.cold, func() {
		g.host.bind(miss)
		g.tailor.leaveFor(index)
	})
	return miss
}

// claimPointer gives a pointer a register, other than the one that holds keep. It takes the one that is needed last.
func (g *generator) claimPointer(id, keep vec.ID) reg {
	best, furthest := 0, vec.ID(-1)
	for i, held := range g.pointers {
		if held == 0 || len(g.values[held].uses) == 0 {
			best = i
			break
		}
		if next := g.values[held].uses[0]; held != keep && next > furthest {
			best, furthest = i, next
		}
	}
	g.evictPointer(best)
	g.pointers[best] = id
	return g.tailor.pointerReg(best)
}

func (g *generator) evictPointer(i int) {
	if id := g.pointers[i]; id != 0 && len(g.values[id].uses) > 0 && !g.values[id].owned {
		g.tailor.storePointer(g.result(id), g.tailor.pointerReg(i))
	}
	g.pointers[i] = 0
}

// evictPointers puts the pointers that only registers hold in memory.
func (g *generator) evictPointers() {
	for i := range g.pointers {
		g.evictPointer(i)
	}
}

// halfPointers brings the pointers of both halves into registers.
func (g *generator) halfPointers(op *vec.Op) (regs [2]reg) {
	for half := range regs {
		regs[half] = g.pointer(op.Args[half], op.Args[1-half])
	}
	return regs
}

func (g *generator) pointer(id, keep vec.ID) reg {
	for i, held := range g.pointers {
		if held == id {
			return g.tailor.pointerReg(i)
		}
	}
	r := g.claimPointer(id, keep)
	g.tailor.loadPointer(r, g.values[id].home)
	return r
}

// A stretch is the lanes of one piece of a direct access. Where they lie is known, so the code needs no test.
type stretch struct {
	*vec.Spread
	pointer    reg
	first, end int
}

func (g *generator) stretchOf(s *vec.Spread, pointers [2]reg, piece int) stretch {
	first := piece * g.pieceLanes()
	return stretch{s, pointers[first/vec.HalfLanes], first, first + g.pieceLanes()}
}

func (s stretch) offsets() []int32 { return s.Offsets[s.first:s.end] }

// element is the memory of one of the piece's lanes.
func (s stretch) element(i int) operand { return at(s.pointer, s.offsets()[i]) }
