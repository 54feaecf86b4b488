package plantest

import (
	"runtime/debug"
	"testing"
	"time"
)

// Tenfold reports how many times as long a job takes at the large size as at a tenth of it.
// Each turn runs both, and the best time of each counts. Every run starts with no spare memory, as a process does.
func Tenfold(b *testing.B, large int, job func(size int)) {
	best := map[int]time.Duration{large / 10: time.Hour, large: time.Hour}
	for b.Loop() {
		for _, size := range []int{large / 10, large} {
			debug.FreeOSMemory()
			start := time.Now()
			job(size)
			best[size] = min(best[size], time.Since(start))
		}
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(best[large])/float64(large), "ns/item")
	b.ReportMetric(float64(best[large])/float64(best[large/10]), "x-for-10x")
}
