package conformance_test

import (
	"strings"
	"testing"

	"github.com/doorbell/doorbell/conformance"
)

func threeShards() map[string]*conformance.Report {
	shards := map[string]*conformance.Report{}
	for i, name := range []string{"a", "b", "c"} {
		shards[name] = &conformance.Report{
			Device: "sim:h100 (fast)", Version: "v1.0.0", Shard: i, Shards: 3, Cases: 5,
			Properties: []conformance.PropertyResult{{Name: "plans", Cases: 5}},
		}
	}
	return shards
}

func TestMergeRefusesWhatIsNotOneWholeRun(t *testing.T) {
	for want, spoil := range map[string]func(*conformance.Report){
		"a and b are both shard 0/3\nno report for 1 of the 3 shards: 1": func(r *conformance.Report) { r.Shard = 0 },

		"the seed is 7 in b, but 0 in a": func(r *conformance.Report) { r.Seed = 7 },
		"the version is v2 in b":         func(r *conformance.Report) { r.Version = "v2" },
		"b does not say which build":     func(r *conformance.Report) { r.Version = "" },
		"the device is nv in b":          func(r *conformance.Report) { r.Device = "nv" },
		"compare with is nv in b":        func(r *conformance.Report) { r.Against = "nv" },
		"the GPU is A10":                 func(r *conformance.Report) { r.GPU = "A10" },
		"a card took part is true":       func(r *conformance.Report) { r.Hardware = true },
		"the length is 9 checks":         func(r *conformance.Report) { r.Checks = 9 },
		"the length is 1m0s":             func(r *conformance.Report) { r.ForSeconds = 60 },
		`is ["laws"] in b`:               func(r *conformance.Report) { r.Properties[0].Name = "laws" },
		`is ["plans (not run)"] in b`:    func(r *conformance.Report) { r.Properties[0].NotRun = "no card" },
		"number of shards is 4 in b":     func(r *conformance.Report) { r.Shards = 4 },
		"b is from a run that was inter": func(r *conformance.Report) { r.Interrupted = true },
		"b is not the report of a shard": func(r *conformance.Report) { *r = conformance.Report{} },
		"b has totals":                   func(r *conformance.Report) { r.Disagreements = 1 },
	} {
		shards := threeShards()
		spoil(shards["b"])
		if _, err := conformance.Merge(shards); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestMergeKeepsEveryFailure(t *testing.T) {
	shards := threeShards()
	for name, number := range map[string]int{"a": 9, "c": 2} {
		shards[name].Properties[0].Failures = []conformance.Failure{{Case: number}}
		shards[name].Disagreements = 1
	}
	merged, err := conformance.Merge(shards)
	if err != nil || merged.Cases != 15 || merged.Disagreements != 2 || merged.Properties[0].Failures[0].Case != 2 {
		t.Errorf("got %+v, %v", merged, err)
	}
}
