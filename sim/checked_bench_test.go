package sim_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sim"
)

// BenchmarkChecked reports checked mode's time as a multiple of fast mode's with one worker, how many times
// as fast two workers are, and the memory that it adds as a multiple of the buffers' size.
func BenchmarkChecked(b *testing.B) {
	small, large := func(w kernels.Workload) int { return w.Small }, func(w kernels.Workload) int { return w.Large }
	b.Run("small", func(b *testing.B) { benchmarkChecked(b, kernels.All(), small) })
	b.Run("large", func(b *testing.B) { benchmarkChecked(b, kernels.All(), large) })
	b.Run("held-out", func(b *testing.B) { benchmarkChecked(b, kernels.Untuned(), large) })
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
func compareModes(b *testing.B, size int, load func(*sim.Device) rerun) comparison {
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
	b.ReportMetric((grown[1]-grown[0])/float64(size), "x-bytes")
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

func benchmarkChecked(b *testing.B, workloads []kernels.Workload, size func(kernels.Workload) int) {
	var costs, gains, n float64
	for _, w := range workloads {
		if w.Small == 0 || w.Group == kernels.Family {
			continue
		}
		b.Run(w.Name, func(b *testing.B) {
			job, total := w.Job(size(w)), 0
			for _, buffer := range job.Buffers {
				total += buffer.Size
			}
			c := compareModes(b, total, loading(b, job))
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

// scatterInGo makes the accesses of the kernel scatter.
func scatterInGo(size int) rerun {
	a, b := make([]uint32, size/4), make([]uint32, size/4)
	return func() time.Duration {
		clear(a)
		clear(b)
		start, last := time.Now(), uint32(len(a)-1)
		for i, value := range b {
			mixed := uint32(i) * 2654435761 & last
			a[(mixed^mixed>>7)*40503&last] = value
		}
		return time.Since(start)
	}
}

// BenchmarkScatterGrowth reports how many times as long ten times a scatter takes, in checked mode and in a plain loop.
// The sizes must be powers of two, so it compares 2 MiB with 32 MiB, and scales the ratio from sixteen times to ten.
func BenchmarkScatterGrowth(b *testing.B) {
	const small, large = 2 << 20, 32 << 20
	checked := func(size int) rerun {
		d := must(sim.Open(sim.Options{Mode: sim.Checked, Workers: 1}))
		b.Cleanup(func() { d.Close() })
		return pattern(b, "scatter", size)(d)
	}
	runs := [...]rerun{checked(small), checked(large), scatterInGo(small), scatterInGo(large)}
	best := slices.Repeat([]time.Duration{math.MaxInt64}, len(runs))
	for b.Loop() {
		for i, run := range runs {
			best[i] = min(best[i], run(), run())
		}
	}
	b.ReportMetric(10*ratio(best[1], best[0])*small/large, "growth")
	b.ReportMetric(10*ratio(best[3], best[2])*small/large, "loop-growth")
}

// BenchmarkContention runs the catalogue in checked mode on 16 workers. It prints the simulator's part of the mutex
// and block profiles, and reports the waits for locks in each million warp instructions.
func BenchmarkContention(b *testing.B) {
	const workers = 16
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(workers))
	d := must(sim.Open(sim.Options{Mode: sim.Checked, Workers: workers}))
	defer d.Close()
	var runs []func() uint64
	for _, w := range kernels.All() {
		if w.Small == 0 || w.Group == kernels.Family {
			continue
		}
		l := must(w.Job(w.Large).Load(b.Context(), d, plan.Options{}))
		run := func() (instructions uint64) {
			if err := l.Reset(b.Context()); err != nil {
				b.Fatal(err)
			}
			for _, launch := range must(l.Run(b.Context())).Launches {
				instructions += launch.WarpInstructions
			}
			return instructions
		}
		for range 4 { // Workers wait for each other while they compile.
			run()
		}
		runs = append(runs, run)
	}
	defer runtime.SetMutexProfileFraction(runtime.SetMutexProfileFraction(1))
	runtime.SetBlockProfileRate(1)
	defer runtime.SetBlockProfileRate(0)
	var instructions uint64
	for b.Loop() {
		for _, run := range runs {
			instructions += run()
		}
	}
	waits := printWaits(b, "mutex")
	printWaits(b, "block")
	b.ReportMetric(float64(waits)/float64(instructions)*1e6, "lock-waits/Mwi")
}

// printWaits prints the waits of a profile by the function of the executor or the checker that waited, and counts them.
func printWaits(b *testing.B, name string) (count int64) {
	var encoded bytes.Buffer
	if err := pprof.Lookup(name).WriteTo(&encoded, 0); err != nil {
		b.Fatal(err)
	}
	waits, delays := map[string]int64{}, map[string]time.Duration{}
	for _, sample := range must(profile.Parse(&encoded)).Sample {
		if function, ours := waiterOf(sample); ours {
			waits[function] += sample.Value[0]
			delays[function] += time.Duration(sample.Value[1])
			count += sample.Value[0]
		}
	}
	fmt.Printf("%s profile: %d waits\n", name, count)
	for _, function := range slices.Sorted(maps.Keys(waits)) {
		fmt.Printf("%8d %12v  %s\n", waits[function], delays[function].Round(time.Microsecond), function)
	}
	return count
}

func waiterOf(sample *profile.Sample) (function string, ours bool) {
	for _, location := range sample.Location {
		for _, line := range location.Line {
			_, function, _ = strings.Cut(line.Function.Name, "/sim/internal/")
			if strings.HasPrefix(function, "exec.") || strings.HasPrefix(function, "check") {
				return function, true
			}
		}
	}
	return "", false
}
