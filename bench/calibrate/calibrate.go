// Package calibrate measures a GPU with microbenchmarks, and makes a model of it for the simulator.
package calibrate

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim"
)

// Model measures a card, or a simulator in timed mode. What it measures is marked so, with
// source as its source; the other parameters are those of the closest built-in model.
func Model(ctx context.Context, device hw.Device, source string) (sim.Model, error) {
	gpu := device.GPU()
	c := &calibration{meter: newMeter(ctx, device), model: sim.ModelLike(gpu), source: source}
	c.model.Name = c.model.Name + "-calibrated"
	c.model.Base = ""
	c.units()
	c.control()
	c.caches(&gpu)
	c.atomics()
	c.blocks(&gpu)
	c.dramQueue(&gpu)
	c.textures()
	c.asynchronous(gpu.Arch)
	c.launches()
	c.model.FP32ClockMHz = c.sustained("fp32_rate")
	c.model.TensorClockMHz = c.sustained("tensor_f16_rate")
	if c.err != nil {
		return sim.Model{}, c.err
	}
	if err := c.model.Timing.Check(); err != nil {
		return sim.Model{}, fmt.Errorf("the measurements make no model; is something else using the GPU? %w", err)
	}
	return c.model, nil
}

type calibration struct {
	*meter
	model  sim.Model
	source string
}

// set keeps a measurement, to the nearest multiple of a unit.
func (c *calibration) set(p *sim.Parameter, value, unit float64) {
	*p = sim.Parameter{Value: math.Round(value/unit) / (1 / unit), Origin: sim.Measured, Source: c.source}
}

func (c *calibration) units() {
	t := &c.model.Timing
	// An SM takes whole cycles over each four warps, so a loop's own instructions round away.
	const subCores = 4
	rate := func(p *sim.Parameter, kernel string, resultsPerLane float64) {
		const work = subCores * hw.WarpSize
		c.set(p, work*resultsPerLane/max(math.Round(work/c.lanes(kernel)), 1), 1)
	}
	rate(&t.FP32Lanes, "fp32_rate", 1)
	rate(&t.IMADLanes, "imad_rate", 1)
	rate(&t.ALULanes, "alu_rate", 1)
	rate(&t.FP64Lanes, "fp64_rate", 1)
	rate(&t.XULanes, "xu_rate", 1)
	rate(&t.TensorFMAs, "tensor_f16_rate", mmaFMAs/hw.WarpSize)
	rate(&t.TensorFMAsF32, "tensor_f32_rate", mmaFMAs/hw.WarpSize)
	c.set(&t.FP64Latency, c.latency("fp64_chain"), 1)
	c.set(&t.XULatency, c.latency("xu_chain"), 1)
	c.set(&t.SharedLatency, c.latency("shared_chain"), 1)
	c.set(&t.L1BytesPerCycle, 4*hw.WarpSize/max(math.Round(c.l1Cycles(1)), 1), 1)
	// By now a card has left its idle clock.
	c.model.ClockMHz = uint32(max(math.Round(c.clockMHz()), 1))
}

func (c *calibration) caches(gpu *hw.GPU) {
	const (
		inL1 = 8 << 10
		inL2 = 512 << 10 // This is more than any L1 holds.
		// A level counts as full once a chase is this much slower.
		slower = 1.05
	)
	t := &c.model.Timing
	l1, l2 := c.chase(inL1), c.chase(inL2)
	c.set(&t.L1Latency, l1, 1)
	c.set(&t.L2Latency, l2, 1)
	carved := gpu.CarveOut(hw.ReservedSharedBytes * uint32(gpu.WarpsPerSM*hw.WarpSize/chaseThreads))
	c.set(&t.L1KiB, float64(c.capacity(inL1, inL2, l1*slower)+int(carved))/1024, 8)

	near := c.capacity(inL2, int(min(gpu.MemoryBytes/8, 256<<20)), l2*slower)
	dram := c.chase(near * 4)
	c.set(&t.DRAMLatency, dram, 1)
	// Where L2 has two halves, a set that overflows the near one is still well short of DRAM.
	capacity, far := near, 0.0
	if between := c.chase(near * 3 / 2); between < dram-(dram-l2)/5 {
		capacity = 2 * near
		far = max(between-l2, 1)
	}
	c.set(&t.L2KiB, float64(capacity)/1024, 64)
	c.set(&t.L2FarCycles, far, 1)
	c.bandwidths(near/2, max(2*capacity, 48<<20))
}

// bandwidths takes the sizes of a buffer that fits in L2, and of one that does not.
func (c *calibration) bandwidths(inL2, beyondL2 int) {
	const least = 8 << 20
	t := &c.model.Timing
	loading, storing := c.bandwidth(inL2), c.sweep("write_quads", inL2, least)
	c.set(&t.L2BytesPerCycle, loading*1000/float64(c.model.ClockMHz), 1)
	c.set(&t.L2WritePercent, 100*storing/loading, 1)
	c.set(&t.PartialWriteCost, max(storing/c.sweep("write_bytes", inL2, least), 1), 0.1)
	reading := c.bandwidth(beyondL2)
	c.set(&t.DRAMGBps, reading, 1)
	c.set(&t.DRAMMixPercent, 100*max(reading/(2*c.sweep("rewrite", beyondL2, 0))-1, 0), 1)
	c.set(&t.DRAMOpenBytes, lineBytes*reading/c.sweep("hop", beyondL2, 0), hw.SectorBytes)
	c.set(&t.PCIeGBps, c.hostBandwidth(), 0.1)
}

