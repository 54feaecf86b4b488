package undefined

import (
	"errors"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// ErrNoticed ends generated code when an undefined value is about to enter a register. The warp has then done
// nothing that matters since [Block.Restart], and must run the rest of its segment from there as traces.
var ErrNoticed = errors.New("an undefined value was noticed")

// The windows on global memory fall into three groups, so that accesses which share one mean the same by it.
// Those of loads and atomics cover only defined bytes, so that checking them costs nothing.
// So do those of the probes that follow stores: a store needs Go only while it defines something.
const (
	GroupWindows       = 250
	loadWindows        = warp.FirstGlobalWindow
	storeWindows       = loadWindows + GroupWindows
	probeWindows       = storeWindows + GroupWindows
	sharedShadowWindow = probeWindows + GroupWindows
	// FreeWindows is the first of those that are left for others.
	FreeWindows = sharedShadowWindow + 1
)

func windowIn(group, index uint16) uint16 { return group + (index-warp.FirstGlobalWindow)%GroupWindows }

// A Lowering adds the checker's part to the primitives of some instructions. It implements [warp.Sentry].
type Lowering struct {
	*warp.Builder
	kernel *Kernel
	// roles describes the calls of a trace, by their number. It is nil in generated code.
	roles map[uint32]role
	// restart is where a warp that abandons the code goes on, and acted says that a later instruction has had an effect.
	restart hw.VA
	acted   bool
	// cleared has the suspects that are known to be written in every running lane.
	cleared map[*suspect]bool
}

// Notice starts generated code for the instructions from addr on.
func (k *Kernel) Notice(b *warp.Builder, addr hw.VA) *Lowering {
	l := &Lowering{Builder: b, kernel: k, restart: addr}
	b.Sentry = l
	return l
}

// Before comes before an instruction's meaning. If it makes a checkpoint it first calls
// settle, whose result tells the slots that nothing reads from the instruction on.
func (l *Lowering) Before(in *sass.Inst, settle func() func(vec.Slot) bool) {
	if l.roles != nil {
		return
	}
	traits := in.Traits()
	unwritten := l.unwrittenSources(in)
	mayNotice := unwritten != l.False()
	switch traits.Effect {
	case trait.Load, trait.AsyncCopy, trait.Exchange, trait.AsyncProduct:
		mayNotice = mayNotice || traits.Space != trait.Constant
	}
	if mayNotice && l.acted {
		l.Checkpoint(settle())
		l.restart, l.acted = l.Instruction(), false
		l.Guard = l.Predicate(&in.Guard) // The reads since the checkpoint must include these.
		unwritten = l.unwrittenSources(in)
	}
	l.abandon(unwritten)
	for _, s := range l.kernel.suspectReads[l.Instruction()] {
		if in.Guard.IsTrue() {
			l.clear(s)
		}
	}
	switch traits.Effect {
	case trait.Store, trait.Atomic, trait.AsyncCopy, trait.Bulk, trait.CopyGroup, trait.Mbarrier, trait.Synchronise,
		trait.AsyncProduct:
		l.acted = true
	}
}

// Acted says that the instruction in hand has had an effect that its traits do not show.
func (l *Lowering) Acted() { l.acted = true }

func (l *Lowering) clear(s *suspect) {
	if l.cleared == nil {
		l.cleared = map[*suspect]bool{}
	}
	l.cleared[s] = true
}

// unwrittenSources holds in the lanes in which the instruction would read an unwritten register.
func (l *Lowering) unwrittenSources(in *sass.Inst) vec.M {
	lanes := l.False()
	for _, s := range l.kernel.suspectReads[l.Instruction()] {
		switch {
		case l.cleared[s]:
		case s.register == sass.Reg{Kind: in.Guard.Kind, N: in.Guard.Reg}:
			lanes = l.MaskOr(lanes, l.unwritten(s))
		default:
			lanes = l.MaskOr(lanes, l.MaskAnd(l.unwritten(s), l.Guard))
		}
	}
	return lanes
}

func (l *Lowering) unwritten(s *suspect) vec.M {
	if s.uniform() {
		return l.Flag(s.lanes)
	}
	return l.Mask(s.lanes)
}

// After follows an instruction's meaning, and notes the suspects that it has written.
func (l *Lowering) After(in *sass.Inst) {
	if len(l.kernel.suspects) == 0 {
		return
	}
	var room [32]sass.Ref
	for _, def := range in.AppendDefs(room[:0]) {
		slot, ok := slotOf(def.Reg)
		s := l.kernel.suspects[slot]
		switch {
		case !ok || s == nil || l.cleared[s]:
		case !s.uniform():
			l.SetMask(s.lanes, l.MaskAndNot(l.unwritten(s), l.Guard))
		case l.Guard == l.True():
			l.SetFlag(s.lanes, l.False())
		default:
			l.SetFlag(s.lanes, l.MaskAndNot(l.unwritten(s), l.Any(l.Guard)))
		}
	}
}

// noticed returns the function that abandons the code.
func (l *Lowering) noticed() vec.Func {
	restart := l.restart
	return func(c *vec.Call) error {
		hostOf(c).Values().Restart = restart
		return ErrNoticed
	}
}

func (l *Lowering) abandon(when vec.M) {
	if when != l.False() {
		l.CallRarely(when, l.noticed(), 0)
		l.MayAbandon()
	}
}

// Shuffled implements [warp.Sentry].
func (l *Lowering) Shuffled(x, from vec.V) vec.V {
	if l.Guard == l.True() && l.Active() == l.True() {
		return x
	}
	present := l.NonZero(l.And(l.Shr(l.Ballot(l.Guard), from), l.Const(1)))
	absent := l.MaskAndNot(l.Guard, present)
	if l.roles == nil {
		l.abandon(absent)
		return x
	}
	garbage := l.cast(role{kind: absentLane}, func() []vec.V { return l.CallRarely(absent, giveGarbage, 1, from) })
	return l.Select(absent, garbage[0], x)
}

func giveGarbage(c *vec.Call) error {
	for lane := range vec.Lanes {
		c.Out(0)[lane] = Garbage
	}
	return nil
}

// Product implements [warp.Sentry].
func (l *Lowering) Product(add func() []vec.V) []vec.V { return l.cast(role{kind: product}, add) }

// cast gives a role to the call that add makes, if this is a trace.
func (l *Lowering) cast(r role, add func() []vec.V) []vec.V {
	number := l.Calls()
	out := add()
	if l.roles != nil && l.Calls() > number {
		l.roles[uint32(number)] = r
	}
	return out
}

// Transfer implements [warp.Sentry].
func (l *Lowering) Transfer(t warp.Transfer) []vec.V {
	a, f := t.Access, t.Func
	if a.Space == warp.Global && a.Kind == warp.Store {
		a.Window.Index = windowIn(storeWindows, a.Window.Index)
	} else if a.Space == warp.Global {
		a.Window.Index = windowIn(loadWindows, a.Window.Index)
		f = narrowingWindow(a, f)
	}
	switch {
	case a.Kind == warp.Store && !a.Store: // This only shows a hook what the store will replace.
		return t.Add(f)
	case l.roles != nil:
		return l.cast(role{kind: access, access: a}, func() []vec.V { return t.Add(f) })
	case a.Space == warp.Constant:
		return t.Add(f)
	case a.Space == warp.Global:
		return l.noticeGlobal(t, f)
	case a.Space == warp.Cluster:
		return l.noticeRemote(t)
	}
	return l.noticeShadowed(t)
}

func (l *Lowering) noticeGlobal(t warp.Transfer, f vec.Func) []vec.V {
	a := t.Access
	switch a.Kind {
	case warp.Load:
		defer l.MayAbandon()
		return t.Add(checkedLoad(a, f, l.noticed()))
	case warp.Store:
		t.Add(f)
		probe := a.Access
		probe.Probe = true
		probe.Window.Index += probeWindows - storeWindows
		l.Access(t.When, probe, definingStore(a, probe.Window.Index), t.In[0], t.In[1], l.Pattern(t.When, a.Size, t.In[:2]))
		return nil
	}
	return t.Add(checkedAtomic(a, l.Instruction(), f))
}

// noticeShadowed repeats an access to shared or local memory on its shadow.
func (l *Lowering) noticeShadowed(t warp.Transfer) []vec.V {
	a, address := t.Access, t.In[0]
	shadow := vec.Access{Store: a.Store, Size: a.Size, Offset: a.Offset, Window: vec.WindowRef{Index: sharedShadowWindow}}
	if a.Space == warp.Local {
		shadow.Window = vec.WindowRef{InFrame: true, Index: uint16(l.kernel.base)}
	}
	if a.Store {
		t.Add(t.Func)
		in := []vec.V{address}
		for range a.Words() {
			in = append(in, l.Const(0))
		}
		l.Access(t.When, shadow, clearShadow(a), in...)
		return nil
	}
	bits, when := l.Const(0), t.When
	if a.Space == warp.Shared {
		when = l.mayBeUnfilled(when)
	}
	for _, word := range l.Access(when, shadow, loadShadow(a), address) {
		bits = l.Or(bits, word)
	}
	undefined := l.MaskAnd(when, l.NonZero(bits))
	if a.Kind == warp.Load {
		l.abandon(undefined)
	} else {
		l.CallRarely(undefined, checkedAtomic(a, l.Instruction(), func(*vec.Call) error { return nil }), 0, t.In...)
	}
	return t.Add(t.Func)
}
