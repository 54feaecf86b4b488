package draft

import (
	"unsafe"

	"github.com/doorbell/doorbell/sim/internal/check/causality"
	"github.com/doorbell/doorbell/sim/internal/check/shadow"
	"github.com/doorbell/doorbell/sim/internal/vec"
)

// A Phase is a block's accesses of shared memory since its last barrier.
type Phase struct {
	log   Writer
	sieve sieve
	// classes has a bit for each class among them, and sizes one for each size.
	classes, sizes uint32
	// sifting says that the sieve already has the earlier part of the phase.
	sifting bool

	repeats repeats
	folded  Head
	// verdicts has what the sieve has said of earlier phases, which most blocks share. key is room for a question.
	verdicts     map[string]bool
	verdictBytes int
	key          []uint32
}

const (
	// maxPhaseLog keeps the log in the host's cache.
	maxPhaseLog     = 1 << 11
	maxVerdictBytes = 2 << 20
)

// Add takes an access to a shared memory of so many bytes. It reports false if some earlier access may race.
func (p *Phase) Add(a *Access, bytes int) bool {
	ordered := p.log.Len() < maxPhaseLog || p.flush(bytes)
	p.log.add(a)
	p.classes |= 1 << (a.Class % 8)
	p.sizes |= a.Size
	return ordered
}

// End is for a barrier, or the end of the block. It reports false if some access may race.
func (p *Phase) End(bytes int) bool {
	if p.classes == 0 {
		return true
	}
	ordered := p.inOrder(bytes)
	p.reset()
	return ordered
}

func (p *Phase) reset() {
	p.log.reset()
	p.classes, p.sizes = 0, 0
	p.sifting = false
}

func (p *Phase) inOrder(bytes int) bool {
	switch {
	case p.classes == 1<<shadow.Read || p.classes == 1<<shadow.StrongWrite:
		return true
	case p.sifting:
		return p.flush(bytes)
	}
	p.repeats.find(&p.log.Log)
	hasRepeats := len(p.repeats.originals) < p.log.Len()
	return hasRepeats && p.passes(bytes, true) || p.passes(bytes, false)
}

// flush gives the log to the sieve.
func (p *Phase) flush(bytes int) bool {
	if !p.sifting {
		p.sieve.start(bytes, p.sizes, p.log.entries[0].Horizon.Block)
		p.sifting = true
	}
	defer p.log.reset()
	return p.sift(false)
}

// passes asks the sieve about the whole phase, unless it has been asked the same before.
// If folded, each original stands for its repeats, and so no meeting of lanes counts.
func (p *Phase) passes(bytes int, folded bool) bool {
	key := p.describe(folded)
	verdict, known := p.verdicts[string(key)]
	if known {
		return verdict
	}
	p.sieve.start(bytes, p.sizes, p.log.entries[0].Horizon.Block)
	verdict = p.sift(folded)
	if p.verdictBytes < maxVerdictBytes {
		if p.verdicts == nil {
			p.verdicts = map[string]bool{}
		}
		p.verdicts[string(key)] = verdict
		p.verdictBytes += len(key)
	}
	return verdict
}

// makeRoom forgets the verdicts if there is no room for more.
func (p *Phase) makeRoom() {
	if p.verdictBytes >= maxVerdictBytes {
		p.verdicts, p.verdictBytes = nil, 0
	}
}

// fold gives the head with which an original stands for its repeats.
func (p *Phase) fold(i int) Head {
	h := p.log.entries[i].Head
	h.Tick, h.Horizon = h.Horizon.Block, causality.Horizon{Block: h.Horizon.Block}
	if p.repeats.kin[i].written {
		h.Class = shadow.Write
	}
	return h
}

// each yields the entries that the sieve is to be given.
func (p *Phase) each(folded bool, visit func(*entry, *Head) bool) bool {
	for i := range p.log.entries {
		e := &p.log.entries[i]
		if !folded {
			if !visit(e, &e.Head) {
				return false
			}
		} else if int(p.repeats.kin[i].original) == i {
			p.folded = p.fold(i)
			if !visit(e, &p.folded) {
				return false
			}
		}
	}
	return true
}

func (p *Phase) sift(folded bool) bool {
	return p.each(folded, func(e *entry, h *Head) bool {
		for n := range e.warps {
			if !p.sieve.pass(h, e.Warp+n, e.Lanes, p.log.places(e), uint32(e.base+e.offset(n))) {
				return false
			}
		}
		return true
	})
}

// describe gives all that the sieve's verdict depends on.
func (p *Phase) describe(folded bool) []byte {
	key := p.key[:0]
	p.each(folded, func(e *entry, h *Head) bool {
		floor := h.Horizon.Block
		who := uint32(e.Warp) | uint32(e.warps)<<8 | uint32(h.Class)<<16 | uint32(e.Pattern)<<20 | e.Size<<24
		key = append(key, who, e.Lanes, uint32(e.base), uint32(e.pitch), h.Tick-floor, max(h.Horizon.Warp, floor)-floor)
		if e.Pattern == scattered {
			key = append(key, p.log.rows[e.row][:vec.Lanes]...)
		}
		return true
	})
	p.key = key
	return unsafe.Slice((*byte)(unsafe.Pointer(&key[0])), 4*len(key))
}
