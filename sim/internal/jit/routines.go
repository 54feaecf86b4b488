package jit

import (
	"sync"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A routine is code that programs share.
type routine struct {
	kind routineKind
	// The rest describe an access, as [vec.Access] does.
	size                   int
	update                 vec.Update
	wide, signed, withHost bool
	// apart is [vec.Access.Apart].
	apart bool
	// blind says that nothing reads an atomic's old values.
	blind bool
	// strong says that other threads may access each word meanwhile, which only some hosts must be told.
	strong bool
}

type routineKind uint8

const (
	// leaveRoutine returns to Go for a call.
	leaveRoutine routineKind = iota
	// saveRoutine and restoreRoutine keep the value registers past the last scratch row.
	saveRoutine
	restoreRoutine
	loadRoutine
	storeRoutine
	atomicRoutine
	// probeRoutine only checks that the window covers every lane.
	probeRoutine
	// scoutRoutine looks at the lanes of a family.
	scoutRoutine
	// gatherRoutine reads for a family that does not read close together.
	gatherRoutine
)

// assembled has the code of each routine that any device has needed, at each level.
var assembled [len(levels)]sync.Map

// routineCode refers to no other routine, so linking it changes nothing in it.
func (g *generator) routineCode(r routine) *buffer {
	made, ok := assembled[g.level].Load(r)
	if !ok {
		made, _ = assembled[g.level].LoadOrStore(r, g.host.assemble(r))
	}
	a, _ := made.(*buffer)
	return a
}

// An atomic routine has more rows than there are registers to point at them, so its operands lie in fixed ones.
func operandRow(word int) operand { return spareRow(firstOperandSpare + word) }

// offsetsRow holds the lanes' places in the window, for a routine that takes them one by one.
var offsetsRow = spareRow(offsetsSpare)

// rowUpdates is the primitive that makes an atomic's new values for a whole row, where there is one.
var rowUpdates = [vec.Updates]vec.Kind{
	vec.AtomicAdd: vec.Add, vec.AtomicAnd: vec.And, vec.AtomicOr: vec.Or, vec.AtomicXor: vec.Xor,
	vec.AtomicMinS: vec.MinS, vec.AtomicMaxS: vec.MaxS, vec.AtomicMinU: vec.MinU, vec.AtomicMaxU: vec.MaxU,
	vec.AtomicFloatAdd: vec.FAdd, vec.AtomicFlushedAdd: vec.FAdd,
}

// updatesRows reports whether the routine may write a whole row back.
// An atomic that may be polling must not, for the reason that commitAlone gives.
func (r routine) updatesRows() bool {
	return r.size == 4 && rowUpdates[r.update] != 0 && (!r.wide || r.blind && !r.withHost)
}

func (r routine) words() int { return (r.size + 3) / 4 }

func (r routine) floats() bool { return r.update >= vec.AtomicFloatAdd }
