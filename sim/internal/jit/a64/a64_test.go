package a64

import (
	"encoding/binary"
	"strings"
	"testing"

	"golang.org/x/arch/arm64/arm64asm"
)

func movi(x uint32) Inst {
	inst, _ := MOVI(1, x)
	return inst
}

// encodings has each instruction under the text that the manual gives it.
var encodings = map[string]Inst{
	"add w1, w2, w3": ADD.On(1, 2, 3), "adds x1, x2, x3": ADDS.Wide().On(1, 2, 3), "sub w1, w2, w3": SUB.On(1, 2, 3),
	"cmp w2, w3": SUBS.On(ZR, 2, 3), "and w1, w2, w3": AND.On(1, 2, 3), "bic w1, w2, w3": BIC.On(1, 2, 3),
	"orr x1, x2, x3, lsl #32": ORR.Wide().Shifted(1, 2, 3, 32), "eor w1, w2, w3": EOR.On(1, 2, 3),
	"mul x1, x2, x3": MUL.Wide().On(1, 2, 3), "rbit w1, w2": RBIT.On(1, 2, 0), "clz w1, w2": CLZ.On(1, 2, 0),
	"add x1, x2, #0xfff": ADD.Wide().Immediate(1, 2, 4095), "sub w1, w2, #0x3, lsl #12": SUB.Immediate(1, 2, 3<<12),
	"cmn w2, #0x1": ADDS.Immediate(ZR, 2, 1), "subs x1, x2, #0x7": SUBS.Wide().Immediate(1, 2, 7),
	"csel w1, w2, w3, gt": CSEL.If(GT, 1, 2, 3), "csinc x1, x2, x3, lt": CSINC.Wide().If(LT, 1, 2, 3),
	"ubfx x1, x2, #17, #6": UBFX(1, 2, 17, 6), "lsr x1, x2, #32": UBFX(1, 2, 32, 32), "sxtw x1, w2": SignExtend(1, 2, 32),
	"mov x1, #0x70000": MOVZ(1, 7, 16), "mov x1, #0xfffffffffffffff8": MOVN(1, 7),
	"movk x1, #0x7, lsl #16": MOVK(1, 7, 16), "msr s3_3_c4_c4_0, x1": SetFPCR(1),

	"b .+0xfffffffffffffff8": B.Aimed(-8), "bl .+0x1000000": BL.Aimed(16 << 20), "br x1": BR(1), "ret": RET,
	"cbz x1, .+0xffffc": CBZ(1).Aimed(Reach - 4), "cbnz x1, .+0xfffffffffff00000": CBNZ(1).Aimed(-Reach),
	"b.eq .+0x0": BranchIf(EQ), "b.ne .+0x8": BranchIf(NE).Aimed(8), "b.cs .+0x0": BranchIf(HS),
	"b.cc .+0x0": BranchIf(LO), "b.vs .+0x0": BranchIf(VS), "b.hi .+0x0": BranchIf(HI),
	"tbz w1, #7, .+0xc": SkipUnlessBit(1, 7, 2),
	"adr x1, .+0x10":    ADR(1).Aimed(16), "isb": ISB, "dmb ishld": AfterLoads, "dmb ish": AfterAccesses,

	"ldrb w1, [x2,#4095]": LDRB.At(1, 2, 4095), "ldrh w1, [x2,x3]": LDRH.Plus(1, 2, 3),
	"ldrsb w1, [x2]": LDRSB.At(1, 2, 0), "ldrsh w1, [x2,#2]": LDRSH.At(1, 2, 2), "ldur x1, [x2,#4]": LDRX.At(1, 2, 4),
	"ldr w1, [x2,x3,lsl #2]": LDRW.Element(1, 2, 3), "strb w1, [x2]": STRB.At(1, 2, 0), "strh w1, [x2]": STRH.At(1, 2, 0),
	"stur w1, [x2,#-256]": STRW.At(1, 2, -256), "str x30, [sp,#8]": STRX.At(LR, SP, 8),
	"prfm pldl1keep, [x2,#64]": PRFM.At(0, 2, 64), "prfm pldl1keep, [x2,x3]": PRFM.Plus(0, 2, 3),
	"ldr s1, [x2,#4]": LDRS.At(1, 2, 4), "ldr d1, [x2,#8]": LDRD.At(1, 2, 8), "ldr q1, [x2,#65520]": LDRQ.At(1, 2, 65520),
	"str s1, [x2,#4]": STRS.At(1, 2, 4), "str d1, [x2,#8]": STRD.At(1, 2, 8), "stur q1, [x2,#4]": STRQ.At(1, 2, 4),
	"ldr w1, .+0x4": LDRW.Literal(1).Aimed(4), "ldr x1, .+0x0": LDRX.Literal(1),
	"ldr s1, .+0x0": LDRS.Literal(1), "ldr q1, .+0x0": LDRQ.Literal(1),
	"ldp w1, w2, [x3,#252]": LDPW.At(1, 2, 3, 252), "stp w1, w2, [x3]": STPW.At(1, 2, 3, 0),
	"ldp q1, q2, [x3,#-1024]": LDPQ.At(1, 2, 3, -1024), "stp q1, q1, [x3,#1008]": STPQ.At(1, 1, 3, 1008),
	"ld1 {v1.4s}, [x2],#16": LDn.Next(1, 1, 2), "st2 {v1.4s, v2.4s}, [x2],#32": STn.Next(2, 1, 2),
	"ld4 {v1.4s-v4.4s}, [x2],#64": LDn.Next(4, 1, 2), "ld1 {v1.4s, v2.4s}, [x2]": LoadWords(1, 2),
	"ld2 {v1.s, v2.s}[1], [x2]": LDn.Lane(2, 1, 1, 2), "st4 {v1.s-v4.s}[2], [x2]": STn.Lane(4, 1, 2, 2),
	"ld1 {v1.h}[6], [x2]": LoadHalf(1, 3, 2), "ld1r {v1.4s}, [x2]": LoadToAll(1, 1, 2),
	"ld2r {v1.4s, v2.4s}, [x2]": LoadToAll(2, 1, 2), "ld4r {v1.4s-v4.4s}, [x2]": LoadToAll(4, 1, 2),
	"ldar w1, [x2]": LDAR(4, 1, 2), "ldaxr x1, [x2]": LDAXR(8, 1, 2), "stlxr w3, x1, [x2]": STLXR(8, 3, 1, 2),

	"shl v1.4s, v2.4s, #31": SHL.By(32, 1, 2, 31), "sli v1.4s, v2.4s, #8": SLI.By(32, 1, 2, 8),
	"uqshl v1.2d, v2.2d, #57": UQSHL.By(64, 1, 2, 57), "ushr v1.4s, v2.4s, #32": USHR.By(32, 1, 2, 32),
	"ushr v1.2d, v2.2d, #57": USHR.By(64, 1, 2, 57), "sshr v1.4s, v2.4s, #1": SSHR.By(32, 1, 2, 1),
	"ssra v1.4s, v2.4s, #12": SSRA.By(32, 1, 2, 12), "scvtf v1.4s, v2.4s, #12": SCVTFBy.By(32, 1, 2, 12),
	"dup v1.16b, v2.b[3]": DUP(1, 1, 2, 3), "dup v1.4s, v2.s[3]": DUP(4, 1, 2, 3), "dup v1.2d, x2": Spread(8, 1, 2),
	"mov w1, v2.s[0]": UMOV(4, 1, 2, 0), "mov x1, v2.d[1]": UMOV(8, 1, 2, 1),
	"movi v1.4s, #0xa5, lsl #16": movi(0xa50000), "mvni v1.4s, #0x80, lsl #24": movi(1<<31 - 1),
	"fcmp d2, d3": FCMP.Double().On(0, 2, 3),
}

