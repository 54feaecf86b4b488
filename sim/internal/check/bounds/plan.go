package bounds

import (
	"fmt"
	"maps"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/flow"
	"github.com/doorbell/doorbell/internal/layout"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/check/bounds/origin"
	"github.com/doorbell/doorbell/sim/internal/check/memo"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/isa"
	"github.com/doorbell/doorbell/sim/internal/mem"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// maxNotes bounds the origins whose values a kernel's code notes, since each takes two rows of every frame.
const maxNotes = 64

// A plan is what the checker has worked out for one kernel. It is an [exec.LimiterPlan].
type plan struct {
	space     *mem.Space
	kernel    hw.Code
	hasFrames bool // The kernel has a stack pointer, and the loader has described it.
	addresses map[hw.VA]origin.Address
	// notes has the first of the two rows that hold an origin's value, and noted the origins that each instruction makes.
	notes map[origin.Origin]vec.Slot
	noted map[hw.VA][]origin.Origin
	// sites has the accesses that have been compiled.
	sites         memo.Map[hw.VA, *site]
	sharedWindows map[string]int
}

// A site is what is known of one instruction's accesses.
type site struct {
	origin.Address
	layout.Access
	// noted are the origins whose values generated code passes on, as two notes each.
	noted []origin.Origin
}

// in lists the site's arrays in one space.
func (s *site) in(space layout.Space) []layout.Array {
	first := slices.IndexFunc(s.Arrays, func(a layout.Array) bool { return a.Space == space })
	if first < 0 {
		return nil
	}
	end := first + 1
	for end < len(s.Arrays) && s.Arrays[end].Space == space {
		end++
	}
	return s.Arrays[first:end]
}

// widened reports whether an access of so many bytes may cover more than the source asks for.
// ptxas joins neighbouring accesses, and may round a load up to a size that the hardware has.
// An atomic on a half or a byte works on its whole word.
func (s *site) widened(size uint64, kind warp.AccessKind) bool {
	if kind >= warp.Atomic {
		return true
	}
	if s.Size == 0 {
		return kind == warp.Load
	}
	return size > uint64(s.Size)
}

// Plan implements [exec.Limiter].
func (g *Limiter) Plan(code *flow.Memory, firstRow vec.Slot) exec.LimiterPlan {
	p := &plan{
		space: g.space, kernel: *g.kernel, hasFrames: g.kernel.Layout != nil && !g.qmd.LocalFromZero,
		notes: map[origin.Origin]vec.Slot{}, noted: map[hw.VA][]origin.Origin{},
		sharedWindows: map[string]int{},
	}
	p.addresses = origin.Addresses(code, g.qmd.Program, len(g.pools) > 0, p.returnsBlock)
	// The order decides which origins go without, so it must not be that of a map.
	pcs := slices.Sorted(maps.Keys(p.addresses))
	for _, pc := range pcs {
		if !p.note(p.addresses[pc].Bases, firstRow) {
			delete(p.addresses, pc)
		}
	}
	for _, pc := range pcs {
		if a := p.addresses[pc]; !p.note(a.Others, firstRow) {
			a.Incomplete = true
			p.addresses[pc] = a
		}
	}
	return p
}

// note gives rows to the origins that need them, and reports whether there were enough.
func (p *plan) note(origins []origin.Origin, firstRow vec.Slot) bool {
	for _, o := range origins {
		if o.Kind == origin.Constant || p.notes[o] != 0 {
			continue
		}
		if len(p.notes) == maxNotes {
			return false
		}
		p.notes[o] = firstRow + vec.Slot(p.Rows()*vec.RowBytes)
		p.noted[o.PC] = append(p.noted[o.PC], o)
	}
	return true
}

// Rows implements [exec.LimiterPlan].
func (p *plan) Rows() int { return 2 * len(p.notes) }

// site describes the instruction at pc.
func (p *plan) site(pc hw.VA) *site { return p.sites.Get(pc, func() *site { return p.newSite(pc) }) }

func (p *plan) newSite(pc hw.VA) *site {
	s := &site{Address: p.addresses[pc]}
	if function, ok := p.space.Code(pc); ok && function.Layout != nil {
		s.Access = function.Layout.Access(uint32(pc - function.Base))
	}
	if len(s.in(layout.Global)) == 0 {
		s.noted = slices.DeleteFunc(slices.Concat(s.Bases, s.Others), func(o origin.Origin) bool { return p.notes[o] == 0 })
	}
	return s
}

// Before implements [exec.LimiterPlan]. It notes the factors of a product, which the product may overwrite,
// and the result of malloc.
func (p *plan) Before(b *warp.Builder, in *sass.Inst) {
	p.followHeap(b, in)
	if in.Traits().Space != trait.NoMemory {
		p.site(b.Instruction())
	}
	for _, o := range p.noted[b.Instruction()] {
		switch o.Kind {
		case origin.Product:
			p.setNote(b, o, isa.Source(b, &in.Src()[0], 0), isa.Source(b, &in.Src()[1], 0))
		case origin.Allocated:
			p.setNote(b, o, b.GPR(layout.FirstArgument), b.GPR(layout.FirstArgument+1))
		default:
		}
	}
}

// After implements [exec.LimiterPlan]. It notes what a load has given.
func (p *plan) After(b *warp.Builder, in *sass.Inst) {
	for _, o := range p.noted[b.Instruction()] {
		if o.Kind != origin.Product {
			loaded := &in.Dst()[o.Operand]
			p.setNote(b, o, isa.Source(b, loaded, int(o.Part)), isa.Source(b, loaded, int(o.Part)+1))
		}
	}
}

func (p *plan) setNote(b *warp.Builder, o origin.Origin, lo, hi vec.V) {
	b.SetGuardedRow(p.notes[o], lo)
	b.SetGuardedRow(p.notes[o]+vec.RowBytes, hi)
}

// Notes implements [exec.LimiterPlan].
func (p *plan) Notes(b *warp.Builder) (notes []vec.V, lanes vec.M, base [2]vec.V) {
	s := p.site(b.Instruction())
	lanes, base = b.False(), [2]vec.V{b.Const(0), b.Const(0)}
	for _, o := range s.noted {
		lo, hi := b.Row(p.notes[o]), b.Row(p.notes[o]+vec.RowBytes)
		notes = append(notes, lo, hi)
		if !slices.Contains(s.Bases, o) {
			continue
		}
		isPointer := b.Compare(vec.LtU, b.Sub(hi, b.Const(leastPointer>>32)), b.Const(uint32(pointerSpan>>32)))
		if lanes != b.False() {
			lo, hi = b.Select(isPointer, lo, base[0]), b.Select(isPointer, hi, base[1])
		}
		lanes, base = b.MaskOr(lanes, isPointer), [2]vec.V{lo, hi}
	}
	return notes, lanes, base
}

// Class implements [exec.LimiterPlan].
func (p *plan) Class(pc hw.VA) string {
	s := p.site(pc)
	if arrays := s.in(layout.Global); len(arrays) > 0 {
		return fmt.Sprint(arrays)
	}
	if len(s.Bases) == 0 {
		return ""
	}
	return fmt.Sprint(s.Bases)
}

// SharedWindow implements [exec.LimiterPlan].
func (p *plan) SharedWindow(pc hw.VA, size uint8) int {
	key := fmt.Sprint(max(size, 4), p.site(pc).in(layout.Shared))
	n, known := p.sharedWindows[key]
	if !known {
		n = len(p.sharedWindows)
		p.sharedWindows[key] = n
	}
	return n
}
