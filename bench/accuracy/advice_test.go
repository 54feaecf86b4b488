package accuracy

import (
	"testing"

	"github.com/doorbell/doorbell/plan"
	"github.com/doorbell/doorbell/plan/profile"
	"github.com/doorbell/doorbell/sim"
)

// L1 hides the scattered sectors of the second kernel from L2, so its loss shows only in DRAM's pages.
func TestAdviceTellsColumnsFromRows(t *testing.T) {
	if testing.Short() {
		t.Skip("times two launches that overflow L2")
	}
	for kernel, want := range map[string]string{"add_by_rows": "", "add_by_columns": "uncoalesced"} {
		if got := causes(t, add(kernel, 2048)); got != want {
			t.Errorf("%s: got %q, want %q", kernel, got, want)
		}
	}
}

func TestAdviceFollowsTheCause(t *testing.T) {
	const threads = 28 * 1024
	out := array(4 * threads)
	gather := func(shape plan.Shape) launcher {
		return launch("gather_rows", shape, out, array(64<<20), i32(1<<19), i32(32))
	}
	tests := []struct {
		name   string
		launch launcher
		want   string
	}{
		{"bins in local memory", launch("local_bins", plan.Cover(threads, 256), out, i32(32)), "local-memory"},
		{"a loop in registers", launch("constant_lookups", plan.Cover(threads, 256), out, i32(1), i32(64)), ""},
		{"two warps on an SM", gather(withShared(plan.Cover(threads, 32), 40<<10)), "low-occupancy"},
		{"a full SM", gather(plan.Cover(threads, 256)), ""},
	}
	for _, test := range tests {
		if got := causes(t, test.launch); got != test.want {
			t.Errorf("%s: got %q, want %q", test.name, got, test.want)
		}
	}
}

// causes joins those of a launch's advice on a small card.
func causes(t *testing.T, launch launcher) (all string) {
	t.Helper()
	model, err := sim.LoadModel("rtx3060")
	if err != nil {
		t.Fatal(err)
	}
	l, err := estimate(t.Context(), Point{Launch: launch}, model)
	if err != nil {
		t.Fatal(err)
	}
	for _, advice := range profile.Summarise(l.Profile, l.Cycles).Advice {
		all += advice.Cause
	}
	return all
}
