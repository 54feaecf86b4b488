package vec

// A fate is what becomes of an operation when its program is finished.
type fate struct {
	// live operations are needed by some effect, and those that vary depend on the warp.
	live, varies bool
	id           ID
}

// Finish returns the program. It drops unused operations, and puts those that are the same for every warp first.
func (b *Builder) Finish() *Program {
	b.delayWrites()
	p := &b.prog
	fates, ops := b.classify(), zeroed(b.spare, 1)
	take := func(varying bool) {
		for id := range p.Ops {
			if f := &fates[id]; f.live && f.varies == varying {
				f.id, ops = ID(len(ops)), append(ops, p.Ops[id])
				args := &ops[f.id].Args
				for i, a := range args {
					args[i] = fates[a].id
				}
			}
		}
	}
	take(false)
	p.Loop = ID(len(ops))
	take(true)
	for i := range p.Calls {
		for _, ids := range [][]ID{p.Calls[i].In, p.Calls[i].Out} {
			for j, id := range ids {
				ids[j] = fates[id].id
			}
		}
	}
	p.Ops, b.spare = ops, p.Ops
	p.LastUse = zeroed(p.LastUse, len(ops))
	for id := range ops {
		p.Inputs(&ops[id], func(a ID) { p.LastUse[a] = ID(id) })
	}
	return p
}

// classify finds the fate of each operation.
func (b *Builder) classify() []fate {
	p := &b.prog
	b.fates = zeroed(b.fates, len(p.Ops))
	fates := b.fates
	for id := len(p.Ops) - 1; id > 0; id-- {
		if op := &p.Ops[id]; fates[id].live || op.Kind.isEffect() {
			fates[id].live = true
			p.Inputs(op, func(a ID) { fates[a].live = true })
		}
	}
	for id := range p.Ops {
		switch op := &p.Ops[id]; op.Kind {
		case FrameRow, FrameWord, FrameMask:
			fates[id].varies = true
		default:
			readsVarying := fates[op.Args[0]].varies || fates[op.Args[1]].varies || fates[op.Args[2]].varies
			inFrame := op.Kind == Anchor && p.Reaches[op.Imm].Window.InFrame
			fates[id].varies = op.Kind.isEffect() && op.Kind != Expect || readsVarying || inFrame
		}
	}
	return fates
}
