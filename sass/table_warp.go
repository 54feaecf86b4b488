package sass

import "github.com/doorbell/doorbell/hw"

var warpEntries = []entry{
	{S2R, 0x119, func(b *builder) { b.form(4, dst{b.d()}, src{special()}) }},
	{S2UR, 0x1c3, func(b *builder) { b.form(4, uniformGuard{}, dst{b.ur(16)}, src{special()}) }},
	{CS2R, 0x005, cs2r}, {CS2UR, 0x0cb, since(hw.SM120, uniform(cs2r))},
	{R2UR, 0x1c2, until(hw.SM89, r2ur)}, {R2UR, 0x0ca, since(hw.SM90, r2ur)},
	{VOTE, 0x006, vote}, {VOTEU, 0x086, vote},
	{SHFL, 0x189, shfl}, {MATCH, 0x1a1, match}, {REDUX, 0x1c4, redux}, {ELECT, 0x02f, since(hw.SM90, elect)},
	{BAR, 0x11d, bar}, {B2R, 0x11c, b2r}, {DEPBAR, 0x11a, depbar},
	{NOP, 0x118, bare(4)},
	{PMTRIG, 0x001, func(b *builder) { b.form(4, src{condition(), unsigned(32, 16)}) }},
	{USETMAXREG, 0x1c8, since(hw.SM90, uniform(usetmaxreg))},
	{USETSHMSZ, 0x1c9, since(hw.SM90, uniform(usetshmsz))},
}

func special() slot { return slot{blank: Operand{Kind: Special}, reg: bits(72, 8)} }

func cs2r(b *builder) {
	b.form(4, set(91, false), choice(bit(80), "32 (64)"), dst{b.d().sized(pairIf(Mod64))}, src{special()})
}

func r2ur(b *builder) {
	a := src{pick(b.since(hw.SM90), b.a(), gpr(24))}
	mods := parts{when(b.since(hw.SM120), choice(bits(86, 2), "_ FILL BROADCAST"))}
	b.form(1, mods, dst{b.p().optional(), b.ur(16)}, a)
	b.form(1, variant(84, "OR", true), mods, dst{b.p(), b.ur(16)}, a)
}

func vote(b *builder) {
	results := pick(b.op == VOTEU, dst{b.ur(16).optional(), upred(81)}, dst{b.d().optional(), b.p()})
	b.form(4, choice(bits(72, 2), "ALL ANY EQ"), results, src{b.predIn()})
}

func shfl(b *builder) {
	add := func(operandForm uint16, lane, clamp slot) {
		b.form(operandForm, choice(bits(58, 2), "IDX UP DOWN BFLY"), dst{b.p(), b.d()}, src{gpr(24), lane, clamp})
	}
	add(1, gpr(32), gpr(64))
	add(2, gpr(32), unsigned(40, 13))
	add(4, unsigned(53, 5), gpr(64))
	add(7, unsigned(53, 5), unsigned(40, 13))
}

func match(b *builder) {
	for _, all := range both {
		b.form(1, set(79, !all), always(pick(all, "ALL", "ANY")), choice(bit(73), "(U32) U64"),
			dst{b.p().pinUnless(all), b.d()}, src{gpr(24).sized(pairIf(ModU64))})
	}
}

func redux(b *builder) {
	b.form(1, choice(bits(78, 3), "(AND) OR XOR SUM MIN MAX"), choice(bit(73), "(U32) S32"), dst{b.ur(16)}, src{gpr(24)})
}

func elect(b *builder) {
	results := parts{flag(85, "IGNOREKILL"), dst{b.p(), b.ur(16)}}
	b.form(4, results, src{b.predIn()})
	b.form(4, usesUR, results, src{b.ur(24).not(72)})
}

func bar(b *builder) {
	add := func(operandForm uint16, id, count slot, extra ...part) {
		deferred := flag(80, "DEFER_BLOCKING")
		whole := pick(count.blank.Kind == Imm, count.optional(), count) // no count means the whole block
		if operandForm == 4 && b.since(hw.SM90) {
			whole.show = elided
		}
		b.form(operandForm, always("SYNC"), deferred, src{id, whole, noPred}, parts(extra))
		b.form(operandForm, variant(77, "ARV", true), src{id, count, noPred}, parts(extra))
		b.form(operandForm, variant(78, "RED", true), choice(bits(74, 2), "POPC AND OR"), deferred, src{id, whole, b.predIn()}, parts(extra))
	}
	// One register holds both the barrier and the count.
	add(1, gpr(32), gpr(32), only(func(in *Inst) bool { return in.Src()[0] == in.Src()[1] }))
	add(2, gpr(32), unsigned(42, 12))
	add(4, unsigned(54, 4), gpr(32))
	add(5, unsigned(54, 4), unsigned(42, 12))
}

func b2r(b *builder) {
	b.form(1, variant(78, "RESULT", true), dst{b.d(), b.p().optional()}, src{noOperand})
	b.form(1, variant(79, "WARP", true), dst{b.d(), noPred}, src{noOperand})
	b.form(1, dst{b.d(), noPred}, src{unsigned(54, 4)})
}

func depbar(b *builder) {
	others := immediate(bits(32, NumScoreboards), bitSet).optional()
	counter := slot{blank: Operand{Kind: Counter}, reg: bits(44, 3)}
	b.form(4, variant(47, "LE", true), src{counter, unsigned(38, 6), others})
	b.form(4, src{noOperand, noOperand, others})
}

func usetmaxreg(b *builder) {
	b.form(4, variant(72, "DEALLOC", true), variant(74, "CTAPOOL", true), dst{b.p().pin()}, src{unsigned(32, 10)})
	b.form(4, variant(73, "TRY_ALLOC", true), variant(74, "CTAPOOL", true), dst{b.p()}, src{unsigned(32, 10)})
}

func usetshmsz(b *builder) {
	b.form(1, src{b.ur(32)})
	b.form(4, src{unsigned(32, 20)})
	b.form(4, variant(72, "FLUSH", true))
}
