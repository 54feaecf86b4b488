package exec

import (
	"testing"

	"github.com/doorbell/doorbell/sim/internal/jit"
)

// Claims are sized by the first blocks, which are short. A later one outlasts its turn, so its worker gives some back.
func TestEachBlockRunsOnceWhateverIsGivenBack(t *testing.T) {
	if testing.Short() && jit.Best() == jit.Portable {
		t.Skip("takes seconds in plain Go under the race detector")
	}
	const blocks = dataWords
	r := newRig(t, driver{config: Config{Workers: 3}}, blocks, 1)
	r.load(`
	LOP3.LUT P0, RZ, R1, 0x1fff, RZ, 0xc0, !PT
	ISETP.EQ.OR P0, PT, R1, RZ, P0
	@P0 BRA done
	MOV R7, 0x18000
loop:
	IADD3 R7, R7, -0x1, RZ
	ISETP.NE.AND P0, PT, R7, RZ, PT
	@P0 BRA loop
done:
	LDG.E R6, desc[UR4][R4.64]
	IADD3 R6, R6, 0x1, RZ` + storeR6)
	if _, err := r.run(); err != nil {
		t.Fatal(err)
	}
	for block, runs := range r.memory.words {
		if runs != 1 {
			t.Fatalf("block %d ran %d times", block, runs)
		}
	}
	for _, p := range r.programs {
		if !p.independent {
			t.Error("its claims were held to what a card holds")
		}
	}
}

func TestKernelsThatMayWaitAreNotIndependent(t *testing.T) {
	for body, independent := range map[string]bool{
		"LDG.E R6, desc[UR4][R4.64]":                          true,
		"RED.E.ADD.STRONG.GPU desc[UR4][R4.64], R0":           true,
		"LDG.E.STRONG.GPU R6, desc[UR4][R4.64]":               false,
		"ATOMG.E.ADD.STRONG.GPU PT, R6, desc[UR4][R4.64], R0": false,
	} {
		r := newRig(t, drivers[0], 1, 32)
		r.load(body + storeR6)
		g, err := r.Start(&r.launch)
		if err != nil {
			t.Fatal(err)
		}
		g.program.findIndependence()
		if g.program.independent != independent {
			t.Errorf("%s: independent is %v", body, g.program.independent)
		}
	}
}
