package programs

import (
	"math/rand/v2"
	"slices"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/illegal"
	"github.com/doorbell/doorbell/internal/mod"
	"github.com/doorbell/doorbell/internal/precedent"
	"github.com/doorbell/doorbell/internal/testcase"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
	"pgregory.net/rapid"
)

// drawsPerForm is how many instructions are drawn before a form is given up.
// Some forms have hundreds of combinations of modifiers, and few that run.
const drawsPerForm = 400

// A Sampler makes programs that run one instruction, on corner and random operands.
type Sampler struct {
	Arch hw.Arch
	// Executes reports whether the simulator knows an instruction.
	Executes func(*sass.Inst) bool
	// ForCard keeps to instructions that have a precedent. Many others are faults on a card.
	ForCard bool
}

// NewSampler returns the sampler for the instructions that a simulator executes.
func NewSampler(arch hw.Arch, simulator hw.Inspector) Sampler {
	return Sampler{Arch: arch, Executes: func(in *sass.Inst) bool {
		w, err := in.Encode()
		return err == nil && illegal.Fault(in) == nil && simulator.CheckCode(w.Append(nil)) == nil
	}}
}

// Forms lists the forms of which the simulator executes some instruction that the sampler may draw.
func (s Sampler) Forms() (forms []*sass.Form) {
	if s.ForCard {
		for _, examples := range s.Examples() {
			forms = append(forms, examples[0].Form())
		}
		return forms
	}
	r := rand.New(rand.NewPCG(0, 0))
	return slices.DeleteFunc(slices.Clone(sass.Forms(s.Arch)), func(f *sass.Form) bool {
		for range drawsPerForm {
			if specimen := newSpecimen(f.Random(r), r); s.Executes(&specimen.Inst) {
				return false
			}
		}
		return true
	})
}

// Generator makes cases for one of [Sampler.Forms]. They have no model, and no Source if
// no instruction of the form has one right result in the frame.
func (s Sampler) Generator(form *sass.Form) *rapid.Generator[*testcase.Case] {
	draw := form.Random
	if s.ForCard {
		examples := precedentsOf(precedent.For(s.Arch), form)
		draw = func(r *rand.Rand) sass.Inst { return withNewData(examples[r.IntN(len(examples))], r) }
	}
	return rapid.Custom(func(t *rapid.T) *testcase.Case {
		f := drawFrame(t, s.Arch, hw.WarpSize, maxThreads)
		r := rand.New(rand.NewPCG(uint64(testcase.Pick(t, 1<<24)), 0))
		return s.caseOf(f, r, drawsPerForm, func() sass.Inst { return draw(r) })
	})
}

// caseOf runs the first instruction drawn that suits the frame.
func (s Sampler) caseOf(f *frame, r *rand.Rand, attempts int, draw func() sass.Inst) *testcase.Case {
	for range attempts {
		in := draw()
		if needsWarpgroup(&in) {
			if c := s.groupCase(in, r); c != nil {
				return c
			}
			continue
		}
		specimen := newSpecimen(in, r)
		if !specimen.fits() || !s.mayRun(&specimen.Inst) {
			continue
		}
		if specimen.fullBlock && f.threads < maxThreads {
			f.threads = maxThreads
			f.start = slices.Repeat(f.start, 2)
		}
		c := f.launch()
		c.Source = f.source(specimen.emit)
		c.Subject = &specimen.Inst
		return c
	}
	return f.launch()
}

func (s Sampler) mayRun(in *sass.Inst) bool {
	if s.ForCard && in.Has(mod.ABS) {
		return false // The address needs a relocation, and libcuda is not known to apply ours.
	}
	return (!s.ForCard || precedent.For(s.Arch).Has(in)) && s.Executes(in)
}

// Scratch registers that a specimen sets up, besides the frame's.
const (
	recordOffsetReg = 5  // It holds the offset of the thread's record in the buffer.
	scaledSharedReg = 6  // It holds R4 divided by an address's scale.
	zeroReg         = 24 // This pair holds zero.
	operandReg      = 26 // A scaffold fills this pair.
	bufferUR        = 6  // This pair holds the buffer's address.
	zeroUR          = 16 // These four hold zero.
	operandUR       = 20 // A scaffold fills these four.
)

// A specimen is a random instruction whose operands have been moved into the frame.
type specimen struct {
	sass.Inst
	scaffold
	refused bool
}

func newSpecimen(in sass.Inst, r *rand.Rand) *specimen {
	p := &specimen{Inst: in}
	p.confine(&p.Guard, r)
	for _, operands := range [][]sass.Operand{p.Dst(), p.Src()} {
		for i := range operands {
			p.confine(&operands[i], r)
		}
	}
	if build := scaffolds[in.Op]; build != nil {
		build(p, r)
	}
	return p
}

func (p *specimen) fits() bool {
	_, err := p.Encode()
	return err == nil && !p.refused
}

// deterministic lists the special registers that read the same on every device and in every run.
var deterministic = []sass.SpecialReg{
	sass.SRZero, sass.SRCtaIDX, sass.SRCtaIDY, sass.SRCtaIDZ,
	sass.SRLaneID, sass.SRTidX, sass.SRTidY, sass.SRTidZ, sass.SREqMask, sass.SRLtMask, sass.SRLeMask, sass.SRGtMask,
	sass.SRGeMask,
}

