package bench

import (
	"math"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/doorbell/doorbell/conformance/kernels"
)

func sampleReport() *Report {
	r := &Report{OS: "linux", Arch: "amd64", Results: []Result{
		{
			Benchmark: "kernel/a/large", Backend: "sim/fast", NS: 2000, Samples: []float64{2000}, FirstNS: 3000,
			WarpInstructions: 500, group: kernels.Peer, size: large,
		},
		{Benchmark: "kernel/a/large", Backend: cLoop, NS: 1000, group: kernels.Peer, size: large},
		{Benchmark: "kernel/b/large", Backend: "sim/fast", NS: 8e6, group: kernels.Peer, size: large},
		{Benchmark: "kernel/b/large", Backend: cLoop, NS: 1e6, group: kernels.Peer, size: large},
		{Benchmark: "kernel/c/large", Backend: "sim/fast", Error: "mismatch", group: kernels.Peer, size: large},
		{Benchmark: "kernel/a/large", Backend: pocl, NS: 4000, group: kernels.Peer, size: large},
		{Benchmark: "kernel/a/small", Backend: "sim/fast", NS: 10, group: kernels.Peer, size: small},
		{Benchmark: "kernel/a/small", Backend: oclgrind, NS: 8000, group: kernels.Peer, size: small},
		{Benchmark: "s/workers=1", Backend: "sim/fast", NS: 180},
		{Benchmark: "s/workers=2", Backend: "sim/fast", NS: 100},
	}}
	r.compare()
	return r
}

func TestTable(t *testing.T) {
	r := sampleReport()
	if m := r.Means[0]; m.Kernels != 2 || math.Abs(m.Ratio-4) > 1e-9 {
		t.Errorf("means are %+v, want 4 over two kernels", r.Means)
	}
	var got strings.Builder
	if err := r.WriteTable(&got); err != nil {
		t.Fatal(err)
	}
	const want = `benchmark       sim/fast    first       rate   x C  x PoCL  speedup        C     PoCL   x C  Oclgrind
kernel/a/large   2.00 µs  3.00 µs  250 Mwi/s  2.00   0.500           1.00 µs  4.00 µs  4.00
kernel/b/large   8.00 ms                      8.00                   1.00 ms
kernel/c/large    FAILED
kernel/a/small   10.0 ns                                                                      8.00 µs
s/workers=1       180 ns
s/workers=2       100 ns                                       1.80

geometric means of one time over another:
  sim/fast over C, on 2 large peer workloads: 4.00
  PoCL over C, on 1 large peer workloads: 4.00
  sim/fast over PoCL, on 1 large peer workloads: 0.500
  sim/fast over Oclgrind, on 1 small peer workloads: 1/800
`
	if diff := cmp.Diff(want, got.String()); diff != "" {
		t.Error(diff)
	}
}

func TestBenchstat(t *testing.T) {
	var got strings.Builder
	const want = "\nBenchmarkKernel/a/large/backend=sim,fast 1 2000.0 ns/op 250000000 warp-instructions/s\n"
	if err := sampleReport().WriteBenchstat(&got); err != nil || !strings.HasSuffix(got.String(), want) {
		t.Errorf("got %v and\n%s", err, &got)
	}
}
