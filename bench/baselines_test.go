package bench

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

func needOracle(t *testing.T) {
	if os.Getenv("DOORBELL_ORACLE") != "1" {
		t.Skip("needs gcc and the CUDA tools; set DOORBELL_ORACLE=1")
	}
}

// The C loops are a second opinion on the Go references, and the other way round.
func TestOracleBaselinesAgreeWithReferences(t *testing.T) {
	needOracle(t)
	var r Report
	found, cleanUp, err := baselines(t.Context(), nil, &r)
	if err != nil {
		t.Fatal(err)
	}
	defer cleanUp()
	if len(found) == 0 || found[0].name != cLoop {
		t.Fatal(r.Notes)
	}
	t.Log(r.Notes)
	for _, b := range benchmarks(regexp.MustCompile("^kernel/.*/small")) {
		for _, peer := range found {
			if !peer.covers(b) || peer.name == "Oclgrind" && b.workload.Name != "saxpy" {
				continue
			}
			if res, err := peer.measure(t.Context(), b, Options{Samples: 1}); err != nil || res.NS <= 0 {
				t.Errorf("%s on %s took %v ns: %v", b.name, peer.name, res.NS, err)
			}
		}
	}
}

func TestOracleCUDADeclarations(t *testing.T) {
	needOracle(t)
	object := filepath.Join(t.TempDir(), "cuda.o")
	if out, err := exec.Command("nvcc", "-c", "-include", "cuda.h", "-o", object, "internal/native/src/cuda.c").CombinedOutput(); err != nil {
		t.Errorf("cuda.c disagrees with cuda.h: %v\n%s", err, out)
	}
}
