package exec

import (
	"math"
	"runtime"
	"slices"
	"sync/atomic"
	"time"
)

// longestTurn is the most work that a block does before others get to run.
const longestTurn = 1 << 18

// Run advances the grid by one slice. No worker runs once it returns.
func (g *Grid) Run() (State, error) {
	e := g.executor
	if g.err != nil {
		return Running, g.err
	}
	if g.held.Load() {
		return Stuck, nil
	}
	if g.suspected() {
		return g.probe(e.worker(0))
	}
	if state, drafted := g.runDrafts(); drafted {
		return state, nil
	}
	workers, limit := g.crew()
	if left := g.workUntilHot(); left == 0 {
		g.program.heatUp()
	} else if left > 0 && !g.orderly { // An orderly grid's slices must not depend on what workers have reached.
		limit = min(limit, max(left, workers*firstSlice))
	}
	g.slice, g.spent = limit, 0
	g.sliceStart = e.cyclesOf(e.Clock()) + 1 // rounded up, so that time never seems to run backwards
	finished := g.finished
	if g.program.traits.atomics {
		start := time.Now()
		g.share(workers)
		g.contention.note(workers, g.spent, time.Since(start))
	} else {
		g.share(workers)
	}
	g.program.work += g.spent
	switch {
	case g.err != nil:
		return Running, g.err
	case g.finished == g.blocks:
		g.program.drafts.blockWork = g.instructions / max(g.blocks, 1)
		return Done, nil
	}
	g.detector.Note(1, g.finished != finished)
	if len(g.waiting) > 1 {
		g.waiting = append(g.waiting[1:], g.waiting[0])
	}
	// A block can also wait with no sign of polling, so a new block gets a turn now and then.
	const slicesPerAdmission = 64
	g.barren++
	if g.finished != finished {
		g.barren = 0
	} else if g.barren%slicesPerAdmission == 0 {
		g.admit = true
	}
	return Running, nil
}

// share runs a slice on several workers.
func (g *Grid) share(workers int) {
	if workers == 1 {
		g.work(g.executor.worker(0))
		return
	}
	g.program.findIndependence()
	g.parallel = true
	defer func() { g.parallel = false }()
	g.together(workers, func(_ int, w *worker) { g.work(w) })
}

// together gives each of several workers a job. Waking a thread takes as long as a hundred thousand
// instructions, so the caller spins briefly at the end instead of going to sleep at once.
func (g *Grid) together(workers int, job func(int, *worker)) {
	var busy atomic.Int32
	for i := 1; i < workers; i++ {
		w := g.executor.worker(i)
		busy.Add(1)
		g.helpers.Go(func() {
			job(i, w)
			busy.Add(-1)
		})
	}
	// Go keeps the newest goroutine for the thread that started it. An empty one frees the last helper to start.
	go func() {}()
	job(0, g.executor.worker(0))
	const longestSpin = 200 * time.Microsecond
	for start := time.Now(); busy.Load() > 0 && time.Since(start) < longestSpin; {
		runtime.Gosched()
	}
	g.helpers.Wait()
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
			g.waiting = slices.Delete(g.waiting, 0, 1)
			g.admit = g.runBlocks(w, b, blockClaim{})
			continue
		}
		c, admitted := g.takeClaim(), g.admit
		if c.size() == 0 {
			return
		}
		// New blocks and waiting ones alternate, since either may be the one that the rest wait for.
		g.admit = false
		g.admit = g.runBlocks(w, nil, c) && !admitted
	}
}

// runBlocks gives a turn to b if there is one, and to each block of a claim, and
// reports whether any seems to wait for another. It lets go of the lock meanwhile.
func (g *Grid) runBlocks(w *worker, b *Block, c blockClaim) (waits bool) {
	free, limit := g.claimsFreely(), math.MaxInt
	if free {
		limit = longestSlice // The blocks may be longer than those that the claim was sized by.
	}
	for b != nil || c.size() > 0 {
		fresh := b == nil
		if fresh {
			b = g.newTeam()
		}
		turn := min(max(g.slice-g.spent, claimWork), longestTurn)
		g.mu.Unlock()
		var err error
		var finished uint64
		for {
			if fresh {
				b.startTeam(c.first, g.inTurn)
				c.first++
			}
			if fresh && c.size() > 0 && b.maySprint() {
				var sprinted uint64
				sprinted, err = w.sprint(b, &c, limit)
				finished += sprinted
			}
			if err == nil {
				err = w.turn(b, turn)
			}
			if err != nil || !b.ended() {
				break
			}
			finished++
			if c.size() == 0 || w.work > limit {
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
		switch {
		case b.ended():
			g.idle = append(g.idle, b)
		case g.circling || w.seemsToWait(b):
			g.waiting = append(g.waiting, b)
			waits, g.blocksWait = true, true
		default: // The block is only long, and is best finished while the host's caches hold it.
			g.waiting = slices.Insert(g.waiting, 0, b)
		}
		b = nil
		if g.err != nil || free {
			g.giveBack(c)
			break
		}
	}
	return waits
}

// inTurn deals blocks out to the SMs.
func (g *Grid) inTurn(ordinal uint64) uint32 {
	return uint32(ordinal % uint64(max(g.executor.GPU.SMs, 1)))
}

// collect adds up what a worker has done.
func (g *Grid) collect(w *worker, err error) {
	g.instructions += w.instructions
	g.spent += w.work
	w.lifetime += w.work
	g.cycles = max(g.cycles, w.cycles)
	w.instructions, w.work = 0, 0
	if g.err == nil {
		g.err = err
	}
}
