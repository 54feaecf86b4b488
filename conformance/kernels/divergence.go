package kernels

import "slices"

var divergence = each([]string{
	"shuffle_across_branches", "vote_across_branches", "tiles_in_uneven_loops", "aggregated_atomics",
	"labelled_groups", "uneven_recursion", "ticket_lock", "lanes_take_turns", "meet_after_some_exit",
}, func(kernel string) Workload {
	return feature(kernel, "divergence", func(j *Job, _ int) {
		const count, threads = 2, 128
		right := out(j, "right", slices.Repeat([]int32{1}, count*threads))
		j.launch(kernel, blocks(count, threads), right, j.scratch("scratch", 4*(count*threads+1)))
	})
})
