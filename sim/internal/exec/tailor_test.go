package exec

import "testing"

// The first blocks read in order and the later ones in reverse, so a stage that was tailored early keeps missing.
func TestAStageThatKeepsMissingIsTailoredAgain(t *testing.T) {
	const threads, blocks = 64, dataWords / 64
	r := newRig(t, drivers[0], blocks, threads)
	if !r.compiler.Tailors() {
		t.Skip("the host runs only general programs")
	}
	r.pace = pace{hotWork: 2, samples: 4, runsPerSample: 2}
	r.load(`
	STS [R0.X4], R1
	SHF.R.U32.HI R7, RZ, 0xd, R1
	IMAD R7, R7, 0x1f, RZ
	LOP3.LUT R7, R7, R0, RZ, 0x3c, !PT
	BAR.SYNC.DEFER_BLOCKING 0x0
	LDS R6, [R7.X4]` + storeR6)
	for range 2 { // The first launch makes the program hot.
		if _, err := r.run(); err != nil {
			t.Fatal(err)
		}
		for i, got := range r.memory.words {
			if want := uint32(i ^ i>>13*0x1f); got != want {
				t.Fatalf("word %d is %d, want %d", i, got, want)
			}
		}
	}
	for _, p := range r.programs {
		// It has had the general stage, the sampling one, and two tailored ones.
		if made := len(p.entry.next.stages[plain][whole].Load().fitting.made); made != 4 {
			t.Errorf("the segment with the load has had %d stages, want 4", made)
		}
	}
}
