package precedent

import (
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
)

func TestOnlyRegistersAndDataMayDiffer(t *testing.T) {
	parse := func(text string) sass.Inst {
		in, err := sass.Parse(hw.SM90, text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		return in
	}
	var set Set
	for _, text := range []string{
		"FADD.FTZ R0, -R1, R2", "FADD.SAT R0, R1, 1", "ISETP.LT.AND P0, P1, R0, R1, PT", "DEPBAR.LE SB0, 0x1",
	} {
		set.Add(parse(text))
	}
	for text, want := range map[string]bool{
		"@P2 FADD.FTZ R7, -R7, R9":        true,
		"FADD.SAT R4, R5, -2.5":           true,
		"ISETP.LT.AND P3, P2, R4, R4, PT": true,
		"FADD.FTZ.SAT R0, -R1, R2":        false,
		"FADD.FTZ R0, R1, R2":             false,
		"FADD.FTZ R0, -RZ, R2":            false,
		"FADD.FTZ R0, -R1, UR4":           false,
		"ISETP.LT.AND P0, P0, R0, R1, PT": false,
		"DEPBAR.LE SB0, 0x2":              false,
		"@P0 DEPBAR.LE SB0, 0x1":          false,
	} {
		if in := parse(text); set.Has(&in) != want {
			t.Errorf("%s: want %v", text, want)
		}
	}
}
