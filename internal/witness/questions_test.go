package witness

import (
	"bytes"
	"testing"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/precedent"
	"github.com/doorbell/doorbell/internal/programs"
	"github.com/doorbell/doorbell/sim"
)

// A question may go to a card only if the checked simulator finds nothing wrong with it.
func TestQuestionsAreCorrectKernels(t *testing.T) {
	simulator := must(sim.Open(sim.Options{Model: must(sim.ModelFor(hw.SM90)), Mode: sim.Checked}))
	defer simulator.Close()
	for _, q := range programs.WarpgroupQuestions(hw.SM90) {
		c := q.Case()
		must(assemble(c))
		after, err := c.Run(t.Context(), simulator, false, nil)
		if err != nil {
			t.Fatalf("%s: %v", q.Name, err)
		}
		// Each product changes its sums, and no warp manages to grow.
		if grows := c.Subject.Op.String() == "USETMAXREG"; bytes.Equal(after[0][0], c.Buffers[0].Data) != grows {
			t.Errorf("%s leaves the wrong state", q.Name)
		}
	}
}

// A question without one would be left out of a checkup.
func TestQuestionsHavePrecedents(t *testing.T) {
	for arch, questions := range map[hw.Arch][]programs.Question{
		hw.SM90:  append(programs.WarpgroupQuestions(hw.SM90), programs.NarrowQuestions(hw.SM90)...),
		hw.SM120: programs.NarrowQuestions(hw.SM120),
	} {
		for _, q := range questions {
			if err := precedent.Check(arch, must(assemble(q.Case())).Kernels()[0].Code()); err != nil {
				t.Errorf("%s: %v", q.Name, err)
			}
		}
	}
}
