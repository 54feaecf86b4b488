package exec

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/doorbell/doorbell/sass"
)

const straightCode = `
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
`

// divergentCode is an if and an else that split a warp in a way of their own, and then reconverge.
const divergentCode = `
	LOP3.LUT P0, RZ, R0, %[2]d, RZ, 0xc0, !PT
	BSSY B0, after%[1]d
	@P0 BRA else%[1]d
	LDG.E R7, desc[UR4][R4.64]
	IMAD R6, R7, 0x3, R6
	BRA meet%[1]d
else%[1]d:
	IADD3 R6, R6, R0, RZ
	STS [R0.X4], R6
meet%[1]d:
	BSYNC B0
after%[1]d:
`

// firstRuns returns a function that times a kernel's first launch, for each of its instructions.
func firstRuns(b *testing.B, body string, eager bool) func() float64 {
	r := newRig(b, driver{eager: eager}, 1, 32)
	r.load(body + storeR6)
	return func() float64 {
		clear(r.programs)
		start := time.Now()
		if _, err := r.run(); err != nil {
			b.Fatal(err)
		}
		return float64(time.Since(start)) / float64(len(r.memory.code)/sass.WordSize)
	}
}

// BenchmarkFirstRun measures what a kernel's first launch pays for each instruction: proof, lowering and a run.
// A launch of one warp runs in plain Go, and a large one pays for machine code too.
// The growth is the time for ten times the code, over the time for the code.
func BenchmarkFirstRun(b *testing.B) {
	straight := func(int) string { return straightCode }
	divergent := func(i int) string { return fmt.Sprintf(divergentCode, i, 1<<(i%5)) }
	for _, kind := range []struct {
		name  string
		eager bool
		unit  func(i int) string
	}{
		{"straight", false, straight}, {"divergent", false, divergent},
		{"straight, as machine code", true, straight}, {"divergent, as machine code", true, divergent},
	} {
		b.Run(kind.name, func(b *testing.B) {
			const units, factor = 100, 10
			var parts []string
			for i := range units * factor {
				parts = append(parts, kind.unit(i))
			}
			short := firstRuns(b, strings.Join(parts[:units], ""), kind.eager)
			long := firstRuns(b, strings.Join(parts, ""), kind.eager)
			var shortTime, longTime float64
			b.ReportAllocs()
			for b.Loop() {
				for range factor {
					shortTime += short() / factor
				}
				longTime += long()
			}
			b.ReportMetric(shortTime/float64(b.N), "ns/instruction")
			b.ReportMetric(factor*longTime/shortTime, "growth")
		})
	}
}
