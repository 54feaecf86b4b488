package gpu

import (
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/feature"
	"github.com/doorbell/doorbell/internal/wire"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/check"
	"github.com/doorbell/doorbell/sim/internal/check/bounds"
	"github.com/doorbell/doorbell/sim/internal/check/pinned"
	"github.com/doorbell/doorbell/sim/internal/check/stale"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/timing"
)

// residentGrids may run at once, as on a card; further launches wait.
const residentGrids = 128

// A Work is a launch, a copy, a fill or an inline write, from its start to its end.
type Work struct {
	// What names a transfer, as a finding does. It is empty for a launch.
	What string

	channel *Channel
	from    position
	checked *check.Work     // Only the checker's hook uses it.
	pinned  pinned.Transfer // The same goes for this.
}

// A Grid is the work of one launch.
type Grid struct {
	Work
	exec.Launch
	QMD   hw.QMD
	Stats hw.LaunchStats

	code hw.Code
	// limiter is for the hook that checks bounds.
	limiter bounds.Limiter
	// bankMemory is what memory holds where the cached banks came from.
	bankMemory [hw.ConstantBanks][]byte
	blocksDone uint64
	done       bool
	// followsPinned says that the check of pinned memory hears of its accesses.
	followsPinned bool
	stale         stale.Hook
	// dependent is the grid that waits on its latch, if any. heldBack says that it has ended before its own primary.
	dependent *Grid
	heldBack  bool
	// Each engine keeps its own record of the grid.
	run   *exec.Grid
	timed *timing.Grid
}

// launch starts the QMD that the channel last named, without waiting for earlier ones.
func (c *Channel) launch() (bool, error) {
	if len(c.gpu.grids) >= residentGrids || c.turnHolder() != nil || c.heldByPrimary(c.state.QMD()) {
		return false, nil
	}
	return true, c.start(c.state.QMD(), c.position(), nil)
}

// start starts a grid. Previous is the launch before it in a chain, or nil.
func (c *Channel) start(addr hw.VA, from position, previous *Work) error {
	g := c.gpu
	version := g.desc.ComputeClass.QMDVersion()
	record := g.space.Read(hw.Range{Base: addr, Size: version.Bytes()})
	if uint64(len(record)) < version.Bytes() {
		return g.badAddress("QMD fetch", addr+hw.VA(len(record)))
	}
	grid := exec.Recycled(&g.spare)
	if err := g.qmds.Decode(&grid.QMD, record, version); err != nil {
		return fmt.Errorf("%w (QMD at %v)", err, addr)
	}
	grid.Work = Work{channel: c, from: from}
	grid.Textures = c.texturePools(record, version)
	grid.code, _ = g.space.Code(grid.QMD.Program)
	grid.Stats = hw.LaunchStats{Kernel: grid.code.Name, QMD: addr}
	grid.blocksDone, grid.done = 0, false
	grid.heldBack = false
	if err := c.prepare(grid, previous); err != nil {
		fault, ok := errors.AsType[*hw.Fault](err)
		if !ok {
			fault = &hw.Fault{Kind: hw.ErrBadCommand, Addr: addr, Detail: fmt.Sprintf("%v (QMD at %v)", err, addr)}
		}
		fault.Site.Kernel = grid.code.Name
		return fault
	}
	if err := g.engine.Start(grid); err != nil {
		return err
	}
	c.tieToPrimary(grid)
	c.grids++
	c.subcontext.gridStarted()
	g.grids = append(g.grids, grid)
	g.blocksLaunched.Add(grid.QMD.Grid.Count())
	return nil
}

// prepare refuses a launch that a card would fault on, and otherwise describes it for the engine and the hooks.
func (c *Channel) prepare(grid *Grid, previous *Work) error {
	g, q := c.gpu, &grid.QMD
	grid.SharedWindow, grid.LocalWindow = c.state.Windows()
	if err := g.desc.CheckShape(&q.Shape); err != nil {
		return err
	}
	if q.Program%sass.WordSize != 0 {
		return fmt.Errorf("program address %v is not a multiple of %d", q.Program, sass.WordSize)
	}
	if g.space.Fetch(q.Program) == nil {
		return g.badAddress("instruction fetch", q.Program)
	}
	if grid.SharedWindow == 0 || grid.LocalWindow == 0 {
		return errors.New("a launch before the channel's shared and local windows are set")
	}
	if g.desc.Arch.Has(feature.AlignedSharedWindow) && grid.SharedWindow%hw.SharedWindowBytes != 0 {
		return fmt.Errorf("the shared window at %v is not 4 GiB aligned", grid.SharedWindow)
	}
	if err := c.checkLocalMemory(q.LocalBytes); err != nil {
		return err
	}
	grid.Shape, grid.Program = q.Shape, q.Program
	grid.Resident = g.desc.ResidentClusters(&q.Shape) * q.ClusterBlocks()
	grid.Triggers, grid.AwaitsPrimary = q.Overlap.Triggers, c.primaryOf(q.Overlap.Wait) != nil
	// Before sm_90 the reserved bytes follow the kernel's own, where they would hide an overrun.
	grid.BarredShared = 0
	reservedLast := !g.desc.Arch.Has(feature.ReservedSharedFirst)
	if grid.code.OwnSharedOnly && reservedLast && q.SharedBytes >= grid.code.SharedBytes+hw.ReservedSharedBytes {
		grid.BarredShared = hw.ReservedSharedBytes
	}
	g.invalidate(q.Invalidate)
	if err := g.loadBanks(grid); err != nil {
		return err
	}
	grid.Hooks = grid.Hooks[:0]
	for _, h := range g.hooks {
		if err := h.Launch(grid, previous); err != nil {
			return err
		}
	}
	g.launches++
	grid.Number = g.launches
	g.debugger.Launch(&grid.Launch, &grid.code)
	g.drafter.offer(grid)
	return nil
}

