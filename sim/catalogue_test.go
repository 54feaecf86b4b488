package sim_test

import (
	"fmt"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sim"
)

func TestNoFindingInTheCatalogue(t *testing.T) {
	for i, model := range []string{"rtx3090", "h100"} {
		for _, w := range kernels.All() {
			t.Run(model+"/"+w.Name, func(t *testing.T) {
				d := must(sim.Open(sim.Options{Model: must(sim.LoadModel(model)), Mode: sim.Checked, Seed: uint64(i)}))
				defer d.Close()
				result, err := w.Run(t.Context(), d, w.Test, plan.Options{})
				if err != nil {
					t.Fatal(err)
				}
				for _, f := range result.Findings {
					t.Error(f)
				}
			})
		}
	}
}

// BenchmarkChecked reports checked mode's time as a multiple of fast mode's, with
// one worker, and the memory that it adds as a multiple of the buffers' size.
func BenchmarkChecked(b *testing.B) {
	b.Run("small", func(b *testing.B) { benchmarkChecked(b, func(w kernels.Workload) int { return w.Small }) })
	b.Run("large", func(b *testing.B) { benchmarkChecked(b, func(w kernels.Workload) int { return w.Large }) })
}

func heapBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func benchmarkChecked(b *testing.B, size func(kernels.Workload) int) {
	var logSum, n float64
	for _, w := range kernels.All() {
		if w.Small == 0 || w.Group == kernels.Family {
			continue
		}
		b.Run(w.Name, func(b *testing.B) {
			job, bytes := w.Job(size(w)), 0
			for _, buffer := range job.Buffers {
				bytes += buffer.Size
			}
			var grown [2]float64
			var loaded [2]*kernels.Loaded
			var best [2]time.Duration
			for i, mode := range []sim.Mode{sim.Fast, sim.Checked} {
				d := must(sim.Open(sim.Options{Mode: mode, Workers: 1}))
				defer d.Close()
				loaded[i], best[i] = must(job.Load(b.Context(), d, plan.Options{})), math.MaxInt64
				before := heapBytes()
				must(loaded[i].Run(b.Context()))
				grown[i] = heapBytes() - before
			}
			for b.Loop() {
				for i, l := range loaded {
					if err := l.Reset(b.Context()); err != nil {
						b.Fatal(err)
					}
					best[i] = min(best[i], must(l.Run(b.Context())).Elapsed)
				}
			}
			ratio := float64(best[1]) / float64(best[0])
			b.ReportMetric(float64(best[1].Nanoseconds()), "ns/op")
			b.ReportMetric(ratio, "x-fast")
			b.ReportMetric((grown[1]-grown[0])/float64(bytes), "x-bytes")
			logSum, n = logSum+math.Log(ratio), n+1
		})
	}
	if n > 1 {
		fmt.Printf("%s: geometric mean %.2f x-fast\n", b.Name(), math.Exp(logSum/n))
	}
}
