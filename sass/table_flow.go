package sass

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/trait"
)

var flowEntries = []entry{
	{BRA, "BRA", transfer(trait.Jump), at{{0x147, bra}}},
	{BRX, "BRX", transfer(trait.Jump), at{{0x149, brx}}},
	{BRXU, "BRXU", transfer(trait.Jump), at{{0x158, brxu}}},
	{JMP, "JMP", transfer(trait.Jump), at{{0x14a, jmp}}},
	{JMX, "JMX", transfer(trait.Jump), at{{0x14c, brx}}},
	{CALL, "CALL", transfer(trait.Call).drains(), at{{0x143, callAbsolute}, {0x144, callRelative}}},
	{RET, "RET", transfer(trait.Return).drains(), at{{0x150, ret}}},
	{LEPC, "LEPC", does(trait.ALU, trait.ReadPC), at{{0x14e, lepc}}},
	{ULEPC, "ULEPC", does(trait.Uniform, trait.ReadPC).once().twinOf(LEPC), at{{0x1ce, since(hw.SM90, uniform(lepc))}}},
	// An H100 gave a stale value straight after a write. ptxas leaves 6 cycles.
	{RPCMOV, "RPCMOV", does(trait.ALU, trait.WarpState).stalls(6), at{{0x152, toReturnPC}, {0x153, fromReturnPC}}},
	{BSSY, "BSSY", control, at{{0x145, bssy}}},
	{BSYNC, "BSYNC", transfer(trait.Synchronise).together(), at{{0x141, leaveRegion}}},
	{BREAK, "BREAK", control, at{{0x142, leaveRegion}}},
	{BMOV, "BMOV", does(trait.ConvergenceUnit, trait.WarpState).stalls(5), at{{0x155, bmovOut}, {0x156, bmovIn}}},
	{WARPSYNC, "WARPSYNC", transfer(trait.Synchronise).together(), at{{0x148, warpsync}}},
	{ENDCOLLECTIVE, "ENDCOLLECTIVE", control.stalls(5).drains(), at{{0x11b, since(hw.SM90, conditional)}}},
	{YIELD, "YIELD", control.stalls(5), at{{0x146, conditional}}},
	{KILL, "KILL", does(trait.Branch, trait.Exit), at{{0x15b, conditional}}},
	{NANOSLEEP, "NANOSLEEP", control.stalls(5), at{{0x15d, nanosleep}}},
	{EXIT, "EXIT", transfer(trait.Exit), at{{0x14d, exit}}},
	{BPT, "BPT", control.stalls(5), at{{0x15c, bpt}}},
}

var control = does(trait.Branch, trait.Control)

// transfer is the kind of an instruction after which another path may run. ptxas gives each a stall of 5.
func transfer(effect trait.Effect) kind { return does(trait.Branch, effect).stalls(5) }

// condition is the predicate that control flow tests besides its guard.
func condition() slot { return pred(87).not(90).optional() }

func conditional(b *builder) { b.form(4, src{condition()}) }

// displacement is a distance in code, stored without its two low bits.
func (b *builder) displacement() slot {
	return immediate(pick(b.since(hw.SM90), bits(16, 8).then(bits(34, 48)), bits(34, 48)), signedHex).scaled(2)
}

// absolute is an address in code, one bit narrower than a displacement.
func (b *builder) absolute() slot {
	return immediate(pick(b.since(hw.SM90), bits(16, 8).then(bits(34, 47)), bits(34, 47)), unsignedHex).scaled(2)
}

func asTarget(s slot) slot { s.blank.Kind = Target; return s }

func (b *builder) target() slot { return asTarget(b.displacement()) }

func callDepth() modifier { return choice(bits(85, 2), "_ INC DEC") }

func convergence(names string) modifier { return choice(bits(32, 2), names) }

func bra(b *builder) {
	kind := choice(bits(32, 2).then(bit(84)), pick(b.since(hw.SM90), "_ U DIV CONV ? U.ANY", "_ U DIV CONV"))
	b.form(4, callDepth(), kind, src{condition(), noOperand, b.target()})
	mask := b.ur(24).not(pick[uint8](b.since(hw.SM120), 82, 30))
	b.form(4, usesUR, callDepth(), convergence("? ? DIV CONV"), src{condition(), mask, b.target()})
	b.form(2, usesUR, callDepth(), convergence("? U"), when(b.since(hw.SM90), flag(84, "ANY")),
		src{condition(), upred(24).not(27), b.target()})
}

func brx(b *builder) {
	b.form(4, callDepth(), src{condition(), gpr(24).count(2), b.displacement().optional().join()})
}

func brxu(b *builder) {
	offset := b.displacement().optional().join()
	b.form(4, usesUR, callDepth(), convergence("_ U DIV CONV"), src{condition(), b.ur(24).count(2), offset})
}

func jmp(b *builder) {
	b.form(4, callDepth(), convergence("_ U DIV CONV"), src{condition(), b.absolute()})
}

