package check

import (
	"slices"
	atomics "sync/atomic"

	"github.com/doorbell/doorbell/sim/internal/check/idiom"
	"github.com/doorbell/doorbell/sim/internal/check/survey"
	"github.com/doorbell/doorbell/sim/internal/exec"
)

// A launch starts with drafts, and goes on with them until one is discarded. Its other blocks then run under the
// full checker. All that decides this is the same for any number of workers, and so are the findings.

const (
	// A launch with so many warps, or so many instructions, pays for setting a draft up.
	minDraftedWarps = 32
	minDraftedWork  = 1 << 11
	// maxPause is the most launches for which a kernel does without drafts, once its drafts keep being discarded.
	maxPause = 1 << 8
	// A draft should log about wantedLog bytes, and is discarded past maxLog.
	wantedLog = 32 << 20
	maxLog    = 1 << 30
	// logStep is how much a worker logs before it tells the others.
	logStep = 1 << 20
)

// draftHistory is how a kernel's drafts have fared.
type draftHistory struct {
	// pause is how many launches did without drafts after the latest was discarded, and left how many still must.
	pause, left int
	// judgesShared says that the sieve is too coarse for its use of shared memory.
	judgesShared bool
	// startsAlone says that its first block has changed what the others must know, as by a finding.
	startsAlone bool
	// idioms has one for each worker, since they are worked out as needed.
	idioms []*idiom.Kernel
}

// drafting is a launch's progress with drafts.
type drafting struct {
	// allowed says that no access of another launch can race with one of its own.
	allowed bool
	// next is the index of the first block that no kept draft has run.
	next uint64
	// blockLog is how many bytes a block of the latest draft has logged.
	blockLog int
	retry    retry
}

// A retry is what a draft needs, now that it has failed without.
type retry struct{ judgesShared, inOrder bool }

// A Draft is some blocks of a launch that are running as one. A Checker has one at a time.
type Draft struct {
	launch *Work
	blocks uint64
	forks  []*fork
	joined []*fork
	// inOrder says that one worker runs all the blocks.
	inOrder bool
	// hoped is what the launch will spare if its sample, which runs beside other blocks, vouches for all that it can.
	hoped sparing

	// Workers write these seldom, and read them after each block.
	spoilt, tooCoarse, needsOrder atomics.Bool
	logged                        atomics.Int64
}

// DraftLimit says how many blocks may make up the launch's next draft. It is 0 if there can be no more.
func (w *Work) DraftLimit(g *exec.Grid) (blocks uint64, inOrder bool) {
	c, d := w.c, &w.drafting
	if d.next == 0 && d.allowed {
		d.allowed = w.paysToDraft(g)
	}
	if !d.allowed {
		return 0, false
	}
	if c.ledger.Full() {
		c.replay()
	}
	w.considerSurvey(g.Banks[:], d.next)
	// The first block tells whether a survey would pay. A sample that comes later follows one that has fallen short.
	startsAlone := w.kernel.cost.survey == nil || w.kernel.history.startsAlone
	if d.next == 0 && startsAlone || d.next > 0 && w.sparing.samplesLeft > 0 {
		return 1, true
	}
	return uint64(max(wantedLog/max(d.blockLog, 1), 1)), d.retry.inOrder
}

func (w *Work) paysToDraft(g *exec.Grid) bool {
	history, blocks := &w.kernel.history, w.shape.Grid.Count()
	large := blocks > 1 && blocks*uint64(w.shape.Warps()) >= minDraftedWarps
	large = large || g.LikelyWork() >= minDraftedWork
	// A small launch would otherwise have to replay the ledger.
	if blocks > maxLaunchBlocks || !large && !w.c.ledger.InUse() {
		return false
	}
	if history.left > 0 {
		history.left--
		return false
	}
	w.c.ledger.StartLaunch()
	return true
}

// BeginDraft starts a draft of the launch's next blocks.
func (w *Work) BeginDraft(blocks uint64, workers int) *Draft {
	c, history := w.c, &w.kernel.history
	d := &c.draft
	d.launch, d.blocks = w, blocks
	d.spoilt.Store(false)
	d.tooCoarse.Store(false)
	d.needsOrder.Store(false)
	d.inOrder = blocks == 1 || w.drafting.retry.inOrder
	d.hoped.copyFrom(&w.sparing)
	if !d.inOrder && d.hoped.samplesLeft > 0 {
		d.hoped.vouch(func(*survey.Phase) bool { return true })
	}
	d.logged.Store(0)
	for len(d.forks) < workers {
		f := &fork{draft: d, desk: c.ledger.Desk(len(d.forks))}
		f.checker = Checker{arch: c.arch, space: c.space, findings: c.findings, launches: []*Work{&f.Work}}
		d.forks = append(d.forks, f)
	}
	if history.idioms == nil {
		history.idioms = append(history.idioms, w.kernel.Kernel)
	}
	for len(history.idioms) < workers {
		history.idioms = append(history.idioms, idiom.NewKernel(c.arch, c.space, w.program))
	}
	d.joined = d.forks[:workers]
	c.findings.Hold(d)
	return d
}

