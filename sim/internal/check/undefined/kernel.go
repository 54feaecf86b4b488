package undefined

import (
	"math/bits"
	"slices"
	"unsafe"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/flow"
	"github.com/doorbell/doorbell/internal/hazard"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/check/memo"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A Kernel is what the checker knows of one kernel's code.
//
// A suspect is a register that some path reads before writing it. For each one, a
// warp's frame has a word with the lanes in which it is still unwritten.
type Kernel struct {
	checker      *Checker
	entry        hw.VA
	graph        *flow.Graph
	ops          []hazard.Op
	copiesInBulk bool
	// base is where the rows that the checker adds to a frame begin. The window on the local shadow comes first.
	base     vec.Slot
	suspects map[vec.Slot]*suspect
	// suspected has the same registers, and is quicker to ask.
	suspected Registers
	// suspectReads are the suspects that each instruction may read too soon.
	suspectReads map[hw.VA][]*suspect
	// detours holds what is known of the branches that undefined values have reached.
	detours memo.Map[hw.VA, *detour]
	library memo.Map[hw.VA, bool] // It remembers the answers of inLibrary.
}

type suspect struct {
	register  sass.Reg
	lanes     vec.Slot
	firstRead hw.VA
}

func (s *suspect) uniform() bool { return s.register.Kind == sass.UR || s.register.Kind == sass.UPred }

const windowBytes = vec.Slot(unsafe.Sizeof(vec.Window{}))

// slotOf is where a register lies in the frame.
func slotOf(r sass.Reg) (slot vec.Slot, ok bool) {
	switch r.Kind {
	case sass.GPR:
		return warp.GPRSlot(r.N), true
	case sass.Pred:
		return warp.PredSlot(r.N), r.N < warp.Predicates
	case sass.UR:
		return warp.URSlot(r.N), r.N < warp.UniformRegisters
	case sass.UPred:
		return warp.UPredSlot(r.N), r.N < warp.Predicates
	}
	return 0, false
}

// isRegister tells the slots of registers from those that the executor keeps for itself.
func (k *Kernel) isRegister(s vec.Slot) bool {
	return s >= warp.GPRSlot(0) && s < k.base || s >= warp.PredSlot(0) && s < warp.UniformEnd
}

// Owns reports whether a slot lies in the rows that the checker adds to a frame.
func (k *Kernel) Owns(s vec.Slot) bool { return s >= k.base }

// Rows is how many rows the checker adds to a frame.
func (k *Kernel) Rows() int { return (int(windowBytes)+4*len(k.suspects))/vec.RowBytes + 1 }

// A registerSet has a bit for each [hazard.Slot].
type registerSet [hazard.NumSlots/64 + 1]uint64

func (s *registerSet) has(n hazard.Slot) bool { return s[n/64]>>(n%64)&1 != 0 }
func (s *registerSet) put(n hazard.Slot)      { s[n/64] |= 1 << (n % 64) }

// add puts the registers of o into s, and reports whether any was new.
func (s *registerSet) add(o *registerSet) bool {
	was := *s
	for i := range s {
		s[i] |= o[i]
	}
	return *s != was
}

// dropWritten takes out the registers that op is sure to write.
func (s *registerSet) dropWritten(op *hazard.Op) {
	if op.Guarded() {
		return
	}
	for _, def := range op.Defs() {
		s[def.Slot/64] &^= 1 << (def.Slot % 64)
	}
}

// each yields the registers of the set.
func (s *registerSet) each(yield func(sass.Reg) bool) {
	for i, word := range s {
		for ; word != 0; word &= word - 1 {
			if !yield(hazard.Slot(64*i + bits.TrailingZeros64(word)).Reg()) {
				return
			}
		}
	}
}

// NewKernel finds the suspects of some code, whose frames have room for so many general registers.
func (c *Checker) NewKernel(entry hw.VA, graph *flow.Graph, ops []hazard.Op, registers int) *Kernel {
	k := &Kernel{
		checker: c, entry: entry, graph: graph, ops: ops, base: vec.Slot(warp.FrameRows(registers) * vec.RowBytes),
		suspects: map[vec.Slot]*suspect{}, suspectReads: map[hw.VA][]*suspect{},
	}
	k.copiesInBulk = slices.ContainsFunc(ops, copiesInBulk)
	for i, unwritten := range k.unwrittenAtBlocks() {
		block := &graph.Blocks[i]
		for n := block.Start; n < block.End; n++ {
			for _, use := range ops[n].Uses() {
				if unwritten.has(use.Slot) {
					k.noteRead(use.Slot.Reg(), ops[n].PC)
				}
			}
			unwritten.dropWritten(&ops[n])
		}
	}
	return k
}

// unwrittenAtBlocks finds the registers that may be unwritten as each block begins.
func (k *Kernel) unwrittenAtBlocks() []registerSet {
	blocks, entry := k.graph.Blocks, k.graph.Entries[0]
	if entry == flow.None {
		return nil
	}
	sets := make([]registerSet, len(blocks))
	for n := range hazard.Slot(hazard.NumSlots) {
		sets[entry].put(n)
	}
	solver := flow.Forward(blocks, k.graph.Entries)
	solver.Add(entry)
	for i := range solver.Blocks {
		unwritten := sets[i]
		for n := blocks[i].Start; n < blocks[i].End; n++ {
			unwritten.dropWritten(&k.ops[n])
		}
		for _, next := range successors(&blocks[i]) {
			if sets[next].add(&unwritten) {
				solver.Add(next)
			}
		}
	}
	return sets
}

func successors(b *flow.Block) []int {
	if b.Next == flow.None {
		return b.Targets
	}
	return append([]int{b.Next}, b.Targets...)
}

func (k *Kernel) noteRead(r sass.Reg, pc hw.VA) {
	slot, ok := slotOf(r)
	if !ok || k.Owns(slot) {
		return
	}
	s := k.suspects[slot]
	if s == nil {
		s = &suspect{register: r, lanes: k.base + windowBytes + vec.Slot(4*len(k.suspects)), firstRead: pc}
		k.suspects[slot] = s
		k.suspected.put(numberOf(slot))
	}
	k.suspectReads[pc] = append(k.suspectReads[pc], s)
}

func (c *Checker) sourceLine(pc hw.VA) string {
	function, ok := c.space.Code(pc)
	if !ok || function.Source == nil {
		return ""
	}
	return function.Source(uint32(pc - function.Base))
}

// inLibrary reports whether pc lies in a function of CUDA's own that a debug build calls. Those have no source lines.
func (k *Kernel) inLibrary(pc hw.VA) bool {
	return k.library.Get(pc, func() bool {
		function, ok := k.checker.space.Code(pc)
		return ok && function.Base != k.entry && k.checker.sourceLine(pc) == "" && k.checker.sourceLine(k.entry) != ""
	})
}
