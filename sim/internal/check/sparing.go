package check

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/flow"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/check/survey"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// Most of a kernel's accesses cannot race, and a survey of its code can show which. Once a kernel has
// run for long enough to pay for the survey, those accesses are spared: the executor stops reporting them.
//
// While no other work is unordered with the launch, these accesses of a buffer are spared:
//   - loads, if the launch does not write it and every store's address comes from a pointer in the constant banks;
//   - a load from such a pointer that the same threads store straight back, since the store stands in for it;
//   - texture fetches, likewise. Only their handles tell the buffer, so the executor still reports them;
//   - atomics, if it has nothing else, every address comes from such a pointer, and the kernel has no fence.
//
// In a kernel with no named barrier, mbarrier or generic pointer to shared memory, so is a phase between two
// barriers that only reads or has only atomics, or that is the same in every block and had no conflict in one.
// Copies and wgmma outlast barriers, so a kernel that has them is all one phase.

const (
	// accessesPerInstruction cost about as much to watch as an instruction does to survey and compile again.
	accessesPerInstruction = 128
	// guessedInstructions is the size of a kernel that nobody has described.
	guessedInstructions = 1 << 10
	// instructionsPerAccess is a guess for a kernel that has not run.
	instructionsPerAccess = 16
	// minSparedAccesses pay for applying a survey to a launch.
	minSparedAccesses = 128
	// maxSamples is how many blocks are tried, since those at a grid's edge may do less than the rest.
	maxSamples = 4
)

// surveyCost tells when a kernel has paid for its survey.
type surveyCost struct {
	survey       *survey.Survey // nil until then
	instructions uint64
	accesses     uint64 // watched so far
	perBlock     uint64 // accesses in the latest block that was watched whole
}

// sparing is a launch's progress towards watching less.
type sparing struct {
	survey *survey.Survey // nil until it has been applied

	// The instructions that are spared: all of them in order, and those of each space.
	spared, global, shared []hw.VA
	// standIns are the stores that stand in for the loads before them.
	standIns []hw.VA
	// sparesCopies says that the shared ones include cp.async, and watchesShared that none may be spared.
	sparesCopies, watchesShared bool
	// readOnly are the pointers to buffers that the launch only reads.
	readOnly survey.Bases
	// written are all the buffers that it may write, if knowsWritten is set.
	written      []hw.Range
	knowsWritten bool

	// sample is the block, if any, that is being watched to vouch for the others.
	sample      *block
	samplesLeft int
	sampleBytes map[hw.VA]int // how much shared memory each of its instructions has accessed, if that matters
	// contended says that some accesses of shared memory have met, even if that was no race.
	contended bool
}

// spare tells the executor what a new block need not report.
func (w *Work) spare(b *block) {
	s := &w.sparing
	if w.fork == nil {
		w.considerSurvey(b.source.Banks(), b.source.Index)
	}
	if s.samplesLeft > 0 && s.sample == nil {
		s.sample = b
		if slices.ContainsFunc(s.survey.Phases, func(p survey.Phase) bool { return len(p.Conditional) > 0 }) {
			s.sampleBytes = map[hw.VA]int{}
		}
	}
	b.spared = len(s.spared) > 0 && s.samplesLeft == 0
	if b.spared {
		b.source.Unwatch(s.spared)
	}
}

func (s *sparing) listSpared() {
	s.spared = append(append(s.spared[:0], s.global...), s.shared...)
	slices.Sort(s.spared)
}

// considerSurvey applies the kernel's survey before the block of some index, if that pays.
func (w *Work) considerSurvey(banks [][]byte, blockIndex uint64) {
	if w.sparing.survey == nil && w.paysToSpare(blockIndex) {
		w.applySurvey(banks, blockIndex)
	}
}

