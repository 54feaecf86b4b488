package programs

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/internal/testcase"
	"github.com/doorbell/doorbell/internal/warpgroup"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sass"
)

// wgmma and setmaxnreg need whole warpgroups and many registers, so their programs have a body of their own.
// The buffer has a record of registers for each thread, and then an image of shared memory.
const (
	groupThreads = warpgroup.Warps * hw.WarpSize
	// A record is the registers from regOfA on: four of A, four of which the first is the metadata, and the sums.
	regOfA, regOfMetadata, regOfSums = 32, 36, 40
	groupRecordWords                 = regOfSums - regOfA + 128
	groupRecordsBytes                = groupThreads * groupRecordWords * 4
	// The image has room for any matrix whose core matrices lie acrossStep and deepStep apart.
	imageBytes           = 40 << 10
	acrossStep, deepStep = 1024, 2048
)

// The swizzles, as a descriptor numbers them.
const (
	noSwizzle = iota
	swizzle128
	swizzle64
	swizzle32
)

// A groupProgram runs one wgmma on random matrices.
type groupProgram struct {
	sass.Inst
	swizzle, baseOffset uint32
	// wild lets elements have any bits. Otherwise floats are finite, and of like size.
	wild bool
	// handsBack has the first warp wipe shared memory as soon as it has waited, though the others start late.
	handsBack bool
}

const plainProduct = "HGMMA.64x16x16.F32 R40, gdesc[UR16], R40, gsb0"

func needsWarpgroup(in *sass.Inst) bool {
	return warpgroup.IsProduct(in) || in.Op == sass.WARPGROUP || in.Op == sass.USETMAXREG
}

// groupCase takes an instruction that needs a warpgroup. It returns nil if that cannot be run.
func (s Sampler) groupCase(in sass.Inst, r *rand.Rand) *testcase.Case {
	switch in.Op {
	case sass.USETMAXREG:
		return resizing(s.Arch, givesUp)
	case sass.WARPGROUP:
		in = mustParse(s.Arch, plainProduct)
	}
	if in.Dst()[0].IsZero() || !s.Executes(&in) {
		return nil
	}
	p := groupProgram{Inst: in, swizzle: r.Uint32N(swizzle32 + 1), wild: in.Has(mod.SAT) || r.IntN(3) == 0}
	p.confine()
	if !s.mayRun(&p.Inst) {
		return nil
	}
	return p.testCase()
}

func mustParse(arch hw.Arch, text string) sass.Inst {
	in, err := sass.Parse(arch, text)
	if err != nil {
		panic(err) // The text is one of this package's own.
	}
	return in
}

// groupValues says how a product's registers and matrices are filled.
type groupValues struct {
	sums, factors sass.Mod
	wild          bool
}

// state is always the same for the same values, so that a card's results can be kept without it.
func (v groupValues) state() []byte {
	r := rand.New(rand.NewPCG(1, 0))
	state := make([]uint32, (groupRecordsBytes+imageBytes)/4)
	for i := range state {
		switch reg := regOfA + i%groupRecordWords; {
		case i >= groupRecordsBytes/4, reg < regOfMetadata:
			state[i] = v.elements(r, v.factors)
		case reg >= regOfSums:
			state[i] = v.elements(r, v.sums)
		default: // Each nibble is 4 or 14, the only two patterns that every type defines.
			state[i] = 0x44444444 + r.Uint32()&0x11111111*10
		}
	}
	return plan.AsBytes(state)
}

func (p groupProgram) testCase() *testcase.Case {
	p.confine()
	first, second := p.Types()
	values := groupValues{sums: first, factors: cmp.Or(second, sass.ModF16), wild: p.wild}
	if p.Op == sass.IGMMA || p.Op == sass.BGMMA {
		values.sums, values.factors = sass.ModS32, sass.ModS8
	}
	f := &frame{arch: p.Arch(), blocks: 1, threads: groupThreads, warpgroups: true}
	c := f.launchOn(values.state())
	c.Subject, c.Source = &p.Inst, p.source(f)
	c.Describe = func(offset int) string {
		return fmt.Sprintf("thread %d R%d", offset/4/groupRecordWords, regOfA+offset/4%groupRecordWords)
	}
	return c
}

