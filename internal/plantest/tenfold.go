package plantest

import (
	"runtime/debug"
	"testing"
	"time"
)

// A cost is the time of a job on the wall, and the CPU's time outside the kernel.
type cost struct{ wall, user time.Duration }

// Tenfold reports how many times as long a job takes at the large size as at a tenth of it. The small one runs
// before and after, and their mean counts. Every run starts with no spare memory, as a process does.
//
// The ratio of user times leaves out the first touch of each page. A virtual machine's host may take idle pages
// back, and a job that needs more than have just been freed then pays many times as much for each.
func Tenfold(b *testing.B, large int, job func(size int)) {
	var small, full cost
	run := func(sum *cost, size int) {
		debug.FreeOSMemory()
		start, before := time.Now(), userTime()
		job(size)
		sum.wall += time.Since(start)
		sum.user += userTime() - before
	}
	for b.Loop() {
		run(&small, large/10)
		run(&full, large)
		run(&small, large/10)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(full.wall)/float64(b.N*large), "ns/item")
	b.ReportMetric(2*float64(full.wall)/float64(small.wall), "x-wall")
	if small.user > 0 {
		b.ReportMetric(2*float64(full.user)/float64(small.user), "x-user")
	}
}
