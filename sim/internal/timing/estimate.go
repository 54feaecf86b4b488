package timing

import (
	"cmp"
	"fmt"
	"hash/maphash"
	"math"
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sim/internal/exec"
)

// An estimate starts each launch on the whole card, so a small one is exact. A
// large one shows there how often SMs find each other's data in L2. It is then
// taken off, and a sample of its blocks runs on a few SMs with their share of
// the memory system. What they leave is extrapolated at their steady rate.
//
// The budgets are in warp instructions.
const (
	wholeBudget  = 3 << 20
	sampleBudget = 6 << 20
	// A launch of at most this size is finished on the whole card, which costs little more than a sample.
	smallLaunch = 24 << 20
	// A dry run counts the instructions of whole blocks with no timing, which is many times faster.
	dryRunBudget = 1 << 28
	dryRunBlocks = 16
	sampleSMs    = 16
	// A launch that is repeated is simulated twice, cold and warm, unless it is smaller than this.
	smallestReused = 1 << 12
)

// An estimator shortens large launches.
type estimator struct {
	buffers
	seed    maphash.Seed
	repeats map[launchKey]*repeat
}

type launchKey struct {
	program   hw.VA
	shape     hw.Shape
	arguments uint64
}

type repeat struct {
	times int
	last  *Grid
}

func newEstimator(memory Memory) *estimator {
	b := buffers{memory: memory, states: map[hw.VA]bufferState{}}
	return &estimator{buffers: b, seed: maphash.MakeSeed(), repeats: map[launchKey]*repeat{}}
}

// A sampling is a grid's part in an estimate.
type sampling struct {
	*uses
	repeat    *repeat
	histories [][]history // by instruction and SM
	// population is how many blocks a sample stands for. It is zero on the whole card.
	population uint64
	// merges are those of the whole card, in a sample.
	merges merges
	// rerun says that some of its blocks have run twice.
	rerun bool
	// uneven says that the blocks of its dry run differed in length.
	uneven bool
	// quotas, unless nil, are how many more blocks each SM of a sample may start.
	quotas []uint64

	// These are the estimate's outcome. There is no profile if the grid ran whole.
	profile      *hw.LaunchProfile
	instructions uint64
	doubt        string
}

// begin ends a new grid at once if it repeats one whose time cannot have changed.
func (e *estimator) begin(g *Grid) {
	l := &g.run.Launch
	key := launchKey{l.Program, l.Shape, maphash.Bytes(e.seed, l.Banks[0])}
	r := e.repeats[key]
	if r == nil {
		r = new(repeat)
		e.repeats[key] = r
	}
	g.sampling = &sampling{uses: e.usesOf(l.Banks[0]), repeat: r}
	last := r.last
	if r.times < 2 || last.WarpInstructions() < smallestReused {
		return
	}
	if s, was := g.sampling, last.sampling; !e.anyIs(was.uses, was.steering, written) {
		s.uses, s.doubt = was.uses, was.doubt
		s.profile, s.instructions = new(*last.profile()), last.WarpInstructions()
		s.profile.SimulatedBlocks = 0
		g.machine.evict(g, g.start+last.end-last.start)
		g.throttled = last.throttled
	}
}

// end notes what a grid that is done has left in memory.
func (e *estimator) end(g *Grid) {
	s := g.sampling
	if s.doubt == "" && e.anyIs(s.uses, s.steering, incomplete) {
		s.doubt = "its branches or addresses depend on data that skipped work would have written"
	}
	e.ran(s.uses, s.profile != nil || s.rerun)
	s.repeat.times++
	s.repeat.last, s.histories = g, nil
}

// review takes the grids that have had their budget off the machine.
func (e *estimator) review(m *Machine) error {
	for _, g := range m.grids {
		n := g.WarpInstructions()
		// A loop that waits for skipped work need not repeat a state.
		if s := g.sampling; g.BlocksDone < g.blocks && n > wholeBudget && e.anyIs(s.uses, s.steering&s.polled, incomplete) {
			g.giveUp("it waits on data that skipped work would have written")
		}
		if g.BlocksDone < g.blocks && (n > smallLaunch || n > wholeBudget && !g.sampling.rerun) {
			if err := e.extrapolate(g); err != nil {
				return err
			}
		}
	}
	return nil
}

