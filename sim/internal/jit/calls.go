package jit

import (
	"slices"

	"github.com/doorbell/doorbell/sim/internal/fp"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

func places(rows []operand) []vec.Place {
	list := make([]vec.Place, len(rows))
	for i, row := range rows {
		list[i] = (vec.Place{InFrame: true, Offset: uint32(row.disp)})
		if row.reg != frameReg {
			list[i] = vec.Place{Offset: scratchOffset(row)}
		}
	}
	return list
}

// invoke emits a call. Its inputs and outputs are rows in memory, for Go and for the routines alike.
func (g *generator) invoke(id vec.ID, op *vec.Op) {
	site := &g.prog.Calls[op.Imm]
	if site.Inner {
		g.invokeInner(id, op)
		return
	}
	rows := make([]operand, 0, len(site.In)+len(site.Out))
	var borrowed []operand
	for _, id := range site.In {
		row, lent := g.row(id)
		rows = append(rows, row)
		if lent {
			borrowed = append(borrowed, row)
		}
	}
	if !site.Rare {
		g.evictAll()
		g.host.evictMasks()
	}
	blind := true
	for _, id := range site.Out {
		if id != 0 {
			blind = false
			rows = append(rows, g.result(id))
			continue
		}
		row := g.takeRow()
		rows, borrowed = append(rows, row), append(borrowed, row)
	}
	lanes, index := op.Args[0], len(g.calls)
	bound, inputs := places(rows), len(site.In)
	g.calls = append(g.calls, vec.Bound{Func: site.Func, Tag: site.Tag, In: bound[:inputs], Out: bound[inputs:]})

	mask, certain := g.mask(lanes), g.ops[lanes].Kind == vec.MaskConst
	alone := func() { g.call(pendingCall{site, index, mask, rows, certain, blind}) }
	if m := g.families[op.Imm]; m != nil {
		g.loadInFamily(m, site.Out, mask, rows[:len(site.In)], rows[len(site.In):], alone)
	} else {
		alone()
	}
	if site.Access != nil {
		g.host.follow(site.Access)
	}
	g.giveRows(borrowed...)
}

// invokeInner emits a call whose rows are lined up as the frame of its own program.
func (g *generator) invokeInner(id vec.ID, op *vec.Op) {
	site := &g.prog.Calls[op.Imm]
	rows := make([]operand, len(site.In)+len(site.Out))
	for i := range rows {
		rows[i] = scratchRow(vec.InnerOffset + uint32(i)*vec.RowBytes)
	}
	for i, in := range site.In {
		for piece := range g.pieces() {
			g.host.store(g.piece(rows[i], piece), g.register(in, piece))
			g.unpin()
		}
	}
	for r, h := range g.holders {
		if h.id != 0 && g.prog.LastUse[h.id] == id {
			g.drop(h.id, h.piece)
		}
		g.evict(reg(r))
	}
	g.host.evictMasks()
	lanes, inputs := op.Args[0], len(site.In)
	bound := places(rows)
	g.calls = append(g.calls, vec.Bound{Func: site.Func, Tag: site.Tag, In: bound[:inputs], Out: bound[inputs:]})
	g.call(pendingCall{site, len(g.calls) - 1, g.mask(lanes), rows, g.ops[lanes].Kind == vec.MaskConst, false})
	for i, out := range site.Out { // The next such call will overwrite these rows.
		for piece := 0; piece < g.pieces() && out != 0; piece++ {
			g.host.move(g.claim(out, piece), g.piece(rows[inputs+i], piece))
			g.unpin()
		}
	}
}

// A pendingCall has the places of a call's values, which may have moved on by the time its code is emitted out of line.
type pendingCall struct {
	*vec.CallSite
	index int
	lanes operand
	rows  []operand
	// certain says that there are lanes, and blind that nothing reads the outputs.
	certain, blind bool
}

// call emits a call for its lanes, if there are any. Go makes it unless a routine can.
func (g *generator) call(c pendingCall) {
	done, callGo := g.newLabel(), func() { g.host.callGo(c.index, c.lanes, c.Rare) }
	g.host.loadLanes(c.lanes)
	if c.Access == nil && c.Rare {
		g.host.seldomIfLanes(done, callGo)
		g.host.bind(done)
		return
	}
	if !c.certain {
		g.host.skipIfNoLanes(done)
	}
	if c.Access != nil && g.host.serves(c.Access) {
		g.access(c.Access, c.rows, c.blind)
		g.host.seldomIfMissed(done, callGo)
	} else {
		callGo()
	}
	g.host.bind(done)
}

// access calls the routine for an access, whose rows are the address, the data, and then the results.
func (g *generator) access(a *vec.Access, rows []operand, blind bool) {
	r := routine{kind: loadRoutine, size: int(a.Size), wide: a.Wide, signed: a.Signed && a.Size < 4}
	r.apart = a.Apart
	if a.Probe {
		r.kind, rows = probeRoutine, rows[:a.AddressWords()]
	} else if a.Store {
		r.kind = storeRoutine
	} else if a.Update != vec.NoUpdate {
		r.kind = atomicRoutine
		r.update = a.Update
		r.withHost = a.WithHost
		r.blind = blind
		results := len(rows) - a.Words()
		for word, row := range rows[a.AddressWords():results] {
			for piece := range g.pieces() {
				g.host.move(passingVec, g.piece(row, piece))
				g.host.store(g.piece(operandRow(word), piece), passingVec)
			}
		}
		rows = slices.Concat(rows[:a.AddressWords()], rows[results:])
	}
	g.host.callAccess(r, a, rows)
}

// windowOf is where an access finds its window.
func windowOf(a *vec.Access) operand {
	if a.Window.InFrame {
		return at(frameReg, int32(a.Window.Index))
	}
	return windowsField.plus(int(windowBytes) * int(a.Window.Index))
}

// giveUp notes that the machine cannot make a program. The value still needs a place, for the rest of the attempt.
func (g *generator) giveUp(id vec.ID) {
	g.lacking = true
	g.result(id)
}

// computeInGo calls a primitive's portable definition, for a machine that has no code for it.
func (g *generator) computeInGo(id vec.ID, op *vec.Op) {
	primitive, imm := vec.Primitive(op.Kind), op.Imm
	if primitive == nil {
		g.giveUp(id)
		return
	}
	g.host.setRounding(fp.Nearest)
	g.evictPointers()
	out := g.result(id)
	in := [...]operand{out, out, out} // A primitive ignores the arguments that it does not have.
	var borrowed []operand
	for i, arg := range op.Args {
		lent := false
		if g.ops[arg].Kind.IsMask() {
			g.host.evictMasks()
			in[i], lent = g.takeRow(), true
			g.host.copyWord(in[i], g.mask(arg))
		} else if arg != 0 {
			in[i], lent = g.row(arg)
		}
		if lent {
			borrowed = append(borrowed, in[i])
		}
	}
	g.calls = append(g.calls, vec.Bound{In: places(in[:]), Out: places([]operand{out}), Func: func(c *vec.Call) error {
		primitive(c.Out(0), c.In(0), c.In(1), c.In(2), imm)
		return nil
	}})
	g.host.callGo(len(g.calls)-1, g.constant(vec.AllLanes), true)
	g.giveRows(borrowed...)
}
