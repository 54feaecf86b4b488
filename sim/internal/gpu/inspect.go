package gpu

import (
	"cmp"
	"errors"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/exec"
)

// A host that never asks for a report must not grow without bound. One that
// names its code is taken to want the launches' counts.
const (
	keptLaunches        = 1 << 22
	keptUnnamedLaunches = 1 << 12
)

type finishedLaunch struct {
	ordinal uint64
	stats   hw.LaunchStats
}

func (g *GPU) record(grid *Grid) {
	if n := len(g.finished); n < keptUnnamedLaunches || n < keptLaunches && grid.Stats.Kernel != "" {
		g.finished = append(g.finished, finishedLaunch{grid.ordinal, grid.Stats})
	}
}

// NameBuffer implements [hw.Inspector].
func (g *GPU) NameBuffer(r hw.Range, name string) {
	g.lock()
	defer g.machine.Unlock()
	g.space.NameBuffer(r, name)
	if g.checker != nil {
		g.checker.Allocated(r)
	}
}

// ForgetBuffer implements [hw.Inspector].
func (g *GPU) ForgetBuffer(r hw.Range) {
	g.lock()
	defer g.machine.Unlock()
	g.space.ForgetBuffer(r)
	if g.checker != nil {
		g.checker.Wrote(r)
	}
}

// NameCode implements [hw.Inspector].
func (g *GPU) NameCode(c hw.Code) {
	g.lock()
	defer g.machine.Unlock()
	g.space.NameCode(c)
}

// CheckCode implements [hw.Inspector].
func (g *GPU) CheckCode(code []byte) error {
	return errors.Join(exec.Unsupported(g.desc.Arch, code)...)
}

// HostWrote implements [hw.Inspector].
func (g *GPU) HostWrote(r hw.Range) {
	if g.checker != nil {
		g.lock()
		g.checker.Wrote(r)
		g.machine.Unlock()
	}
	g.host.wakePump()
}

// HostFinished implements [hw.Inspector].
func (g *GPU) HostFinished(finished bool) {
	g.host.mu.Lock()
	defer g.host.mu.Unlock()
	g.host.finished = finished
	g.host.attention.Store(true)
	if finished {
		g.host.wakePump()
	}
}

// Report implements [hw.Inspector].
func (g *GPU) Report() hw.Report {
	g.lock()
	defer g.machine.Unlock()
	slices.SortFunc(g.finished, func(a, b finishedLaunch) int { return cmp.Compare(a.ordinal, b.ordinal) })
	report := hw.Report{Launches: slices.Grow([]hw.LaunchStats(nil), len(g.finished))}
	for _, f := range g.finished {
		report.Launches = append(report.Launches, f.stats)
	}
	g.finished = g.finished[:0]
	if g.checker != nil {
		report.Findings = g.checker.Findings()
	}
	if g.timed != nil {
		g.timed.report(&report)
	}
	return report
}

// Progress implements [hw.Inspector].
func (g *GPU) Progress() (done, launched uint64) { return g.blocksDone.Load(), g.blocksLaunched.Load() }
