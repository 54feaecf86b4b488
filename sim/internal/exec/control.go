package exec

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/doorbell/doorbell/hw"
	arrays "github.com/doorbell/doorbell/internal/layout"
	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/isa"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// The words in which a control instruction leaves its operands.
const (
	firstOperand = warp.OperandSlots + 4*iota
	secondOperand
	thirdOperand
)

// controls are the meanings of the instructions that concern the scheduler.
var controls = [sass.NumOps]func(*lowering) error{
	sass.BRA: (*lowering).branch, sass.BRX: (*lowering).branchIndirect, sass.BRXU: (*lowering).branchIndirect,
	sass.CALL: (*lowering).call, sass.RET: (*lowering).call, sass.EXIT: (*lowering).exitThread,
	sass.BSSY: (*lowering).setBarrier, sass.BSYNC: (*lowering).syncBarrier, sass.BREAK: (*lowering).leaveBarrier,
	sass.BMOV:     (*lowering).moveBarrier,
	sass.WARPSYNC: (*lowering).syncWarp, sass.ENDCOLLECTIVE: (*lowering).endCollective,
	sass.BAR: (*lowering).blockBarrier, sass.B2R: (*lowering).barrierResult,
	sass.YIELD: (*lowering).yield, sass.NANOSLEEP: (*lowering).sleep, sass.BPT: (*lowering).trap,
	sass.LEPC: (*lowering).loadPC, sass.ULEPC: (*lowering).loadPC,
	sass.UCGABARARV: (*lowering).arriveInCluster, sass.UCGABARWAIT: (*lowering).waitInCluster,
	sass.PREEXIT: (*lowering).launchDependents, sass.ACQBULK: (*lowering).waitForPrimary,
	sass.WARPGROUP: (*lowering).syncGroup, sass.USETMAXREG: (*lowering).setRegisters,
	sass.JMP: (*lowering).jumpAbsolute, sass.JMX: (*lowering).jumpIndirect,
}

// only refuses any modifier but the given ones.
func (l *lowering) only(known ...sass.Mod) error {
	for m := range l.inst.Mods() {
		if !slices.Contains(known, m) {
			return l.refuse("." + string(m))
		}
	}
	return nil
}

func (l *lowering) refuse(what string) error {
	return fmt.Errorf("%v with %s: %w", l.inst.Op, what, errors.ErrUnsupported)
}

func (l *lowering) src(i int) *sass.Operand { return &l.inst.Src()[i] }

// condition narrows the guard by the predicate that most control instructions take first.
func (l *lowering) condition() vec.M {
	l.Guard = l.MaskAnd(l.Guard, l.Predicate(l.src(0)))
	return l.Guard
}

// word reads an integer source. A missing one is all ones.
func (l *lowering) word(o *sass.Operand) vec.V {
	if o.Kind == sass.None {
		return l.Const(vec.AllLanes)
	}
	v := isa.Source(l.Builder, o, 0)
	if o.Not {
		return l.Not(v)
	}
	return v
}

func (l *lowering) end(kind exitKind, outcome vec.M) {
	l.exit.kind, l.outcome = kind, outcome
	l.Decide(outcome)
}

func (l *lowering) running() vec.V { return l.Ballot(l.True()) }

// expected is the lanes of a mask that have not exited.
func (l *lowering) expected(mask vec.V) vec.V { return l.And(mask, l.Word(warp.LiveSlot)) }

func (l *lowering) branch() error {
	taken, extra := l.condition(), l.src(1)
	switch mode := l.inst.Which(mod.DIV, mod.CONV); {
	case mode != "":
		together := l.Compare(vec.Eq, l.expected(l.word(extra)), l.running())
		if mode == mod.DIV {
			// Lanes that disagree on the predicate have diverged too.
			together = l.MaskAnd(together, l.MaskOr(l.All(taken), l.MaskNot(l.Any(taken))))
			taken = l.MaskAnd(l.Any(taken), l.MaskNot(together))
		} else {
			taken = l.MaskAnd(l.All(taken), together)
		}
	case l.inst.Has(mod.ANY):
		taken = l.Any(l.MaskAnd(taken, l.Predicate(extra)))
	case l.inst.Has(mod.U):
		taken = l.All(l.MaskAnd(taken, l.Predicate(extra)))
	default:
		taken = l.MaskAnd(taken, l.Predicate(extra))
	}
	l.exit.target = l.relative(l.inst.Target())
	l.end(branching, taken)
	return l.only(mod.DIV, mod.CONV, mod.U, mod.ANY, mod.ALL)
}

func (l *lowering) relative(o *sass.Operand) hw.VA { return hw.VA(o.Address(int64(l.addr))) }

