package witness

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/gob"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/programs"
	"github.com/doorbell/doorbell/sim"
)

var report = flag.String("report", "", "the report.json of a checkup on an H100, whose results become the test's")

// Each file has the results of one checkup. The first came through both libcuda and doorbell.
const (
	sampledResults = "testdata/h100.gob.zst"
	h100Results    = "testdata/h100-precedents.gob.zst"
)

// A result is a case, and the start of the digest of what a card left in its buffers.
type result struct {
	programs.Rerun
	Digest [4]byte
}

func TestTheSimulatorGivesAnH100sBits(t *testing.T) {
	if *report != "" {
		keepResults(t)
	}
	results := slices.Concat(readResults(t, sampledResults), readResults(t, h100Results))
	// The named rules come early, and then one example of each form.
	const everyForm, fewForms = 900, 40
	if len(results) < fewForms {
		t.Fatalf("there are only %d results", len(results))
	}
	if testing.Short() {
		results = results[:fewForms]
	} else if os.Getenv("DOORBELL_LONG") == "" {
		results = results[:min(everyForm, len(results))]
	}
	simulator := must(sim.Open(sim.Options{GPU: new(gpuOf(hw.SM90)), Mode: sim.Fast}))
	defer simulator.Close()
	for _, r := range results {
		got := must(must(r.Case()).Run(t.Context(), simulator, false, nil))
		if digest := sha256.Sum256(slices.Concat(got[0]...)); [4]byte(digest[:]) != r.Digest {
			_, body, _ := strings.Cut(r.Source, "// body")
			body, _, _ = strings.Cut(body, "// end of body")
			t.Errorf("the card gave other bits for:\n%s", cmp.Or(body, r.Source))
		}
	}
	t.Logf("%d results", len(results))
}

func readResults(t *testing.T, path string) (results []result) {
	unpacked := must(zstd.NewReader(bytes.NewReader(must(os.ReadFile(path)))))
	defer unpacked.Close()
	if err := gob.NewDecoder(unpacked).Decode(&results); err != nil {
		t.Fatal(err)
	}
	return results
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
			c := must(e.build())
			if c.Subject == nil || seen.Doorbell == nil {
				continue
			}
			if seen.LibCUDA != nil && seen.LibCUDA.Digest != seen.Doorbell.Digest {
				continue
			}
			if c.Subject.String() != seen.Instruction {
				t.Fatalf("%s is %v here, and %s in the report", e.name, c.Subject, seen.Instruction)
			}
			var digest []byte
			if _, err := fmt.Sscanf(seen.Doorbell.Digest, "%x", &digest); err == nil {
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
