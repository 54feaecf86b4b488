package exec

import (
	"math/bits"
	"sync"

	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A program that has run for long becomes hot. Each of its segments is then sampled, and
// gets a stage that is tailored to what most warps do. A warp for which that stage's guesses
// are wrong misses: it runs the general stage instead, as does the rest of its gang.

const (
	// missCost is what the way through Go adds to a miss, in warp instructions.
	missCost = 32
	// A stage is tailored again if its misses take up more than one part in missShare of a worker's work.
	missShare = 32
	// maxStages bounds the code that is made for one segment.
	maxStages = 10
)

// A pace says how soon stages get better code.
type pace struct {
	// coldWarps is how many warps must run a stage, or be in a launch, for machine code to pay.
	coldWarps int
	// hotWork is what a program must issue for each instruction that it has reached. Tailoring costs about as much.
	hotWork int
	// One warp is sampled in every few runs, so that the samples come from several blocks.
	samples, runsPerSample int
}

var usualPace = pace{coldWarps: 16, hotWork: 1 << 12, samples: 16, runsPerSample: 5}

// heat is how long a program has run.
type heat struct {
	hot bool
	// reachedLength counts the instructions that warps have reached, and work is what they have done there.
	reachedLength, work int
}

// workUntilHot is how much the grid's program must still do to become hot. It is negative if that cannot happen.
func (g *Grid) workUntilHot() int {
	p := g.program
	if p.hot || g.orderly && g.Drafter == nil || p.tracked || g.Instruments != nil || !g.executor.compiler.Tailors() {
		return -1
	}
	return max(g.executor.hotWork*max(p.reachedLength, 1)-p.work, 0)
}

// heatUp has each stage made anew. No worker may be running.
func (p *program) heatUp() {
	p.hot = true
	for _, s := range p.reached {
		for f := range flavours {
			for kind := range fullnesses {
				s.general[f][kind] = s.stages[f][kind].Swap(nil)
			}
		}
	}
}

// A fitting is the making of one tailored stage. While it samples, it is the stage's code.
type fitting struct {
	segment *segment
	flavour flavour
	kind    fullness
	general *stage
	// misses has an entry for each worker.
	misses []missCount

	// mu guards the rest. A worker that finds it held runs the general stage.
	mu      sync.Mutex
	profile *vec.Profile
	runs    int
	// made keeps the stages alive, since other workers may still run one that has been replaced.
	made []*stage
}

// A missCount is what one worker's misses of a stage have cost. It fills a cache line.
type missCount struct {
	cost int
	// since is the worker's lifetime when the count began, and attachment its count of those at the latest miss.
	since, attachment int
	_                 [5]int
}

// startFitting returns the first stage of a segment in a hot program, and keeps the lowered program.
func (e *Executor) startFitting(s *segment, flavour flavour, kind fullness, lowered *vec.Program) *stage {
	general := s.general[flavour][kind]
	if general == nil || general.cold {
		general = newStage(s, e.compiler.Compile(lowered, kind == whole))
	}
	general.Unlink()
	f := &fitting{segment: s, flavour: flavour, kind: kind, general: general, profile: vec.NewProfile(lowered)}
	f.misses = make([]missCount, e.Workers)
	f.keep(general)
	return f.keep(newStage(s, f))
}

func (f *fitting) keep(st *stage) *stage {
	st.fitting = f
	f.made = append(f.made, st)
	return st
}

// Entry implements [vec.Code].
func (*fitting) Entry() uintptr { return 0 }

// Run implements [vec.Code].
func (f *fitting) Run(m *vec.Machine, warps uint32) error {
	w := workerOf(&m.Call)
	if !f.mu.TryLock() {
		return f.runGeneral(w, warps)
	}
	defer f.mu.Unlock()
	f.runs++
	if f.runs%w.executor.runsPerSample != 0 || f.profile.Samples() == w.executor.samples {
		return f.runGeneral(w, warps)
	}
	rest := warps
	for range f.profile.Samples() % bits.OnesCount32(warps) {
		rest &= rest - 1
	}
	if err := f.runGeneral(w, warps&^rest); err != nil {
		return err
	}
	if err := f.profile.Sample(m, firstOf(rest)); err != nil {
		return err
	}
	if f.profile.Samples() == w.executor.samples {
		f.tailor(w)
	}
	return f.runGeneral(w, rest&(rest-1))
}

// runGeneral follows no link, since the warps may be only a part of their gang.
func (f *fitting) runGeneral(w *worker, warps uint32) error {
	if warps == 0 {
		return nil
	}
	budget := w.Budget
	w.Budget, w.Stage = 0, &f.general.Stage
	err := f.general.Code.Run(w.Machine, warps)
	w.Budget = budget
	return err
}

// tailor replaces the segment's stage with one for the profile as it stands.
func (f *fitting) tailor(w *worker) {
	e, made := w.executor, f.general
	e.building.Lock()
	defer e.building.Unlock()
	if b := f.profile.Tailor(!w.grid.program.followsValues); b != nil {
		if len(f.made) < maxStages {
			if code := e.compiler.CompileTailored(b.Finish(), f.kind == whole); code != nil {
				made = f.keep(newStage(f.segment, code))
			}
		}
		b.Release()
	}
	f.segment.stages[f.flavour][f.kind].Store(made)
	w.grid.program.link(f.segment, f.flavour, f.kind)
}

// recoverMiss finishes the work of a tailored stage that has missed.
func (w *worker) recoverMiss() error {
	missed := w.stage()
	f, warps := missed.fitting, w.Pending
	if !w.missesOften(f, warps) || !f.mu.TryLock() {
		return f.runGeneral(w, warps)
	}
	defer f.mu.Unlock()
	if f.segment.stages[f.flavour][f.kind].Load() != missed {
		return f.runGeneral(w, warps)
	}
	if err := f.profile.Correct(w.Machine, firstOf(warps), w.Call.Site.Tag); err != nil {
		return err
	}
	f.tailor(w)
	return f.runGeneral(w, warps&(warps-1))
}

// missesOften counts a miss, and reports whether the stage should be tailored again.
func (w *worker) missesOften(f *fitting, warps uint32) bool {
	count, length := &f.misses[w.number], f.segment.length
	// A stage's first run after the worker has closed its windows must miss.
	if count.attachment != w.attachments {
		count.attachment = w.attachments
		return false
	}
	now := w.lifetime + w.work
	if count.cost == 0 {
		count.since = now
	}
	count.cost += missCost + bits.OnesCount32(warps)*length
	if count.cost < w.executor.hotWork*length/4 {
		return false
	}
	often := count.cost*missShare > now-count.since
	count.cost = 0
	return often
}