// loadBanks reads a launch's constant banks through the cache.
func (g *GPU) loadBanks(grid *Grid) error {
	for i, bank := range &grid.QMD.Banks {
		if bank.Size == 0 {
			grid.Banks[i], grid.bankMemory[i] = nil, nil
			continue
		}
		// A card reads only what the code asks for, so a bank may run past its mapping.
		memory := g.space.Read(hw.Range{Base: bank.Base, Size: min(bank.Size, hw.MaxBankBytes)})
		if len(memory) == 0 {
			return g.badAddress(fmt.Sprintf("constant bank %d", i), bank.Base)
		}
		grid.bankMemory[i] = memory
		grid.Banks[i] = g.constants.load(bank.Base, memory, grid.QMD.InvalidateBanks>>i&1 != 0)
	}
	return nil
}

// checkLocalMemory holds the channel's local memory against a launch. Threads
// keep their stacks in the executor, so the memory itself is never touched.
func (c *Channel) checkLocalMemory(perThread uint32) error {
	if perThread == 0 {
		return nil
	}
	base, have := c.state.LocalMemory()
	need, total := c.gpu.desc.LocalMemoryBytes(perThread)
	if have < need {
		const format = "%d bytes of local memory for each thread take %d for each TPC, and the channel has %d"
		return fmt.Errorf(format, perThread, need, have)
	}
	r := hw.Range{Base: base, Size: total}
	if err := checkLines("local memory", wire.Lines{Base: r.Base, Length: r.Size, Count: 1}); err != nil {
		return err
	}
	return c.gpu.mapped("local memory", r)
}

func (g *GPU) invalidate(caches hw.Caches) {
	if caches&hw.InstructionCache != 0 {
		g.engine.InvalidateCode()
	}
	if caches&hw.ConstantCache != 0 {
		g.constants.generation++
	}
}

// count records how far an engine has got with a grid.
func (g *GPU) count(grid *Grid, blocksDone, warpInstructions uint64) {
	g.blocksDone.Add(blocksDone - grid.blocksDone)
	grid.blocksDone, grid.Stats.WarpInstructions = blocksDone, warpInstructions
}

// retire completes the grids that have ended.
func (g *GPU) retire() error {
	ran, kept := len(g.grids), 0
	for i := range ran {
		if grid := g.grids[i]; !grid.done {
			g.grids[kept] = grid
			kept++
		} else if grid.AwaitsPrimary {
			grid.heldBack = true
		} else if err := g.complete(grid); err != nil {
			g.grids = append(g.grids[:kept], g.grids[i+1:]...)
			return grid.from.fault(grid.channel, err)
		}
	}
	g.grids = append(g.grids[:kept], g.grids[ran:]...)
	return nil
}

// complete performs a finished grid's releases, and starts the next of its chain.
func (g *GPU) complete(grid *Grid) error {
	for _, f := range g.followers {
		f.show(grid)
	}
	g.showLaunch(grid)
	if g.listener != nil {
		g.listener.order.Ran(grid.Stats.WarpInstructions)
	}
	g.debugger.Ended()
	g.end(&grid.Work)
	for i := range grid.QMD.Releases {
		if s := &grid.QMD.Releases[i]; s.Addr != 0 {
			if err := grid.channel.release(*s, &grid.Work); err != nil {
				return err
			}
		}
	}
	if next := grid.QMD.Next; next != 0 {
		if err := grid.channel.start(next, grid.from, &grid.Work); err != nil {
			return err
		}
	}
	grid.channel.grids--
	grid.channel.subcontext.gridEnded()
	err := g.releaseDependent(grid)
	g.spare = append(g.spare, grid)
	return err
}