func (w *Work) paysToSpare(blockIndex uint64) bool {
	cost := &w.kernel.cost
	if cost.instructions == 0 {
		cost.instructions = guessedInstructions
		if code, ok := w.c.space.Code(w.program); ok {
			cost.instructions = code.Size / sass.WordSize
		}
		cost.perBlock = uint64(w.shape.Warps()) * cost.instructions / instructionsPerAccess
	}
	const manyBlocks = 1 << 20
	toCome := cost.perBlock * min(w.shape.Grid.Count()-blockIndex, manyBlocks)
	paid := cost.survey != nil || cost.accesses+toCome >= accessesPerInstruction*cost.instructions
	return paid && toCome >= minSparedAccesses
}

func (w *Work) applySurvey(banks [][]byte, blockIndex uint64) {
	c, s := w.c, &w.sparing
	cost := &w.kernel.cost
	mapped := func(addr hw.VA) bool {
		_, _, ok := c.space.Lookup(addr)
		return ok
	}
	k := &survey.Kernel{Memory: flow.Memory{Arch: c.arch, Fetch: c.space.Fetch}, Entry: w.program, Mapped: mapped}
	copy(k.Banks[:], banks)
	switch {
	case cost.survey == nil:
		cost.survey = survey.New(k)
	case !cost.survey.Describes(k):
		*cost = surveyCost{} // Other pointers must pay for a survey of their own.
		return
	}
	s.survey = cost.survey
	if len(c.launches) == 1 && len(w.rivals) == 0 && c.Order.Alone(&w.Work) && !w.overlap.triggers {
		w.spareGlobal(s.survey.Pointers(nil, k))
	}
	for _, phase := range s.survey.Phases {
		switch {
		case s.watchesShared:
		case phase.Passive:
			s.shared = append(s.shared, phase.PCs...)
		case phase.Sources&^s.readOnly == 0 && !s.contended && w.shape.Grid.Count()-blockIndex > 1:
			s.samplesLeft = maxSamples
		}
	}
	s.listSpared()
}

// buffersAt are the buffers that a survey's pointers point into.
type buffersAt []hw.Range

// where gives the pointers whose buffers pass a test.
func (buffers buffersAt) where(test func(hw.Range) bool) (some survey.Bases) {
	for i, buffer := range buffers {
		if test(buffer) {
			some |= 1 << i
		}
	}
	return some
}

// reached gives the pointers into the buffers that some of the accesses may reach.
func (buffers buffersAt) reached(accesses []survey.Access, counts func(survey.Use) bool) survey.Bases {
	var direct, all survey.Bases
	for _, a := range accesses {
		if counts(a.Use) {
			direct |= cmp.Or(a.From, 1<<len(buffers)-1)
		}
	}
	for i := range vec.EachLane(uint32(direct)) {
		all |= buffers.where(func(r hw.Range) bool { return r == buffers[i] })
	}
	return all
}

// spareGlobal finds the accesses to buffers that the launch only reads, or only changes with atomics.
func (w *Work) spareGlobal(pointers []hw.VA) {
	c, s := w.c, &w.sparing
	accesses := s.survey.Global
	buffers := make(buffersAt, len(pointers))
	for i, p := range pointers {
		base, data, _ := c.space.Lookup(p)
		buffers[i] = hw.Range{Base: base, Size: uint64(len(data))}
		if whole, _, named := c.space.Buffer(p); named { // It may span several mappings.
			buffers[i] = whole
		}
	}
	written := buffers.reached(accesses, func(u survey.Use) bool { return u >= survey.Atomic })
	notOnlyAtomics := buffers.reached(accesses, func(u survey.Use) bool { return u != survey.Atomic })
	hosts := buffers.where(func(r hw.Range) bool { return c.space.HostVisible(r.Base) })
	s.readOnly = ^written
	s.knowsWritten = s.survey.KnowsWrites()
	for i := range vec.EachLane(uint32(written)) {
		s.written = append(s.written, buffers[i])
	}
	for _, a := range accesses {
		switch {
		case a.From == 0:
		case a.Use <= survey.Reload && a.From&written == 0:
			s.global = append(s.global, a.PC)
		case s.survey.Synchronises: // Then atomics may order accesses, and a store may be a flag.
		case a.Use == survey.Atomic && a.From&(notOnlyAtomics|hosts) == 0:
			s.global = append(s.global, a.PC)
		case a.Use == survey.Reload:
			s.global = append(s.global, a.PC)
			s.standIns = append(s.standIns, a.Store)
		}
	}
}

