package programs

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/sass"
)

// A scaffold is what an instruction needs around it to have one right result.
type scaffold struct {
	before, after []string
	target        string // It is the label that the instruction names.
	fullBlock     bool   // The instruction needs a block of maxThreads.
}

// around adds lines, which semicolons split, on each side.
func (s *scaffold) around(before, after string) {
	s.before = append(s.before, strings.Split(before, "; ")...)
	s.after = append(s.after, strings.Split(after, "; ")...)
}

const (
	blockBarrier = "BAR.SYNC.DEFER_BLOCKING 0x0"
	// mark shows in the results which lanes passed it.
	mark = "IADD3 R8, PT, PT, R8, 0x1, RZ"
	// awaitCopies ends every asynchronous copy of the thread.
	awaitCopies = "LDGDEPBAR {stall=2 wr=0}; DEPBAR.LE SB0, 0x0"
)

var scaffolds = map[sass.Op]func(*specimen, *rand.Rand){
	sass.SHFL: wholeWarp, sass.VOTE: wholeWarp, sass.VOTEU: wholeWarp, sass.MATCH: wholeWarp, sass.REDUX: wholeWarp,
	sass.R2UR: wholeWarp, sass.MOVM: wholeWarp, sass.ELECT: masked, sass.WARPSYNC: warpSync,
	sass.HMMA: product, sass.IMMA: product, sass.BMMA: product, sass.QMMA: product, sass.DMMA: product,
	sass.OMMA: product,
	sass.LDSM: matrixAccess, sass.STSM: matrixAccess,
	sass.LDGSTS: func(p *specimen, _ *rand.Rand) { p.around("NOP", awaitCopies) },
	sass.ATOM:   atomicScaffold, sass.ATOMS: atomicScaffold,
	sass.CCTL: cacheControl, sass.CCTLL: cacheControl,
	sass.BRA: jump, sass.BRX: jump, sass.JMX: jump, sass.BRXU: jump, sass.CALL: call, sass.RET: ret,
	sass.LEPC:   ownAddress,
	sass.ULEPC:  ownAddress,
	sass.RPCMOV: func(p *specimen, _ *rand.Rand) { p.around("RPCMOV.32 Rpc.LO, R24; RPCMOV.32 Rpc.HI, R24", "NOP") },
	sass.BSSY:   region, sass.BSYNC: region, sass.BREAK: region, sass.BMOV: moveBarrier,
	sass.BAR: barrier, sass.B2R: barrierResult, sass.NANOSLEEP: sleep,
	sass.EXIT: func(p *specimen, _ *rand.Rand) { p.refuse("KEEPREFCOUNT", "PREEMPTED", "NO_ATEXIT") },
	// These stop the kernel, reach outside it, need a relocation, or are only defined as part of a longer protocol.
	sass.BPT: refused, sass.KILL: refused, sass.PMTRIG: refused, sass.JMP: refused, sass.ENDCOLLECTIVE: refused,
	sass.UBLKCP: refused, sass.SYNCS: refused, sass.ARRIVES: refused,
	// These need a cluster or a tensor map, which the property "clusters" gives them.
	sass.STAS: refused, sass.REDAS: refused, sass.UCGABARARV: refused, sass.UCGABARWAIT: refused,
	sass.UGETNEXTWORKID: refused, sass.UTMALDG: refused, sass.UTMASTG: refused, sass.UTMAREDG: refused,
	sass.UTMAPF: refused,
	// These need descriptors, which the property "textures" gives them.
	sass.TEX: refused, sass.TLD: refused, sass.TLD4: refused, sass.TXD: refused, sass.TXQ: refused,
	sass.SULD: refused, sass.SUST: refused, sass.SURED: refused,
}

func refused(p *specimen, _ *rand.Rand) { p.refused = true }

func (p *specimen) refuse(mods ...sass.Mod) {
	p.refused = p.refused || slices.ContainsFunc(mods, p.Has)
}

func always(o *sass.Operand) { o.Reg, o.Not = sass.True, false }

func wholeWarp(p *specimen, _ *rand.Rand) { always(&p.Guard) }

// give makes a source of any kind hold value.
func (p *specimen) give(o *sass.Operand, value uint32) {
	o.Not, o.Neg = false, false
	switch o.Kind {
	case sass.Imm:
		o.Imm = int64(value)
	case sass.GPR:
		o.Reg = operandReg
		p.before = append(p.before, fmt.Sprintf("MOV R%d, %#x", operandReg, value))
	case sass.UR:
		o.Reg = operandUR
		p.before = append(p.before, fmt.Sprintf("UMOV UR%d, %#x", operandUR, value))
	case sass.Const:
		o.Imm = int64(p.Arch().Bank0().Params + allOnesParam)
		p.refused = p.refused || value != ^uint32(0)
	}
}

