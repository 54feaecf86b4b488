package timing

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/internal/warpgroup"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/model"
)

// A unit is an input latch of a sub-core.
type unit uint8

const (
	noUnit unit = iota
	aluUnit
	fp32Unit
	imadUnit
	fp16Unit
	fp64Unit
	tensorUnit
	xuUnit
	uniformUnit
	memoryUnit
	// unitRoom is a power of two, which spares the scheduler's scan a bounds check.
	unitRoom = 16
)

// An effect is what an instruction does to time, besides holding a unit and raising scoreboards.
type effect uint8

const (
	noEffect effect = iota
	stores
	copiesAsync
	commitsAsync
	testsBarrier
	fences
	fencesDevice
	queues // It waits its turn behind the issue stage.
	sharesFP64
	loadsConstant
	multiplies // It starts a wgmma.
	gathers    // It arrives at the cluster's barrier.
	readsClock
	sleeps
	synchronises
)

// An op is an instruction's costs, worked out once. What every issue reads comes first.
type op struct {
	// next is the instruction after it, once a step has had both.
	next   *op
	number uint32
	unit   unit
	// plain says that it only holds its unit, and waits that it waits for some scoreboard.
	plain, waits bool
	// gap is the least time to the warp's next issue, and interval to the unit's.
	gap, interval Cycle
	operands      operands

	addr     hw.VA
	resource hw.Resource
	effect   effect
	// reason is what to call a wait for its scoreboards.
	reason      hw.Stall
	wait        uint8
	write, read sass.Scoreboard
	// DEPBAR waits for countBoard to fall to count.
	countBoard sass.Scoreboard
	count      uint8
	// bypass keeps a load out of L1, and counts marks an atomic that merges equal addresses.
	bypass, counts bool
	// indexed marks an access of local or constant memory whose lanes may differ.
	indexed bool
	// branches marks an instruction that waits for the branch unit even if it goes on to the next.
	branches bool
	// volatile marks a load for which L2 takes as long as for an atomic.
	volatile bool
	// local and convertsDouble mark waste.
	local, convertsDouble bool
	// spins marks the swap of a loop in shared memory. Of the lanes that meet on a word one tries, and the rest fail.
	spins bool
	// reports says that the executor tells of every access that it makes.
	reports bool
	// spillLines is how many lines a store to local memory writes.
	spillLines uint8
	// bulk marks a copy that the SM's engine makes.
	bulk bool
	// commits marks a wgmma that closes its group.
	commits bool

	latency, readLatency Cycle
	// hold is the least time for which it keeps the SM's memory pipe, or for which a wgmma keeps shared memory.
	hold Cycle
	// pass is the texture unit's time for one pass, and 0 for the instructions of other units.
	pass Cycle
	// turn is how long L2 takes over each of an atomic's lanes that meet on one word.
	turn tick

	in   *exec.Instruction
	memo *memo
	// step is the ops of the step that starts with it, if there is one.
	step []*op
}

// A memo saves work on a memory instruction's next access. No turn touches it.
type memo struct {
	// videoPage is one that it has used, and that is not on the host.
	videoPage uint64
	// An LDGSTS has an access in each space.
	shared bankMemo
	global lineMemo
}

// operands describes an instruction's reads of the two register banks. The
// reuse cache has an entry for each port and bank, which is a byte of these words.
type operands struct {
	// wanted holds each register plus one, touched is all ones where there is one, and kept is what stays.
	wanted, touched, kept uint64
	reads                 [2]uint8
}

