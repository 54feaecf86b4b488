package sim_test

import (
	"testing"

	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/sim"
)

func TestNoFindingInTheCatalogue(t *testing.T) {
	for i, model := range []string{"rtx3090", "h100"} {
		for _, w := range kernels.All() {
			t.Run(model+"/"+w.Name, func(t *testing.T) {
				d := must(sim.Open(sim.Options{Model: must(sim.LoadModel(model)), Mode: sim.Checked, Seed: uint64(i)}))
				defer d.Close()
				result, err := w.Run(t.Context(), d, w.Test, plan.Options{})
				if err != nil {
					t.Fatal(err)
				}
				for _, f := range result.Findings {
					t.Error(f)
				}
			})
		}
	}
}
