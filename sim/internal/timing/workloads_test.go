package timing_test

import (
	"io"
	"math"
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

// BenchmarkTimed gives the model's speed on one worker, in millions of warp instructions a second,
// and how many times as fast two workers are. It ends with the geometric means.
func BenchmarkTimed(b *testing.B) {
	var logSpeeds, logGains, count float64
	for _, w := range kernels.All() {
		if w.Group != kernels.Peer && w.Group != kernels.Application {
			continue
		}
		b.Run(w.Name, func(b *testing.B) {
			job := w.Job(w.Large)
			runs := [...]func() float64{timer(b, job, 1), timer(b, job, 2)}
			var best [len(runs)]float64
			for b.Loop() {
				for i, run := range runs {
					best[i] = max(best[i], run())
				}
			}
			b.ReportMetric(best[0], "Mwi/s")
			b.ReportMetric(best[1]/best[0], "x-on-two")
			logSpeeds += math.Log(best[0])
			logGains += math.Log(best[1] / best[0])
			count++
		})
	}
	b.Run("mean", func(b *testing.B) {
		b.ReportMetric(math.Exp(logSpeeds/max(count, 1)), "Mwi/s")
		b.ReportMetric(math.Exp(logGains/max(count, 1)), "x-on-two")
	})
}

// timer loads a job and runs it once. It returns a function that runs it again, and gives its speed.
func timer(b *testing.B, job *kernels.Job, n int) func() float64 {
	l, err := job.Load(b.Context(), open(b, "rtx3090", workers(n)), quiet)
	check(b, err)
	run := func() float64 {
		result, err := l.Run(b.Context())
		check(b, err)
		var instructions uint64
		for _, launch := range result.Launches {
			instructions += launch.WarpInstructions
		}
		return float64(instructions) / result.Elapsed.Seconds() / 1e6
	}
	run()
	return run
}
