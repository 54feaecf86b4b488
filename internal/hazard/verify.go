package hazard

import (
	"errors"
	"fmt"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/flow"
	"github.com/doorbell/doorbell/internal/illegal"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sass/cubin"
)

// Prove reports whether the code that is reachable from entry can be followed to
// its end and has no hazard on any path. It reads the banks of m only for
// jump tables and for calls through a constant. It also returns the graph and
// the instructions that it looked at.
func Prove(m *flow.Memory, entry hw.VA) (proved bool, g *flow.Graph, list []Op) {
	ops := Ops{List: make([]Op, 0, m.Expected)}
	g = flow.Build(m, []hw.VA{entry}, ops.Add)
	return closed(g) && len(checkAll(g, ops.List)) == 0, g, ops.List
}

// checkAll adds to [Check] the mistakes that no control word can mend.
func checkAll(g *flow.Graph, ops []Op) []Finding {
	return append(Check(g, ops), checkProducts(g, ops)...)
}

// closed reports whether g shows everywhere that control can go from its first entry.
func closed(g *flow.Graph) bool {
	if g.Entries[0] == flow.None || slices.ContainsFunc(g.Blocks, func(b flow.Block) bool { return b.Open }) {
		return false
	}
	// A return that no call leads to is a jump through a register.
	anyReturn := slices.ContainsFunc(g.Blocks, func(b flow.Block) bool { return b.Transfer == flow.Return })
	return !anyReturn || len(g.Returns(g.Entries[0])) == 0
}

// Verify checks every function of m, following calls between them. Each fault
// is of kind [hw.ErrHazard], or [hw.ErrTrap] for an instruction that a card refuses.
// The error, which may come with faults, says what could not be proved: it matches [errors.ErrUnsupported].
func Verify(m *cubin.Module) ([]*hw.Fault, error) {
	image := flow.NewImage(m)
	var faults []*hw.Fault
	var gaps []error
	// Functions that call each other are checked together, and others alone, so that memory stays small.
	var linked []hw.VA
	var ops Ops
	linkedBytes := 0
	check := func(bytes int, entries ...hw.VA) {
		ops.List = slices.Grow(ops.List[:0], bytes/sass.WordSize)
		g := flow.Build(&image.Memory, entries, func(pc hw.VA, w sass.Word, in *sass.Inst) {
			ops.Add(pc, w, in)
			if trap := illegal.Fault(in); trap != nil {
				trap.Site = siteOf(image.Locate(pc))
				faults = append(faults, trap)
			}
		})
		markExits(g, ops.List)
		for _, f := range checkAll(g, ops.List) {
			faults = append(faults, fault(image, &f))
		}
		gaps = append(gaps, unproved(image, g, ops.List)...)
	}
	for i, f := range m.Functions {
		if f.Kernel && len(f.Section.Relocs) == 0 {
			check(len(f.Code()), image.Entry(i))
		} else {
			linked = append(linked, image.Entry(i))
			linkedBytes = linkedBytes + len(f.Code())
		}
	}
	check(linkedBytes, linked...)
	const shown = 10
	if len(gaps) > shown {
		gaps = append(gaps[:shown], fmt.Errorf("and %d more", len(gaps)-shown))
	}
	return faults, errors.Join(gaps...)
}

// markExits finds where control passes to code that g does not show: calls that
// it cannot follow, and returns from functions that nothing in it calls.
func markExits(g *flow.Graph, ops []Op) {
	called := map[int]bool{flow.None: true}
	returns := false
	for _, b := range g.Blocks {
		returns = returns || b.Transfer == flow.Return
		if b.Transfer == flow.Call {
			ops[b.End-1].leaves = len(b.Targets) == 0
			for _, target := range b.Targets {
				called[target] = true
			}
		}
	}
	for _, entry := range g.Entries {
		if returns && !called[entry] {
			for _, r := range g.Returns(entry) {
				ops[g.Blocks[r].End-1].leaves = true
			}
		}
	}
}

func fault(image *flow.Image, f *Finding) *hw.Fault {
	function, offset := image.Locate(f.Second.PC)
	detail := f.describe(func(op *Op) string {
		owner, offset := image.Locate(op.PC)
		text := op.describeAt(op.PC - hw.VA(offset))
		if owner != function {
			text += " in " + owner.Name
		}
		if source := owner.Source(offset); source != "" && op != f.Second {
			text += " (" + source + ")"
		}
		return text
	})
	return &hw.Fault{Kind: hw.ErrHazard, Site: siteOf(function, offset), Detail: detail}
}

func siteOf(f *cubin.Function, offset uint32) hw.Site {
	return hw.Site{Kernel: f.Name, PC: offset, Source: f.Source(offset)}
}

func unproved(image *flow.Image, g *flow.Graph, ops []Op) (gaps []error) {
	for _, pc := range g.Unknown {
		f, offset := image.Locate(pc)
		_, err := sass.Decode(image.Arch, sass.ReadWord(f.Code()[offset:]))
		gaps = append(gaps, fmt.Errorf("cannot verify %s past %#x: %w", f.Name, offset, err))
	}
	for _, b := range g.Blocks {
		if last := &ops[b.End-1]; b.Transfer == flow.Jump && len(b.Targets) == 0 && last.Opcode != sass.BRA {
			f, offset := image.Locate(last.PC)
			const reason = "the module lists no targets for this indirect branch"
			err := fmt.Errorf("cannot verify %s past %#x: %s: %w", f.Name, offset, reason, errors.ErrUnsupported)
			gaps = append(gaps, err)
		}
	}
	return gaps
}
