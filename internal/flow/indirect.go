package flow

import (
	"encoding/binary"
	"iter"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
)

// lookBack is how many instructions are searched for the one that sets a register.
const lookBack = 96

// Destination splits where the jump or call at pc goes into a fixed address and
// a register that is added to it, which is nil if there is none.
func Destination(in *sass.Inst, pc hw.VA) (base hw.VA, register *sass.Operand) {
	src := in.Src()
	for i := range src {
		switch o := &src[i]; {
		case o.Kind == sass.Target:
			base = hw.VA(o.Address(int64(pc)))
		case in.Op == sass.BRA:
		case o.Kind == sass.Imm && (in.Has("ABS") || in.Op == sass.JMP || in.Op == sass.JMX):
			base = hw.VA(o.Imm)
		case o.Kind == sass.Imm:
			base = pc + sass.WordSize + hw.VA(o.Imm)
		case (o.Kind == sass.GPR || o.Kind == sass.UR || o.Kind == sass.Const) && !o.IsZero():
			register = o
		}
	}
	return base, register
}

func (b *builder) resolve(e *ending, pc hw.VA, in *sass.Inst) {
	base, register := Destination(in, pc)
	if register == nil {
		e.targets = []hw.VA{base}
		if in.Op == sass.CALL && e.conditional && in.Target() != nil && !b.setsReturnAddress(pc) {
			e.transfer = Jump // ptxas leaves some long loops by a call that never returns.
		}
		return
	}
	if targets, ok := b.Targets[pc]; ok {
		e.targets = targets
		return
	}
	offsets, from := b.tableEntries(pc, register, in.Op == sass.CALL)
	for _, offset := range offsets {
		if target := base + hw.VA(offset); in.Op != sass.CALL || b.MayCall == nil || b.MayCall(target) {
			e.targets = append(e.targets, target)
		}
	}
	e.derivedFrom, e.open = from, len(e.targets) == 0
	e.loadedAt, _ = b.definition(pc, register.Kind, register.Reg)
}

// before yields the instructions that run straight into pc, nearest first.
func (b *builder) before(pc hw.VA) iter.Seq2[hw.VA, *sass.Inst] {
	return func(yield func(hw.VA, *sass.Inst) bool) {
		var in sass.Inst
		for range lookBack {
			pc -= sass.WordSize
			code := b.Fetch(pc)
			if len(code) < sass.WordSize || in.Decode(b.Arch, sass.ReadWord(code)) != nil {
				return
			}
			if t, conditional := TransferOf(&in); t == Call || t != FallThrough && !conditional || !yield(pc, &in) {
				return
			}
		}
	}
}

// setsReturnAddress reports whether the code before the call at pc may load the
// address after it. That is absolute, or counted from an aligned section.
func (b *builder) setsReturnAddress(pc hw.VA) bool {
	const sectionAlign = 128
	for _, in := range b.before(pc) {
		if o := movedNumber(in); in.Op == sass.LEPC || o != nil && uint32(o.Imm) >= sass.WordSize &&
			(hw.VA(o.Imm)-pc-sass.WordSize)%sectionAlign == 0 && uint32(o.Imm) <= uint32(pc+sass.WordSize) {
			return true
		}
	}
	return false
}

// movedNumber returns the immediate of a MOV, or nil.
func movedNumber(in *sass.Inst) *sass.Operand {
	if in.Op == sass.MOV && in.Src()[0].Kind == sass.Imm {
		return &in.Src()[0]
	}
	return nil
}

// definition finds the instruction that gave a register the value that it has at pc.
func (b *builder) definition(pc hw.VA, kind sass.Kind, n uint8) (hw.VA, *sass.Inst) {
	var defs []sass.Ref
	for at, in := range b.before(pc) {
		defs = in.AppendDefs(defs[:0])
		if i := slices.IndexFunc(defs, func(r sass.Ref) bool { return r.Reg == sass.Reg{Kind: kind, N: n} }); i >= 0 {
			if defs[i].Part != 0 || !in.Guard.IsTrue() {
				break
			}
			return at, in
		}
	}
	return pc, nil
}