func (p *specimen) confine(o *sass.Operand, r *rand.Rand) {
	within := func(first, count uint8) {
		if !o.IsZero() {
			o.Reg = first + o.Reg%count&^(max(o.Count, 1)-1)
		}
	}
	switch o.Kind {
	case sass.GPR:
		within(firstReg, poolRegs)
	case sass.UR:
		within(firstUR, poolURs)
	case sass.Pred, sass.UPred:
		if o.Reg != sass.True {
			o.Reg %= poolPreds
		}
	case sass.Const:
		p.confineConstant(o, r)
	case sass.Mem:
		p.confineAddress(o, r)
	case sass.Special:
		choices := map[sass.Op]int{sass.S2R: len(deterministic), sass.S2UR: 4}[p.Op] // The first four are uniform.
		o.Reg = uint8(deterministic[r.IntN(max(choices, 1))])
	case sass.Barrier:
		o.Reg %= 4
	}
}

// confineConstant points a constant at the parameter that fills the uniform registers.
func (p *specimen) confineConstant(o *sass.Operand, r *rand.Rand) {
	// The parameter starts at 8 past a multiple of 16.
	o.Bank = 0
	o.Imm = int64(p.Arch().Bank0().Params+16) + int64(r.IntN(16)&^(4*int(max(o.Count, 1))-1))
	if o.Reg != sass.Zero {
		o.Reg = zeroReg
	}
	if o.UReg != sass.Zero {
		o.UReg = zeroUR
	}
	p.refused = p.refused || o.Desc != sass.Zero
}

func (p *specimen) spaceOf(o *sass.Operand) space {
	switch t := p.Traits(); {
	case t.Space == trait.Local:
		return local
	case t.Space == trait.Shared, t.Effect == trait.AsyncCopy && o == &p.Src()[0]:
		return shared
	}
	return global
}

// confineAddress points an address at the thread's own cells.
func (p *specimen) confineAddress(o *sass.Operand, r *rand.Rand) {
	size := max(p.AccessSize(), 1)
	if p.Op == sass.LDSM || p.Op == sass.STSM {
		size = 16
	}
	o.Imm = int64(r.IntN(cellBytes) &^ (size - 1))
	if o.UCount > 0 {
		o.UReg = zeroUR
	}
	if o.Desc != sass.Zero || p.describes(o) {
		o.Desc = 4
	}
	switch s := p.spaceOf(o); {
	case s == local:
		o.Reg = 1
	case s == shared:
		o.Reg = scaledSharedReg
		shift := map[uint8]string{1: "0x0", 4: "0x2", 8: "0x3", 16: "0x4"}[o.Scale]
		p.before = append(p.before, "SHF.R.U32.HI R6, RZ, "+shift+", R4")
	case o.Count == 2:
		o.Reg = 2
		o.Imm += globalCells
	case o.UCount == 2:
		o.Reg, o.UReg = recordOffsetReg, bufferUR
		o.Imm += globalCells
	default:
		p.refused = true // No buffer lies at a 32-bit address.
	}
}

// describes reports whether the address has a descriptor, which was drawn as URZ.
func (p *specimen) describes(o *sass.Operand) bool {
	o.Desc = 4
	w, err := p.Encode()
	o.Desc = sass.Zero
	if err != nil {
		return false
	}
	other, err := p.Encode()
	return err != nil || other != w
}

func (p *specimen) uses(kinds ...sass.Kind) bool {
	return slices.ContainsFunc(slices.Concat(p.Dst(), p.Src(), []sass.Operand{p.Guard}), func(o sass.Operand) bool {
		return slices.Contains(kinds, o.Kind)
	})
}

func (p *specimen) emit(w *writer) {
	w.linef("SHF.L.U32 R5, R6, 0x8, RZ")
	w.linef("CS2R R%d, SRZ", zeroReg)
	w.loadUniformPair(bufferUR, w.arch.Bank0().Params)
	for i := range 4 {
		w.linef("UMOV UR%d, URZ", zeroUR+i)
	}
	for i := poolPreds; i < sass.True && p.uses(sass.AllPreds); i++ {
		w.linef("ISETP.LT.AND P%d, PT, R%d, R%d, PT", i, firstReg+i, firstReg+i+1)
	}
	uniformPredicates := p.uses(sass.UPred, sass.AllUPreds)
	for i := 0; i < sass.True && uniformPredicates; i++ {
		w.linef("UISETP.LT.AND UP%d, UPT, UR%d, UR%d, UPT", i, firstUR+i, firstUR+i+1)
	}
	for _, line := range p.before {
		w.linef("%s", line)
	}
	w.instruction(p.Inst, 0, func(int64) string { return p.target })
	for _, line := range p.after {
		w.linef("%s", line)
	}
	for i := 0; i < poolPreds && uniformPredicates; i++ {
		w.linef("USEL UR%d, UR%d, 0x1, !UP%d", operandUR+i, zeroUR, i)
		w.linef("MOV R7, UR%d", operandUR+i)
		w.linef("STG.E desc[UR4][R2.64+%#x], R7", 4*(poolRegs+1+i))
	}
}