func (l *lowering) branchIndirect() error {
	l.jump(l.src(1), l.relative(l.src(2)))
	return l.only()
}

func (l *lowering) jumpAbsolute() error {
	l.exit.target = hw.VA(l.src(1).Imm)
	l.end(branching, l.condition())
	return l.only()
}

func (l *lowering) jumpIndirect() error {
	l.jump(l.src(1), hw.VA(l.src(2).Imm))
	return l.only()
}

// call serves both CALL and RET. The caller keeps the return address in registers, so both are only jumps.
func (l *lowering) call() error {
	base := l.relative(l.src(2))
	if l.inst.Has(mod.ABS) {
		base = hw.VA(l.src(2).Imm)
	}
	l.exit.call = true
	l.exit.enters = l.inst.Op == sass.CALL
	switch register := l.src(1); {
	case l.src(2).Kind == sass.Const:
		l.jump(l.src(2), 0)
	case register.Kind == sass.None, register.IsZero():
		l.exit.target = base
		l.end(branching, l.condition())
	default:
		l.exit.target = base
		l.jump(register, base)
	}
	return l.only(mod.REL, mod.ABS, mod.NOINC, mod.NODEC)
}

func (l *lowering) jump(pair *sass.Operand, base hw.VA) {
	target := l.Add64(l.Join(isa.Source(l.Builder, pair, 0), isa.Source(l.Builder, pair, 1)), l.Const64(uint64(base)))
	l.jumpTo(l.Lo(target), l.Hi(target))
}

// jumpTo hands the scheduler each lane's target, and the set of lanes that agree with the first.
func (l *lowering) jumpTo(lo, hi vec.V) {
	taken := l.condition()
	firstLo, firstHi := l.First(taken, lo), l.First(taken, hi)
	l.SetRow(warp.TargetSlots, lo)
	l.SetRow(warp.TargetSlots+vec.RowBytes, hi)
	l.SetWord(firstOperand, l.Ballot(l.MaskAnd(l.Compare(vec.Eq, lo, firstLo), l.Compare(vec.Eq, hi, firstHi))))
	l.end(jumping, taken)
}

func (l *lowering) exitThread() error {
	l.end(exiting, l.condition())
	return l.only("NO_ATEXIT")
}

// convergenceHints mark the barriers that newer architectures expect to reconverge. Here all barriers do.
var convergenceHints = []sass.Mod{"RECONVERGENT", "RELIABLE"}

func (l *lowering) setBarrier() error {
	l.SetGuardedRow(warp.BarrierSlot(l.inst.Dst()[0].Reg), l.Ballot(l.condition()))
	return l.only(convergenceHints...)
}

func (l *lowering) leaveBarrier() error {
	l.exit.barrier = l.src(1).Reg
	l.end(breaking, l.condition())
	return l.only(convergenceHints...)
}

func (l *lowering) syncBarrier() error {
	arrives := l.condition()
	l.exit.barrier = l.src(1).Reg
	l.exit.skippable = l.inst.Guard.IsTrue() && l.src(0).IsTrue() && !l.program.stepped && !l.program.tracked
	missing := l.AndNot(l.expected(l.Row(warp.BarrierSlot(l.exit.barrier))), l.Ballot(arrives))
	l.end(converging, l.MaskAnd(arrives, l.NonZero(missing)))
	return l.only(convergenceHints...)
}

func (l *lowering) moveBarrier() error {
	dst, src := &l.inst.Dst()[0], l.src(0)
	if isActiveLanes(dst) || isActiveLanes(src) {
		return l.moveActiveLanes(dst, src)
	}
	for _, o := range []*sass.Operand{dst, src} {
		if o.Kind == sass.Barrier && o.Reg >= warp.Barriers {
			return l.refuse("state other than a convergence barrier")
		}
	}
	value := l.Row(warp.BarrierSlot(src.Reg))
	if src.Kind != sass.Barrier {
		value = l.word(src)
	} else if l.inst.Has(mod.CLEAR) {
		l.SetGuardedRow(warp.BarrierSlot(src.Reg), l.Const(0))
	}
	if dst.Kind == sass.Barrier {
		l.SetGuardedRow(warp.BarrierSlot(dst.Reg), value)
	} else {
		l.SetGPR(dst.Reg, value)
	}
	return l.only(sass.Mod32, mod.CLEAR)
}

