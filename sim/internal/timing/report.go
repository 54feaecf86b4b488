package timing

import (
	"cmp"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/exec"
)

// tally is what a grid has done.
type tally struct {
	counters hw.Counters
	stalls   hw.Stalls
	// busy is in cycles of a sub-core.
	busy [hw.NumResources]Cycle
	// These are how long it has held each port of L2, DRAM, and each unit for atomics.
	l2Work     [2]tick
	dramWork   tick
	atomicWork []tick
	// hostSectors were written to and read from the host.
	hostSectors [2]uint64
	merges      merges
	wastes      wastes
}

// WarpInstructions counts what has been issued.
func (g *Grid) WarpInstructions() uint64 {
	if s := g.sampling; s != nil && s.profile != nil {
		return s.instructions
	}
	return g.issued()
}

// Describe fills in the figures of a grid that is done.
func (g *Grid) Describe(stats *hw.LaunchStats) {
	m := g.machine
	atFullClock := m.clock.wall(g.end) - g.launchedWall
	stats.Cycles, stats.Time = atFullClock-g.throttled, m.clock.duration(atFullClock)
	stats.Profile = g.profile()
	if g.sampling != nil {
		stats.Profile.Doubt = g.sampling.doubt
	}
}

func (g *Grid) profile() *hw.LaunchProfile {
	if s := g.sampling; s != nil && s.profile != nil {
		return s.profile
	}
	m := g.machine
	g.gather()
	p := &hw.LaunchProfile{
		Counters: g.counters, Stalls: g.stalls, LaunchCycles: g.start - g.launched, Blocks: g.blocks,
		SimulatedBlocks: g.started, Occupancy: float64(g.occupancy*g.footprint.warps) / float64(m.GPU.WarpsPerSM),
		CardSMs: m.GPU.SMs, BlocksPerSM: g.occupancy,
	}
	for _, visited := range g.visited {
		p.SMs += b2i(visited)
	}
	p.SMs = max(p.SMs, 1) // An estimate may give up before any block starts.
	running := float64(g.end - g.throttled - g.start)
	p.AchievedOccupancy = float64(g.stalls.Total()) / (running * float64(p.SMs*m.GPU.WarpsPerSM))
	busy := g.busy
	busy[hw.ResourceIssue] = g.WarpInstructions() + g.counters.RegisterConflicts
	for r := range hw.ResourceL2 {
		p.Busy[r] = min(float64(busy[r])/(running*float64(p.SMs*subCores)), 1)
	}
	share := func(work tick) float64 { return min(float64(work)/float64(ticksPerCycle)/running, 1) }
	p.Busy[hw.ResourceL2] = share(slices.Max(g.l2Work[:]))
	if g.atomicWork != nil {
		p.Busy[hw.ResourceAtomics] = share(slices.Max(g.atomicWork))
	}
	p.Busy[hw.ResourceDRAM] = share(g.dramWork)
	p.Busy[hw.ResourcePCIe] = share(slices.Max(g.hostSectors[:]) * m.fabric.toHost.sector)
	g.describeWastes(p, running*float64(p.SMs*subCores))
	return p
}

// A kernel is the ops of one program, by their number.
type kernel struct {
	name string
	ops  []*op
	// sites have the counts that have been gathered since the last report.
	sites []hw.InstructionProfile
	// listed says that it is among those launched since the last report.
	listed bool
}

type kernels struct {
	byEntry  map[*exec.Instruction]*kernel
	launched []*kernel
}

func (m *Machine) kernelAt(entry *exec.Instruction) *kernel {
	// A host that loads code without end must not grow the machine without end.
	const most = 4096
	all := m.kernels
	k := all.byEntry[entry]
	if k == nil {
		if len(all.byEntry) == most {
			clear(all.byEntry)
		}
		code, _ := m.Memory.Code(entry.Addr)
		k = &kernel{name: code.Name}
		all.byEntry[entry] = k
	}
	if !k.listed && len(all.launched) < most {
		k.listed, all.launched = true, append(all.launched, k)
	}
	return k
}

// chain returns the ops of a step, each of which leads to the next.
func (g *Grid) chain(step []*exec.Instruction) []*op {
	if g.kernel == nil {
		g.kernel = g.machine.kernelAt(step[0])
	}
	first := g.kernel.op(g.machine, step[0])
	if first.step != nil {
		return first.step
	}
	first.step = append(make([]*op, 0, len(step)), first)
	for i, in := range step[1:] {
		o := first.step[i]
		if o.next == nil { // A worker may be reading one that is set.
			o.next = g.kernel.op(g.machine, in)
		}
		first.step = append(first.step, o.next)
	}
	return first.step
}

func (k *kernel) op(m *Machine, in *exec.Instruction) *op {
	if in.Number < len(k.ops) && k.ops[in.Number] != nil {
		return k.ops[in.Number]
	}
	return k.add(m, in)
}

func (k *kernel) add(m *Machine, in *exec.Instruction) *op {
	for len(k.ops) <= in.Number {
		k.ops, k.sites = append(k.ops, nil), append(k.sites, hw.InstructionProfile{})
	}
	site := hw.InstructionProfile{Addr: in.Addr}
	if code, ok := m.Memory.Code(in.Addr); ok {
		site.Function, site.PC = code.Name, uint32(in.Addr-code.Base)
		if code.Source != nil {
			site.Source = code.Source(site.PC)
		}
	}
	site.Text = in.Text(int64(site.PC))
	k.ops[in.Number], k.sites[in.Number] = newOp(&m.Model, in), site
	return k.ops[in.Number]
}

// Kernels returns and clears the counts of each instruction.
func (m *Machine) Kernels() (profiles []hw.KernelProfile) {
	if m.estimator != nil {
		return nil // The counts would mix the whole card with a sample.
	}
	for _, g := range m.grids {
		g.gather()
	}
	all := m.kernels
	all.launched = slices.DeleteFunc(all.launched, func(k *kernel) bool {
		p := hw.KernelProfile{Kernel: k.name}
		for i := range k.sites {
			if site := &k.sites[i]; site.Stalls[hw.StallIssue] > 0 {
				p.Instructions = append(p.Instructions, *site)
				site.Stalls = hw.Stalls{}
				site.Sectors, site.BankConflicts = 0, 0
			}
		}
		slices.SortFunc(p.Instructions, func(a, b hw.InstructionProfile) int { return cmp.Compare(a.Addr, b.Addr) })
		profiles = append(profiles, p)
		k.listed = slices.ContainsFunc(m.grids, func(g *Grid) bool { return g.kernel == k })
		return !k.listed
	})
	return profiles
}
