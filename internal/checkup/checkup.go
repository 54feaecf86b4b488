// Package checkup learns all that a card can tell us within a deadline, and writes it to one archive.
//
// The process that calls [Run] never drives the GPU. It hands each task to a worker, which is
// another process that calls [Serve], and saves what the worker sends as it arrives. So a hang, a
// crash or a signal loses only the task in hand.
package checkup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/doorbell/doorbell"
	"github.com/doorbell/doorbell/internal/probe"
	"github.com/doorbell/doorbell/nvdev"
)

// Options are what [Run] and [Probe] share.
type Options struct {
	Device string
	// Mode is for a simulated device.
	Mode doorbell.Mode
	// Worker is the command line of a process that calls [Serve].
	Worker []string
	// Version is doorbell's own.
	Version string
	// TrialLimit is how long one trial of the probe may take.
	TrialLimit time.Duration
	// Only names the steps that [Run] takes after the survey. If it is empty, all are taken.
	Only []string
	// Progress takes a few lines for each rung and step, as it ends.
	Progress io.Writer
}

// A visit is one run of [Run] or [Probe].
type visit struct {
	Options
	report  *Report
	store   store
	started time.Time
	// deadline is when the last worker must have been told to stop. It is zero if there is none.
	deadline time.Time
	// grace is how long a worker may outlive its limit, to say what it was waiting for.
	grace time.Duration
	// silenceLimit is how long a worker that reports its progress may go without doing so.
	silenceLimit time.Duration
	kernelLog    *kernelLog // It is nil unless the driver is real and its log can be read.
	card         *os.File   // It holds the GPU open, if that is real.
	// abort ends the visit, if the store fails.
	abort    context.CancelCauseFunc
	storeErr error
}

const (
	longestGrace = 5 * time.Second
	// usualSilenceLimit is longer than the backend waits for an NVSwitch fabric.
	usualSilenceLimit = 45 * time.Second
)

var cardName = regexp.MustCompile(`^nv(?::(\d{1,4}))?$`)

// newVisit refuses a bad device name or switch, before anything has been written.
func newVisit(opts Options) (*visit, error) {
	switches := os.Getenv(nvdev.SwitchesEnv)
	if _, err := nvdev.ParseSwitches(switches); err != nil {
		return nil, fmt.Errorf("$%s: %w", nvdev.SwitchesEnv, err)
	}
	for _, name := range opts.Only {
		if !slices.Contains(StepNames(), name) {
			return nil, fmt.Errorf("no step is called %q; there are %s", name, strings.Join(StepNames(), ", "))
		}
	}
	v := &visit{Options: opts, started: time.Now(), grace: longestGrace, silenceLimit: usualSilenceLimit}
	v.report = &Report{
		Doorbell: opts.Version, Platform: runtime.GOOS + "/" + runtime.GOARCH, Device: opts.Device,
		Started: v.started.UTC().Truncate(time.Second), Only: opts.Only,
		Switches: switches, Rungs: []probe.Result{}, Steps: []StepResult{},
	}
	if match := cardName.FindStringSubmatch(strings.ToLower(opts.Device)); match != nil {
		index, _ := strconv.Atoi(match[1]) // A plain "nv" is the first.
		v.Device = fmt.Sprintf("nv:%d", index)
		return v, nil
	}
	// Any other name that opens is a simulator, so this process may open it.
	backend, err := doorbell.OpenBackend(opts.Device, doorbell.Config{Mode: opts.Mode})
	if err != nil {
		return nil, err
	}
	v.Device = backend.Name
	v.report.gpu = backend.Device.GPU()
	return v, backend.Device.Close()
}

// Run tests a device for at most the given time, and keeps the archive at path complete so far.
// What is wrong with the device is in the report. An error means that the test could not start,
// that the archive could not be written, or that ctx ended.
func Run(ctx context.Context, opts Options, limit time.Duration, path string) (*Report, error) {
	v, err := newVisit(opts)
	if err != nil {
		return nil, err
	}
	return v.checkUp(ctx, limit, path)
}

func (v *visit) checkUp(ctx context.Context, limit time.Duration, path string) (*Report, error) {
	archive, err := newArchive(path)
	if err != nil {
		return nil, err
	}
	v.store = archive
	v.grace = min(limit/20, longestGrace)
	// The last worker gets one grace to end and one to be killed, and the last save gets a third.
	v.deadline = v.started.Add(limit - 3*v.grace)
	err = v.conduct(ctx, func(ctx context.Context) {
		v.survey(ctx)
		v.meetLibCUDA(ctx)
		v.probeInTime(ctx)
		v.takeSteps(ctx)
	})
	return v.report, errors.Join(err, archive.close())
}

// conduct does work between the first save and the last.
func (v *visit) conduct(parent context.Context, work func(context.Context)) error {
	ctx, abort := context.WithCancelCause(parent)
	defer abort(nil)
	v.abort = abort
	v.save()
	work(ctx)
	v.card.Close()
	v.kernelLog.close()
	v.report.Finished = ctx.Err() == nil
	v.save()
	if v.report.Finished {
		return v.storeErr // A signal that comes now has nothing left to stop.
	}
	return context.Cause(ctx)
}

// save writes down all that is known so far.
func (v *visit) save() {
	v.report.Seconds = seconds(time.Since(v.started))
	v.report.judge()
	v.storeErr = v.store.save(v.report)
	if v.storeErr != nil {
		v.abort(v.storeErr)
	}
}

// timeLeft is how long workers may still run.
func (v *visit) timeLeft() time.Duration {
	if v.deadline.IsZero() {
		return time.Duration(1<<62 - 1)
	}
	return time.Until(v.deadline)
}

func seconds(d time.Duration) float64 { return float64(d.Milliseconds()) / 1000 }