// excuse gives up on the grids whose trouble may come from skipped work. It reports whether there were any.
func (e *estimator) excuse(m *Machine, trouble error) (excused bool) {
	for _, g := range m.grids {
		if s := g.sampling; g.BlocksDone < g.blocks && e.anyIs(s.uses, allBuffers, incomplete) {
			g.giveUp(fmt.Sprintf("it may need data that skipped work would have written (%v)", trouble))
			excused = true
		}
	}
	return excused
}

// giveUp ends a grid with what the whole card has shown so far.
func (g *Grid) giveUp(why string) {
	m, s := g.machine, g.sampling
	g.end = max(m.now, g.start) + 1
	scale := 1.0
	s.doubt = why + "; the time is a lower bound"
	if g.BlocksDone > 0 {
		scale = float64(g.blocks) / float64(g.BlocksDone)
		s.doubt = why + "; the time is scaled from the blocks that ended"
	}
	g.conclude(g, scale, float64(g.end-g.start)*scale)
}

// conclude ends g after some cycles, with the counts of another grid scaled.
func (g *Grid) conclude(from *Grid, scale, cycles float64) {
	const mostEvents, longest = 1 << 60, 1 << 54
	s, p := g.sampling, from.profile()
	counters := eachCounter(&p.Counters)
	counts := counters[:]
	for i := range p.Stalls {
		counts = append(counts, &p.Stalls[i])
	}
	for _, n := range counts {
		*n = uint64(min(math.Round(float64(*n)*scale), mostEvents))
	}
	p.Blocks, p.SMs = g.blocks, int(min(g.blocks, uint64(len(g.machine.sms))))
	p.LaunchCycles = g.start - g.launched
	s.profile, s.instructions = p, p.Stalls[hw.StallIssue]
	g.machine.evict(g, g.start+Cycle(min(cycles, longest)))
	g.throttle()
}

// evict takes a grid off the SMs, to end at a given time.
func (m *Machine) evict(g *Grid, end Cycle) {
	for _, s := range m.active {
		for i := range s.cores {
			c := &s.cores[i]
			for _, w := range slices.Backward(c.warps[:c.count]) {
				if w.block.grid == g {
					c.remove(w)
				}
			}
			c.pick()
		}
		for _, b := range slices.Backward(s.blocks) {
			if b.grid == g {
				s.vacate(b)
			}
		}
		if !s.hungry {
			s.at = s.cores[s.soonest()%subCores].at
		}
	}
	m.active = slices.DeleteFunc(m.active, func(s *sm) bool { return len(s.blocks) == 0 })
	g.started, g.BlocksDone = g.blocks, g.blocks
	g.end = max(end, m.now)
	m.vacancy = true
	m.probe = probe{}
}

func (e *estimator) extrapolate(g *Grid) error {
	s, issued := g.sampling, g.WarpInstructions()
	// A dry run would upset a kernel that follows what it has written.
	fragile := s.steering&(s.stored|s.polled) != 0
	if issued <= smallLaunch && (fragile || float64(issued)*float64(g.blocks) <= smallLaunch*float64(g.BlocksDone)) {
		return nil
	}
	if s.steering&s.polled != 0 {
		g.giveUp("its blocks wait for each other or share out work, so a sample cannot stand for them")
		return nil
	}
	s.rerun = true
	perBlock, err := g.dryRun()
	if err == nil && perBlock == 0 {
		g.giveUp(fmt.Sprintf("a block run by itself does not end within %d warp instructions", dryRunBudget))
		return nil
	}
	if err == nil && (issued > smallLaunch || perBlock*float64(g.blocks) > smallLaunch) {
		err = g.sample(perBlock)
	}
	if err != nil && (fragile || e.anyIs(s.uses, allBuffers, incomplete)) {
		g.giveUp(fmt.Sprintf("a sample of its blocks cannot run without the rest (%v)", err))
		return nil
	}
	return err
}

// spread is the i'th of n blocks taken evenly from all. Jitter keeps it from following a column of the grid.
func spread(i, n, all uint64) uint64 {
	edge := func(i uint64) uint64 { return exec.Scale(i, all, n) }
	jitter, _ := bits.Mul64((i+1)*goldenRatio, edge(i+1)-edge(i))
	return edge(i) + jitter
}

