package programs

import (
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/testcase"
	"github.com/doorbell/doorbell/sass"
)

// giveScales gives a block-scaled product scales that lie near 1, and selectors that its number of blocks allows.
func (p *specimen) giveScales(r *rand.Rand) {
	const ofA, ofB = operandReg + 1, operandReg + 2
	nearOne := uint32(0x7c7c7c7c)
	if p.Has(sass.ModUE4M3) {
		nearOne = 0x30303030
	}
	for i, reg := range []int{ofA, ofB} {
		p.before = append(p.before, fmt.Sprintf("LOP3.LUT R%d, R%d, 0x07070707, RZ, 0xc0, !PT", reg, firstReg+i),
			fmt.Sprintf("IADD3 R%d, PT, PT, R%[1]d, %#x, RZ", reg, nearOne))
	}
	if scales := &p.Src()[4]; scales.Count == 1 { // A sparse product's pair starts with the metadata.
		scales.Reg = ofA
	}
	p.Src()[5].Reg = ofB
	selectors := r.Uint32N(0x80)
	switch {
	case p.Has("4X"):
		selectors &= 0x64
	case p.Op == sass.OMMA:
		selectors &= 0x76
	}
	p.give(&p.Src()[6], selectors)
}

// A guess has instructions between semicolons, which run on random registers. The last is the one in question.
type guess struct{ name, body string }

// masking keeps some bits of each of a run of registers.
func masking(first, count int, mask uint32) (lines string) {
	for reg := first; reg < first+count; reg++ {
		lines += fmt.Sprintf("LOP3.LUT R%d, R%[1]d, %#x, RZ, 0xc0, !PT; ", reg, mask)
	}
	return lines
}

// narrowGuesses are about the 4-bit and 6-bit floats and the scales of sm_120a. A is at R8, B at R12 and C at R16.
func narrowGuesses() []guess {
	scales := func(spread, least uint32) string {
		return "MOV R26, 0x4e4ee44e; MOV R27, R20; MOV R28, R21; " + masking(27, 2, spread*0x01010101) +
			fmt.Sprintf("IADD3 R27, PT, PT, R27, %#x, RZ; IADD3 R28, PT, PT, R28, %#[1]x, RZ; ", least*0x01010101)
	}
	const dense, sparse = " R20, R8, R12, R16, R27, R28, URZ", " R20, R8, R12, R16, R26, R28, URZ, 0x0"
	finite, sixBits := masking(8, 8, 0xbfbfbfbf), masking(8, 8, 0x3f3f3f3f)
	return []guess{
		{"fp6-subnormal-exponents", masking(8, 8, 0x27272727) + "QMMA.16832.F32.E2M3.E3M2 R20, R8, R12, R16"},
		{"fp4-in-a-byte", masking(8, 8, 0x3c3c3c3c) + "QMMA.16832.F32.E2M1.E2M1 R20, R8, R12, R16"},
		{"padding-of-factors", "QMMA.16832.F32.E2M1.E3M2 R20, R8, R12, RZ"},
		{"padding-of-conversions", "F2FP.F16.E2M3.UNPACK_B R20, R8"},
		{"scaled-bytes", finite + scales(0xf, 0x78) + "QMMA.SF.16832.F32.E4M3.E5M2.E8" + dense},
		{"scaled-sparse-bytes", sixBits + scales(0xf, 0x78) + "QMMA.SF.SP.16864.F32.E2M3.E3M2.E8" + sparse},
		{"scaled-nibbles", scales(0x1f, 0x70) + "OMMA.SF.16864.F32.E2M1.E2M1.E8" + dense},
		{"scaled-sparse-nibbles", scales(0x1f, 0x70) + "OMMA.SF.SP.168128.F32.E2M1.E2M1.E8" + sparse},
		{"fractional-scales", scales(0x3f, 0) + "OMMA.SF.16864.F32.E2M1.E2M1.UE4M3.4X" + dense},
		{"sign-of-fractional-scales", scales(0x8f, 0x30) + "OMMA.SF.16864.F32.E2M1.E2M1.UE4M3.4X" + dense},
		{"tiny-scales", masking(16, 4, 0x80ffffff) + scales(0xf, 0x30) + "OMMA.SF.16864.F32.E2M1.E2M1.E8" + dense},
		{"extreme-scales", scales(0xff, 0) + "OMMA.SF.16864.F32.E2M1.E2M1.E8" + dense},
		{"spill-of-some-lanes", "@P0 MOV.SPILL R8, UR8"},
	}
}

// flushGuesses have results just below the least normal number, where it matters whether .FTZ comes before rounding.
func flushGuesses() []guess {
	// near gives a register a base plus some bits of the thread's index.
	near := func(reg, shift int, mask, scale, base uint32) string {
		return fmt.Sprintf("SHF.R.U32.HI R%d, RZ, %#x, R0; ", reg, shift) + masking(reg, 1, mask) +
			fmt.Sprintf("MOV R7, %#x; IMAD R%d, R%[2]d, %#x, R7; ", base, reg, scale)
	}
	return []guess{
		{"flushed-product", near(8, 0, 7, 1, 0x00800000) + near(9, 3, 7, 1, 0x3f7ffff8) + "FMUL.FTZ R10, R8, R9"},
		{"flushed-fused-sum", near(8, 0, 3, 1<<21, 0x80800000) + near(9, 2, 7, 1<<23, 0x31800000) +
			"MOV R11, 0x800000; FFMA.FTZ R10, R8, R9, R11"},
		{"flushed-half-product", near(8, 0, 7, 1, 0x0400) + near(9, 3, 7, 1, 0x3bf8) + "HMUL2.FTZ R10, R8, R9"},
		{"flushed-half-fused-sum", near(8, 0, 3, 1<<8, 0x8400) + near(9, 2, 7, 1<<10, 0x0400) +
			"MOV R11, 0x400; HFMA2.FTZ R10, R8, R9, R11"},
		{"equal-doubles-least", "MOV R10, R8; MOV R11, R9; DSETP.MIN.AND P0, P1, R8, R10, PT"},
		{"equal-doubles-greatest", "MOV R10, R8; MOV R11, R9; DSETP.MAX.AND P0, P1, R8, R10, PT"},
	}
}

// NarrowQuestions has one for each rule in docs/instructions.md that random values seldom reach.
func NarrowQuestions(arch hw.Arch) (questions []Question) {
	for _, g := range append(narrowGuesses(), flushGuesses()...) {
		lines := strings.Split(g.body, "; ")
		subject, err := sass.Parse(arch, lines[len(lines)-1])
		if err != nil {
			continue // The target lacks the instruction.
		}
		questions = append(questions, Question{g.name, func() *testcase.Case {
			f := &frame{arch: arch, blocks: exampleBlocks, threads: maxThreads, start: exampleThreads()}
			copy(f.uniforms[:], f.start[0].r[:])
			c := f.launch()
			c.Subject = &subject
			c.Source = f.source(func(w *writer) {
				for _, line := range lines {
					w.linef("%s", line)
				}
			})
			return c
		}})
	}
	return questions
}
