package gpu

import (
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

// Spoilt implements [exec.Draft]. A draft can take seconds, so it gives way to a device that is stopping.
func (d *drafter) Spoilt() bool {
	if d.gpu.closing.Load() || d.gpu.stopFor.Load() != nil {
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
