package checkup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/hw/recording"
	"github.com/doorbell/doorbell/internal/probe"
)

// Probe runs only the probe, with no deadline, and keeps its report, logs and recordings in a new folder.
// Fault adds the rung that faults on purpose. If the device does not open for a known reason, no folder is left.
func Probe(ctx context.Context, opts Options, dir string, fault bool) (*Report, error) {
	v, err := newVisit(opts)
	if err != nil {
		return nil, err
	}
	if err := os.Mkdir(dir, 0o777); err != nil {
		return nil, err
	}
	v.store = &folder{dir: dir}
	err = v.conduct(ctx, func(ctx context.Context) {
		v.survey(ctx)
		v.climb(ctx, &probe.Ladder{Fault: fault}, 0)
	})
	if v.report.barred() {
		return nil, errors.Join(errors.New(v.report.obstacle.String()), os.RemoveAll(dir))
	}
	return v.report, err
}

// probeInTime shares the time between the probe and what follows it. Without the basic rungs only
// libcuda can do anything, so they may take all that it does not need. The other rungs get half.
func (v *visit) probeInTime(ctx context.Context) {
	left := v.timeLeft()
	var kept time.Duration
	if v.report.LibCUDA != nil {
		kept = left / 3
	}
	v.climb(ctx, &probe.Ladder{Until: time.Now().Add(left / 2), BasicOnly: !v.wants(probeName)}, kept)
}

// climb runs the ladder, and leaves the time that is kept for later steps.
func (v *visit) climb(ctx context.Context, ladder *probe.Ladder, kept time.Duration) {
	if v.report.barred() {
		return
	}
	ladder.Switches = v.report.Switches
	ladder.RungTime = v.TrialLimit
	ladder.LogPrefix = v.store.locate("logs/", "rung")
	ladder.RecordingPrefix = v.store.locate(recordingPrefix(v.report.gpu, v.report.Hardware), "rung")
	ladder.Changed = func() {
		v.report.Rungs, v.report.Switches = ladder.Results, ladder.Switches
		v.save()
	}
	ladder.Done = v.printRung
	ladder.Try = func(ctx context.Context, t probe.Trial, until time.Time) probe.Evidence {
		v.report.Rungs = ladder.Results
		if !until.IsZero() {
			return v.try(ctx, t, time.Until(until))
		}
		return v.try(ctx, t, v.timeLeft()-kept)
	}
	v.report.usable = ladder.Climb(ctx)
	ladder.Changed()
}

func (v *visit) try(ctx context.Context, t probe.Trial, left time.Duration) probe.Evidence {
	if left <= 0 {
		return probe.Evidence{Outcome: probe.Unfinished, Output: "it was not started"}
	}
	// The trial's own limit comes first, so that running into it is a failure and not a lack of time.
	full := v.TrialLimit + v.grace/2
	evidence := v.supervise(ctx, assignment{
		task:     task{Step: trialTask, Limit: min(full, left), Trial: t, TrialLimit: v.TrialLimit},
		switches: t.Switches, logName: t.Log, quiet: true,
	})
	if evidence.Outcome == probe.Unfinished && left >= full && ctx.Err() == nil {
		evidence.Outcome = probe.Failed
	}
	return evidence
}

func (v *visit) printRung(r probe.Result) {
	if len(r.Attempts) == 0 {
		return
	}
	fmt.Fprintf(v.Progress, "%2d  %-10s  %s\n", r.Rung, r.Outcome, r.Name)
	for i, a := range r.Attempts {
		if i > 0 && a.Passed && (a.Recording != "" || r.Attempts[i-1].Passed) {
			continue // It is the recorded run of what has been shown.
		}
		if i > 0 {
			fmt.Fprintf(v.Progress, "      again, with switches %q and variant %q:\n", a.Switches, a.Variant)
		}
		v.printIndented(a.Output, a.Passed)
		if a.Passed {
			continue
		}
		for _, call := range a.Refused {
			v.printIndented("the driver refused "+call, false)
		}
		for _, line := range a.KernelLog {
			v.printIndented("the kernel logged: "+line, false)
		}
	}
}

// trial runs one trial of the probe.
func (w *worker) trial(ctx context.Context) error {
	opened := false
	setting := probe.Setting{
		Limit: w.TrialLimit, Notes: w.output(),
		Origin: recording.Origin{Tool: "doorbell checkup " + w.Version, Device: w.Device},
		Open: func() (hw.Device, error) {
			device, err := w.open(w.Mode, w.log())
			opened = err == nil
			return device, err
		},
	}
	var record bytes.Buffer
	if w.Trial.Recording != "" {
		setting.Record = &record
	}
	err := w.Trial.Run(ctx, setting)
	if setting.Record != nil && opened {
		w.sendRecording(ctx, w.Trial.Recording, record.Bytes(), err)
	}
	return err
}