// sparesFetch reports whether nothing can write the buffer that a texel lies in while the launch runs.
func (s *sparing) sparesFetch(addr hw.VA) bool {
	return s.knowsWritten && !slices.ContainsFunc(s.written, func(r hw.Range) bool { return r.Contains(addr, 1) })
}

// standsInForLoad reports whether the store at pc follows a load of the same bytes that was spared.
func (b *block) standsInForLoad(pc hw.VA) bool {
	return b.spared && slices.Contains(b.launch.sparing.standIns, pc)
}

// countBytes adds an access of shared memory to the sample block's totals.
func (s *sparing) countBytes(pc hw.VA, lanes, size uint32) {
	if s.sampleBytes != nil {
		s.sampleBytes[pc] += bits.OnesCount32(lanes) * int(size)
	}
}

// learnFrom takes what it can from a block that has ended.
// A sample with no conflict vouches for each phase that it ran in full.
func (w *Work) learnFrom(b *block) {
	s := &w.sparing
	if !b.spared {
		w.kernel.cost.perBlock = b.accesses
		w.kernel.cost.accesses += b.accesses
	}
	if b != s.sample {
		return
	}
	s.sample = nil
	s.samplesLeft--
	if s.contended {
		s.samplesLeft = 0
		return
	}
	threads := int(w.shape.Block.Count())
	skipped := func(c survey.Conditional) bool { return s.sampleBytes[c.PC] != threads*c.Size }
	s.vouch(func(phase *survey.Phase) bool {
		return !slices.ContainsFunc(phase.Exits, b.source.ExitedAt) && !slices.ContainsFunc(phase.Conditional, skipped)
	})
}

// vouch spares the phases that a sample has run in full, unless a further sample may do better.
func (s *sparing) vouch(ranInFull func(*survey.Phase) bool) {
	var vouched []hw.VA
	complete := true
	for i := range s.survey.Phases {
		switch phase := &s.survey.Phases[i]; {
		case phase.Passive || phase.Sources&^s.readOnly != 0:
		case !ranInFull(phase):
			complete = false
		default:
			vouched = append(vouched, phase.PCs...)
			s.sparesCopies = s.sparesCopies || phase.Sources != 0
		}
	}
	if complete || s.samplesLeft == 0 {
		s.shared, s.samplesLeft = append(s.shared, vouched...), 0
		s.listSpared()
	}
}

// copyFrom makes s the same as other, in a way that lets either change.
func (s *sparing) copyFrom(other *sparing) {
	spared := append(s.spared[:0], other.spared...)
	*s = *other
	s.spared, s.shared = spared, slices.Clip(other.shared)
}

// watchShared is for when the launch's use of shared memory turns out not to be as the survey assumes.
func (w *Work) watchShared() {
	s := &w.sparing
	if s.watchesShared {
		return
	}
	if w.fork != nil && (len(s.shared) > 0 || s.samplesLeft > 0) {
		w.fork.draft.InOrder() // This changes what is spared in all later blocks.
	}
	s.watchesShared, s.shared = true, nil
	s.sample, s.samplesLeft = nil, 0
	w.spareLess()
}

// watchGlobal is for when other work begins beside the launch.
func (w *Work) watchGlobal() {
	s := &w.sparing
	s.knowsWritten = false
	if s.global == nil && s.readOnly == 0 {
		return
	}
	s.global, s.readOnly = nil, 0
	if s.sparesCopies {
		s.shared = nil
	}
	w.spareLess()
}

// spareLess reaches the blocks that are running, since one may be most of the launch.
func (w *Work) spareLess() {
	w.sparing.listSpared()
	for _, b := range w.blocks {
		if b != nil && b.spared {
			b.source.Unwatch(w.sparing.spared)
		}
	}
}
