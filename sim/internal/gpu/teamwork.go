package gpu

import (
	"github.com/doorbell/doorbell/internal/flow"
	"github.com/doorbell/doorbell/sim/internal/check/report"
	"github.com/doorbell/doorbell/sim/internal/check/warps"
)

// teamwork is the hook that gives each grid a checker of its barriers and collectives.
type teamwork struct {
	NoHook
	gpu      *GPU
	findings *report.Log
	// checkers has one for each grid that has run. Grids are reused, so it stays small.
	checkers map[*Grid]*warps.Checker
}

func (g *GPU) newTeamwork(findings *report.Log) Hook {
	return &teamwork{gpu: g, findings: findings, checkers: map[*Grid]*warps.Checker{}}
}

func (g *GPU) newWarpsChecker(findings *report.Log) *warps.Checker {
	return warps.New(flow.Memory{Arch: g.desc.Arch, Fetch: g.space.Fetch}, findings)
}

func (t *teamwork) Launch(grid *Grid, _ *Work) error {
	if t.checkers[grid] == nil {
		t.checkers[grid] = t.gpu.newWarpsChecker(t.findings)
	}
	grid.Hooks = append(grid.Hooks, t.checkers[grid])
	return nil
}
