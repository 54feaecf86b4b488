package jit

import (
	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A machine emits the instructions of one kind of host. The generator decides what happens in which order,
// and its allocator where the values are.
//
// A machine need not have everything. What it lacks is done in Go: a primitive, an access, or else the whole program.
type machine interface {
	mover
	looper
	caller
	familyLoader

	// begin starts a program, and may give an equal one that suits the host better.
	begin(*vec.Program) *vec.Program
	bind(*label)
	// assemble makes a routine, and aim points a reference at one that lies so far from the start of the code.
	assemble(routine) *buffer
	aim(ref routineRef, distance int)

	// compute emits a pure primitive. If the machine lacks it, it emits nothing and returns false.
	compute(id vec.ID, op *vec.Op) bool
	decide(outcome vec.ID)
	count(id vec.ID, op *vec.Op)
	// setRounding changes the host's rounding mode, if instructions cannot carry their own.
	setRounding(fp.Round)
	// evictMasks puts the masks that only registers hold in memory.
	evictMasks()
}

// A mover carries values between registers and memory.
type mover interface {
	// move reads a piece, or broadcasts a word.
	move(dst reg, src operand)
	store(dst operand, src reg)
	// storeActive writes only the active lanes of a piece.
	storeActive(dst operand, src reg, piece int)
	storeLane0(dst operand, src reg)
	copyWord(dst, src operand)
}

// A looper takes code from Go through the pending warps, and on to the next stage or back.
type looper interface {
	// takeState fills the registers that hold the state of a [vec.Machine], and returnState returns to Go with it.
	takeState()
	returnState()
	// findFrame points at the frame of the lowest pending warp.
	findFrame()
	// nextWarp drops that warp, and jumps if another is pending.
	nextWarp(again *label)
	// followLink jumps to the next stage if it may, and otherwise falls through.
	followLink()
}

// A caller calls Go and the routines. A body that runs seldom lies out of line, and goes on at back.
type caller interface {
	// loadLanes names the lanes that the other methods test, and that a routine serves.
	loadLanes(mask operand)
	skipIfNoLanes(to *label)
	seldomIfLanes(back *label, body func())
	// callGo returns to Go, which makes the call and comes back. If keep is set, the registers keep their values.
	callGo(index int, lanes operand, keep bool)
	// serves reports whether the machine has a routine for an access.
	serves(*vec.Access) bool
	// callAccess calls that routine, which misses unless the window covers every lane at an aligned address.
	callAccess(r routine, a *vec.Access, rows []operand)
	seldomIfMissed(back *label, body func())
	// follow comes after each access, whoever made it. A host that orders memory weakly puts its barriers there.
	follow(*vec.Access)
}

// A familyLoader makes the loads of a [family].
type familyLoader interface {
	// groups reports whether a load may join a family.
	groups(*vec.Access) bool
	// scout looks at the lanes. They may read close together, or apart, or outside the window.
	scout(m *member, lanes operand, address []operand)
	seldomIfApart(m *member, back *label, body func())
	seldomIfOutside(m *member, back *label, body func())
	// findNear prepares for a piece whose lanes read close together, and loadNear reads one word for each of them.
	findNear(m *member, piece int)
	loadNear(m *member, dst reg, word int)
	// gatherRun fills the rows of a member's run, and extendAt takes the byte or half at a distance out of their words.
	gatherRun(m *member, lanes operand)
	extendAt(x reg, distance, size int, signed bool)
}

// A tailor is a machine that has the primitives of tailored programs. Other hosts run only general ones.
type tailor interface {
	tailored(id vec.ID, op *vec.Op)
	// pointerReg is one of the registers that keep pointers.
	pointerReg(i int) reg
	loadPointer(dst reg, home operand)
	storePointer(home operand, src reg)
	// leaveFor returns to Go for a call that does not come back.
	leaveFor(index int)
}

// init gives the generator the machine for a level.
func (g *generator) init(level Level) {
	g.level = level
	if level == NEON {
		g.host = newNEON(g)
	} else {
		g.host = newX86(g)
	}
	g.tailor, _ = g.host.(tailor)
}
