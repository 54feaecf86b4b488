package jit

import "slices"

func (g *x86) scout(m *member, lanes operand, address []operand) {
	g.scalar(load32, rax, lanes)
	g.passRows(m.Access, slices.Concat(address, []operand{m.distances, m.spans}))
	g.set(rcx, m.least)
	g.set(reachReg, m.most-m.least+int32(m.Size))
	g.callRoutine(routine{kind: scoutRoutine, size: int(m.Size), wide: m.Wide, apart: m.Apart})
}

// gatherRun calls the routine that fills a run's rows. hostReg has what the scout left for it.
func (g *x86) gatherRun(m *member, lanes operand) {
	g.scalar(load32, rax, lanes)
	g.scalar(lea64, hostReg, at(hostReg, m.run.start-m.least))
	g.scalar(lea64, lowRowReg, m.distances)
	for i, row := range m.run.rows {
		g.scalar(lea64, firstDataReg+reg(i), row)
	}
	g.callRoutine(routine{kind: gatherRoutine, size: m.run.size(), apart: m.Apart})
}

func (a *assembler) seldomIfApart(m *member, back *label, body func()) {
	a.seldomIfZero(spanReg, m.spans, back, body)
}

func (a *assembler) seldomIfOutside(m *member, back *label, body func()) {
	a.seldomIfZero(hostReg, m.spans.plus(gatherBaseAt), back, body)
}

func (a *assembler) seldomIfZero(r reg, address operand, back *label, body func()) {
	a.scalar(load64, r, address)
	a.scalar(test64, r, r.op())
	a.seldom(zero, back, body)
}

func (a *assembler) findNear(m *member, piece int) {
	if piece > 0 {
		a.scalar(load64, spanReg, m.spans.plus(8*piece))
	}
	a.move(t0, a.piece(m.distances, piece))
	if m.Size < 4 {
		a.move(t3, t0.op())
		a.shift(logicalRight, t0, t0, 2)
	}
}

func (a *assembler) loadNear(m *member, dst reg, word int) {
	size := int(m.Size)
	a.permuteNear(dst, t0, at(spanReg, m.Offset-m.least+int32(4*word)), a.spanBytes(size))
	a.extend(dst, t3, size, m.Signed)
}
