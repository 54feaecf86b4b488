package kernels_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sim"
)

// runAll runs every workload at one size, on each model and under each of the options.
func runAll(t *testing.T, size func(kernels.Workload) int, options ...sim.Options) {
	models := sim.Models()
	if testing.Short() {
		models = models[:1]
	}
	for _, w := range kernels.All() {
		job := sync.OnceValue(func() *kernels.Job { return w.Job(max(w.Test, size(w))) })
		for _, model := range models {
			t.Run(model.Name+"/"+w.Name, func(t *testing.T) {
				for _, o := range options {
					o.Model = model
					dev, err := sim.Open(o)
					if err != nil {
						t.Fatal(err)
					}
					res, err := job().Run(t.Context(), dev, plan.Options{Exclusive: true})
					if err := errors.Join(err, dev.Close()); err != nil || len(res.Findings) > 0 {
						t.Errorf("%v mode, %d workers: error %v, findings %v", o.Mode, o.Workers, err, res.Findings)
					}
				}
			})
		}
	}
}

func TestCatalogue(t *testing.T) {
	runAll(t, func(w kernels.Workload) int { return w.Test },
		sim.Options{Mode: sim.Fast, Workers: 1}, sim.Options{Mode: sim.Fast, Workers: 3})
}

func TestHeldOutWorkloads(t *testing.T) {
	dev, err := sim.Open(sim.Options{Mode: sim.Checked})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = dev.Close() }()
	for _, w := range kernels.Untuned() {
		res, err := w.Run(t.Context(), dev, w.Test, plan.Options{})
		if err != nil || len(res.Findings) > 0 {
			t.Errorf("%s: error %v, findings %v", w.Name, err, res.Findings)
		}
	}
}

// The timed sizes reach what small launches do not: the worker pool, and many waves of blocks.
func TestCatalogueAtTimedSizes(t *testing.T) {
	if os.Getenv("DOORBELL_LONG") != "1" {
		t.Skip("takes about a minute; set DOORBELL_LONG=1")
	}
	t.Run("large", func(t *testing.T) {
		runAll(t, func(w kernels.Workload) int { return w.Large }, sim.Options{Mode: sim.Fast, Workers: 3})
	})
	t.Run("small", func(t *testing.T) {
		runAll(t, func(w kernels.Workload) int { return w.Small },
			sim.Options{Mode: sim.Checked, Workers: 3}, sim.Options{Mode: sim.Timed, Workers: 3})
	})
}

// A device that does nothing must fail every workload.
func TestChecksCanFail(t *testing.T) {
	for _, w := range append(kernels.All(), kernels.Untuned()...) {
		var errs []error
		for _, b := range w.Job(w.Test).Buffers {
			untouched := b.Data
			if untouched == nil {
				untouched = bytes.Repeat([]byte{0}, b.Size)
			}
			errs = append(errs, b.CheckPeer(untouched))
		}
		if w.Name != kernels.Empty.Name && !errors.Is(errors.Join(errs...), kernels.ErrMismatch) {
			t.Errorf("%s accepts its inputs as its results", w.Name)
		}
	}
}

func ExampleWorkload_Job() {
	job := kernels.All()[0].Job(1000)
	for _, l := range job.Launches {
		fmt.Println(l.Kernel, l.Shape.Grid, l.Shape.Block)
	}
	// Output: saxpy (4,1,1) (256,1,1)
}
