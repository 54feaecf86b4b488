package exec

import (
	"strings"
	"testing"

	"github.com/doorbell/doorbell/sass"
)

// BenchmarkFirstRun measures what a kernel's first launch pays for each instruction: proof, lowering and machine code.
func BenchmarkFirstRun(b *testing.B) {
	r := newRig(b, drivers[0], 1, 32)
	r.load(strings.Repeat(`
	LDG.E R6, desc[UR4][R4.64]
	IMAD.WIDE R8, R0, 0x8, R2
	LOP3.LUT R7, R6, R0, R1, 0x96, !PT
	FFMA R10, R6, R7, R10
	IADD3 R8, P1, R8, 0x400, RZ
	IADD3.X R9, R9, RZ, RZ, P1, !PT
	ISETP.GE.AND P0, PT, R7, R1, PT
	@P0 STG.E desc[UR4][R8.64], R10
	SHF.L.U32 R11, R7, 0x3, RZ
	STS [R0.X4], R11
	FMUL R10, R10, 0.5
	BAR.SYNC.DEFER_BLOCKING 0x0
`, 8) + storeR6)
	b.ReportAllocs()
	for b.Loop() {
		clear(r.programs)
		if _, err := r.run(); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*len(r.memory.code)/sass.WordSize), "ns/instruction")
}
