package jit

import "github.com/doorbell/doorbell/sim/internal/vec"

// A host may do in one instruction what takes several primitives. These bits of an operation's Imm say that it has
// taken in others, above the byte that holds its rounding or its number.
const (
	// fusedLogic marks any function of the three arguments, whose truth table is in the low byte.
	fusedLogic = 1 << (8 + iota)
	// fusedRotation marks a rotation of A to the left, by the low byte.
	fusedRotation
	// negatedAddend marks a sum that subtracts its last argument, and negatedProduct an FMA that subtracts its product.
	negatedAddend
	negatedProduct
)

// A rewriting is a copy of a program, in which a machine fuses operations. It is kept for its buffers.
type rewriting struct {
	vec.Program
	// readers counts those of each value in the original.
	readers []vec.ID
}

// start copies a program, and returns the operations to rewrite.
func (f *rewriting) start(original *vec.Program) []vec.Op {
	ops, lastUse := append(f.Ops[:0], original.Ops...), zeroed(f.LastUse, len(original.Ops))
	f.Program = *original
	f.Ops, f.LastUse = ops, lastUse
	f.readers = zeroed(f.readers, len(ops))
	for id := range ops {
		f.Inputs(&ops[id], func(in vec.ID) { f.readers[in]++ })
	}
	return ops
}

// finish removes the operations that nothing reads any more.
func (f *rewriting) finish() *vec.Program {
	ops, lastUse := f.Ops, f.LastUse
	for id := vec.ID(len(ops) - 1); id > 0; id-- {
		if f.readers[id] > 0 && lastUse[id] == 0 && ops[id].Kind != vec.Invoke {
			ops[id] = vec.Op{}
		}
		f.Inputs(&ops[id], func(in vec.ID) { lastUse[in] = max(lastUse[in], id) })
	}
	return &f.Program
}

// fuseNegations may change the sign of a NaN, which the primitives leave open.
func (f *rewriting) fuseNegations(op *vec.Op) {
	negated := func(i int) bool {
		arg := &f.Ops[op.Args[i]]
		sign := &f.Ops[arg.Args[1]]
		if arg.Kind != vec.Xor || arg.Imm != 0 || sign.Kind != vec.Const || sign.Imm != 1<<31 {
			return false
		}
		op.Args[i] = arg.Args[0]
		return true
	}
	if op.Kind == vec.FAdd {
		if negated(1) {
			op.Imm |= negatedAddend
		} else if negated(0) {
			op.Args[0], op.Args[1] = op.Args[1], op.Args[0]
			op.Imm |= negatedAddend
		}
		return
	}
	for i, flag := range [...]uint32{negatedProduct, negatedProduct, negatedAddend} {
		if negated(i) {
			op.Imm ^= flag
		}
	}
}
