package kernels

import "slices"

// The sizes of these workloads count launches.
var (
	// Empty launches a kernel that does nothing.
	Empty = Workload{Name: "empty", Group: Feature, Test: 3, module: "basic", build: func(j *Job, n int) {
		for range n {
			j.launch("empty", blocks(1, 32))
		}
	}}
	// Increment launches one warp that adds one to what the launch before left.
	Increment = Workload{Name: "increment", Group: Feature, Test: 50, module: "basic", build: func(j *Job, n int) {
		counters := fromZero(j, "counters", slices.Repeat([]uint32{uint32(n)}, 32)...)
		for range n {
			j.launch("increment", blocks(1, 32), counters)
		}
	}}
)
