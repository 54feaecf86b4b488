package conformance

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAMismatchIsSavedAndOnlyAFaultEndsTheCases(t *testing.T) {
	s := testSession(t)
	var taken []Failure
	s.OnMismatch = func(f Failure) { taken = append(taken, f) }
	wrong := mismatch{errors.New("wrong"), map[string][]byte{caseFile: nil, "results.got": []byte("bits")}}
	if err := s.settle("textures", 7, wrong); err != nil || len(taken) != 1 {
		t.Fatalf("settling gave %v, and passed on %v", err, taken)
	}
	saved, err := os.ReadFile(filepath.Join(filepath.Dir(taken[0].Plan), "results.got"))
	if string(saved) != "bits" {
		t.Errorf("the saved results are %q (%v)", saved, err)
	}
	if err := checkTextures(t.Context(), s, 0, nil); err != nil {
		t.Errorf("the case after a mismatch gave %v", err)
	}
	fault := errors.New("a fault")
	if err := s.settle("textures", 8, fault); !errors.Is(err, fault) {
		t.Errorf("a fault became %v", err)
	}
	if err := checkTextures(t.Context(), s, 0, nil); !errors.Is(err, errSkipped) {
		t.Errorf("the case after a fault gave %v", err)
	}
}
