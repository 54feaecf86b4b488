package bench

import (
	"math"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/conformance/kernels"
)

func sampleReport() *Report {
	r := &Report{OS: "linux", Arch: "amd64", Results: []Result{
		{Benchmark: "kernel/a/large", Backend: "sim/fast", NS: 2000, Samples: []float64{2000}, FirstNS: 3000, WarpInstructions: 500, group: kernels.Peer},
		{Benchmark: "kernel/a/large", Backend: cLoop, NS: 1000, group: kernels.Peer},
		{Benchmark: "kernel/b/large", Backend: "sim/fast", NS: 8e6, group: kernels.Peer},
		{Benchmark: "kernel/b/large", Backend: cLoop, NS: 1e6, group: kernels.Peer},
		{Benchmark: "kernel/c/large", Backend: "sim/fast", Error: "mismatch", group: kernels.Peer},
		{Benchmark: "s/workers=1", Backend: "sim/fast", NS: 180},
		{Benchmark: "s/workers=2", Backend: "sim/fast", NS: 100},
	}}
	r.compare()
	return r
}

func TestTable(t *testing.T) {
	r := sampleReport()
	if m := r.Means[0]; len(r.Means) != 1 || m.Kernels != 2 || math.Abs(m.TimesC-4) > 1e-9 {
		t.Errorf("means are %+v, want 4 over two kernels", r.Means)
	}
	var got strings.Builder
	if err := r.WriteTable(&got); err != nil {
		t.Fatal(err)
	}
	const want = `benchmark       sim/fast    first       rate   x C  speedup        C
kernel/a/large   2.00 µs  3.00 µs  250 Mwi/s  2.00           1.00 µs
kernel/b/large   8.00 ms                      8.00           1.00 ms
kernel/c/large    FAILED
s/workers=1       180 ns
s/workers=2       100 ns                               1.80

geometric mean of the time over the plain C loop's, at the large sizes:
  sim/fast on 2 peer workloads: 4.00
`
	if diff := cmp.Diff(want, regexp.MustCompile(" +\n").ReplaceAllString(got.String(), "\n")); diff != "" {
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

func TestRunMeasuresEachKindOfBenchmark(t *testing.T) {
	filter := regexp.MustCompile(`^\w+$|copy/.*/small|saxpy/small`)
	target := Target{"sim", doorbell.Config{Mode: "fast", Workers: 1}}
	r, err := Run(t.Context(), Options{Targets: []Target{target, target}, Filter: filter})
	if err != nil {
		t.Fatal(err)
	}
	var measured []string
	for _, res := range r.Results {
		if len(res.Samples) == 1 {
			measured = append(measured, res.Benchmark)
		}
	}
	if diff := cmp.Diff(Names(filter), measured); diff != "" {
		t.Error(diff)
	}
	if last := r.Results[len(r.Results)-1]; last.WarpInstructions == 0 {
		t.Errorf("%s counted no instructions", last.Benchmark)
	}
}
