package jit

import "github.com/doorbell/doorbell/sim/internal/vec"

func (a *assembler) loadLanes(mask operand) { a.scalar(load32, rax, mask) }

func (a *assembler) skipIfNoLanes(to *label) {
	a.scalar(test32, rax, rax.op())
	a.jump(zero, to)
}

func (a *assembler) seldomIfLanes(back *label, body func()) {
	a.scalar(test32, rax, rax.op())
	a.seldom(nonZero, back, body)
}

// callGo returns to Go, which makes the call and comes back. If keep is set, the registers keep their values.
func (g *x86) callGo(index int, lanes operand, keep bool) {
	var resume label
	if keep {
		g.callRoutine(routine{kind: saveRoutine})
	}
	g.scalar(load32, rax, lanes)
	g.set(rcx, int32(index))
	g.address(&resume)
	g.jumpRoutine(routine{kind: leaveRoutine})
	g.bind(&resume)
	g.takeState()
	g.findFrame()
	if keep {
		g.callRoutine(routine{kind: restoreRoutine})
	}
}

func (*x86) serves(*vec.Access) bool { return true }
func (*x86) follow(*vec.Access)      {}
func (*x86) groups(*vec.Access) bool { return true }

func (g *x86) callAccess(r routine, a *vec.Access, rows []operand) {
	g.passRows(a, rows)
	g.set(rcx, a.Offset)
	g.callRoutine(r)
}

func (a *assembler) seldomIfMissed(back *label, body func()) { a.seldom(carry, back, body) }

// passRows points a routine at the rows, the address first, and at the window.
func (g *x86) passRows(a *vec.Access, rows []operand) {
	g.scalar(lea64, lowRowReg, rows[0])
	rows = rows[1:]
	if a.Wide {
		g.scalar(lea64, highRowReg, rows[0])
		rows = rows[1:]
	}
	for i, row := range rows {
		g.scalar(lea64, firstDataReg+reg(i), row)
	}
	g.scalar(lea64, windowReg, windowOf(a))
}