func (l *lowering) syncWarp() error {
	arrives := l.condition()
	mask := l.expected(l.Or(l.word(l.src(1)), l.Shl(l.Const(1), l.Lane())))
	l.watchMasks(arrives, l.word(l.src(1)))
	here := l.Ballot(arrives)
	waits := l.NonZero(l.AndNot(mask, here))
	// These run the next instruction for the lanes of one mask only.
	if l.inst.Which(mod.COLLECTIVE, "EXCLUSIVE") != "" {
		waits = l.Compare(vec.Ne, mask, here)
	}
	l.exit.collective = l.inst.Has(mod.COLLECTIVE)
	if l.exit.collective {
		lo, hi := l.Address(l.inst.Target().Address(0))
		l.SetRow(warp.ReturnSlots, lo)
		l.SetRow(warp.ReturnSlots+vec.RowBytes, hi)
	}
	l.SignalWhere(l.MaskAndNot(arrives, waits), warp.Signal{Kind: warp.SyncWarp})
	l.SetRow(warp.TargetSlots, mask)
	l.end(syncing, l.MaskAnd(arrives, waits))
	return l.only(mod.ALL, mod.COLLECTIVE, "EXCLUSIVE")
}

func (l *lowering) endCollective() error {
	l.exit.collective = true
	l.jumpTo(l.Row(warp.ReturnSlots), l.Row(warp.ReturnSlots+vec.RowBytes))
	return l.only()
}

func (l *lowering) blockBarrier() error {
	id, threads := l.src(0), l.src(1)
	a := &l.exit.arrival
	a.waits, a.reduce = !l.inst.Has(mod.ARV), l.inst.Which(mod.POPC, mod.AND, mod.OR)
	count := l.Const(0)
	if threads.Kind != sass.None {
		count = l.And(l.word(threads), l.Const(0xfff))
	}
	number := l.And(l.word(id), l.Const(warp.Barriers-1))
	// Whether a register folds to a constant can differ between the kinds of a segment's code, which share one exit.
	a.fixed = id.Kind == sass.Imm && (threads.Kind == sass.Imm || threads.Kind == sass.None)
	if a.fixed {
		n, _ := l.IsConst(number)
		a.barrier = int(n)
		a.threads, _ = l.IsConst(count)
	} else {
		l.SetWord(firstOperand, l.First(l.Guard, number))
		l.SetWord(secondOperand, l.First(l.Guard, count))
	}
	if a.reduce != "" {
		l.SetWord(thirdOperand, l.Ballot(l.MaskAnd(l.Guard, l.Predicate(l.src(2)))))
	}
	l.end(arriving, l.Guard)
	return l.only(mod.SYNC, mod.ARV, mod.RED, mod.POPC, mod.AND, mod.OR, "DEFER_BLOCKING")
}

func (l *lowering) barrierResult() error {
	if !l.inst.Has(mod.RESULT) {
		return l.refuse("a barrier's own state")
	}
	result := l.Word(warp.ReducedSlot)
	for _, dst := range l.inst.Dst() {
		switch dst.Kind {
		case sass.GPR:
			l.SetGPR(dst.Reg, result)
		case sass.Pred:
			l.SetPred(dst.Reg, l.NonZero(result))
		}
	}
	return l.only(mod.RESULT)
}

func (l *lowering) yield() error {
	l.yields = true
	return l.only()
}

func (l *lowering) sleep() error {
	l.yields = true
	if duration := l.src(1); duration.Kind != sass.None {
		l.Call(l.condition(), func(c *vec.Call) error {
			const longest = 1_000_000 // ns, as the PTX manual says
			w := workerOf(c)
			w.block.Cycles += w.executor.cyclesOf(time.Duration(min(c.In(0)[firstOf(c.Lanes)], longest)))
			return nil
		}, 0, l.word(duration))
	}
	return l.only("WARP", "SYNCS", "RAND")
}

func (l *lowering) trap() error {
	if !l.inst.Has(mod.TRAP) {
		return l.refuse("a breakpoint")
	}
	l.CallRarely(l.Guard, func(c *vec.Call) error {
		lane, detail := firstOf(c.Lanes), "the kernel trapped"
		// Each function of a debug build starts with a trap for when its frame lies below the stack.
		if short := c.In(0)[lane]; short > 0 && short <= hw.MaxStackBytes {
			detail += " on a stack overflow (" + arrays.RaiseStack + ")"
		}
		return c.Host.Fault(c, lane, hw.ErrTrap, detail)
	}, 0, l.Sub(l.MachineWord(warp.LocalFloorWord), l.GPR(arrays.StackPointer)))
	return l.only(mod.TRAP)
}

func (l *lowering) loadPC() error {
	lo, hi := l.Address(l.src(0).Address(0))
	dst, set := &l.inst.Dst()[0], l.SetGPR
	if dst.Kind == sass.UR {
		set = l.SetUR
	}
	if !dst.IsZero() {
		set(dst.Reg, lo)
		set(dst.Reg+1, hi)
	}
	return l.only()
}
