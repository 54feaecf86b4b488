package exec

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/check/undefined"
	"github.com/doorbell/doorbell/sim/internal/texunit"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// Launch is what a QMD and its channel say of a grid.
type Launch struct {
	hw.Shape
	Program hw.VA
	// BarredShared is how many of the last SharedBytes the kernel may not touch.
	BarredShared uint32
	// Banks are the constant banks. Start copies them.
	Banks                     [warp.Banks][]byte
	SharedWindow, LocalWindow hw.VA
	// Textures says where the descriptors of textures and surfaces lie.
	Textures texunit.Pools
	// Resident is how many blocks the whole GPU holds at once.
	Resident int
	// Hooks are told what the grid does, in the order of this list.
	Hooks []Hook
	// Values, if set, follows the grid's undefined values.
	Values *undefined.Checker
	// Limiter, unless nil, holds accesses to their arrays. It needs an orderly grid, which is one with hooks.
	Limiter Limiter
	// Drafter, unless nil, lets the blocks of an orderly grid run as drafts, on several workers.
	Drafter Drafter
	// Instruments, unless nil, add to the kernel's code. Number is what they call the launch.
	Instruments *Instruments
	Number      uint64
	// Stepped grids are run through [Grid.StartBlock] and [Block.Step], not [Grid.Run].
	Stepped bool
	// Cancel takes a cluster that has not started out of a stepped grid, and gives its index.
	Cancel func() (index uint64, cancelled bool)
	// Triggers has the grid find out when its dependent may start, and AwaitsPrimary makes griddepcontrol.wait wait.
	Triggers, AwaitsPrimary bool
	// Batched lets one step also run the instructions before it that touch only the warp's own registers.
	Batched bool
	// Follower, unless nil, lets a stepped grid run ahead instead, if its kernel cannot tell: see [Grid.RunsAhead].
	Follower Follower
}

// State is how a grid stands after a slice.
type State uint8

// The states.
const (
	Running State = iota
	// Stuck means that every resident block repeats a state, and that the slice changed no memory.
	Stuck
	Done
)

// A Grid is a launch in progress.
type Grid struct {
	Launch
	// OnConstantLoad, which a hook may set in GridStart, hears of each load from a bank that has an index. It is slow.
	OnConstantLoad func(*Access)

	executor *Executor
	program  *program
	layout   layout
	// blocks and the counts of progress are of teams: clusters where gangs are scheduled, and otherwise blocks.
	blocks     uint64
	teamBlocks uint64
	values     undefined.Launch

	style
	dependence

	// These are the hooks that want [Accesses] and [Issues].
	accessHooks, issueHooks []Hook
	// teamworkHooks are those that want [Teamwork].
	teamworkHooks []Hook
	// accesses stands for all of accessHooks.
	accesses      Hook
	lastUnwatched unwatching
	drafting
	// parallel says that several workers are running the grid.
	parallel bool

	*bankMemory

	// The rest is guarded by mu while workers run.
	mu sync.Mutex
	progress
	// waiting are the resident blocks that no worker has, oldest turn first.
	waiting []*Block
	// idle are the grid's blocks that have ended, and keep their slots.
	idle    []*Block
	helpers sync.WaitGroup
}

// style is how a grid runs, which follows from its hooks and from who schedules it.
type style struct {
	// flavour is the kind of code that each block starts with.
	flavour flavour
	// orderly says that the grid has hooks. It then runs on one worker, in an order that repeats.
	orderly bool
	random  *rand.Rand // It is nil unless warps are to interleave at random.
	// instructionCycles is what an instruction adds to its block's clock. Whoever steps a grid keeps time instead.
	instructionCycles uint64
}

// progress is the part of a grid that starts from zero.
type progress struct {
	started, finished uint64
	// returned are the blocks that were claimed, and then did not start.
	returned []blockClaim
	// The teams before firstWave cannot be cancelled. Those that have been are no longer among the grid's blocks.
	firstWave, cancelled uint64
	instructions         uint64
	slots                int
	// admit gives the next turn to a new block, since the last block may be waiting for it.
	admit bool
	// blocksWait says that some block has seemed to wait for another.
	blocksWait bool
	// circling says that a probe has seen blocks wait without polling.
	circling bool
	// barren counts the slices since a block ended.
	barren int
	// blockWork is what the last finished block cost. It decides how many blocks a worker claims at once.
	blockWork int
	// slice is the work that this slice may do, and spent what it has done.
	slice, spent int
	sliceStart   uint64 // in cycles
	cycles       uint64 // the latest that any block has reached
	err          error
	contention   contention
	detector     Detector
}