func masked(p *specimen, r *rand.Rand) {
	wholeWarp(p, r)
	if o := &p.Src()[0]; o.Kind == sass.Pred {
		always(o)
	} else {
		p.give(o, ^uint32(0))
	}
}

func warpSync(p *specimen, r *rand.Rand) {
	masked(p, r)
	p.give(&p.Src()[1], ^uint32(0))
	if p.Has(mod.COLLECTIVE) {
		p.target = "done"
		p.around("NOP", "VOTE.ANY R8, PT, P0; ENDCOLLECTIVE; done:")
	}
}

// product keeps the result apart from the factors, as a card needs.
func product(p *specimen, r *rand.Rand) {
	wholeWarp(p, r)
	p.Dst()[0].Reg = firstReg + 12
	for i, reg := range []uint8{firstReg, firstReg + 4, firstReg + 8 + 4*uint8(r.IntN(2))} {
		if o := &p.Src()[i]; i < 2 || !o.IsZero() {
			o.Reg = reg
		}
	}
	if max(p.Dst()[0].Count, p.Src()[0].Count) > 4 {
		p.moveOutOfPool()
	}
	always(&p.Src()[3])
	for i := range p.Src() {
		if o := &p.Src()[i]; o.Swizzle == sass.Kept { // That is only right before another product.
			o.Swizzle = sass.Whole
		}
	}
	if p.Has(mod.SP) {
		p.give(&p.Src()[4], 0x4e4ee44e) // These are the only two patterns that every type defines.
		p.Src()[len(p.Src())-1].Imm = 0
	}
	if p.Has("SF") {
		p.giveScales(r)
	}
}

// moveOutOfPool gives a product that is too large for the pool registers of its own.
func (p *specimen) moveOutOfPool() {
	const ofA, ofB, ofSums = 32, 48, 56
	for i, first := range []uint8{ofA, ofB, ofSums} {
		o := &p.Src()[i]
		if o.IsZero() {
			continue
		}
		o.Reg = first
		for n := range o.Count {
			p.before = append(p.before, fmt.Sprintf("MOV R%d, R%d", first+n, firstReg+(6*uint8(i)+n)%poolRegs))
		}
	}
	p.Dst()[0].Reg = ofSums
	for n := range p.Dst()[0].Count {
		p.after = append(p.after, fmt.Sprintf("MOV R%d, R%d", firstReg+n, ofSums+n))
	}
}

func matrixAccess(p *specimen, r *rand.Rand) {
	wholeWarp(p, r)
	p.around(blockBarrier, blockBarrier)
}

// atomicScaffold leaves out a swap that a card may decline, as it does where lanes share a bank.
func atomicScaffold(p *specimen, _ *rand.Rand) { p.refuse(mod.SPIN) }

// cacheControl leaves out what may drop a write.
func cacheControl(p *specimen, _ *rand.Rand) {
	p.refuse("IV", "RS", "DML2", "RML2", "PML2", "IVALLP", "U", "C", "I")
	p.refused = p.refused || p.Op == sass.CCTLL && p.Has("IVALL")
}

// unconditional has every lane take a jump.
func (p *specimen) unconditional() {
	always(&p.Guard)
	always(&p.Src()[0])
}

// holds puts the code offset from one label to another in a pair of registers.
func (p *specimen) holds(o *sass.Operand, from, to string) {
	lines := fmt.Sprintf("MOV R26, `(%s); MOV R7, `(%s); IADD3 R26, PT, PT, R26, -R7, RZ; MOV R27, RZ", to, from)
	if p.Has(mod.ABS) || p.Op == sass.JMX {
		lines = fmt.Sprintf("MOV R26, 32@lo(%[1]s); MOV R27, 32@hi(%[1]s)", to)
	}
	o.Reg = operandReg
	if o.Kind == sass.UR {
		o.Reg = operandUR
		lines = lines + "; R2UR UR20, R26; R2UR UR21, R27"
	}
	p.before = append(p.before, strings.Split(lines, "; ")...)
}

func jump(p *specimen, _ *rand.Rand) {
	p.refuse(mod.INC, mod.DEC)
	p.target = "landing"
	p.around("BSSY B0, done", "next:; "+mark+"; landing:; BSYNC B0; done:")
	if p.Which(mod.U, mod.DIV, mod.CONV) != "" {
		p.unconditional()
	}
	switch o := &p.Src()[1]; {
	case p.Op != sass.BRA:
		p.holds(o, "next", "landing")
		p.Src()[2].Imm = 0
		p.before = append(p.before, ".targets landing")
	case o.Kind == sass.UR:
		p.give(o, ^uint32(0))
	}
}

