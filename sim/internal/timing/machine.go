// Package timing is the cycle model. It decides when each warp issues, and has package exec run the
// instructions. docs/cycle-model.md describes what it models, and docs/cycle-engine.md how it runs.
package timing

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/exec"
	"github.com/doorbell/doorbell/sim/internal/model"
)

// maxRivals limits [Config.Rivals].
const maxRivals = 1000

// quantum is how long an SM is simulated for before it makes way for another, which keeps
// its warps in the host's cache. It is about one trip to DRAM, so that SMs are never
// much further apart than a message between them would take.
const quantum Cycle = 512

// shortestQuantum keeps a model with very close SMs from being slow to simulate.
const shortestQuantum = quantum / 8

// longestQuantum is for the middle of a long launch whose blocks have nothing to say to each other.
const longestQuantum = 8 * quantum

// Memory is the address space.
type Memory interface {
	exec.Memory
	HostVisible(addr hw.VA) bool
}

// Config describes a [Machine].
type Config struct {
	Model  model.Model
	GPU    hw.GPU
	Memory Memory
	// Contended says that other machines may run on the same memory.
	Contended bool
	// Workers caps the host threads. No result depends on it.
	Workers int
	// Rivals are other contexts, always busy, that share the card by time slices.
	Rivals int
	// Estimate times large launches from a sample, and so leaves memory wrong.
	Estimate bool
	// Yield is called every millisecond or so within a long [Machine.Run], and reports whether to go on.
	Yield func() bool
}

// A Machine is the SMs and the memory system of one card. One goroutine drives it.
type Machine struct {
	*Config
	*costs
	executor *exec.Executor
	clock    clock
	now      Cycle
	fabric   fabric
	merger   merger
	// request is the one that the fabric is serving.
	request  request
	recorder recorder
	crew     crew
	// distributor starts the blocks of all SMs, one at a time.
	distributor calendar
	probe       probe

	sms    []sm
	active []*sm
	// due are those of the active SMs that have work in this quantum.
	due []*sm
	// seatedDue counts those of them that have been given a place.
	seatedDue int
	// spareDebts have the memory of each place's debts while no SM does, so that the host's cache keeps it.
	spareDebts [abreast]debts
	grids      []*Grid
	// unstarted are those of the grids that may have blocks left to start, in the order of their start times.
	unstarted []*Grid
	// vacancy says that some SM may have room for a waiting block.
	vacancy bool
	// talked says that a warp has polled global memory in this quantum.
	talked bool
	// warps counts the resident warps, and placed all that have started since the machine was last idle.
	warps  int
	placed uint32
	// quanta counts the quanta since the start, and turn those since the machine was last idle.
	quanta, turn uint64
	spareLedgers [][]*ledger
	kernels      *kernels
	estimator    *estimator // It is nil unless Estimate is set.
}

// New returns an idle machine.
func New(config Config) (*Machine, error) {
	if config.Rivals < 0 || config.Rivals > maxRivals {
		return nil, fmt.Errorf("the number of rivals must be 0 to %d, not %d", maxRivals, config.Rivals)
	}
	if config.GPU.WarpsPerSM > subCores*warpsPerCore {
		return nil, fmt.Errorf("%w: timing an SM of %d warps", errors.ErrUnsupported, config.GPU.WarpsPerSM)
	}
	if err := config.Model.Timing.Check(); err != nil {
		return nil, fmt.Errorf("model %s: %w", config.Model.Name, err)
	}
	config.Workers = max(config.Workers, 1)
	m := newMachine(&config, config.GPU.SMs, 1)
	m.kernels = &kernels{byEntry: map[*exec.Instruction]*kernel{}}
	m.clock = newClock(&config.Model, config.Rivals)
	m.now = m.clock.mhz * 1e6 // The clock starts at one second, so that no timestamp is zero.
	m.executor = exec.New(exec.Config{
		GPU: config.GPU, Memory: config.Memory, Contended: config.Contended, Clock: m.Time, ClockMHz: int(m.clock.mhz),
	})
	if config.Estimate {
		m.estimator = newEstimator(config.Memory)
	}
	return m, nil
}

