package survey_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/flow"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/check/survey"
)

// Each program starts with a thread's number in R0, its block's in R1, and pointers into two buffers in R2 and R4.
const prologue = `S2R R0, SR_TID.X; S2R R1, SR_CTAID.X; MOV R9, 0x4;
	IMAD.WIDE R2, R0, R9, c[0x0][0x0]; IMAD.WIDE R4, R0, R9, c[0x0][0x8];`

const entry, firstBuffer, secondBuffer = 0x1000, 0x7_0000_0000, 0x7_0001_0000

func kernel(t *testing.T, text string) *survey.Kernel {
	var code []byte
	for line := range strings.SplitSeq(prologue+text+"; EXIT", ";") {
		in, err := sass.Parse(hw.SM86, strings.TrimSpace(line))
		if err != nil {
			t.Fatal(err)
		}
		word, err := in.Encode()
		if err != nil {
			t.Fatal(err)
		}
		code, _ = binary.Append(code, binary.LittleEndian, word)
	}
	bank, _ := binary.Append(nil, binary.LittleEndian, []uint64{firstBuffer, secondBuffer})
	fetch := func(addr hw.VA) []byte { return code[min(int(addr-entry), len(code)):] }
	return &survey.Kernel{
		Memory: flow.Memory{Arch: hw.SM86, Fetch: fetch, Banks: [8][]byte{bank}},
		Entry:  entry, Mapped: func(addr hw.VA) bool { return addr >= firstBuffer },
	}
}

func TestGlobalAccesses(t *testing.T) {
	type access struct {
		use  survey.Use
		from survey.Bases
	}
	const first, second = 1, 2
	for text, want := range map[string][]access{
		"LDG.E R6, [R2.64]; STG.E [R4.64], R6":     {{survey.Load, first}, {survey.Write, second}},
		"LDG.E R6, [R2.64]; STG.E [R2.64], R6":     {{survey.Reload, first}, {survey.Write, first}},
		"LDG.E R6, [R2.64]; STG.E [R2.64+0x4], R6": {{survey.Load, first}, {survey.Write, first}},
		"LDG.E.STRONG.GPU R6, [R2.64]":             {{survey.Read, first}},
		"RED.E.ADD.STRONG.GPU [R4.64], R0":         {{survey.Atomic, second}},
		"LDG.E.64 R6, [R2.64]; STG.E [R6.64], R0": {
			{survey.Load, first}, {survey.Write, 0},
		},
		"SEL R3, R3, R5, P0; STG.E [R2.64], R0":              {{survey.Write, first | second}},
		"@P0 MOV R3, R1; STG.E [R2.64], R0":                  {{survey.Write, 0}},
		"MOV R7, R1; @P0 MOV R7, R5; @P0 STG.E [R6.64], R0":  {{survey.Write, second}},
		"MOV R7, R1; @P0 MOV R7, R5; @!P0 STG.E [R6.64], R0": {{survey.Write, 0}},

		"LDG.E R6, [R2.64]; IMAD.WIDE R6, R6, R9, R4; STG.E [R6.64], R0": {{survey.Load, first}, {survey.Write, second}},
		// A loaded pointer may lead anywhere, even with an index made of what looks like a pointer,
		// or a distance between two.
		"LDG.E.64 R6, [R2.64]; IMAD.WIDE R6, R0, c[0x0][0xc], R6; STG.E [R6.64], R0": {
			{survey.Load, first}, {survey.Write, 0},
		},
		"LDG.E.64 R6, [R2.64]; LEA.HI.X R7, R5, R7, RZ, 0x2, P0; STG.E [R6.64], R0": {
			{survey.Load, first}, {survey.Write, 0},
		},
		"LDG.E.64 R6, [R2.64]; IADD3.X R7, R7, ~c[0x0][0xc], R5, P0, P1; STG.E [R6.64], R0": {
			{survey.Load, first}, {survey.Write, 0},
		},
		// b[a - b] lies in a.
		"IADD3.X R7, R3, ~R5, RZ, P0, P1; SHF.R.U64 R6, R6, 0x2, R7; IMAD.WIDE R6, R6, R9, R4; STG.E [R6.64], R0": {
			{survey.Write, 0},
		},
	} {
		var got []access
		for _, a := range survey.New(kernel(t, text)).Global {
			got = append(got, access{a.Use, a.From})
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

func TestPhases(t *testing.T) {
	const store, load = "STS [R0.X4], R1;", "LDS R6, [R0.X4+0x4];"
	const barrier, varies = "BAR.SYNC 0x0;", "ISETP.NE.AND P0, PT, R1, RZ, PT;"
	for text, want := range map[string]string{
		store + barrier + load:                                   "alike passive",
		store + load:                                             "alike",
		"STS [R1.X4], R0;" + barrier + load:                      "passive",
		"ATOMS.ADD RZ, [R1.X4], R0;":                             "passive",
		"ATOMS.EXCH R6, [R0.X4], R0;":                            "",
		store + "MEMBAR.SC.CTA;" + load:                          "",
		store + "BAR.SYNC 0x1, 0x40;" + load:                     "",
		varies + "@P0 " + store:                                  "alike-conditional",
		varies + "@P0 EXIT;" + store:                             "alike-exit",
		varies + "@P0 MOV R0, RZ;" + store:                       "",
		varies + store + load + "SEL R6, R6, RZ, P0;":            "alike-conditional",
		"LDG.E R0, [R2.64];" + store + barrier + "LDS R6, [R0];": "passive",
	} {
		var got []string
		for _, p := range survey.New(kernel(t, text+"NOP")).Phases {
			kind := "alike"
			if p.Passive {
				kind = "passive"
			}
			conditions := strings.Repeat("-conditional", len(p.Conditional))
			got = append(got, fmt.Sprint(kind, conditions, strings.Repeat("-exit", len(p.Exits))))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestASurveyHoldsForTheSameCodeAndPointers(t *testing.T) {
	const text = "LDG.E R6, [R2.64]"
	s, withNull := survey.New(kernel(t, text)), kernel(t, text)
	clear(withNull.Banks[0][:8])
	if !s.Describes(kernel(t, text)) || s.Describes(withNull) || s.Describes(kernel(t, "STG.E [R2.64], R6")) {
		t.Error("Describes is wrong")
	}
}