// Join gives a worker's copy of the grid its hook. The workers may call it at once, and each must.
func (d *Draft) Join(worker int, copied *exec.Grid) {
	w, f := d.launch, d.forks[worker]
	f.Work = Work{
		Work: w.Work, c: &f.checker, fork: f, program: w.program, shape: w.shape, kernel: &f.kernel,
		firstBlock: w.firstBlock, blockNumbers: w.blockNumbers, blocks: f.blocks[:0],
		rivals: w.rivals, sparing: f.sparing,
	}
	f.sparing.copyFrom(&d.hoped)
	f.kernel = *w.kernel
	f.kernel.Kernel, f.kernel.guesses = w.kernel.history.idioms[worker], slices.Clip(w.kernel.guesses)
	f.kernel.cost.accesses = 0
	f.judgesShared = w.kernel.history.judgesShared || w.drafting.retry.judgesShared
	f.alone, f.told = len(w.c.launches) == 1, 0
	f.ranLast = false
	copied.Hooks = append(copied.Hooks, f)
	copied.Terse = f.sifts() && len(w.rivals) == 0
}

// Spoil says that the draft must be discarded. Any worker may call it.
func (d *Draft) Spoil() {
	if !d.spoilt.Load() {
		d.spoilt.Store(true)
	}
}

// InOrder reports whether the blocks run one after another. If they do not, it has the draft run again so that they do.
func (d *Draft) InOrder() bool {
	if !d.inOrder {
		d.needsOrder.Store(true)
		d.Spoil()
	}
	return d.inOrder
}

// Spoilt reports whether the draft will be discarded.
func (d *Draft) Spoilt() bool { return d.spoilt.Load() }

// Merges counts the work that is left for Merge.
func (d *Draft) Merges() (pages int) {
	for _, f := range d.joined {
		pages += f.desk.OpenPages()
	}
	return pages
}

// Merge holds a worker's blocks against all others, once every block has ended. The workers may call it at once.
func (d *Draft) Merge(worker int) {
	if !d.forks[worker].desk.Merge() {
		d.Spoil()
	}
}

// End keeps the draft, or undoes it.
func (d *Draft) End() exec.Outcome {
	w, logged := d.launch, 0
	c, history := w.c, &w.kernel.history
	for _, f := range d.joined {
		logged += f.desk.Logged()
		if len(f.kernel.guesses) > len(w.kernel.guesses) {
			d.Spoil()
		}
	}
	kept := !d.Spoilt() && logged <= maxLog
	c.findings.Release(kept)
	if kept {
		d.keep(logged)
		return exec.Kept
	}
	c.ledger.Discard()
	if d.tooCoarse.Load() || d.needsOrder.Load() {
		w.drafting.retry.judgesShared = w.drafting.retry.judgesShared || d.tooCoarse.Load()
		w.drafting.retry.inOrder = w.drafting.retry.inOrder || d.needsOrder.Load()
		return exec.Again
	}
	history.pause = min(2*history.pause+1, maxPause)
	history.left = history.pause
	w.drafting.allowed = false
	return exec.Discarded
}

func (d *Draft) keep(logged int) {
	w := d.launch
	history, progress := &w.kernel.history, &w.drafting
	// Which of two faults a worker meets first is down to chance, so only a draft that is kept teaches anything.
	history.judgesShared = history.judgesShared || progress.retry.judgesShared
	history.startsAlone = history.startsAlone || progress.retry.inOrder && progress.next == 0
	progress.next += d.blocks
	progress.blockLog, progress.retry = logged/int(d.blocks), retry{}
	w.c.ledger.Keep(w.firstBlock + uint32(progress.next))
	if progress.next == w.shape.Grid.Count() {
		history.pause = 0
	}
	if d.inOrder {
		w.sparing.copyFrom(&d.joined[0].sparing)
	} else {
		w.sparing.copyFrom(&d.hoped)
	}
	for _, f := range d.joined {
		w.kernel.cost.accesses += f.kernel.cost.accesses
		w.sparing.contended = w.sparing.contended || f.sparing.contended
		w.sparing.watchesShared = w.sparing.watchesShared || f.sparing.watchesShared
		if f.ranLast {
			w.kernel.cost.perBlock = f.kernel.cost.perBlock
		}
	}
}
