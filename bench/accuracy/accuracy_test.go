package accuracy

import (
	"encoding/json"
	"math"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/plan/profile"
	"github.com/doorbell/doorbell/sim"
)

func TestEveryPointIsWhole(t *testing.T) {
	code, err := modules()
	if err != nil {
		t.Fatal(err)
	}
	named := map[string]bool{}
	for _, p := range Points() {
		b := plan.New(code...)
		if p.Job == nil {
			p.Launch(b)
		}
		_, err := sim.LoadModel(p.Model)
		if b.Err() != nil || err != nil || named[p.Name] || p.PublishedNS <= 0 || p.Source.Method == "" {
			t.Errorf("%+v is repeated or lacks something: %v, %v", p, b.Err(), err)
		}
		named[p.Name] = true
	}
}

// Each of these workloads leans on one mechanism, without which the model is off by 30% or more.
func TestLoopsTakeAsLongAsOnTheCard(t *testing.T) {
	if testing.Short() {
		t.Skip("times six launches of a million instructions")
	}
	points := Points()
	for _, family := range []string{"constant", "local", "global", "barrier", "branch", "atomic"} {
		i := slices.IndexFunc(points, func(p Point) bool { return p.Name == family+"_workload_h100" })
		r, err := Predict(t.Context(), points[i])
		if err != nil || math.Abs(r.Off()) > 0.1 {
			t.Errorf("got %+v, %v", r, err)
		}
	}
}

func TestATinyKernelTakesAboutItsPublishedTime(t *testing.T) {
	r, err := Predict(t.Context(), Points()[0])
	if err != nil || math.Abs(r.Off()) > 0.15 || r.Bound != "launch" {
		t.Errorf("got %+v, %v", r, err)
	}
}

// recorded reads what `doorbell accuracy --json` printed when the manual's figures were last brought up to date.
func recorded(t *testing.T) (results []Result) {
	t.Helper()
	text, err := os.ReadFile("testdata/results.json")
	if err == nil {
		err = json.Unmarshal(text, &results)
	}
	if err != nil {
		t.Fatal(err)
	}
	return results
}

// guards are cheap points that between them need every mechanism of the model.
var guards = []string{
	"add_columns_32_3080", "add_rows_512_3080", "add_columns_512_3080", "add_columns_1024_3080", "add_columns_4096_3060",
	"gray_1024_3080", "histogram_global_14_3080", "histogram_shared_22_3060", "filter_line_global_3080",
	"filter_image_tiled_3080", "integer_by_vector_3080", "stream_write_64_a40", "stream_read_160_a40",
	"stream_read_64_a100", "stream_read_1024_a100", "stream_scale_1024_a100", "stream_scale_64_l40",
	"stream_read_1024_gh200", "roofline_256_a40", "roofline_256_l40", "l1_stride_7_a100", "l1_stride_47_a40",
	"l1_rows_4_a100", "small_blocks_32_l40", "transpose_scattering_a6000", "sum_global_float_a6000",
	"sum_shared_float_a6000", "sum_tree_a6000", "checked_8x1_3090", "halves_4_stages_1024_3090",
	"sgemm_workload_h100", "attention_workload_h100", "mandelbrot_workload_h100", "lower_bound_workload_h100",
	"softmax_workload_h100", "dot_workload_h100", "hgemm_workload_h100", "mma_f64_workload_h100",
	"collatz_workload_h100", "histogram_workload_h100",
	"add_columns_512_h100", "sum_global_int_h100", "stream_scale_in_l2_h100", "scatter_rows_256_by_32_h100",
	"add_to_rows_8_by_1_h100", "local_bins_h100", "warpgroup_4_stages_1024_h100", "attention_2048_by_1_h100",
}

func TestTheErrorHasNotGrown(t *testing.T) {
	if os.Getenv("DOORBELL_LONG") != "1" {
		t.Skip("needs DOORBELL_LONG=1")
	}
	const pointSlack, meanSlack = 0.03, 0.003
	points, before := Points(), recorded(t)
	var growth float64
	for _, name := range guards {
		i := slices.IndexFunc(points, func(p Point) bool { return p.Name == name })
		j := slices.IndexFunc(before, func(r Result) bool { return r.Name == name })
		if i < 0 || j < 0 {
			t.Fatalf("%s is not both a point and a recorded result", name)
		}
		now, err := Predict(t.Context(), points[i])
		if err != nil {
			t.Fatal(err)
		}
		grown := math.Abs(now.Off()) - math.Abs(before[j].Off())
		if grown > pointSlack {
			t.Errorf("%s is off by %+.1f%%, and was by %+.1f%%", name, 100*now.Off(), 100*before[j].Off())
		}
		growth += grown / float64(len(guards))
	}
	if growth > meanSlack {
		t.Errorf("the mean error has grown by %.1f points", 100*growth)
	}
}

func TestRangesHoldNineInTenPublishedTimes(t *testing.T) {
	results, held := recorded(t), 0
	for _, r := range results {
		likely := profile.Likely(time.Duration(r.PredictedNS), r.Bound)
		if published := time.Duration(r.PublishedNS); likely[0] <= published && published <= likely[1] {
			held++
		}
	}
	t.Logf("%d of %d", held, len(results))
	if 10*held < 9*len(results) {
		t.Errorf("the ranges hold only %d of %d times", held, len(results))
	}
}