func callAbsolute(b *builder) {
	mods := parts{always("ABS"), flag(86, "NOINC")}
	b.form(4, mods, src{condition(), noGPR, b.absolute()})
	b.form(1, mods, src{condition(), gpr(24).count(2), b.displacement().optional().join()})
	b.form(4, usesUR, mods, src{condition(), b.ur(24).count(2), b.displacement().optional().join()})
	if !b.since(hw.SM120) {
		b.form(5, mods, src{condition(), noGPR, constant(bits(40, 14), 2).count(2)})
	}
}

func callRelative(b *builder) {
	mods := parts{always("REL"), flag(86, "NOINC")}
	b.form(4, mods, src{condition(), noGPR, b.target()})
	b.form(1, mods, src{condition(), gpr(24).count(2), b.target().join()})
	b.form(4, usesUR, mods, src{condition(), b.ur(24).count(2), b.target().join()})
}

func ret(b *builder) {
	for _, abs := range both {
		mods := parts{set(85, abs), always(pick(abs, "ABS", "REL")), flag(86, "NODEC")}
		to := pick(abs, b.displacement(), b.target()).join()
		b.form(4, mods, src{condition(), gpr(24).count(2), to})
		b.form(4, usesUR, mods, src{condition(), b.ur(24).count(2), to})
	}
}

func lepc(b *builder) {
	b.form(1, dst{b.d().count(2)}, src{absent(Operand{Kind: Target, Imm: -WordSize})}) // its own address
	if b.since(hw.SM90) {
		b.form(4, dst{b.d().count(2)}, src{asTarget(immediate(bits(24, 58), signedHex))})
	}
}

func returnPC() slot { return keyword(bit(31), "Rpc.LO Rpc.HI") }

func toReturnPC(b *builder) {
	b.binary(unsignedHex, func(y slot) parts { return parts{always("32"), dst{returnPC()}, src{y}} })
}

func fromReturnPC(b *builder) { b.form(1, always("32"), dst{b.d()}, src{returnPC()}) }

func barrier(lo, width uint8) slot { return slot{blank: Operand{Kind: Barrier}, reg: bits(lo, width)} }

func (b *builder) regionKind() parts {
	return when(b.since(hw.SM120), choice(bits(72, 2), pick(b.op == BREAK, "_ RELIABLE", "_ RELIABLE RECONVERGENT")))
}

func bssy(b *builder) {
	target := asTarget(immediate(bits(34, 30), signedHex).scaled(2))
	b.form(4, b.regionKind(), dst{barrier(16, 4)}, src{condition().pin(), target})
}

func leaveRegion(b *builder) { b.form(4, b.regionKind(), src{condition(), barrier(16, 4)}) }

func bmovOut(b *builder) {
	b.form(1, always("32"), flag(84, "CLEAR"), dst{b.d()}, src{barrier(24, 5)})
	// A move between two convergence barriers would read the same as one of bmovIn's.
	const convergenceBarriers = 16
	ofOtherState := only(func(in *Inst) bool { return in.Src()[0].Reg >= convergenceBarriers })
	b.form(7, always("32"), dst{barrier(16, 4)}, src{barrier(24, 5)}, ofOtherState)
}

func bmovIn(b *builder) {
	mods := parts{always("32"), flag(84, "PQUAD"), dst{barrier(24, 5)}}
	b.binary(unsignedHex, func(y slot) parts { return parts{mods, src{y}, uncached{}} })
	b.form(7, mods, src{barrier(16, 4)})
}

func warpsync(b *builder) {
	if !b.since(hw.SM90) {
		b.binary(unsignedHex, func(y slot) parts {
			return parts{when(y.blank.Kind == GPR, flag(86, "EXCLUSIVE")), src{condition(), y, noOperand}, uncached{}}
		})
		return
	}
	all := absent(Operand{Kind: Imm, Imm: 0xffffffff})
	b.form(1, flag(85, "EXCLUSIVE"), src{condition(), gpr(24), noOperand})
	// The lanes of a collective may come from another copy of it, which used other scoreboards.
	collective := parts{variant(86, "COLLECTIVE", true), b.kind.drains()}
	b.form(1, collective, src{condition(), gpr(24), b.target()})
	b.form(4, always("ALL"), src{condition(), all, noOperand})
	b.form(4, collective, always("ALL"), src{condition(), all, b.target()})
}

func nanosleep(b *builder) {
	b.binary(unsignedHex, func(y slot) parts {
		mods := parts{flag(86, "RAND"), flag(85, "WARP"), when(b.since(hw.SM90), flag(84, "SYNCS"))}
		return parts{mods, src{condition(), y}, uncached{}}
	})
	b.form(4, variant(83, "CLEAR", true), src{condition(), noOperand})
}

func exit(b *builder) {
	b.form(4, choice(bits(84, 2), "_ KEEPREFCOUNT PREEMPTED"), flag(86, "NO_ATEXIT"), src{condition()})
}

func bpt(b *builder) {
	b.form(4, choice(bits(84, 3), "? ? ? TRAP INT"), src{unsigned(34, 3).optional()})
}
