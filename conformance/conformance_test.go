package conformance_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/conformance"
)

func conform(t *testing.T, config conformance.Config) *conformance.Report {
	t.Helper()
	config.SaveDir = t.ArtifactDir()
	config.ShrinkTime = 10 * time.Second
	report, err := conformance.Run(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	if err := report.WriteText(&text); err != nil {
		t.Fatal(err)
	}
	t.Log(&text)
	if report.Disagreements > 0 {
		t.Error("the devices disagree; go test -artifacts keeps the saved cases")
	}
	return report
}

var (
	generated = []string{"plans", "schedules", "hazards", "instructions"}
	models    = []string{"rtx3090", "a100", "rtx4090", "h100", "rtx5090"}
)

// TestProperties runs in full on $DOORBELL_DEVICE if that is set, and otherwise briefly on every architecture.
func TestProperties(t *testing.T) {
	if device := os.Getenv(doorbell.DeviceEnv); device != "" {
		conform(t, conformance.Config{Device: device, Mode: doorbell.Mode(os.Getenv(doorbell.ModeEnv))})
		return
	}
	for i, model := range models {
		if testing.Short() && i > 0 {
			break
		}
		t.Run(model, func(t *testing.T) {
			conform(t, conformance.Config{
				Device: "sim:" + model, Checks: 10, Seed: uint64(i), Properties: append(generated, "faults"),
			})
		})
	}
}

func TestAnInterruptedRunKeepsItsCases(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	report, err := conformance.Run(ctx, conformance.Config{
		For: time.Hour, Properties: []string{"plans", "schedules"}, SaveDir: t.TempDir(),
		Progress: func(_ string, cases int) {
			if cases == 3 {
				cancel()
			}
		},
	})
	if !errors.Is(err, context.Canceled) || report == nil {
		t.Fatalf("got %+v, %v", report, err)
	}
	var text strings.Builder
	err = report.WriteText(&text)
	if err != nil || !strings.Contains(text.String(), "Interrupted after 3 cases, 0 disagreements") {
		t.Errorf("got %s, %v", &text, err)
	}
}

func TestDriverAgainstSimulator(t *testing.T) {
	if testing.Short() {
		t.Skip("takes seconds")
	}
	report := conform(t, conformance.Config{Device: "nvsim:h100", Checks: 20, Properties: []string{"plans", "faults"}})
	if c := report.Coverage; report.Hardware || c.Spills == 0 || c.MostLaunches <= 4096 {
		t.Errorf("hardware %v, %d spills, at most %d launches: want no card, a spill and a long plan",
			report.Hardware, c.Spills, c.MostLaunches)
	}
}

// TestEveryArchitecture is the seeded run that CI makes.
func TestEveryArchitecture(t *testing.T) {
	if os.Getenv("DOORBELL_LONG") != "1" {
		t.Skip("takes about a minute; set DOORBELL_LONG=1")
	}
	for _, model := range models {
		t.Run(model, func(t *testing.T) {
			c := conform(t, conformance.Config{Device: "nvsim:" + model, Against: "sim:" + model, Seed: 1}).Coverage
			if c.Forms*100 < c.ExecutableForms*95 {
				t.Errorf("covered under 95%% of the forms; missed %q", c.MissedForms)
			}
		})
	}
}

func TestShardsShareTheCases(t *testing.T) {
	config := conformance.Config{Checks: 10, Parallel: 1, Properties: []string{"plans", "schedules", "time"}}
	whole := conform(t, config)
	shards := map[string]*conformance.Report{}
	config.Shards, config.Parallel = 3, 2
	for config.Shard = range config.Shards {
		shards[fmt.Sprint(config.Shard)] = conform(t, config)
	}
	merged, err := conformance.Merge(shards)
	if err != nil {
		t.Fatal(err)
	}
	whole.Merged = 3
	for i, p := range merged.Properties {
		whole.Properties[i].Seconds = p.Seconds
	}
	if whole.Cases != 20 || !reflect.DeepEqual(whole, merged) {
		t.Errorf("the whole run gave\n%+v\nand its shards\n%+v", whole, merged)
	}
}

func TestARunWithNoTimeStillTriesEachProperty(t *testing.T) {
	config := conformance.Config{For: time.Nanosecond, Shard: 1, Shards: 2, Properties: []string{"plans", "schedules"}}
	if cases := conform(t, config).Cases; cases != 2 {
		t.Errorf("two properties had %d cases", cases)
	}
}

func TestBadConfig(t *testing.T) {
	for want, config := range map[string]conformance.Config{
		"no shard 2 of 2":   {Shard: 2, Shards: 2},
		"unknown property":  {Properties: []string{"plan"}},
		"same machine code": {Device: "sim:a100", Against: "sim:h100"},
		"at once":           {Parallel: -1},
		"negative":          {Checks: -1},
	} {
		if _, err := conformance.Run(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestJUnit(t *testing.T) {
	const message = "got <R8> & \"R9\"\nsecond line"
	report := conformance.Report{Properties: []conformance.PropertyResult{
		{Name: "plans", Cases: 2, Failures: []conformance.Failure{{Case: 1, Message: message}}},
		{Name: "time", NotRun: "no card"},
	}}
	var out bytes.Buffer
	var got struct {
		Tests    int    `xml:"tests,attr"`
		Failures int    `xml:"failures,attr"`
		Skipped  int    `xml:"skipped,attr"`
		Text     string `xml:"testcase>failure"`
	}
	if err := cmp.Or(report.WriteJUnit(&out), xml.Unmarshal(out.Bytes(), &got)); err != nil {
		t.Fatal(err)
	}
	if got.Tests != 2 || got.Failures != 1 || got.Skipped != 1 || !strings.Contains(got.Text, message) {
		t.Errorf("read back %+v from\n%s", got, &out)
	}
}

func TestTextures(t *testing.T) {
	for i, device := range []string{"sim:a100", "nvsim:h100", "sim:rtx5090"} {
		if testing.Short() && i > 0 {
			break
		}
		config := conformance.Config{Device: device, Properties: []string{"textures"}, Checks: 60, Seed: uint64(i)}
		if device == "sim:rtx5090" {
			config.Mode = doorbell.Timed
		}
		conform(t, config)
	}
}

func TestClusters(t *testing.T) {
	for i, config := range []conformance.Config{
		{Device: "nvsim:h100", Mode: doorbell.Timed},
		{Device: "sim:rtx5090", Mode: doorbell.Timed},
		{Device: "nvsim:rtx5090", Mode: doorbell.Fast},
	} {
		if testing.Short() && i > 0 {
			break
		}
		config.Properties = []string{"clusters"}
		config.Checks, config.Seed = 36, uint64(i)
		conform(t, config)
	}
}
