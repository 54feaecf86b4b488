package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan/internal/timeline"
)

const (
	// ringRoom is a number of entries that any idle channel takes without blocking.
	ringRoom = 64
	// closeGrace is how long Close waits for work that a cancelled call left behind.
	closeGrace = 100 * time.Millisecond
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

// Run runs the plan and waits for it. The error is the fault that stopped it,
// or else the first finding that is no warning; the Result is filled in even then.
func (p *Plan) Run(ctx context.Context) (Result, error) {
	var result Result
	err := p.do(ctx, func() error {
		if err := context.Cause(ctx); err != nil {
			return err
		}
		p.reset()
		start := time.Now()
		err := p.execute(ctx)
		result.Elapsed = time.Since(start)
		return p.gather(&result, err)
	})
	return result, err
}

// Progress estimates how much of the run in flight is done, from 0 to 1. It is
// for another goroutine than Run's, and must not be called once Close may have been.
func (p *Plan) Progress() float64 {
	if p.inspector != nil && p.blocks > 0 {
		done, _ := p.inspector.Progress()
		return min(float64(done-min(p.blocksBefore.Load(), done))/p.blocks, 1)
	}
	var done float64
	for i := range p.schedule.submissions {
		done += float64(timeline.Load(p.submissionSlot(i).View) / released)
	}
	return done / float64(len(p.schedule.submissions))
}

func (p *Plan) reset() {
	clear(p.semaphores.View)
	copy(p.qmdTable.View, p.qmds) // the hardware owns some fields, and may have changed them
	if p.inspector == nil {
		return
	}
	done, _ := p.inspector.Progress()
	p.blocksBefore.Store(done)
	for _, b := range p.buffers {
		if b.View != nil {
			p.inspector.HostWrote(b.Range)
		}
	}
}

func (p *Plan) execute(ctx context.Context) error {
	p.running = true
	if err := hw.Together(p.device, func() error { return p.submit(ctx) }); err != nil {
		err = timeline.Cause(ctx, err)
		p.broken = fmt.Errorf("an earlier run was only partly submitted: %w", err)
		return err
	}
	if p.options.Exclusive && p.inspector != nil {
		p.inspector.HostFinished(true)
		defer p.inspector.HostFinished(false)
	}
	return p.settle(ctx)
}

// submit copies the GPFIFO table into the rings. A queue that overflows its
// ring blocks until the others make progress, so it gets a goroutine.
func (p *Plan) submit(ctx context.Context) error {
	errs := make([]error, len(p.queues))
	var long sync.WaitGroup
	// The default queue goes last, because its first release starts the others.
	for i, q := range slices.Backward(p.queues) {
		entries := p.entries[q.start:q.end]
		if i > 0 && len(entries) > ringRoom {
			long.Go(func() { errs[i] = q.channel.Submit(ctx, entries) })
		} else {
			errs[i] = q.channel.Submit(ctx, entries)
		}
	}
	long.Wait()
	return cmp.Or(errs...)
}

// gather fills in result from a run that ended with err, and returns the run's error.
func (p *Plan) gather(result *Result, err error) error {
	var printErr error
	if p.log != nil {
		printErr = p.log.Drain(p.options.Output)
		if err = p.log.Explain(err); err == nil {
			p.log.Rewind()
		}
	}
	result.Launches = make([]LaunchResult, len(p.issued))
	started := make([]bool, len(p.issued))
	for i, l := range p.issued {
		result.Launches[i].Kernel = p.launches[l.index].Kernel.Name
	}
	if p.options.Profile {
		result.Spans = p.readSpans()
		for _, s := range result.Spans {
			if s.Kind == LaunchSpan {
				l := &result.Launches[s.Launch]
				l.Start, l.End, l.Time, started[s.Launch] = s.Start, s.End, s.End-s.Start, true
			}
		}
	}
	if p.inspector != nil {
		report := p.inspector.Report()
		result.Findings, result.Kernels = report.Findings, report.Kernels
		for _, stats := range report.Launches {
			if i := uint64(stats.QMD-p.qmdTable.Base) / p.qmdStride(); i < uint64(len(p.issued)) {
				l := &result.Launches[i]
				l.WarpInstructions, l.Cycles, started[i] = stats.WarpInstructions, stats.Cycles, true
				if stats.Time != 0 {
					l.Time, l.Profile = stats.Time, stats.Profile
				}
			}
		}
	}
	if err != nil {
		kept := result.Launches[:0]
		for i, l := range result.Launches {
			if started[i] {
				kept = append(kept, l)
			}
		}
		result.Launches = kept
		if fault, ok := errors.AsType[*hw.Fault](err); ok {
			result.Findings = append(result.Findings, fault)
		}
		return err
	}
	for _, finding := range result.Findings {
		if !finding.Kind.Warning() {
			return finding
		}
	}
	return printErr
}
