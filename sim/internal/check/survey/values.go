package survey

import (
	"encoding/binary"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/flow"
	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
)

// Bases is a set of the pointers in the constant banks. An address that is computed from one stays in its buffer.
type Bases uint32

// A value is what is known of a register: the Bases of which it may be the high word, and three more bits.
type value uint32

const (
	maxPointers = 29
	// distant may be computed from a distance between pointers, which can lead from any buffer into another.
	distant value = 1 << 29
	// baseless may be computed from no pointer at all.
	baseless value = 1 << 30
	// varies may differ between the same thread of two blocks.
	varies value = 1 << 31

	unknown = baseless | varies
)

// bases are none unless the value is sure to come from one of them.
func (v value) bases() Bases {
	if v&(baseless|distant) != 0 {
		return 0
	}
	return Bases(v &^ varies)
}

// A sum gathers an instruction's inputs.
type sum struct {
	value
	pointer bool // one of them is sure to be
}

func (s *sum) add(v value) { s.value, s.pointer = s.value|v, s.pointer || v.bases() != 0 }

func (s *sum) result() value {
	if s.pointer {
		return s.value &^ baseless
	}
	return s.value | baseless
}

// A constant is an aligned pair of words in a bank.
type constant struct {
	bank   uint8
	offset int64
}

func (c constant) value(k *Kernel) hw.VA {
	if int(c.bank) >= len(k.Banks) || c.offset < 0 || c.offset+8 > int64(len(k.Banks[c.bank])) {
		return 0
	}
	return hw.VA(binary.LittleEndian.Uint64(k.Banks[c.bank][c.offset:]))
}

// constantWord is one word of an operand in a bank.
func (p *program) constantWord(o *sass.Operand, part uint8) value {
	offset, s := o.Imm+4*int64(part), p.survey
	if offset%8 != 4 || o.Reg != sass.Zero || o.UReg != sass.Zero || o.Desc != sass.Zero {
		return baseless
	}
	c := constant{o.Bank, offset - 4}
	base, ok := s.constants[c]
	if !ok {
		if len(s.pointers) < maxPointers && p.Mapped(c.value(p.Kernel)) {
			base, s.pointers = 1<<len(s.pointers), append(s.pointers, c)
		}
		s.constants[c] = base
	}
	if base == 0 {
		return baseless
	}
	return value(base)
}

// Each kind of register has its own slots.
const (
	firstUniform          = 256
	firstPredicate        = firstUniform + 256
	firstUniformPredicate = firstPredicate + 8
	barrierSlot           = firstUniformPredicate + 8
	slots                 = barrierSlot + 1
)

func slot(r sass.Reg) int {
	switch r.Kind {
	case sass.GPR:
		return int(r.N)
	case sass.UR:
		return firstUniform + int(r.N)
	case sass.Pred:
		return firstPredicate + int(r.N)
	case sass.UPred:
		return firstUniformPredicate + int(r.N)
	}
	return barrierSlot
}

// registers start as zero values, which stand for those that nothing has written.
type registers [slots]value

// followValues finds what each instruction's inputs may be. It reports whether that settled in good time.
func (p *program) followValues() bool {
	const maxVisits = 32 // of the average block
	before := make([]registers, len(p.Blocks))
	var reached, chosen set
	solver := flow.Forward(p.Blocks, p.Entries)
	flowTo := func(block int, r *registers) {
		was := before[block]
		for i, v := range r {
			before[block][i] |= v
			if p.shapes[block].blurred.has(i) {
				before[block][i] |= varies
			}
		}
		if !reached.has(block) || before[block] != was {
			reached.put(block)
			solver.Add(block)
		}
	}
	flowTo(p.Entries[0], &registers{})
	visits := 0
	for i := range solver.Blocks {
		visits++
		if visits > maxVisits*len(p.Blocks) {
			return false
		}
		f := follower{program: p, registers: before[i], guarded: map[int]guardedValue{}}
		body := p.body(i)
		for n := range body {
			f.step(&body[n])
		}
		last := &body[len(body)-1]
		if len(p.shapes[i].next) > 1 && !chosen.has(i) && (last.choiceVaries || last.Op != sass.BRA) {
			chosen.put(i)
			for _, merge := range p.choose(i) {
				if reached.has(merge) {
					flowTo(merge, &registers{})
				}
			}
		}
		if p.Blocks[i].Transfer == flow.Call {
			for _, callee := range p.Blocks[i].Targets {
				flowTo(callee, &f.registers)
			}
			f.clobber(&p.shapes[i].clobbers)
		}
		for _, next := range p.shapes[i].next {
			flowTo(next, &f.registers)
		}
	}
	return true
}

// A follower goes through one block.
type follower struct {
	*program
	registers registers
	// guarded is what a register holds in the lanes that last wrote it, if that was not all.
	guarded map[int]guardedValue
}

type guardedValue struct {
	guard guard
	value value
}

type guard struct {
	slot int
	not  bool
}

func (in *instruction) guard() guard {
	return guard{slot(sass.Reg{Kind: in.Guard.Kind, N: in.Guard.Reg}), in.Guard.Not}
}

