package timing

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/exec"
)

// A footprint is what blocks take of an SM.
type footprint struct{ warps, registers, shared, barriers int }

func footprintOf(s *hw.Shape) footprint {
	const registerUnit = 256 // for a warp
	registers := s.Warps() * int(hw.RoundUp(s.Registers*hw.WarpSize, registerUnit))
	return footprint{s.Warps(), registers, int(s.SharedBytes), int(s.Barriers)}
}

func (f footprint) plus(g footprint, times int) footprint {
	return footprint{
		f.warps + times*g.warps, f.registers + times*g.registers, f.shared + times*g.shared, f.barriers + times*g.barriers,
	}
}

const maxWarps = 32

type block struct {
	// Block is nil, in a block that runs ahead, before it is first fed and once its traces are whole.
	*exec.Block
	grid *Grid
	// ledger is that of the worker that has the SM.
	ledger    *ledger
	influence *influence // Only the first block of a launch in an estimate has one.
	// ops are those of the kernel when the block last ran in the executor.
	ops []*op
	// origin is when the grid started.
	origin Cycle
	// Of the warps that are alive, those that are not steppable wait at a barrier.
	steppable, alive uint32
	stepped          bool
	// hungry says that it has to be fed, and awake that its warps have been set up.
	hungry, awake bool
	index         uint64
	warps         []warpState
	// written is when its stores are complete.
	written, endedAt Cycle
	// Its warps start at startsAt. cores has the sub-core of each, and age is that of the first.
	startsAt Cycle
	age      uint32
	cores    [maxWarps]uint8

	// traces, histories and circuits are by warp.
	traces    [][]record
	histories []boardHistory
	circuits  []circuit

	peers []*block // Those of its cluster, by rank. One that has ended may have been reused.
	// gathered is when the latest arrival at the cluster's barrier reaches it.
	gathered Cycle
	// arrivals are when the bulk copies to each mbarrier are complete.
	arrivals map[uint64]Cycle
}

func (b *block) expect(barrier uint64, t Cycle) {
	if b.arrivals == nil {
		b.arrivals = map[uint64]Cycle{}
	}
	b.arrivals[barrier] = max(b.arrivals[barrier], t)
}

func (g *Grid) hasUnstarted() bool { return g.started < g.blocks }

// wanting returns the oldest grid that has a block for the SM at t, or nil.
func (s *sm) wanting(t Cycle) *Grid {
	for _, g := range s.machine.unstarted {
		if g.start > t {
			break
		}
		if g.hasUnstarted() && !g.hasClusters() && s.fits(g, 1) && g.hasQuota(s) {
			return g
		}
	}
	return nil
}

// fits reports whether the SM has room for so many more blocks of a grid.
func (s *sm) fits(g *Grid, blocks int) bool {
	gpu, after := &s.machine.GPU, s.held.plus(g.footprint, blocks)
	return int(g.resident[s.id])+blocks <= g.occupancy && len(s.blocks)+blocks <= gpu.BlocksPerSM &&
		after.warps <= gpu.WarpsPerSM && after.registers <= hw.RegistersPerSM && after.shared <= int(gpu.SharedPerSM) &&
		after.barriers <= gpu.BarriersPerSM()
}

// dispatch deals blocks out to the SMs in turn, until none has room.
func (m *Machine) dispatch() error {
	for m.vacancy {
		m.vacancy = false
		m.unstarted = slices.DeleteFunc(m.unstarted, func(g *Grid) bool { return g.started == g.blocks })
		if len(m.unstarted) == 0 || m.unstarted[0].start > m.now {
			break
		}
		if err := m.dispatchClusters(); err != nil {
			return err
		}
		for i := 0; i < len(m.sms) && slices.ContainsFunc(m.unstarted, (*Grid).hasUnstarted); i++ {
			s := &m.sms[i]
			g := s.wanting(m.now)
			if g == nil {
				continue
			}
			m.vacancy = true
			if !slices.Contains(m.active, s) {
				m.active = append(m.active, s)
			}
			if err := s.place(g, m.now); err != nil {
				return err
			}
		}
	}
	return nil
}

// nextIndex is the block to start next. An SM takes all its blocks of a quantum at once, so in
// plain order it would get neighbours, which share data in L1 as they never do on a card. Each
// full wave after the first is therefore shuffled, unless blocks may be waiting for earlier ones.
func (g *Grid) nextIndex() uint64 {
	wave := g.wave()
	place := g.started % wave
	if place == 0 {
		g.shuffle = 1
		if g.started > 0 && g.blocks-g.started >= wave && len(g.machine.grids) == 1 && !g.polls {
			g.shuffle = nearestPrime(wave*5/8 + 1)
		}
		if wave%g.shuffle == 0 {
			g.shuffle = 1
		}
	}
	return g.started - place + place*g.shuffle%wave
}

// place starts a grid's next block, at t or as soon after as the SM can.
func (s *sm) place(g *Grid, t Cycle) error {
	index := g.nextIndex()
	if g.sampling != nil && g.sampling.population > 0 {
		index = spread(g.started, g.blocks, g.sampling.population)
		if quotas := g.sampling.quotas; quotas != nil {
			quotas[s.id]--
		}
	}
	b := s.admit(g, index, t)
	if b.stepped {
		return s.start(b, g.run.StartBlock(index, s.id))
	}
	b.hungry, s.hungry = true, true
	return nil
}

