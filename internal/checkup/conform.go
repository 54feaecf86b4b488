package checkup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/doorbell/doorbell/conformance"
	"github.com/doorbell/doorbell/conformance/kernels"
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/hw/recording"
	"github.com/doorbell/doorbell/sim"
)

// A batch is some cases of one conformance property.
type batch struct {
	property      string
	checks        int // 0 means the property's own number.
	shard, shards int
	recorded      bool
	// seed keeps a long batch from repeating the cases that the tests already hold to a card's results.
	seed uint64
}

func (w *worker) laws(ctx context.Context) error {
	return w.conform(ctx, maxFailedBatches, batch{property: "laws"})
}

// recordedConformance makes recordings that are small enough to commit. There are many, because one
// race between atomics is enough to keep a card's recording from replaying.
func (w *worker) recordedConformance(ctx context.Context) error {
	batches := []batch{
		{property: "plans", checks: 6, recorded: true},
		{property: "schedules", checks: 18, recorded: true},
	}
	for shard := range 4 {
		batches = append(batches, batch{property: "instructions", shard: shard, shards: 80, recorded: true})
	}
	for shard := range 16 {
		batches = append(batches, batch{property: "kernels", shard: shard, shards: 16, recorded: true})
	}
	return w.conform(ctx, maxFailedBatches, batches...)
}

func (w *worker) randomConformance(ctx context.Context) error {
	batches := []batch{{property: "textures", checks: 1200, seed: 1}, {property: "plans"}, {property: "schedules"}}
	return w.conform(ctx, maxFailedBatches, batches...)
}

func (w *worker) textureRules(ctx context.Context) error {
	return w.conform(ctx, 1, batch{property: "textures", checks: conformance.TextureRules(), recorded: true})
}

// clusterRules runs each generator of tensor copies and clusters many times, and then records the first cases.
func (w *worker) clusterRules(ctx context.Context) error {
	const casesEach, recordedEach = 40, 3
	kinds := len(kernels.ForClusters(w.GPU.Arch))
	if kinds == 0 {
		return w.conform(ctx, 1)
	}
	return w.conform(ctx, 1,
		batch{property: "clusters", checks: casesEach * kinds, seed: 1},
		batch{property: "clusters", checks: recordedEach * kinds, recorded: true})
}

// maxFailedBatches ends a step early, since one bug fails many batches.
const maxFailedBatches = 4

// conform goes on after any number of mismatches, since they leave the card as it was.
func (w *worker) conform(ctx context.Context, mostFailures int, batches ...batch) error {
	var failures []error
	var err error
	cases, failed := 0, 0
	for _, b := range batches {
		var result conformance.PropertyResult
		var wrong mismatches
		result, err = w.runBatch(ctx, b, &wrong)
		cases += result.Cases
		if len(result.Failures) > 0 {
			summary, _, _ := strings.Cut(result.Failures[0].String(), "\n")
			failures = append(failures, failure{fmt.Errorf("%s, %s", b.property, summary)})
		}
		if len(result.Failures) > len(wrong.list) {
			failed++
		}
		if err != nil || failed == mostFailures {
			break
		}
	}
	w.printf("%d cases", cases)
	return errors.Join(errors.Join(failures...), err)
}

// mismatches are the wrong results that a batch has gone on after.
type mismatches struct {
	sync.Mutex
	list []conformance.Failure
}

// mostSavedMismatches keeps one batch from filling the archive.
const mostSavedMismatches = 300

// addMismatch sends the evidence at once, in case the step's time runs out.
func (w *worker) addMismatch(all *mismatches, f conformance.Failure) {
	all.Lock()
	defer all.Unlock()
	if len(all.list) < mostSavedMismatches {
		w.sendSavedCase(&f)
	} else {
		f.Plan = ""
	}
	f.Message, _, _ = strings.Cut(f.Message, "\n")
	all.list = append(all.list, f)
}

func (w *worker) runBatch(ctx context.Context, b batch, wrong *mismatches) (conformance.PropertyResult, error) {
	config := conformance.Config{
		Device: w.Device, Mode: w.Mode,
		Properties: []string{b.property}, Checks: b.checks, Shard: b.shard, Shards: b.shards,
		Seed: b.seed, SaveDir: w.Scratch, Timeout: caseLimit, ShrinkTime: 2 * time.Second,
		Progress:   func(string, int) { w.send(message{}) },
		OnMismatch: func(f conformance.Failure) { w.addMismatch(wrong, f) },
	}
	var record bytes.Buffer
	if b.recorded {
		config.Record = &record
	}
	report, err := conformance.Run(ctx, config)
	if report == nil {
		return conformance.PropertyResult{}, err
	}
	result := report.Properties[0]
	for i := range result.Failures {
		w.sendSavedCase(&result.Failures[i])
	}
	result.Failures = append(result.Failures, wrong.list...)
	w.send(message{Property: &result})
	if b.recorded && err == nil {
		var spoilt error
		if len(result.Failures) > 0 {
			spoilt = errors.New("a case failed")
		}
		name := fmt.Sprintf("%s%s-%d.dbrec", recordingPrefix(w.GPU, w.Hardware), b.property, b.shard)
		w.sendRecording(ctx, name, record.Bytes(), spoilt)
	}
	return result, err
}

// sendSavedCase moves the folder of a failed case into the archive.
func (w *worker) sendSavedCase(f *conformance.Failure) {
	if f.Plan == "" {
		return
	}
	dir := filepath.Dir(f.Plan)
	defer os.RemoveAll(dir)
	kept := path.Join("failures", filepath.Base(dir))
	entries, err := os.ReadDir(dir)
	for _, e := range entries {
		data, readErr := os.ReadFile(filepath.Join(dir, e.Name()))
		err = errors.Join(err, readErr)
		w.send(message{File: &file{path.Join(kept, e.Name()), data}})
	}
	f.Plan = path.Join(kept, filepath.Base(f.Plan))
	if err != nil {
		f.Message += fmt.Sprintf("\nthe saved case could not be read: %v", err)
	}
}

var notAlphanumeric = regexp.MustCompile(`[^a-z0-9]+`)

// recordingPrefix keeps the recordings of different cards apart in one folder of test data.
func recordingPrefix(gpu hw.GPU, hardware bool) string {
	name := strings.NewReplacer("nvidia", "", "geforce", "").Replace(strings.ToLower(gpu.Name))
	if !hardware {
		name = "simulated " + name
	}
	return strings.TrimPrefix(notAlphanumeric.ReplaceAllString(name+" ", "-"), "-")
}

// sendRecording first replays the recording as the test data's test does, unless the run itself went wrong.
func (w *worker) sendRecording(ctx context.Context, name string, data []byte, spoilt error) {
	if spoilt == nil {
		spoilt = replay(ctx, data)
	}
	if ctx.Err() != nil {
		return // Nothing is known of it.
	}
	r := &recorded{Name: name, Data: data}
	if spoilt != nil {
		r.Mismatch = spoilt.Error()
	}
	w.send(message{Recording: r})
}

func replay(ctx context.Context, data []byte) error {
	rec, err := recording.Open(bytes.NewReader(data))
	if err != nil {
		return err
	}
	simulator, err := sim.Open(sim.Options{GPU: &rec.GPU, Mode: sim.Fast})
	if err != nil {
		return err
	}
	defer simulator.Close()
	ctx, cancel := limitCase(ctx)
	defer cancel()
	summary, err := rec.Replay(ctx, simulator, nil)
	if err == nil && (summary.Comparisons == 0 || summary.ResultBytes == 0) {
		return errors.New("it has no results to compare")
	}
	return err
}
