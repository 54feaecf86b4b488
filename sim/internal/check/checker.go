// Package check finds races: between the threads of a kernel, and between launches and copies.
// docs/checker.md describes its design, and the packages below it.
//
// One goroutine at a time uses a Checker.
package check

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/causality"
	"github.com/doorbell/doorbell/sim/internal/check/draft"
	"github.com/doorbell/doorbell/sim/internal/check/order"
	"github.com/doorbell/doorbell/sim/internal/check/report"
	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/mem"
)

// A Checker watches one GPU context.
type Checker struct {
	Order *order.Tracker

	arch     hw.Arch
	space    *mem.Space
	findings *report.Log
	kernels  map[exec.CodeID]*kernel
	running  []*Work

	// These are the history, which forget drops.
	launches              []*Work // sorted by the numbers of their blocks
	copies                []*Work
	launched, transferred order.Set
	transfers             []transfer
	nextBlock             uint32
	global                shadow.Memory
	flags                 causality.Flags
	// ledger has the accesses that are not in global yet.
	ledger *draft.Ledger

	draft Draft

	spareWork   []*Work
	spareBlocks []*block
}

// New returns a checker for the memory in space, which adds what it finds to findings.
// It asks hostWaits whether the host is blocked until the GPU gets further.
func New(arch hw.Arch, space *mem.Space, findings *report.Log, hostWaits func() bool) *Checker {
	return &Checker{
		Order: order.New(hostWaits), arch: arch, space: space, findings: findings,
		kernels: map[exec.CodeID]*kernel{}, flags: causality.Flags{}, nextBlock: firstBlock,
		ledger: draft.NewLedger(func(addr hw.VA) []byte { return deviceBytes(space, addr) }),
	}
}

// deviceBytes is the memory from addr to the end of its mapping, or nil if the host can see that.
func deviceBytes(space *mem.Space, addr hw.VA) []byte {
	if space.HostVisible(addr) {
		return nil
	}
	return space.Fetch(addr)
}

// Findings returns and clears what has been found.
func (c *Checker) Findings() []*hw.Fault { return c.findings.Take() }

// forget drops the history, so that no earlier access can conflict with anything. That loses nothing when
// all work to come follows all work so far, as it does at most launches. It is also how full counters start again.
func (c *Checker) forget() {
	c.global.Reset()
	c.ledger.Reset()
	if len(c.flags) > 0 {
		c.flags = causality.Flags{}
	}
	c.transfers, c.nextBlock = c.transfers[:0], firstBlock
	c.launches = c.keepRunning(c.launches)
	c.copies = c.keepRunning(c.copies)
	for _, w := range c.launches {
		w.rivals, w.overlap.primaries = w.rivals[:0], nil
		for _, b := range w.blocks {
			if b != nil {
				b.order.Forget()
				b.forgetShared()
				b.member.guests, b.member.forgetful = nil, true
			}
		}
	}
}

// keepRunning returns the works that are still running, and puts the others aside for reuse.
func (c *Checker) keepRunning(works []*Work) []*Work {
	return slices.DeleteFunc(works, func(w *Work) bool {
		if !w.Running() {
			c.spareWork = append(c.spareWork, w)
		}
		return !w.Running()
	})
}

// Recycled drops the accesses to r, which shares no page with other memory in use.
func (c *Checker) Recycled(r hw.Range) {
	c.global.Forget(r)
	c.ledger.Recycled(r)
	if c.ledger.Full() {
		c.replay()
	}
	inside := func(t transfer) bool { return t.Overlaps(r) }
	c.transfers = slices.DeleteFunc(c.transfers, inside)
	for _, w := range c.running {
		w.rivals = slices.DeleteFunc(w.rivals, inside)
	}
}

// Unmapped drops all that is known of r.
func (c *Checker) Unmapped(r hw.Range) {
	c.Recycled(r)
	c.Order.Unmapped(r)
}

// reuse takes an item from a pool, or makes one.
func reuse[T any](pool *[]*T) *T {
	n := len(*pool)
	if n == 0 {
		return new(T)
	}
	item := (*pool)[n-1]
	*pool = (*pool)[:n-1]
	return item
}
