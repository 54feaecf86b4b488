package bench

import (
	"maps"
	"regexp"
	"runtime"
	"runtime/metrics"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/doorbell/doorbell"
)

// BenchmarkContention runs workloads on 16 workers in each mode, with the mutex profile on. It reports how often a
// worker found one of the simulator's locks held, and the share of the workers' time that went in waiting for locks.
// It logs where that was. With fewer cores than workers, most of it is a holder that the host has put aside.
func BenchmarkContention(b *testing.B) {
	const workers = 16
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(workers))
	defer runtime.SetMutexProfileFraction(runtime.SetMutexProfileFraction(1))
	workloads := regexp.MustCompile("^kernel/(saxpy|reduce|stencil|black_scholes|spmv|hgemm)/large")
	for _, mode := range []doorbell.Mode{doorbell.Fast, doorbell.Timed} {
		target := Target{Device: "sim", Config: doorbell.Config{Mode: mode, Workers: workers}}
		for _, bench := range benchmarks(workloads) {
			b.Run(string(mode)+"/"+bench.workload.Name, func(b *testing.B) { measureContention(b, bench, target) })
		}
	}
}

func measureContention(b *testing.B, bench benchmark, target Target) {
	t, err := bench.prepare(b.Context(), target)
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = t.close() }()
	run := func() (took time.Duration, instructions uint64) {
		res, err := t.run()
		if err != nil {
			b.Fatal(err)
		}
		return res.Elapsed, res.Launches[0].WarpInstructions
	}
	const warmingRuns = 3 // These compile the kernel, which one worker does at a time.
	for range warmingRuns {
		run()
	}
	before, waitedBefore := contendedLocks(), lockWaits()
	var total time.Duration
	var issued uint64
	for b.Loop() {
		took, instructions := run()
		total += took
		issued += instructions
	}
	after, contended := contendedLocks(), int64(0)
	for _, site := range slices.Sorted(maps.Keys(after)) {
		if count := after[site] - before[site]; count > 0 {
			b.Logf("%d in %s", count, site)
			contended += count
		}
	}
	b.ReportMetric(1e6*float64(contended)/float64(issued), "contended/Mwi")
	b.ReportMetric(100*(lockWaits()-waitedBefore)/(float64(target.Config.Workers)*total.Seconds()), "%waiting")
}

// contendedLocks counts the mutex profile's events by the simulator's function that held the lock.
func contendedLocks() map[string]int64 {
	records := make([]runtime.BlockProfileRecord, 1<<12)
	n, _ := runtime.MutexProfile(records)
	counts := map[string]int64{}
	for _, record := range records[:min(n, len(records))] {
		frames := runtime.CallersFrames(record.Stack())
		unlock, _ := frames.Next()
		holder, _ := frames.Next()
		// The runtime's own locks are those of its scheduler, and start with other names.
		if _, site, ours := strings.Cut(holder.Function, "/sim/"); ours && strings.HasPrefix(unlock.Function, "sync.") {
			counts[site] += record.Count
		}
	}
	return counts
}

// lockWaits is the seconds that goroutines have waited for any lock.
func lockWaits() float64 {
	sample := []metrics.Sample{{Name: "/sync/mutex/wait/total:seconds"}}
	metrics.Read(sample)
	return sample[0].Value.Float64()
}
