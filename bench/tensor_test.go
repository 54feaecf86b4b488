package bench

import (
	"regexp"
	"testing"
	"time"

	"github.com/doorbell/doorbell"
)

// BenchmarkTensor reports the time of an exact multiply-add of halves on the tensor cores, over that of a multiply-add
// in the plain C loop of sgemm. It needs gcc.
func BenchmarkTensor(b *testing.B) {
	// The family has 16 blocks of 8 warps, and each makes 256 products of 16 a side.
	const tensorTerms, loopTerms = 16 * 8 * 256 * 16 * 16 * 16, 256 * 256 * 256
	const family, loop = "family/mma_f16", "kernel/hgemm/large"
	target := Target{Device: "sim", Config: doorbell.Config{Mode: doorbell.Fast, Workers: 1}}
	for b.Loop() {
		r, err := Run(b.Context(), Options{
			Targets: []Target{target}, Filter: regexp.MustCompile(family + "|" + loop), Baselines: true,
			Samples: 5, SampleTime: 50 * time.Millisecond,
		})
		if err != nil {
			b.Fatal(err)
		}
		plain := r.find(loop, cLoop).NS / loopTerms
		if plain == 0 {
			b.Skip(r.Notes)
		}
		b.ReportMetric(r.find(family, r.backends()[0]).NS/tensorTerms/plain, "tensor/C")
	}
}