func (c *calibration) atomics() {
	const sectorsPerLine = lineBytes / hw.SectorBytes
	t, cyclesPerNS := &c.model.Timing, float64(c.model.ClockMHz)/1000
	word := c.atomicTime("add_integers", 0, 1) * cyclesPerNS / hw.WarpSize
	line := c.atomicTime("add_integers", 1, 1) * cyclesPerNS
	c.set(&t.AtomicCycles, word, 0.01)
	c.set(&t.FloatAtomicCycles, c.atomicTime("add_floats", 0, 1)*cyclesPerNS/hw.WarpSize, 0.01)
	c.set(&t.AtomicSectorCycles, max(line-word, 0)/(sectorsPerLine-1), 0.01)
	// Neighbouring lines that share a unit are no quicker than one.
	const lines = 8
	together := lines * c.atomicTime("add_integers", 1, lines) * cyclesPerNS / line
	c.set(&t.AtomicUnitBytes, lineBytes*math.Exp2(math.Round(math.Log2(min(max(together, 1), lines)))), 1)
	c.shift(&t.SharedSwapCycles, 1, (*meter).sharedFloatCycles)
}

// blocks finds how fast blocks start. Only the tighter of the card's limit and the SMs' own can be seen.
func (c *calibration) blocks(gpu *hw.GPU) {
	t, sms := &c.model.Timing, float64(gpu.SMs)
	interval := c.blockTime(0)
	if onOneSM := interval * sms * float64(c.model.ClockMHz) / 1000; onOneSM > 1.05*t.BlockCycles.Value {
		c.set(&t.BlockIntervalNS, interval, 0.01)
	} else {
		c.set(&t.BlockCycles, onOneSM, 1)
		t.BlockIntervalNS.Value = min(t.BlockIntervalNS.Value, interval)
	}
	c.shift(&t.BlockGapNS, 0, func(p *meter) float64 { return p.blockTime(gpu.SharedPerSM/2) * sms })
}

// dramQueue reads with so few warps that DRAM is about half busy, and their time is all latency.
func (c *calibration) dramQueue(gpu *hw.GPU) {
	const warpBytes, step = streamBytes / streamBlock * hw.WarpSize, 50
	t := &c.model.Timing
	roundTrip := t.DRAMLatency.Value*1000/float64(c.model.ClockMHz) + t.BlockGapNS.Value
	warps := math.Round(t.DRAMGBps.Value / 2 * roundTrip / float64(gpu.SMs*warpBytes))
	probe := func(p *meter) float64 { return p.loneBlockTime(int(min(max(warps, 1), 32)), 4*int(t.L2KiB.Value)<<10) }
	c.solve(&t.DRAMQueueNS, step, probe)
}

func (c *calibration) launches() {
	t := &c.model.Timing
	c.shift(&t.LaunchNS, 0, func(p *meter) float64 { return p.launchTime(true) })
	c.shift(&t.WaitIdleNS, 0, func(p *meter) float64 { return p.launchTime(false) })
}

// sustained is the clock while a kernel keeps every SM busy, or 0 if that does not lower it.
func (c *calibration) sustained(kernel string) uint32 {
	mhz := c.loadedClockMHz(kernel)
	if mhz > 0.99*float64(c.model.ClockMHz) {
		return 0
	}
	return uint32(math.Round(mhz))
}

// shift moves a cost by what a probe takes on the device beyond the model so far.
func (c *calibration) shift(cost *sim.Parameter, least float64, probe func(*meter) float64) {
	c.set(cost, max(cost.Value+probe(c.meter)-c.simulated(probe), least), 1)
}

// solve finds the cost at which the model takes as long over a probe as the device does. The time must be
// nearly a straight line in the cost, so that a few steps of the secant method are enough.
func (c *calibration) solve(cost *sim.Parameter, step float64, probe func(*meter) float64) {
	measured := probe(c.meter)
	before, timeBefore := cost.Value, c.simulated(probe)
	c.set(cost, before+step, 1)
	var slope float64
	for range 3 {
		here := cost.Value
		if math.Abs(here-before) < step/10 {
			return
		}
		timeHere := c.simulated(probe)
		// The slope over a short step would be mostly noise.
		if math.Abs(here-before) > step/2 {
			slope = max((timeHere-timeBefore)/(here-before), 1/step)
		}
		c.set(cost, max(here+(measured-timeHere)/slope, 0), 1)
		before, timeBefore = here, timeHere
	}
}

// simulated runs a probe on the model so far.
func (c *calibration) simulated(probe func(*meter) float64) float64 {
	if c.err != nil {
		return 1
	}
	model, err := sim.Open(sim.Options{Model: c.model, Mode: sim.Timed})
	if err != nil {
		c.err = fmt.Errorf("the measurements make no model: %w", err)
		return 1
	}
	p := newMeter(c.ctx, model)
	figure := probe(p)
	c.err = errors.Join(p.err, model.Close())
	return figure
}
