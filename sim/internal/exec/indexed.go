package exec

import (
	"slices"

	arrays "github.com/doorbell/doorbell/internal/layout"
	"github.com/doorbell/doorbell/sass"
)

// IsIndexed reports whether an instruction uses local or constant memory at an address that may differ between lanes.
func IsIndexed(in *sass.Inst) bool {
	if in.Op != sass.LDC && in.Op != sass.LDL && in.Op != sass.STL {
		return false
	}
	return slices.ContainsFunc(in.Src(), func(o sass.Operand) bool {
		onStack := o.Kind == sass.Mem && o.Reg == arrays.StackPointer
		return (o.Kind == sass.Mem || o.Kind == sass.Const) && o.Reg != sass.Zero && !onStack
	})
}

func (g *Grid) wantsIndices() bool {
	return slices.ContainsFunc(g.accessHooks, func(h Hook) bool { return h.Wants()&Indices != 0 })
}
