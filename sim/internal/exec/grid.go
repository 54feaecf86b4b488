package exec

import (
	"fmt"
	"math/bits"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// Launch is what a QMD and its channel say of a grid.
type Launch struct {
	Program                 hw.VA
	Grid, Block             hw.Dim3
	Registers, Barriers     uint32
	SharedBytes, LocalBytes uint32
	Banks                   [warp.Banks][]byte // copied by Start
	SharedWindow            hw.VA
	LocalWindow             hw.VA
	// Resident is how many blocks the whole GPU holds at once.
	Resident int
	// Observer, if set, keeps the grid to one worker.
	Observer Observer
	// Stepped grids are run through [Grid.StartBlock] and [Block.Step], not [Grid.Run].
	Stepped bool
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
	executor *Executor
	program  *program
	shape    blockShape
	blocks   uint64
	random   *rand.Rand // nil unless warps are to interleave at random

	constants []byte
	bankSizes [warp.Banks]int

	// The rest is guarded by mu while workers run.
	mu sync.Mutex
	progress
	// waiting are the resident blocks that no worker has, oldest turn first.
	waiting []*Block
	// idle are the grid's blocks that have ended, and keep their slots.
	idle    []*Block
	helpers sync.WaitGroup
}

// progress is the part of a grid that starts from zero.
type progress struct {
	started, finished uint64
	instructions      uint64
	slots             int
	// admit says that the next turn goes to a new block, since the last one may be waiting for it.
	admit bool
	// blockWork is what the last finished block cost, to size claims by.
	blockWork int
	// slice is the work that this slice may do, and spent what it has done.
	slice, spent int
	sliceStart   uint64 // in cycles
	cycles       uint64 // the latest that any block has reached
	err          error
	suspicion
}

// Start makes a grid. Nothing runs yet.
func (e *Executor) Start(l *Launch) (*Grid, error) {
	const maxThreads, maxRegisters = vec.Lanes * maxWarps, 256
	threads := l.Block.Count()
	if threads == 0 || threads > maxThreads || l.Registers > maxRegisters || l.LocalBytes > warp.WindowBytes {
		return nil, &hw.Fault{Kind: hw.ErrBadCommand, Detail: fmt.Sprintf(
			"no SM runs a block of %v threads, each with %d registers and %d bytes of local memory", l.Block, l.Registers, l.LocalBytes)}
	}
	g := recycled(&e.freeGrids)
	g.Launch, g.executor, g.blocks, g.progress = *l, e, l.Grid.Count(), progress{}
	g.Resident = max(g.Resident, 1)
	g.shape = blockShape{l.Block, warp.FrameRows(int(l.Registers)), l.SharedBytes, l.LocalBytes &^ 3}
	g.loadBanks()
	g.program, g.random = e.program(g), nil
	if l.Observer != nil && e.Seed != 0 {
		g.random = rand.New(rand.NewPCG(e.Seed, 0))
	}
	e.liveGrids++
	return g, nil
}

// loadBanks lays the banks out at fixed places, with zeros past their ends.
func (g *Grid) loadBanks() {
	if g.constants == nil {
		g.constants = make([]byte, warp.Banks*warp.BankBytes+Slack)
	}
	for i, data := range g.Banks {
		bank := g.constants[i*warp.BankBytes:][:warp.BankBytes]
		n := copy(bank, data)
		clear(bank[n:max(n, g.bankSizes[i])])
		g.bankSizes[i], g.Banks[i] = n, bank[:n]
	}
}

// Release ends the grid, finished or not, and keeps its memory for the next.
func (g *Grid) Release() {
	e := g.executor
	// A few blocks serve most grids; one that kept thousands resident should not pin them.
	const keptBlocks = 64
	e.freeBlocks = append(e.freeBlocks, g.idle[:min(len(g.idle), max(keptBlocks-len(e.freeBlocks), 0))]...)
	clear(g.idle)
	clear(g.waiting)
	g.idle, g.waiting, g.Observer = g.idle[:0], g.waiting[:0], nil
	if w := e.workers; len(w) > 0 && w[0].grid == g {
		w[0].grid = nil // or the stepper would take the next launch for this one
	}
	e.freeGrids = append(e.freeGrids, g)
	e.liveGrids--
}

// WarpInstructions counts what has been issued.
func (g *Grid) WarpInstructions() uint64 { return g.instructions }

// BlocksDone counts the blocks that have ended.
func (g *Grid) BlocksDone() uint64 { return g.finished }

// Now is the latest time that any of the grid's blocks has reached.
func (g *Grid) Now() time.Duration { return g.executor.timeOf(g.cycles) }

// The clock in cycles and in nanoseconds. The products need more than 64 bits after a few months.
func (e *Executor) timeOf(cycles uint64) time.Duration {
	return time.Duration(scale(cycles, 1000, uint64(e.ClockMHz)))
}

func (e *Executor) cyclesOf(t time.Duration) uint64 {
	return scale(uint64(t), uint64(e.ClockMHz), 1000)
}

func scale(x, times, over uint64) uint64 {
	hi, lo := bits.Mul64(x, times)
	q, _ := bits.Div64(hi%over, lo, over)
	return q
}

// Work is counted in warp instructions, with a surcharge for polling.
const (
	// firstSlice runs on the caller's thread, so that small launches never wake another.
	firstSlice = 1 << 15
	// longestSlice takes a few milliseconds for each worker.
	longestSlice = 1 << 22
	// observedSlice does too, at the speed of a checker.
	observedSlice = 1 << 17
	longestTurn   = 1 << 18
	// claimWork is what a worker takes at once, so that short blocks do not contend for the lock.
	claimWork = 1 << 15
	maxClaim  = 128
)

// Run advances the grid by one slice. No worker runs once it returns.
func (g *Grid) Run() (State, error) {
	e := g.executor
	if g.err != nil {
		return Running, g.err
	}
	if g.suspected {
		return g.probe(e.worker(0))
	}
	workers, limit := 1, observedSlice
	if g.Observer == nil {
		if g.slice > 0 {
			workers = int(min(uint64(e.Workers), g.blocks-g.finished))
		}
		limit = workers * longestSlice
	}
	g.slice, g.spent = min(max(8*g.slice, firstSlice), limit), 0
	g.sliceStart = e.cyclesOf(e.Clock()) + 1 // rounded up, so that time never seems to run backwards
	finished := g.finished
	for i := 1; i < workers; i++ {
		w := e.worker(i)
		g.helpers.Go(func() { g.work(w) })
	}
	g.work(e.worker(0))
	g.helpers.Wait()
	switch {
	case g.err != nil:
		return Running, g.err
	case g.finished == g.blocks:
		return Done, nil
	}
	g.suspect(g.finished == finished && g.room() == 0)
	return Running, nil
}

// room is how many more blocks could start now.
func (g *Grid) room() int {
	return int(min(g.blocks-g.started, uint64(g.Resident)-(g.started-g.finished)))
}

// work is one worker's share of a slice. A block mostly runs to its end in one
// turn, so few are resident; more start only while others seem to be waiting.
func (g *Grid) work(w *worker) {
	w.attach(g)
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.err == nil && g.spent < g.slice {
		if len(g.waiting) > 0 && (!g.admit || g.room() == 0) {
			b := g.waiting[0]
			g.waiting = g.waiting[1:]
			g.runBlocks(w, b, 0, 0)
			g.admit = !b.Done()
			continue
		}
		if g.room() == 0 {
			return
		}
		// A claim counts as resident, which keeps blocks starting in order.
		claim := 1
		if g.blockWork > 0 && !g.admit {
			share := (g.room() + 2*g.executor.Workers - 1) / (2 * g.executor.Workers)
			claim = min(claimWork/g.blockWork+1, maxClaim, share)
		}
		first, admitted := g.started, g.admit
		g.started += uint64(claim)
		waiting := len(g.waiting)
		g.runBlocks(w, nil, first, first+uint64(claim))
		// New blocks and waiting ones alternate, since either may be the one that the rest wait for.
		g.admit = !admitted && len(g.waiting) > waiting
	}
}

// runBlocks gives a turn to b if there is one, and to each new block from first to before end. It lets go of the lock meanwhile.
func (g *Grid) runBlocks(w *worker, b *Block, first, end uint64) {
	for b != nil || first < end {
		fresh := b == nil
		if fresh {
			b = g.newBlock()
		}
		turn := min(max(g.slice-g.spent, claimWork), longestTurn)
		g.mu.Unlock()
		var err error
		var finished uint64
		for {
			if fresh {
				b.start(first, uint32(first%uint64(max(g.executor.GPU.SMs, 1))))
				first++
			}
			if err = w.turn(b, turn); err != nil || !b.Done() {
				break
			}
			if finished++; first == end {
				break
			}
			fresh = true
		}
		g.mu.Lock()
		g.finished += finished
		if finished > 0 {
			g.blockWork = w.work/int(finished) + 1
		}
		g.collect(w, err)
		if b.Done() {
			g.idle = append(g.idle, b)
		} else {
			g.waiting = append(g.waiting, b)
		}
		if b = nil; g.err != nil {
			return
		}
	}
}

// collect adds up what a worker has done.
func (g *Grid) collect(w *worker, err error) {
	g.instructions += w.instructions
	g.spent += w.work
	g.cycles = max(g.cycles, w.cycles)
	w.instructions, w.work = 0, 0
	if g.err == nil {
		g.err = err
	}
}

func (g *Grid) newBlock() *Block {
	if len(g.idle) > 0 {
		return recycled(&g.idle)
	}
	b := recycled(&g.executor.freeBlocks)
	b.grid, b.Slot = g, g.slots
	g.slots++
	return b
}
