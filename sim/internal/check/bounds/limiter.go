package bounds

import (
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/layout"
	"github.com/doorbell/doorbell/sim/internal/check/report"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A Limiter checks one launch. It is an [exec.Limiter], and nothing in it changes while the launch runs.
type Limiter struct {
	*Checker
	qmd    *hw.QMD
	kernel *hw.Code
	description
	described bool
	pools     map[hw.VA]uint64
	frees     FreeWatcher
}

// Begin readies g for a launch, in the memory that g has.
func (c *Checker) Begin(g *Limiter, qmd *hw.QMD, kernel *hw.Code, frees FreeWatcher) {
	c.mu.Lock()
	defer c.mu.Unlock()
	d, described := c.launches.find(qmd.Banks[0].Base)
	d.pointers = append(g.pointers[:0], d.pointers...)
	*g = Limiter{c, qmd, kernel, d, described, c.pools, frees}
}

// Key implements [exec.Limiter].
func (g *Limiter) Key() exec.LimiterKey {
	return exec.LimiterKey{Code: g.kernel.Layout, Pools: len(g.pools) > 0}
}

// Check implements [exec.Limiter].
func (g *Limiter) Check(u *exec.Use) hw.Range {
	if u.Tensor != 0 {
		return g.checkTensor(u)
	}
	s := u.Plan.(*plan).site(u.PC)
	if u.Space == warp.Shared {
		return g.checkShared(u, s)
	}
	return g.checkGlobal(u, s)
}

// An overrun is one thread's access outside an array.
type overrun struct {
	kind  warp.AccessKind
	size  uint64
	addr  uint64
	array layout.Array
	// landing says what is at the address instead, if anything is.
	landing string
	// overflows says that the access is below the stack.
	overflows bool
}

func (o *overrun) String() string {
	offset := int64(o.addr - o.array.Start)
	if o.array.Space != layout.Global {
		offset = int64(int32(offset))
	}
	side := "past the end"
	if offset < 0 {
		side = "before the start"
	}
	text := fmt.Sprintf("%d-byte %v %s of %s (offset %d of %d)", o.size, o.kind, side, o.array.Name, offset, o.array.Size)
	if o.landing != "" {
		text += ", at " + o.landing
	}
	if o.overflows {
		text += " (if that is a stack overflow: " + layout.RaiseStack + ")"
	}
	return text
}

// report adds a finding. meant is the start of the array, if that is in global memory. Only a new one calls describe.
func (g *Limiter) report(at exec.Where, lane int, addr uint64, meant hw.VA, describe func() overrun) {
	party := report.Thread("access", g.qmd.Program, at.PC, g.qmd.Shape, at.Block.Index, at.Warp*vec.Lanes+lane)
	g.findings.AddAbout(meant, hw.ErrOutOfBounds, party, report.Party{}, hw.VA(addr), func(_, _ string) string {
		o := describe()
		return o.String()
	})
}

func rangeOf(a *layout.Array) hw.Range { return hw.Range{Base: hw.VA(a.Start), Size: a.Size} }

// admits reports whether an access keeps to an array. A loose one need only touch it.
func admits(array hw.Range, addr, size uint64, loose bool) bool {
	if loose {
		return array.Overlaps(hw.Range{Base: hw.VA(addr), Size: size})
	}
	return array.Contains(hw.VA(addr), size)
}