// binaries has the operations on two registers, under their names and the arrangements of d, n and m.
var binaries = map[string]Vector{
	"add 4s": VADD, "add 2d": VADD.Double(), "sub 4s": VSUB, "mul 4s": VMUL, "mla 4s": MLA,
	"and 16b": VAND, "bic 16b": VBIC, "orr 16b": VORR, "orn 16b": VORN, "eor 16b": VEOR,
	"bsl 16b": BSL, "bit 16b": BIT, "bif 16b": BIF, "smax 4s": SMAX, "smin 4s": SMIN, "umax 4s": UMAX, "umin 4s": UMIN,
	"umax 8h": UMAX8H, "ushl 4s": USHL, "ushl 2d": USHL.Double(), "sshl 4s": SSHL,
	"cmeq 4s": CMEQ, "cmtst 4s": CMTST, "cmgt 4s": CMGT, "cmge 4s": CMGE, "cmhi 4s": CMHI, "cmhs 4s": CMHS,
	"umull 2d 2s": UMULL, "smull2 2d 4s": SMULL.Upper(), "fadd 4s": FADD, "fmul 2d": FMUL.Double(), "fmla 4s": FMLA,
	"fmls 4s": FMLS, "fmax 2d": FMAX.Double(), "fmaxnm 4s": FMAXNM, "fcmeq 4s": FCMEQ, "fcmge 4s": FCMGE,
	"fcmgt 2d": FCMGT.Double(), "facgt 4s": FACGT, "zip1 4s": ZIP1, "zip2 4s": ZIP2, "uzp1 4s": UZP1, "uzp2 4s": UZP2,
	"uzp1 8h": UZP18H, "fsub 4s": FSUB,
}

