package jit

import "github.com/doorbell/doorbell/sim/internal/vec"

// generator makes one program's code: a loop over the pending warps.
type generator struct {
	allocator
	prog  *vec.Program
	whole bool
	calls []vec.Bound
}

func generate(level Level, p *vec.Program, whole bool) *generator {
	g := &generator{allocator: newAllocator(level, p), prog: p, whole: whole}
	var next label
	g.takeState()
	g.bind(&next)
	g.findFrame()
	for i := range p.Ops {
		if op := &p.Ops[i]; op.Kind != 0 {
			g.operation(vec.ID(i), op)
			g.unpin()
			p.Inputs(op, g.retire)
		}
	}
	g.clearLowest(pendingReg, pendingReg.op())
	g.jump(nonZero, &next)
	g.returnState()
	g.finish()
	return g
}

// takeState fills the registers that hold the machine's state while code runs.
func (a *assembler) takeState() {
	a.scalar(load64, constantsReg, constantsField)
	a.scalar(load32, pendingReg, pendingField)
	a.scalar(load64, decidedReg, decidedField)
}

// returnState puts it back, and returns to Go.
func (a *assembler) returnState() {
	a.scalar(store32, pendingReg, pendingField)
	a.scalar(store64, decidedReg, decidedField)
	a.ret()
}

// findFrame points at the frame of the lowest pending warp.
func (a *assembler) findFrame() {
	a.scalar(tzcnt32, frameReg, pendingReg.op())
	a.scalar(imul64, frameReg, strideField)
	a.scalar(add64, frameReg, framesField)
}

func (g *generator) operation(id vec.ID, op *vec.Op) {
	slot := at(frameReg, int32(op.Imm))
	word := func(o operand) {
		o.broadcast = true
		g.settle(id, o)
	}
	switch op.Kind {
	case vec.Const:
		word(g.constant(op.Imm))
	case vec.FrameWord:
		word(slot)
	case vec.MachineWord:
		word(wordsField.plus(int(op.Imm)))
	case vec.Constant:
		word(at(constantsReg, int32(op.Imm)))
	case vec.Table:
		g.settle(id, g.constant(g.prog.Tables[op.Imm][:]...))
	case vec.MaskConst:
		g.settle(id, g.constant(op.Imm))
	case vec.FrameRow, vec.FrameMask:
		g.settle(id, slot)
	case vec.Result: // placed by its call
	case vec.SetRow:
		g.setRow(slot, op.Args[0])
	case vec.SetWord:
		g.vacate(slot.disp)
		g.storeLane0(slot, g.register(op.Args[0], 0))
	case vec.SetMask:
		g.vacate(slot.disp)
		g.scalar(load32, rax, g.mask(op.Args[0]))
		g.scalar(store32, rax, slot)
	case vec.Decide:
		g.decide(g.mask(op.Args[0]))
	case vec.Invoke:
		g.invoke(op)
	default:
		if op.Kind.IsMask() {
			g.computeMask(id, op)
		} else {
			g.computeRow(id, op)
		}
	}
}

// mask is where a mask is: always in memory, from where either kind of register loads it quickly.
func (g *generator) mask(id vec.ID) operand { return g.values[id].home }

func (g *generator) setRow(row operand, id vec.ID) {
	g.vacate(row.disp)
	for piece := range g.pieces() {
		dst := g.piece(row, piece)
		if g.whole {
			g.store(dst, g.register(id, piece))
		} else {
			// Not a masked store, which the next load could not be forwarded from.
			src := g.source(vpblendmd, id, piece)
			g.conditionFrom(activeWord, piece)
			g.move(t1, dst)
			g.blend(t1, t1, src, 0)
			g.store(dst, t1)
		}
		g.unpin()
	}
	if g.whole && !g.ops[id].Uniform && g.values[id].home.reg != frameReg {
		g.settle(id, row)
	}
}

func (g *generator) decide(outcome operand) {
	g.scalar(load32, rax, outcome)
	g.scalar(store32, rax, outcomeWord)
	g.scalar(xor32, rsi, rsi.op())
	g.lowestBit(rcx, pendingReg.op())
	g.scalar(load32, rdx, rcx.op())
	g.shiftLeft64(rdx, 32)
	note := func(bit reg, test scalarOp, against operand) {
		g.scalar(test, rax, against)
		g.scalar(cmovz64, bit, rsi.op())
		g.scalar(or64, decidedReg, bit.op())
	}
	note(rcx, test32, rax.op())
	note(rdx, cmp32, activeWord)
}

func place(row operand) vec.Place {
	if row.reg == frameReg {
		return vec.Place{InFrame: true, Offset: uint32(row.disp)}
	}
	return vec.Place{Offset: scratchOffset(row)}
}

func (g *generator) invoke(op *vec.Op) {
	site := &g.prog.Calls[op.Imm]
	bound := vec.Bound{Func: site.Func, Tag: site.Tag}
	var in, out, borrowed []operand
	for _, id := range site.In {
		row, lent := g.row(id)
		in, bound.In = append(in, row), append(bound.In, place(row))
		if lent {
			borrowed = append(borrowed, row)
		}
	}
	if !site.Rare {
		g.evictAll()
	}
	for _, id := range site.Out {
		var row operand
		if g.prog.LastUse[id] == 0 {
			row = scratchRow(g.slots.Take())
			borrowed = append(borrowed, row)
		} else {
			row = g.result(id)
		}
		out, bound.Out = append(out, row), append(bound.Out, place(row))
	}
	for _, row := range borrowed {
		g.slots.Give(scratchOffset(row))
	}

	lanes, index, done := g.mask(op.Args[0]), len(g.calls), new(label)
	g.calls = append(g.calls, bound)
	callGo := func() { g.callGo(index, lanes, site.Rare) }
	g.scalar(load32, rax, lanes)
	g.scalar(test32, rax, rax.op())
	switch {
	case site.Access != nil:
		g.jump(zero, done)
		g.access(site.Access, append(in, out...))
		g.seldom(carry, done, callGo)
	case site.Rare:
		g.seldom(nonZero, done, callGo)
	default:
		g.jump(zero, done)
		callGo()
	}
	g.bind(done)
}

// callGo returns to Go, which makes the call and comes back. If keep, so do the values in registers.
func (g *generator) callGo(index int, lanes operand, keep bool) {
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

// access calls the routine for an access, whose rows are the address, the data, and then the results.
func (g *generator) access(a *vec.Access, rows []operand) {
	g.scalar(lea64, lowRowReg, rows[0])
	if rows = rows[1:]; a.Wide {
		g.scalar(lea64, highRowReg, rows[0])
		rows = rows[1:]
	}
	for i, row := range rows {
		g.scalar(lea64, firstDataReg+reg(i), row)
	}
	window := windowsField.plus(int(windowBytes) * int(a.Window.Index))
	if a.Window.InFrame {
		window = at(frameReg, int32(a.Window.Index))
	}
	g.scalar(lea64, windowReg, window)
	g.set(rcx, a.Offset)
	kind := loadRoutine
	if a.Store {
		kind = storeRoutine
	} else if a.Add {
		kind = addRoutine
	}
	g.callRoutine(routine{kind: kind, size: int(a.Size), wide: a.Wide, signed: a.Signed && a.Size < 4})
}
