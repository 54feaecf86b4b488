package undefined

import (
	"cmp"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/flow"
	"github.com/doorbell/doorbell/internal/hazard"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
)

// A detour is the code between a branch and the place where its paths meet again, if that code only computes.
// Division, square roots and most of the math library branch on their argument. Such a branch is no more a
// use than a select is: it only makes the registers that either path writes undefined.
type detour struct {
	join    hw.VA
	written registerSet
}

// maxDetour bounds the instructions that are searched for one branch.
const maxDetour = 4096

// blockAt finds the last block that starts at or before pc, or -1.
func (k *Kernel) blockAt(pc hw.VA) (index int, starts bool) {
	byAddress := func(b flow.Block, pc hw.VA) int { return cmp.Compare(b.Address, pc) }
	index, starts = slices.BinarySearchFunc(k.graph.Blocks, pc, byAddress)
	if !starts {
		index--
	}
	return index, starts
}

// StartsBlock reports whether paths may meet at pc. A [Trace] must start there.
func (k *Kernel) StartsBlock(pc hw.VA) bool {
	_, starts := k.blockAt(pc)
	return starts
}

// detourAt returns the detour that the branch at pc begins, or nil.
func (k *Kernel) detourAt(pc hw.VA) *detour {
	return k.detours.Get(pc, func() *detour { return k.findDetour(pc) })
}

// findDetour follows the lowest of the open paths until only one is left.
func (k *Kernel) findDetour(pc hw.VA) *detour {
	blocks := k.graph.Blocks
	first, _ := k.blockAt(pc)
	if first < 0 || k.ops[blocks[first].End-1].PC != pc {
		return nil
	}
	s := detourSearch{Kernel: k, seen: map[int]bool{}}
	if !s.leave(first) {
		return nil
	}
	for len(s.open) > 1 {
		lowest := slices.Min(s.open)
		s.open = slices.DeleteFunc(s.open, func(i int) bool { return i == lowest })
		s.seen[lowest] = true
		// Coming back to the branch means that an undefined value decides how long a loop runs.
		if lowest == first || !s.include(lowest) || !s.leave(lowest) {
			return nil
		}
	}
	if len(s.open) == 0 {
		return nil
	}
	return &detour{blocks[s.open[0]].Address, s.written}
}

type detourSearch struct {
	*Kernel
	open         []int
	seen         map[int]bool
	written      registerSet
	instructions int
}

// leave opens the paths out of a block, and reports whether a detour may take them.
func (s *detourSearch) leave(i int) bool {
	block := &s.graph.Blocks[i]
	if block.Open || block.Transfer == flow.Exit || block.Transfer == flow.Return {
		return false
	}
	onward := successors(block)
	if block.Transfer == flow.Call {
		onward = []int{block.Next}
		if !s.includeCallees(block.Targets) {
			return false
		}
	}
	for _, next := range onward {
		if !s.seen[next] && !slices.Contains(s.open, next) {
			s.open = append(s.open, next)
		}
	}
	return true
}

func (s *detourSearch) includeCallees(entries []int) bool {
	return flow.Walk(entries, func(i int, next func(...int)) bool {
		block := &s.graph.Blocks[i]
		next(successors(block)...)
		return !block.Open && block.Transfer != flow.Exit && s.include(i)
	})
}

// include adds what a block writes, and reports whether it only computes.
func (s *detourSearch) include(i int) bool {
	block := &s.graph.Blocks[i]
	s.instructions += block.End - block.Start
	for n := block.Start; n < block.End; n++ {
		if !s.onlyComputes(&s.ops[n]) {
			return false
		}
		for _, def := range s.ops[n].Defs() {
			s.written.put(def.Slot)
		}
	}
	return s.instructions <= maxDetour
}

// onlyComputes reports whether no other thread can tell that an instruction has run.
func (k *Kernel) onlyComputes(op *hazard.Op) bool {
	switch op.Effect {
	case trait.Compute, trait.Merge, trait.Load, trait.ReadSpecial, trait.ReadPC, trait.WarpState,
		trait.Query, trait.Jump, trait.Call, trait.Return, trait.Control:
		return true
	case trait.Store: // A debug build reaches local memory through generic addresses.
		return op.Space == trait.Local || op.Space == trait.Generic && k.inLibrary(op.PC)
	}
	return op.Opcode == sass.BSYNC
}
