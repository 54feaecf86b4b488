package check

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sass/flow"
)

// needless is the granules that a load among the visit and a record fetches only because the
// compiler has widened it: three neighbouring words become one load of four.
func (v *visit) needless(r *record, other *Work, shift uint8) uint32 {
	switch {
	case v.flags&wrote == 0:
		return v.c.unusedGranules(v.access.PC, shift)
	case r.flags()&wrote == 0:
		return v.c.unusedGranules(other.pcOf(r.site), shift)
	}
	return 0
}

// unusedGranules is those of a line that the load at pc would put in a register that nothing reads.
// A load is aligned to its size, so the pattern repeats.
func (c *Checker) unusedGranules(pc hw.VA, shift uint8) uint32 {
	words, ok := c.unused[pc]
	if !ok {
		if in, ok := c.decode(pc); ok && isLoad(in.Op) && in.Op != sass.LDSM && in.AccessSize() > 4 {
			for _, def := range in.Defs() {
				if def.Kind == sass.GPR && !c.mayRead(pc+sass.WordSize, def.Reg) {
					for word := int(def.Part); word < 32; word += in.AccessSize() / 4 {
						words |= 1 << word
					}
				}
			}
		}
		c.unused[pc] = words
	}
	if shift == 0 {
		return bytesOfWords(words)
	}
	return words
}

// mayRead reports whether some path from pc reads reg before replacing it.
func (c *Checker) mayRead(pc hw.VA, reg sass.Reg) bool {
	const limit = 1 << 14
	is := func(r sass.Ref) bool { return r.Reg == reg }
	seen, called := map[hw.VA]bool{}, false
	for todo := []hw.VA{pc}; len(todo) > 0; {
		if pc, _ = pop(&todo); seen[pc] {
			continue
		}
		seen[pc] = true
		in, ok := c.decode(pc)
		if !ok || len(seen) > limit || slices.ContainsFunc(in.Uses(), is) {
			return true
		}
		if in.Guard.IsTrue() && slices.ContainsFunc(in.Defs(), is) {
			continue
		}
		transfer, conditional := flow.TransferOf(&in)
		if conditional || transfer == flow.Call {
			todo = append(todo, pc+sass.WordSize)
		}
		// A return goes on after a call that was followed here, unless it leaves the load's own function.
		if called = called || transfer == flow.Call; transfer == flow.Return && !called {
			return true
		}
		if transfer == flow.Jump || transfer == flow.Call {
			if in.Op != sass.BRA && (!in.Has("REL") || in.Target() == nil) {
				return true
			}
			todo = append(todo, target(&in, pc))
		}
	}
	return false
}

func target(in *sass.Inst, pc hw.VA) hw.VA { return hw.VA(in.Target().Address(int64(pc))) }

// tail finds the first access after a barrier, and the EXIT. They are 0 unless the code between is straight.
func (c *Checker) tail(barrier hw.VA) (first, exit hw.VA) {
	for pc := barrier + sass.WordSize; pc < barrier+4*lookAround*sass.WordSize; pc += sass.WordSize {
		in, ok := c.decode(pc)
		if !ok {
			break
		}
		switch transfer, conditional := flow.TransferOf(&in); {
		case transfer == flow.Exit && !conditional && first != 0:
			return first, pc
		case transfer != flow.FallThrough && (transfer != flow.Exit || first == 0), in.Op == sass.BAR:
			return 0, 0
		case first == 0 && place(&in) != nil:
			if first = pc; !in.Guard.IsTrue() {
				return 0, 0
			}
		}
	}
	return 0, 0
}

// optional reports whether a thread can miss a barrier and still make all the accesses that follow it.
func (c *Checker) optional(pc hw.VA, barrier *sass.Inst) bool {
	first, _ := c.tail(pc)
	if first == 0 || !barrier.Guard.IsTrue() {
		return first != 0
	}
	for at := pc - sass.WordSize; pc-at < 4*lookAround*sass.WordSize; at -= sass.WordSize {
		in, ok := c.decode(at)
		if !ok {
			break
		}
		if in.Op == sass.BRA && target(&in, at) > pc && target(&in, at) <= first {
			return true
		}
	}
	return false
}
