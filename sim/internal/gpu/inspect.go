package gpu

import (
	"crypto/sha256"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/exec"
)

// keptFindings bounds the history's warnings, and apart from them its errors.
const keptFindings = 1000

// A follower wants the counts of some launches.
type follower struct {
	qmds hw.Range
	seen func(*hw.LaunchStats)
}

func (f *follower) show(grid *Grid) {
	if f.qmds.Contains(grid.Stats.QMD, 1) {
		grid.Stats.Unfinished = !grid.done
		f.seen(&grid.Stats)
	}
}

// Follow implements [hw.Inspector].
func (g *GPU) Follow(qmds hw.Range, seen func(*hw.LaunchStats)) (stop func()) {
	f := &follower{qmds, seen}
	g.lock()
	defer g.machine.Unlock()
	g.followers = append(g.followers, f)
	return func() {
		g.lock()
		defer g.machine.Unlock()
		g.followers = slices.DeleteFunc(g.followers, func(other *follower) bool { return other == f })
		for _, grid := range g.grids {
			f.show(grid)
		}
	}
}

// NameBuffer implements [hw.Inspector].
func (g *GPU) NameBuffer(r hw.Range, name string) {
	g.lock()
	defer g.machine.Unlock()
	g.space.NameBuffer(r, name)
	g.debugger.NamedBuffer(r, name)
	for _, h := range g.hooks {
		h.Allocated(r)
	}
}

// Rebound implements [intent.Simulator].
func (g *GPU) Rebound(r hw.Range, name string) {
	g.lock()
	defer g.machine.Unlock()
	g.space.NameBuffer(r, name)
}

// ForgetBuffer implements [hw.Inspector].
func (g *GPU) ForgetBuffer(r hw.Range) {
	g.lock()
	defer g.machine.Unlock()
	g.space.ForgetBuffer(r)
	g.debugger.Freed(r)
	for _, h := range g.hooks {
		h.Wrote(r)
	}
}

// NameCode implements [hw.Inspector].
func (g *GPU) NameCode(c hw.Code) {
	g.lock()
	defer g.machine.Unlock()
	g.space.NameCode(c)
	g.debugger.NamedCode(c)
}

// keptDigests bounds the set of code that CheckCode has passed. A full set is emptied.
const keptDigests = 1 << 14

// supported holds the digests of the code that CheckCode has passed, on any GPU.
var (
	supported      sync.Map
	supportedCount atomic.Uint32
)

type codeDigest struct {
	arch hw.Arch
	sum  [sha256.Size]byte
}

// CheckCode implements [hw.Inspector]. Plans load the same kernels again and again, so those that pass are remembered.
func (g *GPU) CheckCode(code []byte) error {
	digest := codeDigest{g.desc.Arch, sha256.Sum256(code)}
	if _, known := supported.Load(digest); known {
		return nil
	}
	if err := errors.Join(exec.Unsupported(g.desc.Arch, code)...); err != nil {
		return err
	}
	if supportedCount.Add(1)%keptDigests == 0 {
		supported.Clear()
	}
	supported.Store(digest, true)
	return nil
}

// HostWrote implements [hw.Inspector].
func (g *GPU) HostWrote(r hw.Range) {
	for _, h := range g.hooks {
		g.lock()
		h.Wrote(r)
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
	var report hw.Report
	for _, h := range g.hooks {
		report.Findings = append(report.Findings, h.Findings()...)
	}
	g.engine.Report(&report)
	for _, f := range report.Findings {
		g.kept[f.Kind.Warning()]++
		if g.kept[f.Kind.Warning()] <= keptFindings {
			g.history = append(g.history, f)
		}
	}
	report.History = slices.Clip(g.history)
	return report
}

// Progress implements [hw.Inspector].
func (g *GPU) Progress() (done, launched uint64) { return g.blocksDone.Load(), g.blocksLaunched.Load() }
