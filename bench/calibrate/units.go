package calibrate

import (
	_ "embed"
	"math"
	"sync"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/hw/texture"
	"github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/plan"
)

//go:embed units.fatbin
var unitsFatbin []byte

var unitsModule = sync.OnceValues(func() (*plan.Module, error) { return plan.ParseModule("units.fatbin", unitsFatbin) })

// A unitProbe is a kernel of units.cu, and its launch.
type unitProbe struct {
	kernel          string
	blocks, threads int
	// data makes the last argument from a buffer of zeros, if there is one.
	data func(*plan.Builder, plan.Buffer) plan.Arg
}

// cycles is how long one step takes. A difference of two runs leaves out the start and the end.
func (u unitProbe) cycles(p *meter) float64 {
	steps := 64 * p.effort
	var cycles [2]float64
	for i := range cycles {
		cycles[i] = p.run(timedSteps, func(b *plan.Builder, out plan.Arg) {
			args := []plan.Arg{i32((i + 1) * steps), out}
			if u.data != nil {
				args = append(args, u.data(b, zeroed(b, "zeros", 4<<10)))
			}
			// The first launch brings the data to the near half of L2.
			b.Relaunch(b.Launch(u.kernel, plan.Cover(u.blocks*u.threads, u.threads), args...))
		}).out[0]
	}
	return max(cycles[1]-cycles[0], 1) / float64(steps)
}

// warpCycles is how long the unit takes over one warp's step.
func (u unitProbe) warpCycles(p *meter) float64 { return u.cycles(p) / float64(u.threads/hw.WarpSize) }

var oneFloat = texture.Format{Kind: texture.Float, Bits: 32, Channels: 1}

func itself(_ *plan.Builder, zeros plan.Buffer) plan.Arg { return zeros.Arg() }

func linear(b *plan.Builder, zeros plan.Buffer) plan.Arg {
	return b.LinearTexture("line", zeros, oneFloat).Arg()
}

func pitched(format texture.Format, filter texture.Filter) func(*plan.Builder, plan.Buffer) plan.Arg {
	const width = 32
	return func(b *plan.Builder, zeros plan.Buffer) plan.Arg {
		return b.PitchedTexture("image", zeros, format, width, width, texture.Sampler{Filter: filter}).Arg()
	}
}

// control measures branches, barriers and loads of constants.
func (c *calibration) control() {
	const addresses, step = 8, 16
	t := &c.model.Timing
	c.set(&t.ConstantCycles, unitProbe{"constant_rate", 1, rateThreads, nil}.warpCycles(c.meter)/addresses, 1)
	c.solve(&t.BarrierCycles, step, unitProbe{"barrier_chain", 1, 256, nil}.cycles)
	c.solve(&t.BranchCycles, step, unitProbe{"branch_chain", 1, 1, nil}.cycles)
	c.solve(&t.DivergenceCycles, step, unitProbe{"branch_chain", 1, hw.WarpSize, nil}.cycles)
}

func (c *calibration) textures() {
	t := &c.model.Timing
	lanes := func(u unitProbe) float64 { return hw.WarpSize / max(math.Round(u.warpCycles(c.meter)), 1) }
	c.set(&t.TexelLanes, lanes(unitProbe{"texel_rate", 1, rateThreads, linear}), 1)
	c.set(&t.SampleLanes, lanes(unitProbe{"sample_rate", 1, rateThreads, pitched(oneFloat, texture.Linear)}), 1)
	c.shift(&t.TextureCycles, 0, unitProbe{"texel_chain", 1, 1, linear}.cycles)
}

// asynchronous measures those of the units of sm_90 that the GPU has.
func (c *calibration) asynchronous(arch hw.Arch) {
	t := &c.model.Timing
	if arch.Has(feature.Clusters) {
		c.set(&t.PeerBytesPerCycle, lineBytes/unitProbe{"peer_rate", 2, rateThreads, nil}.warpCycles(c.meter), 1)
		c.shift(&t.PeerCycles, 0, unitProbe{"peer_chain", 2, 1, nil}.cycles)
	}
	if arch.Has(feature.BulkCopies) {
		c.shift(&t.BulkCycles, 0, unitProbe{"bulk_chain", 1, 1, itself}.cycles)
	}
	if arch.Has(feature.WarpGroupProducts) {
		c.shift(&t.ProductLatency, 1, unitProbe{"product_chain", 1, 4 * hw.WarpSize, nil}.cycles)
	}
}
