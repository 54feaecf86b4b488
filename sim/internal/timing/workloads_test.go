package timing_test

import (
	"io"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sim"
)

var quiet = plan.Options{Exclusive: true, Output: io.Discard}

func long() bool { return os.Getenv("DOORBELL_LONG") == "1" }

// open gives a timed device, after any changes to its options.
func open(t testing.TB, model string, changes ...func(*sim.Options)) *sim.Device {
	t.Helper()
	m, err := sim.LoadModel(model)
	if err != nil {
		t.Fatal(err)
	}
	options := sim.Options{Model: m, Mode: sim.Timed}
	for _, change := range changes {
		change(&options)
	}
	device, err := sim.Open(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { device.Close() })
	return device
}

func TestWorkloadsAreRightAndRepeat(t *testing.T) {
	models := []string{"rtx3090"}
	if long() {
		models = append(models, "a100", "rtx4090", "h100", "rtx5090")
	}
	for _, model := range models {
		for i, w := range kernels.All() {
			if testing.Short() && i%4 != 0 {
				continue
			}
			t.Run(model+"/"+w.Name, func(t *testing.T) {
				var runs [2]plan.Result
				for i := range runs {
					var err error
					device := open(t, model, func(o *sim.Options) { o.Workers = i + 1 })
					runs[i], err = w.Run(t.Context(), device, w.Test, quiet)
					if err != nil {
						t.Fatal(err)
					}
				}
				if diff := cmp.Diff(runs[0].Launches, runs[1].Launches); diff != "" {
					t.Errorf("two runs differ:\n%s", diff)
				}
				var byLaunch, byInstruction uint64
				for _, l := range runs[0].Launches {
					if l.Cycles <= l.Profile.LaunchCycles || l.Profile.AchievedOccupancy > l.Profile.Occupancy {
						t.Errorf("%d cycles with %+v", l.Cycles, l.Profile)
					}
					byLaunch += l.Profile.Stalls.Total()
				}
				for _, k := range runs[0].Kernels {
					for _, in := range k.Instructions {
						byInstruction += in.Stalls.Total()
					}
				}
				if byLaunch != byInstruction {
					t.Errorf("the launches have %d warp cycles, and their instructions %d", byLaunch, byInstruction)
				}
			})
		}
	}
}

// BenchmarkTimed gives the model's speed, in millions of warp instructions a second on one core.
func BenchmarkTimed(b *testing.B) {
	for _, w := range kernels.All() {
		if w.Group != kernels.Peer && w.Group != kernels.Application {
			continue
		}
		b.Run(w.Name, func(b *testing.B) {
			l, err := w.Job(w.Large).Load(b.Context(), open(b, "rtx3090"), quiet)
			if err != nil {
				b.Fatal(err)
			}
			_, err = l.Run(b.Context())
			check(b, err)
			var instructions, cycles uint64
			for b.Loop() {
				result, err := l.Run(b.Context())
				if err != nil {
					b.Fatal(err)
				}
				cycles = 0
				for _, launch := range result.Launches {
					instructions += launch.WarpInstructions
					cycles += launch.Cycles
					if os.Getenv("V") != "" {
						b.Logf("%d %+v", launch.WarpInstructions, launch.Profile.Counters)
					}
				}
			}
			b.ReportMetric(float64(instructions)/b.Elapsed().Seconds()/1e6, "Minstr/s")
			b.ReportMetric(float64(cycles), "cycles")
		})
	}
}
