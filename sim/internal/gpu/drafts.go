package gpu

import (
	"time"

	"github.com/doorbell/doorbell/sim/internal/check"
	"github.com/doorbell/doorbell/sim/internal/check/report"
	"github.com/doorbell/doorbell/sim/internal/check/undefined"
	"github.com/doorbell/doorbell/sim/internal/check/warps"
	"github.com/doorbell/doorbell/sim/internal/exec"
)

// A drafter gives each worker of a draft its own copy of checked mode's hooks. Its zero value is for other modes.
type drafter struct {
	gpu      *GPU
	findings *report.Log
	// running says that a draft is.
	running bool

	*check.Draft
	workers  int
	values   []*undefined.Checker
	teamwork []*warps.Checker
}

// ownHooks are those of a checked launch that nothing else follows: for races, for stale caches and for barriers.
const ownHooks = 3

// offer lets a launch run as drafts, unless something must see its blocks in their order.
func (d *drafter) offer(grid *Grid) {
	grid.Drafter = nil
	if d.gpu != nil && !d.gpu.config.Contended && grid.Instruments == nil {
		grid.Drafter = (*draftedGrid)(grid)
	}
}

// A draftedGrid is a launch as an [exec.Drafter].
type draftedGrid Grid

func (g *draftedGrid) Limit(run *exec.Grid) (blocks uint64, inOrder bool) {
	if len(g.Hooks) != ownHooks || !g.stale.Idle() {
		return 0, false
	}
	return g.checked.DraftLimit(run)
}

func (g *draftedGrid) Begin(blocks uint64, workers int) exec.Draft {
	d := &g.channel.gpu.drafter
	for len(d.values) < workers {
		d.values = append(d.values, new(undefined.Checker))
		d.teamwork = append(d.teamwork, d.gpu.newWarpsChecker(d.findings))
	}
	d.Draft = g.checked.BeginDraft(blocks, workers)
	d.running, d.workers = true, workers
	return d
}

// Join implements [exec.Draft].
func (d *drafter) Join(worker int, copied *exec.Grid) {
	d.gpu.values.Fork(d.values[worker], d.Draft)
	d.teamwork[worker].GridStart(copied)
	copied.Values = d.values[worker]
	d.Draft.Join(worker, copied)
	copied.Hooks = append(copied.Hooks, d.teamwork[worker])
}

// Spoilt implements [exec.Draft]. A draft can take seconds, so it gives way to a stop or a deadline.
func (d *drafter) Spoilt() bool {
	deadline := d.gpu.draftDeadline.Load()
	overdue := deadline != nil && time.Now().After(*deadline)
	if overdue || d.gpu.closing.Load() || d.gpu.stopFor.Load() != nil {
		d.Spoil()
	}
	return d.Draft.Spoilt()
}

// End implements [exec.Draft].
func (d *drafter) End() exec.Outcome {
	d.running = false
	outcome := d.Draft.End()
	if outcome == exec.Kept {
		d.gpu.values.Adopt(d.values[:d.workers])
	}
	return outcome
}

// draftGrace lets the usual draft end, so that its launch keeps its workers.
const draftGrace = 100 * time.Millisecond

// lockSoon takes the machine, and has a draft discarded if that keeps it for long.
func (g *GPU) lockSoon() {
	deadline := time.Now().Add(draftGrace)
	g.draftDeadline.CompareAndSwap(nil, &deadline)
	g.lock()
	g.draftDeadline.CompareAndSwap(&deadline, nil)
}
