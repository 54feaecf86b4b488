package jit

// assemble makes a routine. The one that leaves takes the call in ecx, the lanes in eax and where to go on in rdx.
func (g *x86) assemble(r routine) *buffer {
	a := &assembler{&buffer{level: g.level}}
	switch r.kind {
	case leaveRoutine:
		a.scalar(store32, rax, lanesField)
		a.scalar(store32, rcx, calloutField)
		a.scalar(store64, rdx, resumeField)
		a.returnState()
	case saveRoutine, restoreRoutine:
		op, maskOp := vstore, kmovwStore
		if r.kind == restoreRoutine {
			op, maskOp = vload, kmovwLoad
		}
		for k := firstMaskReg; k < firstMaskReg+2*maskPairs && a.avx512(); k++ {
			a.vex(maskOp, 0, k, 0, spareRow(0).plus(2*int(k))) // where the free vectors would go
		}
		for v := firstValueReg; int(v) < levels[a.level].registers; v++ {
			a.vector(op, v, 0, a.piece(spareRow(0), int(v)))
		}
		a.ret()
	case scoutRoutine:
		accessor{a, r}.scout()
	case gatherRoutine:
		accessor{a, r}.gatherRun()
	default:
		accessor{a, r}.assemble()
	}
	a.finish()
	return a.buffer
}