func newMachine(config *Config, sms int, share float64) *Machine {
	m := &Machine{Config: config, costs: new(newCosts(&config.Model)), sms: make([]sm, sms)}
	m.fabric.init(&config.Model, m.costs, share)
	blockCycles := config.Model.Timing.BlockIntervalNS.Value * float64(config.Model.ClockMHz) / 1000
	m.distributor.sector = max(tick(blockCycles*float64(ticksPerCycle)/share), 1)
	for i := range m.sms {
		s := &m.sms[i]
		s.machine, s.costs = m, m.costs
		s.id, s.at = i, Never
		s.transaction.sm = s
		for j := range s.cores {
			s.cores[j].at = Never
		}
	}
	return m
}

// Close frees the machine code, and leaves L2's tags to later machines.
func (m *Machine) Close() error {
	m.fabric.whole.release()
	for i := range m.fabric.halves {
		m.fabric.halves[i].release()
	}
	return m.executor.Close()
}

// InvalidateCode empties the instruction cache.
func (m *Machine) InvalidateCode() { m.executor.InvalidateCode() }

// Now is how far the machine has got.
func (m *Machine) Now() Cycle { return m.now }

// Time is what timestamps and %globaltimer read.
func (m *Machine) Time() time.Duration { return m.clock.duration(m.clock.wall(m.now)) }

// Rejoin says that work has come after the context had none, so that it must wait for the rivals' slices.
func (m *Machine) Rejoin() { m.clock.rejoin(m.now) }

// A Grid is a launch in progress.
type Grid struct {
	BlocksDone uint64
	// Done is set once the machine has reached the grid's end.
	Done bool

	machine   *Machine
	run       *exec.Grid
	kernel    *kernel
	footprint footprint
	occupancy int
	l1Bytes   uint64
	// blocks counts all the grid's blocks, and started those that have started.
	blocks, started uint64
	// shuffle is the stride through the current wave; polls says that a block has polled global memory.
	shuffle uint64
	polls   bool
	// resident counts its blocks on each SM, and visited marks those that have had one.
	resident []uint8
	visited  []bool
	// These are the times at which the grid was launched, may start its first block, and ends.
	launched, start, end Cycle
	// launchedWall is launched on the card's clock.
	launchedWall Cycle
	// throttled is how much of the time before end is due to a lower clock.
	throttled Cycle
	tally
	_ [hostLineBytes]byte
	// ledgers are by worker, and have what is not yet in the tally.
	ledgers []*ledger
	// countsBoards says that the kernel may wait for a scoreboard to fall to a count.
	countsBoards bool
	sampling     *sampling // It is nil outside an estimate.
}

// Start launches a grid of a valid shape.
func (m *Machine) Start(l exec.Launch) (*Grid, error) {
	l.Hooks = append(slices.Clip(l.Hooks), &m.recorder)
	l.Stepped, l.Batched = true, true
	l.Follower = nil
	// Clusters start together, and a dependent launch starts when its primary's blocks end.
	if l.Cluster == (hw.Dim3{}) && !l.Triggers {
		l.Follower = &m.recorder
	}
	run, err := m.executor.Start(&l)
	if err != nil {
		return nil, err
	}
	t := &m.Model.Timing
	g := &Grid{
		machine: m, run: run, footprint: footprintOf(&l.Shape), occupancy: m.GPU.Occupancy(&l.Shape),
		blocks: l.Grid.Count(), resident: make([]uint8, len(m.sms)), visited: make([]bool, len(m.sms)),
		launched: m.now, launchedWall: m.clock.wall(m.now), start: m.now + Nanoseconds(&m.Model, t.LaunchNS),
		ledgers: m.newLedgers(), countsBoards: run.MayRun(sass.DEPBAR) || run.MayRun(sass.WARPGROUP),
	}
	run.Cancel = g.cancel
	total, carved := cycles(t.L1KiB)<<10, uint64(m.GPU.CarveOut(l.SharedBytes*uint32(g.occupancy)))
	g.l1Bytes = total - min(total, carved)
	if len(m.grids) == 0 {
		m.turn, m.placed = 0, 0
		m.fabric.dram.rest(m.now)
	}
	m.grids, m.unstarted = append(m.grids, g), append(m.unstarted, g)
	m.vacancy = true
	m.probe = probe{}
	if m.estimator != nil {
		m.estimator.begin(g)
	}
	return g, nil
}