func call(p *specimen, _ *rand.Rand) {
	p.unconditional()
	p.refused = p.refused || !p.Has(mod.NOINC)
	p.target = "callee"
	if o := &p.Src()[1]; o.Kind == sass.UR || !o.IsZero() || p.Src()[2].Kind == sass.Target && p.takesRegister(o) {
		p.holds(o, "start", "callee")
		p.target, p.Src()[2].Imm = "start", 0
	} else if p.Has(mod.ABS) {
		p.refused = true // Only a relocation can give the address.
	}
	p.around("MOV R28, `(back); MOV R29, RZ", "back:; BRA done; callee:; "+mark+"; RET.REL.NODEC R28 start; done:")
}

// takesRegister reports whether a source that was drawn as RZ can hold another register.
func (p *specimen) takesRegister(o *sass.Operand) bool {
	o.Reg = operandReg
	_, err := p.Encode()
	o.Reg = sass.Zero
	return err == nil
}

func ret(p *specimen, _ *rand.Rand) {
	p.unconditional()
	p.refused = p.refused || !p.Has(mod.NODEC)
	p.holds(&p.Src()[1], "start", "back")
	p.target, p.Src()[2].Imm = "start", 0
	p.around("CALL.REL.NOINC callee; back:; BRA done; callee:; "+mark, "done:")
}

// ownAddress keeps only the distance between two readings, since devices place code differently.
func ownAddress(p *specimen, r *rand.Rand) {
	wholeWarp(p, r)
	p.Dst()[0].Reg, p.target = operandReg, "start"
	if p.Op == sass.ULEPC {
		p.Dst()[0].Reg = operandUR
		p.around("NOP", "MOV R26, UR20")
	}
	p.around("NOP", "LEPC R28; IADD3 R8, PT, PT, R28, -R26, RZ")
}

func region(p *specimen, _ *rand.Rand) {
	p.refuse("RELIABLE", "RECONVERGENT")
	const split = "@P0 BRA joined; " + mark + "; joined:"
	p.target = "done"
	switch p.Op {
	case sass.BSSY:
		p.unconditional()
		p.Dst()[0].Reg = 0
		p.around("NOP", split+"; BSYNC B0; done:")
	case sass.BSYNC:
		p.unconditional()
		p.Src()[1].Reg = 0
		p.around("BSSY B0, done; "+split, "done:")
	default:
		always(&p.Src()[0])
		p.Guard.Reg = 1
		p.Guard.Not = false
		p.Src()[1].Reg = 1
		p.around("BSSY B0, done; BSSY B1, inner", "@P1 BRA outer; BSYNC B1; inner:; "+mark+"; outer:; BSYNC B0; done:")
	}
}

// moveBarrier saves or restores the lanes of a barrier, as code does around a call.
func moveBarrier(p *specimen, r *rand.Rand) {
	wholeWarp(p, r)
	p.refuse("PQUAD")
	p.around("BSSY B0, done; BSSY B1, done", "BMOV.32 B0, 0xffffffff; BMOV.32.CLEAR R9, B1; BSYNC B0; done:")
	if o := &p.Src()[0]; o.Kind == sass.Barrier {
		o.Reg = 0
	} else {
		p.give(o, ^uint32(0))
	}
	if o := &p.Dst()[0]; o.Kind == sass.Barrier {
		o.Reg = 1
	}
}

func barrier(p *specimen, r *rand.Rand) {
	wholeWarp(p, r)
	id, count := &p.Src()[0], &p.Src()[1]
	p.give(id, 0)
	if count.Kind == sass.GPR || p.Has(mod.ARV) {
		p.give(count, maxThreads)
		p.fullBlock = true
	} else {
		p.give(count, 0)
	}
	if id.Kind == sass.GPR && count.Kind == sass.GPR {
		p.refused = true // No source says how one register holds both.
	}
	switch {
	case p.Has(mod.RED) && p.Has(mod.POPC):
		p.around("NOP", "B2R.RESULT R8")
	case p.Has(mod.RED):
		p.around("NOP", "B2R.RESULT RZ, P3")
	}
}

func barrierResult(p *specimen, r *rand.Rand) {
	wholeWarp(p, r)
	p.refused = p.refused || !p.Has(mod.RESULT)
	always(&p.Dst()[1])
	p.around("BAR.RED.POPC.DEFER_BLOCKING 0x0, P0", "NOP")
}

func sleep(p *specimen, _ *rand.Rand) {
	p.refuse("SYNCS")
	if o := &p.Src()[1]; o.Kind == sass.Const {
		o.Imm = int64(p.Arch().Bank0().BlockDim)
	} else {
		p.give(o, 20)
	}
	p.around("BSSY B0, done", "BSYNC B0; done:")
}
