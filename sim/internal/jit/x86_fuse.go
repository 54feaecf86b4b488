package jit

import (
	"slices"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// argumentTables are the truth tables of A, B and C themselves.
var argumentTables = [3]uint8{0xf0, 0xcc, 0xaa}

// An x86Fuser rewrites a program into the operations that AVX-512 has one instruction for.
type x86Fuser struct{ rewriting }

func (f *x86Fuser) fuse(original *vec.Program) *vec.Program {
	ops := f.start(original)
	for id := range vec.ID(len(ops)) {
		switch op := &ops[id]; op.Kind {
		case vec.And, vec.Or, vec.Xor, vec.AndNot:
			if !f.fuseRotation(id) {
				f.fuseLogic(id)
			}
		case vec.FAdd, vec.FFma:
			f.fuseNegations(op)
		}
	}
	return f.finish()
}

// yields reports whether taking an operation into its reader saves work.
func (f *x86Fuser) yields(inner, reader vec.ID) bool {
	sameWork := f.Ops[inner].Uniform == f.Ops[reader].Uniform && (inner < f.Loop) == (reader < f.Loop)
	return f.readers[inner] == 1 && sameWork
}

func (f *x86Fuser) fuseRotation(id vec.ID) bool {
	op := &f.Ops[id]
	up, down := &f.Ops[op.Args[0]], &f.Ops[op.Args[1]]
	if up.Kind == vec.Shr {
		up, down = down, up
	}
	if op.Kind != vec.Or || up.Kind != vec.Shl || down.Kind != vec.Shr || up.Args[0] != down.Args[0] {
		return false
	}
	n, rest := &f.Ops[up.Args[1]], &f.Ops[down.Args[1]]
	if n.Kind != vec.Const || rest.Kind != vec.Const || n.Imm >= 32 || n.Imm+rest.Imm != 32 {
		return false
	}
	op.Args, op.Imm = [3]vec.ID{up.Args[0]}, fusedRotation|n.Imm
	return true
}

// tableOf gives the truth table of a logic operation, from those of its arguments.
func tableOf(op *vec.Op, in [3]uint8) (table uint8, isLogic bool) {
	switch {
	case op.Imm&fusedRotation != 0:
	case op.Kind != vec.And && op.Kind != vec.Or && op.Kind != vec.Xor && op.Kind != vec.AndNot:
	case op.Imm&fusedLogic != 0:
		for bit := range 8 {
			row := in[0]>>bit&1<<2 | in[1]>>bit&1<<1 | in[2]>>bit&1
			table |= uint8(op.Imm) >> row & 1 << bit
		}
		return table, true
	case op.Kind == vec.And:
		return in[0] & in[1], true
	case op.Kind == vec.Or:
		return in[0] | in[1], true
	case op.Kind == vec.Xor:
		return in[0] ^ in[1], true
	default:
		return in[0] &^ in[1], true
	}
	return 0, false
}

// fuseLogic takes in both arguments if their own fit three, or else one of them.
func (f *x86Fuser) fuseLogic(id vec.ID) {
	op := &f.Ops[id]
	var inner [2]bool
	for i := range inner {
		_, isLogic := tableOf(&f.Ops[op.Args[i]], argumentTables)
		inner[i] = isLogic && f.yields(op.Args[i], id)
	}
	for _, taken := range [...][2]bool{inner, {inner[0], false}, {false, inner[1]}} {
		if taken != [2]bool{} && f.takeIn(op, taken) {
			return
		}
	}
}

func (f *x86Fuser) takeIn(op *vec.Op, taken [2]bool) bool {
	leaves := make([]vec.ID, 0, 6)
	leaf := func(id vec.ID) uint8 {
		if id != 0 && !slices.Contains(leaves, id) {
			leaves = append(leaves, id)
		}
		return argumentTables[max(slices.Index(leaves, id), 0)%len(argumentTables)]
	}
	var in [3]uint8
	for i, take := range taken {
		if arg := &f.Ops[op.Args[i]]; take {
			in[i], _ = tableOf(arg, [3]uint8{leaf(arg.Args[0]), leaf(arg.Args[1]), leaf(arg.Args[2])})
		} else {
			in[i] = leaf(op.Args[i])
		}
	}
	if len(leaves) > len(op.Args) {
		return false
	}
	table, _ := tableOf(op, in)
	op.Imm = fusedLogic | uint32(table)
	op.Args = [3]vec.ID{leaves[0], leaves[0], leaves[0]}
	copy(op.Args[:], leaves)
	return true
}

// withSigns is the form of an FMA that has an operation's negations.
func withSigns(fma vectorOp, op *vec.Op) vectorOp {
	if op.Imm&negatedAddend != 0 {
		fma.code += 2
	}
	if op.Imm&negatedProduct != 0 {
		fma.code += 4
	}
	return fma
}

// computeFused emits a piece of a fused operation other than an FMA, and reports whether it was one.
func (g *x86) computeFused(id vec.ID, op *vec.Op, piece int) bool {
	switch {
	case op.Imm&fusedLogic != 0:
		g.computeLogic(id, op, piece)
	case op.Imm&fusedRotation != 0:
		x := g.register(op.Args[0], piece)
		g.vector(vpshiftd, rotatedLeft, g.claim(id, piece), x.op(), byte(op.Imm))
	case op.Imm&negatedAddend != 0 && op.Kind == vec.FAdd:
		x, y := g.pair(vsubps, op.Args[0], op.Args[1], piece, false)
		g.rounded(op, vsubps, g.claim(id, piece), x, y)
	default:
		return false
	}
	return true
}

// computeLogic overwrites its first operand, and may leave its last in memory, so it orders the arguments to suit.
func (g *x86) computeLogic(id vec.ID, op *vec.Op, piece int) {
	order := [...]int{0, 1, 2}
	spent := slices.IndexFunc(op.Args[:], func(arg vec.ID) bool { return g.spentInRegister(id, arg, piece) })
	order[0], order[max(spent, 0)] = max(spent, 0), 0
	if g.peek(op.Args[order[1]], piece).kind != direct {
		order[1], order[2] = order[2], order[1]
	}
	var in [3]uint8
	for place, arg := range order {
		in[arg] = argumentTables[place]
	}
	table, _ := tableOf(op, in)
	x, y := g.pair(vpternlogd, op.Args[order[1]], op.Args[order[2]], piece, false)
	if first := op.Args[order[0]]; spent >= 0 {
		g.vector(vpternlogd, g.inherit(id, first, piece), x, y, table)
	} else {
		dst := g.claim(id, piece)
		g.move(dst, g.peek(first, piece))
		g.vector(vpternlogd, dst, x, y, table)
	}
}
