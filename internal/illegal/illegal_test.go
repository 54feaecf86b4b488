package illegal

import (
	"errors"
	"slices"
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/precedent"
	"github.com/doorbell/doorbell/internal/sasstest"
	"github.com/doorbell/doorbell/sass"
)

// An H100 raised "Illegal Instruction Encoding" for each of these.
var refusedByAnH100 = []string{
	"HADD2.F32.FTZ R18, -R23, 2.798828125",
	"@!P2 HADD2.F32 RZ, R9, -|c[0x0] [0x22c].H1_H1|",
	"@P3 HFMA2.BF16_V2.FTZ.SAT R8, R8, |R12|.H0_NH1, |c[0x0] [0x22c].H1_H1|",
	"@!PT HSET2.BF16_V2.BF.EQU.FTZ.AND R8, -|R9|.H1_H1, 1.87770745158806480097e+31, -QNAN , P2",
	"@!P2 HFMA2.MMA.BF16_V2.FTZ.SAT R21, -|R17|, |R20|, |RZ|",
	"@!P0 HFMA2.MMA.BF16_V2.SAT R15, -R16, -RZ, -UR8",
	"@!P2 HFMA2.MMA.BF16_V2.FTZ.RELU R13, -R9, -UR12, -R10",
	"@!PT VIMNMX.U16x2.RELU R20, R10, -0x1, P0",
	"@!P0 LD.E.LTC64B.64.CONSTANT.CTA.PRIVATE R20, [R5.U32+UR6+0x80], !P2",
	"@!P2 ATOM.E.EXCH.LU.S64.MMIO.GPU P0, R8, [R2+0x90], R16",
	"@P1 REDG.E.XOR.LU.S32.CONSTANT.PRIVATE [R5.U32+UR6+0x80], R10",
	"@P0 ATOM.E.MIN.LU.BF16x2.RN.CONSTANT.SM.PRIVATE P2, R23, desc[UR4][R2.64+0x84], R20",
}

func TestWhatACardRefusedTraps(t *testing.T) {
	for _, text := range refusedByAnH100 {
		in, err := sass.Parse(hw.SM90, text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if fault := Fault(&in); fault == nil || !errors.Is(fault, hw.ErrTrap) {
			t.Errorf("%s gives %v", text, fault)
		}
		if precedent.For(hw.SM90).Has(&in) {
			t.Errorf("%s has a precedent", text)
		}
	}
}

func TestOraclePtxasEmitsNothingIllegal(t *testing.T) {
	corpus := sasstest.Corpus(t, sass.Archs()...)
	qualifiers, err := sasstest.Qualifiers(hw.SM90)
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range append(corpus, sasstest.Cubin{Name: "qualifiers", Arch: hw.SM90, Path: qualifiers}) {
		for _, f := range sasstest.Load(t, c.Path, c.Arch).Functions {
			for word := range slices.Chunk(f.Code(), sass.WordSize) {
				if in, err := sass.Decode(c.Arch, sass.ReadWord(word)); err == nil && Fault(&in) != nil {
					t.Fatalf("%v: %v", c, Fault(&in))
				}
			}
		}
	}
}

func TestNoPrecedentIsIllegal(t *testing.T) {
	for _, arch := range sass.Archs() {
		examples := precedent.For(arch).Examples()
		if len(examples) == 0 {
			t.Errorf("%v has no precedents", arch)
		}
		for _, in := range examples {
			if fault := Fault(&in); fault != nil {
				t.Errorf("%v: %v", arch, fault)
			}
		}
	}
}
