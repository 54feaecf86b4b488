package undefined

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A Trace is some instructions of one basic block, as primitives that a [Tracer] runs one by one.
type Trace struct {
	code  *vec.Stepper
	roles []role // by the number of the call
	// start and last are the addresses of its first and last instructions.
	start, last hw.VA
	// dead tells the slots that nothing reads afterwards.
	dead func(vec.Slot) bool
}

// A role says what a call means for the values that go into it. Calls without one give defined values.
type role struct {
	kind   roleKind
	access *warp.Access
	tiles  *warp.Tiles
}

type roleKind uint8

const (
	access roleKind = iota + 1
	absentLane
	product
	tiles
	fetch
	locate
)

// Follow starts a trace for the instructions from addr on.
func (k *Kernel) Follow(b *warp.Builder, addr hw.VA) *Lowering {
	l := k.Notice(b, addr)
	l.roles = map[uint32]role{}
	b.PlainLogic = true
	return l
}

// Trace ends the trace that Follow began. dead tells the slots that nothing reads after it.
func (l *Lowering) Trace(dead func(vec.Slot) bool) *Trace {
	last := l.Instruction()
	l.Discard(dead)
	program := l.Finish()
	roles := make([]role, len(program.Calls))
	for number, r := range l.roles {
		roles[number] = r
	}
	return &Trace{vec.NewStepper(program), roles, l.restart, last, dead}
}

// A Tracer is one worker's room for running traces. The zero Tracer is ready for use.
type Tracer struct {
	// taints has one for each value of the trace, or nil for a value that is defined in every lane.
	taints []*taint
	pool   []*taint
	used   int

	trace   *Trace
	machine *vec.Machine
	block   *Block
	kernel  *Kernel
	warp    int
	state   *warpState
	frame   vec.Frame
	active  uint32
	// id is the operation in hand, and pc its instruction if it is a call.
	id vec.ID
	pc hw.VA
}

// Run runs a trace for one warp of the block that the machine has entered.
func (t *Tracer) Run(trace *Trace, m *vec.Machine, b *Block, w int) error {
	t.trace, t.machine = trace, m
	t.block, t.kernel = b, b.launch.Kernel
	t.warp, t.state = w, &b.warps[w]
	t.frame = m.Frame(w)
	t.active = *t.frame.Word(vec.ActiveSlot)
	t.used, b.traced = 0, true
	ops := trace.code.Ops
	t.taints = append(t.taints[:0], make([]*taint, len(ops))...)
	t.endDetours()
	for t.id = 1; int(t.id) < len(ops); t.id++ {
		if err := t.operation(&ops[t.id]); err != nil {
			return err
		}
		if made := t.taints[t.id]; made != nil {
			t.name(made)
		}
	}
	b.Tidy(w, trace.dead)
	return nil
}

func (t *Tracer) step() error { return t.trace.code.Step(t.machine, t.id, t.warp) }

func (t *Tracer) value(id vec.ID) *vec.Row { return t.trace.code.Value(t.machine, id) }

// own returns a value's taint, giving it an empty one if it has none.
func (t *Tracer) own(id vec.ID) *taint {
	if t.taints[id] == nil {
		if t.used == len(t.pool) {
			t.pool = append(t.pool, new(taint))
		}
		t.taints[id] = t.pool[t.used]
		t.taints[id].bits = vec.Row{}
		t.used++
	}
	return t.taints[id]
}

func (t *Tracer) operation(op *vec.Op) error {
	first := t.taints[op.Args[0]]
	switch op.Kind {
	case vec.Result:
		return nil
	case vec.Invoke:
		return t.call(op)
	case vec.FrameRow, vec.FrameWord, vec.FrameMask:
		t.readRegister(vec.Slot(op.Imm))
	case vec.SetRow, vec.SetWord, vec.SetMask:
		t.writeRegister(op, first)
	case vec.Count: // Counting is no use of a value.
	case vec.Decide:
		if err := t.branch(first); err != nil {
			return err
		}
	default:
		if first != nil || t.taints[op.Args[1]] != nil || t.taints[op.Args[2]] != nil {
			t.propagate(op)
		}
	}
	return t.step()
}

// straying has the lanes that are on a detour. What they do there is no use.
func (t *Tracer) straying() (lanes uint32) {
	for i := range t.state.strays {
		lanes |= t.state.strays[i].cause.lanes()
	}
	return lanes
}

// use reports a value if it is undefined in some of the lanes.
func (t *Tracer) use(action string, value *taint, lanes uint32) {
	lanes &= value.lanes()
	if lanes == 0 {
		return
	}
	for lane := range vec.EachLane(lanes &^ t.straying()) {
		t.block.report(t.block.party(action, t.pc, t.warp, lane), value.origin(lane), 0)
	}
}

func (t *Tracer) call(op *vec.Op) error {
	site := &t.trace.code.Calls[op.Imm]
	t.pc = t.trace.start + hw.VA(site.Tag-uint32(t.trace.start))
	lanes, condition := t.value(op.Args[0])[0], t.taints[op.Args[0]]
	r := &t.trace.roles[op.Imm]
	switch r.kind {
	case access:
		t.guarded(r.access, condition)
		return t.access(site, r.access, lanes)
	case product:
		return t.product(site, lanes)
	case tiles:
		return t.loadTiles(site, r.tiles, lanes)
	case fetch:
		return t.fetch(site, lanes)
	case locate:
		return t.locate(site, lanes)
	case absentLane:
		if site.Out[0] == 0 {
			break
		}
		t.shuffleAbsent(site, lanes)
	}
	return t.step()
}