func newOp(m *model.Model, in *exec.Instruction) *op {
	c := in.Control
	o := &op{in: in, addr: in.Addr, wait: c.Wait, write: c.Write, read: c.Read, countBoard: sass.NoScoreboard,
		reason: hw.StallUnit, gap: gapOf(c), latency: 1, readLatency: 1, number: uint32(in.Number)}
	t := &m.Timing
	pipe := func(u unit, r hw.Resource, work int, rate model.Parameter) {
		o.unit = u
		o.resource = r
		o.interval = interval(work*subCores, rate.Value)
	}
	variable := func(latency model.Parameter) {
		o.latency, o.readLatency = cycles(latency), min(cycles(latency), cycles(t.SharedReadLatency))
	}
	switch unitOf(t, in) {
	case trait.ALU:
		pipe(aluUnit, hw.ResourceALU, hw.WarpSize, t.ALULanes)
		o.operands = operandsOf(in)
	case trait.FMA:
		o.operands = operandsOf(in)
		if in.Hazard.Pipe != trait.IntegerPipe {
			pipe(fp32Unit, hw.ResourceFP32, hw.WarpSize, t.FP32Lanes)
			break
		}
		pipe(imadUnit, hw.ResourceIMAD, hw.WarpSize*(1+b2i(isWide(in))), t.IMADLanes)
		if t.FP32Lanes.Value <= t.IMADLanes.Value { // With no second FP32 pipe, integers share the first.
			o.unit, o.resource = fp32Unit, hw.ResourceFP32
		}
	case trait.FP16:
		pipe(fp16Unit, hw.ResourceFP16, hw.WarpSize, t.FP16Lanes)
		o.operands = operandsOf(in)
	case trait.Tensor:
		if warpgroup.IsProduct(&in.Inst) {
			o.describeProduct(t)
			break
		}
		// Whatever the type, a register of A takes as long as 512 multiply-adds of halves.
		rate := t.TensorFMAs
		if in.Has(sass.ModF32) {
			rate = t.TensorFMAsF32
		}
		pipe(tensorUnit, hw.ResourceTensor, 512*int(in.Src()[0].Count), rate)
	case trait.FP64:
		pipe(fp64Unit, hw.ResourceFP64, hw.WarpSize, t.FP64Lanes)
		if in.Hazard.Pipe == trait.MatrixPipe {
			pipe(fp64Unit, hw.ResourceFP64, 128*int(in.Src()[0].Count), t.TensorFMAsF64)
			const shortestProduct = 16 // So the smallest shape gets half of an H100's rate, as our card showed.
			o.interval = max(o.interval, shortestProduct)
		}
		variable(t.FP64Latency)
		if t.FP64Lanes.Value < subCores {
			o.effect = sharesFP64
		}
	case trait.XU:
		pipe(xuUnit, hw.ResourceXU, hw.WarpSize, t.XULanes)
		variable(t.XULatency)
		o.effect = queues
	case trait.Uniform:
		o.unit, o.interval = uniformUnit, 1
	case trait.SharedUnit, trait.GlobalUnit, trait.TextureUnit:
		o.describeAccess(t)
	case trait.ConstantUnit:
		variable(t.ConstantLatency)
		o.effect = loadsConstant
	case trait.UniformConstantUnit:
		variable(t.ConstantLatency)
	case trait.SpecialUnit:
		variable(t.SpecialLatency)
	case trait.CollectiveUnit, trait.ConvergenceUnit:
		variable(t.CollectiveLatency)
	}
	o.indexed = exec.IsIndexed(&in.Inst)
	o.describeControl()
	o.describeWaste()
	o.waits = o.wait != 0 || o.countBoard < counters
	o.plain = o.unit != memoryUnit && o.effect == noEffect && min(o.read, o.write) >= sass.NumScoreboards
	return o
}

func unitOf(t *model.Timing, in *exec.Instruction) trait.Unit {
	u := in.Hazard.Unit
	if u == trait.XU && t.FP64Lanes.Value < t.XULanes.Value && isWide(in) {
		return trait.FP64 // Conversions of 64 bits are as slow as doubles.
	}
	return u
}

func isWide(in *exec.Instruction) bool {
	wide := func(o sass.Operand) bool { return o.Count == 2 }
	return slices.ContainsFunc(in.Dst(), wide) || slices.ContainsFunc(in.Src(), wide)
}

// gapOf returns the least cycles to the warp's next issue, with the quirks that Huerta et al. found.
func gapOf(c sass.Control) Cycle {
	const longestWithoutYield, zeroWithYield = 11, 45
	switch {
	case c.Yield && c.Stall == 0:
		return zeroWithYield
	case c.Yield:
		return Cycle(max(c.Stall, 2))
	case c.Stall > longestWithoutYield:
		return 2
	}
	return Cycle(max(c.Stall, 1))
}

func operandsOf(in *exec.Instruction) (o operands) {
	var seen []uint8
	for _, r := range in.Uses() {
		if r.Kind != sass.GPR || slices.Contains(seen, r.N) {
			continue
		}
		seen = append(seen, r.N)
		o.reads[r.N%2]++
		if r.Port == sass.NoPort {
			continue
		}
		shift := 8 * (2*uint(r.Port) + uint(r.N%2))
		o.wanted |= uint64(r.N+1) << shift
		o.touched |= 0xff << shift
		if in.Control.Reuse&r.Port.Mask() != 0 && !in.Control.Yield {
			o.kept |= uint64(r.N+1) << shift
		}
	}
	return o
}