// admit gives a block its place on the SM.
func (s *sm) admit(g *Grid, index uint64, t Cycle) *block {
	m := s.machine
	t = max(m.distributor.move(m.now, t, 1), s.nextStart)
	s.nextStart = t + m.block
	if !g.visited[s.id] {
		g.visited[s.id] = true
		s.prepare(g)
	}
	b := exec.Recycled(&s.spareBlocks)
	b.reset(g, index)
	g.started++
	g.resident[s.id]++
	s.blocks, s.held = append(s.blocks, b), s.held.plus(g.footprint, 1)
	m.warps += len(b.warps)
	b.startsAt, b.age = t, m.placed+1
	m.placed += uint32(len(b.warps))
	for i := range b.warps {
		core := 0
		for j := range s.cores {
			if s.reserved[j] < s.reserved[core] {
				core = j
			}
		}
		s.reserved[core]++
		b.cores[i] = uint8(core)
	}
	s.at = min(s.at, t)
	return b
}

// reset makes b a new block of a grid. It keeps only its memory.
func (b *block) reset(g *Grid, index uint64) {
	warps := g.footprint.warps
	all := uint32(1)<<warps - 1
	clear(b.arrivals)
	*b = block{
		grid: g, index: index, origin: g.start, stepped: g.isStepped(), steppable: all, alive: all,
		warps: resized(b.warps, warps), traces: resized(b.traces, warps), histories: b.histories[:0], arrivals: b.arrivals,
	}
	b.emptyTraces()
	if g.countsBoards {
		b.histories = resized(b.histories, warps)
	}
	if g.sampling != nil && g.sampling.population == 0 && index == 0 {
		b.influence = newInfluence(g.sampling.uses, warps)
	}
}

func resized[T warpState | []record | boardHistory](s []T, n int) []T {
	return slices.Grow(s[:0], n)[:n]
}

// start takes a stepped block that the executor has started.
func (s *sm) start(b *block, started *exec.Block) error {
	b.Block = started
	return s.awaken(b)
}

// awaken sets up the warps of a new block, and lets them issue.
func (s *sm) awaken(b *block) error {
	b.awake = true
	clear(b.warps)
	clear(b.histories)
	for i := range b.warps {
		w := &b.warps[i]
		w.block, w.age = b, b.age+uint32(i)
		w.core, w.index = b.cores[i], uint8(i)
		w.since, w.fixed = b.startsAt, b.startsAt
		w.trace = b.traces[i]
		w.warmTrace(2 * recordsPerHostLine)
		if len(b.histories) > 0 {
			w.history = &b.histories[i]
		}
	}
	return s.wake(b, b.steppable, b.startsAt, hw.StallFixed)
}

// prepare empties L1 for a new launch, and gives it what shared memory leaves.
func (s *sm) prepare(g *Grid) {
	if s.misses.times == nil {
		t := &s.machine.Model.Timing
		s.misses.times = make([]Cycle, cycles(t.L1Misses))
		for i := range s.cores {
			s.cores[i].queue.times = make([]Cycle, s.queue, s.queue+hostLineBytes/8)
		}
		// Small slices would share the host's cache lines with those of other SMs.
		s.ended = make([]*block, 0, hostLineBytes/8)
	}
	if len(s.blocks) == 0 {
		s.l1.resize(g.l1Bytes)
	}
	s.l1.invalidate()
}

// vacate frees what a block holds.
func (s *sm) vacate(b *block) {
	m, g := s.machine, b.grid
	for i := range b.warps {
		s.reserved[b.cores[i]]--
	}
	i := slices.Index(s.blocks, b)
	s.blocks, s.held = slices.Delete(s.blocks, i, i+1), s.held.plus(g.footprint, -1)
	g.resident[s.id]--
	m.warps -= len(b.warps)
	b.Block, b.grid = nil, nil
	s.spareBlocks = append(s.spareBlocks, b)
}

// retire ends a block at t, and takes the next.
func (s *sm) retire(b *block, t Cycle) error {
	m, g := s.machine, b.grid
	s.vacate(b)
	g.BlocksDone++
	g.end = max(g.end, t, b.written)
	if g.BlocksDone == g.blocks && (g.sampling == nil || g.sampling.population == 0) {
		g.throttle()
	}
	m.probe.stirred = true
	// A cluster needs room on several SMs, so it starts between quanta.
	m.vacancy = m.vacancy || slices.ContainsFunc(m.unstarted, (*Grid).hasClusters)
	for {
		next := s.wanting(t)
		if next == nil {
			return nil
		}
		// An SM that is simulated first must not take the whole of a last wave.
		if next.blocks-next.started < next.wave() {
			if s.toppedUp == m.quanta {
				m.vacancy = true
				return nil
			}
			s.toppedUp = m.quanta
		}
		if err := s.place(next, t+m.blockGap); err != nil {
			return err
		}
	}
}
