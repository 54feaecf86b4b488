package conformance

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"

	"github.com/doorbell/doorbell/internal/testcase"
)

func TestTheFirstFailuresAreReportedWhicheverSessionIsFaster(t *testing.T) {
	all := sessions{testSession(t)}
	defer all.close()
	all[0].Parallel = 4
	// Case 0 ends only when the other sessions have found more failures than are kept.
	var others sync.WaitGroup
	others.Add(maxFailures)
	p := property{name: "test", cases: count(1000), endless: true}
	p.check = func(_ context.Context, _ *session, index int, _ *testcase.Case) error {
		switch {
		case index == 0:
			others.Wait()
		case index < 9:
			return nil
		case index < 12:
			others.Done()
		}
		return errors.New("broken")
	}
	result, err := all.runProperty(t.Context(), p, 0)
	var failed []int
	for _, f := range result.Failures {
		failed = append(failed, f.Case)
	}
	if err != nil || !slices.Equal(failed, []int{0, 9, 10}) {
		t.Errorf("cases %v failed, with the error %v", failed, err)
	}
}

func TestACardTakesOneCaseAtATime(t *testing.T) {
	all := sessions{testSession(t)}
	all[0].Parallel, all[0].report.Hardware = 4, true
	pass := func(context.Context, *session, int, *testcase.Case) error { return nil }
	result, err := all.runProperty(t.Context(), property{cases: count(8), endless: true, check: pass}, 0)
	if err != nil || result.Cases != 8 || len(all) != 1 {
		t.Errorf("%d sessions ran %d cases, with the error %v", len(all), result.Cases, err)
	}
}