// confine moves the instruction's operands to the record's registers.
func (p *groupProgram) confine() {
	operands, src := warpgroup.ProductOf(&p.Inst), p.Src()
	always(&p.Guard)
	p.Dst()[0].Reg, src[operands.Descriptors].Reg = regOfSums, zeroUR
	if !src[operands.C].IsZero() {
		src[operands.C].Reg = regOfSums
	}
	if src[operands.Accumulates].Reg != sass.True {
		src[operands.Accumulates].Reg = 0 // The program sets UP0.
	}
	src[len(src)-1].Imm = 0 // It closes its group.
	if operands.A != warpgroup.Absent {
		src[operands.A].Reg = regOfA
	}
	if operands.Metadata != warpgroup.Absent {
		src[operands.Metadata].Reg = regOfMetadata
	}
}

// tameBits gives, for each type, the bits of a word that vary and those that are set.
var tameBits = map[sass.Mod][2]uint32{
	sass.ModF32: {0x81ffffff, 0x3e000000}, sass.ModTF32: {0x81ffffff, 0x3e000000},
	sass.ModF16: {0x8fff8fff, 0x30003000}, sass.ModBF16: {0x81ff81ff, 0x3e003e00},
	sass.ModE4M3: {0x9f9f9f9f, 0x20202020}, sass.ModE5M2: {0x9f9f9f9f, 0x20202020},
	sass.ModS32: {0x8001ffff, 0}, sass.ModS8: {^uint32(0), 0},
}

// elements draws a word of some type.
func (v groupValues) elements(r *rand.Rand, of sass.Mod) uint32 {
	x := r.Uint32()&tameBits[of][0] | tameBits[of][1]
	switch {
	case of == sass.ModS32 && v.wild: // These lie just below the largest integer, and just above the smallest.
		return x ^ 0x7fffffff*r.Uint32N(2)
	case v.wild && r.IntN(32) == 0:
		return value(r)
	}
	return x
}

// descriptor gives the two words of one whose matrix starts at an offset of the image.
func (p *groupProgram) descriptor(offset uint32, f warpgroup.Factor) (lo, hi uint32) {
	leading, stride := uint32(deepStep), uint32(acrossStep)
	if f.Transposed && p.swizzle != noSwizzle {
		leading, stride = stride, leading
	}
	start := sharedBase + offset + 128*p.baseOffset
	return start>>4 | leading>>4<<16, stride>>4 | p.baseOffset<<17 | p.swizzle<<30
}

func (p *groupProgram) source(f *frame) string {
	const proxyFence = "MEMBAR.ALL.CTA; FENCE.VIEW.ASYNC.S; "
	w, lastReg := f.begin(), regOfSums+int(p.Dst()[0].Count)
	w.lines(fmt.Sprintf("IMAD.WIDE.U32 R4, R0, 0x10, R2; LEA R7, R0, %#x, 0x4", sharedBase))
	for at := 0; at < imageBytes; at += 16 * groupThreads {
		w.lines(fmt.Sprintf("LDG.E.128 R8, desc[UR4][R4.64+%#x]; STS.128 [R7+%#x], R8", groupRecordsBytes+at, at))
	}
	w.linef("IMAD.WIDE.U32 R2, R0, %#x, R2", 4*groupRecordWords)
	for reg := regOfA; reg < lastReg; reg += 2 {
		w.linef("LDG.E.64 R%d, desc[UR4][R2.64+%#x]", reg, 4*(reg-regOfA))
	}
	a, b := warpgroup.Factors(&p.Inst)
	for i, factor := range []warpgroup.Factor{a, b} {
		lo, hi := p.descriptor(uint32(1-i)*8*acrossStep, factor)
		w.lines(fmt.Sprintf("UMOV UR%d, %#x; UMOV UR%d, %#x", zeroUR+2*i, lo, zeroUR+2*i+1, hi))
	}
	w.lines("UPLOP3.LUT UP0, UPT, UPT, UPT, UPT, 0x80, 0x0; " + proxyFence + blockBarrier)
	if p.handsBack {
		w.lines("ISETP.GE.AND P0, PT, R0, 0x20, PT; @P0 NANOSLEEP 0x4000; WARPSYNC.ALL")
	}
	w.linef("WARPGROUP.ARRIVE")
	w.instruction(p.Inst, 0, nil)
	w.linef("WARPGROUP.DEPBAR.LE gsb0, 0x0")
	for at := 0; p.handsBack && at < 2*acrossStep; at += 4 * hw.WarpSize {
		w.lines(fmt.Sprintf("LEA R7, R0, %#x, 0x2; @!P0 STS [R7], RZ", sharedBase+at))
	}
	for reg := regOfSums; reg < lastReg; reg += 2 {
		w.linef("STG.E.64 desc[UR4][R2.64+%#x], R%d", 4*(reg-regOfA), reg)
	}
	w.linef("EXIT")
	return w.end()
}