// shuffleAbsent taints the result of a shuffle in the lanes that name an absent one.
func (t *Tracer) shuffleAbsent(site *vec.CallSite, lanes uint32) {
	// In a library, each lane's source is the call that led it there.
	var from origin
	apart := lanes != 0 && t.kernel.inLibrary(t.pc)
	for lane := range vec.EachLane(lanes) {
		if from.source == 0 || apart {
			from = t.block.read(fromLane, "", 0, t.block.party(reading, t.pc, t.warp, lane))
		}
		from.offset = t.value(site.In[0])[lane]
		t.own(site.Out[0]).set(lane, allBits, from)
	}
}

// guarded handles an access under an undefined condition. A load only gives a select one of its choices.
func (t *Tracer) guarded(a *warp.Access, condition *taint) {
	if a.Kind != warp.Load && a.Space != warp.Local {
		t.use(usedByGuard, condition, t.active)
	}
}

// maxBadBranches ends a block whose loop runs for as long as garbage says, which would take hours.
const maxBadBranches = 1 << 14

func (t *Tracer) branch(condition *taint) error {
	lanes := condition.lanes() & t.active
	if lanes == 0 {
		return nil
	}
	t.pc = t.trace.last
	t.limitDetours(lanes)
	lanes &^= t.straying()
	if d := t.kernel.detourAt(t.pc); d != nil && lanes != 0 {
		s := stray{detour: d, cause: *condition}
		s.cause.keep(lanes)
		t.state.strays = append(t.state.strays, s)
		return nil
	}
	t.use(usedByBranch, condition, lanes)
	if lanes == 0 || !t.block.shown[t.kernel.entry] {
		return nil
	}
	t.block.badBranches++
	if t.block.badBranches < maxBadBranches {
		return nil
	}
	site := t.block.log.Site(t.block.party(usedByBranch, t.pc, t.warp, firstOf(lanes)))
	detail := "a loop goes on and on, because it depends on " + t.block.describe(condition.origin(firstOf(lanes)))
	return &hw.Fault{Kind: hw.ErrUnwrittenRead, Site: site, Detail: detail}
}

// limitDetours counts an undefined branch of some lanes, and gives up the detours that garbage keeps going.
func (t *Tracer) limitDetours(lanes uint32) {
	const maxBranches = 1 << 10
	for i := range t.state.strays {
		s := &t.state.strays[i]
		if s.cause.lanes()&lanes != 0 {
			s.branches++
		}
		if s.branches > maxBranches {
			s.cause.keep(0)
		}
	}
}

// endDetours taints what a detour may have written, in the lanes that have come to its end.
func (t *Tracer) endDetours() {
	stackPointer := sass.Reg{Kind: sass.GPR, N: 1}
	kept := t.state.strays[:0]
	for i := range t.state.strays {
		s := &t.state.strays[i]
		if s.join == t.trace.start {
			for register := range s.written.each {
				if register != stackPointer {
					t.taintRegister(register, &s.cause)
				}
			}
			s.cause.keep(^t.active)
		}
		if s.cause.lanes()&*t.frame.Word(warp.LiveSlot) != 0 {
			kept = append(kept, *s)
		}
	}
	t.state.strays = kept
}

func (t *Tracer) taintRegister(r sass.Reg, cause *taint) {
	if r.Kind != sass.GPR && r.Kind != sass.Pred { // The other lanes of the warp rely on the uniform registers.
		return
	}
	slot, _ := slotOf(r)
	for lane := range vec.EachLane(cause.lanes() & t.active) {
		from := cause.origin(lane)
		from.source |= computed
		t.state.held.own(slot).set(lane, allBits, from)
	}
}

// readRegister gives the value in hand the taint of its register, and first puts garbage in the unwritten lanes.
func (t *Tracer) readRegister(slot vec.Slot) {
	if !t.kernel.isRegister(slot) {
		return
	}
	if held := t.state.held.of(slot); held != nil {
		*t.own(t.id) = *held
	}
	if !t.kernel.suspected.has(numberOf(slot)) {
		return
	}
	s := t.kernel.suspects[slot]
	unwritten := *t.frame.Word(s.lanes)
	if unwritten == 0 {
		return
	}
	from := t.block.read(fromRegister, s.register.String(), 0, t.block.party(reading, s.firstRead, t.warp, 0))
	for lane := range vec.EachLane(unwritten) {
		value := t.own(t.id)
		value.set(lane, allBits, from)
		value.terms[lane] = uint32(termFor(^uint64(int(slot)*vec.Lanes + lane))) // Each read gives the same value.
		if s.register.Kind == sass.GPR {
			t.frame.Row(slot)[lane] = Garbage
		}
	}
	switch s.register.Kind {
	case sass.UR:
		*t.frame.Word(slot) = Garbage
	case sass.Pred, sass.UPred:
		*t.frame.Word(slot) |= unwritten
	}
}

func (t *Tracer) writeRegister(op *vec.Op, value *taint) {
	slot := vec.Slot(op.Imm)
	if slot == warp.TargetSlots || slot >= warp.OperandSlots && slot < warp.ReducedSlot {
		t.pc = t.trace.last // These carry the operands of a jump or a barrier.
		t.use(usedByBranch, value, t.active)
	}
	if !t.kernel.isRegister(slot) || value == nil && t.state.held.of(slot) == nil {
		return
	}
	if value == nil {
		value = &untainted
	}
	held := t.state.held.own(slot)
	if op.Kind == vec.SetRow && t.active == vec.AllLanes {
		*held = *value
		return
	}
	for lane := range vec.Lanes {
		switch {
		case op.Kind == vec.SetWord:
			held.copyLane(lane, value, 0)
		case op.Kind == vec.SetMask || t.active>>lane&1 != 0:
			held.copyLane(lane, value, lane)
		}
	}
}
