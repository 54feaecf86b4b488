package check

import (
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/sass"
)

// An idiom is a correct way to synchronise that looks, access by access, like a race.
type idiom uint8

const (
	noIdiom idiom = iota
	// poll is a load that a loop repeats at one address, which only a volatile one would be.
	poll
	// guess is a load whose value an atomic then checks: a compare-and-swap, a minimum or a maximum.
	guess
	// exchange and swap, which compares first, are atomics that may lock or unlock.
	exchange
	swap
	// partOfWord is a load or store of one or two bytes.
	partOfWord
	// arrival changes an mbarrier, and phaseCheck waits for one.
	arrival
	phaseCheck
	bulkReduction
	// alignedBarrier is __syncthreads. Threads can go round an optionalBarrier, to the kernel's last lines.
	alignedBarrier
	optionalBarrier
)

func (i idiom) aligned() bool { return i == alignedBarrier || i == optionalBarrier }

// lookAround is how many instructions an idiom may span.
const lookAround = 64

// excused reports whether a conflict is an idiom. A poll that meets a write has
// synchronised with it, and is taken to follow all that its block has done.
func (v *visit) excused(r *record, other *Work, addr uint64) bool {
	pc, write := v.access.PC, r.flags()
	// Atomics on bytes and halves swap the whole word, and leave their neighbours as they are.
	if now, before := v.c.idiomAt(pc), v.c.idiomAt(other.pcOf(r.site)); max(now, before) == partOfWord {
		if word := min(now, before); word == swap || word == guess {
			return true
		}
	}
	// Whoever finds that it is the last to count may reset the counter. Any later atomic races with that.
	if v.flags&wrote != 0 && write&atomic != 0 && v.flags&atomic == 0 && !v.shared && v.countedLast(addr) {
		return true
	}
	if v.flags&wrote != 0 {
		if r.flags()&wrote != 0 {
			return false
		}
		pc, write = other.pcOf(r.site), v.flags
	}
	switch v.c.idiomAt(pc) {
	case guess:
		return write&strong != 0
	case poll:
		if !v.shared {
			return false
		}
		if b := v.block; v.flags&wrote == 0 && b.tick < maxTick {
			b.tick++
			v.learn(knowledge{}.withWarps(span(0, uint64(len(b.warps))), b.tick))
			for i := range b.warps {
				v.learn(b.warps[i].knows)
			}
		}
		return true
	}
	return false
}

// A lastCount is the block that last read a word of global memory with an atomic.
type lastCount struct {
	addr  uint64
	block *block
}

func (c *Checker) lastCount(addr uint64) *lastCount { return &c.counts[addr/4%uint64(len(c.counts))] }

func (v *visit) noteCount() {
	addr := v.address(lowest(v.access.Lanes))
	v.block.counter, *v.c.lastCount(addr) = addr, lastCount{addr, v.block}
}

func (v *visit) countedLast(addr uint64) bool {
	last := v.c.lastCount(addr)
	return addr == v.block.counter && (last.addr != addr || last.block == v.block)
}

func (c *Checker) idiomAt(addr hw.VA) idiom {
	found, ok := c.idioms[addr]
	if !ok {
		found = c.recognise(addr)
		c.idioms[addr] = found
	}
	return found
}

func (c *Checker) decode(addr hw.VA) (in sass.Inst, ok bool) {
	code := c.space.Fetch(addr)
	return in, len(code) >= sass.WordSize && in.Decode(c.arch, sass.ReadWord(code)) == nil
}

func (c *Checker) recognise(addr hw.VA) idiom {
	load, ok := c.decode(addr)
	switch {
	case !ok:
		return noIdiom
	case load.Has("PHASECHK"):
		return phaseCheck
	case load.Op == sass.UBLKRED:
		return bulkReduction
	case load.Has("ARRIVE"), load.Op == sass.SYNCS, load.Op == sass.ARRIVES, load.Op == sass.UBLKCP:
		return arrival
	case load.Op == sass.BAR && load.Has("DEFER_BLOCKING"):
		if c.optional(addr, &load) {
			return optionalBarrier
		}
		return alignedBarrier
	case isAtomic(load.Op) && load.Has(sass.ModEXCH):
		return exchange
	case isAtomic(load.Op) && load.Which(sass.ModCAS, sass.ModCAST) != "":
		return swap
	case !isLoad(load.Op) && isPartOfWord(&load):
		return partOfWord
	case !isLoad(load.Op):
		return noIdiom
	}
	found := c.loadIdiom(addr, &load)
	if found == noIdiom && isPartOfWord(&load) {
		return partOfWord
	}
	return found
}

func isPartOfWord(in *sass.Inst) bool {
	return place(in) != nil && !isAtomic(in.Op) && in.AccessSize() < 4
}

// loadIdiom looks at what follows a load.
func (c *Checker) loadIdiom(addr hw.VA, load *sass.Inst) idiom {
	adjacent := true // no other access lies between
	for at := addr + sass.WordSize; at < addr+lookAround*sass.WordSize; at += sass.WordSize {
		in, ok := c.decode(at)
		switch {
		case !ok, in.Op == sass.BAR:
			return noIdiom
		case isAtomic(in.Op) && in.Which(sass.ModCAS, sass.ModCAST) != "" && (adjacent || samePlace(&in, load)):
			return guess
		case isAtomic(in.Op) && in.Which(sass.ModMIN, sass.ModMAX) != "" && samePlace(&in, load):
			return guess
		case in.Op == sass.BRA:
			if start := target(&in, at); start < at && c.polls(start, at, load) {
				return poll
			}
		}
		adjacent = adjacent && place(&in) == nil
	}
	return noIdiom
}

// polls reports whether the loop from start to end writes no memory, and repeats the load at an unchanging address.
func (c *Checker) polls(start, end hw.VA, load *sass.Inst) bool {
	if end-start > lookAround*sass.WordSize {
		return false
	}
	var body []sass.Inst
	varying := map[sass.Reg]bool{}
	for at := start; at < end; at += sass.WordSize {
		in, ok := c.decode(at)
		if !ok || in.Op == sass.BAR || place(&in) != nil && !isLoad(in.Op) && in.Op != sass.CCTL {
			return false
		}
		body = append(body, in)
		for _, def := range in.Defs() {
			varying[def.Reg] = true
		}
	}
	for i := range body {
		in := &body[i]
		varies := slices.ContainsFunc(in.Uses(), func(use sass.Ref) bool { return varying[use.Reg] && use.Operand != sass.GuardOperand })
		if in.Op == load.Op && !varies && samePlace(in, load) {
			return true
		}
		for _, def := range in.Defs() {
			varying[def.Reg] = varies || isLoad(in.Op)
		}
	}
	return false
}

func isLoad(op sass.Op) bool {
	return op == sass.LD || op == sass.LDG || op == sass.LDS || op == sass.LDSM || op == sass.LDGSTS
}

func isAtomic(op sass.Op) bool {
	return op == sass.ATOM || op == sass.ATOMG || op == sass.ATOMS || op == sass.RED || op == sass.REDG
}

// place is an instruction's address operand, or nil.
func place(in *sass.Inst) *sass.Operand {
	src := in.Src()
	if i := slices.IndexFunc(src, func(o sass.Operand) bool { return o.Kind == sass.Mem }); i >= 0 {
		return &src[i]
	}
	return nil
}

func samePlace(a, b *sass.Inst) bool {
	x, y := place(a), place(b)
	return x != nil && y != nil && x.Reg == y.Reg && x.UReg == y.UReg && x.Imm == y.Imm
}
