package bench

import (
	"cmp"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/doorbell/doorbell"
)

// benchmarkAll runs the command's benchmarks under `go test`, where they can be
// profiled. $DOORBELL_DEVICE and $DOORBELL_MODE choose the target.
func benchmarkAll(b *testing.B, pattern string) {
	target := Target{
		Device: cmp.Or(os.Getenv(doorbell.DeviceEnv), "sim"),
		Config: doorbell.Config{Mode: cmp.Or(doorbell.Mode(os.Getenv(doorbell.ModeEnv)), doorbell.Fast), Workers: 1},
	}
	for _, bench := range benchmarks(regexp.MustCompile(pattern)) {
		b.Run(bench.name[strings.Index(bench.name, "/")+1:], func(b *testing.B) {
			t, err := bench.prepare(b.Context(), target)
			if err != nil {
				b.Fatal(err)
			}
			defer func() { _ = t.close() }()
			first, err := t.run()
			if err := cmp.Or(err, t.check()); err != nil {
				b.Fatal(err)
			}
			var instructions uint64
			for _, l := range first.Launches {
				instructions += l.WarpInstructions
			}
			var total time.Duration
			best := first.Elapsed
			for b.Loop() {
				res, err := t.run()
				if err != nil {
					b.Fatal(err)
				}
				total += res.Elapsed
				best = min(best, res.Elapsed)
			}
			if err := t.check(); err != nil {
				b.Fatal(err)
			}
			per := float64(max(bench.launches, 1))
			b.ReportMetric(float64(total)/float64(b.N)/per, "ns/op")
			b.ReportMetric(float64(best)/per, "best-ns")
			b.ReportMetric(float64(first.Elapsed)/per, "first-ns")
			if bench.countsInstructions {
				b.ReportMetric(1e3*float64(instructions)/float64(best), "best-Mwi/s")
			}
		})
	}
}

func BenchmarkOverhead(b *testing.B) { benchmarkAll(b, `^\w+$`) }
func BenchmarkCopy(b *testing.B)     { benchmarkAll(b, "^copy/") }
func BenchmarkKernel(b *testing.B)   { benchmarkAll(b, "^kernel/") }
func BenchmarkFamily(b *testing.B)   { benchmarkAll(b, "^family/") }
func BenchmarkScaling(b *testing.B)  { benchmarkAll(b, "^scaling/") }