// Start makes a grid. Nothing runs yet.
func (e *Executor) Start(l *Launch) (*Grid, error) {
	const maxThreads, maxRegisters = vec.Lanes * maxWarps, 256
	threads := l.Block.Count()
	if threads == 0 || threads > maxThreads || l.Registers > maxRegisters || l.LocalBytes > warp.WindowBytes {
		const format = "no SM runs a block of %v threads, each with %d registers and %d bytes of local memory"
		return nil, &hw.Fault{Kind: hw.ErrBadCommand, Detail: fmt.Sprintf(format, l.Block, l.Registers, l.LocalBytes)}
	}
	g := Recycled(&e.freeGrids)
	g.Launch, g.executor = *l, e
	g.teamBlocks = 1
	if !l.Stepped {
		g.teamBlocks = uint64(l.ClusterBlocks())
	}
	g.blocks, g.progress = l.Grid.Count()/g.teamBlocks, progress{}
	g.untriggered.Store(int64(l.Grid.Count()))
	g.held.Store(false)
	g.OnConstantLoad = nil
	g.Resident = max(g.Resident/int(g.teamBlocks), 1)
	// A card would start all of a small grid at once. Holding back half lets even that exercise its cancelling.
	g.firstWave = min(uint64(g.Resident), (g.blocks+1)/2)
	g.layout = layout{threads: l.Block, sharedBytes: l.SharedBytes - l.BarredShared, localBytes: l.LocalBytes &^ 3}
	g.sortHooks()
	g.drafting = drafting{}
	g.style = style{orderly: len(l.Hooks) > 0 || l.Values != nil}
	if len(g.accessHooks) > 0 {
		g.flavour = watched
	}
	if g.orderly && e.Seed != 0 {
		g.random = rand.New(rand.NewPCG(e.Seed, 0))
	}
	if !g.Stepped {
		g.instructionCycles = cyclesPerInstruction
	}
	g.loadBanks()
	g.program = e.program(g)
	g.Stepped = g.Stepped && !g.program.ahead
	g.layout.frameRows = warp.FrameRows(int(g.program.frameRegisters))
	if l.Values != nil {
		g.startValues()
	}
	g.layout.frameRows += g.program.instrumentRows + g.program.limiterRows
	e.liveGrids++
	for _, h := range g.Hooks {
		h.GridStart(g)
	}
	return g, nil
}

// sortHooks lists the hooks that want each kind of event.
func (g *Grid) sortHooks() {
	g.accessHooks = wanting(g.accessHooks[:0], g.Hooks, Accesses)
	g.accesses = asOne(g.accessHooks)
	g.lastUnwatched.pcs = g.lastUnwatched.pcs[:0]
	g.issueHooks = wanting(g.issueHooks[:0], g.Hooks, Issues)
	g.teamworkHooks = wanting(g.teamworkHooks[:0], g.Hooks, Teamwork)
}

// A bankMemory holds the constant banks of one grid after another. It is zero past each bank's size.
type bankMemory struct {
	constants []byte
	bankSizes [warp.Banks]int
}

var spareBanks = sync.Pool{New: func() any {
	return &bankMemory{constants: make([]byte, warp.Banks*warp.BankBytes+Slack)}
}}

// loadBanks lays the banks out at fixed places, with zeros past their ends.
func (g *Grid) loadBanks() {
	if g.bankMemory == nil {
		g.bankMemory = spareBanks.Get().(*bankMemory)
	}
	for i, data := range &g.Banks {
		if len(data) == 0 && g.bankSizes[i] == 0 {
			continue
		}
		bank := g.constants[i*warp.BankBytes:][:warp.BankBytes]
		n := copy(bank, data)
		clear(bank[n:max(n, g.bankSizes[i])])
		g.bankSizes[i], g.Banks[i] = n, bank[:n]
	}
}

// Release ends the grid, finished or not, and keeps its memory for the next.
func (g *Grid) Release() {
	e := g.executor
	// A few blocks serve most grids, but every stepped launch fills the GPU.
	keptBlocks := 64
	if g.program.stepped {
		keptBlocks = max(keptBlocks, g.Resident)
	}
	room := max(keptBlocks-len(e.freeBlocks), 0)
	e.freeBlocks = append(e.freeBlocks, g.idle[:min(len(g.idle), room)]...)
	clear(g.idle)
	clear(g.waiting)
	g.idle, g.waiting = g.idle[:0], g.waiting[:0]
	if w := e.worker(0); w.grid == g {
		w.grid = nil // Otherwise the next launch, which reuses g, would find the worker already attached.
	}
	e.freeGrids = append(e.freeGrids, g)
	e.liveGrids--
}

// WarpInstructions counts what has been issued.
func (g *Grid) WarpInstructions() uint64 { return g.instructions }

// BlocksDone counts the blocks that have ended.
func (g *Grid) BlocksDone() uint64 { return (g.finished + g.cancelled) * g.teamBlocks }

// Now is the latest time that any of the grid's blocks has reached.
func (g *Grid) Now() time.Duration { return g.executor.timeOf(g.cycles) }

// retire counts a block that has ended, and keeps its memory for the next.
func (g *Grid) retire(b *Block) {
	g.finished++
	g.idle = append(g.idle, b)
}

func (g *Grid) newBlock() *Block {
	if len(g.idle) > 0 {
		return Recycled(&g.idle)
	}
	return g.freshBlock()
}

// freshBlock returns a block that the grid has not had yet.
func (g *Grid) freshBlock() *Block {
	b := Recycled(&g.executor.freeBlocks)
	b.grid, b.Slot = g, g.slots
	b.cluster, b.rank = nil, 0
	b.values.SetPeers(nil)
	g.slots++
	return b
}

// localFloor is the lowest local address that a thread may use.
func (g *Grid) localFloor() uint32 {
	if g.LocalFromZero {
		return 0
	}
	return warp.WindowBytes - g.layout.localBytes
}
