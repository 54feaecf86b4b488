package witness

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/programs"
	"github.com/doorbell/doorbell/sim"
)

var report = flag.String("report", "", "the report.json of a checkup on an H100, whose results become the test's")

const h100Results = "testdata/h100.gob.zst"

// A result is a case, and the start of the digest of what a card left in its buffers.
type result struct {
	programs.Rerun
	Digest [4]byte
}

func TestTheSimulatorGivesAnH100sBits(t *testing.T) {
	if *report != "" {
		keepResults(t)
	}
	var results []result
	unpacked := must(zstd.NewReader(bytes.NewReader(must(os.ReadFile(h100Results)))))
	defer unpacked.Close()
	if err := gob.NewDecoder(unpacked).Decode(&results); err != nil {
		t.Fatal(err)
	}
	// The named rules come first, and then one example of each form.
	const everyForm, fewForms = 700, 40
	if len(results) < fewForms {
		t.Fatalf("there are only %d results", len(results))
	}
	modes := []sim.Mode{sim.Fast}
	switch {
	case os.Getenv("DOORBELL_LONG") != "":
		modes = append(modes, sim.Checked)
	case testing.Short():
		results = results[:fewForms]
	default:
		results = results[:min(everyForm, len(results))]
	}
	for _, mode := range modes {
		simulator := must(sim.Open(sim.Options{GPU: new(gpuOf(hw.SM90)), Mode: mode}))
		defer simulator.Close()
		for _, r := range results {
			got := must(must(r.Case()).Run(t.Context(), simulator, false, nil))
			if digest := sha256.Sum256(slices.Concat(got[0]...)); [4]byte(digest[:]) != r.Digest {
				t.Errorf("%v mode gives other bits than the card for:\n%s", mode, r.Source)
			}
		}
	}
	t.Logf("%d results", len(results))
}

// keepResults must run at the commit that the checkup was built from, since a report names its cases.
func keepResults(t *testing.T) {
	var found struct {
		Hardware    bool
		Forms, MUFU []Comparison
	}
	if err := json.Unmarshal(must(os.ReadFile(*report)), &found); err != nil || !found.Hardware {
		t.Fatalf("this is no report from a card: %v", err)
	}
	byName := map[string]Comparison{}
	for _, c := range slices.Concat(found.Forms, found.MUFU) {
		byName[c.Name] = c
	}
	simulator := must(sim.Open(sim.Options{GPU: new(gpuOf(hw.SM90)), Mode: sim.Fast}))
	defer simulator.Close()
	var results []result
	for _, suite := range []Suite{Forms, Sweeps} {
		for e := range suite.exercises(hw.SM90, simulator) {
			seen := byName[e.name]
			// A result counts only if both ways to the card gave it.
			if seen.LibCUDA == nil || seen.Doorbell == nil || seen.LibCUDA.Digest != seen.Doorbell.Digest {
				continue
			}
			c := must(e.build())
			if c.Subject == nil || c.Subject.String() != seen.Instruction {
				t.Fatalf("%s is %v here, and %s in the report", e.name, c.Subject, seen.Instruction)
			}
			var digest []byte
			if _, err := fmt.Sscanf(seen.LibCUDA.Digest, "%x", &digest); err == nil {
				results = append(results, result{programs.RerunOf(c), [4]byte(digest)})
			}
		}
	}
	writeResults(t, results)
}

func writeResults(t *testing.T, results []result) {
	var plain bytes.Buffer
	if err := gob.NewEncoder(&plain).Encode(results); err != nil {
		t.Fatal(err)
	}
	packer := must(zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBestCompression)))
	if err := os.WriteFile(h100Results, packer.EncodeAll(plain.Bytes(), nil), 0o600); err != nil {
		t.Fatal(err)
	}
}
