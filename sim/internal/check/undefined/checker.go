// Package undefined follows the values that nothing wrote, from where they arise to where they are used.
//
// Memory has a shadow that says which of its bytes are undefined. Generated code keeps the shadows
// up to date, and otherwise only notices that an undefined value is about to enter a register (notice.go).
// The warp then abandons that code, and goes on in a slow trace, which gives each primitive's result
// a taint (trace.go, rules.go). It returns to generated code once no live register is tainted,
// and meanwhile for each run of instructions that names no tainted register (outline.go).
//
// A use is a branch, an address, an atomic, an argument of printf, or a computed value that is stored to
// global memory. A plain copy is not, until it turns out to be a kernel's result (results.go).
package undefined

import (
	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/report"
	"github.com/doorbell/doorbell/sim/internal/mem"
)

// Garbage is what an undefined word reads as. It is a NaN as a float, as either kind of half and as
// the high word of a double. As an index it lies far outside any buffer, and none of its bytes is zero.
const Garbage uint32 = 0x7ffd7ffd

func garbageAt(addr uint64) byte { return byte(Garbage >> (addr % 4 * 8)) }

// A Checker follows the undefined values of one GPU context. One goroutine at a time uses it.
type Checker struct {
	space  *mem.Space
	log    *report.Log
	global globalShadow
	sources
	// results are the stores whose undefined values nothing has read yet.
	results []*source
	// keepsGlobal says that undefined global memory reads as what it holds, not as garbage.
	keepsGlobal bool
	// shown has the kernels that have had a finding which was not suppressed.
	shown map[hw.VA]bool
	// fork is nil unless it serves one worker of a draft.
	fork *forked
}

// New returns a checker for the memory in space, all of which counts as written.
func New(space *mem.Space, log *report.Log) *Checker {
	return &Checker{space: space, log: log, global: newGlobalShadow(), sources: newSources(), shown: map[hw.VA]bool{}}
}

// KeepGlobal leaves the garbage out of global memory. The findings stay the same.
func (c *Checker) KeepGlobal() { c.keepsGlobal = true }

// Allocated says that r is a new buffer, of which nothing is written.
func (c *Checker) Allocated(r hw.Range) { c.global.undefine(r, origin{}) }

// Wrote says that something other than a kernel or a copy has written r.
func (c *Checker) Wrote(r hw.Range) { c.global.define(r) }

// Unmapped drops all that is known of r.
func (c *Checker) Unmapped(r hw.Range) {
	c.global.define(r)
	clear(c.numbers) // Other code may come to lie at the same addresses.
}

// loud reports whether undefined global memory at addr reads as garbage.
// The host may have written memory that it can see without saying so.
func (c *Checker) loud(addr hw.VA) bool { return !c.keepsGlobal && !c.space.HostVisible(addr) }

// Defined reports whether all of r has been written.
func (c *Checker) Defined(r hw.Range) bool {
	for range c.global.undefinedIn(r) {
		return false
	}
	return true
}

// Copy says that the copy engine is about to copy src to dst, which is as long.
func (c *Checker) Copy(dst, src hw.Range) {
	stretches := c.globalStretches(src, report.Party{})
	c.global.define(dst)
	if !c.space.HostVisible(dst.Base) {
		c.spread(dst.Base, stretches)
		return
	}
	// The host writes its own memory unseen, so undefined bytes cannot be followed there.
	c.readBack(src, stretches)
	if !c.loud(src.Base) {
		return
	}
	for _, s := range stretches {
		start := src.Base + hw.VA(s.offset)
		data := c.space.Fetch(start)
		fillWithGarbage(data[:min(s.size, uint64(len(data)))], uint64(start))
	}
}

// spread makes some stretches of the global memory from base on undefined.
func (c *Checker) spread(base hw.VA, stretches []stretch) {
	for _, s := range stretches {
		c.global.undefine(hw.Range{Base: base + hw.VA(s.offset), Size: s.size}, s.from)
	}
}

// fillWithGarbage fills the bytes that lie at addr.
func fillWithGarbage(data []byte, addr uint64) {
	filled := min(len(data), 4)
	for i := range filled {
		data[i] = garbageAt(addr + uint64(i))
	}
	for filled < len(data) {
		filled += copy(data[filled:], data[:filled])
	}
}

// A stretch is some undefined bytes of a range, which have one origin.
type stretch struct {
	offset, size uint64
	from         origin // of the first byte
}

// globalStretches lists the undefined bytes of r, which a party reads.
func (c *Checker) globalStretches(r hw.Range, by report.Party) (list []stretch) {
	for part, from := range c.global.undefinedIn(r) {
		if from.source == 0 {
			from = c.inBuffer(part.Base, by)
		}
		list = append(list, stretch{uint64(part.Base - r.Base), part.Size, from})
	}
	return list
}