// describeAccess follows Huerta et al.'s table, in which wider accesses take a few cycles more.
func (o *op) describeAccess(t *model.Timing) {
	in := o.in
	words := Cycle(max(in.AccessSize()/4, 1))
	o.memo = &memo{videoPage: Never}
	o.unit = memoryUnit
	o.hold = cycles(t.LSUCycles)
	o.interval = max(cycles(t.AddressCycles), words*wordCycles)
	if in.Hazard.Unit == trait.SharedUnit {
		o.resource, o.reason = hw.ResourceShared, hw.StallShared
		o.latency, o.readLatency = cycles(t.SharedLatency)+words/4*wordCycles, cycles(t.SharedReadLatency)
	} else {
		o.resource, o.reason = hw.ResourceL1, hw.StallGlobal
		// The parameter is for a chase of pointers, which are two words.
		o.latency, o.readLatency = cycles(t.L1Latency)+words*wordCycles-2*wordCycles, cycles(t.GlobalReadLatency)
	}
	if in.Hazard.Unit == trait.TextureUnit {
		o.describeTexture(t)
	}
	o.bulk = in.Traits().Effect == trait.Bulk
	switch is := in.Traits(); {
	case is.Effect == trait.AsyncCopy, is.Effect == trait.Bulk, is.Space == trait.Cluster:
		o.effect, o.bypass = copiesAsync, in.Has(mod.BYPASS)
	case is.Effect == trait.Atomic, is.Effect == trait.Store && is.Lanes == trait.EachLane:
		o.readLatency += 1 + words*wordCycles
		o.counts, o.spins = in.Has(mod.POPC), in.Has(mod.SPIN)
		if len(in.Dst()) == 0 && (is.Space == trait.Global || is.Space == trait.Generic || is.Space == trait.Texture) {
			o.effect = stores
		}
	case in.Op == sass.LDGDEPBAR, in.Op == sass.UTMACMDFLUSH:
		o.effect = commitsAsync
	case is.Effect == trait.Mbarrier && in.Has("PHASECHK"):
		o.effect = testsBarrier
	case in.Op == sass.MEMBAR && in.Has(mod.CTA):
		o.effect = fences
	case in.Op == sass.MEMBAR:
		o.effect = fencesDevice
	}
	o.reports = in.Hazard.Accesses(trait.Global) || in.Hazard.Accesses(trait.Shared)
	o.turn = ticks(t.AtomicCycles)
	o.volatile = in.Hazard.Effect == trait.Load && in.Has("SYS")
	if addsFloats(in) {
		o.turn = ticks(t.FloatAtomicCycles)
	}
	if in.Hazard.Accesses(trait.Local) {
		o.hold = max(o.hold, interval(int(words)*lineBytes, t.L1BytesPerCycle.Value))
		if in.Hazard.Effect == trait.Store {
			o.spillLines = uint8(words)
		}
	}
}

// addsFloats tells an atomic on floats by its rounding, which no other has.
func addsFloats(in *exec.Instruction) bool { return in.Has(sass.ModRN) }

func (o *op) describeControl() {
	switch in, src := o.in, o.in.Src(); in.Op {
	case sass.DEPBAR:
		o.wait |= uint8(src[2].Imm)
		if src[0].Kind == sass.Counter && src[0].Reg < sass.NumScoreboards {
			o.countBoard, o.count = sass.Scoreboard(src[0].Reg), uint8(src[1].Imm)
		}
	case sass.WARPGROUP:
		if pending, waits := warpgroup.Wait(&in.Inst); waits {
			o.countBoard, o.count = productBoard, uint8(pending)
		}
	case sass.BRA, sass.BSYNC:
		o.branches = true
	case sass.BAR:
		if !in.Has(mod.ARV) {
			o.effect = synchronises
		}
	case sass.UCGABARARV:
		o.effect = gathers
	case sass.NANOSLEEP, sass.UCGABARWAIT, sass.ACQBULK:
		o.effect = sleeps
	default:
		if in.Hazard.Effect == trait.ReadSpecial {
			o.effect = readsClock
		}
	}
	o.wait &= 1<<sass.NumScoreboards - 1
}
