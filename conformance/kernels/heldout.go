package kernels

import (
	"math"
	"slices"
)

// No side is a large power of two, which would thrash the host's cache in a plain loop.
var heldOut = []Workload{
	{"matmul", HeldOut, 21, 64, 240, "heldout", matmul},
	{"gemv", HeldOut, 45, 128, 1200, "heldout", gemv},
	{"convolution", HeldOut, 21, 64, 480, "heldout", convolution},
	{"max_pool", HeldOut, 1, 8, 512, "heldout", maxPool},
	{"gelu", HeldOut, 1, 8, 512, "heldout", gelu},
	{"layer_norm", HeldOut, 2, 16, 1024, "heldout", layerNorm},
	{"kmeans", HeldOut, 300, 1000, 60_000, "heldout", kmeans},
	{"bfs", HeldOut, 300, 1000, 20_000, "heldout", bfs},
	{"pathfinder", HeldOut, 300, 2000, 100_000, "heldout", pathfinder},
	{"monte_carlo", HeldOut, 100, 500, 30_000, "heldout", monteCarlo},
	{"grayscale", HeldOut, 1000, 1 << 14, 1280 * 720, "heldout", grayscale},
	{"heat", HeldOut, 9, 24, 96, "heldout", heat},
}

func matmul(j *Job, n int) {
	a, b := j.eighths(n*n), j.eighths(n*n)
	j.launch("matmul", tiles(n, 16, dim(16, 16)), i32(n), in(j, "a", a), in(j, "b", b), out(j, "c", product(n, a, b)))
}

func gemv(j *Job, n int) {
	a, x := j.eighths(n*n), j.eighths(n)
	y := table(n, func(row int) float32 { return sum(table(n, func(k int) float32 { return a[row*n+k] * x[k] })) })
	j.launch("gemv", cover(n, 128), i32(n), in(j, "a", a), in(j, "x", x), out(j, "y", y))
}

// within is the nearest index below n.
func within(i, n int) int { return min(max(i, 0), n-1) }

func convolution(j *Job, n int) {
	const side = 5
	image, filter := j.eighths(n*n), j.eighths(side*side)
	want := table(n*n, func(i int) (total float32) {
		for tap, weight := range filter {
			x, y := within(i%n+tap%side-side/2, n), within(i/n+tap/side-side/2, n)
			total += weight * image[y*n+x]
		}
		return total
	})
	j.launch("convolution", tiles(n, 16, dim(16, 16)), i32(n),
		in(j, "in", image), in(j, "filter", filter), out(j, "out", want))
}

func maxPool(j *Job, planes int) {
	const side = 28
	count := planes * side * side
	images := between[float32](j, 4*count, -1, 1)
	want := table(count, func(i int) float32 {
		square := images[i/side*4*side+i%side*2:]
		return max(square[0], square[1], square[2*side], square[2*side+1])
	})
	j.launch("max_pool", cover(count, 256), i32(count), i32(side), in(j, "in", images), out(j, "out", want))
}

// hidden is the width of a small transformer's rows.
const hidden = 768

func gelu(j *Job, rows int) {
	n := rows * hidden
	x, bias := between[float32](j, n, -3, 3), j.eighths(hidden)
	want := table(n, func(i int) float32 {
		v := float64(x[i] + bias[i%hidden])
		return float32(v / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(v+0.044715*v*v*v))))
	})
	j.launch("gelu", cover(n, 256), i32(n), i32(hidden), in(j, "in", x), in(j, "bias", bias), near(j, "out", want, 2e-6))
}

func layerNorm(j *Job, rows int) {
	x, gain := j.eighths(rows*hidden), j.eighths(hidden)
	var want []float32
	for row := range slices.Chunk(x, hidden) {
		mean := float64(sum(row)) / hidden
		square := float64(sum(each(row, func(v float32) float32 { return v * v }))) / hidden
		for i, v := range row {
			want = append(want, float32((float64(v)-mean)/math.Sqrt(square-mean*mean+1e-5))*gain[i])
		}
	}
	j.launch("layer_norm", blocks(rows, 128), i32(hidden),
		in(j, "in", x), in(j, "gain", gain), near(j, "out", want, 2e-6))
}

