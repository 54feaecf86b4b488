package bounds

import (
	"fmt"
	"math/bits"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/layout"
	"github.com/doorbell/doorbell/sim/internal/check/report"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// checkTensor holds a row of a tensor copy to the argument or the buffer in which its tensor starts.
// A map that is larger than those would otherwise reach their neighbours unseen.
func (g *Limiter) checkTensor(u *exec.Use) hw.Range {
	lane := bits.TrailingZeros32(u.Lanes)
	addr := u.Extent.Base + hw.VA(u.Offsets[lane])
	var meant hw.Range
	for _, p := range g.pointers {
		if p.Base == u.Tensor && p.Size > meant.Size {
			meant = hw.Range{Base: p.Base, Size: p.Size}
		}
	}
	if meant.Size == 0 && !u.Extent.Contains(u.Tensor, 1) {
		meant, _, _ = g.space.Buffer(u.Tensor)
	}
	if meant.Size > 0 && !meant.Contains(addr, u.Size) {
		t := trial{Limiter: g, Use: u}
		g.reportUse(u, lane, meant.Base, func() layout.Array { return t.name(meant) })
	}
	return hw.Range{}
}

// Overhang implements [exec.Limiter]. It only warns, since the bytes may be padding.
func (g *Limiter) Overhang(at exec.Where, changed hw.Range) {
	thread := at.Warp*vec.Lanes + bits.TrailingZeros32(at.Lanes)
	party := report.Thread("store", g.qmd.Program, at.PC, g.qmd.Shape, at.Block.Index, thread)
	g.findings.Add(hw.ErrOverhang, party, report.Party{}, changed.Base, func(_, _ string) string {
		const format = "a tensor store overwrites %d bytes past the end of a row, since a card writes whole 16 bytes: %s"
		return fmt.Sprintf(format, changed.Size, g.space.Describe(changed.Base, g.kernel.Base))
	})
}