var unaries = map[string]Vector{
	"abs v1.4s, v2.4s": ABS, "neg v1.2d, v2.2d": NEG.Double(), "mvn v1.16b, v2.16b": MVN, "cnt v1.8b, v2.8b": CNT8B,
	"addv s1, v2.4s": ADDV, "addv b1, v2.8b": ADDV8B, "umaxv s1, v2.4s": UMAXV, "uminv s1, v2.4s": UMINV,
	"xtn v1.8b, v2.8h": XTN8B, "xtn v1.4h, v2.4s": XTN4H, "xtn v1.2s, v2.2d": XTN2S, "uxtl v1.8h, v2.8b": UXTL8H,
	"uxtl2 v1.4s, v2.8h": UXTL4S.Upper(), "uxtl v1.2d, v2.2s": UXTL2D, "sxtl v1.2d, v2.2s": SXTL2D,
	"fneg v1.4s, v2.4s": FNEG, "fmaxp d1, v2.2d": FMAXP.Double(), "scvtf v1.4s, v2.4s": SCVTF,
	"fcvtzs v1.2d, v2.2d": FCVTZS.Double(), "fcvtl v1.4s, v2.4h": FCVTL, "fcvtn v1.2s, v2.2d": FCVTN.Double(),
	"frintn v1.4s, v2.4s": FRINTN, "frintm v1.4s, v2.4s": FRINTM, "frintp v1.4s, v2.4s": FRINTP,
	"frintz v1.4s, v2.4s": FRINTZ, "tbl v1.16b, {v2.16b}, v0.16b": TBL,
	"tbl v1.16b, {v2.16b-v5.16b}, v0.16b":  TBL4,
	"tbl v1.16b, {v2.16b, v3.16b}, v0.16b": TBL2, "tbx v1.16b, {v2.16b, v3.16b}, v0.16b": TBX2,
}

func TestEncodingsAgreeWithDisassembler(t *testing.T) {
	check := func(want string, inst Inst) {
		decoded, err := arm64asm.Decode(binary.LittleEndian.AppendUint32(nil, uint32(inst)))
		if got := strings.TrimSpace(arm64asm.GNUSyntax(decoded)); err != nil || got != want {
			t.Errorf("%#08x is %q (%v), want %q", inst, got, err, want)
		}
	}
	for want, inst := range encodings {
		check(want, inst)
	}
	for form, op := range binaries {
		words := strings.Fields(form)
		in := words[len(words)-1]
		check(words[0]+" v1."+words[1]+", v2."+in+", v31."+in, op.On(1, 2, 31))
	}
	for want, op := range unaries {
		check(want, op.On(1, 2, 0))
	}
}

// The disassembler knows only Armv8.0. These are what llvm-mc gives for casal w1, w2, [x3] and casal x1, x2, [x3].
func TestCompareSwap(t *testing.T) {
	for bytes, want := range map[int]Inst{4: 0x88e1fc62, 8: 0xc8e1fc62} {
		if got := CompareSwap(bytes, 1, 2, 3); got != want {
			t.Errorf("%d bytes: %#08x, want %#08x", bytes, got, want)
		}
	}
}

func TestLimitsOfOperands(t *testing.T) {
	_, encodes := MOVI(0, 0x101)
	beyond := map[string]bool{
		"two bytes in MOVI": encodes, "a far single": LDRQ.Reaches(65536), "an odd single": LDRW.Reaches(258),
		"a single below": LDRW.Reaches(-260), "a far pair": LDPQ.Reaches(1024), "an odd pair": LDPQ.Reaches(4),
		"a pair below": LDPQ.Reaches(-1040),
	}
	for name, accepted := range beyond {
		if accepted {
			t.Errorf("%s is accepted", name)
		}
	}
}
