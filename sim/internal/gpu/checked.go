package gpu

import (
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/internal/suppress"
	"github.com/doorbell/doorbell/sim/internal/check"
	"github.com/doorbell/doorbell/sim/internal/check/blocks"
	"github.com/doorbell/doorbell/sim/internal/check/bounds"
	"github.com/doorbell/doorbell/sim/internal/check/order"
	"github.com/doorbell/doorbell/sim/internal/check/pinned"
	"github.com/doorbell/doorbell/sim/internal/check/report"
	"github.com/doorbell/doorbell/sim/internal/check/stale"
	"github.com/doorbell/doorbell/sim/internal/check/undefined"
)

// checking is the hook of checked mode. It passes the front end's events on to the checker.
type checking struct {
	*check.Checker
	gpu   *GPU
	stale stale.Checker
}

// newHooks returns the hooks of the GPU's mode, and then its user's. Suppressions must be valid in any mode.
func (g *GPU) newHooks() ([]Hook, error) {
	hidden := report.Suppressions{Used: g.config.Suppressed}
	for _, text := range g.config.Suppress {
		s, err := suppress.Parse(text)
		if err != nil {
			return nil, err
		}
		hidden.Entries = append(hidden.Entries, s)
	}
	if g.config.Mode != Checked {
		return g.config.Hooks, nil
	}
	findings := report.NewLog(g.desc.Arch, &g.space, hidden)
	findings.Running = func() (hw.VA, []byte) {
		if e, ok := g.engine.(*functional); ok && e.running != nil {
			return e.running.QMD.Program, e.running.Banks[0]
		}
		return 0, nil
	}
	checker := check.New(g.desc.Arch, &g.space, findings, g.hostWaits)
	g.listener = &listener{
		gpu: g, order: checker.Order, pinned: pinned.New(&g.space, checker.Order, findings), recycled: checker.Recycled,
	}
	hook := &checking{checker, g, stale.Checker{Arch: g.desc.Arch, Space: &g.space, Findings: findings}}
	g.values = undefined.New(&g.space, findings)
	values := &following{values: g.values}
	g.bounds = bounds.New(g.desc.Arch, &g.space, findings, blocks.New(&g.space, g.values))
	g.drafter = drafter{gpu: g, findings: findings}
	hooks := []Hook{values, hook, g.newTeamwork(findings), &bounding{checker: g.bounds}}
	return append(hooks, g.config.Hooks...), nil
}

func (*checking) Allocated(hw.Range) {}
func (*checking) Wrote(hw.Range)     {}

func (k *checking) Opened(c *Channel)                  { c.queue = k.Order.NewQueue(c.name) }
func (k *checking) Closed(c *Channel)                  { k.Order.DropQueue(c.queue) }
func (k *checking) Submitted(c *Channel)               { k.Order.Submitted(c.queue, c.rung) }
func (k *checking) Drained(c *Channel)                 { c.queue.Drained() }
func (k *checking) WaitIdle(c *Channel, complete bool) { c.queue.WaitIdle(complete) }

func (k *checking) Fetched(c *Channel) {
	c.queue.Fetched()
	if s := c.queue.Submission(); s != nil && s.Claim.Size > 0 {
		k.Claim(c.queue, s.Claim)
	}
}

func (k *checking) Acquire(c *Channel, s hw.Semaphore, seen uint64, passed bool) {
	if passed {
		k.Order.Acquired(c.queue, s, seen, k.Publisher(s.Addr))
		if c.queue.Submission() != nil && k.Order.OnlyHostRaises(s) {
			k.WaitedForHost(c.queue, s.Addr)
		}
	} else {
		c.queue.Awaits(s)
	}
}

func (k *checking) Release(c *Channel, by *Work, s hw.Semaphore, old, value uint64) {
	k.Order.Released(c.queue, by.asChecked().Ordered(), s, old, value)
}

func (k *checking) Launch(grid *Grid, previous *Work) error {
	if err := k.gpu.checkNeeds(&grid.QMD, &grid.code); err != nil {
		return err
	}
	grid.checked = k.BeginLaunch(grid.channel.queue, grid.from.origin(grid.Stats.QMD), previous.asChecked(), &grid.QMD)
	// This hook comes first, since it must hear of a flag before the order does.
	pinnedHook := k.gpu.listener.pinned.Launch(grid.checked.Ordered(), &grid.QMD, grid.Banks[0])
	grid.followsPinned = pinnedHook != nil
	if grid.followsPinned {
		grid.Hooks = append(grid.Hooks, pinnedHook)
	}
	grid.Hooks = append(grid.Hooks, grid.checked)
	staleHook := grid.stale.Start(&k.stale, &grid.QMD, grid.checked, &grid.Banks, &grid.bankMemory)
	grid.Hooks = append(grid.Hooks, staleHook)
	return nil
}

func (k *checking) Transfer(w *Work) {
	w.checked = k.BeginTransfer(w.channel.queue, w.from.origin(0), w.What)
}

func (k *checking) Move(w *Work, m Move) {
	bytes := m.Dst.Size
	if m.transfer != nil {
		bytes = m.transfer.Dst.Length * uint64(m.transfer.Dst.Count)
	}
	k.gpu.listener.pinned.Move(&w.pinned, w.checked.Ordered(), bytes, m.Dst, m.Src)
	k.Read(w.checked, m.Src)
	k.Write(w.checked, m.Dst, func() []byte { return k.gpu.written(m) })
}

func (k *checking) End(w *Work) {
	k.Checker.End(w.checked)
	if w.What == inlineWrite { // The compute engine finishes it before its next method.
		w.channel.queue.Follow(w.checked.Ordered())
	}
}

func (p position) origin(qmd hw.VA) order.Origin {
	return order.Origin{Entry: p.Entry, Offset: p.Offset, QMD: qmd}
}

func (w *Work) asChecked() *check.Work {
	if w == nil {
		return nil
	}
	return w.checked
}

// checkNeeds refuses a QMD that gives a kernel less than its code declares. A
// card would notice only on the path that uses it, or not at all.
func (g *GPU) checkNeeds(q *hw.QMD, code *hw.Code) error {
	shared := code.SharedBytes
	if shared > 0 && !g.desc.Arch.Has(feature.ReservedSharedFirst) {
		shared += hw.ReservedSharedBytes
	}
	local := code.StackBytes
	if local > 0 {
		local += hw.ReservedLocalBytes
	}
	for _, need := range [...]struct {
		what         string
		given, wants uint32
	}{
		{"registers", q.Registers, code.Registers},
		{"bytes of shared memory", q.SharedBytes, shared},
		{"bytes of local memory", q.LocalBytes, local},
	} {
		if need.given < need.wants {
			return fmt.Errorf("the QMD gives %d %s, and the kernel needs %d", need.given, need.what, need.wants)
		}
	}
	return nil
}
