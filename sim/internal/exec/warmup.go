package exec

import (
	"math/bits"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// Making machine code takes as long as a few dozen warps take in plain Go. So in a small launch each stage starts
// cold, in plain Go, and gets machine code once enough warps have run it.

// startsCold reports whether the grid is too small to be sure that a stage will warm up.
// The code of a checker or of the cycle model has so many primitives that it never starts cold.
func (g *Grid) startsCold() bool {
	if g.orderly || g.Stepped {
		return false
	}
	warps := (g.Block.Count() + vec.Lanes - 1) / vec.Lanes
	return g.Grid.Count() < uint64(g.executor.coldWarps)/warps
}

// warmsUp counts some warps that are about to run a cold stage, and reports whether it should be replaced first.
func (w *worker) warmsUp(st *stage, warps uint32) bool {
	return int(st.coldRuns.Add(int32(bits.OnesCount32(warps)))) >= w.executor.coldWarps || !w.grid.startsCold()
}
