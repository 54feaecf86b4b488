// Package illegal knows some instructions that NVIDIA's disassembler prints, but that a card refuses with a fault.
// The list is not complete. Package precedent has the opposite one, of what a card is sure to accept.
package illegal

import (
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/sass"
)

// Fault returns the trap that a card raises when a warp reaches in, whatever its guard. It is nil for most.
func Fault(in *sass.Inst) *hw.Fault {
	why := reason(in)
	if why == "" {
		return nil
	}
	copied := *in // So in need not lie on the heap.
	return &hw.Fault{Kind: hw.ErrTrap, Detail: fmt.Sprintf("illegal instruction %v: %s", &copied, why)}
}

// reason has rules that explain each refusal by an H100. ptxas breaks none of them, on any target.
func reason(in *sass.Inst) string {
	switch in.Op {
	case sass.HADD2, sass.HMUL2, sass.HFMA2, sass.HSET2, sass.HSETP2, sass.HMNMX2, sass.VHMNMX:
		if in.Has(sass.ModBF16V2) && in.Which(mod.FTZ, mod.SAT) != "" {
			return "bfloat16 arithmetic has no .FTZ or .SAT"
		}
		converts := in.Op == sass.HADD2 && in.Has(sass.ModF32) && in.Arch().Has(feature.HalfWidening)
		if converts && !in.Src()[0].IsZero() {
			return "it only converts, so its first source must be -RZ"
		}
	case sass.VIMNMX, sass.VIMNMX3, sass.VIADDMNMX:
		if in.Has(mod.RELU) && in.Which(sass.ModU32, sass.ModU16x2, "U8x4") != "" {
			return ".RELU needs a signed type"
		}
	case sass.ATOM, sass.ATOMG, sass.RED, sass.REDG:
		if in.Which("LU", "CONSTANT", "MMIO") != "" {
			return "an atomic has no .LU, .CONSTANT or .MMIO"
		}
	case sass.LD, sass.ST, sass.STG:
		if in.Has("CONSTANT") {
			return "only a load from global memory has .CONSTANT"
		}
	}
	return ""
}