// Run advances by a millisecond or so of the host's time, up to limit, or until
// a grid is done. It reports false if nothing is left that could end a wait.
func (m *Machine) Run(limit Cycle) (progress bool, err error) {
	progress, err = m.run(limit)
	e := m.estimator
	switch {
	case e == nil:
		return progress, err
	case err != nil && (errors.Is(err, errors.ErrUnsupported) || !e.excuse(m, err)):
		return false, err
	case err == nil && !progress && !e.excuse(m, hw.ErrDeadlock):
		return false, nil
	}
	return true, e.review(m)
}

func (m *Machine) run(limit Cycle) (progress bool, err error) {
	m.executor.ForgetMemory()
	if m.suspectsDeadlock() && limit == Never {
		return m.runProbe()
	}
	const work = 1 << 13
	for done := uint64(0); done < work && m.now < limit; {
		newest := len(m.grids) - 1
		untriggered := newest >= 0 && !m.grids[newest].run.Triggered()
		issued, err := m.step(limit)
		if err != nil {
			return false, err
		}
		m.probe.Note(issued, m.executor.Changed() || m.probe.stirred)
		m.probe.stirred = false
		done += issued + 1
		triggered := untriggered && m.grids[newest].run.Triggered() // A dependent may now start.
		if m.finish() || len(m.grids) == 0 || triggered {
			break
		}
	}
	return true, nil
}

// step simulates up to a quantum, from the next time at which anything happens, and counts what was issued.
func (m *Machine) step(limit Cycle) (issued uint64, err error) {
	if err := m.dispatch(); err != nil {
		return 0, err
	}
	next := Never
	for _, s := range m.active {
		next = min(next, s.at)
	}
	until := min(limit, m.nextEvent())
	if next < until {
		until = min(until, next+m.nextQuantum())
		m.fabric.horizon = m.now
		m.fabric.dram.observe(m.now)
		m.quanta++
		m.turn++
		issued = -m.issued()
		if err := m.runQuantum(until); err != nil {
			return 0, err
		}
		issued += m.issued()
		m.active = slices.DeleteFunc(m.active, func(s *sm) bool { return len(s.blocks) == 0 })
		if len(m.active) == 0 {
			until = min(until, m.nextEvent()) // The SMs stopped within the quantum.
		}
	}
	if until != Never {
		starts := func(g *Grid) bool { return m.now < g.start && g.start <= until }
		m.vacancy = m.vacancy || slices.ContainsFunc(m.grids, starts)
		m.now = max(m.now, until)
	}
	return issued, nil
}

func (m *Machine) nextQuantum() Cycle {
	g, talked := m.grids[0], m.talked
	m.talked = false
	if slices.ContainsFunc(m.grids, (*Grid).hasClusters) {
		return min(max(m.peer, shortestQuantum), quantum) // A peer must not get further ahead than its message would take.
	}
	if len(m.grids) > 1 || talked {
		return quantum
	}
	// Who gets the last blocks matters, so those are dealt out in short quanta.
	ran := max(m.now, g.start) - g.start
	long := min(ran/8, longestQuantum)
	expected := float64(g.BlocksDone) * float64(long) / float64(ran+1)
	if left := g.blocks - g.started; left > 0 && g.BlocksDone > 0 && float64(left) < float64(g.wave())+2*expected {
		return quantum
	}
	return max(long, quantum)
}

// wave is how many of the grid's blocks the machine holds at once.
func (g *Grid) wave() uint64 { return uint64(g.occupancy * len(g.machine.sms)) }

func (m *Machine) issued() (n uint64) {
	for _, g := range m.grids {
		n += g.issued()
	}
	return n
}

// nextEvent is when a grid next starts or ends, as far as is known.
func (m *Machine) nextEvent() Cycle {
	next := Never
	for _, g := range m.grids {
		if g.start > m.now {
			next = min(next, g.start)
		} else if g.BlocksDone == g.blocks {
			next = min(next, g.end)
		}
	}
	return next
}

// finish takes out the grids that have ended, and reports whether there were any.
func (m *Machine) finish() bool {
	before := len(m.grids)
	m.grids = slices.DeleteFunc(m.grids, func(g *Grid) bool {
		g.Done = g.BlocksDone == g.blocks && g.end <= m.now
		if g.Done {
			g.closeLedgers()
			g.run.Release()
			if m.estimator != nil {
				m.estimator.end(g)
			}
		}
		return g.Done
	})
	return len(m.grids) < before
}
