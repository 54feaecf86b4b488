package probe

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/nvdev"
	"github.com/doorbell/doorbell/sim"
	"github.com/doorbell/doorbell/sim/driver"
)

// runHere runs a trial in this process, on a small card behind the simulated driver.
// The backend gets the given switches, whatever the trial believes.
func runHere(ctx context.Context, t Trial, card, switches string) (string, error) {
	var notes strings.Builder
	setting := Setting{Limit: 10 * time.Minute, Notes: &notes}
	if t.Recording != "" {
		setting.Record = io.Discard
	}
	setting.Open = func() (hw.Device, error) {
		model, err := sim.LoadModel(card)
		if err != nil {
			return nil, err
		}
		model.GPCs = 2
		model.TPCsPerGPC = 2
		model.SMs = 6
		kernel, err := driver.New(driver.Config{Sim: sim.Options{Model: model, Mode: sim.Fast}})
		if err != nil {
			return nil, err
		}
		parsed, err := nvdev.ParseSwitches(switches)
		if err != nil {
			return nil, err
		}
		return nvdev.Open(nvdev.Options{System: kernel.System(), Switches: parsed})
	}
	err := t.Run(ctx, setting)
	return notes.String(), err
}

// Nothing may reach a card that has not passed here.
func TestEveryTrialPassesOnTheSimulator(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a few seconds")
	}
	for _, r := range rungs {
		trials := (&Ladder{}).trials(r)
		if r.recorded {
			trials = append(trials, Trial{Rung: r.number, Recording: "yes"})
		}
		for _, trial := range trials {
			if output, err := runHere(t.Context(), trial, "h100", trial.Switches); err != nil {
				t.Errorf("%+v: %s%v", trial, output, err)
			}
		}
	}
}

// The backend falls back silently when the driver refuses these, just as it does under the switch.
func TestSilentFallbacksFailTheirRungs(t *testing.T) {
	for _, c := range []struct {
		rung           int
		switches, want string
	}{{8, "no-copy-engine", "no engine of its own"}, {9, "no-events", "event never fired"}} {
		_, err := runHere(t.Context(), Trial{Rung: c.rung}, "rtx3090", c.switches)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("rung %d: got %v, want %q", c.rung, err, c.want)
		}
	}
}

// climb gives each rung's number, outcome and number of attempts.
func climb(ctx context.Context, l *Ladder, outcome func(Trial) Outcome) (summary string, usable bool) {
	var seen []string
	l.Try = func(_ context.Context, t Trial, _ time.Time) Evidence { return Evidence{Outcome: outcome(t)} }
	l.Changed = func() {}
	l.Done = func(r Result) {
		if r.Outcome != Skipped {
			seen = append(seen, fmt.Sprintf("%d:%s*%d", r.Rung, r.Outcome, len(r.Attempts)))
		}
	}
	usable = l.Climb(ctx)
	return strings.Join(seen, " "), usable
}

func failing(fails func(Trial) bool) func(Trial) Outcome {
	return func(t Trial) Outcome {
		if fails(t) {
			return Failed
		}
		return Passed
	}
}

func TestFallbacks(t *testing.T) {
	ladder := &Ladder{Switches: "hmm"}
	got, usable := climb(t.Context(), ladder, failing(func(t Trial) bool {
		return t.Rung >= 2 && !strings.Contains(t.Switches, "host-ring") || t.Rung == 4 && t.Variant == "" || t.Rung == 9
	}))
	want := "1:passed*1 2:fallback*3 3:passed*2 4:fallback*3 5:passed*2 6:passed*2 7:passed*1 8:passed*1 9:failed*3 " +
		"10:passed*2 12:passed*2 13:passed*2 14:passed*1 15:passed*1"
	if diff := cmp.Diff(want, got); diff != "" || !usable || ladder.Switches != "hmm,host-ring" {
		t.Error(diff, usable, ladder.Switches)
	}
}

func TestABasicRungStopsTheLadder(t *testing.T) {
	deaf := failing(func(t Trial) bool { return t.Rung >= 2 })
	if got, usable := climb(t.Context(), &Ladder{}, deaf); got != "1:passed*1 2:failed*4" || usable {
		t.Error(got, usable)
	}
	slow := func(t Trial) Outcome { time.Sleep(time.Millisecond); return deaf(t) }
	if got, _ := climb(t.Context(), &Ladder{RungTime: time.Nanosecond}, slow); got != "1:passed*1 2:failed*1" {
		t.Error(got)
	}
	if got, usable := climb(t.Context(), &Ladder{}, func(Trial) Outcome { return Unfinished }); usable {
		t.Error(got, usable)
	}
}

func TestLateLaddersClimbOnlyTheBasicRungs(t *testing.T) {
	got, usable := climb(t.Context(), &Ladder{Until: time.Now().Add(-time.Second)}, func(Trial) Outcome { return Passed })
	if !strings.HasPrefix(got, "1:passed*1 2:passed*1 3:passed*2 4:unfinished*0") || !usable {
		t.Error(got, usable)
	}
}

func TestTheLogNamesRefusedAndPendingCalls(t *testing.T) {
	refused, pending := readLog([]byte(`{"call":"a"}
{"call":"a","result":"ok"}
{"call":"b"}
{"call":"b","result":"NV_ERR_NOT_SUPPORTED"}
{"call":"c"}
{"call":"c","res`))
	if !cmp.Equal(refused, []string{"b: NV_ERR_NOT_SUPPORTED"}) || pending != "c" {
		t.Error(refused, pending)
	}
}
