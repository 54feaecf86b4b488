package plan_test

import (
	"testing"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/plantest"
	"github.com/doorbell/doorbell/plan"
)

func TestAPlanTakesOnlyTheModulesPlaceFromAClosedOne(t *testing.T) {
	device := plantest.Must(doorbell.Open("sim"))
	defer device.Close()
	type places struct{ counter, out hw.VA }
	start := func(launches int) (*plan.Plan, places) {
		b := plan.New(kernels)
		counter, out := b.Global("counter"), b.HostBuffer("out", 4)
		for range launches {
			b.Launch("nothing", oneThread)
		}
		b.Launch("globals", oneThread, out.Arg())
		p := compile(t, b, device.Raw(), plan.Options{})
		run(t, p)
		got := make([]int32, 1)
		plantest.Check(t, p.Read(t.Context(), counter, plan.AsBytes(got)))
		if got[0] != 6 {
			t.Errorf("a variable that starts as 5 is %d after one increment", got[0])
		}
		return p, places{p.Address(counter), p.Address(out)}
	}
	first, firstAt := start(0)
	_, besideAt := start(0)
	if besideAt.counter == firstAt.counter {
		t.Error("two open plans share a variable")
	}
	plantest.Check(t, first.Close())
	// The longer plan's commands do not fit where the first one's were, so its code moves.
	for _, launches := range []int{0, 3000} {
		next, at := start(launches)
		if at.counter != firstAt.counter || at.out == firstAt.out {
			t.Errorf("the first plan was at %+v, and the next at %+v", firstAt, at)
		}
		plantest.Check(t, next.Close())
	}
}
