package vec

import "slices"

// A tailor copies a program into one that relies on a profile's guesses. The copy checks them all before its
// first effect. Each guess is about all 32 lanes, so where they hold the copy computes the very same values.
type tailor struct {
	*Builder
	profile *Profile
	general *Program
	facts   []fact
	// pointers are those found so far, and checked the guesses that the copy has checked.
	pointers map[address][]*pointer
	checked  map[uint32]bool
	// hinted says that some access has been given a hint.
	hinted bool
	// fenced says that some call so far may have changed memory.
	fenced bool
	// unread are the results of direct loads that the copy has passed. Each waits for its first use, to spare a register.
	unread  []ID
	written map[uint32]bool

	gathers bool
	// The effects before lastGather are delayed, since it may still miss.
	lastGather ID
	delayed    []Op
}

// A fact is what a tailor knows of one operation of the general program.
type fact struct {
	copied ID
	// early values can be computed before any effect. Those that follow data are seldom alike for all warps.
	early, followsData bool
	// A mask holds in at least the lanes of must, and at most those of may.
	must, may uint32
	// direct or gather is set for an access that needs no call.
	direct *directAccess
	gather *gather
}

// Tailor returns the builder of a program that does the same as the profile's or else misses, or nil if no guess holds.
// If gathers is set it may use Gather, which delays the writes of the frame, so the program must have no checkpoint.
func (f *Profile) Tailor(gathers bool) *Builder {
	p := f.stepper.Program
	t := tailor{
		Builder: NewBuilder(true), profile: f, general: p, gathers: gathers, facts: make([]fact, len(p.Ops)),
		pointers: map[address][]*pointer{}, checked: map[uint32]bool{}, written: map[uint32]bool{},
	}
	t.prog.Tables, t.prog.Counters = slices.Clone(p.Tables), p.Counters
	for id := ID(1); int(id) < len(p.Ops); id++ {
		t.study(id)
	}
	for id := ID(1); int(id) < len(p.Ops); id++ {
		t.follow(id)
	}
	if len(t.checked) == 0 && !t.hinted || t.Len() > MaxOps {
		t.Release()
		return nil
	}
	return t.Builder
}

// study finds the facts of an operation, and adds the checks of the guesses that concern it.
func (t *tailor) study(id ID) {
	op, f := &t.general.Ops[id], &t.facts[id]
	f.early = true
	f.followsData = op.Kind == Result || op.Kind == FCompare
	for _, a := range op.Args {
		f.early = f.early && (a == 0 || t.facts[a].early)
		f.followsData = f.followsData || t.facts[a].followsData
	}
	switch {
	case op.Kind.IsMask():
		t.studyMask(id)
	case op.Kind == Invoke && t.facts[op.Args[0]].may != 0:
		site := &t.general.Calls[op.Imm]
		f.direct = t.direct(id, site)
		if f.direct == nil {
			f.gather = t.gather(id, site)
		}
		t.fenced = t.fenced || !site.plain() || site.Access.Store
		f.early = f.direct != nil && !t.fenced
	}
}

func (t *tailor) studyMask(id ID) {
	op, f := &t.general.Ops[id], &t.facts[id]
	x, y := &t.facts[op.Args[0]], &t.facts[op.Args[1]]
	switch op.Kind {
	case MaskConst:
		f.must, f.may = op.Imm, op.Imm
	case MaskAnd:
		f.must, f.may = x.must&y.must, x.may&y.may
	case MaskOr:
		f.must, f.may = x.must|y.must, x.may|y.may
	case MaskAndNot:
		f.must, f.may = x.must&^y.may, x.may&^y.must
	case MaskXor:
		f.must, f.may = x.must&^y.may|y.must&^x.may, x.may&^y.must|y.may&^x.must
	default:
		f.may = AllLanes
		usual, guess := t.profile.answer(id, itself)
		if usual != nil && (usual[0] == 0 || usual[0] == AllLanes) && !f.followsData {
			t.expect(M{t.copy(id)}, usual[0], guess)
			f.must, f.may = usual[0], usual[0]
		}
	}
	if f.must == f.may {
		f.copied = t.MaskConst(f.must).id
	}
}

// expect misses unless a mask is these lanes, which are all or none.
func (t *tailor) expect(m M, lanes, guess uint32) {
	t.checked[guess] = true
	if !t.isMask(m, lanes) {
		t.push(Op{Kind: Expect, Args: [3]ID{m.id, t.MaskConst(lanes).id}, Imm: guess})
	}
}

