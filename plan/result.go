package plan

import (
	"errors"
	"time"

	"github.com/doorbell/doorbell/hw"
)

// A Result describes one run.
type Result struct {
	// Elapsed is host time from the first submission to the last completion.
	Elapsed time.Duration
	// Launches are in the order that they were added. After a fault, those that never started are left out.
	Launches []LaunchResult
	// Findings are the simulator's findings and warnings, and last the fault that stopped the run.
	Findings []*hw.Fault
	// Spans are the steps that completed, queue by queue, as [Options.Profile] timed them.
	Spans []Span
	// Kernels count cycles and stalls by instruction, in the simulator's timed mode.
	Kernels []hw.KernelProfile
}

// A LaunchResult describes one launch of a run.
type LaunchResult struct {
	Kernel string
	// WarpInstructions comes from the simulator, and Cycles from its timed mode.
	WarpInstructions, Cycles uint64
	// Time is on the GPU's clock. It comes from the timed mode, or else from [Options.Profile].
	Time time.Duration
	// Start and End are readings of [hw.Device.Now]'s clock, taken by [Options.Profile].
	Start, End time.Duration
	// Profile says where the cycles went, in the simulator's timed mode.
	Profile *hw.LaunchProfile
}

// A tally fills in the Result of one run.
type tally struct {
	*Plan
	result     *Result
	started    []bool // by ordinal
	unfinished string // a kernel that was still running when the run was given up
	earlier    int    // findings that the device had made before the run
	stop       func()
}

func (p *Plan) newTally(result *Result) *tally {
	t := &tally{Plan: p, result: result, started: make([]bool, len(p.issued))}
	result.Launches = make([]LaunchResult, len(p.issued))
	for i := range result.Launches {
		result.Launches[i].Kernel = p.launchAt(uint32(i)).Kernel.Name
	}
	if p.inspector != nil {
		t.earlier = len(p.inspector.Report().History)
		t.stop = p.inspector.Follow(hw.Range{Base: p.qmdTable.Base, Size: uint64(len(p.issued)) * p.qmdStride()}, t.count)
	}
	return t
}

func (t *tally) count(stats *hw.LaunchStats) {
	i := uint64(stats.QMD-t.qmdTable.Base) / t.qmdStride()
	l := &t.result.Launches[i]
	l.WarpInstructions, l.Cycles, l.Time, l.Profile, t.started[i] = stats.WarpInstructions, stats.Cycles, stats.Time, stats.Profile, true
	if stats.Unfinished && t.unfinished == "" {
		t.unfinished = l.Kernel
	}
}

// finish completes the result of a run that ended with err, and returns the run's error.
func (t *tally) finish(err error) error {
	result := t.result
	if t.inspector != nil {
		t.stop()
		report := t.inspector.Report()
		result.Findings, result.Kernels = report.Since(t.earlier), report.Kernels
	}
	var printErr error
	if t.log != nil {
		printErr = t.log.Drain(t.options.Output)
		if err = t.log.Explain(err); err == nil {
			t.log.Rewind()
		}
	}
	if t.options.Profile {
		t.addTimes()
	}
	if err != nil {
		return t.stopped(err)
	}
	for _, finding := range result.Findings {
		if !finding.Kind.Warning() {
			return finding
		}
	}
	return printErr
}

func (t *tally) addTimes() {
	t.result.Spans = t.readSpans()
	for _, s := range t.result.Spans {
		if s.Kind != LaunchSpan {
			continue
		}
		l := &t.result.Launches[s.Launch]
		if l.Start, l.End, t.started[s.Launch] = s.Start, s.End, true; l.Time == 0 {
			l.Time = s.End - s.Start
		}
	}
}

// stopped drops the launches that never started, and makes a fault the last finding.
func (t *tally) stopped(err error) error {
	kept := t.result.Launches[:0]
	for i, l := range t.result.Launches {
		if t.started[i] {
			kept = append(kept, l)
		}
	}
	t.result.Launches = kept
	fault, ok := errors.AsType[*hw.Fault](err)
	if !ok {
		return err
	}
	if fault.Kind == hw.ErrTimeout && fault.Site.Kernel == "" && t.unfinished != "" {
		named := *fault // which is the caller's, as its context's cause
		named.Site.Kernel = t.unfinished
		fault, err = &named, &named
	}
	t.result.Findings = append(t.result.Findings, fault)
	return err
}
