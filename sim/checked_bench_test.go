package sim_test

import (
	"errors"
	"fmt"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sim"
)

// BenchmarkChecked reports checked mode's time as a multiple of fast mode's with one worker, how many times
// as fast two workers are, and the memory that it adds as a multiple of the buffers' size.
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

// A rerun resets its inputs and runs its work once more.
type rerun func() time.Duration

// A comparison has the best times of some work.
type comparison struct{ fast, checked, twoWorkers time.Duration }

func ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

// compareModes reports on the work that load readies on a device, whose buffers have so many bytes.
func compareModes(b *testing.B, bytes int, load func(*sim.Device) rerun) comparison {
	var grown [3]float64
	var runs [3]rerun
	for i, options := range []sim.Options{
		{Mode: sim.Fast, Workers: 1}, {Mode: sim.Checked, Workers: 1}, {Mode: sim.Checked, Workers: 2},
	} {
		d := must(sim.Open(options))
		defer d.Close()
		runs[i] = load(d)
		before := heapBytes()
		runs[i]()
		grown[i] = heapBytes() - before
	}
	best := [3]time.Duration{math.MaxInt64, math.MaxInt64, math.MaxInt64}
	for b.Loop() {
		for i, run := range runs {
			best[i] = min(best[i], run(), run())
		}
	}
	c := comparison{best[0], best[1], best[2]}
	b.ReportMetric(float64(c.checked.Nanoseconds()), "ns/op")
	b.ReportMetric(ratio(c.checked, c.fast), "x-fast")
	b.ReportMetric(ratio(c.checked, c.twoWorkers), "two-workers")
	b.ReportMetric((grown[1]-grown[0])/float64(bytes), "x-bytes")
	return c
}

// loading readies a job of the catalogue.
func loading(b *testing.B, job *kernels.Job) func(*sim.Device) rerun {
	return func(d *sim.Device) rerun {
		l := must(job.Load(b.Context(), d, plan.Options{}))
		return func() time.Duration {
			if err := l.Reset(b.Context()); err != nil {
				b.Fatal(err)
			}
			return must(l.Run(b.Context())).Elapsed
		}
	}
}

func benchmarkChecked(b *testing.B, size func(kernels.Workload) int) {
	var costs, gains, n float64
	for _, w := range kernels.All() {
		if w.Small == 0 || w.Group == kernels.Family {
			continue
		}
		b.Run(w.Name, func(b *testing.B) {
			job, bytes := w.Job(size(w)), 0
			for _, buffer := range job.Buffers {
				bytes += buffer.Size
			}
			c := compareModes(b, bytes, loading(b, job))
			costs += math.Log(ratio(c.checked, c.fast))
			gains += math.Log(ratio(c.checked, c.twoWorkers))
			n++
		})
	}
	if n > 1 {
		const format = "%s: geometric means %.2f x-fast, %.2f two-workers\n"
		fmt.Printf(format, b.Name(), math.Exp(costs/n), math.Exp(gains/n))
	}
}

// pattern readies a kernel of patterns.cu on two buffers of some size.
func pattern(b *testing.B, kernel string, size int) func(*sim.Device) rerun {
	return func(d *sim.Device) rerun {
		builder := plan.New(patterns())
		x, y := builder.Buffer("a", uint64(size)), builder.Buffer("b", uint64(size))
		builder.Launch(kernel, plan.Cover(size/16, 256), x.Arg(), y.Arg())
		p := must(builder.Compile(b.Context(), d, plan.Options{}))
		return func() time.Duration {
			zero := plan.Value(int32(0))
			if err := errors.Join(p.Fill(b.Context(), x, zero), p.Fill(b.Context(), y, zero)); err != nil {
				b.Fatal(err)
			}
			return must(p.Run(b.Context())).Elapsed
		}
	}
}

var patterns = module("patterns")

var patternKernels = []string{
	"wide", "bytes", "strided", "structs_in_place", "columns", "gather", "scatter", "scatter_in_place",
	"scatter_equal", "atomics", "hash_table", "red_black", "last_block",
}

// BenchmarkPatterns is BenchmarkChecked for awkward patterns of access, on two buffers of 2 MiB and of 32 MiB.
func BenchmarkPatterns(b *testing.B) {
	for _, kernel := range patternKernels {
		for _, size := range []int{2 << 20, 32 << 20} {
			b.Run(fmt.Sprintf("%s/%dMiB", kernel, size>>20), func(b *testing.B) {
				compareModes(b, 2*size, pattern(b, kernel, size))
			})
		}
	}
}
