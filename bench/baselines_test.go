package bench

import (
	"os"
	"regexp"
	"testing"

	"github.com/doorbell/doorbell/internal/native"
	"github.com/doorbell/doorbell/internal/native/cudamock"
)

func needOracle(t *testing.T) {
	if os.Getenv("DOORBELL_ORACLE") != "1" {
		t.Skip("needs gcc; set DOORBELL_ORACLE=1")
	}
}

// The C loops are a second opinion on the Go references, and the other way round.
func TestOracleBaselinesAgreeWithReferences(t *testing.T) {
	needOracle(t)
	var shop native.Workshop
	defer shop.Close()
	todo := benchmarks(regexp.MustCompile("^(kernel|heldout)/.*/small"))
	found, notes := buildBaselines(t.Context(), &shop, nil, todo)
	if len(found) == 0 || found[0].name != cLoop {
		t.Fatal(notes)
	}
	t.Log(notes)
	for _, b := range todo {
		for _, peer := range found {
			if !peer.covers(b) || peer.name == oclgrind && b.workload.Name != "saxpy" {
				continue
			}
			if res, err := peer.measure(t.Context(), b, Options{Samples: 1}); err != nil || res.NS <= 0 {
				t.Errorf("%s on %s took %v ns: %v", b.name, peer.name, res.NS, err)
			}
		}
	}
}

func TestOnlyWantedBaselinesAreMissed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for filter, missed := range map[string]int{"^semaphore": 0, "dot/small": 1, "saxpy/small": 3} {
		r, err := Run(t.Context(), Options{Targets: []Target{fastSim}, Filter: regexp.MustCompile(filter), Baselines: true})
		if err != nil {
			t.Fatal(err)
		}
		if len(r.Results) != 1 || len(r.Notes) != missed {
			t.Errorf("%s has %d results and the notes %q, want 1 and %d notes", filter, len(r.Results), r.Notes, missed)
		}
	}
}

func TestLibCUDACoversItsBenchmarks(t *testing.T) {
	base := libcuda("nv:0")
	var err error
	base.program, err = native.CUDA(cudamock.Card{}.Start(t))
	if err != nil {
		t.Fatal(err)
	}
	for _, b := range benchmarks(regexp.MustCompile(`^(open|submit|roundtrip|chain)$|(copy/.*|sgemm|sort)/small`)) {
		res, err := base.measure(t.Context(), b, Options{Samples: 1})
		if err != nil || res.NS <= 0 || len(res.Samples) != 1 {
			t.Errorf("%s: %+v, %v", b.name, res, err)
		}
	}
}