// span bounds the value that a register has at pc, and says from which instruction on that was worked out.
func (b *builder) span(pc hw.VA, kind sass.Kind, n uint8) (lo, hi uint64, from hw.VA) {
	const unbounded = 1<<32 - 1
	if n == sass.Zero {
		return 0, 0, pc
	}
	at, in := b.definition(pc, kind, n)
	if in == nil {
		return 0, unbounded, pc
	}
	src := in.Src()
	number := func(i int) uint64 { return uint64(uint32(src[i].Imm)) }
	scaled := func(factor uint64) (uint64, uint64, hw.VA) {
		if lo, hi, from := b.span(at, src[0].Kind, src[0].Reg); hi*factor <= unbounded {
			return lo * factor, hi * factor, from
		}
		return 0, unbounded, pc
	}
	plain := len(src) > 2 && (src[0].Kind == sass.GPR || src[0].Kind == sass.UR) && !src[0].Neg
	byNumber := len(src) > 1 && src[1].Kind == sass.Imm
	minMax := in.VectorOp() == sass.IMNMX || in.VectorOp() == sass.VIMNMX
	switch {
	case in.VectorOp() == sass.MOV && src[0].Kind == sass.Imm:
		return number(0), number(0), at
	case in.Op == sass.IMAD && src[0].IsZero() && src[2].Kind == sass.Imm:
		return number(2), number(2), at
	case in.Op == sass.IMAD && plain && byNumber && src[2].IsZero() && in.Which(mod.HI, mod.X) == "":
		return scaled(number(1))
	case in.VectorOp() == sass.SHF && plain && byNumber && number(1) < 32 && in.Has(mod.L) && !in.Has(mod.HI):
		return scaled(1 << number(1))
	case minMax && len(src) == 3 && byNumber && src[2].IsTrue() && in.Has(sass.ModU32):
		return 0, number(1), at
	case in.Op == sass.VIADDMNMX && src[2].Kind == sass.Imm && src[3].IsTrue() && in.Has(sass.ModU32):
		return 0, number(2), at
	}
	return 0, unbounded, pc
}

// tableEntries lists the values that the register can have at pc, if it was
// loaded from a constant bank. With no bound on the index, that is every word of
// the bank that could be an instruction's address.
func (b *builder) tableEntries(pc hw.VA, register *sass.Operand, wide bool) (entries []uint64, from hw.VA) {
	from, c := pc, register
	if register.Kind != sass.Const {
		at, load := b.definition(pc, register.Kind, register.Reg)
		if load == nil || !load.Traits().Accesses(trait.Constant) {
			return nil, pc
		}
		from, c = at, &load.Src()[0]
	}
	if c.Bank == 0 || int(c.Bank) >= len(b.Banks) || c.Desc != sass.Zero { // Bank 0 changes from launch to launch.
		return nil, pc
	}
	lo, hi, fromReg := b.span(from, sass.GPR, c.Reg)
	uniformLo, uniformHi, fromUniform := b.span(from, sass.UR, c.UReg)
	bank, size := b.Banks[c.Bank], int64(4)
	if wide {
		size = 8
	}
	first, last := int64(lo+uniformLo)+c.Imm, int64(hi+uniformHi)+c.Imm
	if last >= int64(len(bank)) {
		first = 0
	}
	for at := max(first, 0); at <= last && at+size <= int64(len(bank)); at += size {
		entry := uint64(binary.LittleEndian.Uint32(bank[at:]))
		if wide {
			entry = binary.LittleEndian.Uint64(bank[at:])
		}
		if entry != 0 && entry%sass.WordSize == 0 {
			entries = append(entries, entry)
		}
	}
	return entries, min(fromReg, fromUniform)
}