func (f *follower) clobber(slots *set) {
	for i := range f.registers {
		if slots.has(i) {
			f.registers[i] = unknown
		}
	}
}

func (f *follower) read(in *instruction, r sass.Reg) value {
	if g, ok := f.guarded[slot(r)]; ok && g.guard == in.guard() {
		return g.value
	}
	return f.registers[slot(r)]
}

func (f *follower) write(in *instruction, r sass.Reg, v value) {
	at, g := slot(r), in.guard()
	if in.Traits().Effect == trait.Merge {
		v |= f.registers[at]
	}
	switch old, ok := f.guarded[at]; {
	case in.Guard.IsTrue():
		f.registers[at] = v
		delete(f.guarded, at)
	case ok && old.guard == guard{g.slot, !g.not}:
		f.registers[at], f.guarded[at] = old.value|v|f.registers[g.slot]&varies, guardedValue{g, v}
	default:
		f.registers[at], f.guarded[at] = f.registers[at]|v|f.registers[g.slot]&varies, guardedValue{g, v}
	}
	if at >= firstPredicate {
		for i, other := range f.guarded {
			if other.guard.slot == at {
				delete(f.guarded, i)
			}
		}
	}
}

func (f *follower) step(in *instruction) {
	src := in.Src()
	first, last := in.addresses()
	var all, address sum
	subtracts := false // a pointer
	input := func(operand int, v value) {
		if in.scales(operand) {
			v = baseless | v&(varies|distant)
		}
		subtracts = subtracts || v&^(unknown|distant) != 0 && (src[operand].Neg || src[operand].Not)
		all.add(v)
	}
	in.addressVaries, in.choiceVaries = false, false
	for _, use := range in.uses {
		v := f.read(in, use.Reg)
		if use.Operand == sass.GuardOperand {
			in.guardVaries = f.registers[slot(use.Reg)]&varies != 0
			in.choiceVaries = in.guardVaries
			continue
		}
		if slot(use.Reg) >= firstPredicate {
			v &= varies
			in.choiceVaries = in.choiceVaries || v != 0
		}
		input(int(use.Operand), v)
		addresses := int(use.Operand) == first || in.does(trait.AsyncProduct) && use.Kind == sass.UR
		in.addressVaries = in.addressVaries || addresses && v&varies != 0
		descriptor := src[use.Operand].Desc
		ofDescriptor := use.Kind != sass.GPR && descriptor != sass.Zero && use.N == descriptor+1
		if int(use.Operand) == last && use.Part == 1 && !ofDescriptor {
			address.add(v)
		}
	}
	in.from = address.result().bases()
	for i := range src {
		if o := &src[i]; o.Kind == sass.Const {
			for part := range max(o.Count, 1) {
				input(i, f.constantWord(o, part))
			}
		}
	}
	if subtracts {
		all = sum{value: baseless | distant | all.value&varies}
	}
	for _, def := range in.defs {
		f.write(in, def.Reg, f.result(in, def, &all, first >= 0 || in.does(trait.AsyncProduct)))
	}
}

// scales reports whether the instruction multiplies or shifts an operand, which is then an index.
// That matters because two integers side by side, such as a width and a height of 256, can look like a pointer.
func (in *instruction) scales(operand int) bool {
	switch src := in.Src(); in.VectorOp() {
	case sass.IMAD:
		return operand < 2 && (in.Has(mod.WIDE) || src[1].Kind != sass.Imm || src[1].Imm != 1)
	case sass.LEA:
		return operand != 1
	case sass.SHF, sass.PRMT, sass.SGXT:
		return true
	}
	return false
}

// sameSpecials are the special registers that do not depend on the block.
var sameSpecials = []sass.SpecialReg{
	sass.SRZero, sass.SRLaneID, sass.SRTid, sass.SRTidX, sass.SRTidY, sass.SRTidZ,
	sass.SRCgaCtaID, sass.SRSWinLo, sass.SRSWinHi,
	sass.SREqMask, sass.SRLtMask, sass.SRLeMask, sass.SRGtMask, sass.SRGeMask,
}

func (f *follower) result(in *instruction, def sass.Ref, inputs *sum, loads bool) value {
	src := in.Src()
	switch t := in.Traits(); {
	case t.Effect == trait.Tally, t.Effect == trait.WarpState:
		return unknown // these depend on which threads are there
	case t.Effect == trait.ReadSpecial:
		if src[0].Kind == sass.Special && slices.Contains(sameSpecials, sass.SpecialReg(src[0].Reg)) {
			return baseless
		}
		return unknown
	case t.Accesses(trait.Constant):
		return f.constantWord(&src[0], def.Part) | inputs.value&varies
	case in.VectorOp() == sass.SEL, in.VectorOp() == sass.FSEL:
		// Either may come out, so both must be pointers.
		chosen := inputs.value
		if slices.ContainsFunc(src[:2], func(o sass.Operand) bool { return o.Kind == sass.Imm || o.IsZero() }) {
			chosen |= baseless
		}
		return chosen
	case loads:
		return unknown
	case slot(def.Reg) >= firstPredicate, def.Part == 0 && in.Dst()[def.Operand].Count > 1:
		return baseless | inputs.value&(varies|distant)
	}
	return inputs.result()
}