func kmeans(j *Job, n int) {
	const features, clusters = 8, 10
	points, centres := j.eighths(features*n), j.eighths(clusters*features)
	nearest := table(n, func(i int) int32 {
		distances := table(clusters, func(c int) (total float32) {
			for f := range features {
				d := points[f*n+i] - centres[c*features+f]
				total += d * d
			}
			return total
		})
		return int32(slices.Index(distances, slices.Min(distances)))
	})
	j.launch("kmeans", cover(n, 256), i32(n), i32(features), i32(clusters),
		in(j, "points", points), in(j, "centres", centres), out(j, "nearest", nearest))
}

// sweeps is how many launches an iterative workload has. It is even, so the result ends where the input was.
const sweeps = 8

// sweep applies a step to every element, once for each launch.
func sweep(state []int32, step func(round int, before []int32, i int) int32) []int32 {
	for round := range sweeps {
		before := state
		state = table(len(before), func(i int) int32 { return step(round, before, i) })
	}
	return state
}

func bfs(j *Job, n int) {
	starts := append([]uint32{0}, prefixSums(table(n, func(int) uint32 { return 2 + j.rand.Uint32N(9) }))...)
	edges := table(int(starts[n]), func(int) int32 { return j.rand.Int32N(int32(n)) })
	unreached := slices.Repeat([]int32{-1}, n)
	unreached[edges[0]] = 0
	depths := sweep(unreached, func(level int, before []int32, node int) int32 {
		onFrontier := func(other int32) bool { return before[other] == int32(level) }
		if before[node] < 0 && slices.ContainsFunc(edges[starts[node]:starts[node+1]], onFrontier) {
			return int32(level + 1)
		}
		return before[node]
	})
	graph := []Arg{in(j, "starts", starts), in(j, "edges", edges)}
	before, after := inout(j, "depths", unreached, depths), j.scratch("spare", 4*n)
	for level := range sweeps {
		j.launch("bfs", cover(n, 256), i32(n), i32(level), graph[0], graph[1], before, after)
		before, after = after, before
	}
}

func pathfinder(j *Job, n int) {
	costs := table(sweeps*n, func(int) int32 { return j.rand.Int32N(10) })
	cheapest := sweep(make([]int32, n), func(row int, before []int32, i int) int32 {
		return min(before[within(i-1, n)], before[i], before[within(i+1, n)]) + costs[row*n+i]
	})
	grid := in(j, "costs", costs)
	before, after := inout(j, "cheapest", make([]int32, n), cheapest), j.scratch("spare", 4*n)
	for row := range sweeps {
		j.launch("pathfinder", cover(n, 256), i32(n), i32(row), grid, before, after)
		before, after = after, before
	}
}

func monteCarlo(j *Job, n int) {
	const draws, radius = 100, 1 << 10
	seeds := j.words(n)
	hits := each(seeds, func(s uint32) (inside int32) {
		for range draws {
			s ^= s << 13
			s ^= s >> 17
			s ^= s << 5
			if x, y := s%radius, s>>22; x*x+y*y < radius*radius {
				inside++
			}
		}
		return inside
	})
	j.launch("monte_carlo", cover(n, 256), i32(n), i32(draws), in(j, "seeds", seeds), out(j, "hits", hits))
}

func grayscale(j *Job, n int) {
	rgb := each(j.words(3*n), func(w uint32) uint8 { return uint8(w) })
	gray := table(n, func(i int) uint8 {
		return uint8((77*int(rgb[3*i]) + 150*int(rgb[3*i+1]) + 29*int(rgb[3*i+2])) >> 8)
	})
	j.launch("grayscale", cover(n, 256), i32(n), in(j, "rgb", rgb), out(j, "gray", gray))
}

func heat(j *Job, n int) {
	t := j.eighths(n * n * n)
	want := table(len(t), func(i int) float32 {
		place := []int{i % n, i / n % n, i / n / n}
		if slices.Min(place) == 0 || slices.Max(place) == n-1 {
			return t[i]
		}
		return t[i] + (t[i-1]+t[i+1]+t[i-n]+t[i+n]+t[i-n*n]+t[i+n*n]-6*t[i])/8
	})
	j.launch("heat", tiles(n, 16, dim(16, 16)), i32(n), in(j, "in", t), out(j, "out", want))
}
