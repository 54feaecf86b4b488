package sass

// A Reg is one 32-bit register, predicate or convergence barrier.
type Reg struct {
	Kind Kind // GPR, UR, Pred, UPred or Barrier
	N    uint8
}

func (r Reg) String() string { return string(appendReg(nil, r.Kind, r.N)) }

// GuardOperand is the [Ref.Operand] of an instruction's guard.
const GuardOperand = -1

// A Ref is one register that an instruction reads or writes.
type Ref struct {
	Reg
	Operand int8  // the index in [Inst.Dst] of a def, or in [Inst.Src] of a use, or GuardOperand
	Part    uint8 // its place in a pair, quad or fragment
	Port    Port
}

// AppendDefs appends the registers that in may write. RZ, PT and their uniform twins are left out.
func (in *Inst) AppendDefs(refs []Ref) []Ref {
	dst := in.Dst()
	for i := range dst {
		refs = in.appendRefs(refs, &dst[i], int8(i))
	}
	return refs
}

// AppendUses appends the registers that in reads, the guard first. RZ, PT and
// their uniform twins are left out. A register read twice comes twice.
func (in *Inst) AppendUses(refs []Ref) []Ref {
	refs = in.appendRefs(refs, &in.Guard, GuardOperand)
	src := in.Src()
	for i := range src {
		refs = in.appendRefs(refs, &src[i], int8(i))
	}
	return refs
}

// Defs lists the registers of [Inst.AppendDefs] in a new slice.
func (in *Inst) Defs() []Ref { return in.AppendDefs(nil) }

// Uses lists the registers of [Inst.AppendUses] in a new slice.
func (in *Inst) Uses() []Ref { return in.AppendUses(nil) }

func (in *Inst) appendRefs(refs []Ref, o *Operand, index int8) []Ref {
	run := func(kind Kind, first, count uint8, port Port) {
		if first == Zero {
			return
		}
		for i := range count {
			refs = append(refs, Ref{Reg{kind, first + i}, index, i, port})
		}
	}
	switch o.Kind {
	case GPR, UR:
		run(o.Kind, o.Reg, o.Count, o.Port)
	case Pred, UPred:
		if o.Reg != True {
			run(o.Kind, o.Reg, 1, NoPort)
		}
	case Barrier:
		if o.Reg < numBarriers {
			run(Barrier, o.Reg, 1, NoPort)
		}
	case Const:
		run(GPR, o.Reg, 1, o.Port)
		run(UR, o.UReg, o.UCount, NoPort)
		run(UR, o.Desc, 2, NoPort)
	case Mem:
		run(GPR, o.Reg, o.Count, o.Port)
		run(UR, o.UReg, o.UCount, NoPort)
		run(UR, o.Desc, 2, NoPort)
	case AllPreds, AllUPreds:
		kind := Pred
		if o.Kind == AllUPreds {
			kind = UPred
		}
		// The last source masks the predicates; in a register it may name any.
		mask := &in.operands[len(in.form.slots)-1]
		for p := range uint8(True) {
			if mask.Kind != Imm || mask.Imm>>p&1 != 0 {
				run(kind, p, 1, NoPort)
			}
		}
	}
	return refs
}

const numBarriers = 16
