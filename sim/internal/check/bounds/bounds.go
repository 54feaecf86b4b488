// Package bounds finds the accesses that leave their array and yet land in valid memory.
//
// A global access belongs to the buffer of the pointer that its address was computed from, which package origin finds.
// The arrays of shared, local and constant memory come from the loader, as a [layout.Function].
package bounds

import (
	"slices"
	"sync"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/layout"
	"github.com/doorbell/doorbell/sim/internal/check/blocks"
	"github.com/doorbell/doorbell/sim/internal/check/report"
	"github.com/doorbell/doorbell/sim/internal/mem"
)

// A Checker serves one GPU context. It is a [layout.Listener].
type Checker struct {
	arch     hw.Arch
	space    *mem.Space
	findings *report.Log
	// Blocks follows malloc and free.
	Blocks *blocks.Checker

	// mu guards what the host tells, which it may do while kernels run.
	mu       sync.Mutex
	launches descriptions
	// pools has the size of each divided buffer's blocks. It is only ever replaced, so limiters can share it.
	pools map[hw.VA]uint64
}

// A description is what the host has told of a launch.
type description struct {
	dynamicShared uint32
	pointers      []layout.Pointer
}

// New returns a checker that adds to a log.
func New(arch hw.Arch, space *mem.Space, findings *report.Log, heap *blocks.Checker) *Checker {
	return &Checker{arch: arch, space: space, findings: findings, Blocks: heap, launches: descriptions{}}
}

// Launch implements [layout.Listener].
func (c *Checker) Launch(bank hw.VA, dynamicShared uint32, pointers []layout.Pointer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := c.launches.entry(bank)
	*d = description{dynamicShared, append(d.pointers[:0], pointers...)}
}

// Argument implements [layout.Listener].
func (c *Checker) Argument(bank hw.VA, offset, size uint32, pointers []layout.Pointer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	d := c.launches.entry(bank)
	d.pointers = slices.DeleteFunc(d.pointers, func(p layout.Pointer) bool { return p.Offset-offset < size })
	d.pointers = append(d.pointers, pointers...)
}

// Pool implements [layout.Listener].
func (c *Checker) Pool(base hw.VA, blockBytes uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pools := map[hw.VA]uint64{base: blockBytes}
	for other, size := range c.pools {
		if other != base && size != 0 {
			pools[other] = size
		}
	}
	c.pools = pools
}

// Unmapped forgets the launches whose banks lay in r.
func (c *Checker) Unmapped(r hw.Range) {
	if r.Base >= hw.CommandLimit {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.launches.forget(r)
}
