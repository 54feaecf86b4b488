package kernels

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
	hardware "github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/plan"
)

// ForClusters returns the workloads of tensor copies and clusters that an architecture can run.
// They are generators: a size only seeds a random case.
// Those whose name ends in _inferred test a rule that no document gives, and that no card has confirmed.
func ForClusters(arch hw.Arch) []Workload {
	if !arch.Has(hardware.Clusters) {
		return nil
	}
	generator := func(name string, build func(*Job)) Workload {
		return Workload{Name: name, Group: Feature, module: "clusters", build: func(j *Job, _ int) { build(j) }}
	}
	all := []Workload{
		generator("tensor_load", func(j *Job) { j.tiled(0).load(1) }),
		generator("tensor_store", func(j *Job) { j.tiled(0).store(plainStore) }),
		generator("tensor_reduce", tensorReduce),
		generator("tensor_edit", tensorEdit),
		generator("dependent_launch", dependentLaunch),
		generator("cluster_registers", clusterRegisters),
		generator("cluster_exchange", clusterExchange),
		generator("cluster_steal_inferred", clusterSteal),
		generator("tensor_multicast_inferred", func(j *Job) { j.anyTensor().load(2 + j.rand.IntN(3)) }),
		generator("tensor_tf32", tensorTF32),
		generator("tensor_interleaved", func(j *Job) { j.interleaved().loadOrStore() }),
		generator("tensor_im2col", func(j *Job) { j.im2col().loadOrStore() }),
		generator("tensor_edge", tensorEdge),
		generator("tensor_numbers", tensorNumbers),
	}
	if arch.Has(hardware.PackedTensors) {
		all = append(all, generator("tensor_gather", tensorGather), generator("tensor_packed_inferred", tensorPacked))
	}
	return all
}

func pick[T any](j *Job, choices ...T) T { return choices[j.rand.IntN(len(choices))] }

// upTo is a random number from 1 to most.
func (j *Job) upTo(most int) uint32 { return uint32(1 + j.rand.IntN(most)) }

func clusterRegisters(j *Job) {
	size := pick(j, [3]uint32{1, 1, 1}, [3]uint32{3, 1, 1}, [3]uint32{2, 3, 1}, [3]uint32{1, 7, 1}, [3]uint32{2, 2, 2})
	clusters := [3]uint32{j.upTo(5), j.upTo(3), j.upTo(2)}
	grid := hw.Dim3{X: size[0] * clusters[0], Y: size[1] * clusters[1], Z: size[2] * clusters[2]}
	var want []uint32
	for i := range uint32(grid.Count()) {
		x, row := i%grid.X, i/grid.X
		y, z := row%grid.Y, row/grid.Y
		within := []uint32{x % size[0], y % size[1], z % size[2]}
		rank := within[0] + size[0]*(within[1]+size[1]*within[2])
		want = slices.Concat(want, []uint32{x / size[0], y / size[1], z / size[2]}, clusters[:], within, size[:],
			[]uint32{rank, size[0] * size[1] * size[2]})
	}
	shape := plan.Shape{Grid: grid, Block: dim(1, 1), Cluster: hw.Dim3{X: size[0], Y: size[1], Z: size[2]}}
	j.launch("cluster_registers", shape, out(j, "registers", want))
}

func clusterExchange(j *Job) {
	const threads = 64
	size := 2 + j.rand.IntN(hw.PortableClusterBlocks-1)
	count := size * int(j.upTo(3))
	data := j.words(count * threads)
	var want []uint32
	for block := range count {
		first := block / size * size
		sent := data[(first+(block+size-1)%size)*threads:][:threads]
		added := each(sent, func(x uint32) uint32 { return x + 1 })
		want = slices.Concat(want, sent, sent, added, sent, added, sent, added, data[first*threads:][:threads])
	}
	shape := blocks(count, threads)
	shape.Cluster = dim(size, 1)
	j.launch("cluster_exchange", shape, in(j, "in", data), out(j, "out", want))
}

func clusterSteal(j *Job) {
	// Only a grid that a card cannot hold at once has blocks to cancel there.
	grid := hw.Dim3{X: j.upTo(pick(j, 9, 9, 9, 2000)), Y: j.upTo(3), Z: j.upTo(2)}
	count := int(grid.Count())
	counts := inout(j, "counts", make([]uint32, count), slices.Repeat([]uint32{1}, count))
	j.launch("cluster_steal", plan.Shape{Grid: grid, Block: dim(1, 1)}, counts)
}

// dependentLaunch passes data back and forth between two buffers.
func dependentLaunch(j *Job) {
	const threads = 64
	count, steps := int(j.upTo(6)), 2+2*j.rand.IntN(3)
	start := j.words(count * threads)
	latest, before := start, start
	for range steps {
		before = latest
		latest = table(len(before), func(i int) uint32 { return 3*before[len(before)-1-i] + 1 })
	}
	buffers := []Arg{inout(j, "even", start, latest), out(j, "odd", before)}
	for step := range steps {
		shape := blocks(count, threads)
		shape.Dependent = j.rand.IntN(4) > 0
		j.launch("dependent_step", shape, buffers[step%2], buffers[1-step%2])
	}
}