// lines writes instructions that semicolons split.
func (w *writer) lines(text string) {
	for line := range strings.SplitSeq(text, "; ") {
		w.linef("%s", line)
	}
}

// A donor is what the first of two warpgroups does while the second tries to grow.
type donor uint8

const (
	givesUp donor = iota
	keeps
	exits
)

// resizing has a warpgroup try to grow for a while, and store whether it could. So it ends whatever the answer is.
func resizing(arch hw.Arch, first donor) *testcase.Case {
	const grow = "USETMAXREG.TRY_ALLOC.CTAPOOL UP0, 0x48"
	f := &frame{arch: arch, blocks: 1, threads: 2 * groupThreads, warpgroups: true}
	c, w := f.launchOn(make([]byte, 4*f.threads)), f.begin()
	w.linef(".registers 56")
	w.lines("IMAD.WIDE.U32 R2, R0, 0x4, R2; MOV R7, 0x100; ISETP.GE.AND P0, PT, R0, 0x80, PT")
	if first == givesUp {
		w.lines("@P0 BRA meet; USETMAXREG.DEALLOC.CTAPOOL 0x28; meet:")
	}
	w.lines(blockBarrier + "; @!P0 BRA done")
	w.lines("again:; WARPSYNC.ALL; " + grow + "; PLOP3.LUT P0, PT, PT, PT, UP0, 0x80, 0x0")
	w.lines("IADD3 R7, PT, PT, R7, -0x1, RZ; ISETP.NE.AND P1, PT, R7, RZ, !P0; @P1 BRA again")
	w.lines("SEL R7, RZ, 0x1, !P0; STG.E desc[UR4][R2.64], R7; done:")
	if first != exits {
		w.linef(blockBarrier)
	}
	w.linef("EXIT")
	c.Subject, c.Source = new(mustParse(arch, grow)), w.end()
	c.Describe = func(offset int) string { return fmt.Sprintf("whether thread %d has grown", offset/4) }
	return c
}

// A Question is a correct kernel whose results show whether a rule that we have inferred is a card's.
type Question struct {
	Name string
	Case func() *testcase.Case
}

// WarpgroupQuestions has one for each inferred rule of wgmma and setmaxnreg in docs/wgmma.md.
func WarpgroupQuestions(arch hw.Arch) []Question {
	if !arch.Has(feature.WarpGroupProducts) {
		return nil
	}
	product := func(name, text string, p groupProgram) Question {
		return Question{"wgmma-" + name, func() *testcase.Case {
			p.Inst = mustParse(arch, text)
			return p.testCase()
		}}
	}
	const dense, sparse = " R40, gdesc[UR16], R40, gsb0", " R40, gdesc[UR16], R40, R36, 0x0, gsb0"
	return []Question{
		product("base-offset-128", plainProduct, groupProgram{swizzle: swizzle128, baseOffset: 3}),
		product("base-offset-64", plainProduct, groupProgram{swizzle: swizzle64, baseOffset: 3}),
		product("base-offset-32", plainProduct, groupProgram{swizzle: swizzle32, baseOffset: 1}),
		product("wide-sparse-row", "HGMMA.SP.64x16x32.F32"+sparse, groupProgram{swizzle: swizzle32}),
		product("sparse-sum", "HGMMA.SP.64x16x32.F32"+sparse, groupProgram{}),
		product("sparse-fp8-sum", "QGMMA.SP.64x16x64.F32.E4M3.E4M3 R40, gdesc[UR16], R40, R36, gsb0", groupProgram{}),
		product("fp8-accumulator", "QGMMA.64x16x32.F32.E4M3.E4M3"+dense, groupProgram{}),
		product("fp8-half-sum", "QGMMA.64x16x32.F16.E4M3.E4M3"+dense, groupProgram{}),
		product("extremes", plainProduct, groupProgram{wild: true}),
		product("fp8-extremes", "QGMMA.64x16x32.F32.E5M2.E4M3"+dense, groupProgram{wild: true}),
		product("saturation", "IGMMA.64x16x32.S8.S8.SAT"+dense, groupProgram{wild: true}),
		product("sparse-saturation", "IGMMA.SP.64x32x64.U8.S8.SAT R40, gdesc[UR16], R40, UP0, R36, gsb0",
			groupProgram{wild: true}),
		product("one-wait-for-all", plainProduct, groupProgram{handsBack: true}),
		{"setmaxnreg-pool-starts-empty", func() *testcase.Case { return resizing(arch, keeps) }},
		{"setmaxnreg-exit-gives-nothing", func() *testcase.Case { return resizing(arch, exits) }},
	}
}
