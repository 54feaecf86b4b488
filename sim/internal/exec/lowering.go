package exec

import (
	"errors"
	"fmt"

	"github.com/doorbell/doorbell/hw"
	"github.com/doorbell/doorbell/internal/hazard"
	"github.com/doorbell/doorbell/internal/illegal"
	"github.com/doorbell/doorbell/internal/trait"
	"github.com/doorbell/doorbell/sass"
	"github.com/doorbell/doorbell/sim/internal/check/undefined"
	"github.com/doorbell/doorbell/sim/internal/isa"
	"github.com/doorbell/doorbell/sim/internal/vec"
	"github.com/doorbell/doorbell/sim/internal/warp"
)

// A lowering turns the instructions of one segment into primitives.
type lowering struct {
	*warp.Builder
	program *program
	flavour flavour
	addr    hw.VA
	inst    sass.Inst
	length  int
	yields  bool
	exit    exit
	// testedWhole is the latest guard that has been tested for a whole warp.
	testedWhole *vec.M
	// checkedRegisters is how many the warp is known to have, in a kernel that uses setmaxnreg.
	checkedRegisters uint32
	// instructions are those of a stepped or tracked program.
	instructions []*Instruction
	// values is nil unless the program follows undefined values.
	values *undefined.Lowering
	// observers are at work for the program's instruments, and step is what they are shown.
	observers []Observer
	step      Step
	// outcome holds in the lanes that take the exit.
	outcome vec.M
}

func (p *program) newLowering(f flavour, kind fullness) *lowering {
	l := &lowering{program: p, flavour: f}
	l.Builder = warp.NewBuilder(p.arch, kind == whole, backend{l})
	l.Clustered = p.clustered
	if p.limiter != nil {
		l.BeforeAccess = l.confine
	}
	l.startObservers()
	return l
}

// lower takes the instructions at addr up to the first exit. If mayCut is set it may also stop earlier, and otherwise
// words must be exactly one segment. After an error, length counts the instructions before the bad one.
func (p *program) lower(addr hw.VA, words []byte, f flavour, kind fullness, mayCut bool) (*lowering, error) {
	l := p.newLowering(f, kind)
	if p.values != nil {
		l.values = p.values.Notice(l.Builder, addr)
	}
	for l.addr = addr; ; l.addr += sass.WordSize {
		if err := l.instruction(words); err != nil {
			return l, err
		}
		l.length++
		words = words[sass.WordSize:]
		if l.exit.kind != falling || mayCut && l.isFull() || !mayCut && len(words) == 0 {
			l.settle()
			return l, nil
		}
	}
}

// isFull reports whether the segment should take no more instructions.
func (l *lowering) isFull() bool {
	return l.program.singly() || l.endsStep() || l.length == maxSegment || l.Len() >= l.program.opsLimit
}

// instruction lowers the first instruction of some code.
func (l *lowering) instruction(code []byte) error {
	word, err := l.fetch(code)
	if err != nil {
		return err
	}
	if err := l.inst.Decode(l.Arch, word); err != nil {
		return err
	}
	if fault := illegal.Fault(&l.inst); fault != nil {
		return fault
	}
	p := l.program
	l.Begin(l.addr, &l.inst)
	if l.length == 0 && p.reportsIssues {
		l.Call(l.True(), reportIssue, 0)
	}
	if l.values != nil {
		l.values.Before(&l.inst, l.checkpoint)
	}
	l.watchTeamwork()
	if l.observers != nil {
		err = l.observed()
	} else {
		err = l.meaning()
	}
	if misuse := l.Err(); err != nil || misuse != nil {
		return errors.Join(err, misuse)
	}
	if l.values != nil {
		l.values.After(&l.inst)
	}
	l.endProduct()
	if err := l.checkRegisters(); err != nil {
		return err
	}
	if p.stepped || p.tracked {
		l.instructions = append(l.instructions, p.describe(l.addr, word, &l.inst))
	}
	return nil
}

// meaning adds what the instruction in hand does.
func (l *lowering) meaning() error {
	if control := controls[l.inst.Op]; control != nil {
		if l.program.limiter != nil {
			l.program.limiter.Before(l.Builder, &l.inst)
		}
		return control(l)
	}
	if l.program.limiter != nil {
		return l.lowerLimited()
	}
	return isa.Lower(l.Builder, &l.inst)
}

// fetch reads the first word of some code, or says why no instruction can be there.
func (l *lowering) fetch(code []byte) (sass.Word, error) {
	f := hw.Fault{Kind: hw.ErrOutOfBounds, Addr: l.addr}
	switch {
	case l.addr%sass.WordSize != 0:
		f.Kind, f.Detail = hw.ErrMisaligned, fmt.Sprintf("jump to %v, inside an instruction", l.addr)
	case len(code) < sass.WordSize:
		f.Detail = fmt.Sprintf("no code is mapped at %v", l.addr)
	case sass.ReadWord(code) == sass.Word{}:
		f.Detail = "ran past the end of the code: an EXIT is missing, or a branch went astray"
	default:
		return sass.ReadWord(code), nil
	}
	return sass.Word{}, new(f)
}

// Unsupported lists the instructions of some code that the executor cannot run, each kind once.
func Unsupported(arch hw.Arch, code []byte) []error {
	var errs []error
	reported := map[string]bool{}
	p := newProgram(programKey{registers: sass.Zero}, arch)
	for offset := 0; offset+sass.WordSize <= len(code); {
		l, err := p.lower(hw.VA(offset), code[offset:], plain, whole, true)
		l.Release()
		offset += l.length * sass.WordSize
		if err == nil {
			continue
		}
		// Other errors are faults, which matter only if a warp gets there.
		if errors.Is(err, errors.ErrUnsupported) && !reported[err.Error()] {
			reported[err.Error()] = true
			errs = append(errs, fmt.Errorf("pc %#x: %w", offset, err))
		}
		offset += sass.WordSize
	}
	return errs
}

// describe gives all the segments that hold an instruction the same description of it.
func (p *program) describe(addr hw.VA, word sass.Word, in *sass.Inst) *Instruction {
	if p.decoded[addr] == nil {
		p.decoded[addr] = &Instruction{*in, addr, hazard.NewOp(addr, word, in), len(p.decoded)}
	}
	return p.decoded[addr]
}

// endsStep reports whether the last instruction deals with memory, time or other threads, so that its time matters.
func (l *lowering) endsStep() bool {
	if len(l.instructions) == 0 || l.program.ahead {
		return false
	}
	switch in := l.instructions[len(l.instructions)-1]; in.Hazard.Unit {
	case trait.CollectiveUnit:
		return in.Op == sass.UCGABARARV || l.Polls
	case trait.Tensor:
		return in.Hazard.Effect == trait.AsyncProduct
	case trait.ConstantUnit:
		return l.Polls || l.program.reportsIndices && IsIndexed(&in.Inst)
	case trait.SharedUnit, trait.GlobalUnit, trait.TextureUnit, trait.Branch:
		return in.Op != sass.SHFL && in.Op != sass.BSSY && in.Op != sass.NOP
	}
	return l.Polls
}
