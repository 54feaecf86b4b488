package calibrate

import (
	"math"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/plan"
)

// perBlock is the nanoseconds that each further block adds to a launch.
func (p *meter) perBlock(blocks int, launch func(b *plan.Builder, blocks int, out plan.Arg)) float64 {
	took := func(blocks int) float64 {
		return float64(p.run(timedSteps, func(b *plan.Builder, out plan.Arg) { launch(b, blocks, out) }).last)
	}
	return max(took(2*blocks)-took(blocks), 1) / float64(blocks)
}

// atomicTime is the nanoseconds that L2 takes over a warp's atomic, with its lanes so many words apart.
// The warps share out so many lines.
func (p *meter) atomicTime(kernel string, stride, lines int) float64 {
	const threads, eachAdds = 256, 16
	return p.perBlock(32*p.effort, func(b *plan.Builder, blocks int, _ plan.Arg) {
		words := zeroed(b, "words", lines*lineBytes).Arg()
		b.Launch(kernel, plan.Cover(blocks*threads, threads), words, i32(stride), i32(lines))
	}) / (eachAdds * threads / hw.WarpSize)
}

// sharedFloatCycles is how long shared memory takes over a warp's atomic on floats, its load included.
func (p *meter) sharedFloatCycles() float64 {
	const threads = 1024
	return p.cyclesPerOp("shared_floats", threads, nil) / (threads / hw.WarpSize)
}

// blockTime is the nanoseconds from one empty block to the next on the whole card.
func (p *meter) blockTime(shared uint32) float64 {
	return p.perBlock(256*p.device.GPU().SMs*p.effort, func(b *plan.Builder, blocks int, _ plan.Arg) {
		shape := plan.Cover(blocks*hw.WarpSize, hw.WarpSize)
		shape.Shared = shared
		b.Launch("nothing", shape)
	})
}

// loneBlockTime is the nanoseconds that an SM spends on a block that reads from DRAM, and has the SM to itself.
func (p *meter) loneBlockTime(warps, beyondL2 int) float64 {
	gpu, threads := p.device.GPU(), warps*hw.WarpSize
	lap := beyondL2 / (threads * streamBytes / streamBlock)
	return float64(gpu.SMs) * p.perBlock(96*gpu.SMs*p.effort, func(b *plan.Builder, blocks int, out plan.Arg) {
		shape := plan.Cover(blocks*threads, threads)
		shape.Shared = gpu.SharedPerSM / 2
		b.Launch("stream", shape, zeroed(b, "data", beyondL2).Arg(), i32(lap), out)
	})
}

// loadedClockMHz is the clock while every SM runs a kernel of the `timed` family.
func (p *meter) loadedClockMHz(kernel string) float64 {
	// A card needs about a tenth of a second to react to its power limit.
	cycles := 4096 * math.Pow(float64(p.effort), 4)
	rounds := int(math.Ceil(cycles / (roundOps * p.cyclesPerOp(kernel, rateThreads, nil))))
	shape := plan.Cover(p.device.GPU().SMs*rateThreads, rateThreads)
	run := func(rounds int) reading {
		return p.run(timedSteps, func(b *plan.Builder, out plan.Arg) { b.Launch(kernel, shape, i32(rounds), i32(0), out) })
	}
	short, long := run(rounds), run(2*rounds)
	return 1000 * max(long.out[0]-short.out[0], 1) / float64(max(long.last-short.last, 1))
}
