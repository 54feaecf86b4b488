package accuracy

import (
	"slices"

	"github.com/doorbell/doorbell/conformance/kernels"
)

// checkupPoints are the conformance workloads of one launch, as `doorbell checkup` timed them on an H100.
func checkupPoints() (points []Point) {
	// An empty kernel took this much longer between its timestamps than the model gives it.
	const timestampsNS = 2752 - 893
	all := kernels.All()
	for _, row := range []struct {
		workload string
		size     int
		kind     Kind
		ns       float64
	}{
		{"saxpy", 1048576, Short, 6176},
		{"sgemm", 256, OnChip, 9632},
		{"reduce", 1048576, Mixed, 7776},
		{"mandelbrot", 256, Latency, 11360},
		{"triad", 2097152, Bandwidth, 9344},
		{"stencil", 1024, Short, 6240},
		{"transpose", 1056, Short, 5280},
		{"sgemm_registers", 320, FP32, 20704},
		{"dot", 1048576, Short, 6240},
		{"softmax", 1024, Short, 5536},
		{"attention", 512, Latency, 156000},
		{"black_scholes", 262144, Short, 5376},
		{"nbody", 1536, Latency, 128576},
		{"spmv", 65536, Scattered, 11232},
		{"collatz", 32768, Latency, 11808},
		{"lower_bound", 131072, Scattered, 9824},
		{"histogram", 2097152, Atomics, 10688},
		{"haxpy", 2097152, Short, 6368},
		{"hgemm", 256, Tensor, 5536},
		{"mma_f16", 256, Tensor, 7200},
		{"mma_bf16", 256, Tensor, 7008},
		{"mma_tf32", 256, Tensor, 7968},
		{"mma_i8", 256, Tensor, 5536},
		{"mma_f64", 256, Tensor, 7008},
		{"integer", 128, Instructions, 12096},
		{"multiply", 128, Instructions, 7104},
		{"integer64", 128, Instructions, 22400},
		{"select", 128, Instructions, 17920},
		{"divide", 128, Instructions, 82464},
		{"bits", 128, Instructions, 53600},
		{"dp4a", 128, Instructions, 7296},
		{"fp32", 128, Instructions, 9824},
		{"fp64", 128, Instructions, 16032},
		{"half", 128, Instructions, 11616},
		{"bfloat", 128, Instructions, 14208},
		{"special", 128, Instructions, 54496},
		{"convert", 128, Instructions, 21312},
		{"shuffle", 128, Instructions, 20576},
		{"vote", 128, Instructions, 16416},
		{"branch", 128, Instructions, 178752},
		{"global", 128, Instructions, 100960},
		{"gather", 128, Instructions, 56256},
		{"constant", 128, Instructions, 133216},
		{"shared", 128, Instructions, 20224},
		{"local", 128, Instructions, 348928},
		{"atomic", 128, Instructions, 13824},
		{"barrier", 128, Instructions, 66784},
	} {
		w := all[slices.IndexFunc(all, func(w kernels.Workload) bool { return w.Name == row.workload })]
		points = append(points, Point{
			Name: w.Name + "_workload_h100", Kind: row.kind, Model: "h100", PublishedNS: row.ns - timestampsNS,
			Job: func() *kernels.Job { return w.Job(row.size) },
		})
	}
	return Source{
		Method: "the median of 9 runs between two timestamps, less what those add to an empty kernel; driver 580",
	}.points(points...)
}
