package bench

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"sync"

	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/internal/native"
	"github.com/doorbell/doorbell/plan"
)

// A benchmark is one line of the report.
type benchmark struct {
	name     string
	workload kernels.Workload
	size     int
	job      func() *kernels.Job
	start    func(ctx context.Context, b benchmark, on *backend) (*prepared, error)
	options  plan.Options
	action   native.Action // It is empty where libcuda has nothing to compare.

	sizeName           sizeName // Only whole workloads have one. The baselines and the means cover those.
	launches           int      // If it is set, times are for one launch.
	bytes              int      // A copy moves this many.
	workers            int      // If it is set, it overrides the target's.
	countsInstructions bool
}

type sizeName string

const (
	small sizeName = "small"
	large sizeName = "large"
)

func newBenchmark(name string, w kernels.Workload, size int, a native.Action) benchmark {
	return benchmark{
		name: name, workload: w, size: size, start: startJob, action: a,
		job: sync.OnceValue(func() *kernels.Job { return w.Job(size) }),
	}
}

func benchmarks(filter *regexp.Regexp) []benchmark {
	all := slices.Concat(overheads(), copies(), workloads(), scaling())
	return slices.DeleteFunc(all, func(b benchmark) bool { return filter != nil && !filter.MatchString(b.name) })
}

func overheads() []benchmark {
	const many = 1000
	opening := newBenchmark("open", kernels.Increment, 1, native.Open)
	opening.start = startOpening
	launch := newBenchmark("launch", kernels.Empty, many, native.Run)
	launch.launches = many
	submit := newBenchmark("submit", kernels.Empty, many, native.Submit)
	submit.launches = many
	submit.start = startSubmitting
	semaphore := newBenchmark("semaphore", kernels.Empty, 0, "")
	roundTrip := newBenchmark("roundtrip", kernels.Increment, 1, native.Run)
	chain := newBenchmark("chain", kernels.Increment, many, native.Graph)
	chain.launches = many
	chain.options.Chain = true
	return []benchmark{opening, launch, submit, semaphore, roundTrip, chain}
}

func copies() (all []benchmark) {
	for _, direction := range []native.Action{native.Upload, native.Download, native.Copy} {
		add := func(size sizeName, bytes int) {
			b := newBenchmark(fmt.Sprintf("copy/%s/%s", direction, size), kernels.Empty, bytes, direction)
			b.job = func() *kernels.Job { return kernels.Empty.Job(0) }
			b.start = startCopy
			b.bytes = bytes
			all = append(all, b)
		}
		add(small, 4<<10)
		add(large, 64<<20)
	}
	return all
}

func kernel(name string, w kernels.Workload, size int) benchmark {
	b := newBenchmark(name, w, size, native.Run)
	b.countsInstructions = true
	return b
}

// folders start the names of whole workloads. Those held out have their own, so that profiles leave them out.
var folders = map[kernels.Group]string{
	kernels.Peer: "kernel", kernels.Application: "kernel", kernels.HeldOut: "heldout",
}

func workloads() []benchmark {
	var whole, families []benchmark
	for _, w := range append(kernels.All(), kernels.Untuned()...) {
		add := func(name sizeName, size int) {
			b := kernel(fmt.Sprintf("%s/%s/%s", folders[w.Group], w.Name, name), w, size)
			b.sizeName = name
			whole = append(whole, b)
		}
		switch w.Group {
		case kernels.Peer, kernels.Application, kernels.HeldOut:
			add(small, w.Small)
			add(large, w.Large)
		case kernels.Family:
			families = append(families, kernel("family/"+w.Name, w, w.Large))
		}
	}
	return append(whole, families...)
}

func scaling() (all []benchmark) {
	for _, w := range kernels.All() {
		for workers := 1; w.Group == kernels.Peer && workers <= 2; workers++ {
			b := kernel(fmt.Sprintf("scaling/%s/workers=%d", w.Name, workers), w, w.Large)
			b.workers = workers
			b.action = ""
			all = append(all, b)
		}
	}
	return all
}