// dryRun returns the mean warp instructions of a block, or 0 if one does not end.
func (g *Grid) dryRun() (float64, error) {
	l := g.run.Launch
	l.Hooks = nil
	l.Stepped, l.Batched = false, false
	l.Follower = nil
	run, err := g.machine.executor.Start(&l)
	if err != nil {
		return 0, err
	}
	defer run.Release()
	n := min(dryRunBlocks, g.blocks)
	var first uint64
	for i := range n {
		// Reversed bits keep the choice even where it is cut short.
		turn := i
		if n == dryRunBlocks {
			turn = uint64(bits.Reverse8(uint8(i))) * dryRunBlocks >> 8
		}
		if done, err := run.RunBlock(spread(turn, n, g.blocks), dryRunBudget); err != nil || !done {
			return 0, err
		}
		first = cmp.Or(first, run.WarpInstructions())
		g.sampling.uneven = g.sampling.uneven || run.WarpInstructions() != first*(i+1)
		if run.WarpInstructions() > dryRunBudget/8 {
			break
		}
	}
	return float64(run.WarpInstructions()) / float64(run.BlocksDone()), nil
}

// hasQuota reports whether an SM may start another of the grid's blocks.
func (g *Grid) hasQuota(s *sm) bool {
	return g.sampling == nil || g.sampling.quotas == nil || g.sampling.quotas[s.id] > 0
}

// A checkpoint is the instructions issued by a time.
type checkpoint struct {
	at     Cycle
	issued uint64
}

// sample times some SMs with their part of the grid.
func (g *Grid) sample(perBlock float64) error {
	m := g.machine
	allSMs := min(uint64(len(m.sms)), g.blocks)
	sms := min(max(uint64(sampleBudget/(perBlock*float64(g.blocks)/float64(allSMs))), 1), sampleSMs, allSMs)
	cluster := uint64(g.run.ClusterBlocks())
	sms = min(ceilDiv(sms, cluster)*cluster, uint64(len(m.sms)))
	// Rounding up gives the sample the SM that has the most blocks.
	owed := g.blocks/allSMs*sms + ceilDiv(g.blocks%allSMs*sms, allSMs)
	// Leaving out whole waves keeps the last, partial one.
	wave := sms * uint64(g.occupancy)
	blocks := min(owed, max(uint64(sampleBudget/perBlock)/wave, 3)*wave-wave+owed%wave)

	blocks = ceilDiv(blocks, cluster) * cluster
	few := newMachine(m.Config, int(sms), float64(owed)/float64(g.blocks))
	few.executor, few.kernels = m.executor, m.kernels
	few.clock, few.now = m.clock, m.now
	l := g.run.Launch
	l.Hooks = nil
	part, err := few.Start(l)
	if err != nil {
		return err
	}
	defer part.run.Release()
	part.blocks = blocks
	part.sampling = &sampling{histories: replays(g.sampling.histories, sms, m.now-g.start), population: g.blocks}
	part.sampling.merges = g.merges
	if !g.sampling.uneven {
		// On the card, SMs that share data keep each other in step. Those of a sample drift apart,
		// and by luck one might take a whole block more than its share.
		const slackPercent = 3
		part.sampling.quotas = slices.Repeat([]uint64{ceilDiv(blocks*(100+slackPercent), sms*100)}, int(sms))
	}

	steady := []checkpoint{{part.start, 0}}
	for part.BlocksDone < blocks && part.WarpInstructions() < sampleBudget+sampleBudget/4 && m.Yield() {
		m.executor.ForgetMemory()
		full := part.started < blocks || part.BlocksDone == 0
		if _, err := few.step(Never); err != nil {
			return err
		}
		if full && few.now > part.start {
			steady = append(steady, checkpoint{few.now, part.WarpInstructions()})
		}
	}
	issued := float64(max(part.WarpInstructions(), 1))
	if part.BlocksDone == blocks {
		perBlock = issued / float64(blocks)
	} else {
		part.end = max(few.now, part.start+1)
	}
	cycles := float64(part.end - part.start)
	if from, to := steady[len(steady)/4], steady[len(steady)-1]; to.issued > from.issued {
		cycles += max(float64(owed)*perBlock-issued, 0) * float64(to.at-from.at) / float64(to.issued-from.issued)
	}
	g.conclude(part, float64(g.blocks)*perBlock/issued, cycles)
	return nil
}