// follow copies an operation in its turn.
func (t *tailor) follow(id ID) {
	switch op := &t.general.Ops[id]; {
	case op.Kind == Invoke:
		t.followCall(id, op)
		for i := 0; i < len(t.delayed) && id == t.lastGather; i++ {
			t.followEffect(t.delayed[i])
		}
	case op.Kind.isEffect() && id < t.lastGather:
		t.copy(op.Args[0])
		t.delayed = append(t.delayed, *op)
	case op.Kind.isEffect():
		t.followEffect(*op)
	case op.Kind == Result && t.facts[op.Args[0]].direct != nil:
		t.unread = append(t.unread, id)
	default:
		t.copy(id)
	}
}

func (t *tailor) followEffect(op Op) {
	op.Args[0] = t.copy(op.Args[0])
	if op.Kind == SetRow || op.Kind == SetMask || op.Kind == SetWord {
		value := t.op(op.Args[0])
		fromSlot := (value.Kind == FrameRow || value.Kind == FrameMask) && value.Imm == op.Imm
		if fromSlot && !t.written[op.Imm] {
			return
		}
		t.written[op.Imm] = true
	}
	t.push(op)
}

func (t *tailor) followCall(id ID, op *Op) {
	site, direct := t.general.Calls[op.Imm], t.facts[id].direct
	if t.facts[op.Args[0]].may == 0 || direct != nil && !site.Access.Store {
		return
	}
	if g := t.facts[id].gather; g != nil {
		t.followGather(g, M{t.copy(op.Args[0])}, site.Out[0])
		return
	}
	if !site.plain() || site.Access.Store {
		for _, result := range t.unread {
			t.copy(result)
		}
		t.unread = t.unread[:0]
	}
	when, inputs := M{t.copy(op.Args[0])}, make([]V, len(site.In))
	for i, in := range site.In {
		inputs[i] = V{t.copy(in)}
	}
	if direct != nil {
		t.writeDirectly(direct, when, inputs[site.Access.AddressWords():])
		return
	}
	if _, usual := t.profile.usuallyApart(id); usual {
		site.Access = new(*site.Access)
		site.Access.Apart, t.hinted = true, true
	}
	results := site.Out
	t.Tag = site.Tag
	for i, v := range t.call(site, when, len(results), inputs) {
		if results[i] != 0 {
			t.facts[results[i]].copied = v.id
		}
	}
}

// copy gives the copy of a value, which it adds if it must.
func (t *tailor) copy(id ID) ID {
	if id != 0 && t.facts[id].copied == 0 {
		t.facts[id].copied = t.remake(t.general.Ops[id])
	}
	return t.facts[id].copied
}

// remake adds an operation on the copies of its arguments, in the simplest form that they allow.
func (t *tailor) remake(op Op) ID {
	switch op.Kind {
	case Const, Table, MachineWord, Constant, ConstantRow:
		return t.share(op)
	case FrameRow, FrameWord, FrameMask:
		return t.push(op)
	case Result:
		if direct := t.facts[op.Args[0]].direct; direct != nil {
			return t.readDirectly(direct, int(op.Imm))
		}
		return t.Const(0).id // No lane makes the call.
	}
	args := make([]ID, 0, len(op.Args))
	for i, a := range op.Args {
		op.Args[i] = t.copy(a)
		if a != 0 {
			args = append(args, op.Args[i])
		}
	}
	x, y := V{op.Args[0]}, V{op.Args[1]}
	switch op.Kind {
	case Select:
		return t.Select(M{op.Args[2]}, x, y).id
	case Add:
		return t.Add(x, y).id
	case Mul:
		return t.Mul(x, y).id
	case Shuffle:
		return t.Shuffle(x, y).id
	case UnzipEven, UnzipOdd:
		return t.unzip(op.Kind, D{x, y}).id
	case ZipLow:
		return t.Join(x, y).a.id
	case ZipHigh:
		return t.Join(x, y).b.id
	case MaskAnd:
		return t.MaskAnd(M(x), M(y)).id
	case MaskOr:
		return t.MaskOr(M(x), M(y)).id
	case MaskAndNot:
		return t.MaskAndNot(M(x), M(y)).id
	case FAdd, FMul, FFma, Canon:
		for i, a := range args {
			args[i] = t.Bare(V{a}).id
		}
	}
	return t.pure(op.Kind, op.Imm, args...)
}
